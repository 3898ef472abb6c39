//! `msmq send`: bodies, receipts, failures and streams.

use msmq::{Body, Mode, activex, binary, xml};
use msmq_mock_server::{MockServer, Queue};
use tokio::io::AsyncWriteExt;

use crate::support::{Run, bare, labels, msmq, server};

const JSONL: [&str; 4] = ["send", "orders", "--jsonl", "-"];

fn numbered(count: usize) -> String {
    (0..count).map(|number| format!("{{\"label\":\"{number}\"}}\n")).collect()
}

#[tokio::test]
async fn text_and_files_go_in_each_format() {
    let server = server().await;
    let text = "a < é";
    let (as_xml, as_binary) = (xml::encode(text).unwrap(), binary::encode(text).unwrap());
    let cases: [(&[&str], &[u8], Body); 7] = [
        (&[text], b"", as_xml.clone()),
        (&[text, "--format", "binary"], b"", as_binary.clone()),
        (&[text, "--format", "activex"], b"", activex::encode(text).unwrap()),
        (&[text, "--format", "raw"], b"", text.into()),
        (&["--file", "-"], b"\xff\xfe\0", b"\xff\xfe\0".into()),
        (&["--file", "-", "--format", "xml"], b"\xef\xbb\xbfa < \xc3\xa9", as_xml),
        (&["--file", "-", "--format", "binary"], b"\xff\xfea\0 \0<\0 \0\xe9\0", as_binary),
    ];
    for (args, input, body) in cases {
        let receipts = msmq(&server, &["send", "orders"]).args(args).feed(input).await.ok();
        let message = server.take("orders").unwrap().unwrap();
        assert_eq!(receipts[0]["id"], message.id().to_string());
        assert_eq!((message.body().unwrap(), message.mode()), (body, Mode::Recoverable));
    }
    let args = ["send", "orders", "--file", "-", "--format", "xml"];
    msmq(&server, &args).feed(b"caf\xe9").await.fails(2, "UTF-8");
}

#[tokio::test]
async fn each_kind_of_failure_has_its_exit_code() {
    let server = server().await;
    let large = vec![0; (4 << 20) - 1];
    msmq(&server, &["send", "orders", "--file", "-"]).feed(large).await.fails(4, "4 MiB");
    msmq(&server, &["send", "ledger", "x"]).run().await.fails(5, "transactional");
    msmq(&server, &["send", "ledger", "x", "--transactional"]).run().await.ok();
    let args = ["send", "missing", "x", "--timeout", "1s"];
    msmq(&server, &args).run().await.fails(6, "no such queue");
    msmq(&server, &["send", "missing", "x", "--confirm", "transferred"]).run().await.ok();
}

#[tokio::test]
async fn receipts_come_in_order_up_to_the_first_bad_line() {
    let server = server().await;
    let input = numbered(2500) + "\n{\"lable\":\"typo\"}\n{}\n";
    let run = msmq(&server, &JSONL).feed(input).await;
    let receipts = run.fails(2, "line 2502: unknown field `lable`").lines();
    let queued = server.messages("orders").unwrap();
    assert_eq!((receipts.len(), queued.len()), (2500, 2500));
    for (index, (receipt, message)) in receipts.iter().zip(queued).enumerate() {
        assert_eq!(receipt["id"], message.id().to_string());
        assert_eq!(receipt["line"], index + 1);
        assert_eq!(message.label(), index.to_string());
    }
}

#[tokio::test]
async fn what_was_in_flight_at_a_rejection_is_reported() {
    let server = server().await;
    let input = numbered(3) + "{\"delivery\":\"transactional\"}\n" + &numbered(5000);
    let run = msmq(&server, &JSONL).feed(input).await;
    let receipts = run.fails(5, "error: line 4:").lines().len();
    assert_eq!(receipts, server.count("orders").unwrap());
    assert!(receipts < 2000, "{receipts}");

    let full = MockServer::builder().queue(Queue::new("orders").quota(1)).start().await.unwrap();
    msmq(&full, &JSONL).feed(numbered(100)).await.fails(5, "line 1:");
    assert_eq!(full.discards().len(), 1);
}

#[tokio::test]
async fn a_slow_stream_is_sent_line_by_line() {
    let server = server().await;
    let mut running = msmq(&server, &JSONL).start();
    for number in 1..4 {
        running.stdin.as_mut().unwrap().write_all(b"{}\n").await.unwrap();
        assert_eq!(running.line().await["line"], number);
    }
    #[cfg(unix)]
    {
        let _still_open = running.stdin.take();
        running.signal("INT").await;
        running.finish().await.fails(130, "after line 3");
    }
}

#[tokio::test]
async fn sending_goes_on_when_nobody_reads_the_receipts() {
    let server = server().await;
    let mut running = msmq(&server, &JSONL).start();
    running.stdout = None;
    running.stdin.as_mut().unwrap().write_all(numbered(3000).as_bytes()).await.unwrap();
    let run = running.finish().await;
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    assert_eq!(server.count("orders").unwrap(), 3000);
}

#[tokio::test]
async fn lines_are_read_as_people_save_them() {
    let server = server().await;
    let text = "\u{feff}{\"label\":\"é\"}\r\n\r\n  {\"label\":\"😀\"}";
    let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for input in [text.as_bytes(), &little, &big] {
        assert_eq!(msmq(&server, &JSONL).feed(input).await.ok()[1]["line"], 3);
        assert_eq!(labels(&server, "orders"), ["é", "😀"]);
        server.purge("orders").unwrap();
    }
    msmq(&server, &JSONL).feed(b"{\"label\":\"caf\xe9\"}").await.fails(2, "save it as UTF-8");
}

#[tokio::test]
async fn a_message_that_is_confirmed_and_never_stored_is_a_failure() {
    let listening = msmq::Client::builder().listen("127.0.0.1:0".parse().unwrap());
    let unread = listening.inbox("orders").build().unwrap();
    let url = format!("msmq://{}", unread.local_addr().unwrap());
    let run = bare(&["send", "orders", "x", "--timeout", "2s", "--url", &url]).run().await;
    assert_eq!(run.fails(6, "despite its receipt").lines().len(), 1);
}
