//! Getting one particular message.

use msmq::{By, MessageId};

use super::*;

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
