//! Open queues: rights, sharing, cursors, moving, and what happens when a client goes.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use msmq_proto::rpc::remote_read::{Access, MoveMessage, OpenQueue, ShareMode};
use msmq_proto::rpc::{ContextHandle, Fault, GroupId, QueueFormat, QueueId as FormatId};
use msmq_proto::{Class, Hresult, Suffix};
use msmq_transport::rpc::Caller;

use crate::Reading;
use crate::engine::{Place, QueueId};
use crate::manager::Manager;
use crate::queue::Right;

/// For each association group, and for each handle.
const MOST_HANDLES: usize = 1024;
const MOST_CURSORS: usize = 1024;

#[derive(Debug)]
pub(super) struct Handle {
    group: GroupId,
    pub(super) queue: QueueId,
    pub(super) access: Access,
    pub(super) exclusive: bool,
    /// What R_MoveMessage calls it, if it is open for moving.
    move_context: u64,
    pub(super) cursors: HashMap<u32, Cursor>,
    /// By request id, the messages that await a verdict, and until when.
    pub(super) held: HashMap<u32, (Place, Instant)>,
}

/// MS-MQDMPR 3.2.1.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cursor {
    pub(super) place: Place,
    /// Whether it rests on the message at `place`, which has been peeked at.
    pub(super) read: bool,
}

impl Manager {
    /// The queue that a call names, if it is on this server.
    pub(super) fn resolve(
        &mut self,
        format: &QueueFormat,
        caller: &Caller,
    ) -> Result<QueueId, Hresult> {
        let address = format.to_address().ok_or(Hresult::ILLEGAL_FORMATNAME)?;
        if let (FormatId::Direct(name), 1..) = (&format.id, format.suffix_and_flags) {
            let wrong = if name.contains(';') {
                Reading::SuffixNeverInName
            } else {
                Reading::SuffixAlwaysInName
            };
            if self.remote.readings.has(wrong) {
                return Err(Hresult::ILLEGAL_FORMATNAME);
            }
        }
        if !self.is_here(&address, caller.local.ip().to_canonical()) {
            self.remote.refuse(caller.user.as_ref(), format!("{address} names another server"));
            return Err(Hresult::QUEUE_NOT_FOUND);
        }
        self.engine.find(&address).ok_or(Hresult::QUEUE_NOT_FOUND)
    }

    /// R_OpenQueue and R_OpenQueueForMove (MS-MQRR 3.1.4.2, 3.1.4.11). Also returns the move context.
    pub(super) fn open(
        &mut self,
        call: &OpenQueue,
        for_move: bool,
        caller: &Caller,
    ) -> Result<(ContextHandle, u64), Hresult> {
        let needed = match (call.access, for_move) {
            (Access::RECEIVE, false) | (Access::MOVE, true) => Right::Receive,
            (Access::PEEK, false) => Right::Peek,
            _ => return Err(Hresult::INVALID_PARAMETER),
        };
        if ![ShareMode::SHARED, ShareMode::EXCLUSIVE].contains(&call.share_mode) {
            return Err(Hresult::INVALID_PARAMETER);
        }
        let queue = self.resolve(&call.queue, caller)?;
        self.open_found(queue, needed, call, caller).inspect_err(|_| self.forget_if_unused(queue))
    }

    fn open_found(
        &mut self,
        queue: QueueId,
        needed: Right,
        call: &OpenQueue,
        caller: &Caller,
    ) -> Result<(ContextHandle, u64), Hresult> {
        let contents = self.engine.get(queue).ok_or(Hresult::QUEUE_NOT_FOUND)?;
        if !contents.settings.permits(caller.user.as_ref(), needed) {
            let reason = format!("no {needed:?} right on {}", contents.path);
            self.remote.refuse(caller.user.as_ref(), reason);
            return Err(Hresult::ACCESS_DENIED);
        }
        // MS-MQDMPR 3.1.7.1.5: denying others their receives leaves them their shared peeks.
        let (exclusive, receives) =
            (call.share_mode == ShareMode::EXCLUSIVE, call.access == Access::RECEIVE);
        let handles = self.remote.handles.values();
        let clashes = |other: &Handle| {
            other.queue == queue
                && (other.exclusive && receives || exclusive && other.access == Access::RECEIVE)
        };
        if handles.clone().any(clashes) {
            return Err(Hresult::SHARING_VIOLATION);
        }
        if handles.filter(|other| other.group == caller.group).count() >= MOST_HANDLES {
            return Err(Hresult::INSUFFICIENT_RESOURCES);
        }
        self.remote.last_number += 1;
        let (context, move_context) = (ContextHandle::random(), self.remote.last_number);
        let handle = Handle {
            group: caller.group,
            queue,
            access: call.access,
            exclusive,
            move_context,
            cursors: HashMap::default(),
            held: HashMap::default(),
        };
        self.remote.handles.insert(context, handle);
        Ok((context, move_context))
    }

    /// A handle belongs to its association group, and RPC itself refuses any other (MS-RPCE 3.3.1.4.1).
    pub(super) fn handle(
        &mut self,
        context: &ContextHandle,
        caller: &Caller,
    ) -> Result<&mut Handle, Fault> {
        let handle =
            self.remote.handles.get_mut(context).filter(|handle| handle.group == caller.group);
        handle.ok_or(Fault::CONTEXT_MISMATCH)
    }

    pub(super) fn is_open(&self, queue: QueueId) -> bool {
        self.remote.handles.values().any(|handle| handle.queue == queue)
    }

    /// R_CloseQueue (MS-MQRR 3.1.4.3), or with `rundown`, the end of a client (3.1.6.2).
    pub(super) fn close(&mut self, context: &ContextHandle, rundown: bool) {
        let Some(handle) = self.remote.handles.remove(context) else { return };
        self.end_waits(handle.queue, Hresult::OPERATION_CANCELLED, |w| w.call.handle == *context);
        for (place, until) in handle.held.into_values() {
            if !rundown && self.remote.readings.has(Reading::CloseKeepsHolds) {
                self.remote.orphans.push((handle.queue, place, until));
            } else {
                self.engine.release(handle.queue, place);
            }
        }
        self.forget_if_unused(handle.queue);
    }

    /// Naming a subqueue creates it, so whoever names one and does not keep it open calls this.
    pub(super) fn forget_if_unused(&mut self, queue: QueueId) {
        if !self.is_open(queue) {
            self.engine.forget_if_empty_subqueue(queue);
        }
    }

    pub(super) fn run_down(&mut self, group: GroupId) {
        let of_group = self.remote.handles.iter().filter(|(_, handle)| handle.group == group);
        for context in of_group.map(|(context, _)| *context).collect::<Vec<_>>() {
            self.close(&context, true);
        }
    }

    /// Ends every wait, handle and hold.
    pub(crate) fn close_all(&mut self) {
        for queue in self.remote.waiters.keys().copied().collect::<Vec<_>>() {
            self.end_waits(queue, Hresult::OPERATION_CANCELLED, |_| true);
        }
        for Handle { queue, held, .. } in std::mem::take(&mut self.remote.handles).into_values() {
            held.into_values().for_each(|(place, _)| _ = self.engine.release(queue, place));
        }
        for (queue, place, _) in std::mem::take(&mut self.remote.orphans) {
            self.engine.release(queue, place);
        }
    }

    /// Ends the holds that are over, and if more time has been `skipped`, the waits.
    pub(crate) fn run_timers(&mut self, skipped: Duration) {
        let leapt = std::mem::replace(&mut self.remote.skipped, skipped) < skipped;
        let now = self.remote.now();
        if leapt {
            for queue in self.remote.waiters.keys().copied().collect::<Vec<_>>() {
                self.end_waits(queue, Hresult::IO_TIMEOUT, |waiter| waiter.is_over(now));
            }
        }
        self.end_holds(now);
    }

    /// Takes back the messages that have been held too long (MS-MQRR 3.1.5.1).
    fn end_holds(&mut self, now: Instant) {
        let mut keep = |queue, place, until| {
            if until <= now {
                self.engine.release(queue, place);
            }
            until > now
        };
        for Handle { queue, held, .. } in self.remote.handles.values_mut() {
            held.retain(|_, (place, until)| keep(*queue, *place, *until));
        }
        self.remote.orphans.retain(|(queue, place, until)| keep(*queue, *place, *until));
    }

    /// R_CreateCursor (MS-MQRR 3.1.4.4).
    pub(super) fn create_cursor(
        &mut self,
        context: &ContextHandle,
        caller: &Caller,
    ) -> Result<Option<u32>, Fault> {
        self.remote.last_number += 1;
        let number = (self.remote.last_number as u32).max(1);
        let cursors = &mut self.handle(context, caller)?.cursors;
        Ok((cursors.len() < MOST_CURSORS).then(|| {
            cursors.insert(number, Cursor::default());
            number
        }))
    }

    /// R_PurgeQueue (MS-MQRR 3.1.4.6).
    pub(super) fn purge(
        &mut self,
        context: &ContextHandle,
        caller: &Caller,
    ) -> Result<Hresult, Fault> {
        let &mut Handle { queue, access, .. } = self.handle(context, caller)?;
        Ok(match self.engine.get(queue) {
            _ if access != Access::RECEIVE => Hresult::STATUS_ACCESS_DENIED,
            None => Hresult::QUEUE_DELETED,
            Some(_) => {
                self.engine.clear(queue, Class::NACK_Q_PURGED);
                Hresult::OK
            }
        })
    }

    /// R_MoveMessage (MS-MQRR 3.1.4.10), without transactions.
    pub(super) fn move_message(
        &mut self,
        call: &MoveMessage,
        caller: &Caller,
    ) -> Result<Hresult, Fault> {
        let &mut Handle { queue: from, access, .. } = self.handle(&call.handle, caller)?;
        let mut targets =
            self.remote.handles.values().filter(|handle| handle.access == Access::MOVE);
        let Some(to) = targets.find(|h| h.move_context == call.move_context).map(|h| h.queue)
        else {
            return Ok(Hresult::INVALID_HANDLE);
        };
        let (Some(source), Some(target)) = (self.engine.get(from), self.engine.get(to)) else {
            return Ok(Hresult::QUEUE_DELETED);
        };
        let related = from != to
            && source.parent.unwrap_or(from) == target.parent.unwrap_or(to)
            && ![&source.suffix, &target.suffix].contains(&&Some(Suffix::Journal));
        let needs_transaction = source.settings.transactional
            && self.remote.readings.has(Reading::MoveNeedsTransaction);
        Ok(match self.place_of(from, call.lookup_id) {
            _ if access != Access::RECEIVE => Hresult::ACCESS_DENIED,
            _ if !related => Hresult::STATUS_INVALID_PARAMETER,
            _ if needs_transaction || call.transaction_id != [0; 16] => Hresult::TRANSACTION_USAGE,
            Some(place) if self.engine.move_message(from, place, to) => Hresult::OK,
            _ => Hresult::MESSAGE_NOT_FOUND,
        })
    }
}
