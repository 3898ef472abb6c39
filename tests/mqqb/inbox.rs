//! The Inbox over sockets.

use futures_util::StreamExt;
use msmq::{Class, Confirm, Discard, Error, Event, IpNet, NotSent, SendFailure, Uuid};
use msmq_proto::mqqb::packet::{TransactionHeader, UserMessage};

use super::bad_input::{Raw, message_to};
use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_senders_each_arrive_in_order() {
    for mode in MODES {
        let client = listener().inbox_budget(200_000).build().unwrap();
        let senders = [0; 8].map(|_| sender_to(port(&client), queue(mode)));
        let sending = senders.map(|s| tokio::spawn(async move { deliver(&s, 500, mode).await }));
        let (mut stream, mut seen) =
            (inbox(&client, mode).take(8 * 500), std::collections::HashMap::new());
        while let Some(delivery) = soon(stream.next()).await {
            let delivery = delivery.unwrap();
            let expected = seen.entry(delivery.id().source).or_insert(0);
            assert_eq!(number(&delivery), *expected);
            *expected += 1;
            delivery.ack().await.unwrap();
        }
        futures_util::future::try_join_all(sending).await.unwrap();
    }
}

#[tokio::test]
async fn a_delivery_that_is_not_acknowledged_returns_to_its_place() {
    let client = listener().build().unwrap();
    let (inbox, sender) = (client.inbox("q").unwrap(), sender_to(port(&client), "q"));
    assert!(send_all(&sender, 4, Mode::Recoverable).await.iter().all(Result::is_ok));
    let (first, second, third) = (next(&inbox).await, next(&inbox).await, next(&inbox).await);
    drop(first);
    third.release().await.unwrap();
    let cancelled = tokio::spawn(async move {
        let _held = second;
        std::future::pending::<()>().await;
    });
    cancelled.abort();
    cancelled.await.unwrap_err();
    assert_eq!(sender.backlog().messages, 4);
    assert_eq!(drain(&inbox, 4).await, upto(4));
    sender.flush().await.unwrap();
}

#[tokio::test]
async fn what_was_not_acknowledged_comes_again_after_a_restart() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let client = listener().build().unwrap();
        let (address, sender) =
            (client.local_addr().unwrap(), sender_to(port(&client), queue(mode)));
        assert!(send_all(&sender, 4, mode).await.iter().all(Result::is_ok));
        let before = inbox(&client, mode);
        assert_eq!(drain(&before, 2).await, [0, 1]);
        let late = next(&before).await;
        client.close().await.unwrap();
        assert!(matches!(late.ack().await, Err(Error::Closed)));

        let client = listener().listen(address).build().unwrap();
        assert_eq!(drain(&inbox(&client, mode), 2).await, [2, 3], "{mode}");
        sender.flush().await.unwrap();
    }
}

#[tokio::test]
async fn a_slow_consumer_slows_the_sender_within_the_budget() {
    for mode in MODES {
        let client = listener().inbox_budget(10 * 4096).build().unwrap();
        let (inbox, sender) = (inbox(&client, mode), sender_to(port(&client), queue(mode)));
        for number in 0..300 {
            drop(sender.submit(numbered(number, mode)).await.unwrap());
        }
        let error = sender.clone().timeout(SHORT).send(numbered(999, mode)).await.unwrap_err();
        assert!(matches!(error.failure(), SendFailure::NotSent(_)), "{error}");
        let held: Vec<_> = std::iter::from_fn(|| inbox.try_receive().unwrap()).collect();
        assert!(held.len() <= 20, "{}", held.len());
        drop(held);
        assert_eq!(drain(&inbox, 300).await, upto(300));
        sender.flush().await.unwrap();
    }
}

#[tokio::test]
async fn a_message_above_the_budget_still_arrives() {
    let client = listener().inbox_budget(1).build().unwrap();
    let (inbox, sender) = (client.inbox("q").unwrap(), sender_to(port(&client), "q"));
    let sizes = [4_000_000, 0, 40_000, 4_000_001, 20_000];
    let body = |size| Vec::from_iter((0..size).map(|at: usize| (at % 251) as u8));
    for size in sizes {
        drop(sender.submit(body(size)).await.unwrap());
    }
    for size in sizes {
        let delivery = next(&inbox).await;
        assert!(delivery.raw_body() == body(size));
        delivery.ack().await.unwrap();
    }
    sender.flush().await.unwrap();
}

#[tokio::test]
async fn inboxes_come_and_go_and_nothing_is_dropped_silently() {
    let client = listener().build().unwrap();
    let (mut events, sender) = (client.events(), sender_to(port(&client), "Later"));
    let mut is_refused = async || {
        let error = sender.send("9").await.unwrap_err();
        assert!(matches!(error.failure(), SendFailure::Rejected(Class::NACK_BAD_DST_Q)));
        let Some(Event::Discarded { message, reason, .. }) = events.next().await else { panic!() };
        assert_eq!((Some(message.id()), reason), (error.id(), Discard::NoSuchQueue));
    };
    is_refused().await;
    let inbox = client.inbox("later").unwrap();
    assert!(matches!(client.transactional_inbox("LATER"), Err(Error::InboxKind(_))));
    sender.send("0").await.unwrap();
    let mut stream = inbox.clone();
    assert_eq!(numbers(&inbox.delete().unwrap()), [0]);
    assert!(stream.next().await.is_none());
    is_refused().await;
    sender.flush().await.unwrap();
}

#[tokio::test]
async fn a_message_waits_for_the_first_inbox() {
    let client = Client::builder().listen(ANY_PORT).build().unwrap();
    let sender = sender_to(port(&client), "q");
    let mut pending = sender.submit("0").await.unwrap();
    tokio::time::timeout(SHORT, &mut pending).await.unwrap_err();
    assert_eq!(drain(&client.inbox("q").unwrap(), 1).await, [0]);
    pending.await.unwrap();
}

#[tokio::test]
async fn only_allowed_peers_connect() {
    let allowing = |net: &str| listener().allow(net.parse::<IpNet>().unwrap()).build().unwrap();
    let (open, shut) = (allowing("127.0.0.0/8"), allowing("192.0.2.0/24"));
    sender_to(port(&open), "q").send("in").await.unwrap();
    let sender = sender_to(port(&shut), "q").confirm(Confirm::Transferred).timeout(SHORT);
    let error = sender.send("out").await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::NotSent(NotSent::Unreachable(_))), "{error}");
    assert!(matches!(Client::builder().build().unwrap().inbox("q"), Err(Error::NotListening)));
}

#[tokio::test]
async fn an_unknown_senders_sequence_is_adopted_and_then_enforced() {
    let client = listener().build().unwrap();
    let mut raw = Raw::open(port(&client)).await;
    for (number, body) in [(500, "0"), (502, "9"), (500, "9"), (501, "1"), (502, "2")] {
        let header =
            TransactionHeader { sequence: 7, number, previous: number - 1, ..Default::default() };
        raw.send(UserMessage { transaction: Some(header), ..message_to("tx", number, body) }).await;
    }
    assert_eq!(drain(&inbox(&client, Mode::Transactional), 3).await, upto(3));
}

#[tokio::test]
async fn duplicates_are_told_by_source_and_id_in_any_order() {
    let client = listener().build().unwrap();
    let mut raw = Raw::open(port(&client)).await;
    for (id, body) in [(900, "0"), (3, "1"), (900, "9"), (u32::MAX, "2"), (4, "3"), (3, "9")] {
        raw.send(message_to("q", id, body)).await;
    }
    raw.send(UserMessage { source: Uuid::from_u128(2), ..message_to("q", 3, "4") }).await;
    assert_eq!(drain(&client.inbox("q").unwrap(), 5).await, upto(5));
}

#[tokio::test]
async fn copies_for_a_list_of_queues_are_not_duplicates_of_each_other() {
    let client = listener().inbox("other").build().unwrap();
    let lists = [12, 0x64, 0, 12, 0xC8, 0, 12, 0x12C, 0, 0x15E, 0].map(u32::to_le_bytes).concat();
    let mut raw = Raw::open(port(&client)).await;
    for (queue, id, body) in
        [("q", 1, "0"), ("other", 1, "0"), ("other", 1, "9"), ("other", 2, "1")]
    {
        raw.send(UserMessage { multi_queue: Some(&lists), ..message_to(queue, id, body) }).await;
    }
    assert_eq!(drain(&client.inbox("other").unwrap(), 2).await, [0, 1]);
    assert_eq!(drain(&client.inbox("q").unwrap(), 1).await, [0]);
    assert_eq!(raw.next_stored().await, (1, 0b1111));
}
