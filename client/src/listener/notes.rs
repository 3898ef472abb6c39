//! What one listener remembers of messages that it has had to let go of.

use std::time::{Duration, Instant};

use msmq_proto::MessageId;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Failure;
use super::ledger::Recent;

#[derive(Debug, Clone, Default)]
pub(super) struct Note {
    /// The count of failures, for when the ledger cannot be asked.
    pub(super) failures: u32,
    /// When its next attempt, or the next try at parking it, is due.
    pub(super) due: Option<Instant>,
    /// How long its last attempt took.
    pub(super) took: Duration,
    /// Its last failure, once it has used up its attempts.
    pub(super) given_up: Option<Failure>,
    /// How often parking it has failed. Until it is due again, it is passed by.
    pub(super) refusals: u32,
    /// How often another reader got it before it could be moved.
    pub(super) races: u32,
    /// When that last happened, unless we have had it since.
    pub(super) lost_at: Option<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct Notes {
    state: Mutex<State>,
    /// Raised when a pause begins.
    pub(super) pausing: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// A message with a note is never part of a batch.
    notes: Recent<MessageId, Note>,
    course: Course,
}

/// How messages are to be taken for now.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Course {
    /// Until then, there are messages to pass by.
    pub(super) skip_until: Option<Instant>,
    /// Until then, nothing is to be taken.
    pub(super) pause_until: Option<Instant>,
}

impl Notes {
    #[inline]
    pub(super) fn get(&self, id: MessageId) -> Option<Note> {
        self.state.lock().notes.get(&id).cloned()
    }

    pub(super) fn put(&self, id: MessageId, note: Note) {
        let state = &mut *self.state.lock();
        if note.refusals > 0 {
            state.course.skip_until = state.course.skip_until.max(note.due);
        }
        state.notes.insert(id, note);
    }

    pub(super) fn remove(&self, id: MessageId) {
        self.state.lock().notes.remove(&id);
    }

    /// Whether it could not be parked, and is not due for another try.
    #[inline]
    pub(super) fn passes_by(&self, id: MessageId) -> bool {
        let waits = |note: &Note| note.refusals > 0 && note.due > Some(Instant::now());
        self.state.lock().notes.get(&id).is_some_and(waits)
    }

    pub(super) fn pause(&self, time: Duration) {
        let course = &mut self.state.lock().course;
        course.pause_until = course.pause_until.max(Some(Instant::now() + time));
        self.pausing.notify_waiters();
    }

    #[inline]
    pub(super) fn course(&self) -> Course {
        let course = &mut self.state.lock().course;
        course.skip_until.take_if(|end| *end <= Instant::now());
        course.pause_until.take_if(|end| *end <= Instant::now());
        *course
    }
}
