//! Decides what became of an outgoing queue's messages, from acknowledgments and the clock.

use std::time::{Duration, Instant};

use super::{Confirm, Outgoing};
use crate::mqqb::packet::TransactionAck;
use crate::mqqb::{ConnectionError, Due, Failed, NotSent, Outcome, SendFailure, Unconfirmed};
use crate::{Class, MessageId, Mode};

/// Deadlines that follow each other closer than this are checked together.
const CHECK_SLACK: Duration = Duration::from_millis(10);

impl Outgoing {
    /// The session says that the server has taken a message over. For a transactional one that
    /// means nothing: only an OrderAck releases it (MS-MQQB 3.1.1.6.2).
    #[inline]
    pub(in crate::mqqb) fn session_acked(
        &mut self,
        ticket: u64,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) {
        if let Some(index) = self.entries.find(ticket)
            && self.entries[index].transaction.is_none()
        {
            self.transferred(index, now, tell);
        }
    }

    /// Applies an acknowledgment to our confirmations queue. False if the message is not from here.
    #[inline]
    pub(in crate::mqqb) fn admin_acked(
        &mut self,
        about: MessageId,
        class: Class,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) -> bool {
        let Some(ticket) = self.ticket_of(about) else { return false };
        let index = self.entries.find(ticket).filter(|i| self.entries[*i].transmitted);
        if index.is_none() && ticket != self.probe.ticket {
            return false;
        }
        self.probe.answered(now);
        match index {
            Some(index) if class.is_rejection() => self.reject(index, class, now, tell),
            Some(index) if class == Class::ACK_REACH_QUEUE => {
                self.succeed(index, tell);
                let entry = &self.entries[index];
                if entry.transferred
                    || entry.message.as_ref().is_some_and(|m| m.mode == Mode::Express)
                {
                    self.entries.remove(index);
                }
            }
            _ => {}
        }
        true
    }

    /// Applies an OrderAck or FinalAck (MS-MQQB 3.1.5.6, 3.1.5.7). False if it is not for here.
    pub(in crate::mqqb) fn transaction_acked(
        &mut self,
        ack: &TransactionAck,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) -> bool {
        if ack.class != Class::ORDER_ACK {
            let Some(ticket) = self.ticket_of(ack.message) else { return false };
            let Some(index) = self.entries.find(ticket) else { return false };
            if ack.class.is_rejection() && self.entries[index].transmitted {
                self.probe.rejected(ticket);
                self.reject(index, ack.class, now, tell);
            }
            return true;
        }
        if ack.sequence != self.sequence.numbers.id {
            return false;
        }
        for index in 0..self.entries.end() {
            let entry = &self.entries[index];
            let Some(header) = entry.transaction.filter(|_| entry.is_in_sequence()) else {
                continue;
            };
            // An inbox that has restarted confirms only what it is sent again.
            let goes_again =
                !entry.in_flight && !entry.reported && entry.terms.confirm == Confirm::Queued;
            if header.number > ack.number || !entry.transmitted || goes_again {
                break;
            }
            self.sequence.order_acked(header.number, now);
            self.transferred(index, now, tell);
        }
        true
    }

    /// Fails the messages whose deadline or lifetime has passed.
    pub(in crate::mqqb) fn check_times(&mut self, now: Instant, tell: &mut impl FnMut(Outcome)) {
        let mut due = Due::default();
        let mut no_way_back = !self.probe.allows(now, &mut Due::default());
        for index in 0..self.entries.end() {
            let entry = &self.entries[index];
            if entry.message.is_none() {
                continue;
            }
            let expired = !entry.transferred && entry.expires.is_some_and(|t| due.passed(t, now));
            if expired && !entry.in_flight {
                self.expire(index, now, tell);
                continue;
            }
            if expired && entry.transaction.is_some() {
                self.sequence.suspect_gap(now);
            }
            if !entry.reported && entry.terms.deadline.is_some_and(|t| due.passed(t, now)) {
                self.time_out(index, no_way_back, now, tell);
                no_way_back |= !self.probe.allows(now, &mut Due::default());
            }
        }
        self.next_check = Due(due.0.map(|time| time.max(now + CHECK_SLACK)));
    }

    /// Gives up on every message up to `last`.
    pub(in crate::mqqb) fn withdraw(
        &mut self,
        last: u64,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) {
        for index in 0..self.entries.end() {
            let entry = &self.entries[index];
            if entry.message.is_some() && entry.ticket <= last {
                let failure = match entry.transmitted {
                    false => SendFailure::NotSent(NotSent::Closed),
                    true => SendFailure::Unconfirmed(Unconfirmed::Closed),
                };
                self.probe.unanswered(entry.ticket, entry.terms.at, now);
                self.fail(index, failure, now, tell);
            }
        }
    }

    /// Closes the holes that the calls above leave.
    pub(in crate::mqqb) fn tidy(&mut self) {
        self.entries.tidy();
    }

    /// Why a message that has waited since `since` has not been transmitted.
    pub(in crate::mqqb) fn why_not_sent(&self, no_way_back: bool, since: Instant) -> NotSent {
        match (self.connected, no_way_back) {
            (false, false) => NotSent::Unreachable(self.error_since(since)),
            (_, true) => NotSent::NoWayBack,
            (true, false) => NotSent::Backlog,
        }
    }

    fn error_since(&self, since: Instant) -> Option<ConnectionError> {
        let (error, time) = self.last_error.as_ref()?;
        (!self.connected || *time >= since).then(|| error.clone())
    }

    pub(super) fn expire(&mut self, index: usize, now: Instant, tell: &mut impl FnMut(Outcome)) {
        let entry = &self.entries[index];
        let failure = match entry.transmitted {
            false => SendFailure::NotSent(NotSent::Expired),
            true => SendFailure::Unconfirmed(Unconfirmed::Expired),
        };
        self.probe.excuse(entry.ticket);
        self.probe.unanswered(entry.ticket, entry.terms.at, now);
        self.fail(index, failure, now, tell);
    }

    fn reject(&mut self, index: usize, class: Class, now: Instant, tell: &mut impl FnMut(Outcome)) {
        let failure = match self.entries[index].resent {
            true => SendFailure::Unconfirmed(Unconfirmed::RepeatRejected(class)),
            false => SendFailure::Rejected(class),
        };
        self.fail(index, failure, now, tell);
    }

    fn time_out(
        &mut self,
        index: usize,
        no_way_back: bool,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) {
        let entry = &self.entries[index];
        let since = entry.terms.at;
        let confirmed = entry.terms.confirm == Confirm::Queued;
        let no_way_back = no_way_back && confirmed;
        // The rest of a transaction that has begun still goes, unless nothing can.
        let begun = entry
            .transaction
            .is_some_and(|h| self.sequence.open_transaction == Some(h.transaction));
        if !entry.transmitted && (no_way_back || !begun) {
            let failure = SendFailure::NotSent(self.why_not_sent(no_way_back, since));
            return self.fail(index, failure, now, tell);
        }
        let error = self.error_since(since);
        let cause = if confirmed && entry.transmitted {
            if entry.expires.is_some_and(|time| time <= now) {
                self.probe.excuse(entry.ticket);
            }
            self.probe.unanswered(entry.ticket, since, now);
            Unconfirmed::NoAcknowledgment(error)
        } else {
            Unconfirmed::NotStored(error)
        };
        self.report(index, SendFailure::Unconfirmed(cause), tell);
        if self.entries[index].transferred {
            self.entries.remove(index);
        }
    }

    #[inline]
    fn transferred(&mut self, index: usize, now: Instant, tell: &mut impl FnMut(Outcome)) {
        let entry = &mut self.entries[index];
        entry.transferred = true;
        if let Some(deadline) = self.patience.and_then(|patience| now.checked_add(patience)) {
            entry.terms.deadline = Some(deadline);
            self.next_check.by(deadline);
        }
        if entry.terms.confirm == Confirm::Transferred {
            self.succeed(index, tell);
        } else if entry.resent {
            // A duplicate earns no acknowledgment, and the first may have been lost in the cut.
            self.probe.excuse(entry.ticket);
        }
        if self.entries[index].reported {
            self.entries.remove(index);
        }
    }

    #[inline]
    fn succeed(&mut self, index: usize, tell: &mut impl FnMut(Outcome)) {
        let entry = &mut self.entries[index];
        entry.reported = true;
        if std::mem::take(&mut entry.watched) {
            tell(Outcome { ticket: entry.ticket, watched: true, failed: None });
        }
    }

    fn report(&mut self, index: usize, failure: SendFailure, tell: &mut impl FnMut(Outcome)) {
        let entry = &mut self.entries[index];
        let Some(message) = entry.message.clone() else { return };
        entry.reported = true;
        let failed = Failed { message, destination: self.destination.clone(), failure };
        let watched = std::mem::take(&mut entry.watched);
        tell(Outcome { ticket: entry.ticket, watched, failed: Some(Box::new(failed)) });
    }

    fn fail(
        &mut self,
        index: usize,
        failure: SendFailure,
        now: Instant,
        tell: &mut impl FnMut(Outcome),
    ) {
        self.report(index, failure, tell);
        if self.entries[index].is_in_sequence() {
            self.sequence.dropped();
            if self.entries[index].transmitted {
                self.sequence.suspect_gap(now);
            }
        }
        self.entries.remove(index);
    }
}
