//! A mock with a client, and numbered messages.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use msmq::{Builder, Client, Delivery, Message, ReceivedMessage, Receiver};
use msmq_mock_server::{MockServer, Reading};

/// A wait that a test sits out.
pub const SHORT: Duration = Duration::from_millis(100);
pub const LONG: Duration = Duration::from_secs(60);
pub const NOW: Duration = Duration::ZERO;

pub struct Rig {
    pub server: MockServer,
    pub client: Client,
}

pub fn mock() -> msmq_mock_server::Builder {
    MockServer::builder().queue("q").transactional_queue("tx")
}

impl Rig {
    pub async fn new() -> Self {
        Self::on(mock()).await
    }

    pub async fn on(mock: msmq_mock_server::Builder) -> Self {
        let server = mock.start().await.unwrap();
        Self { client: Client::new(server.url()).unwrap(), server }
    }

    /// The default reading, and each other one.
    pub async fn every_reading(mock: msmq_mock_server::Builder) -> Vec<(Option<Reading>, Self)> {
        let mut rigs = vec![(None, Self::on(mock.clone()).await)];
        for reading in Reading::ALL {
            rigs.push((Some(*reading), Self::on(mock.clone().reading(*reading)).await));
        }
        rigs
    }

    pub fn settings(&self) -> Builder {
        self.server.url().parse().unwrap()
    }

    pub async fn open(&self, queue: &str) -> Receiver {
        self.client.receiver(queue).await.unwrap()
    }

    /// Puts the messages `numbers` in `q`.
    pub fn fill(&self, numbers: std::ops::Range<usize>) {
        numbers.for_each(|n| _ = self.server.put("q", numbered(n)).unwrap());
    }

    pub fn numbers(&self, queue: &str) -> Vec<usize> {
        self.server.messages(queue).unwrap().iter().map(number).collect()
    }
}

pub fn numbered(number: usize) -> Message {
    Message::new(number.to_string())
}

pub fn number(message: &ReceivedMessage) -> usize {
    str::from_utf8(message.raw_body()).unwrap().parse().unwrap()
}

/// Fails the test in place of hanging it.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(LONG, future).await.expect("nothing happened")
}

pub async fn first(receiver: &Receiver) -> Delivery {
    receiver.try_receive().await.unwrap().expect("the queue is empty")
}

/// A client with the inboxes `q` and `tx`.
pub fn listener() -> Builder {
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    Client::builder().listen(any_port).inbox("q").transactional_inbox("tx")
}

pub fn upto(count: usize) -> Vec<usize> {
    (0..count).collect()
}

pub async fn stays_pending(future: impl Future) {
    assert!(tokio::time::timeout(SHORT, future).await.is_err(), "it has completed");
}
