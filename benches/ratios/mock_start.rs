//! From nothing to the mock's first confirmed send, against nats-server's time to be ready.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use msmq::Client;
use msmq_mock_server::MockServer;

use crate::{Outcome, compare, push::runtime};

const STARTS: u32 = 10;

pub fn run() -> Outcome {
    // Debian puts it in /usr/sbin, which is not on every user's path.
    let works = |path: &&str| Command::new(path).arg("--version").output().is_ok();
    let nats = ["nats-server", "/usr/sbin/nats-server"].into_iter().find(works);
    let nats = nats.ok_or("needs nats-server (Debian: apt install nats-server)")?;
    let runtime = runtime();
    Ok(compare(|| rate(|| runtime.block_on(start_mock())), || rate(|| start_nats(nats))))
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
    server.stop().await;
    took
}

fn start_nats(path: &str) -> Duration {
    let start = Instant::now();
    let mut command = Command::new(path);
    let mut nats =
        command.args(["-a", "127.0.0.1", "-p", "-1"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(nats.stderr.take().unwrap()).lines();
    let ready = log.any(|line| line.unwrap().contains("Server is ready"));
    let took = start.elapsed();
    nats.kill().unwrap();
    nats.wait().unwrap();
    assert!(ready, "nats-server did not start");
    took
}
