//! The RemoteRead interface (MS-MQRR 3.1.4), without opnums 12 to 15, which need MS DTC.

use bytes::Bytes;
use uuid::{Uuid, uuid};

use crate::Hresult;
use crate::rpc::call::calls;
use crate::rpc::ndr::{DecodeError, Ndr, Reader, Writer, invalid, ndr_as, ndr_struct};
use crate::rpc::{ContextHandle, Interface, QueueFormat};

/// RemoteRead 1.0 (MS-MQRR 1.9).
pub const INTERFACE: Interface = Interface::new(uuid!("1a9134dd-7b39-45ba-ad88-44d01ca47f28"), 1);
/// The port that a server tries first (MS-MQRR 3.1.4.1).
pub const PORT: u16 = 2103;

calls! {
    INTERFACE;
    0: GetServerPort => u32,
    2: OpenQueue => ContextHandle,
    3: CloseQueue => CloseQueueResponse,
    4: CreateCursor => CreateCursorResponse,
    5: CloseCursor => Hresult,
    6: PurgeQueue => Hresult,
    7: StartReceive => StartReceiveResponse,
    8: CancelReceive => Hresult,
    9: EndReceive => Hresult,
    10: MoveMessage => Hresult,
    11: OpenQueueForMove => OpenQueueForMoveResponse,
}

/// `dwAccess`: what a queue is opened for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access(pub u32);

impl Access {
    /// Receiving, peeking and purging.
    pub const RECEIVE: Self = Self(0x01);
    /// As the target of moves.
    pub const MOVE: Self = Self(0x04);
    /// Peeking only.
    pub const PEEK: Self = Self(0x20);
}

/// `dwShareMode`: whether others may receive from the queue meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShareMode(pub u32);

impl ShareMode {
    /// `MQ_DENY_NONE`.
    pub const SHARED: Self = Self(0);
    /// `MQ_DENY_SHARE`.
    pub const EXCLUSIVE: Self = Self(1);
}

/// `ulAction`: which message [`StartReceive`] means, and whether it is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Action(pub u32);

impl Action {
    /// Takes the first message, or the one at the cursor.
    pub const RECEIVE: Self = Self(0);
    /// Reads the first message, or the one at the cursor.
    pub const PEEK_CURRENT: Self = Self(0x8000_0000);
    /// Advances the cursor, and reads the message there.
    pub const PEEK_NEXT: Self = Self(0x8000_0001);
    /// Reads the message with the lookup id.
    pub const LOOKUP_PEEK_CURRENT: Self = Self(0x4000_0010);
    /// Reads the message after it.
    pub const LOOKUP_PEEK_NEXT: Self = Self(0x4000_0011);
    /// Reads the message before it.
    pub const LOOKUP_PEEK_PREVIOUS: Self = Self(0x4000_0012);
    /// Takes the message with the lookup id.
    pub const LOOKUP_RECEIVE_CURRENT: Self = Self(0x4000_0020);
    /// Takes the message after it.
    pub const LOOKUP_RECEIVE_NEXT: Self = Self(0x4000_0021);
    /// Takes the message before it.
    pub const LOOKUP_RECEIVE_PREVIOUS: Self = Self(0x4000_0022);
}

/// `SectionType` (MS-MQRR 2.2.7): which part of a packet a [`Section`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SectionType(pub u16);

impl SectionType {
    /// All of it.
    pub const FULL_PACKET: Self = Self(0);
    /// Up to where the body was cut.
    pub const BINARY_FIRST: Self = Self(1);
    /// What follows the body.
    pub const BINARY_SECOND: Self = Self(2);
    /// Up to where the compound message was cut.
    pub const SRMP_FIRST: Self = Self(3);
    /// What follows the compound message.
    pub const SRMP_SECOND: Self = Self(4);
}

ndr_as!(Access, u32);
ndr_as!(ShareMode, u32);
ndr_as!(Action, u32);
ndr_as!(SectionType, u16);

/// `dwAck`: what becomes of a held message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// `RR_NACK`: it returns to its place in the queue.
    Nack = 1,
    /// `RR_ACK`: it is deleted.
    Ack = 2,
}

impl Ndr for Verdict {
    fn encode(&self, out: &mut Writer<'_>) {
        out.put(&(*self as u32));
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match input.get::<u32>()? {
            1 => Ok(Self::Nack),
            2 => Ok(Self::Ack),
            _ => invalid("dwAck", "is out of range"),
        }
    }
}

ndr_struct! {
    /// `R_GetServerPort` (3.1.4.1).
    pub struct GetServerPort {}

    /// `R_OpenQueue` (3.1.4.2). It fails with a fault whose status is the [`Hresult`].
    pub struct OpenQueue {
        /// The queue.
        pub queue: QueueFormat,
        /// What it is opened for.
        pub access: Access,
        /// Whether others may receive meanwhile.
        pub share_mode: ShareMode,
        /// Identifies the client.
        pub client_id: Uuid,
        /// Whether the client is not an MSMQ routing server.
        pub non_routing_server: bool,
        /// The major version of the client's system.
        pub major: u8,
        /// Its minor version.
        pub minor: u8,
        /// Its build number.
        pub build: u16,
        /// Whether the client is outside any Windows domain.
        pub workgroup: bool,
    }

    /// `R_CloseQueue` (3.1.4.3).
    pub struct CloseQueue {
        /// The open queue.
        pub handle: ContextHandle,
    }

    /// The answer to [`CloseQueue`].
    pub struct CloseQueueResponse {
        /// Null once the queue is closed.
        pub handle: ContextHandle,
        /// Whether the call succeeded.
        pub result: Hresult,
    }

    /// `R_CreateCursor` (3.1.4.4).
    pub struct CreateCursor {
        /// The open queue.
        pub handle: ContextHandle,
    }

    /// The answer to [`CreateCursor`].
    pub struct CreateCursorResponse {
        /// The cursor, which belongs to the handle.
        pub cursor: u32,
        /// Whether the call succeeded.
        pub result: Hresult,
    }

    /// `R_CloseCursor` (3.1.4.5).
    pub struct CloseCursor {
        /// The open queue.
        pub handle: ContextHandle,
        /// The cursor.
        pub cursor: u32,
    }

    /// `R_PurgeQueue` (3.1.4.6).
    pub struct PurgeQueue {
        /// The queue, open for receiving.
        pub handle: ContextHandle,
    }

    /// `R_StartReceive` (3.1.4.7): peeks at a message, or holds it until [`EndReceive`].
    pub struct StartReceive {
        /// The open queue.
        pub handle: ContextHandle,
        /// The message, for the lookup actions; otherwise zero.
        pub lookup_id: u64,
        /// A cursor, or zero.
        pub cursor: u32,
        /// Which message, and whether it is taken.
        pub action: Action,
        /// How long to wait for a message. `u32::MAX` is for ever.
        pub timeout_ms: u32,
        /// Names this call in [`CancelReceive`] and [`EndReceive`].
        pub request_id: u32,
        /// A longer body is cut.
        pub max_body_size: u32,
        /// A longer compound message, which holds the body of one sent over HTTP, is cut.
        pub max_compound_size: u32,
    }

    /// `R_CancelReceive` (3.1.4.8).
    pub struct CancelReceive {
        /// The open queue.
        pub handle: ContextHandle,
        /// The [`StartReceive`] that is waiting.
        pub request_id: u32,
    }

    /// `R_EndReceive` (3.1.4.9).
    pub struct EndReceive {
        /// The open queue.
        pub handle: ContextHandle,
        /// What becomes of the message.
        pub verdict: Verdict,
        /// The [`StartReceive`] that holds it.
        pub request_id: u32,
    }

    /// `R_MoveMessage` (3.1.4.10).
    pub struct MoveMessage {
        /// The source, open for receiving.
        pub handle: ContextHandle,
        /// The target's [`OpenQueueForMoveResponse::move_context`].
        pub move_context: u64,
        /// The message.
        pub lookup_id: u64,
        /// The transaction, or zeros for none.
        pub transaction_id: [u8; 16],
    }

    /// `R_OpenQueueForMove` (3.1.4.11). It fails as [`OpenQueue`] does.
    pub struct OpenQueueForMove {
        /// The arguments, with [`Access::MOVE`].
        pub open: OpenQueue,
    }

    /// The answer to [`OpenQueueForMove`].
    pub struct OpenQueueForMoveResponse {
        /// Names the queue in [`MoveMessage`].
        pub move_context: u64,
        /// Names it in [`CloseQueue`].
        pub handle: ContextHandle,
    }
}

impl OpenQueue {
    /// Opens `queue` as a client that is no routing server, is in a workgroup, and has version 6.1.
    pub fn new(queue: QueueFormat, access: Access, share_mode: ShareMode, client_id: Uuid) -> Self {
        let (major, minor, build, non_routing_server, workgroup) = (6, 1, 7601, true, true);
        Self {
            queue,
            access,
            share_mode,
            client_id,
            non_routing_server,
            major,
            minor,
            build,
            workgroup,
        }
    }
}

/// A part of a message packet (`SectionBuffer`, MS-MQRR 2.2.6).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section {
    /// Which part.
    pub kind: SectionType,
    /// `SectionSizeAlloc`: its size before any cut, and so the offset of the next.
    pub full_size: u32,
    /// Its bytes.
    pub data: Bytes,
}

/// The answer to [`StartReceive`]. After a failure, only `result` has a meaning.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StartReceiveResponse {
    /// When the message reached the queue, in seconds since 1970.
    pub arrive_time: u32,
    /// The low 7 bytes of its lookup id.
    pub sequence_id: u64,
    /// Its packet.
    pub sections: Vec<Section>,
    /// Whether the call succeeded.
    pub result: Hresult,
}

impl From<Hresult> for StartReceiveResponse {
    fn from(result: Hresult) -> Self {
        Self { result, ..Self::default() }
    }
}

impl Ndr for StartReceiveResponse {
    fn encode(&self, out: &mut Writer<'_>) {
        let count = self.sections.len();
        out.put(&self.arrive_time).put(&self.sequence_id).count(count).pointer(count > 0);
        if count > 0 {
            out.count(count);
        }
        for Section { kind, full_size, data } in &self.sections {
            out.put(kind).put(full_size).count(data.len()).pointer(true);
        }
        for Section { data, .. } in &self.sections {
            out.count(data.len()).raw(data);
        }
        out.put(&self.result);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (arrive_time, sequence_id, count) = (input.get()?, input.get()?, input.count()?);
        let mut sections = Vec::new();
        if input.pointer()? {
            input.same_count("pdwNumberOfSections", count)?;
            // The sections' bytes follow all their headers, so the two are walked side by side.
            let mut headers = input.clone();
            input.raw(count.saturating_mul(
                2 /* type */ + 2 /* padding */ + 8 /* sizes */ + 4, /* pointer */
            ))?;
            sections = headers.repeat(count, |header| {
                let (kind, full_size, size) = (header.get()?, header.get()?, header.count()?);
                if header.pointer()? {
                    input.same_count("SectionSize", size)?;
                } else if size > 0 {
                    return invalid("pSectionBuffer", "is null in a section that has a size");
                }
                Ok(Section { kind, full_size, data: input.bytes(size)? })
            })?;
        }
        Ok(Self { arrive_time, sequence_id, sections, result: input.get()? })
    }
}
