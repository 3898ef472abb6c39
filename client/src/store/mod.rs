//! A durable outbox and inbox, in one folder.

mod batch;
mod disk;
mod error;
mod inbox_tables;
mod outbox;
mod outbox_tables;
mod spool;
mod worker;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_core::Stream;
use futures_util::{TryStreamExt, stream};
use msmq_proto::mqqb::ConnectionError;
use msmq_proto::{Address, Class, MessageId, ReceivedMessage};
use tokio::sync::oneshot;

use crate::host::{Endpoint, Node};
use crate::sender::comes_by;
use crate::{Builder, Client, Error, IntoAddress};
use spool::Request;

pub use error::StoreError;
pub use outbox::{Outbox, Storing};
pub(crate) use spool::Spool;

/// How much may wait to be written before submissions wait.
pub(crate) const OFFERED_BYTES: usize = 16 * 1024 * 1024;

/// A client's folder on disk: what its outboxes have yet to deliver, and what they could not.
#[derive(Debug, Clone)]
pub struct Store {
    client: Client,
}

/// The two lists of messages that an [`Outbox`] has given up on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    /// Rejected, or expired before they were sent. They are in no queue.
    DeadLetters,
    /// Sent, and never confirmed. They may be in their queue.
    Unconfirmed,
}

/// A message on a [`List`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Undelivered {
    /// The message, with the id that the outbox gave it.
    pub message: ReceivedMessage,
    /// Where it was to go.
    pub destination: Address,
    /// Why it was rejected, or that it expired.
    pub class: Option<Class>,
    /// What is known of it, in words.
    pub reason: String,
}

/// The state of a store's outboxes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status {
    /// The messages that have yet to be delivered.
    pub waiting: u64,
    /// The length of [`List::DeadLetters`].
    pub dead_letters: u64,
    /// The length of [`List::Unconfirmed`].
    pub unconfirmed: u64,
    /// If messages wait and no server of theirs is connected, why the last attempt failed.
    pub unreachable: Option<ConnectionError>,
    /// Why the last write failed, if it did.
    pub store_error: Option<StoreError>,
}

pub(crate) fn start(
    node: &Node,
    folder: &Path,
    home: worker::Home,
    patience: Duration,
) -> Result<(), Error> {
    worker::Worker::start(node.clone(), folder, home, patience)
}

/// Has the store write what is left, and end. The receiver tells when its folder is free.
pub(crate) fn stop(node: &Node) -> Option<oneshot::Receiver<()>> {
    node.with(|endpoint| endpoint.host.spool.as_deref_mut().map(Spool::stop))
}

/// The store.
impl Builder {
    /// Keeps outboxes and inboxes in `folder`, which is created if need be. Building the client
    /// opens it, and starts delivering what it holds.
    pub fn store(mut self, folder: impl Into<PathBuf>) -> Self {
        self.store = Some(folder.into());
        self
    }
}

/// The store.
impl Client {
    /// The store that [`Builder::store`] gave the client.
    pub fn store(&self) -> Result<Store, Error> {
        let has_one = self.0.node.with(|endpoint| endpoint.host.spool.is_some());
        has_one.then(|| Store { client: self.clone() }).ok_or(StoreError::None.into())
    }

    /// A durable sender to a queue, or to each queue of a list.
    pub fn outbox(&self, queue: impl IntoAddress) -> Result<Outbox, Error> {
        Ok(Outbox::new(self.store()?, self.send_routes(queue)?))
    }
}

impl Store {
    /// How much waits, and how much has failed.
    pub fn status(&self) -> Status {
        self.client.0.node.with(|endpoint| status(endpoint))
    }

    /// Waits up to `wait` until nothing is left to deliver.
    pub async fn flush(&self, wait: Duration) -> Status {
        self.wait_until(wait, |status| status.waiting == 0).await
    }

    /// Waits up to `wait` for a status that is `wanted`, and returns the last one.
    pub async fn wait_until(&self, wait: Duration, wanted: impl Fn(&Status) -> bool) -> Status {
        let deadline = Instant::now().checked_add(wait);
        loop {
            let (status, closed, changed) =
                self.client.0.node.with(|e| (status(e), e.is_closed(), e.host.progress.next()));
            if wanted(&status) || closed || !comes_by(deadline, changed).await {
                return status;
            }
        }
    }

    /// The messages on a list, oldest first.
    pub fn list(
        &self,
        list: List,
    ) -> impl Stream<Item = Result<Undelivered, Error>> + Send + Unpin + use<> {
        let pages = stream::try_unfold((self.clone(), 0), move |(store, after)| async move {
            let (answer, answered) = oneshot::channel();
            store.ask(|spool| spool.pages.push((list, after, answer)));
            let page = answered.await.unwrap_or(Err(StoreError::Closed))?;
            let last = page.last().map(|(ticket, _)| *ticket);
            let entries = stream::iter(page.into_iter().map(|(_, entry)| Ok(entry)));
            Ok::<_, Error>(last.map(|last| (entries, (store, last))))
        });
        Box::pin(pages.try_flatten())
    }

    /// Takes a message off its list and sends it as a new one, whose id is returned.
    pub async fn resend(&self, id: MessageId) -> Result<MessageId, Error> {
        self.request(Request::Unlist { id, resend: true }).await
    }

    /// Takes a message off its list for good.
    pub async fn forget(&self, id: MessageId) -> Result<(), Error> {
        self.request(Request::Unlist { id, resend: false }).await.map(drop)
    }

    fn request(&self, request: Request) -> Storing {
        let (answer, answered) = oneshot::channel();
        self.ask(|spool| spool.requests.push((request, answer)));
        Storing(answered)
    }

    /// Once the store is stopping, `add` is dropped with its answer's channel.
    fn ask(&self, add: impl FnOnce(&mut Spool)) {
        self.client.0.node.with(|endpoint| {
            if let Some(spool) = endpoint.host.spool.as_deref_mut().filter(|spool| !spool.stopping)
            {
                add(spool);
                spool.wake();
            }
        });
    }
}

fn status(endpoint: &Endpoint) -> Status {
    let Some(spool) = &endpoint.host.spool else { return Status::default() };
    let backlogs: Vec<_> = spool.lanes.iter().map(|lane| endpoint.backlog(*lane)).collect();
    let all_down =
        backlogs.iter().all(|backlog| !backlog.connected && backlog.last_error.is_some());
    let unreachable = backlogs.into_iter().next().filter(|_| all_down).and_then(|b| b.last_error);
    Status { unreachable, ..spool.status.clone() }
}
