//! An outgoing queue: the messages for one destination, kept and resent until the server has them
//! (MS-MQQB 3.1.7.1), and confirmed by a reach-queue acknowledgment (3.1.5.8.10).

mod entries;
mod sequence;
mod settle;
mod stored;
mod transmit;

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::packet::{QueueRef, TransactionHeader};
use super::probe::Probe;
use super::{ConnectionError, Due};
use crate::{Address, InvalidMessage, Message, MessageId, Mode};
use entries::{Entries, Entry};
use sequence::Sequence;

pub use sequence::{Counters, Numbering, ticket_of};
pub use stored::{Kept, Progress};
pub(super) use transmit::Link;

/// The queue of ours to which confirmations are addressed.
pub(super) const CONFIRMATIONS: &str = r"\private$\msmq-confirmations";
/// Stands in for that queue's name while sizes are checked: it has the longest IPv6 address.
const LONGEST_CONFIRMATIONS: QueueRef<'_> =
    QueueRef::Direct(&[0; 2 * ("TCP:".len() + 39 + CONFIRMATIONS.len())]);

/// Past either, an outgoing queue pushes back.
const MOST_MESSAGES: usize = 8192;
const MOST_BYTES: usize = 64 * 1024 * 1024;

/// What a successful send means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Confirm {
    /// The server has said that the message is in its queue.
    #[default]
    Queued,
    /// The server has taken the message over. It may have dropped it, without a word, if the queue
    /// is missing, denies the sender or is of the wrong kind.
    Transferred,
}

/// The terms on which a message is submitted.
#[derive(Debug, Clone, Copy)]
pub struct Submission {
    /// What counts as success.
    pub confirm: Confirm,
    /// When it was submitted: its lifetimes start here.
    pub at: Instant,
    /// When its send fails for lack of an answer.
    pub deadline: Option<Instant>,
}

/// The state of an outgoing queue.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Backlog {
    /// The messages that are not yet both confirmed and stored.
    pub messages: usize,
    /// Their size.
    pub bytes: usize,
    /// Whether a session with the server is open.
    pub connected: bool,
    /// Why a connection last failed, even if there is a new one.
    pub last_error: Option<ConnectionError>,
}

#[derive(Debug)]
pub(super) struct Outgoing {
    /// The queue manager that the messages are from.
    pub(super) source: Uuid,
    pub(super) destination: Address,
    /// The ticket of the last message that was added.
    newest: u64,
    /// For a store's messages: how long a confirmation may take once the server has the message.
    patience: Option<Duration>,
    /// No later ticket may be transmitted; and the one that last had to wait for that.
    permitted: u64,
    held_back: Option<u64>,
    entries: Entries,
    probe: Probe,
    sequence: Sequence,
    /// The earliest deadline or expiry, or a time before that.
    pub(super) next_check: Due,
    connected: bool,
    last_error: Option<(ConnectionError, Instant)>,
    label: Vec<u8>,
}

impl Outgoing {
    pub(super) fn new(source: Uuid, destination: Address) -> Self {
        Self {
            source,
            destination,
            newest: 0,
            patience: None,
            permitted: u64::MAX,
            held_back: None,
            entries: Entries::default(),
            probe: Probe::default(),
            sequence: Sequence::default(),
            next_check: Due::default(),
            connected: false,
            last_error: None,
            label: Vec::new(),
        }
    }

    /// The size of `message` on its way to `destination`, if it can be sent at all.
    #[inline]
    pub(super) fn check(
        destination: &Address,
        message: &Message,
        confirm: Confirm,
    ) -> Result<usize, InvalidMessage> {
        let confirm_to = (confirm == Confirm::Queued).then_some(LONGEST_CONFIRMATIONS);
        let queue = match QueueRef::of(destination) {
            QueueRef::Private(_, number) => QueueRef::AtDestination(number),
            queue => queue,
        };
        message.check(queue, confirm_to)
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.entries.len() < MOST_MESSAGES
            && self.entries.bytes() < MOST_BYTES
            && self.sequence.numbers.has_room()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    /// Whether a message that has been transmitted is still held.
    pub(super) fn awaits_answers(&self) -> bool {
        self.entries.front().is_some_and(|entry| entry.transmitted)
    }

    pub(super) fn oldest(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.ticket)
    }

    pub(super) fn backlog(&self) -> Backlog {
        Backlog {
            messages: self.entries.len(),
            bytes: self.entries.bytes(),
            connected: self.connected,
            last_error: self.last_error.as_ref().map(|(error, _)| error.clone()),
        }
    }

    /// Adds a checked message. `place` is whether it is its transaction's first and last.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        message: Message,
        size: usize,
        place: (bool, bool),
        terms: &Submission,
        counters: &mut Counters,
    ) -> u64 {
        let ticket = counters.next_ticket();
        self.newest = ticket;
        let transaction: Option<TransactionHeader> =
            (message.mode == Mode::Transactional).then(|| self.sequence.next(place, counters));
        let limited = message.time_to_reach_queue.or(message.time_to_be_received).is_some();
        let lifetime = || Duration::from_secs(message.seconds_to_reach_queue().max(1).into());
        let expires = limited.then(|| terms.at.checked_add(lifetime())).flatten();
        terms.deadline.into_iter().chain(expires).for_each(|time| self.next_check.by(time));
        self.entries.push(Entry {
            ticket,
            message: Some(message),
            size,
            terms: *terms,
            expires,
            transaction,
            sent_time: None,
            transmitted: false,
            in_flight: false,
            resent: false,
            transferred: false,
            reported: false,
            watched: true,
        });
        ticket
    }

    /// The ticket that a message with this id would have here.
    #[inline]
    fn ticket_of(&self, id: MessageId) -> Option<u64> {
        ticket_of(id.number, self.newest).filter(|_| id.source == self.source)
    }

    /// Whether the message's outcome is still to come.
    #[inline]
    pub(super) fn is_pending(&mut self, ticket: u64) -> bool {
        self.entries.find(ticket).is_some_and(|index| !self.entries[index].reported)
    }

    pub(super) fn unwatch(&mut self, ticket: u64) {
        if let Some(index) = self.entries.find(ticket) {
            self.entries[index].watched = false;
        }
    }

    /// Forgets the express messages without an outcome, and says whether there were any.
    pub(super) fn lose_express(&mut self) -> bool {
        let before = self.entries.len();
        for index in 0..self.entries.end() {
            if self.entries[index].message.as_ref().is_some_and(|m| m.mode == Mode::Express) {
                self.entries.remove(index);
            }
        }
        self.entries.len() < before
    }

    /// A session has opened: everything that the server lacks goes again, with the same ids.
    pub(super) fn connected(&mut self) {
        self.connected = true;
        self.sequence.restart();
    }

    pub(super) fn disconnected(&mut self, error: Option<ConnectionError>, now: Instant) {
        if std::mem::take(&mut self.connected) {
            self.entries.rewind(|_| true);
            self.next_check.by(now);
        }
        self.last_error = error.map(|error| (error, now)).or(self.last_error.take());
    }
}
