//! An outgoing queue whose messages a store has numbered, and keeps.

use std::time::Duration;

use super::entries::Entry;
use super::{Confirm, Outgoing, Submission};
use crate::Message;
use crate::mqqb::Time;
use crate::mqqb::packet::{INFINITE, TransactionHeader};

/// What a store knows of a message.
#[derive(Debug, Clone, Copy)]
pub struct Kept {
    /// From [`Counters::next_ticket`](crate::mqqb::Counters::next_ticket).
    pub ticket: u64,
    /// The size of its packet.
    pub size: usize,
    /// When it was accepted, in Unix seconds.
    pub sent_time: u32,
    /// From [`Numbering::next`](crate::mqqb::Numbering::next).
    pub transaction: Option<TransactionHeader>,
    /// What counts as delivered.
    pub confirm: Confirm,
    /// Whether it may have been transmitted before.
    pub maybe_sent: bool,
    /// Whether it has been confirmed as queued.
    pub confirmed: bool,
}

/// How far a message from a store has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// Nothing is known yet.
    Waiting,
    /// It is in its queue, and still has to be kept.
    Confirmed,
    /// It is delivered, unless its failure has been told.
    Gone,
}

impl Outgoing {
    pub(in crate::mqqb) fn make_stored(&mut self, patience: Duration) {
        if self.patience.replace(patience).is_none() {
            self.permitted = 0;
        }
    }

    pub(in crate::mqqb) fn is_stored(&self) -> bool {
        self.patience.is_some()
    }

    pub(in crate::mqqb) fn restore(&mut self, message: Message, kept: &Kept, now: Time) {
        let lifetime = message.seconds_to_reach_queue();
        let left =
            kept.sent_time.saturating_add(lifetime).saturating_add(1).saturating_sub(now.unix);
        let expires = now
            .instant
            .checked_add(Duration::from_secs(left.into()))
            .filter(|_| lifetime != INFINITE);
        expires.into_iter().for_each(|time| self.next_check.by(time));
        kept.transaction.iter().for_each(|header| self.sequence.restore(header));
        self.newest = kept.ticket;
        self.entries.push(Entry {
            ticket: kept.ticket,
            message: Some(message),
            size: kept.size,
            terms: Submission { confirm: kept.confirm, at: now.instant, deadline: None },
            expires,
            transaction: kept.transaction,
            sent_time: Some(kept.sent_time),
            transmitted: kept.maybe_sent,
            in_flight: false,
            resent: false,
            transferred: false,
            reported: kept.confirmed,
            watched: false,
        });
    }

    pub(in crate::mqqb) fn permit(&mut self, ticket: u64) {
        self.permitted = self.permitted.max(ticket);
    }

    /// Until an acknowledgment has come back, only the message that goes ahead is asked for.
    #[inline]
    pub(in crate::mqqb) fn wanted_permit(&self) -> Option<u64> {
        let ticket = self.held_back.filter(|ticket| self.connected && *ticket > self.permitted)?;
        let next =
            (self.entries.cursor < self.entries.end()).then(|| &self.entries[self.entries.cursor]);
        let alone =
            !self.probe.is_answered() && next.is_some_and(|e| e.terms.confirm == Confirm::Queued);
        Some(if alone { ticket } else { self.newest })
    }

    pub(in crate::mqqb) fn progress(&mut self, ticket: u64) -> Progress {
        match self.entries.find(ticket) {
            None => Progress::Gone,
            Some(index) if self.entries[index].reported => Progress::Confirmed,
            Some(_) => Progress::Waiting,
        }
    }
}
