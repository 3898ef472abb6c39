//! Lost connections, lost answers and restarts.

use futures_util::StreamExt;
use msmq::{Error, Event};
use msmq_mock_server::Reading;

use super::relay::{Fate, Relay};
use super::*;

/// Connection 0 of the relay is the receiver's first, and connection 1 its first for waiting.
async fn behind_relay(mock: msmq_mock_server::Builder) -> (Rig, Relay, Receiver) {
    let mut rig = Rig::on(mock.user("alice", "secret")).await;
    let relay = Relay::to(rig.server.rpc_port()).await;
    rig.client = rig.settings().rpc_port(relay.port).build().unwrap();
    let receiver = rig.open("q").await;
    (rig, relay, receiver)
}

async fn open_a_second_connection(receiver: &Receiver) {
    assert!(receiver.receive_timeout(SHORT).await.unwrap().is_none());
}

#[tokio::test]
async fn a_receive_whose_answer_is_lost_is_released_on_another_connection() {
    let (rig, relay, receiver) = behind_relay(mock()).await;
    open_a_second_connection(&receiver).await;
    rig.fill(0..2);
    relay.set(0, Fate::LoseAnswer);
    let delivery = first(&receiver).await;
    assert_eq!((number(&delivery), rig.server.held_count("q").unwrap()), (0, 1));
}

#[tokio::test]
async fn so_is_a_wait_whose_answer_is_lost() {
    let (rig, relay, receiver) = behind_relay(mock()).await;
    let (delivery, ()) = tokio::join!(soon(receiver.receive()), async {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        relay.set(1, Fate::LoseAnswer);
        rig.fill(0..1);
    });
    delivery.unwrap().ack().await.unwrap();
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn an_ack_whose_answer_is_lost_is_reported_as_unconfirmed() {
    let (rig, relay, receiver) = behind_relay(mock()).await;
    rig.fill(0..1);
    let delivery = first(&receiver).await;
    relay.set(0, Fate::LoseAnswer);
    assert!(matches!(delivery.ack().await, Err(Error::AckLost(_))));
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn a_hold_outlives_one_connection_but_not_all() {
    let (rig, relay, receiver) = behind_relay(mock()).await;
    open_a_second_connection(&receiver).await;
    rig.fill(0..2);
    let (one, other) = (first(&receiver).await, first(&receiver).await);
    relay.set(0, Fate::Cut);
    one.ack().await.unwrap();

    relay.set_all(Fate::Cut);
    rig.server.wait_for_held("q", 0).await.unwrap();
    let again = first(&receiver).await;
    assert_eq!(again.id(), other.id());
    assert!(matches!(other.ack().await, Err(Error::AckLate(_))));
    assert_eq!(rig.numbers("q"), [1]);
}

#[tokio::test]
async fn a_wait_survives_a_restart_of_the_server() {
    let (Rig { server, client }, relay, receiver) = behind_relay(mock()).await;
    let mut events = client.events();
    let (delivery, _server) = tokio::join!(soon(receiver.receive()), async {
        server.wait_for_receivers("q", 1).await.unwrap();
        relay.point_to(1);
        server.shut_down().await;
        assert!(matches!(events.next().await, Some(Event::Disconnected { .. })));
        assert!(receiver.try_receive().await.unwrap_err().is_transient(), "down is not empty");
        assert!(receiver.receive_timeout(SHORT).await.is_err());

        let server = mock().user("alice", "secret").start().await.unwrap();
        relay.point_to(server.rpc_port());
        server.wait_for_receivers("q", 1).await.unwrap();
        assert!(matches!(events.next().await, Some(Event::Reconnected { .. })));
        server.put("q", numbered(5)).unwrap();
        server
    });
    assert_eq!(number(&delivery.unwrap()), 5);
}

#[tokio::test]
async fn cancelling_and_closing_end_while_the_server_is_silent() {
    let (rig, relay, receiver) = behind_relay(mock()).await;
    tokio::select! {
        found = receiver.receive() => panic!("{found:?}"),
        _ = rig.server.wait_for_receivers("q", 1) => relay.set_all(Fate::Frozen),
    }
    // Far below the 30 s after which the calls themselves would give up.
    tokio::time::timeout(Duration::from_secs(10), receiver.close()).await.unwrap();
}

#[tokio::test]
async fn a_silent_connection_is_replaced() {
    let (rig, relay, _) = behind_relay(mock()).await;
    let client =
        rig.settings().rpc_port(relay.port).timeout(Duration::from_secs(1)).build().unwrap();
    let receiver = client.receiver("q").await.unwrap();
    rig.fill(0..1);
    relay.set_all(Fate::Frozen);
    soon(receiver.receive()).await.unwrap().ack().await.unwrap();
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn a_stream_and_a_cursor_miss_nothing_across_cuts() {
    for mock in [mock(), mock().reading(Reading::NoMultiplexing)] {
        let (rig, relay, receiver) = behind_relay(mock).await;
        rig.fill(0..300);
        let fault = |n: usize| match n % 50 {
            10 => relay.set_all(Fate::Cut),
            30 => relay.set(relay.connections() - 1, Fate::LoseAnswer),
            _ => {}
        };
        let mut cursor = receiver.browse();
        for n in 0..300 {
            assert_eq!(number(&cursor.next_timeout(LONG).await.unwrap().unwrap()), n);
            fault(n);
        }

        let (mut stream, mut seen) = (receiver.deliveries(), std::collections::BTreeSet::new());
        for turn in 0.. {
            if rig.server.count("q").unwrap() == 0 {
                break;
            }
            let delivery = soon(stream.next()).await.unwrap().unwrap();
            seen.insert(number(&delivery));
            fault(turn);
            let acked = delivery.ack().await;
            assert!(
                matches!(acked, Ok(()) | Err(Error::AckLate(_) | Error::AckLost(_))),
                "{acked:?}"
            );
        }
        assert_eq!(seen.len(), 300);
    }
}

#[tokio::test]
async fn calls_share_one_connection_or_a_small_pool() {
    for (mock, expected) in [(mock(), 1..=1), (mock().reading(Reading::NoMultiplexing), 2..=8)] {
        let (rig, relay, receiver) = behind_relay(mock).await;
        rig.fill(0..200);
        let batch = receiver.receive_batch(200, NOW).await.unwrap();
        assert!(Delivery::ack_all(batch).await.iter().all(Result::is_ok));
        assert_eq!(rig.server.count("q").unwrap(), 0);
        assert!(expected.contains(&relay.connections()), "{}", relay.connections());
    }
}
