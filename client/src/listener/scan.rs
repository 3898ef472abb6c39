//! Watching a whole queue, for those who want only some of its messages or remove none.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use msmq_proto::{MessageId, ReceivedMessage};

use super::source::may_pass;
use crate::receiver::Until;
use crate::{By, Cursor, Error, Receiver};

/// A pass lasts at least this long, and ten times as long as it has spent on unwanted messages.
const SHORTEST_PASS: Duration = Duration::from_millis(500);
const AFTER_ERROR: Duration = Duration::from_millis(250);

/// A cursor that starts again from the front now and then, as that is the only way to see a message
/// that a higher priority has put behind it, or that was held as it passed.
#[derive(Debug)]
pub(crate) struct Scan {
    receiver: Receiver,
    cursor: Cursor,
    bodies: bool,
    started: Instant,
    skipping: Duration,
    at_end: bool,
    /// Whether the next message is likely to be wanted, and so worth fetching whole.
    hopeful: bool,
    /// The start of a pass that has reached the end.
    completed: Option<Instant>,
}

impl Scan {
    pub(crate) fn new(receiver: Receiver, bodies: bool) -> Self {
        Self {
            cursor: receiver.browse(),
            receiver,
            bodies,
            started: Instant::now(),
            skipping: Duration::ZERO,
            at_end: false,
            hopeful: false,
            completed: None,
        }
    }

    pub(crate) fn rewind(&mut self) {
        *self = Self { completed: self.completed, ..Self::new(self.receiver.clone(), self.bodies) };
    }

    /// The next message that is `wanted`, waiting up to `wait` at the end of the queue.
    pub(crate) async fn next(
        &mut self,
        wait: Duration,
        mut wanted: impl FnMut(&ReceivedMessage) -> bool,
    ) -> Result<Option<ReceivedMessage>, Error> {
        let until = Until::after(wait);
        loop {
            let left = SHORTEST_PASS.max(10 * self.skipping).saturating_sub(self.started.elapsed());
            if left.is_zero() {
                self.rewind();
            }
            let asked = Instant::now();
            self.cursor.bodies = self.bodies && self.hopeful;
            let wait = if self.at_end { left.min(until.left()) } else { Duration::ZERO };
            match self.step(wait, &mut wanted).await {
                Ok(Step::Wanted(message)) => {
                    self.hopeful = true;
                    return Ok(Some(message));
                }
                Ok(Step::Skipped) if self.at_end => {}
                Ok(Step::Skipped) => {
                    (self.hopeful, self.skipping) = (false, self.skipping + asked.elapsed());
                }
                Ok(Step::End) => {
                    if !self.at_end {
                        self.completed = Some(self.started);
                    }
                    (self.at_end, self.hopeful) = (true, true);
                    if until.left().is_zero() {
                        return Ok(None);
                    }
                }
                Err(error) if may_pass(&error) && !until.left().is_zero() => {
                    tokio::time::sleep(AFTER_ERROR.min(until.left())).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn step(
        &mut self,
        wait: Duration,
        wanted: &mut impl FnMut(&ReceivedMessage) -> bool,
    ) -> Result<Step, Error> {
        let Some(message) = self.cursor.next_timeout(wait).await? else { return Ok(Step::End) };
        if !wanted(&message) {
            return Ok(Step::Skipped);
        }
        let Some(id) = message.lookup_id().filter(|_| self.bodies && !self.cursor.gave_body())
        else {
            return Ok(Step::Wanted(message));
        };
        let whole = self.receiver.peek_by(By::LookupId(id), Duration::ZERO).await?;
        Ok(whole.map_or(Step::Skipped, Step::Wanted))
    }

    /// When the latest whole pass started, if there has been one since the last call.
    pub(crate) fn completed(&mut self) -> Option<Instant> {
        self.completed.take()
    }
}

enum Step {
    Wanted(ReceivedMessage),
    Skipped,
    End,
}

/// The messages that have been dealt with and may still be in the queue, and when each last was.
#[derive(Debug, Default)]
pub(crate) struct Seen(HashMap<MessageId, Instant>);

impl Seen {
    const MOST: usize = 1 << 20;
    /// Well above the five minutes for which a receiver can hide a message by holding it.
    const ABSENCE: Duration = Duration::from_mins(15);

    /// Whether a message in the queue has yet to be dealt with. While the table is full, none has.
    pub(crate) fn is_new(&mut self, id: MessageId) -> bool {
        self.0.get_mut(&id).map(|last| *last = Instant::now()).is_none() && !self.is_full()
    }

    pub(crate) fn insert(&mut self, id: MessageId) {
        self.0.insert(id, Instant::now());
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.0.keys().copied()
    }

    /// Forgets what has left the queue, given a whole pass that started at `pass`. True if it did.
    pub(crate) fn prune(&mut self, pass: Instant) -> bool {
        let (before, absence) =
            (self.0.len(), if self.is_full() { Duration::ZERO } else { Self::ABSENCE });
        self.0.retain(|_, last| *last + absence >= pass);
        if self.is_full() {
            tracing::warn!(most = Self::MOST, "new messages wait until old ones leave the queue");
        }
        self.0.len() < before
    }

    fn is_full(&self) -> bool {
        self.0.len() >= Self::MOST
    }
}
