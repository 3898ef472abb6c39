//! Running a handler on a message, with retries, and never beyond the hold on it.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use msmq_proto::{MessageId, ReceivedMessage, Suffix};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::notes::{Note, Notes};
use super::{Failure, Incoming, Ledger, Policy, Queue, Standing, Then};
use crate::receiver::Until;
use crate::{Delivery, Error, Event, telemetry};

/// How often a hold is looked at, since a lost connection ends it early.
const WATCH: Duration = Duration::from_millis(100);
/// The messages that wait for a retry share 64 MiB, in pieces of 64 KiB. One that finds no room
/// keeps its handler's slot, so that no more are taken.
const ROOM_PIECE: usize = 64 * 1024;
pub(super) const ROOM: usize = 1024;
/// A message that comes back this soon after we lost the race to park it has not been anywhere.
const SAME_RACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) concurrency: usize,
    pub(crate) ordered: bool,
    pub(crate) policy: Policy,
    pub(crate) timeout: Option<Duration>,
    pub(crate) ledger: Arc<dyn Ledger>,
}

/// One listener's or trigger's way with messages.
#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) queue: Arc<Queue>,
    pub(super) settings: Settings,
    pub(super) notes: Notes,
    pub(super) slots: Arc<Semaphore>,
    room: Semaphore,
    /// The server's hold. An inbox's never ends.
    pub(super) hold: Duration,
    /// A journal or a dead-letter queue can have two messages with one id.
    ids_are_unique: bool,
    /// Raised when nothing more is to be started.
    pub(crate) stop: CancellationToken,
    /// Raised when the grace period is over.
    pub(crate) abort: CancellationToken,
    /// What stopped it, unless its user did.
    pub(crate) error: Mutex<Option<Error>>,
}

/// The right to run a handler, if it has been got yet.
pub(crate) type Turn = Option<OwnedSemaphorePermit>;

/// What the attempts on a message came to.
#[derive(Debug)]
pub(crate) enum Verdict {
    Done,
    GiveUp(Failure),
    /// The hold is ending or the listener is stopping, so it has to go back as it is.
    Later,
}

impl Worker {
    pub(crate) fn new(queue: Arc<Queue>, mut settings: Settings) -> Self {
        if settings.ordered {
            settings.concurrency = 1;
        }
        let address = &queue.address;
        Self {
            hold: queue.source.remote().map_or(Duration::MAX, |open| open.hold_time),
            ids_are_unique: !address.is_read_only()
                || matches!(address.suffix(), Some(Suffix::Subqueue(_))),
            slots: Arc::new(Semaphore::new(settings.concurrency)),
            room: Semaphore::new(ROOM),
            queue,
            settings,
            notes: Notes::default(),
            stop: CancellationToken::new(),
            abort: CancellationToken::new(),
            error: Mutex::default(),
        }
    }

    /// Whether the message could not be parked, and is to be left alone for now.
    pub(crate) fn passes_by(&self, id: MessageId) -> bool {
        self.notes.passes_by(id)
    }

    pub(crate) async fn turn(&self) -> Turn {
        Arc::clone(&self.slots).acquire_owned().await.ok()
    }

    /// Stops for a reason of its own.
    pub(crate) fn fail(&self, error: Error) {
        let queue = self.queue.address.clone();
        match &error {
            Error::GaveUp { id, .. } => tracing::error!(%queue, %id, "gave up; stopped listening"),
            error => tracing::error!(%queue, %error, "stopped listening"),
        }
        self.error.lock().get_or_insert_with(|| error.clone());
        self.stop.cancel();
        self.queue.client().announce(Event::Stopped { queue, error });
    }

    /// Calls `handler` until it succeeds or the policy gives up. `held` is the hold on the message,
    /// and is empty if it was only peeked at.
    #[inline]
    pub(crate) async fn judge<F>(
        &self,
        message: &ReceivedMessage,
        held: &[Delivery],
        turn: &mut Turn,
        handler: impl Fn(Incoming) -> F,
    ) -> Verdict
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (id, policy) = (message.id(), &self.settings.policy);
        let (mut is_noted, mut note) =
            self.notes.get(id).map_or_else(Default::default, |note| (true, note));
        match self.standing(id).await {
            Some(Standing::Handled) => return Verdict::Done,
            Some(Standing::Failed(failures)) if note.refusals == 0 => note.failures = failures,
            _ => {}
        }
        // Whoever won the race may have parked it since, and somebody put it back to be handled.
        let resumable = matches!(policy.then, Then::Suspend);
        if note.lost_at.take().is_some_and(|lost| resumable || lost.elapsed() > SAME_RACE) {
            (note.given_up, note.failures) = (None, note.failures.min(policy.attempts - 1));
        }
        loop {
            if (note.due.is_some() || turn.is_none() && note.given_up.is_none())
                && !Box::pin(self.wait(message, held, turn, &note)).await
            {
                return Verdict::Later;
            }
            if let Some(failure) = note.given_up {
                return Verdict::GiveUp(failure);
            }
            if note.failures >= policy.attempts {
                return Verdict::GiveUp("its attempts had been used up before".into());
            }
            let (attempt, started) = (note.failures + 1, Instant::now());
            let span = tracing::info_span!("handle", queue = %self.queue.address, %id, attempt);
            let call = || handler(Incoming::new(message, attempt, &self.queue));
            let failure = match self.run(held, started, span, call).await {
                Some(Ok(())) => break,
                Some(Err(failure)) => failure,
                None => return Verdict::Later,
            };
            (note.failures, note.took, note.due) = (attempt, started.elapsed(), None);
            match failure.is_permanent() || attempt >= policy.attempts {
                true => note.given_up = Some(failure.clone()),
                false => note.due = Some(Instant::now() + policy.pause_after(attempt)),
            }
            self.notes.put(id, note.clone());
            is_noted = true;
            self.record(id, Standing::Failed(attempt)).await;
            self.report_failure(id, attempt, failure);
        }
        if is_noted {
            self.notes.remove(id);
        }
        self.record(id, Standing::Handled).await;
        Verdict::Done
    }

    /// Waits until the message is due and, if it is to be handled, has its turn. False if the hold
    /// would then be too short, or the listener stops.
    async fn wait(
        &self,
        message: &ReceivedMessage,
        held: &[Delivery],
        turn: &mut Turn,
        note: &Note,
    ) -> bool {
        let ready = async {
            if let Some(due) = note.due {
                // An inbox's own budget bounds the messages that stay in it.
                let stays = note.refusals > 0;
                let pieces = if stays { 0 } else { message.size().div_ceil(ROOM_PIECE) as u32 };
                let room = self.room.try_acquire_many(pieces);
                if stays || room.is_ok() && !self.settings.ordered {
                    *turn = None;
                }
                tokio::time::sleep_until(due.into()).await;
            }
            if turn.is_none() && note.given_up.is_none() {
                *turn = self.turn().await;
            }
        };
        tokio::select! {
            biased;
            () = self.stop.cancelled() => false,
            () = ready => true,
            _ = watch(held, self.time_left(held, Instant::now(), 3)) => false,
        }
    }

    /// How long until only one `part` of the hold is left.
    #[inline]
    fn time_left(&self, held: &[Delivery], now: Instant, part: u32) -> Duration {
        let end = held.iter().filter_map(Delivery::deadline).min();
        end.map_or(Duration::MAX, |end| {
            end.saturating_duration_since(now).saturating_sub(self.hold / part)
        })
    }

    /// One call of a handler, which has ended when this returns. `None` if it was not started, or
    /// was cancelled through no fault of its own.
    #[inline]
    pub(super) async fn run<F>(
        &self,
        held: &[Delivery],
        now: Instant,
        span: Span,
        call: impl FnOnce() -> F,
    ) -> Option<Result<(), Failure>>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        if self.time_left(held, now, 3).is_zero()
            || !held.iter().all(Delivery::is_held)
            || self.stop.is_cancelled()
        {
            return None;
        }
        let limit =
            || self.time_left(held, now, 10).min(self.settings.timeout.unwrap_or(Duration::MAX));
        let result = match std::panic::catch_unwind(AssertUnwindSafe(|| span.in_scope(call))) {
            Err(panic) => Some(Err(panicked(panic))),
            Ok(work) => {
                let work = AssertUnwindSafe(work.instrument(span)).catch_unwind();
                let work = work.map(|result| result.unwrap_or_else(|panic| Err(panicked(panic))));
                if self.settings.concurrency > 1 {
                    Box::pin(self.supervise_task(work, held, limit())).await
                } else {
                    let mut work = pin!(work);
                    match std::future::poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
                        Poll::Ready(result) => Some(result),
                        Poll::Pending => Box::pin(self.supervise(work, held, limit())).await,
                    }
                }
            }
        };
        telemetry::handled(&self.queue.address, now, result.as_ref().map(Result::is_ok));
        result
    }

    /// Gives the handler a task, so that handlers run on several threads.
    async fn supervise_task(
        &self,
        work: impl Future<Output = Result<(), Failure>> + Send + 'static,
        held: &[Delivery],
        limit: Duration,
    ) -> Option<Result<(), Failure>> {
        let mut task = AbortOnDropHandle::new(tokio::spawn(work));
        let mut joined = false;
        let result = {
            let work = async {
                let result = (&mut task).await;
                joined = true;
                result.unwrap_or_else(|error| Err(error.into()))
            };
            self.supervise(pin!(work), held, limit).await
        };
        if !joined {
            task.abort();
            // It may have been too busy to be cancelled, and have succeeded.
            if let Ok(Ok(())) = task.await {
                return Some(Ok(()));
            }
        }
        result
    }

    async fn supervise(
        &self,
        work: Pin<&mut impl Future<Output = Result<(), Failure>>>,
        held: &[Delivery],
        limit: Duration,
    ) -> Option<Result<(), Failure>> {
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.abort.cancelled() => None,
            still_held = watch(held, limit) => {
                still_held.then(|| Err(format!("it timed out after {limit:.1?}").into()))
            }
        }
    }

    /// `None` if the ledger cannot say.
    #[inline]
    pub(super) async fn standing(&self, id: MessageId) -> Option<Standing> {
        let standing = self.settings.ledger.standing(&self.queue.address, id).await;
        standing.inspect_err(|error| self.ledger_failed(id, error)).ok()
    }

    #[inline]
    pub(super) async fn record(&self, id: MessageId, mut standing: Standing) {
        if standing == Standing::Handled && !self.ids_are_unique {
            standing = Standing::Failed(0);
        }
        if let Err(error) = self.settings.ledger.record(&self.queue.address, id, standing).await {
            self.ledger_failed(id, &error);
        }
    }

    fn ledger_failed(&self, id: MessageId, error: &Failure) {
        tracing::warn!(queue = %self.queue.address, %id, %error, "the ledger failed");
    }

    fn report_failure(&self, id: MessageId, attempt: u32, failure: Failure) {
        let queue = self.queue.address.clone();
        tracing::warn!(%queue, %id, attempt, error = ?failure.for_log(), "a handler failed");
        self.queue.client().announce(Event::HandlerFailed { queue, id, attempt, failure });
    }
}

/// True after `limit`, and false as soon as a hold is lost.
async fn watch(held: &[Delivery], limit: Duration) -> bool {
    let until = Until::after(limit);
    let step = if held.iter().any(|d| d.deadline().is_some()) { WATCH } else { Duration::MAX };
    while held.iter().all(Delivery::is_held) {
        if until.left().is_zero() {
            return true;
        }
        sleep(step.min(until.left())).await;
    }
    false
}

fn panicked(panic: Box<dyn Any + Send>) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("it panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("no text")).into()
}
