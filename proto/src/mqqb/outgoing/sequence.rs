//! Numbering: message ids, and a destination's transactional sequence (MS-MQQB 3.1.1.5).

use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::mqqb::Due;
use crate::mqqb::packet::TransactionHeader;

/// The Transactional Ack Wait Timer starts at 30 s and grows (MS-MQQB 3.1.6.5, note 24).
const FIRST_RESEND: Duration = Duration::from_secs(30);
const LONGEST_RESEND: Duration = Duration::from_secs(300);
/// After a gap: long enough for an OrderAck, which takes 500 ms, to make the resend needless.
const RESEND_AFTER_GAP: Duration = Duration::from_secs(1);

/// What a queue manager counts across all its destinations.
#[derive(Debug, Clone, Copy)]
pub struct Counters {
    /// The last message's ticket. Its low 32 bits are the MessageID.
    pub ticket: u64,
    /// The last TxSequenceID.
    pub sequence: u64,
    /// The last transaction's id.
    pub transaction: u32,
}

impl Counters {
    /// An OrderAck names no sender, only a sequence. So that two processes behind one address
    /// cannot take each other's for their own, the ordinal starts at a number drawn from the GUID.
    pub fn new(guid: Uuid, unix: u32) -> Self {
        let ordinal = guid.as_u128() as u32 >> 2;
        Self { ticket: 0, sequence: u64::from(unix) << 32 | u64::from(ordinal), transaction: 0 }
    }

    /// MessageID 0 means "not assigned" (MS-MQQB 3.1.7.1.1), and so does ordinal 0.
    fn step(counter: &mut u64) -> u64 {
        *counter += if *counter as u32 == u32::MAX { 2 } else { 1 };
        *counter
    }

    /// The ticket for a new message.
    #[inline]
    pub fn next_ticket(&mut self) -> u64 {
        Self::step(&mut self.ticket)
    }
}

/// The last ticket up to `newest` whose MessageID is `number`.
pub fn ticket_of(number: u32, newest: u64) -> Option<u64> {
    newest.checked_sub((newest as u32).wrapping_sub(number).into()).filter(|ticket| *ticket != 0)
}

/// Numbers one destination's transactional messages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Numbering {
    /// The TxSequenceID.
    pub id: u64,
    /// The last number given.
    pub last: u32,
    /// The messages that are numbered and still ours to deliver.
    pub held: u64,
}

impl Numbering {
    /// A sequence must drain before its numbers run out.
    pub fn has_room(&self) -> bool {
        self.last < 1 << 31 || self.held == 0
    }

    /// Numbers a message, which is or is not the `first` and the `last` of its transaction. A new
    /// sequence starts only when the last is done with, as the server drops older ones.
    pub fn next(
        &mut self,
        (first, last): (bool, bool),
        counters: &mut Counters,
    ) -> TransactionHeader {
        if self.held == 0 {
            *self = Self { id: Counters::step(&mut counters.sequence), ..Self::default() };
        }
        if first {
            counters.transaction = (counters.transaction + 1) & TransactionHeader::TRANSACTION_BITS;
        }
        self.held += 1;
        self.last += 1;
        TransactionHeader {
            sequence: self.id,
            number: self.last,
            transaction: counters.transaction,
            first,
            last,
            ..TransactionHeader::default()
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Sequence {
    pub(super) numbers: Numbering,
    /// The highest number that was order-acked since the connection opened.
    pub(super) acked: u32,
    /// A transaction that has partly been transmitted.
    pub(super) open_transaction: Option<u32>,
    resend_at: Option<Instant>,
    resend_after: Duration,
}

impl Sequence {
    pub(super) fn next(
        &mut self,
        place: (bool, bool),
        counters: &mut Counters,
    ) -> TransactionHeader {
        let header = { self.numbers }.next(place, counters);
        self.restore(&header);
        header
    }

    /// Takes on a message that has its number.
    pub(super) fn restore(&mut self, header: &TransactionHeader) {
        if header.sequence != self.numbers.id {
            *self = Self::default();
        }
        self.numbers =
            Numbering { id: header.sequence, last: header.number, held: self.numbers.held + 1 };
    }

    pub(super) fn restart(&mut self) {
        (self.acked, self.resend_at) = (0, None);
    }

    pub(super) fn transmitted(&mut self, header: &TransactionHeader, now: Instant) {
        self.open_transaction = (!header.last).then_some(header.transaction);
        self.resend_at.get_or_insert(now + self.resend_after.max(FIRST_RESEND));
    }

    pub(super) fn order_acked(&mut self, number: u32, now: Instant) {
        self.numbers.held -= 1;
        self.acked = number;
        self.resend_after = Duration::ZERO;
        // A resend that a gap has brought forward stays.
        if self.resend_at.is_none_or(|time| time > now + RESEND_AFTER_GAP) {
            self.resend_at = Some(now + FIRST_RESEND);
        }
    }

    pub(super) fn dropped(&mut self) {
        self.numbers.held -= 1;
    }

    /// The server may be dropping every message behind one that it did not accept, until they come
    /// again with the gap bridged (MS-MQQB 3.1.7.1.3).
    pub(super) fn suspect_gap(&mut self, now: Instant) {
        self.resend_at = self.resend_at.map(|time| time.min(now + RESEND_AFTER_GAP));
    }

    pub(super) fn poll_resend(&mut self, now: Instant, due: &mut Due) -> bool {
        let resend =
            self.numbers.held > 0 && self.resend_at.is_some_and(|time| due.passed(time, now));
        if resend {
            self.resend_at = None;
            self.resend_after = (2 * self.resend_after).clamp(FIRST_RESEND, LONGEST_RESEND);
        }
        resend
    }
}
