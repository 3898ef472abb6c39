//! Receiving, peeking, acknowledging and releasing.

use std::time::{Duration, Instant, SystemTime};

use msmq::{Acks, BodyError, Class, Delivery, Error, Hresult, Message, Mode};
use msmq_mock_server::{Queue, Reading};

use super::*;

#[tokio::test]
async fn a_message_is_gone_only_after_its_ack_under_every_reading() {
    for (reading, rig) in Rig::every_reading(mock()).await {
        let receiver = rig.open("q").await;
        assert!(receiver.try_receive().await.unwrap().is_none(), "{reading:?}");
        assert!(receiver.try_peek().await.unwrap().is_none(), "{reading:?}");
        rig.fill(0..2);

        assert_eq!(number(&receiver.peek().await.unwrap()), 0);
        drop(first(&receiver).await);
        first(&receiver).await.release().await.unwrap();
        let delivery = first(&receiver).await;
        assert_eq!((number(&delivery), rig.numbers("q")), (0, vec![0, 1]), "{reading:?}");
        assert_eq!(number(&receiver.peek().await.unwrap()), 1, "a held message is hidden");
        delivery.ack().await.unwrap();
        assert_eq!(rig.numbers("q"), [1], "{reading:?}");

        drop(first(&receiver).await);
        receiver.close().await;
        assert_eq!(rig.server.held_count("q").unwrap(), 0, "{reading:?}");
    }
}

#[tokio::test]
async fn every_property_comes_back_whether_sent_in_binary_or_over_http() {
    let message = Message::new(msmq::Body::new(vec![7; 1001], msmq::BodyType(8)))
        .label("rüsh 🚀")
        .priority(6)
        .correlation_id(msmq::MessageId::from_bytes([9; 20]))
        .extension(&b"odd"[..])
        .application_tag(77)
        .time_to_reach_queue(Duration::from_secs(600))
        .time_to_be_received(Duration::from_secs(900))
        .response_queue(r"app01\private$\replies".parse().unwrap())
        .connector_type(msmq::Uuid::from_u128(5))
        .dead_letter(true);
    for (reading, rig) in Rig::every_reading(mock()).await {
        let sent = rig.client.sender("q").unwrap().send(message.clone()).await.unwrap();
        let put = rig.server.put_over_http("q", message.clone()).unwrap();
        let receiver = rig.open("q").await;

        let mut cursor = receiver.browse().without_bodies();
        for id in [sent, put] {
            let peeked = cursor.next().await.unwrap().unwrap();
            assert_eq!(
                (peeked.id(), peeked.body_len(), peeked.label()),
                (id, 1001, message.label.clone())
            );
            assert_eq!((peeked.body(), peeked.raw_body()), (Err(BodyError::NotFetched), &[][..]));
        }
        for id in [sent, put] {
            let delivery = first(&receiver).await;
            assert_eq!(
                (delivery.id(), delivery.to_copy().unwrap()),
                (id, message.clone()),
                "{reading:?}"
            );
            assert_eq!(delivery.destination(), rig.server.address("q").ok());
            let age = SystemTime::now().duration_since(delivery.arrived_time()).unwrap();
            assert!(age < LONG && delivery.sent_time() <= delivery.arrived_time());
            delivery.ack().await.unwrap();
        }
    }
}

#[tokio::test]
async fn the_largest_message_arrives_whole_and_sealed() {
    let rig = Rig::on(mock().reading(Reading::SizeCountsTrailers)).await;
    rig.server.put("q", "").unwrap();
    let room = (4 << 20) - rig.server.take("q").unwrap().unwrap().size();
    let body: Vec<u8> = (0..room).map(|n| (n % 251) as u8).collect();
    rig.server.put("q", body.clone()).unwrap();
    assert!(first(&rig.open("q").await).await.raw_body() == body);
}

#[tokio::test]
async fn a_wait_ends_with_a_message_or_with_none() {
    let rig = Rig::new().await;
    let receiver = rig.open("q").await;
    assert!(receiver.receive_timeout(SHORT).await.unwrap().is_none());
    assert!(receiver.peek_timeout(SHORT).await.unwrap().is_none());
    let arrive = async |numbers| {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        rig.fill(numbers);
    };
    let (delivery, ()) = tokio::join!(receiver.receive(), arrive(0..1));
    delivery.unwrap().ack().await.unwrap();
    let (peeked, ()) = tokio::join!(receiver.peek(), arrive(1..2));
    assert_eq!((number(&peeked.unwrap()), rig.numbers("q")), (1, vec![1]));
}

#[tokio::test]
async fn many_waiting_tasks_get_one_message_each() {
    let rig = Rig::new().await;
    let receiver = rig.open("q").await;
    let take = |receiver: Receiver| async move {
        let delivery = receiver.receive().await.unwrap();
        let number = number(&delivery);
        delivery.ack().await.map(|()| number).unwrap()
    };
    let tasks: tokio::task::JoinSet<_> = (0..30).map(|_| take(receiver.clone())).collect();
    rig.server.wait_for_receivers("q", 4).await.unwrap();
    rig.fill(0..30);
    let mut numbers = soon(tasks.join_all()).await;
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_receive_that_is_cancelled_at_any_point_keeps_the_order() {
    let rig = Rig::new().await;
    let receiver = rig.open("q").await;
    for n in 0..40 {
        let mut receive = Box::pin(receiver.receive());
        // Polled n times, with the message arriving half way, and then dropped.
        for poll in 0..=n {
            if poll == n / 2 {
                rig.fill(n..n + 1);
            }
            if futures_util::FutureExt::now_or_never(&mut receive).is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(receive);
        let delivery = soon(receiver.receive()).await.unwrap();
        assert_eq!(number(&delivery), n);
        delivery.ack().await.unwrap();
    }
    rig.server.wait_for_receivers("q", 0).await.unwrap();
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn a_panic_returns_the_message() {
    let rig = Rig::new().await;
    rig.fill(0..1);
    let receiver = rig.open("q").await;
    let delivery = first(&receiver).await;
    assert!(tokio::spawn(async move { panic!("{}", delivery.id()) }).await.is_err());
    assert_eq!(number(first(&receiver).await.message()), 0);
}

#[tokio::test]
async fn a_late_ack_is_reported_and_removes_nothing() {
    let rig = Rig::on(mock().hold_time(SHORT)).await;
    rig.fill(0..1);
    let (receiver, before) = (rig.open("q").await, Instant::now());
    let delivery = first(&receiver).await;
    let five_minutes = Duration::from_secs(300);
    assert!((before..=Instant::now()).contains(&(delivery.deadline().unwrap() - five_minutes)));

    rig.server.wait_for_held("q", 0).await.unwrap();
    let late = delivery.ack().await.unwrap_err();
    assert!(matches!(late, Error::AckLate(Some(Hresult::INVALID_HANDLE))), "{late}");
    assert_eq!(rig.numbers("q"), [0]);
}

#[tokio::test]
async fn batches_come_in_order_of_priority_and_arrival() {
    for (reading, rig) in Rig::every_reading(mock()).await {
        (0..40).for_each(|n| _ = rig.server.put("q", numbered(n).priority((n % 2) as u8)).unwrap());
        let (receiver, order) = (rig.open("q").await, rig.numbers("q"));
        assert_eq!(order[..2], [1, 3]);
        assert!(receiver.receive_batch(0, NOW).await.unwrap().is_empty());
        for expected in [&order[..25], &order[25..], &[]] {
            let batch = receiver.receive_batch(25, NOW).await.unwrap();
            assert_eq!(
                batch.iter().map(|d| number(d)).collect::<Vec<_>>(),
                expected,
                "{reading:?}"
            );
            assert!(Delivery::ack_all(batch).await.iter().all(Result::is_ok));
        }
    }
}

#[tokio::test]
async fn journals_dead_letters_and_transactional_queues_are_read_under_every_reading() {
    let mock = mock().queue(Queue::new("kept").journal()).queue(Queue::new("full").quota(0));
    for (reading, rig) in Rig::every_reading(mock).await {
        rig.client.sender("tx").unwrap().send_transaction(["1", "2"]).await.unwrap();
        let delivery = first(&rig.open("tx").await).await;
        assert_eq!(
            (delivery.mode(), delivery.transaction().unwrap().first),
            (Mode::Transactional, true)
        );

        (3..5).for_each(|n| _ = rig.server.put("kept", numbered(n)).unwrap());
        first(&rig.open("kept").await).await.ack().await.unwrap();
        assert_eq!(
            number(first(&rig.open("kept;journal").await).await.message()),
            3,
            "{reading:?}"
        );

        rig.client.sender("full").unwrap().send(numbered(5).dead_letter(true)).await.unwrap_err();
        let letter = first(&rig.open(r".\Deadletter$").await).await;
        assert_eq!((number(&letter), letter.class()), (5, Class::NACK_Q_EXCEED_QUOTA));
        assert!(rig.open("XactDeadletter$").await.try_peek().await.unwrap().is_none());
    }
}

#[tokio::test]
async fn queues_open_by_guid() {
    let rig = Rig::on(mock().queue(Queue::public("invoices"))).await;
    for queue in ["q", r".\invoices"] {
        let name = rig.server.format_name(queue).unwrap();
        let id = rig.client.sender(&name).unwrap().send("x").await.unwrap();
        let delivery = first(&rig.client.receiver(&name).await.unwrap()).await;
        assert_eq!((delivery.id(), delivery.destination()), (id, Some(name)));
    }
}

#[tokio::test]
async fn an_ack_tells_the_administration_queue() {
    let rig = Rig::on(mock().queue("admin")).await;
    let message = numbered(0).admin_queue(rig.server.address("admin").unwrap(), Acks::RECEIVED);
    let id = rig.server.put("q", message).unwrap();
    let delivery = first(&rig.open("q").await).await;
    assert_eq!(rig.server.count("admin").unwrap(), 0);
    delivery.ack().await.unwrap();
    let ack = rig.server.take("admin").unwrap().unwrap();
    assert_eq!((ack.class(), ack.correlation_id()), (Class::ACK_RECEIVE, Some(id)));
}

#[tokio::test]
async fn purging_takes_held_messages_when_they_are_released() {
    let rig = Rig::new().await;
    rig.fill(0..3);
    let receiver = rig.open("q").await;
    let held = first(&receiver).await;
    receiver.purge().await.unwrap();
    assert_eq!(rig.numbers("q"), [0]);
    held.release().await.unwrap();
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn deleting_the_queue_ends_a_wait_with_an_error() {
    let rig = Rig::new().await;
    let receiver = rig.open("q").await;
    let (ended, ()) = tokio::join!(receiver.receive(), async {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        rig.server.delete_queue("q").unwrap();
    });
    assert_eq!(ended.unwrap_err().hresult(), Some(Hresult::QUEUE_DELETED));
    assert_eq!(receiver.try_receive().await.unwrap_err().hresult(), Some(Hresult::QUEUE_NOT_FOUND));

    rig.server.create_queue("q").unwrap();
    rig.fill(7..8);
    assert_eq!(number(first(&receiver).await.message()), 7);
}
