//! The client's behaviour as seen through the client alone, so that any server can be the target.
//!
//! By default each test runs against the mock, under every reading of the specifications. With
//! `MSMQ_TEST_URL`, it runs against that server, whose queues `prepare.ps1` has made.

mod management;
mod receiving;
mod searching;
mod sending;

use std::time::Duration;

use msmq::{Builder, Client, Delivery, Message, ReceivedMessage, Receiver, Sender};
use msmq::{activex, binary, xml};
use msmq_mock_server::{MockServer, Queue, Reading};

use crate::rig::{LONG, NOW, first, number, numbered};

/// With its journal turned on.
const PLAIN: &str = "msmq-test";
const TRANSACTIONAL: &str = "msmq-test-tx";
const ADMIN: &str = "msmq-test-admin";
/// With a quota of 1 KiB.
const SMALL: &str = "msmq-test-small";
/// We may not send to it.
const DENIED: &str = "msmq-test-denied";
/// Holds what the server's own applications sent, and is never purged.
const SAMPLES: &str = "msmq-test-samples";

/// A wait that a test sits out.
const SHORT: Duration = Duration::from_millis(50);

struct Target {
    client: Client,
    settings: Builder,
    reading: Option<Reading>,
    /// How long the server may take to confirm a message.
    patience: Duration,
}

fn mock() -> msmq_mock_server::Builder {
    MockServer::builder()
        .queue(Queue::new(PLAIN).journal())
        .transactional_queue(TRANSACTIONAL)
        .queue(ADMIN)
        .queue(Queue::new(SMALL).quota(1024))
        .queue(Queue::new(DENIED).only_senders([]))
        .queue(SAMPLES)
}

/// Runs a test under every reading, or on the real server.
async fn conform(test: impl AsyncFn(&Target)) {
    let readings = std::iter::once(None).chain(Reading::ALL.iter().copied().map(Some));
    conform_on(mock(), readings, test).await;
}

/// For a test that no reading bears on.
async fn conform_once(test: impl AsyncFn(&Target)) {
    conform_on(mock(), [None], test).await;
}

async fn conform_on(
    mock: msmq_mock_server::Builder,
    readings: impl IntoIterator<Item = Option<Reading>>,
    test: impl AsyncFn(&Target),
) {
    if let Ok(url) = std::env::var("MSMQ_TEST_URL") {
        return on_real_server(url.parse().unwrap(), test).await;
    }
    for reading in readings {
        println!("the mock, with {reading:?}");
        let server = reading.into_iter().fold(mock.clone(), |mock, r| mock.reading(r));
        let server = server.start().await.unwrap();
        for body in [xml::encode("grüß"), binary::encode("grüß"), activex::encode("grüß")] {
            server.put(SAMPLES, body.unwrap()).unwrap();
        }
        server.put_over_http(SAMPLES, xml::encode("grüß").unwrap()).unwrap();
        let settings: Builder = server.url().parse().unwrap();
        let client = settings.clone().listen("127.0.0.1:0".parse().unwrap()).build().unwrap();
        test(&Target { client, settings, reading, patience: Duration::from_millis(300) }).await;
    }
}

async fn on_real_server(settings: Builder, test: impl AsyncFn(&Target)) {
    // The tests share the queues, and the listening port.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let client = settings.clone().build().unwrap();
    let target = Target { client, settings, reading: None, patience: Duration::from_secs(5) };
    for queue in [PLAIN, TRANSACTIONAL, ADMIN, SMALL] {
        target.open(queue).await.purge().await.unwrap();
    }
    for part in [format!("{PLAIN};JOURNAL"), format!("{PLAIN};a"), format!("{TRANSACTIONAL};a")] {
        target.open(&part).await.purge().await.unwrap();
    }
    let outcome =
        futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(test(&target))).await;
    let _reported_by_the_test = target.client.close().await;
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

impl Target {
    fn sender(&self, queue: &str) -> Sender {
        self.client.sender(queue).unwrap()
    }

    async fn open(&self, queue: &str) -> Receiver {
        self.client.receiver(queue).await.unwrap()
    }

    /// Sends the messages, pipelined, and waits until all are in the queue.
    async fn send(
        &self,
        queue: &str,
        messages: impl IntoIterator<Item = Message>,
    ) -> Vec<msmq::MessageId> {
        let (sender, mut pending) = (self.sender(queue), Vec::new());
        for message in messages {
            pending.push(sender.submit(message).await.unwrap());
        }
        let mut ids = Vec::new();
        for pending in pending {
            ids.push(pending.await.unwrap());
        }
        ids
    }

    async fn fill(&self, numbers: std::ops::Range<usize>) -> Vec<msmq::MessageId> {
        self.send(PLAIN, numbers.map(numbered)).await
    }

    /// The messages that nobody holds.
    async fn browse(&self, queue: &str) -> Vec<ReceivedMessage> {
        let receiver = self.client.receiver(queue).peek_only().await.unwrap();
        let (mut cursor, mut messages) = (receiver.browse(), Vec::new());
        while let Some(message) = cursor.next().await.unwrap() {
            messages.push(message);
        }
        messages
    }

    async fn numbers(&self, queue: &str) -> Vec<usize> {
        self.browse(queue).await.iter().map(number).collect()
    }
}

async fn next(receiver: &Receiver) -> Delivery {
    receiver.receive_timeout(LONG).await.unwrap().expect("nothing came")
}
