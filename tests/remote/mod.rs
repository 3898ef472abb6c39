//! Remote read and management, against the mock over real sockets.

mod access;
mod faults;
mod impacket;
mod management;
mod moving;
mod packets;
mod receiving;
mod relay;
mod searching;
mod stream;

use std::time::Duration;

use msmq::{Builder, Client, Delivery, Message, ReceivedMessage, Receiver};
use msmq_mock_server::{MockServer, Reading};

/// A wait that a test sits out.
const SHORT: Duration = Duration::from_millis(100);
const LONG: Duration = Duration::from_secs(60);
const NOW: Duration = Duration::ZERO;

struct Rig {
    server: MockServer,
    client: Client,
}

fn mock() -> msmq_mock_server::Builder {
    MockServer::builder().queue("q").transactional_queue("tx")
}

impl Rig {
    async fn new() -> Self {
        Self::on(mock()).await
    }

    async fn on(mock: msmq_mock_server::Builder) -> Self {
        let server = mock.start().await.unwrap();
        Self { client: Client::new(server.url()).unwrap(), server }
    }

    /// The default reading, and each other one.
    async fn every_reading(mock: msmq_mock_server::Builder) -> Vec<(Option<Reading>, Self)> {
        let mut rigs = vec![(None, Self::on(mock.clone()).await)];
        for reading in Reading::ALL {
            rigs.push((Some(*reading), Self::on(mock.clone().reading(*reading)).await));
        }
        rigs
    }

    fn settings(&self) -> Builder {
        self.server.url().parse().unwrap()
    }

    async fn open(&self, queue: &str) -> Receiver {
        self.client.receiver(queue).await.unwrap()
    }

    /// Puts the messages `numbers` in `q`.
    fn fill(&self, numbers: std::ops::Range<usize>) {
        numbers.for_each(|n| _ = self.server.put("q", numbered(n)).unwrap());
    }

    fn numbers(&self, queue: &str) -> Vec<usize> {
        self.server.messages(queue).unwrap().iter().map(number).collect()
    }
}

fn numbered(number: usize) -> Message {
    Message::new(number.to_string())
}

fn number(message: &ReceivedMessage) -> usize {
    str::from_utf8(message.raw_body()).unwrap().parse().unwrap()
}

/// Fails the test in place of hanging it.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(LONG, future).await.expect("nothing happened")
}

async fn first(receiver: &Receiver) -> Delivery {
    receiver.try_receive().await.unwrap().expect("the queue is empty")
}
