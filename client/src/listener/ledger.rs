//! Attempt counts and handled ids, which the server does not keep for us.

use std::fmt;
use std::future::ready;
use std::hash::Hash;
use std::pin::Pin;

use foldhash::HashMap;
use msmq_proto::{Address, MessageId};
use parking_lot::Mutex;

use super::Failure;

/// What a [`Ledger`]'s methods return: `Box::pin(async move { … })`.
pub type LedgerResult<'a, T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send + 'a>>;

/// What is known of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Its handlers have failed this often; zero for a message that is not known.
    Failed(u32),
    /// A handler has succeeded. If it comes again, it is acknowledged without being handled.
    Handled,
}

/// Where a listener keeps attempt counts and handled ids. Put it in a database, and replicas share
/// them and they outlast a restart. The default is in memory, and keeps the last 32,768 at least.
///
/// If a call fails, that is logged and the listener goes on by its own count.
pub trait Ledger: Send + Sync {
    /// What has been recorded of a message.
    fn standing<'a>(&'a self, queue: &'a Address, id: MessageId) -> LedgerResult<'a, Standing>;

    /// Records a message's standing. Only the listener that holds a message does so, so there is no
    /// race to guard against. `Failed(0)` starts it afresh, and may delete the record. Old records
    /// are the ledger's own to expire.
    fn record<'a>(
        &'a self,
        queue: &'a Address,
        id: MessageId,
        standing: Standing,
    ) -> LedgerResult<'a, ()>;
}

impl fmt::Debug for dyn Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ledger")
    }
}

/// One listener's own, and so of one queue. A flood of successes pushes out no count.
#[derive(Default)]
pub(super) struct MemoryLedger(Mutex<(Recent<MessageId, u32>, Recent<MessageId, ()>)>);

impl Ledger for MemoryLedger {
    fn standing<'a>(&'a self, _queue: &'a Address, id: MessageId) -> LedgerResult<'a, Standing> {
        let (failures, handled) = &*self.0.lock();
        Box::pin(ready(Ok(match handled.get(&id) {
            Some(()) => Standing::Handled,
            None => Standing::Failed(failures.get(&id).copied().unwrap_or(0)),
        })))
    }

    fn record<'a>(&'a self, _: &'a Address, id: MessageId, new: Standing) -> LedgerResult<'a, ()> {
        let (failures, handled) = &mut *self.0.lock();
        match new {
            Standing::Handled => handled.insert(id, ()),
            Standing::Failed(0) => failures.remove(&id),
            Standing::Failed(count) => failures.insert(id, count),
        }
        Box::pin(ready(Ok(())))
    }
}

/// A table that forgets its older half when it is full.
#[derive(Debug)]
pub(super) struct Recent<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default() }
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    const HALF: usize = 32 * 1024;

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= Self::HALF {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: &K) {
        self.newer.remove(key);
        self.older.remove(key);
    }
}
