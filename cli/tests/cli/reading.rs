//! `msmq receive` and `msmq peek`.

use std::collections::HashSet;

use msmq::{Body, BodyType, Message, MessageId};
use serde_json::Value;

use crate::support::{Run, fill, labels, labels_of, msmq, server};

#[tokio::test]
async fn one_some_or_all() {
    let server = server().await;
    for command in ["peek", "receive"] {
        msmq(&server, &[command, "orders"]).run().await.fails(3, "no message");
        msmq(&server, &[command, "orders", "--count", "2", "--wait", "20ms"])
            .run()
            .await
            .fails(3, "");
        assert!(msmq(&server, &[command, "orders", "--all"]).run().await.ok().is_empty());
        msmq(&server, &[command, "missing"]).run().await.fails(1, "QUEUE_NOT_FOUND");
    }
    let all = fill(&server, "orders", 300);
    let run = async |args: &[&str]| msmq(&server, args).run().await.ok();
    assert_eq!(labels_of(&run(&["peek", "orders", "--all"]).await), all);
    let bodiless = run(&["peek", "orders", "--count", "2", "--no-body"]).await;
    assert_eq!(labels_of(&bodiless), all[..2]);
    assert_eq!((&bodiless[0]["body_length"], bodiless[0].get("body_base64")), (&4.into(), None));
    assert_eq!(labels_of(&run(&["receive", "orders"]).await), all[..1]);
    assert_eq!(labels_of(&run(&["receive", "orders", "--count", "99"]).await), all[1..100]);
    assert_eq!(labels(&server, "orders"), all[100..]);
    assert_eq!(labels_of(&run(&["receive", "orders", "--all"]).await), all[100..]);
    assert_eq!(server.count("orders").unwrap(), 0);
}

#[tokio::test]
async fn by_id_and_by_correlation_id() {
    let server = server().await;
    let request = MessageId::from_bytes([1; 20]);
    let put = |message: Message| server.put("orders", message).unwrap().to_string();
    put(Message::new("").label("a"));
    put(Message::new("").label("b").correlation_id(request));
    let id = put(Message::new("").label("c"));
    put(Message::new("").label("d").correlation_id(request));
    for command in ["peek", "receive"] {
        let found = msmq(&server, &[command, "orders", "--id", &id]).run().await.ok();
        assert_eq!(labels_of(&found), ["c"]);
        let args = [command, "orders", "--all", "--correlation-id", &request.to_string()];
        assert_eq!(labels_of(&msmq(&server, &args).run().await.ok()), ["b", "d"]);
    }
    msmq(&server, &["receive", "orders", "--id", &id]).run().await.fails(3, "no such message");
    assert_eq!(labels(&server, "orders"), ["a"]);
}

#[tokio::test]
async fn a_body_that_cannot_be_decoded_blocks_nothing() {
    let server = server().await;
    server.put("orders", Body::new(vec![0, 1, 2], BodyType::BINARY)).unwrap();
    server.put("orders", msmq::xml::encode("fine").unwrap()).unwrap();
    let lines = msmq(&server, &["receive", "orders", "--all"]).run().await.ok();
    assert!(lines[0]["body_error"].is_string() && lines[0].get("body").is_none());
    assert_eq!((&lines[0]["body_base64"], &lines[1]["body"]), (&"AAEC".into(), &"fine".into()));
    assert_eq!(server.count("orders").unwrap(), 0);
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly_and_loses_nothing() {
    let server = server().await;
    let mut running = msmq(&server, &["receive", "orders", "--follow"]).start();
    running.stdout = None;
    let all = fill(&server, "orders", 10);
    let run = running.finish().await;
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    server.wait_for_held("orders", 0).await.unwrap();
    assert_eq!(labels(&server, "orders"), all);
}

#[cfg(unix)]
#[tokio::test]
async fn following_prints_each_arrival_and_stops_on_a_signal() {
    for (command, signal, left) in [("peek", "INT", 2), ("receive", "TERM", 0)] {
        let server = server().await;
        let mut running = msmq(&server, &[command, "orders", "--follow"]).start();
        for text in ["one", "two"] {
            server.wait_for_receivers("orders", 1).await.unwrap();
            server.put("orders", text).unwrap();
            assert_eq!(running.line().await["body"], text);
        }
        running.signal(signal).await;
        assert!(running.finish().await.ok().is_empty());
        assert_eq!(server.count("orders").unwrap(), left);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_ends_it_while_stdout_is_blocked() {
    let server = server().await;
    server.put("orders", vec![b'x'; 1 << 20]).unwrap();
    let mut running = msmq(&server, &["receive", "orders", "--all"]).start();
    let _unread = running.stdout.take();
    server.wait_for_held("orders", 1).await.unwrap();
    running.signal("TERM").await;
    running.finish().await.ok();
    server.wait_for_held("orders", 0).await.unwrap();
    assert_eq!(server.count("orders").unwrap(), 1);
}

#[tokio::test]
async fn a_consumer_killed_at_any_point_loses_nothing() {
    let server = server().await;
    let all = fill(&server, "orders", 800);
    let (mut seed, mut printed, mut kills) = (0x2545_f491_u32, HashSet::new(), 0);
    while server.count("orders").unwrap() > 0 {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let left = server.count("orders").unwrap();
        let mut running = msmq(&server, &["receive", "orders", "--follow"]).start();
        let mut lines = Vec::new();
        for _ in 0..((seed >> 16) as usize % 40).min(left) {
            lines.push(running.line().await);
        }
        if lines.len() == left {
            server.wait_until_empty("orders").await.unwrap();
        }
        running.child.start_kill().unwrap();
        // The last line may be cut short.
        let rest = running.finish().await.stdout;
        lines.extend(rest.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        printed.extend(labels_of(&lines).into_iter().map(str::to_owned));
        server.wait_for_receivers("orders", 0).await.unwrap();
        server.wait_for_held("orders", 0).await.unwrap();
        kills += 1;
    }
    assert_eq!(printed, HashSet::from_iter(all));
    assert!(kills > 5, "{kills}");
}

#[tokio::test]
async fn following_outlasts_a_restart() {
    for command in ["peek", "receive"] {
        let server = server().await;
        let mut running = msmq(&server, &[command, "orders", "--follow"]).start();
        server.wait_for_receivers("orders", 1).await.unwrap();
        server.restart().await.unwrap();
        assert!(running.note().await.contains("trying again"));
        server.put("orders", "after").unwrap();
        assert_eq!(running.line().await["body"], "after");
    }
}

#[tokio::test]
async fn a_message_that_went_back_while_it_was_printed_is_reported() {
    let server = server().await;
    let id = server.put("orders", vec![b'x'; 1 << 20]).unwrap();
    let running = msmq(&server, &["receive", "orders"]).start();
    server.wait_for_held("orders", 1).await.unwrap();
    server.advance(std::time::Duration::from_secs(6 * 60));
    server.wait_for_held("orders", 0).await.unwrap();
    running.finish().await.fails(1, &format!("{id} was printed, but"));
    assert_eq!(server.count("orders").unwrap(), 1);
}
