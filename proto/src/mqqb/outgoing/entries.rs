//! The messages of an outgoing queue, in order, and found quickly by ticket.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::Instant;

use super::Submission;
use crate::Message;
use crate::mqqb::packet::TransactionHeader;

#[derive(Debug)]
pub(super) struct Entry {
    /// Rises with each message. The low 32 bits are its MessageID.
    pub(super) ticket: u64,
    /// `None` once the entry is removed.
    pub(super) message: Option<Message>,
    pub(super) size: usize,
    pub(super) terms: Submission,
    pub(super) expires: Option<Instant>,
    pub(super) transaction: Option<TransactionHeader>,
    /// SentTime, which is fixed by the first transmission at the latest.
    pub(super) sent_time: Option<u32>,
    /// Whether the server may have it.
    pub(super) transmitted: bool,
    /// Whether it has been transmitted on the present connection.
    pub(super) in_flight: bool,
    pub(super) resent: bool,
    /// Whether the server has taken it over: read, stored or order-acked, as its mode requires.
    pub(super) transferred: bool,
    /// Whether its outcome has been told.
    pub(super) reported: bool,
    pub(super) watched: bool,
}

impl Entry {
    /// Whether it is transactional, and still ours to deliver.
    pub(super) fn is_in_sequence(&self) -> bool {
        self.transaction.is_some() && self.message.is_some() && !self.transferred
    }
}

/// Removal leaves a hole, which [`tidy`](Self::tidy) closes, so that indices last until then.
#[derive(Debug, Default)]
pub(super) struct Entries {
    slots: VecDeque<Entry>,
    len: usize,
    bytes: usize,
    /// The next slot to consider for transmission.
    pub(super) cursor: usize,
    /// Where the next search probably ends: acknowledgments come in order.
    hint: usize,
}

impl Entries {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of slots, holes included.
    pub(super) fn end(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn front(&self) -> Option<&Entry> {
        self.slots.iter().find(|entry| entry.message.is_some())
    }

    pub(super) fn before(&self, index: usize) -> impl Iterator<Item = &Entry> {
        self.slots.range(..index).rev()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) {
        self.len += 1;
        self.bytes += entry.size;
        self.slots.push_back(entry);
    }

    #[inline]
    pub(super) fn find(&mut self, ticket: u64) -> Option<usize> {
        let offset = usize::try_from(ticket.checked_sub(self.slots.front()?.ticket)?).ok()?;
        let at = |index: &usize| self.slots.get(*index).is_some_and(|entry| entry.ticket == ticket);
        let index = [offset, self.hint]
            .into_iter()
            .find(at)
            .or_else(|| self.slots.binary_search_by_key(&ticket, |entry| entry.ticket).ok())?;
        self.hint = index + 1;
        self.slots[index].message.is_some().then_some(index)
    }

    #[inline]
    pub(super) fn remove(&mut self, index: usize) {
        let entry = &mut self.slots[index];
        self.len -= 1;
        self.bytes -= entry.size;
        entry.message = None;
    }

    pub(super) fn tidy(&mut self) {
        let holes = self.slots.iter().take_while(|entry| entry.message.is_none()).count();
        self.slots.drain(..holes);
        self.cursor = self.cursor.saturating_sub(holes);
        self.hint = self.hint.saturating_sub(holes);
        if self.slots.len() > 2 * self.len + 1024 {
            self.slots.retain(|entry| entry.message.is_some());
            self.cursor = 0;
        }
    }

    /// Has the entries that `again` picks transmitted once more.
    pub(super) fn rewind(&mut self, again: impl Fn(&Entry) -> bool) {
        self.slots.iter_mut().filter(|entry| again(entry)).for_each(|e| e.in_flight = false);
        self.cursor = 0;
    }
}

impl Index<usize> for Entries {
    type Output = Entry;

    #[inline]
    fn index(&self, index: usize) -> &Entry {
        &self.slots[index]
    }
}

impl IndexMut<usize> for Entries {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.slots[index]
    }
}
