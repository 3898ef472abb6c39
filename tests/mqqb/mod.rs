//! Sending and receiving over the binary protocol.

mod addresses;
mod bad_input;
mod inbox;
mod mock;
mod packets;
mod peer;
mod sender;
mod timers;
mod vectors;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use msmq::{Builder, Client, Delivery, Inbox, Message, Mode, ReceivedMessage, Sender};
use msmq_mock_server::MockServer;

use crate::rig::{listener, mock as server, number, soon, upto};

const MODES: [Mode; 3] = [Mode::Express, Mode::Recoverable, Mode::Transactional];
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// A timeout that a test waits out.
const SHORT: Duration = Duration::from_millis(200);

/// A message whose body is `number` in decimal.
fn numbered(number: usize, mode: Mode) -> Message {
    Message::new(number.to_string()).mode(mode)
}

fn numbers(messages: &[ReceivedMessage]) -> Vec<usize> {
    messages.iter().map(number).collect()
}

/// The queue for messages of `mode`, on a [`server`] or a [`listener`].
fn queue(mode: Mode) -> &'static str {
    if mode == Mode::Transactional { "tx" } else { "q" }
}

fn settings(server: &MockServer) -> Builder {
    server.url().parse().unwrap()
}

fn sender(server: &MockServer, queue: &str) -> Sender {
    settings(server).build().unwrap().sender(queue).unwrap()
}

fn inbox(client: &Client, mode: Mode) -> Inbox {
    match mode {
        Mode::Transactional => client.transactional_inbox("tx").unwrap(),
        _ => client.inbox("q").unwrap(),
    }
}

/// A sender of a new client, to a queue on a local port.
fn sender_to(port: u16, queue: &str) -> Sender {
    Client::builder().server("127.0.0.1").port(port).build().unwrap().sender(queue).unwrap()
}

fn port(client: &Client) -> u16 {
    client.local_addr().unwrap().port()
}

async fn next(inbox: &Inbox) -> Delivery {
    soon(inbox.receive()).await.unwrap()
}

/// Receives and acknowledges `count` messages, and returns their numbers.
async fn drain(inbox: &Inbox, count: usize) -> Vec<usize> {
    let mut numbers = Vec::new();
    for _ in 0..count {
        let delivery = next(inbox).await;
        numbers.push(number(&delivery));
        delivery.ack().await.unwrap();
    }
    numbers
}

/// Pipelines the messages `0..count`, and returns their outcomes.
async fn send_all(
    sender: &Sender,
    count: usize,
    mode: Mode,
) -> Vec<Result<msmq::MessageId, msmq::SendError>> {
    let (mut pending, mut outcomes) = (Vec::new(), Vec::new());
    for number in 0..count {
        pending.push(sender.submit(numbered(number, mode)).await.unwrap());
    }
    for pending in pending {
        outcomes.push(pending.await);
    }
    outcomes
}

/// As [`send_all`], where every message must succeed and be stored.
async fn deliver(sender: &Sender, count: usize, mode: Mode) {
    send_all(sender, count, mode).await.into_iter().for_each(|outcome| _ = outcome.unwrap());
    sender.flush().await.unwrap();
}
