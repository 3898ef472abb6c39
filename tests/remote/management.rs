//! Listing queues.

use msmq::Hresult;
use msmq_mock_server::{Queue, Right};

use super::*;

#[tokio::test]
async fn queues_are_listed_with_depth_bytes_and_kind_under_every_reading() {
    let mock = mock()
        .queue(Queue::public("invoices"))
        .queue(Queue::new("closed").grant("other", Right::Peek));
    for (reading, rig) in Rig::every_reading(mock).await {
        rig.fill(0..3);
        rig.server.put(r".\invoices", "x").unwrap();
        assert!(first(&rig.open("q").await).await.move_to_subqueue(Some("poison")).await.unwrap());
        let bytes = |queue| {
            rig.server.messages(queue).unwrap().iter().map(|m| m.size() as u64).sum::<u64>()
        };

        let listed = rig.client.list_queues().await.unwrap();
        let found: Vec<_> = listed
            .iter()
            .map(|q| (q.queue.clone(), q.messages, q.bytes, q.transactional))
            .collect();
        let idle_answers = reading == Some(Reading::IdleQueueAnswers);
        let expected = [
            (r".\invoices", 1, Some(false)),
            ("closed", 0, idle_answers.then_some(false)),
            ("q", 2, Some(false)),
            ("tx", 0, Some(true)),
        ];
        let expected = expected.map(|(name, depth, kind)| {
            (rig.server.address(name).unwrap(), depth, bytes(name), kind)
        });
        assert_eq!(found, expected, "{reading:?}");
        assert_eq!(listed[2].subqueues, ["poison"]);

        assert_eq!(rig.client.queue_info("q;poison").await.unwrap().messages, 1);
        assert_eq!(rig.client.queue_info("Deadletter$").await.unwrap().messages, 0, "{reading:?}");
        assert_eq!(
            rig.client.queue_info("missing").await.unwrap_err().hresult(),
            Some(Hresult::QUEUE_NOT_FOUND)
        );
    }
}
