//! Subqueues, and copies to other queues.

use msmq::{Error, Hresult, Mode};
use msmq_mock_server::{Queue, Reading};

use super::*;

#[tokio::test]
async fn messages_move_between_a_queue_and_its_subqueues_under_every_reading() {
    for (reading, rig) in Rig::every_reading(mock()).await {
        rig.fill(0..3);
        let receiver = rig.open("q").await;
        let delivery = first(&receiver).await;
        let id = delivery.id();
        assert!(
            !receiver.move_message(delivery.lookup_id().unwrap(), Some("poison")).await.unwrap()
        );
        assert!(delivery.move_to_subqueue(Some("poison")).await.unwrap(), "{reading:?}");
        assert_eq!((rig.numbers("q"), rig.numbers("q;poison")), (vec![1, 2], vec![0]));

        let poison = rig.open("q;poison").await;
        let peeked = poison.peek().await.unwrap();
        assert!(poison.move_message(peeked.lookup_id().unwrap(), Some("retry")).await.unwrap());
        assert!(first(&rig.open("q;retry").await).await.move_to_subqueue(None).await.unwrap());
        assert_eq!(rig.server.messages("q").unwrap()[2].id(), id);

        rig.server.put("tx", numbered(0).transactional()).unwrap();
        let moved = first(&rig.open("tx").await).await.move_to_subqueue(Some("poison")).await;
        if reading == Some(Reading::MoveNeedsTransaction) {
            assert_eq!(moved.unwrap_err().hresult(), Some(Hresult::TRANSACTION_USAGE));
            assert_eq!((rig.numbers("tx"), rig.server.held_count("tx").unwrap()), (vec![0], 0));
        } else {
            assert!(moved.unwrap() && rig.numbers("tx;poison") == [0], "{reading:?}");
        }
    }
}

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
async fn a_copy_is_a_new_message_of_the_kind_that_its_queue_takes() {
    let rig = Rig::new().await;
    let original = rig.server.put("q", numbered(4).label("rush")).unwrap();
    let mut ids = vec![original];
    for (from, to, mode) in [("q", "tx", Mode::Transactional), ("tx", "q", Mode::Recoverable)] {
        let delivery = first(&rig.open(from).await).await;
        let id = delivery.move_to(&rig.client.sender(to).unwrap()).await.unwrap();
        let copy = &rig.server.messages(to).unwrap()[0];
        assert_eq!((copy.id(), copy.mode(), number(copy), &*copy.label()), (id, mode, 4, "rush"));
        assert!(!ids.contains(&id) && rig.numbers(from).is_empty());
        ids.push(id);
    }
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
