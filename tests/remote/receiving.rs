//! Receiving, where a test has to watch or change the server.

use msmq::Hresult;
use msmq_mock_server::{Queue, Reading};

use super::*;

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
async fn deleting_the_queue_ends_a_wait_with_an_error() {
    deleting_ends_a_wait(Rig::new().await, Hresult::QUEUE_DELETED).await;
    let rig = Rig::on(mock().reading(Reading::DeletedIsNotAvailable)).await;
    deleting_ends_a_wait(rig, Hresult::QUEUE_NOT_FOUND).await;
}

async fn deleting_ends_a_wait(rig: Rig, code: Hresult) {
    let receiver = rig.open("q").await;
    let (ended, ()) = tokio::join!(receiver.receive(), async {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        rig.server.delete_queue("q").unwrap();
    });
    assert_eq!(ended.unwrap_err().hresult(), Some(code));
    assert_eq!(receiver.try_receive().await.unwrap_err().hresult(), Some(Hresult::QUEUE_NOT_FOUND));

    rig.server.create_queue("q").unwrap();
    rig.fill(7..8);
    assert_eq!(number(first(&receiver).await.message()), 7);
}
