//! Cursors, and getting one particular message.

use msmq::{By, LookupId, MessageId};

use super::*;

#[tokio::test]
async fn a_message_is_found_by_each_kind_of_id_under_every_reading() {
    let wanted = MessageId::from_bytes([3; 20]);
    for (reading, rig) in Rig::every_reading(mock()).await {
        for (queue, mode) in [("q", msmq::Mode::Recoverable), ("tx", msmq::Mode::Transactional)] {
            let put = |message: Message| rig.server.put(queue, message.mode(mode)).unwrap();
            let ids = [
                put(numbered(0)),
                put(numbered(1)),
                put(numbered(2).correlation_id(wanted)),
                put(numbered(3)),
            ];
            let receiver = rig.open(queue).await;
            let place = browsed(&receiver).await[3].lookup_id().unwrap();

            for (by, n) in
                [(By::Id(ids[1]), 1), (By::CorrelationId(wanted), 2), (By::LookupId(place), 3)]
            {
                assert_eq!(
                    number(&receiver.peek_by(by, NOW).await.unwrap().unwrap()),
                    n,
                    "{reading:?}"
                );
                let delivery = receiver.receive_by(by, NOW).await.unwrap().unwrap();
                assert_eq!(delivery.id(), ids[n]);
                assert!(receiver.receive_by(by, NOW).await.unwrap().is_none(), "it is held");
                delivery.ack().await.unwrap();
                assert!(receiver.peek_by(by, NOW).await.unwrap().is_none());
            }
            assert!(receiver.receive_by(By::LookupId(LookupId(0)), NOW).await.unwrap().is_none());
            assert_eq!(rig.numbers(queue), [0], "{reading:?}");
        }
    }
}

#[tokio::test]
async fn a_search_waits_even_for_a_message_that_lands_behind_its_cursor() {
    let rig = Rig::new().await;
    rig.fill(0..3);
    let (receiver, id) = (rig.open("q").await, MessageId::from_bytes([3; 20]));
    assert!(receiver.receive_by(By::CorrelationId(id), SHORT).await.unwrap().is_none());
    for priority in [0, 7] {
        let (found, ()) = tokio::join!(receiver.receive_by(By::CorrelationId(id), LONG), async {
            rig.server.wait_for_receivers("q", 1).await.unwrap();
            rig.server.put("q", numbered(9).priority(priority).correlation_id(id)).unwrap();
        });
        found.unwrap().unwrap().ack().await.unwrap();
    }
    assert_eq!(rig.numbers("q"), [0, 1, 2]);
}

#[tokio::test]
async fn a_cursor_sees_each_message_once_while_the_queue_changes() {
    let rig = Rig::new().await;
    let mut cursor = rig.open("q").await.browse();
    let mut next = async |wait| cursor.next_timeout(wait).await.unwrap().map(|m| number(&m));
    assert_eq!(next(SHORT).await, None);
    rig.fill(0..2);
    assert_eq!(next(NOW).await, Some(0));
    rig.server.take("q").unwrap();
    assert_eq!([next(NOW).await, next(NOW).await, next(SHORT).await], [Some(1), None, None]);
    rig.server.take("q").unwrap();

    tokio::select! {
        found = next(LONG) => panic!("{found:?}"),
        _ = rig.server.wait_for_receivers("q", 1) => rig.fill(2..4),
    }
    assert_eq!([next(LONG).await, next(NOW).await, next(NOW).await], [Some(2), Some(3), None]);
    assert_eq!(rig.numbers("q"), [2, 3]);
}
