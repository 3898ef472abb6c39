//! From nothing to the mock's first confirmed send, against nats-server's time to be ready.

use std::time::{Duration, Instant};

use msmq::Client;
use msmq_mock_server::MockServer;

use crate::nats::Nats;
use crate::{Outcome, compare, push::runtime};

const STARTS: u32 = 10;

pub fn run() -> Outcome {
    let nats = Nats::find()?;
    let runtime = runtime();
    Ok(compare(|| rate(|| runtime.block_on(start_mock())), || rate(|| start_nats(&nats))))
}

fn rate(mut start: impl FnMut() -> Duration) -> f64 {
    f64::from(STARTS) / (0..STARTS).map(|_| start()).sum::<Duration>().as_secs_f64()
}

async fn start_mock() -> Duration {
    let start = Instant::now();
    let server = MockServer::builder().queue("orders").start().await.unwrap();
    let client = Client::new(server.url()).unwrap();
    client.sender("orders").unwrap().send("first").await.unwrap();
    let took = start.elapsed();
    assert_eq!(server.count("orders").unwrap(), 1);
    client.close().await.unwrap();
    server.shut_down().await;
    took
}

fn start_nats(path: &str) -> Duration {
    let start = Instant::now();
    let _ready = Nats::start(path, false);
    start.elapsed()
}
