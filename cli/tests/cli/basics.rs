//! Arguments, credentials, and the commands that handle no message.

use base64::Engine;
use msmq_mock_server::MockServer;
use serde_json::json;

use crate::support::{Run, bare, msmq, server};

#[tokio::test]
async fn address_prints_the_format_name() {
    let run = bare(&["address", "net.msmq://app01/private/orders"]).run().await;
    assert_eq!(run.stdout, "DIRECT=OS:app01\\private$\\orders\n");
    let run = bare(&["address", "orders", "--url", "msmq://127.0.0.1"]).run().await;
    assert_eq!(run.stdout, "DIRECT=TCP:127.0.0.1\\private$\\orders\n");
    bare(&["address", "orders"]).run().await.fails(2, "MSMQ_URL");
    bare(&["address", "DIRECT=nonsense"]).run().await.fails(2, "not a queue address");
}

#[tokio::test]
async fn wrong_usage_exits_with_2() {
    bare(&["send", "orders"]).run().await.fails(2, "--jsonl");
    bare(&["send", "q", "x", "--express", "--transactional"]).run().await.fails(2, "--express");
    bare(&["receive", "q", "--wait", "5"]).run().await.fails(2, "500ms");
    bare(&["receive", "q", "--all", "--count", "2"]).run().await.fails(2, "--count");
    bare(&["move", "q"]).run().await.fails(2, "--to-original");
    bare(&["list"]).run().await.fails(2, "--url");
}

#[tokio::test]
async fn the_password_comes_from_the_environment_and_is_never_shown() {
    let server = MockServer::builder().user("ann", "s3cret").queue("q").start().await.unwrap();
    let (url, without) = (server.url(), server.url().replace(":s3cret", ""));
    bare(&["list", "--url", &without]).env("MSMQ_PASSWORD", "s3cret").run().await.ok();
    msmq(&server, &["list"]).env("MSMQ_PASSWORD", "the URL's wins").run().await.ok();
    let (wrong, broken) = (url.replace("ann", "bob"), url.replace('?', "/queue?"));
    let mistakes: [(&[&str], i32); 7] = [
        (&["--help"], 0),
        (&["send", "--help"], 0),
        (&["list", "--url", &wrong], 1),
        (&["doctor", "--url", &wrong], 1),
        (&["list", "--url", &broken], 2),
        (&["list", &url], 2),
        (&["peek", &url], 2),
    ];
    for (args, code) in mistakes {
        let run = msmq(&server, args).env("MSMQ_PASSWORD", "s3cret").run().await;
        assert_eq!(run.code, Some(code), "{run:?}");
        assert!(!format!("{run:?}").contains("s3cret"), "{run:?}");
    }
}

#[tokio::test]
async fn list_and_purge() {
    let server = server().await;
    server.put("orders", "one").unwrap();
    let lines = msmq(&server, &["list"]).run().await.ok();
    let seen: Vec<_> = lines.iter().map(|l| json!([l["messages"], l["transactional"]])).collect();
    assert_eq!(seen, [json!([0, true]), json!([1, false]), json!([0, false])]);
    assert_eq!(lines[1]["queue"], server.address("orders").unwrap().to_string());

    msmq(&server, &["purge", "orders"]).run().await.fails(2, "--yes");
    assert_eq!(server.count("orders").unwrap(), 1);
    msmq(&server, &["purge", "orders", "--yes"]).run().await.ok();
    assert_eq!(server.count("orders").unwrap(), 0);
}

#[tokio::test]
async fn doctor_names_the_step_that_fails_and_takes_its_probe_back() {
    let server = server().await;
    server.put("orders", "one").unwrap();
    for queue in ["orders", "ledger"] {
        let lines = msmq(&server, &["doctor", queue, "--send-probe"]).run().await.ok();
        assert_eq!(lines.iter().filter(|line| line["status"] == "ok").count(), 6, "{lines:?}");
    }
    assert_eq!((server.count("orders").unwrap(), server.count("ledger").unwrap()), (1, 0));
    let run = msmq(&server, &["doctor", "missing"]).run().await;
    assert_eq!(run.fails(1, "open queue").lines()[4]["status"], "failed");
}

#[tokio::test]
async fn decode_gives_json_or_xml() {
    let body = msmq::binary::encode(&vec![1, 2]).unwrap();
    let lines = bare(&["decode", "-", "--body-type", "0x300"]).feed(&body).await.ok();
    assert_eq!((&lines[0]["format"], &lines[0]["value"]), (&json!("binary"), &json!([1, 2])));
    let run = bare(&["decode", "-", "--body-type", "768", "--as", "xml"]).feed(&body).await;
    assert!(run.stdout.contains("<int>2</int>"), "{run:?}");
    let cut = &body.bytes()[..30];
    bare(&["decode", "-", "--body-type", "768"]).feed(cut).await.fails(1, "error: -:");

    let latin = b"caf\xe9";
    let lines = bare(&["decode", "-", "--charset", "windows-1252"]).feed(latin).await.ok();
    assert_eq!(lines[0]["value"], "café");
    let lines = bare(&["decode", "-"]).feed(latin).await.ok();
    assert_eq!(lines[0]["value"], base64::engine::general_purpose::STANDARD.encode(latin));
}

#[tokio::test]
async fn completions_cover_the_flags() {
    let run = bare(&["completions", "bash"]).run().await;
    assert!(run.stdout.contains("--to-original"), "{run:?}");
}
