//! The sending half of a session: counts, the window, and what the peer has acknowledged
//! (MS-MQQB 3.1.1.4, 3.1.5.5).

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::packet::SessionHeader;
use super::{ConnectionError, Due};

/// How long a window of express messages may stay shut before we prompt the peer.
const PATIENCE: Duration = Duration::from_millis(250);
/// A peer that takes this long to open the window goes by its timers, the shortest being 500 ms.
const SLOW: Duration = Duration::from_millis(400);

/// Whose message was sent.
#[derive(Debug, Clone, Copy)]
pub(super) enum Tag {
    Outgoing(u64),
    Reply(u64),
}

#[derive(Debug)]
pub(super) struct Window {
    own: u16,
    peer: u16,
    pub(super) sent: u64,
    pub(super) sent_recoverable: u64,
    /// The messages not yet read. Being read is the end of an express one, which has its tag here.
    unread: VecDeque<Option<Tag>>,
    /// The newest recoverable messages, each with its tag until it is reported stored.
    unstored: VecDeque<Option<Tag>>,
    /// The value of `sent` at the last recoverable message.
    last_recoverable: u64,
    waiting_since: Instant,
    shut_since: Option<Instant>,
    slow: bool,
}

impl Window {
    pub(super) fn new(own: u16, now: Instant) -> Self {
        Self {
            own,
            peer: 1,
            sent: 0,
            sent_recoverable: 0,
            unread: VecDeque::new(),
            unstored: VecDeque::new(),
            last_recoverable: 0,
            waiting_since: now,
            shut_since: None,
            slow: false,
        }
    }

    pub(super) fn set_peer(&mut self, window: u16) {
        self.peer = window;
    }

    /// MS-MQQB 3.1.7.1 has the sender's window decide and MS-MQMQ note 15 the receiver's: obey both.
    fn room(&self) -> usize {
        usize::from(self.own.min(self.peer).max(1)).saturating_sub(self.unread.len())
    }

    pub(super) fn all_read(&self) -> bool {
        self.unread.is_empty()
    }

    /// The span of recoverable numbers that a bitmap may still refer to.
    pub(super) fn unstored(&self) -> usize {
        self.unstored.len()
    }

    /// Since when an acknowledgment has been awaited, if one is.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        (!self.unread.is_empty() || !self.unstored.is_empty()).then_some(self.waiting_since)
    }

    /// Whether a message may go now, and if so, whether it must travel as recoverable.
    ///
    /// Express messages need only be acknowledged after 10 s (MS-MQQB 3.1.5.8.2), but a recoverable
    /// one brings that to 0.5 s for all before it (3.1.5.8.7). So the window's last place is kept,
    /// and if the peer is slow, the express message that takes it goes as recoverable.
    #[inline]
    pub(super) fn permit(
        &mut self,
        recoverable: bool,
        now: Instant,
        due: &mut Due,
    ) -> Option<bool> {
        let room = self.room();
        let prompted = self.last_recoverable > self.sent - self.unread.len() as u64;
        if room > 1 || (room == 1 && (recoverable || prompted)) {
            return Some(recoverable);
        }
        let since = *self.shut_since.get_or_insert(now);
        match room {
            0 => None,
            _ if self.slow || self.unread.is_empty() => Some(self.slow),
            _ => due.passed(since + PATIENCE, now).then_some(true),
        }
    }

    /// Counts a message. `kept` is whether its sender keeps it until it is reported stored.
    #[inline]
    pub(super) fn count(&mut self, tag: Tag, recoverable: bool, kept: bool, now: Instant) {
        if self.waiting_since().is_none() {
            self.waiting_since = now;
        }
        self.sent += 1;
        self.unread.push_back((!kept).then_some(tag));
        if recoverable {
            self.sent_recoverable += 1;
            self.last_recoverable = self.sent;
            self.unstored.push_back(kept.then_some(tag));
        }
    }

    /// Applies a SessionHeader, and calls `done` for each message that the peer has taken over.
    ///
    /// The peer's own counts are not checked, as Windows can get them wrong (MS-MQMQ note 14).
    pub(super) fn handle(
        &mut self,
        header: &SessionHeader,
        now: Instant,
        mut done: impl FnMut(Tag),
    ) -> Result<(), ConnectionError> {
        let read = self.sent - self.unread.len() as u64;
        let newly = usize::from(header.read.wrapping_sub(read as u16));
        if newly > self.unread.len() {
            return Err(ConnectionError::Violation("AckSequenceNumber names a message never sent"));
        }
        // Bit 0 stands this many messages before the newest recoverable one.
        let back = usize::from((self.sent_recoverable as u16).wrapping_sub(header.first_stored));
        let bits = (u32::BITS - header.stored.leading_zeros()) as usize;
        if bits > 0 && (bits > back + 1 || back as u64 >= self.sent_recoverable) {
            return Err(ConnectionError::Violation(
                "RecoverableMsgAckFlags names a message never sent",
            ));
        }

        self.peer = header.window;
        self.unread.drain(..newly).flatten().for_each(&mut done);
        // Only the bits count. MS-MQQB 3.1.5.5.3 would also release every lower number, which
        // loses messages if the peer stores them out of order.
        for bit in (0..bits).filter(|bit| header.stored >> bit & 1 != 0) {
            let index = (self.unstored.len() + bit).checked_sub(back + 1);
            index.and_then(|index| self.unstored[index].take()).map(&mut done);
        }
        while self.unstored.pop_front_if(|tag| tag.is_none()).is_some() {}
        if let Some(since) = self.shut_since.take_if(|_| newly > 0) {
            self.slow = now - since >= SLOW;
        }
        Ok(())
    }
}
