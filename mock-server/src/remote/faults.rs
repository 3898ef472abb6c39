//! The faults that act on calls.

use msmq_proto::Hresult;
use msmq_proto::rpc::Call as _;
use msmq_proto::rpc::management::{self, GetInfo, GetInfoResponse, UnionLayout, Variant};
use msmq_proto::rpc::remote_read::{
    CancelReceive, CloseCursor, CloseQueue, CloseQueueResponse, CreateCursor, CreateCursorResponse,
    EndReceive, MoveMessage, OpenQueue, OpenQueueForMove, PurgeQueue, StartReceive, Verdict,
};
use msmq_transport::rpc::{Handled, Incoming};

use super::read::takes;
use crate::Call;

pub(super) fn kind(call: &Incoming<'_>) -> Option<Call> {
    Some(match call.opnum() {
        _ if call.interface() == management::INTERFACE => Call::Management,
        OpenQueue::OPNUM | OpenQueueForMove::OPNUM => Call::Open,
        CloseQueue::OPNUM => Call::Close,
        StartReceive::OPNUM if takes(&call.decode().ok()?)? => Call::Receive,
        StartReceive::OPNUM => Call::Peek,
        EndReceive::OPNUM if call.decode::<EndReceive>().ok()?.verdict == Verdict::Ack => Call::Ack,
        EndReceive::OPNUM => Call::Release,
        CancelReceive::OPNUM => Call::Cancel,
        CreateCursor::OPNUM => Call::CreateCursor,
        CloseCursor::OPNUM => Call::CloseCursor,
        PurgeQueue::OPNUM => Call::Purge,
        MoveMessage::OPNUM => Call::Move,
        _ => return None,
    })
}

/// Answers with `result`, in the way that the method reports its own failures.
pub(super) fn fail(call: Incoming<'_>, kind: Call, result: Hresult) -> Handled {
    match kind {
        Call::Open => call.fault(result),
        Call::Close => call.run(|CloseQueue { handle }| Ok(CloseQueueResponse { handle, result })),
        Call::Receive | Call::Peek => call.answer::<StartReceive>(&result.into()),
        Call::Ack | Call::Release => call.answer::<EndReceive>(&result),
        Call::Cancel => call.answer::<CancelReceive>(&result),
        Call::CreateCursor => {
            call.answer::<CreateCursor>(&CreateCursorResponse { cursor: 0, result })
        }
        Call::CloseCursor => call.answer::<CloseCursor>(&result),
        Call::Purge => call.answer::<PurgeQueue>(&result),
        Call::Move => call.answer::<MoveMessage>(&result),
        Call::Management => call.run(|GetInfo { properties, .. }| {
            let values = vec![Variant::Null; properties.len()];
            Ok(GetInfoResponse { result, values, layout: UnionLayout::Idl })
        }),
    }
}
