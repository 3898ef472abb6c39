//! Keeps us from asking for acknowledgments that cannot reach us.
//!
//! A server keeps each undeliverable acknowledgment in an outgoing queue, without a time limit
//! (MS-MQQB 3.1.7.15). So one message goes ahead, and the others wait for its answer.

use std::time::{Duration, Instant};

use super::Due;

/// A missing queue is just as silent, and may be created later. So another message may try after
/// this long, doubling up to the second figure: at most some thirty stranded answers a day.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Probe {
    /// When an acknowledgment last came, for as long as the way back counts as open.
    answered: Option<Instant>,
    /// The last message that went ahead. Its answer counts however late it comes.
    pub(super) ticket: u64,
    waiting: bool,
    paused_until: Option<Instant>,
    pause: Duration,
    excused: bool,
}

impl Probe {
    #[inline]
    pub(super) fn allows(&self, now: Instant, due: &mut Due) -> bool {
        self.answered.is_some()
            || !self.waiting && self.paused_until.is_none_or(|time| due.passed(time, now))
    }

    pub(super) fn is_answered(&self) -> bool {
        self.answered.is_some()
    }

    #[inline]
    pub(super) fn asked(&mut self, ticket: u64) {
        if self.answered.is_none() {
            (self.ticket, self.waiting) = (ticket, true);
        }
    }

    #[inline]
    pub(super) fn answered(&mut self, now: Instant) {
        *self = Self { answered: Some(now), ..Self::default() };
    }

    /// The message was rejected by a FinalAck, so no positive acknowledgment is stranded.
    pub(super) fn rejected(&mut self, ticket: u64) {
        if self.ticket == ticket {
            (self.waiting, self.paused_until) = (false, None);
        }
    }

    /// An expiry or a cut connection can explain the silence, so one more message may try.
    pub(super) fn excuse(&mut self, ticket: u64) {
        if self.ticket == ticket && !self.excused {
            self.excused = true;
            self.rejected(ticket);
        }
    }

    /// No answer came for a message that was submitted at `since`.
    pub(super) fn unanswered(&mut self, ticket: u64, since: Instant, now: Instant) {
        if self.waiting && self.ticket == ticket {
            self.pause = (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            (self.waiting, self.paused_until) = (false, Some(now + self.pause));
        }
        self.answered.take_if(|time| *time < since);
    }
}
