//! A listener with an empty handler, against the bare stream that it is built on. Both are unsealed,
//! so that no cipher hides the difference.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use msmq::{Authentication, Client};
use msmq_mock_server::MockServer;
use tokio::sync::Notify;

use crate::pull::{QUEUE, check, drain_stream, filled};
use crate::push::runtime;
use crate::{Outcome, compare};

const COUNT: usize = 50_000;

pub fn empty_handler() -> Outcome {
    Ok(compare(|| rate(listen), || rate(stream)))
}

/// Opening the queue counts, on both sides.
fn rate(drain: impl AsyncFn(&Client, &MockServer)) -> f64 {
    runtime().block_on(async {
        let (server, settings) = filled(COUNT, Authentication::None).await;
        let (client, start) = (settings.build().unwrap(), Instant::now());
        drain(&client, &server).await;
        let rate = COUNT as f64 / start.elapsed().as_secs_f64();
        assert_eq!(server.count(QUEUE).unwrap(), 0);
        rate
    })
}

async fn stream(client: &Client, _: &MockServer) {
    drain_stream(&client.receiver(QUEUE).await.unwrap(), COUNT).await;
}

async fn listen(client: &Client, server: &MockServer) {
    let (count, done) = (AtomicUsize::new(0), Arc::new(Notify::new()));
    let last = Arc::clone(&done);
    let listener = client.listener(QUEUE).handle(move |message| {
        let number = count.fetch_add(1, Ordering::Relaxed);
        check(number, message.raw_body());
        if number + 1 == COUNT {
            last.notify_one();
        }
        async { Ok(()) }
    });
    let _running = listener.await.unwrap();
    tokio::time::timeout(Duration::from_secs(60), done.notified()).await.unwrap();
    server.wait_until_empty(QUEUE).await.unwrap();
}
