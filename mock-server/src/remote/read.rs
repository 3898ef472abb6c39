//! Peeking and two-phase receiving (MS-MQRR 3.1.4.7 to 3.1.4.9).

use std::ops::Bound::{Excluded, Unbounded};
use std::time::Instant;

use msmq_proto::mqqb::packet::Layout;
use msmq_proto::rpc::remote_read::{
    Access, Action, EndReceive, StartReceive, StartReceiveResponse, Verdict,
};
use msmq_proto::{Hresult, LookupId, Mode, Suffix};
use msmq_transport::rpc::Reply;
use tokio::task::AbortHandle;

use super::handles::Cursor;
use crate::Reading;
use crate::engine::{Place, QueueId, Stored};
use crate::manager::Manager;

/// For each handle.
const MOST_HELD: usize = 65_536;

/// A call that waits for a message.
#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) call: StartReceive,
    pub(super) asked: Instant,
    pub(super) reply: Reply<StartReceive>,
    pub(super) _timer: Timer,
}

/// The task that ends a wait at its timeout. It goes with the wait.
#[derive(Debug)]
pub(super) struct Timer(pub(super) AbortHandle);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Waiter {
    pub(super) fn is_over(&self, now: Instant) -> bool {
        let timeout = self.call.timeout_ms;
        timeout != u32::MAX && now.duration_since(self.asked).as_millis() >= timeout.into()
    }

    fn answer(self, response: StartReceiveResponse) {
        self.reply.answer(response);
    }
}

/// Whether the action takes its message, if it goes with the other arguments.
pub(super) fn takes(call: &StartReceive) -> Option<bool> {
    match (call.action, call.lookup_id, call.cursor, call.timeout_ms) {
        (Action::RECEIVE, 0, ..) => Some(true),
        (Action::PEEK_CURRENT, 0, ..) | (Action::PEEK_NEXT, 0, 1.., _) => Some(false),
        (
            Action::LOOKUP_PEEK_CURRENT | Action::LOOKUP_PEEK_NEXT | Action::LOOKUP_PEEK_PREVIOUS,
            1..,
            0,
            0,
        ) => Some(false),
        (
            Action::LOOKUP_RECEIVE_CURRENT
            | Action::LOOKUP_RECEIVE_NEXT
            | Action::LOOKUP_RECEIVE_PREVIOUS,
            1..,
            0,
            0,
        ) => Some(true),
        _ => None,
    }
}

impl Manager {
    /// Runs R_StartReceive, asked for at `asked`. `None` if there is no message for it yet.
    pub(super) fn try_read(
        &mut self,
        call: &StartReceive,
        asked: Instant,
    ) -> Result<Option<StartReceiveResponse>, Hresult> {
        let takes = takes(call).ok_or(Hresult::INVALID_PARAMETER)?;
        let handle = self.remote.handles.get(&call.handle).ok_or(Hresult::INVALID_HANDLE)?;
        let queue = handle.queue;
        if handle.access == Access::MOVE || takes && handle.access != Access::RECEIVE {
            return Err(Hresult::ACCESS_DENIED);
        }
        if handle.held.contains_key(&call.request_id) {
            return Err(Hresult::INVALID_PARAMETER);
        }
        if takes && handle.held.len() >= MOST_HELD {
            return Err(Hresult::INSUFFICIENT_RESOURCES);
        }
        let cursor = match call.cursor {
            0 => Cursor::default(),
            number => *handle.cursors.get(&number).ok_or(Hresult::STATUS_INVALID_HANDLE)?,
        };
        let Some((place, stored)) = self.seek(queue, call, cursor)? else { return Ok(None) };
        let response = self.respond(queue, place, stored, call);
        let at_delivery = self.remote.readings.has(Reading::HoldStartsAtDelivery);
        let start = if at_delivery { self.remote.now() } else { asked };

        let handle = self.remote.handles.get_mut(&call.handle).ok_or(Hresult::INVALID_HANDLE)?;
        if let Some(cursor) = handle.cursors.get_mut(&call.cursor) {
            *cursor = Cursor { place, read: !takes };
        }
        if takes {
            handle.held.insert(call.request_id, (place, start + self.remote.hold_time));
            self.engine.hold(queue, place);
        }
        Ok(Some(response))
    }

    /// The message that a call means (MS-MQDMPR 3.1.7.1.13, 3.2.7).
    fn seek(
        &self,
        queue: QueueId,
        call: &StartReceive,
        cursor: Cursor,
    ) -> Result<Option<(Place, &Stored)>, Hresult> {
        let deleted = match self.remote.readings.has(Reading::DeletedIsNotAvailable) {
            true => Hresult::QUEUE_NOT_AVAILABLE,
            false => Hresult::QUEUE_DELETED,
        };
        let ready = &self.engine.get(queue).ok_or(deleted)?.ready;
        let after = |place| ready.range((Excluded(place), Unbounded)).next();
        let found = if call.lookup_id != 0 {
            let place = self.place_of(queue, call.lookup_id).ok_or(Hresult::MESSAGE_NOT_FOUND)?;
            let found = match call.action {
                Action::LOOKUP_PEEK_NEXT | Action::LOOKUP_RECEIVE_NEXT => after(place),
                Action::LOOKUP_PEEK_PREVIOUS | Action::LOOKUP_RECEIVE_PREVIOUS => {
                    ready.range(..place).next_back()
                }
                // It is held (MS-MQDMPR 3.1.7.3.3).
                Action::LOOKUP_PEEK_CURRENT if !ready.contains_key(&place) => {
                    return Err(Hresult::TRANSACTION_USAGE);
                }
                _ => ready.get_key_value(&place),
            };
            Some(found.ok_or(Hresult::MESSAGE_NOT_FOUND)?)
        } else {
            match (call.action, cursor.read) {
                (Action::PEEK_NEXT, false) => return Err(Hresult::ILLEGAL_CURSOR_ACTION),
                (Action::PEEK_NEXT, true) => after(cursor.place),
                (_, true) => Some(
                    ready.get_key_value(&cursor.place).ok_or(Hresult::MESSAGE_ALREADY_RECEIVED)?,
                ),
                (_, false) => ready.range(cursor.place..).next(),
            }
        };
        Ok(found.map(|(place, stored)| (*place, stored)))
    }

    /// Where the message with this lookup id is, held or not.
    pub(super) fn place_of(&self, queue: QueueId, lookup_id: u64) -> Option<Place> {
        let (contents, wanted) = (self.engine.get(queue)?, LookupId(lookup_id));
        let mut places = (0..8).map(|top| wanted.with_top(top).0);
        let (place, stored) = places.find_map(|place| Some((place, contents.get(place)?)))?;
        let (mode, priority) = (stored.message.mode(), stored.message.priority());
        let id = match self.remote.readings.has(Reading::LookupIdsInverted) {
            true => wanted.with_top(if mode == Mode::Transactional { 7 - priority } else { 0 }),
            false => LookupId::likely(place, mode, priority),
        };
        (id == wanted).then_some(place)
    }

    fn respond(
        &self,
        queue: QueueId,
        place: Place,
        stored: &Stored,
        call: &StartReceive,
    ) -> StartReceiveResponse {
        let readings = self.remote.readings;
        let layout = Layout {
            peer: stored.peer,
            subqueue: match self.engine.get(queue).and_then(|contents| contents.suffix.as_ref()) {
                Some(Suffix::Subqueue(name)) => name,
                _ => "",
            },
            over_http: stored.over_http,
            limit: if stored.over_http { call.max_compound_size } else { call.max_body_size },
            size_counts_trailers: readings.has(Reading::SizeCountsTrailers),
            no_trailers: readings.has(Reading::NoTrailers),
            envelope_length_in_bytes: readings.has(Reading::EnvelopeLengthInBytes),
        };
        StartReceiveResponse {
            arrive_time: stored.message.arrived_unix(),
            sequence_id: LookupId(place).sequence(),
            sections: stored.message.headers().to_sections(&layout),
            result: Hresult::OK,
        }
    }

    /// The answer to a call that finds no message and may not wait.
    pub(super) fn empty(&self) -> Hresult {
        match self.remote.readings.has(Reading::EmptyIsNotFound) {
            true => Hresult::MESSAGE_NOT_FOUND,
            false => Hresult::IO_TIMEOUT,
        }
    }

    /// Answers the waiting calls that now have a message, or have lost their queue.
    #[inline]
    pub(crate) fn serve_waiters(&mut self) {
        if self.remote.waiters.is_empty() {
            return;
        }
        let mut all = std::mem::take(&mut self.remote.waiters);
        all.retain(|queue, waiters| {
            let mut index = 0;
            while let Some(waiter) = waiters.get(index)
                && self.engine.get(*queue).is_none_or(|contents| !contents.ready.is_empty())
            {
                let answer = match waiter.reply.is_closed() {
                    true => Err(Hresult::OPERATION_CANCELLED),
                    false => self.try_read(&waiter.call, waiter.asked),
                };
                match answer.unwrap_or_else(|code| Some(code.into())) {
                    Some(answer) => waiters
                        .remove(index)
                        .into_iter()
                        .zip([answer])
                        .for_each(|(w, a)| w.answer(a)),
                    None => index += 1,
                }
            }
            !waiters.is_empty()
        });
        self.remote.waiters = all;
    }

    /// Fails the waiting calls that `chosen` picks, and says whether there were any.
    pub(super) fn end_waits(
        &mut self,
        queue: QueueId,
        code: Hresult,
        chosen: impl Fn(&Waiter) -> bool,
    ) -> bool {
        let waiters = self.remote.waiters.remove(&queue).unwrap_or_default();
        let (ended, others): (Vec<_>, Vec<_>) = waiters.into_iter().partition(chosen);
        if !others.is_empty() {
            self.remote.waiters.insert(queue, others.into());
        }
        self.engine.changed = true;
        ended.into_iter().map(|waiter| waiter.answer(code.into())).count() > 0
    }

    /// R_EndReceive, on a handle that exists.
    pub(super) fn end_receive(&mut self, call: &EndReceive) -> Hresult {
        let now = self.remote.now();
        let Some(handle) = self.remote.handles.get_mut(&call.handle) else {
            return Hresult::INVALID_HANDLE;
        };
        let unknown = if handle.held.is_empty() {
            Hresult::INVALID_HANDLE
        } else {
            Hresult::INVALID_PARAMETER
        };
        let Some((place, until)) = handle.held.remove(&call.request_id) else { return unknown };
        let late = until <= now;
        let found = match call.verdict {
            Verdict::Ack if !late => self.engine.consume(handle.queue, place),
            _ => self.engine.release(handle.queue, place),
        };
        match (late, found) {
            (true, _) => unknown,
            (_, false) => Hresult::MESSAGE_NOT_FOUND,
            _ => Hresult::OK,
        }
    }
}
