//! Connections that are refused, cut, frozen or slow.

use std::time::Instant;

use super::*;

#[tokio::test]
async fn refusing_spares_open_connections_and_the_other_protocol() {
    let (server, client) = start(mock().fault(Fault::Refuse(Protocol::Binary))).await;
    let sender = client.sender("q").unwrap();
    let error = sender.clone().timeout(SHORT).send("9").await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::NotSent(NotSent::Unreachable(_))), "{error}");
    let receiver = client.receiver("q").await.unwrap();

    server.heal().unwrap();
    sender.send("0").await.unwrap();
    server.inject(Fault::Refuse(Protocol::Both));
    sender.send("1").await.unwrap();
    assert!(client.receiver("q").await.unwrap_err().is_transient());
    assert_eq!([consume(&receiver).await, consume(&receiver).await], [0, 1]);
}

#[tokio::test]
async fn a_cut_returns_what_was_held_and_both_sides_reconnect() {
    let (server, client) = start(mock()).await;
    let (sender, receiver) = (client.sender("q").unwrap(), client.receiver("q").await.unwrap());
    sender.send("0").await.unwrap();
    sender.flush().await.unwrap();
    let delivery = receiver.receive().await.unwrap();
    assert_eq!(server.cut(Protocol::Binary).await, 1);
    assert_eq!((server.connections(Protocol::Binary), server.held_count("q").unwrap()), (0, 1));
    assert!(server.cut(Protocol::Rpc).await > 0);
    server.wait_for_held("q", 0).await.unwrap();
    delivery.ack().await.unwrap_err();
    sender.send("1").await.unwrap();
    assert_eq!([consume(&receiver).await, consume(&receiver).await], [0, 1]);
}

#[tokio::test]
async fn the_cut_comes_after_exactly_the_nth_packet() {
    let (server, client) = start(mock()).await;
    let sender = client.sender("q").unwrap().confirm(Confirm::Transferred);
    sender.send("0").await.unwrap();
    server.inject(Fault::Refuse(Protocol::Binary));
    server.inject(Fault::CutAfter(Protocol::Binary, 7));
    let pending = submit(&sender, 1..40, Mode::Recoverable).await;
    server.wait_for("q", 8).await.unwrap();
    stays_pending(sender.flush()).await;
    assert_eq!((server.count("q").unwrap(), server.connections(Protocol::Binary)), (8, 0));
    server.heal().unwrap();
    succeed(pending).await;
    assert_eq!(numbers(&server, "q"), upto(40));
}

#[tokio::test]
async fn a_sender_comes_through_a_cut_after_any_packet() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let mut resent = 0;
        for packet in 1..=8 {
            let (server, client) =
                start(mock().fault(Fault::CutAfter(Protocol::Binary, packet))).await;
            let sender = client.sender(queue(mode)).unwrap();
            succeed(submit(&sender, 0..10, mode).await).await;
            sender.flush().await.unwrap();
            assert_eq!(numbers(&server, queue(mode)), upto(10), "{mode}, packet {packet}");
            resent += duplicates(&server);
        }
        // The next connection brings the OrderAck along, which can spare a transactional resend.
        assert!(resent > 0 || mode == Mode::Transactional);
    }
}

#[tokio::test]
async fn a_receiver_comes_through_a_cut_after_any_packet() {
    let mut failed_acks = 0;
    for packet in 1..=6 {
        let (server, client) =
            start((0..4).fold(mock(), |m, n| m.message("q", n.to_string()))).await;
        let (receiver, mut seen) = (client.receiver("q").await.unwrap(), Vec::new());
        server.inject(Fault::CutAfter(Protocol::Rpc, packet));
        while server.count("q").unwrap() > 0 {
            let delivery = soon(receiver.receive()).await.unwrap();
            seen.push(number(&delivery));
            failed_acks += usize::from(delivery.ack().await.is_err());
        }
        seen.sort_unstable();
        seen.dedup();
        assert_eq!(seen, upto(4), "packet {packet}");
    }
    assert!(failed_acks > 0);
}

#[tokio::test]
async fn an_inbox_takes_a_resend_once() {
    let (server, client) = (mock().start().await.unwrap(), listener().build().unwrap());
    server.route("127.0.0.1", client.local_addr().unwrap());
    let (inbox, to) = (client.inbox("q").unwrap(), server.address("q").unwrap());
    server.forward(&to, "0").await.unwrap();
    let first = soon(inbox.receive()).await.unwrap();
    assert_eq!(server.cut(Protocol::Binary).await, 1);
    server.forward(&to, "1").await.unwrap();
    let second = soon(inbox.receive()).await.unwrap();
    assert_eq!([number(&first), number(&second)], [0, 1]);
    first.ack().await.and(second.ack().await).unwrap();
    server.wait_until_forwarded().await.unwrap();
}

#[tokio::test]
async fn nothing_passes_while_frozen_and_nothing_is_lost() {
    let (server, client) = start(mock()).await;
    let (sender, receiver) = (client.sender("q").unwrap(), client.receiver("q").await.unwrap());
    sender.send("0").await.unwrap();
    server.inject(Fault::Freeze(Protocol::Both));
    let pending = submit(&sender, 1..3, Mode::Recoverable).await;
    let mut receiving = Box::pin(consume(&receiver));
    stays_pending(&mut receiving).await;
    assert_eq!((server.count("q").unwrap(), server.held_count("q").unwrap()), (1, 0));
    server.heal().unwrap();
    succeed(pending).await;
    assert_eq!((receiving.await, numbers(&server, "q")), (0, vec![1, 2]));
}

#[tokio::test]
async fn a_delay_lengthens_each_round_trip() {
    let (server, client) = start(mock()).await;
    let (sender, receiver) = (client.sender("q").unwrap(), client.receiver("q").await.unwrap());
    sender.send("0").await.unwrap();
    let (delay, started) = (SHORT / 4, Instant::now());
    server.inject(Fault::Delay(Protocol::Both, delay));
    sender.send("1").await.unwrap();
    assert!(started.elapsed() >= delay);
    assert_eq!(consume(&receiver).await, 0);
    assert!(started.elapsed() >= 3 * delay);

    let large: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    sender.send(large.clone()).await.unwrap();
    assert!(server.messages("q").unwrap()[1].raw_body() == large);
}
