//! One running trigger, and its part in one message.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use msmq_proto::{MessageId, ReceivedMessage};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::rule::Candidate;
use super::{Firing, Rule, Trigger};
use crate::listener::{Queue, Seen, Turn, Verdict, Worker};
use crate::{Delivery, Incoming};

#[derive(Debug)]
pub(super) struct Active {
    pub(super) name: Arc<str>,
    pub(super) receives: bool,
    pub(super) concurrency: usize,
    pub(super) worker: Worker,
    rules: Vec<Rule>,
    /// The messages in the queue that it has nothing more to do with.
    seen: Mutex<Seen>,
    serialized: bool,
    /// Ends with the job that was made last.
    last_job: Mutex<Option<oneshot::Receiver<()>>>,
    jobs: TaskTracker,
}

impl Active {
    pub(super) fn new(trigger: Trigger, rules: Vec<Rule>, queue: Arc<Queue>) -> Self {
        Self {
            name: trigger.name,
            receives: trigger.receives,
            concurrency: trigger.settings.concurrency,
            serialized: trigger.settings.ordered,
            worker: Worker::new(queue, trigger.settings),
            rules,
            seen: Mutex::default(),
            last_job: Mutex::default(),
            jobs: TaskTracker::new(),
        }
    }

    pub(super) fn wants(&self, id: MessageId) -> bool {
        self.seen.lock().is_new(id) && !self.is_stopped()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.worker.stop.is_cancelled()
    }

    pub(super) fn mark(&self, id: MessageId) {
        self.seen.lock().insert(id);
    }

    pub(super) fn marked(&self) -> Vec<MessageId> {
        self.seen.lock().ids().collect()
    }

    pub(super) fn prune(&self, pass: Instant) -> bool {
        self.seen.lock().prune(pass)
    }

    /// The work that a message makes for it, if any rule matches.
    pub(super) fn job(self: &Arc<Self>, message: &Candidate<'_>) -> Option<Job> {
        let rules: Arc<[Rule]> =
            self.rules.iter().filter(|rule| message.matches(rule)).cloned().collect();
        if rules.is_empty() {
            return None;
        }
        let (_ends, next_waits) = oneshot::channel();
        let ahead = self.last_job.lock().replace(next_waits).filter(|_| self.serialized);
        let (trigger, _counted) = (Arc::clone(self), self.jobs.token());
        Some(Job { trigger, rules, done: Arc::default(), ahead, _ends, _counted })
    }

    pub(super) async fn stop(&self, grace: Duration) {
        self.worker.stop.cancel();
        self.jobs.close();
        if tokio::time::timeout(grace, self.jobs.wait()).await.is_err() {
            self.worker.abort.cancel();
            // What is left belongs to other triggers of the same message, or is a call to a server.
            let _in_time = tokio::time::timeout(Duration::from_secs(1), self.jobs.wait()).await;
        }
        self.worker.queue.close().await;
    }
}

/// The rules of one trigger that match one message.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) trigger: Arc<Active>,
    rules: Arc<[Rule]>,
    /// How many of their actions have succeeded.
    done: Arc<AtomicUsize>,
    ahead: Option<oneshot::Receiver<()>>,
    _ends: oneshot::Sender<()>,
    _counted: TaskTrackerToken,
}

impl Job {
    /// Waits for the job ahead, if the trigger is serialized.
    pub(super) async fn wait_its_turn(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            self.trigger.worker.stop.run_until_cancelled(ahead).await;
        }
    }

    pub(super) async fn run(
        &self,
        message: &ReceivedMessage,
        held: &[Delivery],
        mut turn: Turn,
    ) -> Verdict {
        let actions = |message: Incoming| {
            let (trigger, rules) = (Arc::clone(&self.trigger.name), Arc::clone(&self.rules));
            let done = Arc::clone(&self.done);
            async move {
                while let Some(rule) = rules.get(done.load(Ordering::Relaxed)) {
                    let (message, trigger) = (message.clone(), Arc::clone(&trigger));
                    (rule.action)(Firing { message, trigger, rule: Arc::clone(&rule.name) })
                        .await?;
                    done.fetch_add(1, Ordering::Relaxed);
                }
                Ok(())
            }
        };
        self.trigger.worker.judge(message, held, &mut turn, actions).await
    }
}
