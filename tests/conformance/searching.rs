//! Cursors, and getting one particular message.

use msmq::{By, LookupId, MessageId, Mode};

use super::*;

#[tokio::test]
async fn a_message_is_found_by_each_kind_of_id() {
    conform(async |t| {
        let wanted = MessageId::from_bytes([3; 20]);
        for (queue, mode) in [(PLAIN, Mode::Recoverable), (TRANSACTIONAL, Mode::Transactional)] {
            let messages =
                [numbered(0), numbered(1), numbered(2).correlation_id(wanted), numbered(3)];
            let ids = t.send(queue, messages.map(|message| message.mode(mode))).await;
            let (receiver, place) =
                (t.open(queue).await, t.browse(queue).await[3].lookup_id().unwrap());

            for (by, n) in
                [(By::Id(ids[1]), 1), (By::CorrelationId(wanted), 2), (By::LookupId(place), 3)]
            {
                assert_eq!(number(&receiver.peek_by(by, NOW).await.unwrap().unwrap()), n);
                let delivery = receiver.receive_by(by, NOW).await.unwrap().unwrap();
                assert_eq!(delivery.id(), ids[n]);
                assert!(receiver.receive_by(by, NOW).await.unwrap().is_none(), "it is held");
                assert!(receiver.peek_by(by, NOW).await.unwrap().is_none(), "it is held");
                delivery.ack().await.unwrap();
                assert!(receiver.peek_by(by, NOW).await.unwrap().is_none());
            }
            assert!(receiver.receive_by(By::LookupId(LookupId(0)), NOW).await.unwrap().is_none());
            assert_eq!(t.numbers(queue).await, [0]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_cursor_sees_each_message_once_while_the_queue_changes() {
    conform_once(async |t| {
        let receiver = t.open(PLAIN).await;
        let mut cursor = receiver.browse();
        let mut step = async |wait| cursor.next_timeout(wait).await.unwrap().map(|m| number(&m));
        assert_eq!(step(SHORT).await, None);
        t.fill(0..2).await;
        assert_eq!(step(NOW).await, Some(0));
        first(&receiver).await.ack().await.unwrap();
        assert_eq!([step(NOW).await, step(NOW).await, step(SHORT).await], [Some(1), None, None]);
        first(&receiver).await.ack().await.unwrap();

        tokio::time::timeout(SHORT, step(LONG)).await.unwrap_err();
        t.fill(2..4).await;
        assert_eq!([step(LONG).await, step(NOW).await, step(NOW).await], [Some(2), Some(3), None]);
        assert_eq!(t.numbers(PLAIN).await, [2, 3]);
    })
    .await;
}

#[tokio::test]
async fn a_cursor_that_reads_ahead_skips_nothing() {
    conform(async |t| {
        let receiver = t.open(PLAIN).await;
        let (mut cursor, mut seen) = (receiver.browse(), Vec::new());
        for numbers in [0..300, 300..310, 310..400] {
            t.fill(numbers).await;
            while let Some(message) = cursor.next().await.unwrap() {
                seen.push(number(&message));
            }
        }
        assert_eq!(seen, Vec::from_iter(0..400));
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_peek_holds_up_no_later_call() {
    conform(async |t| {
        let receiver = t.open(PLAIN).await;
        tokio::time::timeout(SHORT, receiver.peek()).await.unwrap_err();
        for _ in 0..100 {
            assert!(receiver.try_receive().await.unwrap().is_none());
        }
        t.fill(0..1).await;
        assert_eq!(number(first(&receiver).await.message()), 0);
    })
    .await;
}
