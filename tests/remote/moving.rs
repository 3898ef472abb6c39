//! Subqueues, and copies to other queues.

use msmq::Error;
use msmq_mock_server::Queue;

use super::*;

#[tokio::test]
async fn our_own_wait_does_not_take_a_message_that_is_being_moved() {
    let rig = Rig::new().await;
    rig.fill(0..1);
    let receiver = rig.open("q").await;
    let delivery = first(&receiver).await;
    let (next, ()) = tokio::join!(receiver.receive(), async {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        assert!(delivery.move_to_subqueue(Some("poison")).await.unwrap());
        rig.fill(1..2);
    });
    assert_eq!((number(&next.unwrap()), rig.numbers("q;poison")), (1, vec![0]));
}

#[tokio::test]
async fn the_original_stays_unless_its_copy_is_confirmed() {
    let rig = Rig::on(mock().queue(Queue::new("full").quota(0))).await;
    rig.fill(0..1);
    let receiver = rig.open("q").await;
    for to in ["missing", "full"] {
        let sender =
            rig.client.sender(to).unwrap().confirm(msmq::Confirm::Transferred).timeout(SHORT);
        let failed = first(&receiver).await.move_to(&sender).await;
        assert!(matches!(failed, Err(Error::Send(_))), "{failed:?}");
    }
    assert_eq!(number(first(&receiver).await.message()), 0);
}
