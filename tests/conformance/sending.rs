//! What a send's result says of the queue.

use std::time::SystemTime;

use msmq::{Acks, BodyError, Class, Confirm, InvalidMessage, Mode, NotSent, SendFailure};

use super::*;

#[tokio::test]
async fn a_confirmed_message_of_each_kind_is_in_its_queue() {
    conform_once(async |t| {
        for (queue, mode) in [
            (PLAIN, Mode::Express),
            (PLAIN, Mode::Recoverable),
            (TRANSACTIONAL, Mode::Transactional),
        ] {
            let id = t.sender(queue).send(numbered(1).mode(mode)).await.unwrap();
            let delivery = first(&t.open(queue).await).await;
            assert_eq!((delivery.id(), delivery.mode()), (id, mode));
            delivery.ack().await.unwrap();
            t.sender(queue).flush().await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_message_that_is_in_no_queue_is_never_reported_sent() {
    conform_once(async |t| {
        for queue in ["msmq-test-missing", DENIED] {
            assert!(t.sender(queue).timeout(t.patience).send("x").await.is_err());
        }
        for (queue, message, class) in [
            (PLAIN, numbered(0).transactional(), Class::NACK_NOT_TRANSACTIONAL_Q),
            (TRANSACTIONAL, numbered(0), Class::NACK_NOT_TRANSACTIONAL_MSG),
            (SMALL, Message::new(vec![0; 2048]), Class::NACK_Q_EXCEED_QUOTA),
        ] {
            let error = t.sender(queue).send(message).await.unwrap_err();
            assert!(matches!(error.failure(), SendFailure::Rejected(c) if *c == class), "{error}");
            assert!(t.browse(queue).await.is_empty());
        }
    })
    .await;
}

#[tokio::test]
async fn every_property_comes_back() {
    conform(async |t| {
        let message = Message::new(msmq::Body::new(vec![7; 1001], msmq::BodyType(8)))
            .label("rüsh 🚀")
            .priority(6)
            .correlation_id(msmq::MessageId::from_bytes([9; 20]))
            .extension(&b"odd"[..])
            .application_tag(77)
            .time_to_reach_queue(Duration::from_secs(600))
            .time_to_be_received(Duration::from_secs(900))
            .response_queue(t.client.address(ADMIN).unwrap())
            .connector_type(msmq::Uuid::from_u128(5))
            .dead_letter(true);
        let id = t.sender(PLAIN).send(message.clone()).await.unwrap();

        let receiver = t.client.receiver(PLAIN).peek_without_bodies().await.unwrap();
        let peeked = receiver.peek().await.unwrap();
        assert_eq!(
            (peeked.id(), peeked.body_len(), peeked.label()),
            (id, 1001, message.label.clone())
        );
        assert_eq!((peeked.body(), peeked.raw_body()), (Err(BodyError::NotFetched), &[][..]));

        let delivery = first(&receiver).await;
        assert_eq!((delivery.id(), delivery.to_copy().unwrap()), (id, message));
        assert_eq!(delivery.destination(), t.client.address(PLAIN).ok());
        for time in [delivery.sent_time(), delivery.arrived_time()] {
            assert!((time - LONG..time + LONG).contains(&SystemTime::now()));
        }
        delivery.ack().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn the_largest_message_arrives_whole() {
    conform_on(mock(), [Some(Reading::SizeCountsTrailers)], async |t| {
        let refused = t.sender(PLAIN).send(vec![0; 4 << 20]).await.unwrap_err();
        let SendFailure::NotSent(NotSent::Invalid(InvalidMessage::TooLarge(size))) =
            refused.failure()
        else {
            panic!("{refused}")
        };
        let body: Vec<u8> = (0..(8 << 20) - size).map(|n| (n % 251) as u8).collect();
        t.sender(PLAIN).send(body.clone()).await.unwrap();
        let delivery = first(&t.open(PLAIN).await).await;
        assert!(delivery.raw_body() == body);
        delivery.ack().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn transactions_arrive_once_in_order_and_marked() {
    conform_once(async |t| {
        let sender = t.sender(TRANSACTIONAL);
        // Each flush ends a sequence.
        for start in [0, 100, 200] {
            sender.send_transaction((start..start + 100).map(numbered)).await.unwrap();
            sender.flush().await.unwrap();
        }
        let messages = t.browse(TRANSACTIONAL).await;
        assert_eq!(messages.iter().map(number).collect::<Vec<_>>(), Vec::from_iter(0..300));
        for (n, place) in messages.iter().map(|m| m.transaction().unwrap()).enumerate() {
            assert_eq!((place.first, place.last), (n % 100 == 0, n % 100 == 99));
        }
    })
    .await;
}

#[tokio::test]
async fn more_express_messages_than_a_count_can_hold_all_arrive() {
    conform_once(async |t| {
        const COUNT: usize = 66_000;
        let sender = t.sender(ADMIN).confirm(Confirm::Transferred).timeout(Duration::MAX);
        for n in 0..COUNT {
            drop(sender.submit(numbered(n).express()).await.unwrap());
        }
        sender.flush().await.unwrap();
        assert_eq!(t.client.queue_info(ADMIN).await.unwrap().messages, COUNT as u64);
        t.open(ADMIN).await.purge().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn two_clients_at_one_address_each_get_their_own_confirmations() {
    conform_once(async |t| {
        // On a port that no server dials, so that only its own connection can bring them.
        let same_address = (t.client.local_addr().expect("MSMQ_TEST_URL needs `listen`").ip(), 0);
        let other = t.settings.clone().listen(same_address.into()).build().unwrap();
        for n in 0..10 {
            [&t.client, &other][n % 2].sender(PLAIN).unwrap().send(numbered(n)).await.unwrap();
        }
        assert_eq!(t.numbers(PLAIN).await, Vec::from_iter(0..10));
        other.close().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn acknowledgments_reach_a_queue_on_the_server_and_an_inbox_of_ours() {
    conform_once(async |t| {
        let inbox = t.client.inbox("msmq-test-acks").expect("MSMQ_TEST_URL needs `listen`");
        let (sender, receiver) =
            (t.sender(PLAIN).confirm(Confirm::Transferred), t.open(PLAIN).await);
        let mut ids = Vec::new();
        for admin in [t.client.address(ADMIN).unwrap(), inbox.address().unwrap()] {
            ids.push(sender.send(numbered(0).admin_queue(admin, Acks::RECEIVED)).await.unwrap());
            next(&receiver).await.ack().await.unwrap();
        }
        let pushed = tokio::time::timeout(LONG, inbox.receive()).await.unwrap().unwrap();
        for (ack, id) in [next(&t.open(ADMIN).await).await, pushed].into_iter().zip(ids) {
            assert_eq!((ack.class(), ack.correlation_id()), (Class::ACK_RECEIVE, Some(id)));
            ack.ack().await.unwrap();
        }
    })
    .await;
}
