//! The receiving half of a session: what has been read and stored, and when to say so
//! (MS-MQQB 3.1.5.8.2, 3.1.5.8.7, 3.1.6.4).

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Due;
use super::packet::SessionHeader;
use crate::MessageId;

const BITMAP: usize = u32::BITS as usize;

/// When received messages are acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AckTiming {
    /// As soon as there is something to say.
    #[default]
    Prompt,
    /// As late as the specification allows: after 10 s for express messages, and after 0.5 s for
    /// recoverable and transactional ones, if the sender asked for the shortest timeouts.
    Slow,
}

/// When a recoverable message may be reported stored.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stored {
    Now,
    /// Once the message with this id is settled.
    WhenSettled(MessageId),
    Never,
}

#[derive(Debug)]
pub(super) struct Receipts {
    timing: AckTiming,
    pub(super) received: u64,
    reported_read: u64,
    received_recoverable: u64,
    /// The newest recoverable messages, not yet reported, each with its value of `received`.
    unreported: VecDeque<(u64, Stored)>,
    /// The Session Ack Send Timer (MS-MQQB 3.1.2.5), under slow timing.
    timer: Option<Instant>,
    last_report: Instant,
    pub(super) ack_timeout: Duration,
    pub(super) stored_timeout: Duration,
}

impl Receipts {
    pub(super) fn new(timing: AckTiming, now: Instant) -> Self {
        Self {
            timing,
            received: 0,
            reported_read: 0,
            received_recoverable: 0,
            unreported: VecDeque::new(),
            timer: None,
            last_report: now,
            ack_timeout: Duration::ZERO,
            stored_timeout: Duration::ZERO,
        }
    }

    pub(super) fn unreported(&self) -> usize {
        self.unreported.len()
    }

    pub(super) fn has_debts(&self) -> bool {
        self.reported_read < self.received || !self.unreported.is_empty()
    }

    /// Counts a message, even a duplicate or a rejected one. `stored` is `None` for an express one.
    #[inline]
    pub(super) fn count(&mut self, stored: Option<Stored>, now: Instant) {
        if self.timing == AckTiming::Slow {
            if stored.is_some() && self.unreported.is_empty() {
                self.timer = Some(now + self.stored_timeout);
            }
            self.timer.get_or_insert(now + self.ack_timeout / 2);
        }
        self.received += 1;
        if let Some(stored) = stored {
            self.received_recoverable += 1;
            self.unreported.push_back((self.received, stored));
        }
    }

    /// The next SessionAck that is due, with the fields of the sending half left at zero.
    ///
    /// `withhold` keeps the sender's window shut. Only an unbroken run of settled messages is
    /// reported stored, as a sender may release all below the number it is told (MS-MQQB 3.1.5.5.3).
    pub(super) fn poll(
        &mut self,
        withhold: bool,
        is_held: impl Fn(Stored) -> bool,
        now: Instant,
        due: &mut Due,
    ) -> Option<SessionHeader> {
        if let Some(timer) = self.timer
            && self.unreported.len() <= BITMAP
            && !due.passed(timer, now)
        {
            return None;
        }
        let mut header = SessionHeader::default();
        let mut read = if withhold { self.reported_read } else { self.received };
        let mut bit = 0;
        while bit < BITMAP
            && let Some(&(position, stored)) = self.unreported.front()
            && !is_held(stored)
        {
            self.unreported.pop_front();
            if !matches!(stored, Stored::Never) {
                if bit == 0 {
                    header.first_stored =
                        (self.received_recoverable - self.unreported.len() as u64) as u16;
                }
                header.stored |= 1 << bit;
                read = read.max(position);
            }
            bit += usize::from(header.stored != 0);
        }
        let more = self.timing == AckTiming::Slow && bit == BITMAP && !self.unreported.is_empty();
        self.timer = more.then(|| now + self.stored_timeout);

        // Any packet counts as life (MS-MQQB 3.1.2.4), so a sender that we hold back hears the
        // same again well before its AckTimeout.
        let news = read > self.reported_read || header.stored != 0;
        let holding = withhold || self.has_debts();
        if !(news || holding && due.passed(self.last_report + self.ack_timeout / 2, now)) {
            return None;
        }
        (self.reported_read, self.last_report) = (read, now);
        Some(SessionHeader { read: read as u16, ..header })
    }

    /// Makes everything due at once, before the connection closes.
    pub(super) fn hurry(&mut self) {
        (self.timing, self.timer) = (AckTiming::Prompt, None);
    }
}
