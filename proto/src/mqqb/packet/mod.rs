//! The TCP packets of MS-MQQB 2.2 and the headers of MS-MQMQ 2.2.19 and 2.2.20.
//!
//! Decoding borrows from the packet and allocates nothing. It follows the sizes and ignores
//! reserved fields and padding, which Windows fills with anything.

mod acks;
mod base;
mod headers;
mod internal;
mod pulled;
mod queue;
pub(crate) mod reader;
mod user;

use bytes::BytesMut;

pub use acks::TransactionAck;
pub use base::{INFINITE, MAX_PACKET_SIZE, frame_size};
pub use headers::{Properties, SecurityHeader, SessionHeader, TransactionHeader};
pub use internal::{ConnectionParameters, EstablishConnection};
pub use pulled::Layout;
pub use queue::{AddressCache, QueueRef};
pub use reader::DecodeError;
pub use user::UserMessage;

pub(crate) use acks::{admin_ack, transaction_ack};
pub(crate) use base::{BASE_SIZE, is_internal};

/// Any packet of a session (MS-MQQB 3.1.5.1.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "decoding must not allocate")]
pub enum Packet<'a> {
    /// MS-MQQB 2.2.3.
    Establish(EstablishConnection),
    /// MS-MQQB 2.2.2.
    Parameters(ConnectionParameters),
    /// MS-MQQB 2.2.6.
    SessionAck(SessionHeader),
    /// MS-MQMQ 2.2.20. An OrderAck or FinalAck is one of these: see [`TransactionAck`].
    User(UserMessage<'a>),
}

impl<'a> Packet<'a> {
    /// Decodes one whole frame, whose length [`frame_size`] gave.
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        if is_internal(frame) {
            internal::decode(frame)
        } else {
            UserMessage::decode(frame).map(Self::User)
        }
    }

    /// Appends the packet to `out`.
    pub fn encode(&self, out: &mut BytesMut) {
        match self {
            Self::Establish(packet) => packet.encode(out),
            Self::Parameters(packet) => packet.encode(out),
            Self::SessionAck(header) => internal::encode_session_ack(header, out),
            Self::User(packet) => packet.encode(out),
        }
    }
}

/// Lays fixed fields end to end, so that a header costs one append.
macro_rules! fields {
    ($size:expr; $($bytes:expr),+ $(,)?) => {{
        let mut header = [0u8; $size];
        let mut end = 0;
        $(
            let bytes = $bytes;
            end += bytes.len();
            header[end - bytes.len()..end].copy_from_slice(&bytes);
        )+
        debug_assert_eq!(end, $size);
        header
    }};
}
use fields;
