//! `msmq inbox`.

use std::time::Duration;

use msmq::{Client, Confirm, Message};

use crate::support::{Run, Running, bare, labels_of};

async fn listen(args: &[&str]) -> (Running, Client) {
    let mut running = bare(&["inbox", "--bind", "127.0.0.1:0"]).args(args).start();
    let note = running.note().await;
    let address = note.strip_prefix("listening on ").expect(&note);
    (running, Client::new(format!("msmq://{address}")).unwrap())
}

#[tokio::test]
async fn senders_hear_of_exactly_the_messages_that_were_printed() {
    let (running, client) = listen(&["orders", "--transactional", "--count", "2"]).await;
    let sender = client.sender("orders").unwrap().confirm(Confirm::Transferred);
    let mut sent = Vec::new();
    for label in ["a", "b", "c"] {
        sent.push(sender.submit(Message::new("").label(label).transactional()).await.unwrap());
    }
    assert_eq!(labels_of(&running.finish().await.ok()), ["a", "b"]);
    for pending in sent.drain(..2) {
        pending.await.unwrap();
    }
    assert_eq!(sender.backlog().messages, 1);
}

#[cfg(unix)]
#[tokio::test]
async fn it_serves_several_queues_reports_discards_and_stops_on_a_signal() {
    let (mut running, client) = listen(&["one", "two"]).await;
    for queue in ["two", "one"] {
        client.sender(queue).unwrap().send(queue).await.unwrap();
        assert_eq!(running.line().await["body"], queue);
    }
    let _pending = client.sender("three").unwrap().submit("lost").await.unwrap();
    assert!(running.note().await.ends_with("three: there is no such queue"));
    running.signal("TERM").await;
    running.finish().await.ok();
}

#[tokio::test]
async fn a_blocked_stdout_stalls_no_connection_and_acknowledges_nothing() {
    let (mut running, client) = listen(&["orders", "--count", "3"]).await;
    let sender = client.sender("orders").unwrap();
    for _ in 0..3 {
        // Each is confirmed on admission, and is more than a pipe holds.
        sender.send(vec![b'x'; 1 << 20]).await.unwrap();
    }
    let waiting = sender.clone().timeout(Duration::from_millis(50)).flush().await;
    assert_eq!(waiting.unwrap_err().waiting, 3);
    assert_eq!(running.line().await["body_length"], 1 << 20);
    assert_eq!(running.finish().await.ok().len(), 2);
    sender.close().await.unwrap();
}

#[tokio::test]
async fn a_discard_just_before_the_end_is_reported() {
    let (running, client) = listen(&["orders", "--count", "1"]).await;
    let sender = client.sender("orders").unwrap().confirm(Confirm::Transferred);
    let _wrong_kind = sender.submit(Message::new("").transactional()).await.unwrap();
    sender.send("last").await.unwrap();
    running.finish().await.fails(0, "it is transactional, and the queue is not");
}
