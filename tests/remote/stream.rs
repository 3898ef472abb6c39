//! The prefetching stream.

use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use msmq::Authentication;
use msmq_mock_server::Reading;

use super::*;

#[tokio::test]
async fn the_stream_goes_on_after_the_queue_has_run_dry() {
    let rig = Rig::new().await;
    let mut stream = rig.open("q").await.deliveries();
    for burst in [0..1, 1..50, 50..52] {
        let (numbers, ()) = tokio::join!(
            stream
                .by_ref()
                .take(burst.len())
                .then(async |d| {
                    let n = number(d.as_ref().unwrap());
                    d.unwrap().ack().await.map(|()| n).unwrap()
                })
                .collect::<Vec<_>>(),
            async {
                rig.server.wait_for_receivers("q", 1).await.unwrap();
                rig.fill(burst.clone());
            }
        );
        assert_eq!(numbers, Vec::from_iter(burst));
    }
}

#[tokio::test]
async fn without_prefetch_nothing_is_taken_until_asked_for() {
    let rig = Rig::new().await;
    rig.fill(0..20);
    let mut stream = rig.open("q").await.deliveries().prefetch(0);
    for _ in 0..10 {
        stream.next().await.unwrap().unwrap().ack().await.unwrap();
        assert_eq!(rig.server.held_count("q").unwrap(), 0);
    }
}

#[tokio::test]
async fn a_message_whose_hold_has_run_down_is_fetched_afresh() {
    let hold = Duration::from_secs(1);
    let rig = Rig::on(mock().hold_time(hold)).await;
    rig.fill(0..100);
    let mut stream = rig.client.receiver("q").hold_time(hold).await.unwrap().deliveries();
    let mut taken = 0;
    while rig.server.held_count("q").unwrap() == 0 {
        stream.next().await.unwrap().unwrap().ack().await.unwrap();
        taken += 1;
    }
    rig.server.wait_for_held("q", 0).await.unwrap();
    let delivery = stream.next().await.unwrap().unwrap();
    assert_eq!(number(&delivery), taken);
    delivery.ack().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_competing_consumers_get_100_000_messages_once_each() {
    const COUNT: usize = 100_000;
    let rig = Rig::on(mock().allow_anonymous().reading(Reading::CallsOutOfOrder)).await;
    rig.fill(0..COUNT);
    let taken = Arc::new(Mutex::new(Vec::new()));
    for consumer in 0..8 {
        // Sealing is slow in a debug build, so one consumer stands for it.
        let how = if consumer == 0 { Authentication::Ntlm } else { Authentication::None };
        let client = rig.settings().authentication(how).build().unwrap();
        let (stream, taken) = (client.receiver("q").await.unwrap().deliveries(), taken.clone());
        tokio::spawn(stream.for_each_concurrent(64, move |delivery| {
            let delivery = delivery.unwrap();
            taken.lock().unwrap().push((number(&delivery), consumer));
            async { delivery.ack().await.unwrap() }
        }));
    }
    while rig.server.wait_until_empty("q").await.is_err() {
        assert!(rig.server.held_count("q").unwrap() > 0, "the consumers have stopped");
    }
    let (mut numbers, mut consumers): (Vec<_>, Vec<_>) =
        taken.lock().unwrap().iter().copied().unzip();
    numbers.sort();
    assert!(numbers == Vec::from_iter(0..COUNT));
    consumers.sort();
    consumers.dedup();
    assert_eq!(consumers.len(), 8);
}
