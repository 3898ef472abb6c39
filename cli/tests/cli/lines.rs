//! Message lines: out of `peek`, and back into `send --jsonl`.

use std::time::Duration;

use msmq::{Acks, Body, BodyType, Class, Message, MessageId, Mode, Uuid, activex, binary, xml};
use msmq_mock_server::MockServer;
use serde_json::{Value, json};

use crate::support::{Finished, Run, fill, msmq, server};

async fn send(server: &MockServer, line: &Value, flags: &[&str]) -> Finished {
    msmq(server, &["send", "other", "--jsonl", "-"]).args(flags).feed(line.to_string()).await
}

async fn sent_body(server: &MockServer, line: &Value, flags: &[&str]) -> Body {
    send(server, line, flags).await.ok();
    server.take("other").unwrap().unwrap().body().unwrap()
}

async fn line_of(server: &MockServer, body: impl Into<Body>, flags: &[&str]) -> Value {
    server.put("orders", body.into()).unwrap();
    msmq(server, &["receive", "orders"]).args(flags).run().await.ok().remove(0)
}

#[tokio::test]
async fn every_property_survives_a_round_trip() {
    let server = server().await;
    let full = Message::new(binary::encode(&vec![0.1, 1.0, 1.234_567_890_123_456_7e-300]).unwrap())
        .label("rush \u{1b}[2J")
        .priority(6)
        .express()
        .class(Class::NACK_Q_PURGED)
        .correlation_id(MessageId::from_bytes([7; 20]))
        .extension(vec![0, 255])
        .application_tag(42)
        .response_queue(server.address("ledger").unwrap())
        .time_to_reach_queue(Duration::from_secs(600))
        .time_to_be_received(Duration::from_secs(900))
        .journal(true)
        .dead_letter(true)
        .connector_type(Uuid::from_u128(9))
        .sender_sid("S-1-5-21-1-2-3-1000".parse().unwrap())
        .admin_queue(server.address("ledger").unwrap(), Acks::NOT_RECEIVED);
    server.put("orders", full).unwrap();
    let corrupt = Body::new(vec![0, 1, 2], BodyType::BINARY);
    for body in [corrupt, b"\xff\0".into(), "".into(), "<a><b>1</b></a>".into()] {
        server.put("orders", body).unwrap();
    }
    for view in ["json", "xml"] {
        let peeked = msmq(&server, &["peek", "orders", "--all", "--as", view]).run().await;
        assert_eq!(peeked.ok()[0]["acks"], json!(["not_received"]));
        msmq(&server, &["send", "other", "--jsonl", "-"]).feed(&peeked.stdout).await.ok();
        for original in server.messages("orders").unwrap() {
            let copy = server.take("other").unwrap().unwrap();
            assert_ne!(copy.id(), original.id());
            assert_eq!(copy.to_copy().unwrap(), original.to_copy().unwrap());
        }
    }
}

#[tokio::test]
async fn flags_override_a_line() {
    let server = server().await;
    let line = line_of(&server, xml::encode("text").unwrap(), &[]).await;
    let flags = ["--label", "new", "--priority", "7", "--express", "--format", "binary"];
    send(&server, &line, &flags).await.ok();
    let expected = Message::new(binary::encode("text").unwrap()).label("new").priority(7);
    let copy = server.take("other").unwrap().unwrap().to_copy().unwrap();
    assert_eq!(copy, expected.mode(Mode::Express));
}

#[tokio::test]
async fn an_edited_body_is_refused_until_it_stands_alone() {
    let server = server().await;
    let cases: [(Body, &[&str], Value, Body); 6] = [
        (xml::encode("a").unwrap(), &[], json!("b"), xml::encode("b").unwrap()),
        (xml::encode(&1).unwrap(), &[], json!("2"), xml::encode(&2).unwrap()),
        (binary::encode(&1).unwrap(), &[], json!(2), binary::encode(&2).unwrap()),
        (activex::encode_com("a").unwrap(), &[], json!("b"), activex::encode_com("b").unwrap()),
        ("a".into(), &[], json!("b"), "b".into()),
        ("<a><b/></a>".into(), &["--as", "xml"], json!("<a><c/></a>"), "<a><c/></a>".into()),
    ];
    for (body, flags, edit, expected) in cases {
        let mut line = line_of(&server, body, flags).await;
        line["body"] = edit;
        send(&server, &line, &[]).await.fails(2, "does not match");
        line.as_object_mut().unwrap().remove("body_base64");
        assert_eq!(sent_body(&server, &line, &[]).await, expected, "{line}");
    }
}

#[tokio::test]
async fn a_line_that_another_program_respelt_still_matches() {
    let server = server().await;
    let mut line = line_of(&server, binary::encode(&vec![1.0, 0.5]).unwrap(), &[]).await;
    line["body"] = json!([1, 0.5]);
    send(&server, &line, &[]).await.ok();
}

#[tokio::test]
async fn a_body_alone_is_encoded() {
    let server = server().await;
    let cases: [(Value, &[&str], Body); 4] = [
        (json!({"body": "hi"}), &[], xml::encode("hi").unwrap()),
        (json!({"body": [1, 2]}), &["--format", "binary"], binary::encode(&vec![1, 2]).unwrap()),
        (json!({"body": "hi", "body_type": 768}), &[], binary::encode("hi").unwrap()),
        (json!({"body": {"b": 1, "a": 2}}), &[], r#"{"a":2,"b":1}"#.into()),
    ];
    for (line, flags, expected) in cases {
        assert_eq!(sent_body(&server, &line, flags).await, expected);
    }
    send(&server, &json!({"body": {"a": 1}}), &["--format", "xml"]).await.fails(2, ".NET type");
    let mut bodiless = line_of(&server, "text", &[]).await;
    bodiless.as_object_mut().unwrap().retain(|key, _| key != "body" && key != "body_base64");
    send(&server, &bodiless, &[]).await.fails(2, "--no-body");
}

#[tokio::test]
async fn a_queue_piped_into_itself_doubles_once() {
    let server = server().await;
    fill(&server, "orders", 300);
    let mut peek = msmq(&server, &["peek", "orders", "--all"]).start();
    let pipe: std::process::Stdio = peek.stdout.take().unwrap().into_inner().try_into().unwrap();
    let send = msmq(&server, &["send", "orders", "--jsonl", "-"]).stdin(pipe).start();
    assert_eq!(send.finish().await.ok().len(), 300);
}

#[tokio::test]
async fn text_in_another_charset_is_shown_and_copied() {
    let server = server().await;
    let line = line_of(&server, b"caf\xe9", &["--charset", "windows-1252"]).await;
    assert_eq!(line["body"], "café");
    assert_eq!(sent_body(&server, &line, &[]).await, b"caf\xe9".into());
}

#[tokio::test]
async fn numbers_are_read_as_spreadsheets_export_them() {
    let server = server().await;
    send(&server, &json!({"priority": "5", "application_tag": 7.0}), &[]).await.ok();
    let message = server.take("other").unwrap().unwrap();
    assert_eq!((message.priority(), message.application_tag()), (5, 7));
    send(&server, &json!({"priority": 2.5}), &[]).await.fails(2, "2.5 is not a whole number");
}
