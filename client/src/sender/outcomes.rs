//! Gets each send's outcome to whoever waits for it, and keeps the failures that nobody does.

use std::collections::VecDeque;
use std::task::Waker;

use foldhash::HashMap;
use msmq_proto::mqqb::Outcome;
use msmq_proto::{Address, MessageId};
use uuid::Uuid;

use super::{SendError, Unsettled};

/// Past either, the oldest unclaimed failure is forgotten. Both are twice an outgoing queue's.
const MOST_UNCLAIMED: usize = 16_384;
const MOST_UNCLAIMED_BYTES: usize = 128 * 1024 * 1024;

/// A success leaves no record: it is a ticket that is no longer pending and has no failure here.
#[derive(Debug, Default)]
pub(crate) struct Outcomes {
    source: Uuid,
    pub(super) wakers: HashMap<u64, Waker>,
    /// The failures that a `Pending` has yet to collect.
    failures: HashMap<u64, SendError>,
    unclaimed: VecDeque<SendError>,
    unclaimed_bytes: usize,
    forgotten: HashMap<Address, usize>,
    /// While set, every failure is copied here.
    pub(super) withdrawn: Option<Vec<SendError>>,
}

impl Outcomes {
    pub(crate) fn new(source: Uuid) -> Self {
        Self { source, ..Self::default() }
    }

    #[inline]
    pub(crate) fn record(&mut self, Outcome { ticket, watched, failed }: Outcome) {
        if let Some(failed) = failed {
            let error =
                SendError::of(MessageId { source: self.source, number: ticket as u32 }, *failed);
            if watched {
                self.failures.insert(ticket, error.clone());
            }
            match &mut self.withdrawn {
                Some(withdrawn) => withdrawn.push(error),
                None if watched => {}
                None => self.leave(error),
            }
        }
        if !self.wakers.is_empty() {
            self.wakers.remove(&ticket).into_iter().for_each(Waker::wake);
        }
    }

    #[inline]
    pub(super) fn claim(&mut self, ticket: u64) -> Option<SendError> {
        if self.failures.is_empty() { None } else { self.failures.remove(&ticket) }
    }

    /// Notes that nobody waits for `ticket` any more.
    #[inline]
    pub(super) fn abandon(&mut self, ticket: u64) {
        if !self.wakers.is_empty() {
            self.wakers.remove(&ticket);
        }
        if let Some(error) = self.claim(ticket) {
            self.leave(error);
        }
    }

    /// Keeps a failure for the next flush or close.
    pub(super) fn leave(&mut self, error: SendError) {
        let id = error.id().map(tracing::field::display);
        tracing::warn!(id, %error, "a send failed with nobody waiting for it");
        self.unclaimed_bytes += size(&error);
        self.unclaimed.push_back(error);
        while (self.unclaimed.len() > MOST_UNCLAIMED || self.unclaimed_bytes > MOST_UNCLAIMED_BYTES)
            && let Some(oldest) = self.unclaimed.pop_front()
        {
            self.unclaimed_bytes -= size(&oldest);
            *self.forgotten.entry(oldest.destination().clone()).or_default() += 1;
        }
    }

    /// Takes the unclaimed failures of the destinations that are `wanted`.
    pub(super) fn collect(&mut self, wanted: impl Fn(&Address) -> bool) -> Unsettled {
        let (failed, others): (Vec<_>, Vec<_>) =
            self.unclaimed.drain(..).partition(|error| wanted(error.destination()));
        self.unclaimed_bytes = others.iter().map(size).sum();
        self.unclaimed = others.into();
        let forgotten = self.forgotten.extract_if(|to, _| wanted(to)).map(|(_, count)| count).sum();
        Unsettled { failed, forgotten, waiting: 0 }
    }
}

fn size(error: &SendError) -> usize {
    error
        .messages()
        .iter()
        .map(|message| message.body.bytes().len() + message.extension.len())
        .sum()
}
