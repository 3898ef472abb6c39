//! `--store` and `flush`, with kills and a full disk.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::support::*;

fn path(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}

fn lines(labels: std::ops::Range<usize>, body: &str) -> String {
    labels.map(|label| format!("{{\"label\":\"{label}\",\"body\":\"{body}\"}}\n")).collect()
}

#[tokio::test]
async fn send_succeeds_with_the_server_down_and_flush_delivers() {
    let (folder, server) = (TempDir::new().unwrap(), server().await);
    let store = ["--store", path(&folder)];
    for queue in ["orders", "ledger"] {
        let sent = bare(&["send", queue, "text", "--label", queue, "--url", "127.0.0.1:1"])
            .args(store)
            .run()
            .await;
        assert_eq!(sent.ok()[0]["confirmed"], "stored");
        assert!(sent.stderr.contains("still waiting"), "{}", sent.stderr);
    }
    bare(&["flush", "--timeout", "1ms"]).args(store).run().await.fails(4, "2 still waiting");

    let flushed = msmq(&server, &["flush"]).args(store).run().await;
    assert_eq!(flushed.fails(5, "1 rejected").lines()[0]["waiting"], 0);
    assert_eq!(labels(&server, "orders"), ["orders"]);
    let listed = msmq(&server, &["flush", "--list"]).args(store).run().await;
    assert!(labels_of(&listed.ok()) == ["ledger"] && listed.stderr.contains("is transactional"));

    server.delete_queue("ledger").and(server.create_queue("ledger")).unwrap();
    let id = listed.ok()[0]["id"].as_str().unwrap().to_owned();
    msmq(&server, &["flush", "--resend", &id]).args(store).run().await.ok();
    assert_eq!(labels(&server, "ledger"), ["ledger"]);
    bare(&["flush", "--store", "no such folder"]).run().await.fails(2, "no store");
}

/// Starts a durable inbox that prints `queue`, and returns it with its URL.
async fn inbox(folder: &TempDir, queue: &str) -> (Running, String) {
    let mut running = bare(&[
        "inbox",
        queue,
        "--bind",
        "127.0.0.1:0",
        "--transactional",
        "--store",
        path(folder),
    ])
    .start();
    let note = running.note().await;
    (running, note.strip_prefix("listening on ").expect(&note).to_owned())
}

/// The numbers in the labels of a stored inbox's messages, which are consumed.
async fn stored(folder: &Path, queue: &str) -> Vec<usize> {
    let client = msmq::Client::builder().listen("127.0.0.1:0".parse().unwrap()).store(folder);
    let client = client.inbox_budget(usize::MAX).build().unwrap();
    let inbox = client.transactional_inbox(queue).unwrap();
    let deliveries: Vec<_> = std::iter::from_fn(|| inbox.try_receive().unwrap()).collect();
    deliveries.iter().map(|delivery| delivery.label().parse().unwrap()).collect()
}

/// Kills a durable sender and a durable inbox `rounds` times each, while messages go from one to
/// the other. Nobody consumes them, so the inbox's store ends up with all that it was ever given.
async fn survive_kills(rounds: usize) {
    const EACH: usize = 40;
    let (ours, theirs, mut random) =
        (TempDir::new().unwrap(), TempDir::new().unwrap(), fastrand::Rng::with_seed(1801));
    let (mut first, url) = inbox(&theirs, "ledger").await;
    bare(&["send", "ledger", "first", "--transactional", "--url", &url]).run().await.ok();
    first.line().await;
    first.child.kill().await.unwrap();
    // In case the kill came before the acknowledgment.
    let client = msmq::Client::builder()
        .listen("127.0.0.1:0".parse().unwrap())
        .store(theirs.path())
        .build()
        .unwrap();
    if let Some(delivery) = client.transactional_inbox("ledger").unwrap().try_receive().unwrap() {
        delivery.ack().await.unwrap();
    }
    client.close().await.unwrap();

    let mut accepted = Vec::new();
    for start in (0..rounds).map(|round| round * EACH) {
        let (mut receiver, url) = inbox(&theirs, "idle").await;
        let mut sender = bare(&[
            "send",
            "ledger",
            "--jsonl",
            "-",
            "--transactional",
            "--url",
            &url,
            "--store",
            path(&ours),
        ])
        .start();
        let (input, mut receipts) = (lines(start..start + EACH, "text"), Vec::new());
        sender.stdin.as_mut().unwrap().write_all(input.as_bytes()).await.unwrap();
        for _ in 0..random.usize(0..=EACH) {
            receipts.push(sender.line().await);
        }
        let mut victims = [&mut sender.child, &mut receiver.child];
        random.shuffle(&mut victims);
        for victim in victims {
            // Not a wait for anything: it picks the moment.
            std::thread::sleep(Duration::from_micros(random.u64(0..20_000)));
            victim.kill().await.unwrap();
        }
        let rest = sender.finish().await.stdout;
        receipts.extend(rest.lines().filter_map(|line| serde_json::from_str(line).ok()));
        accepted.extend(
            receipts.iter().map(|receipt| start + receipt["line"].as_u64().unwrap() as usize - 1),
        );
    }

    let (mut receiver, url) = inbox(&theirs, "idle").await;
    bare(&["flush", "--url", &url, "--store", path(&ours)]).run().await.ok();
    receiver.child.kill().await.unwrap();
    let arrived = stored(theirs.path(), "ledger").await;
    assert!(arrived.is_sorted_by(|a, b| a < b), "a message is there twice, or out of order");
    assert!(
        accepted.len() > rounds
            && accepted.iter().all(|label| arrived.binary_search(label).is_ok())
    );
}

#[tokio::test]
async fn kills_on_either_side_lose_nothing_and_store_nothing_twice() {
    survive_kills(15).await;
}

#[tokio::test]
#[ignore = "needs a minute"]
async fn neither_do_200_kills_on_each() {
    survive_kills(200).await;
}

/// The command, unable to make any file larger than 8 MiB: to it, the disk is full there.
#[cfg(unix)]
fn cramped(args: &[&str]) -> tokio::process::Command {
    use std::process::Stdio;
    let mut command = tokio::process::Command::new("bash");
    command.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 8192; exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_msmq"),
    ]);
    command
        .args(args)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_fails_the_send_and_keeps_what_it_accepted() {
    let (folder, server) = (TempDir::new().unwrap(), server().await);
    let mut send = cramped(&[
        "send",
        "orders",
        "--jsonl",
        "-",
        "--url",
        "127.0.0.1:1",
        "--store",
        path(&folder),
    ]);
    let sent = send.feed(lines(0..100, &"x".repeat(200_000))).await;
    let receipts = sent.fails(1, "disk's space").lines();
    assert!((1..100).contains(&receipts.len()));

    msmq(&server, &["flush", "--store", path(&folder)]).run().await.ok();
    let accepted: Vec<_> =
        receipts.iter().map(|r| (r["line"].as_u64().unwrap() - 1).to_string()).collect();
    assert_eq!(labels(&server, "orders"), accepted);
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_leaves_an_inboxs_messages_with_their_sender() {
    let folder = TempDir::new().unwrap();
    let mut receiver = cramped(&[
        "inbox",
        "ledger",
        "--bind",
        "127.0.0.1:0",
        "--transactional",
        "--store",
        path(&folder),
    ])
    .start();
    // Its output is never read, so it acknowledges nothing.
    let url = receiver.note().await.replace("listening on ", "");
    let sender = msmq::Client::new(url).unwrap().sender("ledger").unwrap();
    let message =
        |n: usize| msmq::Message::new(vec![0; 1 << 20]).label(n.to_string()).transactional();
    let mut confirmed = 0;
    let sending = async {
        while sender.send(message(confirmed)).await.is_ok() {
            confirmed += 1;
        }
    };
    tokio::select! {
        () = sending => panic!("the disk never filled"),
        note = receiver.note() => assert!(note.contains("disk's space"), "{note}"),
    }
    receiver.child.kill().await.unwrap();
    let kept = stored(folder.path(), "ledger").await;
    assert!(kept.len() >= confirmed && kept == Vec::from_iter(0..kept.len()));
    assert!(sender.backlog().messages >= 1, "the sender still has the one that did not fit");
}
