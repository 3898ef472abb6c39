//! Watching one queue for all its triggers, so that none takes a message from another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::join_all;
use msmq_proto::{MessageId, ReceivedMessage};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::active::{Active, Job};
use super::rule::Candidate;
use super::{All, Shared};
use crate::listener::{Queue, Scan, Verdict};
use crate::{By, Error};

/// How many messages may be under way beyond those that actions are running for: they wait for a
/// retry, or for a slower trigger.
const WAITING: usize = 256;
/// And how many bytes they may have in all.
const MOST_BYTES: usize = 64 * 1024 * 1024;
/// How often the ids of messages that have gone are forgotten, while the queue is quiet.
const TIDY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Watch {
    queue: Arc<Queue>,
    triggers: Mutex<Arc<[Arc<Active>]>>,
    /// The messages that are under way, and their size.
    busy: Mutex<(HashSet<MessageId>, usize)>,
    /// Set when the triggers change, as a new one starts at the front.
    rewind: AtomicBool,
    finished: Notify,
    ended: CancellationToken,
}

impl Watch {
    pub(super) fn start(queue: Arc<Queue>, all: &All, shared: &Arc<Shared>) -> Arc<Self> {
        let watch = Arc::new(Self {
            queue,
            triggers: Mutex::default(),
            busy: Mutex::default(),
            rewind: AtomicBool::new(false),
            finished: Notify::new(),
            ended: CancellationToken::new(),
        });
        watch.update(all);
        let (this, owned) = (Arc::clone(&watch), Arc::clone(shared));
        shared.tasks.spawn(async move {
            if let Some(Err(error)) = this.ended.run_until_cancelled(this.run(&owned)).await {
                this.triggers().iter().take(1).for_each(|first| first.worker.fail(error.clone()));
                this.fail(error, &owned);
            }
            this.queue.close().await;
        });
        watch
    }

    /// Picks its own from all the triggers, and ends if there are none.
    pub(super) fn update(&self, all: &All) {
        let ours = all.values().filter(|one| one.worker.queue.address == self.queue.address);
        *self.triggers.lock() = ours.filter(|one| !one.is_stopped()).cloned().collect();
        self.rewind.store(true, Ordering::SeqCst);
        if self.triggers().is_empty() {
            self.end();
        }
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    fn triggers(&self) -> Arc<[Arc<Active>]> {
        Arc::clone(&self.triggers.lock())
    }

    fn error(&self) -> Option<Error> {
        self.triggers().iter().find_map(|trigger| trigger.worker.error.lock().clone())
    }

    /// Stops all the queue's triggers, as those left could remove what the one has not seen.
    fn fail(&self, error: Error, shared: &Shared) {
        self.end();
        self.triggers().iter().for_each(|trigger| trigger.worker.stop.cancel());
        shared.error.lock().get_or_insert(error);
        shared.ended.cancel();
    }

    /// The triggers that have yet to deal with a message.
    fn wanting(&self, id: MessageId) -> Vec<Arc<Active>> {
        let triggers = self.triggers();
        let busy = self.busy.lock().0.contains(&id) || self.error().is_some();
        let stays = triggers.iter().any(|trigger| trigger.worker.passes_by(id));
        let wants = |one: &&Arc<Active>| one.wants(id) && !busy && !(one.receives && stays);
        triggers.iter().filter(wants).cloned().collect()
    }

    fn is_full(&self) -> bool {
        let running = self.triggers().iter().map(|trigger| trigger.concurrency).max();
        let (messages, bytes) = &*self.busy.lock();
        messages.len() >= running.unwrap_or(0) + WAITING || *bytes >= MOST_BYTES
    }

    async fn run(self: &Arc<Self>, shared: &Arc<Shared>) -> Result<(), Error> {
        let mut scan = Scan::new(self.queue.receiver(Duration::MAX).await?, true);
        loop {
            while self.is_full() {
                self.finished.notified().await;
            }
            if self.rewind.swap(false, Ordering::SeqCst) {
                scan.rewind();
            }
            match scan.next(TIDY, |message| !self.wanting(message.id()).is_empty()).await {
                Ok(Some(message)) if !self.rewind.load(Ordering::SeqCst) => {
                    self.dispatch(message, shared);
                }
                Err(error) if !error.is_transient() => return Err(error),
                _ => {}
            }
            if let Some(pass) = scan.completed()
                && self.triggers().iter().filter(|trigger| trigger.prune(pass)).count() > 0
            {
                shared.changed.notify_one();
            }
        }
    }

    fn dispatch(self: &Arc<Self>, message: ReceivedMessage, shared: &Arc<Shared>) {
        let (id, size, mut jobs) = (message.id(), message.size(), Vec::new());
        let candidate = Candidate::new(&message);
        for trigger in self.wanting(id) {
            match trigger.job(&candidate) {
                Some(job) => jobs.push(job),
                None => mark(&trigger, id, shared),
            }
        }
        if jobs.is_empty() {
            return;
        }
        let busy = &mut *self.busy.lock();
        busy.0.insert(id);
        busy.1 += size;
        let (this, owned) = (Arc::clone(self), Arc::clone(shared));
        shared.tasks.spawn(async move {
            let (receiving, peeking): (Vec<_>, Vec<_>) =
                jobs.into_iter().partition(|job| job.trigger.receives);
            // Those that peek go first, or a crash could take the message from them.
            let peeked = join_all(peeking.into_iter().map(|job| peek(job, &message, &owned))).await;
            if !peeked.contains(&false) {
                receive(receiving, &message).await;
            }
            if let Some(error) = this.error() {
                this.fail(error, &owned);
            }
            let busy = &mut *this.busy.lock();
            busy.0.remove(&id);
            busy.1 -= size;
            this.finished.notify_one();
        });
    }
}

fn mark(trigger: &Active, id: MessageId, shared: &Shared) {
    trigger.mark(id);
    if !trigger.receives {
        shared.changed.notify_one();
    }
}

/// Whether the trigger is done with the message.
async fn peek(mut job: Job, message: &ReceivedMessage, shared: &Shared) -> bool {
    job.wait_its_turn().await;
    let worker = &job.trigger.worker;
    match job.run(message, &[], None).await {
        Verdict::Done => {}
        Verdict::GiveUp(failure) => {
            worker.pass_over(message.id(), failure);
            if worker.error.lock().is_some() {
                return false;
            }
        }
        Verdict::Later => return false,
    }
    mark(&job.trigger, message.id(), shared);
    true
}

/// Runs the jobs under one hold on the message, and removes it if all succeed.
async fn receive(mut jobs: Vec<Job>, message: &ReceivedMessage) {
    for job in &mut jobs {
        job.wait_its_turn().await;
    }
    let Some((first, id)) = jobs.first().map(|job| &job.trigger.worker).zip(message.lookup_id())
    else {
        return;
    };
    // A message is held only once its actions can start, so that a replica can have it until then.
    let mut turn = first.stop.run_until_cancelled(first.turn()).await.flatten();
    while !jobs.iter().any(|job| job.trigger.is_stopped()) {
        let take = async {
            let receiver = first.queue.receiver(Duration::MAX).await?;
            receiver.receive_by(By::LookupId(id), Duration::MAX).await
        };
        let delivery = match first.stop.run_until_cancelled(take).await {
            Some(Ok(Some(delivery))) => delivery,
            Some(Err(error)) if !first.stop.is_cancelled() => return first.fail(error),
            // Somebody else has it. If it comes back, a later pass finds it.
            _ => return,
        };
        let (mut judge, mut verdict) = (first, Verdict::Done);
        for job in &jobs {
            match (job.run(message, std::slice::from_ref(&delivery), turn.take()).await, &verdict) {
                (Verdict::Later, _) => {
                    verdict = Verdict::Later;
                    break;
                }
                (given_up @ Verdict::GiveUp(_), Verdict::Done) => {
                    (judge, verdict) = (&job.trigger.worker, given_up);
                }
                _ => {}
            }
        }
        // The hold is renewed by taking the message again, and the jobs keep their turns.
        let again = matches!(verdict, Verdict::Later);
        judge.settle(delivery, verdict).await;
        if !again {
            return;
        }
    }
}
