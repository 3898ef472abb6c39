//! Listeners that tasks ask for messages.

use std::sync::Arc;
use std::time::Duration;

use msmq_proto::ReceivedMessage;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::intake::{Intake, Ticker, is_worth_another_poll};
use super::{Pace, Queue, Scan, Seen};
use crate::receiver::Until;
use crate::{Delivery, Error};

/// What callers take turns at, in the order in which they asked.
#[derive(Debug)]
struct Turns<S> {
    queue: Arc<Queue>,
    /// `None` once it is stopped.
    state: Mutex<Option<S>>,
    stop: CancellationToken,
}

impl<S> Turns<S> {
    fn new(queue: Arc<Queue>, state: S) -> Arc<Self> {
        Arc::new(Self { queue, state: Mutex::new(Some(state)), stop: CancellationToken::new() })
    }

    async fn unless_stopped<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.stop.run_until_cancelled(call).await.unwrap_or(Err(Error::Stopped))
    }

    fn or_error<T>(&self, found: Option<T>, waited: Duration) -> Result<T, Error> {
        found.ok_or_else(|| Error::NoMessage { queue: self.queue.address.clone(), waited })
    }

    async fn stop(&self) {
        self.stop.cancel();
        *self.state.lock().await = None;
        self.queue.close().await;
    }
}

/// A started listener that hands each message to exactly one caller, first come first served.
///
/// Clones share it. Nothing is taken from the queue before the first call, and every call is
/// cancel-safe.
#[derive(Debug, Clone)]
pub struct Pull {
    turns: Arc<Turns<Intake>>,
    polls: bool,
}

impl Pull {
    pub(super) fn new(queue: Arc<Queue>, pace: Pace) -> Self {
        let intake = Intake::new(Arc::clone(&queue), pace);
        Self { turns: Turns::new(queue, intake), polls: matches!(pace, Pace::Every(_)) }
    }

    /// Waits for a message, without a time limit.
    pub async fn next(&self) -> Result<Delivery, Error> {
        self.next_within(Duration::MAX).await
    }

    /// Waits up to `wait` for a message. If none comes, that is [`Error::NoMessage`].
    pub async fn next_within(&self, wait: Duration) -> Result<Delivery, Error> {
        self.turns.or_error(self.next_timeout(wait).await?, wait)
    }

    /// Waits up to `wait` for a message. If none comes, that is `None`.
    pub async fn next_timeout(&self, wait: Duration) -> Result<Option<Delivery>, Error> {
        let (until, Turns { queue, state, .. }) = (Until::after(wait), &*self.turns);
        let call = async {
            match timeout(wait, state.lock()).await {
                Ok(mut turn) => turn.as_mut().ok_or(Error::Stopped)?.for_caller(until.left()).await,
                Err(_) if self.polls => Ok(None),
                // That others were ahead does not say that the queue is empty.
                Err(_) => queue.open(Duration::ZERO).await?.receive(Duration::ZERO).await,
            }
        };
        self.turns.unless_stopped(call).await
    }

    /// Ends waiting and later calls with [`Error::Stopped`], and releases what was fetched ahead.
    /// Deliveries that callers have can still be acknowledged.
    pub async fn stop(&self) {
        self.turns.stop().await;
    }
}

/// A started listener that shows each message of a queue once, to one caller, and removes nothing.
///
/// That includes a message that a higher priority puts ahead of those shown. Clones share it, and
/// every call is cancel-safe.
#[derive(Debug, Clone)]
pub struct Peek(Arc<Turns<(Option<Ticker>, Sight)>>);

#[derive(Debug, Default)]
struct Sight {
    scan: Option<Scan>,
    seen: Seen,
}

impl Peek {
    pub(super) fn new(queue: Arc<Queue>, pace: Pace) -> Self {
        Self(Turns::new(queue, (Ticker::of(pace), Sight::default())))
    }

    /// Waits for a message that has not been shown, without a time limit.
    pub async fn next(&self) -> Result<ReceivedMessage, Error> {
        self.next_within(Duration::MAX).await
    }

    /// Waits up to `wait`. If no message comes, that is [`Error::NoMessage`].
    pub async fn next_within(&self, wait: Duration) -> Result<ReceivedMessage, Error> {
        self.0.or_error(self.next_timeout(wait).await?, wait)
    }

    /// Waits up to `wait`. If no message comes, or earlier callers wait all that time, that is `None`.
    pub async fn next_timeout(&self, wait: Duration) -> Result<Option<ReceivedMessage>, Error> {
        let (until, Turns { queue, state, .. }) = (Until::after(wait), &*self.0);
        let call = async {
            let Ok(mut turn) = timeout(wait, state.lock()).await else { return Ok(None) };
            let (ticker, sight) = turn.as_mut().ok_or(Error::Stopped)?;
            let Some(ticker) = ticker else { return sight.next(queue, until.left()).await };
            let mut last = Ok(None);
            while is_worth_another_poll(&last) && ticker.tick(until).await {
                last = sight.next(queue, Duration::ZERO).await;
            }
            last
        };
        self.0.unless_stopped(call).await
    }

    /// Ends waiting and later calls with [`Error::Stopped`].
    pub async fn stop(&self) {
        self.0.stop().await;
    }
}

impl Sight {
    async fn next(
        &mut self,
        queue: &Queue,
        wait: Duration,
    ) -> Result<Option<ReceivedMessage>, Error> {
        let until = Until::after(wait);
        let scan = match &mut self.scan {
            Some(scan) => scan,
            empty => {
                let bodies = queue.source.remote().is_some_and(|open| open.peek_bodies);
                empty.insert(Scan::new(queue.receiver(wait).await?, bodies))
            }
        };
        let found = scan.next(until.left(), |message| self.seen.is_new(message.id())).await?;
        found.iter().for_each(|message| self.seen.insert(message.id()));
        if let Some(pass) = scan.completed() {
            self.seen.prune(pass);
        }
        Ok(found)
    }
}
