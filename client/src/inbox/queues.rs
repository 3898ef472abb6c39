//! The local queues in memory, and their budgets.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use msmq_proto::mqqb::{Admitted, Discard, Pressure};
use msmq_proto::{Address, AddressKind, Computer, Mode, QueuePath, ReceivedMessage};

use crate::Error;
use crate::host::Signal;

/// What a message costs at least: a small one can keep a few others' bytes alive.
const LEAST_COST: usize = 4096;

#[derive(Debug)]
pub(crate) struct Queues {
    /// By a number that is never reused.
    queues: HashMap<usize, Queue>,
    by_path: HashMap<Arc<str>, usize>,
    created: usize,
    budget: usize,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    transactional: bool,
    /// In order of arrival.
    pub(super) ready: VecDeque<Item>,
    arrivals: u64,
    /// The cost of the messages that are ready or lent.
    used: usize,
    pub(super) arrived: Signal,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) message: ReceivedMessage,
    pub(crate) place: u64,
    pub(crate) peer: IpAddr,
}

impl Queues {
    pub(crate) fn new(budget: usize) -> Self {
        Self { queues: HashMap::default(), by_path: HashMap::default(), created: 0, budget }
    }

    /// Creates the queue if need be.
    pub(crate) fn open(
        &mut self,
        name: &str,
        transactional: bool,
    ) -> Result<(usize, QueuePath), Error> {
        let address = Address::parse_on(name, &Computer::Os(".".to_owned()))?;
        address.check_supported()?;
        let (AddressKind::Direct { queue: path, .. }, Some(folded), false) =
            (address.kind(), address.folded_path(), address.is_read_only())
        else {
            return Err(Error::ReadOnly(address));
        };
        let id = *self.by_path.entry(folded.into()).or_insert_with(|| {
            self.created += 1;
            self.created
        });
        let queue =
            self.queues.entry(id).or_insert_with(|| Queue { transactional, ..Queue::default() });
        if queue.transactional != transactional {
            return Err(Error::InboxKind(path.to_string()));
        }
        Ok((id, path.clone()))
    }

    pub(super) fn delete(&mut self, id: usize) -> Option<Queue> {
        self.by_path.retain(|_, queue| *queue != id);
        self.queues.remove(&id)
    }

    pub(crate) fn none_yet(&self) -> bool {
        self.created == 0
    }

    #[inline]
    pub(crate) fn find(&self, path: &str) -> Option<(usize, bool)> {
        let id = *self.by_path.get(path)?;
        Some((id, self.queues.get(&id)?.transactional))
    }

    #[inline]
    pub(super) fn get(&mut self, id: usize) -> Option<&mut Queue> {
        self.queues.get_mut(&id)
    }

    #[inline]
    pub(crate) fn pressure(&self, id: usize) -> Pressure {
        level(self.queues.get(&id).map_or(0, |queue| queue.used), self.budget)
    }

    #[inline]
    pub(crate) fn admit(&mut self, id: usize, message: ReceivedMessage, peer: IpAddr) -> Admitted {
        let Some(queue) = self.get(id) else {
            return Admitted::Discard(message, Discard::NoSuchQueue);
        };
        queue.used += cost(&message);
        queue.arrivals += 1;
        queue.ready.push_back(Item { message, place: queue.arrivals, peer });
        queue.arrived.raise();
        Admitted::Unsettled
    }

    /// Takes a message off its queue's budget, and says whether that eased the pressure.
    #[inline]
    pub(super) fn refund(&mut self, id: usize, message: &ReceivedMessage) -> bool {
        let budget = self.budget;
        self.get(id).is_some_and(|queue| {
            let before = level(queue.used, budget);
            queue.used -= cost(message);
            level(queue.used, budget) != before
        })
    }

    /// Wakes every consumer, and owns up to what only this process had.
    pub(crate) fn close(&mut self) {
        for queue in self.queues.values_mut() {
            let ready = std::mem::take(&mut queue.ready);
            let lost = ready.iter().filter(|item| item.message.mode() == Mode::Express).count();
            if lost > 0 {
                tracing::warn!(
                    lost,
                    "closed an inbox with express messages, which their senders no longer have"
                );
            }
            queue.arrived.raise();
        }
    }
}

/// For the store, which names an inbox by its path in lower case.
#[cfg(feature = "store")]
impl Queues {
    pub(crate) fn level(&self, used: usize) -> Pressure {
        level(used, self.budget)
    }

    pub(crate) fn path(&self, id: usize) -> Option<Arc<str>> {
        self.by_path.iter().find(|(_, queue)| **queue == id).map(|(path, _)| Arc::clone(path))
    }

    /// Every inbox, in order, and whether it is transactional.
    pub(crate) fn all(&self) -> Vec<(String, bool)> {
        let mut all: Vec<_> = self
            .by_path
            .keys()
            .filter_map(|path| Some((path.to_string(), self.find(path)?.1)))
            .collect();
        all.sort();
        all
    }

    /// What is left of an inbox's budget.
    pub(crate) fn room(&self, path: &str) -> usize {
        let queue = self.by_path.get(path).and_then(|id| self.queues.get(id));
        queue.map_or(0, |queue| self.budget.saturating_sub(queue.used))
    }

    pub(crate) fn is_empty(&self, path: &str) -> bool {
        self.room(path) == self.budget
    }

    /// Adds messages from the disk.
    pub(crate) fn restore(&mut self, path: &str, items: Vec<Item>) {
        let queue = self.by_path.get(path).and_then(|id| self.queues.get_mut(id));
        if let Some(queue) = queue.filter(|_| !items.is_empty()) {
            queue.used += items.iter().map(|item| cost(&item.message)).sum::<usize>();
            queue.ready.extend(items);
            queue.arrived.raise();
        }
    }
}

pub(crate) fn cost(message: &ReceivedMessage) -> usize {
    message.size().max(LEAST_COST)
}

fn level(used: usize, budget: usize) -> Pressure {
    match used {
        _ if used < budget => Pressure::None,
        _ if used / 2 < budget => Pressure::High,
        _ => Pressure::Full,
    }
}
