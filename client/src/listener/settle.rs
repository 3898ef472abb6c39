//! Carrying out a verdict: acknowledging, releasing or parking.

use std::time::{Duration, Instant};

use futures_util::future::{Either, FutureExt};
use msmq_proto::{MessageId, Suffix};
use uuid::Uuid;

use super::notes::Note;
use super::policy::{SUSPENDED, doubled};
use super::{Failure, Source, Standing, Then, Verdict, Worker};
use crate::{Delivery, Error, Event, telemetry};

/// The pause before parking is tried again doubles from the first figure to the second.
const PARK_AGAIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(5));
/// Likewise, how long we keep out of the way after losing the race to move a message.
const STAND_BACK: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

impl Worker {
    /// Not an `async fn`, whose future would hold the delivery twice: one is allocated for each message.
    #[inline]
    pub(crate) fn settle(&self, delivery: Delivery, verdict: Verdict) -> impl Future<Output = ()> {
        let id = delivery.id();
        let note = move |settled: Result<(), Error>| {
            if let Err(error) = settled {
                tracing::warn!(queue = %self.queue.address, %id, %error, "a message may come again");
            }
        };
        match verdict {
            Verdict::Done => Either::Left(delivery.ack().map(note)),
            Verdict::Later => Either::Right(delivery.release().map(note).boxed()),
            Verdict::GiveUp(failure) => Either::Right(self.park(delivery, failure).boxed()),
        }
    }

    /// Gives up on a message that was only peeked at, and so has nowhere to go.
    pub(crate) fn pass_over(&self, id: MessageId, failure: Failure) {
        let queue = self.queue.address.clone();
        self.notes.remove(id);
        if matches!(self.settings.policy.then, Then::Stop) {
            return self.fail(Error::GaveUp { queue, id, failure });
        }
        self.report_left(id, failure);
    }

    async fn park(&self, delivery: Delivery, failure: Failure) {
        let (id, queue, then) =
            (delivery.id(), self.queue.address.clone(), &self.settings.policy.then);
        let mut note = Note { given_up: Some(failure.clone()), ..self.note_of(id) };
        // A move releases the message first, and we may be the ones to get it again.
        (note.due, note.lost_at) = (None, None);
        self.notes.put(id, note.clone());
        let moved = match (then, then.subqueue()) {
            (Then::ErrorQueue(sender), _) => delivery.move_to(sender).await.map(|_| true),
            (_, Some(subqueue)) => delivery.move_to_subqueue(Some(subqueue)).await,
            (Then::Leave, _) => {
                if note.refusals == 0 {
                    self.report_left(id, failure);
                }
                return self.leave(id, note, PARK_AGAIN.1);
            }
            _ => {
                self.fail(Error::GaveUp { queue, id, failure });
                // Whoever starts the listener again wants the message to be tried again.
                return self.record(id, Standing::Failed(0)).await;
            }
        };
        match moved {
            Ok(true) => {
                self.notes.remove(id);
                self.record(id, Standing::Failed(0)).await;
                tracing::warn!(%queue, %id, error = ?failure.for_log(), "parked a message");
                telemetry::gave_up(&queue, "parked");
                self.queue.client().announce(Event::Parked { queue, id, failure });
            }
            // A replica that is waiting for a message always wins this race, and would lose the
            // next one to us. So whoever loses stops waiting for a while, until one is left alone.
            Ok(false) => {
                let pause = doubled(STAND_BACK.0, note.races, STAND_BACK.1);
                let jitter = pause.mul_f32(f32::from(Uuid::new_v4().as_bytes()[0]) / 512.0);
                note.races += 1;
                // Each of the others may try a suspended message once more.
                let others = if matches!(then, Then::Suspend) { note.races.min(8) } else { 0 };
                self.notes.pause(pause + jitter + note.took * others);
                self.notes.put(id, Note { lost_at: Some(Instant::now()), ..note });
                tracing::debug!(%queue, %id, "another reader got a message that was to be parked");
            }
            Err(error) => {
                let pause = doubled(PARK_AGAIN.0, note.refusals, PARK_AGAIN.1);
                self.leave(id, note, pause);
                tracing::error!(%queue, %id, %error, "could not park a message; it stays in its queue");
                telemetry::gave_up(&queue, "not_parked");
                self.queue.client().announce(Event::NotParked { queue, id, error });
            }
        }
    }

    fn note_of(&self, id: MessageId) -> Note {
        self.notes.get(id).unwrap_or_default()
    }

    fn leave(&self, id: MessageId, note: Note, time: Duration) {
        let (due, refusals) = (Some(Instant::now() + time), note.refusals.saturating_add(1));
        self.notes.put(id, Note { due, refusals, ..note });
    }

    fn report_left(&self, id: MessageId, failure: Failure) {
        let queue = self.queue.address.clone();
        tracing::warn!(%queue, %id, error = ?failure.for_log(), "gave up; the message stays");
        telemetry::gave_up(&queue, "left");
        self.queue.client().announce(Event::Left { queue, id, failure });
    }
}

/// Moves what is suspended now back to its queue.
pub(super) async fn resume(source: &Source) -> Result<usize, Error> {
    source.remote().ok_or(Error::NoSubqueues)?;
    let queue = source.address()?;
    let home = match queue.suffix() {
        Some(Suffix::Subqueue(name)) => Some(name.as_str()),
        _ => None,
    };
    let suspended = queue.with_suffix(Some(Suffix::Subqueue(SUSPENDED.to_owned())))?;
    let suspended = source.client().receiver(suspended).await?;
    // Listed first, so that one that fails and is suspended again is not moved again.
    let (mut cursor, mut ids) = (suspended.browse().without_bodies(), Vec::new());
    while let Some(message) = cursor.next().await? {
        ids.extend(message.lookup_id());
    }
    let mut moved = 0;
    for id in ids {
        moved += usize::from(suspended.move_message(id, home).await?);
    }
    Ok(moved)
}
