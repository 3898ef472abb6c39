//! The task that feeds a handler, and the user's hold on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::intake::Intake;
use super::notes::Note;
use super::worker::ROOM;
use super::{Failure, Incoming, Standing, Turn, Verdict, Worker, settle};
use crate::receiver::Until;
use crate::{Delivery, Error};

/// The acknowledgments, or batches of them, that may be on their way.
const SETTLING: usize = 256;
/// A batch ends once it has this many bytes.
const BATCH_BYTES: usize = 64 * 1024 * 1024;
/// How long acknowledgments, releases and moves may still take after the grace period.
const LAST_CALLS: Duration = Duration::from_secs(1);

/// A listener that is calling its handler. Dropping it stops it with no grace period.
#[derive(Debug)]
#[must_use = "dropping it stops the listener"]
pub struct Running {
    worker: Arc<Worker>,
    ended: CancellationToken,
}

impl Running {
    /// Waits until the listener has stopped, and says why if it did so by itself: the policy
    /// [`Then::Stop`](super::Then::Stop), or an error that does not pass, such as a deleted queue.
    /// It is cancel-safe.
    pub async fn wait(&self) -> Result<(), Error> {
        self.ended.cancelled().await;
        self.worker.error.lock().clone().map_or(Ok(()), Err)
    }

    /// Takes no more messages, and gives running handlers `grace` to finish. Then it cancels them,
    /// and releases their messages. The result is that of [`wait`](Self::wait).
    pub async fn stop(&self, grace: Duration) -> Result<(), Error> {
        self.worker.stop.cancel();
        if tokio::time::timeout(grace, self.ended.cancelled()).await.is_err() {
            self.worker.abort.cancel();
        }
        self.wait().await
    }

    /// Puts suspended messages back, as [`Listener::resume`](super::Listener::resume) does.
    pub async fn resume(&self) -> Result<usize, Error> {
        settle::resume(&self.worker.queue.source).await
    }

    fn start(worker: Arc<Worker>, work: impl Future<Output = ()> + Send + 'static) -> Self {
        let running = Self { worker: Arc::clone(&worker), ended: CancellationToken::new() };
        let ended = running.ended.clone().drop_guard();
        tokio::spawn(async move {
            // A task of its own, so that a panic in a user's ledger is reported.
            let mut task = tokio::spawn(work);
            let too_late = worker.abort.cancelled().then(|()| tokio::time::sleep(LAST_CALLS));
            tokio::select! {
                result = &mut task => {
                    result.unwrap_or_else(|panic| worker.fail(Error::Panicked(panic.to_string())));
                }
                () = too_late => task.abort(),
            }
            worker.queue.close().await;
            drop(ended);
        });
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.stop.cancel();
        self.worker.abort.cancel();
    }
}

pub(super) fn one_by_one<F>(
    worker: Arc<Worker>,
    intake: Intake,
    handler: impl Fn(Incoming) -> F + Send + Sync + 'static,
) -> Running
where
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    Running::start(Arc::clone(&worker), async move {
        let (worker, handler) = (&*worker, &handler);
        let messages = stream::unfold(Box::new(intake), |mut intake| async move {
            let delivery = worker.take(&mut intake).await?;
            Some(((delivery, worker.free_turn()), intake))
        });
        worker.feed(messages, |(delivery, turn)| worker.process(delivery, turn, handler)).await;
    })
}

pub(super) fn in_batches<F>(
    worker: Arc<Worker>,
    intake: Intake,
    size: usize,
    longest_wait: Duration,
    handler: impl Fn(Vec<Incoming>) -> F + Send + Sync + 'static,
) -> Running
where
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    Running::start(Arc::clone(&worker), async move {
        let (worker, handler) = (&*worker, &handler);
        let wait = longest_wait.min(worker.hold / 10);
        let batches = stream::unfold(Box::new((intake, None)), |mut state| async move {
            let batch = worker.take_batch(&mut state.0, &mut state.1, size, wait).await?;
            Some(((batch, worker.free_turn()), state))
        });
        worker.feed(batches, |(batch, turn)| worker.process_batch(batch, turn, handler)).await;
    })
}

impl Worker {
    async fn feed<T, F: Future<Output = ()>>(
        &self,
        work: impl Stream<Item = T>,
        process: impl FnMut(T) -> F,
    ) {
        let most = self.queue.source.remote().map(|_| self.settings.concurrency + ROOM + SETTLING);
        // Boxed, so that what was fetched ahead is released as soon as the listener stops.
        Box::pin(work.take_until(self.stop.cancelled())).for_each_concurrent(most, process).await;
    }

    #[inline]
    fn free_turn(&self) -> Turn {
        Arc::clone(&self.slots).try_acquire_owned().ok()
    }

    /// Waits for a free handler and then for a message. The handler is not kept meanwhile, as a
    /// retry may want it.
    #[inline]
    async fn take(&self, intake: &mut Intake) -> Option<Delivery> {
        if self.slots.available_permits() == 0 {
            drop(self.slots.acquire().await);
        }
        let taken = intake.for_handler(&self.notes, Duration::MAX, true, self.settings.ordered);
        taken.await.map_err(|error| self.fail(error)).ok()?
    }

    /// `suspect` keeps a message that has to be handled alone for the next call.
    async fn take_batch(
        &self,
        intake: &mut Intake,
        suspect: &mut Option<Delivery>,
        size: usize,
        wait: Duration,
    ) -> Option<Vec<Delivery>> {
        let is_suspect = |delivery: &Delivery| self.notes.get(delivery.id()).is_some();
        let first = match suspect.take() {
            Some(delivery) => delivery,
            None => self.take(intake).await?,
        };
        let (until, mut bytes, mut batch) = (Until::after(wait), first.size(), vec![first]);
        let size = if is_suspect(&batch[0]) { 1 } else { size };
        while batch.len() < size && bytes < BATCH_BYTES {
            // An error that lasts is met again by the next batch.
            match intake.for_handler(&self.notes, until.left(), false, false).await {
                Ok(Some(delivery)) if is_suspect(&delivery) => {
                    // In order, it goes back, or it would overtake this batch if that fails.
                    *suspect = Some(delivery).filter(|_| !self.settings.ordered);
                    break;
                }
                Ok(Some(delivery)) => {
                    bytes += delivery.size();
                    batch.push(delivery);
                }
                _ => break,
            }
        }
        Some(batch)
    }

    #[inline]
    async fn process<F>(&self, delivery: Delivery, mut turn: Turn, handler: impl Fn(Incoming) -> F)
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let held = std::slice::from_ref(&delivery);
        let verdict = self.judge(&delivery, held, &mut turn, handler).await;
        let _until_settled = turn.filter(|_| self.settings.ordered);
        self.settle(delivery, verdict).await;
    }

    async fn process_batch<F>(
        &self,
        mut batch: Vec<Delivery>,
        turn: Turn,
        handler: impl Fn(Vec<Incoming>) -> F,
    ) where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        if batch.len() == 1 {
            return self.process(batch.remove(0), turn, |message| handler(vec![message])).await;
        }
        let turn = match turn {
            Some(turn) => Some(turn),
            None => self.turn().await,
        };
        let (mut messages, mut ids) = (Vec::with_capacity(batch.len()), Vec::new());
        for delivery in &batch {
            let failures = match self.standing(delivery.id()).await {
                Some(Standing::Handled) => continue,
                Some(Standing::Failed(failures)) => failures,
                None => 0,
            };
            messages.push(Incoming::new(delivery, failures.saturating_add(1), &self.queue));
            ids.push(delivery.id());
        }
        let (queue, first, size) = (&self.queue.address, batch[0].id(), messages.len());
        let span = tracing::info_span!("handle_batch", %queue, id = %first, size);
        let result = match size {
            0 => Some(Ok(())),
            _ => self.run(&batch, Instant::now(), span, || handler(messages)).await,
        };
        match &result {
            Some(Ok(())) => {
                for id in ids {
                    self.record(id, Standing::Handled).await;
                }
            }
            Some(Err(failure)) => {
                let error = failure.for_log();
                tracing::warn!(%queue, size, ?error, "a batch failed; its messages come one by one");
                ids.into_iter().for_each(|id| self.notes.put(id, Note::default()));
            }
            None => {}
        }
        let done = matches!(result, Some(Ok(())));
        // A batch can be large, so the next waits for this one's acknowledgments.
        let settle = |one| self.settle(one, if done { Verdict::Done } else { Verdict::Later });
        futures_util::future::join_all(batch.into_iter().map(settle)).await;
        drop(turn);
    }
}
