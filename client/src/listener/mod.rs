//! Listeners: a queue that is kept open, and workers that its messages are shared among.

mod handler;
mod intake;
mod ledger;
mod notes;
mod policy;
mod pull;
mod running;
mod scan;
mod settle;
mod source;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use crate::{Client, Error, IntoAddress};
use intake::Intake;
use ledger::MemoryLedger;

pub use handler::{Failure, Incoming};
pub use intake::Pace;
pub use ledger::{Ledger, LedgerResult, Standing};
pub use policy::{Policy, Then};
pub use pull::{Peek, Pull};
pub use running::Running;
pub(crate) use scan::{Scan, Seen};
pub use source::Source;
pub(crate) use source::{Opened, Queue};
pub(crate) use worker::{Settings, Turn, Verdict, Worker};

/// The most handlers at once, and the largest batch.
pub(crate) const MOST_AT_ONCE: usize = 4096;

/// A listener's settings. [`handle`](Self::handle), [`handle_batches`](Self::handle_batches),
/// [`pull`](Self::pull) or [`peek`](Self::peek) starts it.
///
/// Starting fails for what will not pass, such as a missing queue or a wrong password. If the
/// server is down, or another replica has the queue exclusively, the listener starts and keeps
/// trying, and says so in the client's [`events`](Client::events).
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = msmq_mock_server::MockServer::builder().queue("orders").start().await?;
/// # let client = msmq::Client::new(server.url())?;
/// # server.put("orders", "two boxes")?;
/// let listener = client.listener("orders").concurrency(8).handle(|order| async move {
///     println!("{}", order.text()?);
///     Ok(())
/// }).await?;
/// # server.wait_until_empty("orders").await?;
/// listener.stop(Duration::from_secs(10)).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a listener does nothing until it is started"]
pub struct Listener {
    source: Source,
    pace: Option<Pace>,
    settings: Settings,
}

impl Client {
    /// A listener on a server's queue. [`Listener::new`] makes one on an inbox.
    pub fn listener(&self, queue: impl IntoAddress) -> Listener {
        Listener::new(self.receiver(queue))
    }
}

impl Listener {
    /// A listener on an [`Inbox`](crate::Inbox), or on a [`Client::receiver`] that has not been
    /// awaited, with that receiver's options.
    pub fn new(source: impl Into<Source>) -> Self {
        Self { source: source.into(), pace: None, settings: Settings::default() }
    }

    /// Runs up to this many handlers at once, in place of one. At most 4096.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.settings.concurrency = handlers.clamp(1, MOST_AT_ONCE);
        self
    }

    /// Handles messages strictly one at a time and in the queue's order, retries included. It opens
    /// the queue [exclusively](Self::exclusive), and overrides the concurrency.
    pub fn ordered(mut self) -> Self {
        self.settings.ordered = true;
        self.exclusive()
    }

    /// Lets nobody else receive from the server's queue. While somebody else can, it stands by.
    pub fn exclusive(self) -> Self {
        Self { source: self.source.map(crate::OpenReceiver::exclusive), ..self }
    }

    /// Has [`peek`](Self::peek) fetch every property but the body.
    pub fn without_bodies(self) -> Self {
        Self { source: self.source.map(crate::OpenReceiver::peek_without_bodies), ..self }
    }

    /// When messages are taken: by default as they arrive for handlers, and on demand for
    /// [`pull`](Self::pull).
    pub fn pace(self, pace: Pace) -> Self {
        Self { pace: Some(pace), ..self }
    }

    /// What happens when a handler fails, in place of five attempts and then the `poison` subqueue.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.settings.policy = policy;
        self
    }

    /// Cancels a handler, as a failure, after this long. In any case it is cancelled when a tenth
    /// of the server's hold is left.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// Keeps attempt counts and handled ids here, for replicas to share, in place of in memory.
    pub fn ledger(mut self, ledger: Arc<dyn Ledger>) -> Self {
        self.settings.ledger = ledger;
        self
    }

    /// Starts calling `handler` for each message. `Ok` acknowledges the message; an error, a panic
    /// or a timeout goes to the [`policy`](Self::policy).
    ///
    /// An inbox has no subqueues, so it takes a policy that names another place, or this fails with
    /// [`Error::NoSubqueues`].
    pub async fn handle<F>(
        self,
        handler: impl Fn(Incoming) -> F + Send + Sync + 'static,
    ) -> Result<Running, Error>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (worker, intake) = self.start().await?;
        Ok(running::one_by_one(worker, intake, handler))
    }

    /// As [`handle`](Self::handle), for up to `size` messages at a time (at most 4096). A batch
    /// waits up to `longest_wait` after its first message, and never above a tenth of the hold.
    ///
    /// A failed batch is released whole and counts against no message. Its messages then come in
    /// batches of one, so that the policy applies only to those at fault.
    pub async fn handle_batches<F>(
        self,
        size: usize,
        longest_wait: Duration,
        handler: impl Fn(Vec<Incoming>) -> F + Send + Sync + 'static,
    ) -> Result<Running, Error>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (worker, intake) = self.start().await?;
        Ok(running::in_batches(worker, intake, size.clamp(1, MOST_AT_ONCE), longest_wait, handler))
    }

    /// Starts a listener that tasks ask for messages, which they then settle themselves. The
    /// concurrency, policy, timeout and ledger are for handlers, and have no effect on it.
    pub async fn pull(self) -> Result<Pull, Error> {
        let pace = self.pace_or(Pace::OnDemand);
        Ok(Pull::new(Queue::start(self.source).await?, pace))
    }

    /// Starts a listener that shows each message once and leaves it in the server's queue.
    pub async fn peek(self) -> Result<Peek, Error> {
        self.source.remote().ok_or(Error::Settings("an inbox cannot be peeked at".into()))?;
        let pace = self.pace_or(Pace::OnDemand);
        Ok(Peek::new(Queue::start(self.source.map(crate::OpenReceiver::peek_only)).await?, pace))
    }

    /// Moves the messages that [`Then::Suspend`] set aside back to the queue, with their ids and
    /// for a fresh set of attempts, and returns how many. [`Running::resume`] does the same.
    pub async fn resume(self) -> Result<usize, Error> {
        settle::resume(&self.source).await
    }

    fn pace_or(&self, default: Pace) -> Pace {
        match self.pace.unwrap_or(default) {
            // What was fetched ahead would overtake a released message.
            Pace::AsTheyArrive if self.settings.ordered => Pace::OnDemand,
            pace => pace,
        }
    }

    async fn start(self) -> Result<(Arc<Worker>, Intake), Error> {
        let pace = self.pace_or(Pace::AsTheyArrive);
        self.settings.policy.check(&self.source)?;
        let queue = Queue::start(self.source).await?;
        Ok((Arc::new(Worker::new(Arc::clone(&queue), self.settings)), Intake::new(queue, pace)))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 1,
            ordered: false,
            policy: Policy::default(),
            timeout: None,
            ledger: Arc::new(MemoryLedger::default()),
        }
    }
}
