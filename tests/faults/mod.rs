//! Each of the mock's faults: that it happens, and that the client comes through it.

mod acks;
mod calls;
mod clock;
mod connections;
mod restart;

use std::time::Duration;

use futures_util::FutureExt;
use msmq::{
    Acks, Class, Client, Confirm, Error, Hresult, Message, Mode, NotSent, Pending, Receiver,
    SendFailure, Sender,
};
use msmq_mock_server::{Ack, Call, Discard, Fault, MockServer, Protocol};

use crate::rig::{listener, mock, number, soon, stays_pending, upto};

pub const MODES: [Mode; 3] = [Mode::Express, Mode::Recoverable, Mode::Transactional];
/// A timeout that a test waits out.
const SHORT: Duration = Duration::from_millis(200);
const MINUTE: Duration = Duration::from_secs(60);

pub async fn start(mock: msmq_mock_server::Builder) -> (MockServer, Client) {
    let server = mock.start().await.unwrap();
    let client = Client::new(server.url()).unwrap();
    (server, client)
}

fn queue(mode: Mode) -> &'static str {
    if mode == Mode::Transactional { "tx" } else { "q" }
}

fn numbered(number: usize, mode: Mode) -> Message {
    Message::new(number.to_string()).mode(mode)
}

fn numbers(server: &MockServer, queue: &str) -> Vec<usize> {
    server.messages(queue).unwrap().iter().map(number).collect()
}

fn duplicates(server: &MockServer) -> usize {
    server.discards().iter().filter(|discarded| discarded.reason == Discard::Duplicate).count()
}

async fn submit(sender: &Sender, numbers: std::ops::Range<usize>, mode: Mode) -> Vec<Pending> {
    let mut pending = Vec::new();
    for number in numbers {
        pending.push(sender.submit(numbered(number, mode)).await.unwrap());
    }
    pending
}

async fn succeed(pending: Vec<Pending>) {
    for pending in pending {
        pending.await.unwrap();
    }
}

/// Receives a message and acknowledges it.
async fn consume(receiver: &Receiver) -> usize {
    let delivery = soon(receiver.receive()).await.unwrap();
    let number = number(&delivery);
    delivery.ack().await.unwrap();
    number
}

#[tokio::test]
async fn a_failed_wait_tells_what_arrived_what_was_discarded_and_what_was_wrong() {
    let (server, client) = start(mock().wait_limit(SHORT)).await;
    server.put("q", Message::new("").label("kept")).unwrap();
    server.put("q", numbered(0, Mode::Express)).unwrap();
    client.sender("tx").unwrap().send(Message::new("").label("misfit")).await.unwrap_err();
    server.inject(Fault::Window(1));
    server.stop().await;
    let text = server.wait_for("q", 2).await.unwrap_err().to_string();
    for part in ["kept", "misfit", "is transactional", "Window(1)", "in stops: 1", "is stopped"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}
