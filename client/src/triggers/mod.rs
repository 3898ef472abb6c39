//! Triggers: rules that run on the messages of a server's queues, as in the MSMQ Triggers service.
//!
//! ```
//! use msmq::triggers::{Condition, Rule, Trigger, Triggers};
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = msmq_mock_server::MockServer::builder().queue("orders").start().await?;
//! # let client = msmq::Client::new(server.url())?;
//! # server.put("orders", msmq::Message::new("two boxes").label("rush"))?;
//!
//! let page = Rule::new("page", |firing| async move {
//!     println!("{} is urgent", firing.id());
//!     Ok(())
//! });
//! let triggers = Triggers::new(&client);
//! triggers.define(page.when(Condition::LabelContains("rush".into())));
//! triggers.add([Trigger::new("urgent", "orders").receive().rule("page")]).await?;
//! # server.wait_until_empty("orders").await?;
//! triggers.stop(std::time::Duration::from_secs(10)).await?;
//! # Ok(()) }
//! ```

mod active;
mod rule;
mod state;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use msmq_proto::Address;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::listener::{MOST_AT_ONCE, Queue, Settings};
use crate::{Client, Error, Policy, Source};
use active::Active;
use state::{Ids, StateFile};
use watch::Watch;

pub use rule::{Comparison, Condition, Firing, Rule};

/// Rules attached to a queue. By default it peeks, runs the actions for up to 8 messages at once,
/// gives those of one message a minute, and has the default [`Policy`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Trigger {
    name: Arc<str>,
    queue: String,
    rules: Vec<String>,
    receives: bool,
    settings: Settings,
    hold_time: Option<Duration>,
}

impl Trigger {
    /// A trigger with no rules. The queue is named as for [`Client::receiver`].
    pub fn new(name: &str, queue: impl ToString) -> Self {
        let timeout = Some(Duration::from_mins(1));
        Self {
            name: name.into(),
            queue: queue.to_string(),
            rules: Vec::new(),
            receives: false,
            settings: Settings { concurrency: 8, timeout, ..Settings::default() },
            hold_time: None,
        }
    }

    /// Adds a rule by its name. The actions of all that match run in this order, and a retry starts
    /// at the one that failed.
    pub fn rule(mut self, name: impl Into<String>) -> Self {
        self.rules.push(name.into());
        self
    }

    /// Removes a message that a rule matches, once every trigger of the queue is done with it and
    /// the actions of all that receive have succeeded. One that no rule matches stays.
    pub fn receive(self) -> Self {
        Self { receives: true, ..self }
    }

    /// Takes messages strictly one at a time, retries included.
    pub fn serialized(mut self) -> Self {
        self.settings.ordered = true;
        self
    }

    /// For how many messages actions run at once, unless it is serialized.
    pub fn concurrency(mut self, messages: usize) -> Self {
        self.settings.concurrency = messages.clamp(1, MOST_AT_ONCE);
        self
    }

    /// How long one attempt at a message's actions may take.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// What happens when an action fails. A trigger that peeks moves nothing: it stops if the
    /// policy says so, and otherwise [leaves](crate::Event::Left) the message.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.settings.policy = policy;
        self
    }

    /// As [`OpenReceiver::hold_time`](crate::OpenReceiver::hold_time).
    pub fn hold_time(self, time: Duration) -> Self {
        Self { hold_time: Some(time), ..self }
    }

    fn source(&self, client: &Client) -> Source {
        let open = client.receiver(&self.queue);
        let open = self.hold_time.into_iter().fold(open, crate::OpenReceiver::hold_time);
        if self.receives { open.into() } else { open.peek_only().into() }
    }
}

/// Running triggers. Dropping it stops them with no grace period.
#[derive(Debug)]
#[must_use = "dropping it stops the triggers"]
pub struct Triggers {
    client: Client,
    rules: Mutex<BTreeMap<Arc<str>, Rule>>,
    /// By queue. Locked for the whole of each change.
    watches: tokio::sync::Mutex<Vec<(Address, Arc<Watch>)>>,
    shared: Arc<Shared>,
    _saver: Option<AbortOnDropHandle<()>>,
}

/// The running triggers, by name.
type All = BTreeMap<Arc<str>, Arc<Active>>;

#[derive(Debug, Default)]
struct Shared {
    active: Mutex<All>,
    /// What the peeking triggers that are not running had dealt with.
    dormant: Mutex<Ids>,
    /// Locked from reading the ids until they are written, so that no write undoes a later one.
    file: Mutex<Option<StateFile>>,
    changed: Notify,
    /// The first error that stopped a queue's triggers.
    error: Mutex<Option<Error>>,
    ended: CancellationToken,
    tasks: TaskTracker,
}

impl Triggers {
    /// No triggers yet. Those that peek will fire for every message that is in their queue.
    pub fn new(client: &Client) -> Self {
        Self::start(client, Shared::default())
    }

    /// As [`new`](Self::new), with a file that keeps a trigger that peeks from firing again for a
    /// message after a restart. After a crash, it may still do so for the last few.
    pub fn with_state_file(client: &Client, path: impl Into<PathBuf>) -> Result<Self, Error> {
        let (file, ids) = StateFile::open(path.into())?;
        let (file, dormant) = (Mutex::new(Some(file)), Mutex::new(ids));
        Ok(Self::start(client, Shared { file, dormant, ..Shared::default() }))
    }

    fn start(client: &Client, shared: Shared) -> Self {
        let (shared, runtime) = (Arc::new(shared), client.0.node.runtime());
        let saves = shared.file.lock().is_some();
        let saver = saves.then(|| runtime.spawn(Arc::clone(&shared).keep_saving()));
        Self {
            client: client.clone(),
            rules: Mutex::default(),
            watches: tokio::sync::Mutex::default(),
            shared,
            _saver: saver.map(AbortOnDropHandle::new),
        }
    }

    /// Makes a rule known by its name, for the triggers that are added from now on.
    pub fn define(&self, rule: Rule) {
        self.rules.lock().insert(Arc::clone(&rule.name), rule);
    }

    /// Starts triggers: all of them at the same moment, or after an error none. A missing queue is
    /// an error, and a server that is down is not.
    pub async fn add(&self, triggers: impl IntoIterator<Item = Trigger>) -> Result<(), Error> {
        let mut watches = self.watches.lock().await;
        watches.retain(|(_, watch)| !watch.has_ended());
        let (mut ready, mut new_queues) = (Vec::<Active>::new(), Vec::<Arc<Queue>>::new());
        for trigger in triggers {
            let name = &trigger.name;
            if name.is_empty()
                || self.shared.active.lock().contains_key(name)
                || ready.iter().any(|other| other.name == *name)
            {
                return Err(Error::Settings(format!(
                    "the trigger {name:?} needs a name of its own"
                )));
            }
            let find = |rule: &String| {
                let unknown = || format!("the trigger {name:?} names the unknown rule {rule:?}");
                self.rules.lock().get(&**rule).cloned().ok_or_else(|| Error::Settings(unknown()))
            };
            let rules = trigger.rules.iter().map(find).collect::<Result<_, _>>()?;
            let source = trigger.source(&self.client);
            if trigger.receives {
                trigger.settings.policy.check(&source)?;
            }
            let queue = Queue::start(source.clone()).await?;
            if !watches.iter().any(|(address, _)| *address == queue.address)
                && !new_queues.iter().any(|other| other.address == queue.address)
            {
                new_queues.push(Queue::start(source.map(crate::OpenReceiver::peek_only)).await?);
            }
            ready.push(Active::new(trigger, rules, queue));
        }

        let mut active = self.shared.active.lock();
        for trigger in ready {
            let ids = self.shared.dormant.lock().remove(&*trigger.name).unwrap_or_default();
            ids.into_iter().filter(|_| !trigger.receives).for_each(|id| trigger.mark(id));
            active.insert(Arc::clone(&trigger.name), Arc::new(trigger));
        }
        watches.iter().for_each(|(_, watch)| watch.update(&active));
        for queue in new_queues {
            watches.push((queue.address.clone(), Watch::start(queue, &active, &self.shared)));
        }
        Ok(())
    }

    /// Stops one trigger, giving its running actions `grace` to finish. False if there is none.
    pub async fn remove(&self, name: &str, grace: Duration) -> bool {
        let mut watches = self.watches.lock().await;
        let Some(trigger) = self.shared.active.lock().get(name).cloned() else { return false };
        trigger.stop(grace).await;
        let mut active = self.shared.active.lock();
        active.remove(name);
        if !trigger.receives {
            self.shared.dormant.lock().insert(name.to_owned(), trigger.marked());
        }
        watches.iter().for_each(|(_, watch)| watch.update(&active));
        watches.retain(|(_, watch)| !watch.has_ended());
        true
    }

    /// Waits until a queue's triggers stop by themselves: by
    /// the policy [`Then::Stop`](crate::Then::Stop), or an error that does not pass. Those of other
    /// queues go on. It is cancel-safe.
    pub async fn wait(&self) -> Result<(), Error> {
        self.shared.ended.cancelled().await;
        self.shared.error.lock().clone().map_or(Ok(()), Err)
    }

    /// Stops every trigger, giving running actions `grace` to finish, and writes the state file for
    /// the last time. The result is that of [`wait`](Self::wait).
    pub async fn stop(self, grace: Duration) -> Result<(), Error> {
        let active: Vec<_> = self.shared.active.lock().values().cloned().collect();
        self.watches.lock().await.drain(..).for_each(|(_, watch)| watch.end());
        join_all(active.iter().map(|trigger| trigger.stop(grace))).await;
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.save(true).await?;
        self.shared.error.lock().clone().map_or(Ok(()), Err)
    }
}

impl Drop for Triggers {
    fn drop(&mut self) {
        self.watches.get_mut().iter().for_each(|(_, watch)| watch.end());
        for trigger in self.shared.active.lock().values() {
            trigger.worker.stop.cancel();
            trigger.worker.abort.cancel();
        }
        *self.shared.file.lock() = None;
    }
}

impl Shared {
    /// Writes each change at once, but spends at most a tenth of the time writing.
    async fn keep_saving(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            let started = Instant::now();
            if let Err(error) = self.save(false).await {
                tracing::error!(%error, "a restart may fire triggers again");
                self.changed.notify_one();
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
            tokio::time::sleep(9 * started.elapsed()).await;
        }
    }

    async fn save(self: &Arc<Self>, last: bool) -> Result<(), Error> {
        let shared = Arc::clone(self);
        let save = move || {
            let mut file = shared.file.lock();
            let saved = file.as_ref().map_or(Ok(()), |file| file.write(&shared.ids()));
            file.take_if(|_| last);
            saved
        };
        tokio::task::spawn_blocking(save).await.unwrap_or(Err(Error::Closed))
    }

    fn ids(&self) -> Ids {
        let active = self.active.lock();
        let mut ids = self.dormant.lock().clone();
        let peeking = active.values().filter(|trigger| !trigger.receives);
        ids.extend(peeking.map(|trigger| (trigger.name.to_string(), trigger.marked())));
        ids
    }
}
