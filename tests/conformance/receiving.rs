//! Two-phase receive.

use futures_util::{FutureExt, StreamExt};
use msmq::{By, Class, Error, Hresult, Mode};

use super::*;

#[tokio::test]
async fn a_message_is_gone_only_after_its_ack() {
    conform(async |t| {
        let receiver = t.open(PLAIN).await;
        assert!(receiver.try_receive().await.unwrap().is_none());
        assert!(receiver.try_peek().await.unwrap().is_none());
        t.fill(0..2).await;

        assert_eq!(number(&receiver.peek().await.unwrap()), 0);
        drop(first(&receiver).await);
        first(&receiver).await.release().await.unwrap();
        let delivery = first(&receiver).await;
        assert_eq!((number(&delivery), t.numbers(PLAIN).await), (0, vec![1]));
        delivery.ack().await.unwrap();

        drop(first(&receiver).await);
        receiver.close().await;
        assert_eq!(t.numbers(PLAIN).await, [1]);
    })
    .await;
}

#[tokio::test]
async fn a_wait_ends_with_a_message_or_with_none() {
    conform_once(async |t| {
        let receiver = t.open(PLAIN).await;
        assert!(receiver.receive_timeout(SHORT).await.unwrap().is_none());
        assert!(receiver.peek_timeout(SHORT).await.unwrap().is_none());
        let (delivery, _) = tokio::join!(next(&receiver), t.fill(0..1));
        delivery.ack().await.unwrap();
        let (peeked, _) = tokio::join!(receiver.peek(), t.fill(1..2));
        assert_eq!((number(&peeked.unwrap()), t.numbers(PLAIN).await), (1, vec![1]));
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_wait_takes_no_message() {
    conform(async |t| {
        let receiver = t.open(PLAIN).await;
        tokio::time::timeout(SHORT, receiver.receive()).await.unwrap_err();
        t.fill(0..2).await;
        assert!(receiver.receive().now_or_never().is_none());
        for n in 0..2 {
            let delivery = next(&receiver).await;
            assert_eq!(number(&delivery), n);
            delivery.ack().await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_client_that_vanishes_gives_its_message_back() {
    conform(async |t| {
        let id = t.fill(0..1).await[0];
        let settings = t.settings.clone().listen("127.0.0.1:0".parse().unwrap());
        let vanish = move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let receive =
                async { first(&settings.build().unwrap().receiver(PLAIN).await.unwrap()).await };
            // With the runtime gone, nothing more is sent and the connections end.
            let delivery = runtime.block_on(receive);
            drop(runtime);
            delivery.id()
        };
        assert_eq!(tokio::task::spawn_blocking(vanish).await.unwrap(), id);
        assert_eq!(next(&t.open(PLAIN).await).await.id(), id);
    })
    .await;
}

#[tokio::test]
async fn the_server_takes_a_message_back_and_a_late_ack_says_so() {
    let readings = [None, Some(Reading::HoldStartsAtDelivery)];
    conform_on(mock().hold_time(4 * SHORT), readings, async |t| {
        t.fill(0..1).await;
        let (slow, other) = (first(&t.open(PLAIN).await).await, t.open(PLAIN).await);
        let left = slow.deadline().unwrap() - std::time::Instant::now();
        let again = other.peek_timeout(left + LONG).await.unwrap().unwrap();
        assert_eq!(again.id(), slow.id());
        assert!(matches!(slow.ack().await, Err(Error::AckLate(_))));
        assert_eq!(t.numbers(PLAIN).await, [0]);
    })
    .await;
}

#[tokio::test]
async fn batches_and_the_stream_keep_the_order_of_priority_and_arrival() {
    conform(async |t| {
        t.send(PLAIN, (0..200).map(|n| numbered(n).priority(u8::from(n < 100)))).await;
        t.send(TRANSACTIONAL, (0..200).map(|n| numbered(n).transactional())).await;
        for queue in [PLAIN, TRANSACTIONAL] {
            let receiver = t.open(queue).await;
            assert!(receiver.receive_batch(0, NOW).await.unwrap().is_empty());
            let batch = receiver.receive_batch(70, NOW).await.unwrap();
            assert_eq!(batch.iter().map(|d| number(d)).collect::<Vec<_>>(), Vec::from_iter(0..70));
            assert!(Delivery::ack_all(batch).await.iter().all(Result::is_ok));

            let mut stream = receiver.deliveries();
            for n in 70..130 {
                let delivery = stream.next().await.unwrap().unwrap();
                assert_eq!(number(&delivery), n);
                delivery.ack().await.unwrap();
            }
            drop(stream);
            receiver.close().await;
            assert_eq!(t.numbers(queue).await, Vec::from_iter(130..200));
        }
    })
    .await;
}

#[tokio::test]
async fn journals_and_dead_letter_queues_are_read() {
    conform(async |t| {
        t.fill(3..5).await;
        first(&t.open(PLAIN).await).await.ack().await.unwrap();
        assert_eq!(t.numbers(&format!("{PLAIN};JOURNAL")).await, [3]);

        let rejected = t.sender(SMALL).send(Message::new(vec![0; 2048]).dead_letter(true)).await;
        let (letters, id) = (t.open("Deadletter$").await, rejected.unwrap_err().id().unwrap());
        let letter = letters.receive_by(By::Id(id), LONG).await.unwrap().unwrap();
        assert_eq!(
            (letter.class(), letter.destination()),
            (Class::NACK_Q_EXCEED_QUOTA, t.client.address(SMALL).ok())
        );
        letter.ack().await.unwrap();
        assert!(t.open("XactDeadletter$").await.peek_by(By::Id(id), NOW).await.unwrap().is_none());
    })
    .await;
}

#[tokio::test]
async fn messages_move_between_a_queue_and_its_subqueue() {
    conform(async |t| {
        for (queue, mode) in [(PLAIN, Mode::Recoverable), (TRANSACTIONAL, Mode::Transactional)] {
            let (ids, subqueue) =
                (t.send(queue, (0..2).map(|n| numbered(n).mode(mode))).await, format!("{queue};a"));
            let moved = first(&t.open(queue).await).await.move_to_subqueue(Some("a")).await;
            if mode == Mode::Transactional && t.reading == Some(Reading::MoveNeedsTransaction) {
                assert_eq!(moved.unwrap_err().hresult(), Some(Hresult::TRANSACTION_USAGE));
                assert_eq!(t.numbers(queue).await, [0, 1]);
                continue;
            }
            assert!(moved.unwrap());
            assert_eq!((t.numbers(queue).await, t.numbers(&subqueue).await), (vec![1], vec![0]));

            let receiver = t.open(&subqueue).await;
            let place = receiver.peek().await.unwrap().lookup_id().unwrap();
            assert!(receiver.move_message(place, None).await.unwrap());
            assert!(t.browse(queue).await.iter().any(|message| message.id() == ids[0]));
        }
    })
    .await;
}

#[tokio::test]
async fn a_copy_is_a_new_message_of_the_kind_that_its_queue_takes() {
    conform_once(async |t| {
        let mut ids = t.send(PLAIN, [numbered(4).label("rush")]).await;
        for (from, to, mode) in
            [(PLAIN, TRANSACTIONAL, Mode::Transactional), (TRANSACTIONAL, PLAIN, Mode::Recoverable)]
        {
            let id = first(&t.open(from).await).await.move_to(&t.sender(to)).await.unwrap();
            let copy = &t.browse(to).await[0];
            assert_eq!(
                (copy.id(), copy.mode(), number(copy), &*copy.label()),
                (id, mode, 4, "rush")
            );
            assert!(!ids.contains(&id) && t.browse(from).await.is_empty());
            ids.push(id);
        }
    })
    .await;
}

#[tokio::test]
async fn purging_takes_held_messages_when_they_are_released() {
    conform_once(async |t| {
        t.fill(0..3).await;
        let receiver = t.open(PLAIN).await;
        let held = first(&receiver).await;
        receiver.purge().await.unwrap();
        held.release().await.unwrap();
        assert!(t.browse(PLAIN).await.is_empty());
    })
    .await;
}

#[tokio::test]
async fn an_exclusive_receiver_keeps_out_receivers_but_not_peekers() {
    conform_once(async |t| {
        let violation = Some(Hresult::SHARING_VIOLATION);
        let shared = t.open(DENIED).await;
        assert_eq!(t.client.receiver(DENIED).exclusive().await.unwrap_err().hresult(), violation);
        shared.close().await;

        let exclusive = t.client.receiver(DENIED).exclusive().await.unwrap();
        assert_eq!(t.client.receiver(DENIED).await.unwrap_err().hresult(), violation);
        t.client.receiver(DENIED).peek_only().await.unwrap();
        exclusive.close().await;
        t.open(DENIED).await.close().await;
    })
    .await;
}

#[tokio::test]
async fn what_the_servers_own_applications_sent_is_decoded() {
    conform(async |t| {
        let samples = t.browse(SAMPLES).await;
        assert_eq!(samples.len(), 4, "XML, binary, ActiveX, and XML over HTTP");
        for sample in samples {
            assert_eq!(
                msmq::formatters::decode::<String>(&sample.body().unwrap()).unwrap(),
                "grüß"
            );
        }
        let mut cursor = t.open(SAMPLES).await.browse().without_bodies();
        for _ in 0..4 {
            assert!(cursor.next().await.unwrap().unwrap().body().is_err());
        }
    })
    .await;
}
