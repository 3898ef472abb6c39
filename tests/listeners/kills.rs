//! Workers in several processes, which share one queue and are killed.

use std::collections::BTreeSet;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::*;

const URL: &str = "MSMQ_TEST_WORKER";
const MESSAGES: usize = 3000;

fn is_bad(number: usize) -> bool {
    number % 1000 == 500
}

/// Prints each number before its message is acknowledged.
async fn work(url: String) {
    let listener = msmq::Client::new(url).unwrap().listener("q").concurrency(4).policy(quick());
    let listener = listener.handle(|message| async move {
        if is_bad(number(&message)) {
            return Err("bad".into());
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
        println!("\nhandled {}", number(&message));
        Ok(())
    });
    listener.await.unwrap().wait().await.unwrap();
}

/// Runs the calling test again, as a worker.
fn start_worker(url: &str, tell: UnboundedSender<usize>) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let mut child =
        command.env(URL, url).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    tokio::spawn(async move {
        while let Some(line) = lines.next_line().await.unwrap() {
            line.strip_prefix("handled ")
                .iter()
                .for_each(|n| tell.send(n.parse().unwrap()).unwrap());
        }
    });
    child
}

#[tokio::test]
async fn workers_that_are_killed_at_random_lose_nothing() {
    if let Ok(url) = std::env::var(URL) {
        return work(url).await;
    }
    let (rig, (tell, mut told), mut rng) = (Rig::new().await, log(), fastrand::Rng::with_seed(5));
    rig.fill(0..MESSAGES);
    let mut workers: Vec<_> =
        (0..3).map(|_| start_worker(&rig.server.url(), tell.clone())).collect();
    let mut handled = BTreeSet::new();
    for _ in 0..25 {
        handled.extend(told.take(rng.usize(1..100)).await);
        let victim = &mut workers[rng.usize(..3)];
        victim.kill().await.unwrap();
        *victim = start_worker(&rig.server.url(), tell.clone());
    }
    rig.server.wait_until_empty("q").await.unwrap();
    drop((workers, tell));
    while let Some(number) = soon(told.0.recv()).await {
        handled.insert(number);
    }
    let (bad, good): (Vec<_>, Vec<_>) = (0..MESSAGES).partition(|n| is_bad(*n));
    assert_eq!(
        (handled.into_iter().collect::<Vec<_>>(), sorted(rig.numbers("q;poison"))),
        (good, bad)
    );
}
