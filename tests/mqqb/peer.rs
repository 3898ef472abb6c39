//! Sender, Inbox and mock against mqqb_peer.py, a strict second reading of the specification.

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use msmq::{Class, Confirm, Mode, SendFailure};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::*;
use crate::support::shared;

/// The peer's timers are its default, slow ones, and it cuts the connection twice.
const SLOW_AND_CUT: &[&str] = &["--cut=40", "--cut=150"];
const COUNT: usize = 250;
const PAST_16_BITS: usize = 66_000;

fn python(role: &str, options: &[&str]) -> Command {
    let mut command = Command::new("python3");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/mqqb/drive_peer.py");
    command.args(["-B", script, role]).args(options).env("PYTHONPATH", shared("peers"));
    command.kill_on_drop(true);
    command
}

struct Acceptor {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    port: u16,
}

#[derive(Deserialize)]
struct Report {
    numbers: Vec<usize>,
    connections: usize,
}

impl Acceptor {
    async fn start(options: &[&str]) -> Self {
        let mut command = python("accept", options);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let port = lines.next_line().await.unwrap().unwrap().parse().unwrap();
        Self { child, lines, port }
    }

    /// Fails if any rule was broken.
    async fn finish(mut self) -> Report {
        drop(self.child.stdin.take());
        let report = self.lines.next_line().await.unwrap().unwrap();
        assert!(self.child.wait().await.unwrap().success());
        serde_json::from_str(&report).unwrap()
    }
}

async fn peer_sends(port: u16, mode: Mode, count: usize, options: &[&str]) {
    let what = [format!("--port={port}"), format!("--mode={mode}"), format!("--count={count}")];
    assert!(python("send", options).args(what).status().await.unwrap().success(), "{mode}");
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_sender_is_confirmed_under_slow_timers() {
    join_all(MODES.map(async |mode| {
        let peer = Acceptor::start(&[]).await;
        deliver(&sender_to(peer.port, queue(mode)), COUNT, mode).await;
        let report = peer.finish().await;
        assert_eq!((report.numbers, report.connections), (upto(COUNT), 1), "{mode}");
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_sender_survives_cuts_under_slow_timers() {
    let cases = MODES.map(|mode| [(mode, Confirm::Queued), (mode, Confirm::Transferred)]);
    join_all(cases.concat().into_iter().map(async |(mode, confirm)| {
        let peer = Acceptor::start(SLOW_AND_CUT).await;
        let sender = sender_to(peer.port, queue(mode)).confirm(confirm);
        // This peer forgets the acknowledgments that a cut catches, so those stay unconfirmed.
        for error in send_all(&sender, COUNT, mode).await.into_iter().filter_map(Result::err) {
            let unconfirmed = matches!(error.failure(), SendFailure::Unconfirmed(_));
            assert!(unconfirmed && confirm == Confirm::Queued, "{error}");
        }
        sender.flush().await.unwrap();
        let report = peer.finish().await;
        assert_eq!((report.numbers, report.connections), (upto(COUNT), 3), "{mode}");
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_sender_goes_past_16_bits() {
    for mode in MODES {
        let peer = Acceptor::start(&["--prompt"]).await;
        let sender = sender_to(peer.port, queue(mode)).timeout(Duration::from_secs(120));
        deliver(&sender, PAST_16_BITS, mode).await;
        assert!(peer.finish().await.numbers == upto(PAST_16_BITS), "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_sender_hears_of_rejections_and_marks_transactions() {
    let peer = Acceptor::start(&[]).await;
    for (queue, mode, class) in [
        ("q", Mode::Transactional, Class::NACK_NOT_TRANSACTIONAL_Q),
        ("tx", Mode::Recoverable, Class::NACK_NOT_TRANSACTIONAL_MSG),
        ("missing", Mode::Transactional, Class::NACK_BAD_DST_Q),
    ] {
        let error = sender_to(peer.port, queue).send(numbered(9, mode)).await.unwrap_err();
        assert!(matches!(error.failure(), SendFailure::Rejected(c) if *c == class), "{error}");
    }
    let sender = sender_to(peer.port, "tx");
    sender.send_transaction(["0", "1", "2"]).await.unwrap();
    sender.send_transaction([super::sender::with_every_property("3")]).await.unwrap();
    sender.flush().await.unwrap();
    assert_eq!(peer.finish().await.numbers, upto(4));
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_mock_forwards_through_cuts_under_slow_timers() {
    join_all(MODES.map(async |mode| {
        let (peer, server) = (Acceptor::start(SLOW_AND_CUT).await, server().start().await.unwrap());
        server.route("127.0.0.1", SocketAddr::new(ANY_PORT.ip(), peer.port));
        let to = server.address(queue(mode)).unwrap();
        for number in 0..COUNT {
            server.forward(&to, numbered(number, mode)).await.unwrap();
        }
        server.wait_until_forwarded().await.unwrap();
        assert_eq!(peer.finish().await.numbers, upto(COUNT), "{mode}");
    }))
    .await;
}

async fn to_an_inbox(mode: Mode, count: usize, options: &[&str]) {
    let client = listener().build().unwrap();
    let inbox = inbox(&client, mode);
    let sending = peer_sends(port(&client), mode, count, options);
    assert!(tokio::join!(sending, drain(&inbox, count)).1 == upto(count), "{mode}");
    assert!(inbox.try_receive().unwrap().is_none());
}

async fn to_the_mock(
    server: msmq_mock_server::Builder,
    mode: Mode,
    count: usize,
    options: &[&str],
) {
    let server = server.start().await.unwrap();
    peer_sends(server.port(), mode, count, options).await;
    assert!(numbers(&server.messages(queue(mode)).unwrap()) == upto(count), "{mode}");
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn an_inbox_receives_through_cuts_under_slow_timers() {
    join_all(MODES.map(|mode| to_an_inbox(mode, COUNT, SLOW_AND_CUT))).await;
}

#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn the_mock_receives_through_cuts_under_slow_timers() {
    use msmq_mock_server::AckTiming::{Prompt, Slow};
    let cases = MODES.map(|mode| [(mode, Prompt), (mode, Slow)]).concat();
    let run = |(mode, timing)| to_the_mock(server().ack_timing(timing), mode, COUNT, SLOW_AND_CUT);
    join_all(cases.into_iter().map(run)).await;
}

// The peer takes time in proportion to all that it has sent for each OrderAck, so it sends no
// transactional messages here. They are counted as recoverable ones are.
#[tokio::test]
#[ignore = "needs mqqb_peer.py"]
async fn inbox_and_mock_receive_past_16_bits() {
    for mode in [Mode::Express, Mode::Recoverable] {
        tokio::join!(
            to_an_inbox(mode, PAST_16_BITS, &["--prompt"]),
            to_the_mock(server(), mode, PAST_16_BITS, &["--prompt"]),
        );
    }
}
