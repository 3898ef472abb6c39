//! The outbox.

use futures_util::TryStreamExt;
use msmq::store::{List, Store, Undelivered};
use msmq::{Acks, Class, Confirm, Mode};
use msmq_mock_server::{AckTiming, MockServer, Queue};

use super::*;

fn online(server: &MockServer, folder: &TempDir) -> Builder {
    server.url().parse::<Builder>().unwrap().store(folder.path())
}

fn numbers(server: &MockServer, queue: &str) -> Vec<usize> {
    server.messages(queue).unwrap().iter().map(number).collect()
}

async fn flushed(client: &Client) -> Store {
    let store = client.store().unwrap();
    assert_eq!(store.flush(LONG).await.waiting, 0);
    store
}

async fn listed(store: &Store, list: List) -> Vec<Undelivered> {
    store.list(list).try_collect().await.unwrap()
}

#[tokio::test]
async fn messages_accepted_while_the_server_is_down_arrive_after_a_restart() {
    let (folder, mut ids) = (TempDir::new().unwrap(), Vec::new());
    // More than is kept in memory, over two lives.
    for numbers in [0..2500, 2500..5000] {
        let client = offline(&folder).build().unwrap();
        let (outbox, mut storing) = (client.outbox("tx").unwrap(), Vec::new());
        for n in numbers.clone() {
            storing.push(outbox.submit(numbered(n).transactional(), None).await.unwrap());
        }
        ids.extend(futures_util::future::try_join_all(storing).await.unwrap());
        let status = client.store().unwrap().wait_until(LONG, |s| s.unreachable.is_some()).await;
        assert_eq!((status.waiting, status.unreachable.is_some()), (numbers.end as u64, true));
        client.close().await.unwrap();
    }

    let server = mock().start().await.unwrap();
    let status = flushed(&online(&server, &folder).build().unwrap()).await.status();
    assert_eq!((status.dead_letters, status.unconfirmed), (0, 0));
    assert_eq!(numbers(&server, "tx"), Vec::from_iter(0..5000));
    assert!(server.messages("tx").unwrap().iter().map(ReceivedMessage::id).eq(ids));
}

#[tokio::test]
async fn every_property_survives_the_disk() {
    let (folder, server) = (TempDir::new().unwrap(), mock().queue("admin").start().await.unwrap());
    let client = online(&server, &folder).build().unwrap();
    let message = Message::new(msmq::Body::new("body", msmq::BodyType(8)))
        .express()
        .label("rüsh")
        .priority(6)
        .extension(&b"odd"[..])
        .time_to_reach_queue(LONG)
        .sender_sid("S-1-5-7".parse().unwrap())
        .admin_queue(server.address("admin").unwrap(), Acks::REACHED);
    for queue in [server.address("q").unwrap(), server.format_name("q").unwrap()] {
        client
            .outbox(queue)
            .unwrap()
            .confirm(Confirm::Transferred)
            .send(message.clone())
            .await
            .unwrap();
        flushed(&client).await;
        assert_eq!(server.take("q").unwrap().unwrap().to_original().unwrap(), message);
    }
    let refused = client.outbox("q").unwrap().send(vec![0; 4 << 20]).await;
    assert!(matches!(refused, Err(Error::Store(StoreError::Invalid(_)))));
}

#[tokio::test]
async fn a_key_is_accepted_once_even_after_delivery_and_a_restart() {
    let (folder, server) = (TempDir::new().unwrap(), mock().start().await.unwrap());
    let mut ids = Vec::new();
    for life in 0..2 {
        let client = online(&server, &folder).build().unwrap();
        let outbox = client.outbox("q").unwrap();
        let (a, b) = tokio::join!(
            outbox.send_once("order-1", numbered(1)),
            outbox.send_once("order-1", numbered(9))
        );
        ids.extend([a.unwrap(), b.unwrap()]);
        outbox.send_once(&format!("other-{life}"), numbered(2 + life)).await.unwrap();
        flushed(&client).await;
        client.close().await.unwrap();
    }
    assert_eq!((ids.clone(), numbers(&server, "q")), (vec![ids[0]; 4], vec![1, 2, 3]));
}

#[tokio::test]
async fn what_is_rejected_or_unconfirmed_is_listed_apart_and_resent_only_on_request() {
    let (folder, server) =
        (TempDir::new().unwrap(), mock().queue(Queue::new("full").quota(0)).start().await.unwrap());
    let client = online(&server, &folder).timeout(Duration::from_millis(200)).build().unwrap();
    let rejected = client.outbox("full").unwrap().send(numbered(1)).await.unwrap();
    let silent = client.outbox("missing").unwrap().send(numbered(2)).await.unwrap();
    flushed(&client).await;
    client.close().await.unwrap();

    server.create_queue("missing").unwrap();
    let client = online(&server, &folder).build().unwrap();
    let store = flushed(&client).await;
    let ([dead], [doubtful]) = (
        &listed(&store, List::DeadLetters).await[..],
        &listed(&store, List::Unconfirmed).await[..],
    ) else {
        panic!("{:?}", store.status())
    };
    assert_eq!(
        (dead.message.id(), dead.class, number(&dead.message)),
        (rejected, Some(Class::NACK_Q_EXCEED_QUOTA), 1)
    );
    assert_eq!(
        (doubtful.message.id(), &doubtful.destination),
        (silent, &server.address("missing").unwrap())
    );
    assert!(
        doubtful.reason.contains("possibly delivered") && server.count("missing").unwrap() == 0
    );

    let again = store.resend(silent).await.unwrap();
    store.forget(rejected).await.unwrap();
    assert!(matches!(store.resend(silent).await, Err(Error::Store(StoreError::NotListed(_)))));
    let status = store.wait_until(LONG, |s| s.waiting + s.dead_letters + s.unconfirmed == 0).await;
    assert_eq!((status.waiting, status.dead_letters, status.unconfirmed), (0, 0, 0));
    assert!(again != silent && server.messages("missing").unwrap()[0].id() == again);
}

#[tokio::test]
async fn an_expired_message_is_a_dead_letter_and_blocks_nothing() {
    let folder = TempDir::new().unwrap();
    let client = offline(&folder).build().unwrap();
    let messages = [numbered(0), numbered(1).time_to_reach_queue(Duration::ZERO), numbered(2)];
    client.outbox("tx").unwrap().send_transaction(messages).await.unwrap();
    let store = client.store().unwrap();
    store.wait_until(LONG, |status| status.dead_letters == 1).await;
    assert_eq!(
        listed(&store, List::DeadLetters).await[0].class,
        Some(Class::NACK_REACH_QUEUE_TIMEOUT)
    );
    client.close().await.unwrap();

    let server = mock().start().await.unwrap();
    flushed(&online(&server, &folder).build().unwrap()).await;
    assert_eq!(numbers(&server, "tx"), [0, 2]);
}

#[tokio::test]
async fn only_one_acknowledgment_is_asked_for_until_one_comes_back() {
    let folder = TempDir::new().unwrap();
    let server = mock().clients_behind_nat([192, 0, 2, 1].into()).start().await.unwrap();
    let client = online(&server, &folder).timeout(Duration::from_millis(200)).build().unwrap();
    for n in 0..5 {
        client.outbox("q").unwrap().send(numbered(n)).await.unwrap();
    }
    let status = client.store().unwrap().wait_until(LONG, |status| status.unconfirmed == 1).await;
    assert_eq!(
        (status.waiting, server.stranded_acks().len(), numbers(&server, "q")),
        (4, 1, vec![0])
    );
}

#[tokio::test]
async fn a_restart_between_confirmation_and_storage_repeats_and_doubts_nothing() {
    let folder = TempDir::new().unwrap();
    let server = mock().ack_timing(AckTiming::Slow).start().await.unwrap();
    for (queue, mode) in [("q", Mode::Recoverable), ("tx", Mode::Transactional)] {
        for n in 0..3 {
            let client = online(&server, &folder).build().unwrap();
            client.outbox(queue).unwrap().send(numbered(n).mode(mode)).await.unwrap();
            server.wait_for(queue, n + 1).await.unwrap();
            client.close().await.unwrap();
        }
    }
    let status = flushed(&online(&server, &folder).build().unwrap()).await.status();
    assert_eq!(
        (numbers(&server, "q"), numbers(&server, "tx"), status.unconfirmed),
        (vec![0, 1, 2], vec![0, 1, 2], 0)
    );
}

#[tokio::test]
async fn an_outbox_and_a_sender_share_a_transactional_queue() {
    let (folder, server) = (TempDir::new().unwrap(), mock().start().await.unwrap());
    let client = online(&server, &folder).build().unwrap();
    for n in 0..10 {
        client.outbox("tx").unwrap().send(numbered(n).transactional()).await.unwrap();
        client.sender("tx").unwrap().send(numbered(10 + n).transactional()).await.unwrap();
    }
    flushed(&client).await;
    let (stored, direct): (Vec<_>, Vec<_>) =
        numbers(&server, "tx").into_iter().partition(|n| *n < 10);
    assert_eq!([stored, direct].concat(), Vec::from_iter(0..20));
}
