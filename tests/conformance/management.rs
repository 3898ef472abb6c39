//! Listing queues, and asking whether one exists.

use msmq::Hresult;

use super::*;

#[tokio::test]
async fn queues_are_listed_with_depth_and_kind_even_when_idle() {
    conform(async |t| {
        t.fill(0..3).await;
        let listed = t.client.list_queues().await.unwrap();
        for (queue, depth, transactional) in
            [(PLAIN, 3, false), (TRANSACTIONAL, 0, true), (ADMIN, 0, false)]
        {
            let info =
                listed.iter().find(|info| info.queue == t.client.address(queue).unwrap()).unwrap();
            assert_eq!(
                (info.messages, info.bytes > 0, info.transactional),
                (depth, depth > 0, Some(transactional))
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_missing_queue_is_an_error_and_is_not_created() {
    conform_once(async |t| {
        let error = t.client.receiver("msmq-test-missing").await.unwrap_err();
        assert_eq!(error.hresult(), Some(Hresult::QUEUE_NOT_FOUND));
        for part in [r"private$\msmq-test-missing", "MQ_ERROR_QUEUE_NOT_FOUND", "0xC00E0003"] {
            assert!(error.to_string().contains(part), "{error}");
        }
        assert!(!t.client.queue_exists("msmq-test-missing").await.unwrap());
        assert!(t.client.queue_exists(PLAIN).await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn a_queue_that_a_receiver_has_exclusively_still_has_its_depth() {
    conform(async |t| {
        t.fill(0..3).await;
        let only = t.client.receiver(PLAIN).exclusive().await.unwrap();
        assert_eq!(t.client.queue_info(PLAIN).await.unwrap().messages, 3);
        only.close().await;
    })
    .await;
}
