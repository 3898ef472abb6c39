//! The example against a real nats-server, killed again and again.

#[path = "../../benches/ratios/nats.rs"]
mod nats;

use std::process::{Command, Stdio};

use futures_util::StreamExt;
use msmq::Message;
use msmq_mock_server::MockServer;

use super::*;
use nats::Nats;

const URLS: &str = "MSMQ_TEST_FORWARD";
const MESSAGES: usize = 20_000;

#[tokio::test]
#[ignore = "needs nats-server"]
async fn kills_lose_nothing_and_repeat_nothing() {
    if let Some((msmq, nats)) = env::var(URLS).ok().as_deref().and_then(|urls| urls.split_once(' '))
    {
        return forward(msmq, nats, "orders").await.unwrap();
    }
    let nats = Nats::start(&Nats::find().unwrap(), true);
    let server = MockServer::builder().queue("orders").start().await.unwrap();
    for number in 0..MESSAGES {
        server.put("orders", Message::new(number.to_string()).label("two\r\nlines")).unwrap();
    }
    let watcher = async_nats::connect(&nats.address).await.unwrap();
    let mut published = watcher.subscribe("orders").await.unwrap();
    watcher.flush().await.unwrap();

    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--ignored", std::thread::current().name().unwrap()]);
    command.env(URLS, format!("{} {}", server.url(), nats.address)).stdout(Stdio::null());
    let (mut rng, limit) = (fastrand::Rng::with_seed(1801), Duration::from_mins(1));
    // Each kill comes after some publication, and so mostly before its acknowledgment.
    for _ in 0..20 {
        let mut child = command.spawn().unwrap();
        let some = published.by_ref().take(rng.usize(300..700)).count();
        let in_time = tokio::time::timeout(limit, some).await;
        child.kill().and_then(|()| child.wait()).unwrap();
        in_time.unwrap();
    }
    assert!(server.count("orders").unwrap() > 0, "the kills came too late to matter");
    drop(published);
    let mut child = command.spawn().unwrap();
    let emptied = server.wait_until_empty("orders").await;
    child.kill().and_then(|()| child.wait()).unwrap();
    emptied.unwrap();

    let stream = jetstream::new(watcher).get_stream("orders").await.unwrap();
    assert_eq!(stream.cached_info().state.messages, MESSAGES as u64);
    let reader = stream.create_consumer(jetstream::consumer::pull::OrderedConfig::default()).await;
    let mut messages = reader.unwrap().messages().await.unwrap();
    for number in 0..MESSAGES {
        assert_eq!(messages.next().await.unwrap().unwrap().payload, number.to_string());
    }
}
