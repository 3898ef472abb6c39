//! Keeps a queue open across lost connections and restarts of the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fetch::{Ask, Fetch, Fetched};
use super::session::{Session, TIDY_TIMEOUT, Target};
use crate::{Client, Error, Event, Hresult};

/// After one attempt at once, the pause doubles from the first figure to the second.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// The hold on a message may count from the request, so no request waits longer than this, nor
/// than a tenth of the hold. That also keeps firewalls from dropping an idle connection.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// When a wait ends; `None` is never.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Until(Option<Instant>);

impl Until {
    pub(super) const NEVER: Self = Self(None);

    pub(crate) fn after(wait: Duration) -> Self {
        Self(Instant::now().checked_add(wait))
    }

    pub(crate) fn left(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }
}

#[derive(Debug)]
pub(super) struct Link {
    client: Client,
    pub(super) target: Target,
    session: Mutex<Arc<Session>>,
    reopening: tokio::sync::Mutex<()>,
    /// Whether the last event told was `Disconnected`.
    disconnected: AtomicBool,
}

impl Link {
    pub(super) async fn open(client: Client, target: Target) -> Result<Self, Error> {
        let session = Mutex::new(Arc::new(Session::open(target.clone()).await?));
        Ok(Self {
            client,
            target,
            session,
            reopening: tokio::sync::Mutex::default(),
            disconnected: false.into(),
        })
    }

    #[inline]
    pub(super) fn current(&self) -> Arc<Session> {
        Arc::clone(&self.session.lock())
    }

    async fn reopen(&self) -> Result<Arc<Session>, Error> {
        let _alone = self.reopening.lock().await;
        if self.current().is_lost() {
            let session = Arc::new(Session::open(self.target.clone()).await?);
            drop(std::mem::replace(&mut *self.session.lock(), session));
            self.reached();
        }
        Ok(self.current())
    }

    #[inline]
    fn reached(&self) {
        if self.disconnected.load(Ordering::Relaxed)
            && self.disconnected.swap(false, Ordering::Relaxed)
        {
            tracing::info!(queue = %self.target.queue, "reached the server again");
            self.client.announce(Event::Reconnected { queue: self.target.queue.clone() });
        }
    }

    /// Runs `attempt` on an open queue. It tries again, after errors that may pass, until `until`;
    /// and twice more in any case, as the first sign of a restart is a failed call, and the second a
    /// group that is gone.
    #[inline]
    pub(super) async fn retrying<T, F>(
        &self,
        until: Until,
        attempt: impl Fn(Arc<Session>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (mut failures, mut pause) = (0, FIRST_RETRY);
        loop {
            let session = Some(self.current()).filter(|session| !session.is_lost());
            let session = match session {
                Some(session) => Ok(session),
                None => Box::pin(self.reopen()).await,
            };
            let error = match session {
                Ok(session) => match attempt(session).await.inspect(|_| self.reached()) {
                    Ok(value) => return Ok(value),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            // Our own old handle can stand in the way until the server runs it down.
            if !error.is_transient() && error.hresult() != Some(Hresult::SHARING_VIOLATION) {
                return Err(error);
            }
            failures += 1;
            if !self.disconnected.swap(true, Ordering::Relaxed) {
                let queue = self.target.queue.clone();
                tracing::warn!(%queue, %error, "lost the server; trying again");
                self.client.announce(Event::Disconnected { queue, error: error.clone() });
            }
            if failures > 2 {
                if until.left().is_zero() {
                    return Err(error);
                }
                Box::pin(tokio::time::sleep(pause.min(until.left()))).await;
                pause = (2 * pause).min(LONGEST_RETRY);
            }
        }
    }

    /// The message that `ask` means, waiting for one until `until`.
    #[inline]
    pub(super) async fn fetch(&self, ask: Ask, until: Until) -> Result<Option<Fetched>, Error> {
        loop {
            let attempt = |session: Arc<Session>| async move {
                match session.fetch_now(ask).await? {
                    None => {
                        self.reached();
                        Box::pin(session.fetch_waiting(ask, until)).await
                    }
                    found => Ok(found),
                }
            };
            match self.retrying(until, attempt).await? {
                None if !until.left().is_zero() => {}
                found => return Ok(found),
            }
        }
    }

    /// Waits a moment for releases and cancellations, and closes the queue if nothing else holds it.
    pub(super) async fn close(self) {
        let session = self.session.into_inner();
        let close = async {
            session.tidy().await;
            if let Some(session) = Arc::into_inner(session) {
                session.close().await;
            }
        };
        let _in_time = tokio::time::timeout(TIDY_TIMEOUT, close).await;
    }
}

impl Session {
    #[inline]
    pub(super) async fn fetch_now(self: &Arc<Self>, ask: Ask) -> Result<Option<Fetched>, Error> {
        self.tidy().await;
        Fetch::start(self, ask, Instant::now()).await?.finish().await
    }

    /// One blocking call, which may end before `until`.
    pub(super) async fn fetch_waiting(
        self: &Arc<Self>,
        ask: Ask,
        until: Until,
    ) -> Result<Option<Fetched>, Error> {
        if until.left().is_zero() {
            return Ok(None);
        }
        let turn = tokio::time::timeout(until.left(), Arc::clone(&self.waits).acquire_owned());
        let Ok(Ok(turn)) = turn.await else { return self.fetch_now(ask).await };
        self.tidy().await;
        let wait = until.left().min(LONGEST_WAIT).min(self.target.hold_time / 10);
        Fetch::start_waiting(self, ask, wait, turn).await?.finish().await
    }
}
