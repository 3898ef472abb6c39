//! The packets that run a session: the handshake and SessionAck (MS-MQQB 2.2.1 to 2.2.3, 2.2.6).

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use super::base::{BASE_SIZE, BaseHeader, INFINITE, INTERNAL, SESSION};
use super::reader::{Decoded, Reader, invalid};
use super::{Packet, SessionHeader};

// InternalHeader.Flags
const TYPE: u16 = 0x0F;
const SESSION_ACK: u16 = 1;
const ESTABLISH: u16 = 2;
const PARAMETERS: u16 = 3;
const REFUSED: u16 = 1 << 4;

const HEADERS: usize = BASE_SIZE + 4 /* InternalHeader */;
const PADDING: usize = 512;
pub(super) const LARGEST: usize =
    HEADERS + 2 * 16 /* GUIDs */ + 4 /* TimeStamp */ + 4 /* OperatingSystem, Reserved */ + PADDING;

/// EstablishConnection (MS-MQQB 2.2.3), request or response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EstablishConnection {
    /// The initiator's queue manager.
    pub client: Uuid,
    /// The acceptor's queue manager; zero in a request for a direct name.
    pub server: Uuid,
    /// The initiator's clock in milliseconds, which the response echoes.
    pub timestamp: u32,
    /// 0x10, and the flags SE (0x100, no ping was sent), OS (0x200, a server) and QS (0x400).
    pub operating_system: u16,
    /// The CS flag of a response.
    pub refused: bool,
}

/// ConnectionParameters (MS-MQQB 2.2.2), request or response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConnectionParameters {
    /// How long a receiver may wait before it reports a message stored, in milliseconds.
    pub recoverable_ack_timeout: u32,
    /// How long a sender waits for a SessionAck, in milliseconds.
    pub ack_timeout: u32,
    /// How many messages may be unacknowledged.
    pub window: u16,
    /// The CS flag of a response.
    pub refused: bool,
}

pub(super) fn decode(frame: &[u8]) -> Decoded<Packet<'static>> {
    let r = &mut Reader::new(frame);
    BaseHeader::decode(r)?;
    r.u16("InternalHeader.Reserved")?;
    let flags = r.u16("InternalHeader.Flags")?;
    let refused = flags & REFUSED != 0;
    match flags & TYPE {
        SESSION_ACK => SessionHeader::decode(r).map(Packet::SessionAck),
        ESTABLISH => {
            let packet = EstablishConnection {
                client: r.guid("ClientGuid")?,
                server: r.guid("ServerGuid")?,
                timestamp: r.u32("TimeStamp")?,
                operating_system: r.u16("OperatingSystem")?,
                refused,
            };
            r.bytes("Padding", 2 + PADDING)?;
            Ok(Packet::Establish(packet))
        }
        PARAMETERS => Ok(Packet::Parameters(ConnectionParameters {
            recoverable_ack_timeout: r.u32("RecoverableAckTimeout")?,
            ack_timeout: r.u32("AckTimeout")?,
            window: r.u16("Reserved").and_then(|_| r.u16("WindowSize"))?,
            refused,
        })),
        other => invalid("InternalHeader.Flags.PT", other, "1, 2 or 3"),
    }
}

fn start(kind: u16, refused: bool, packet_size: usize, out: &mut BytesMut) {
    // Priority 3 is the default, and what the example frames carry (MS-MQQB 4.1).
    let flags = 3 | INTERNAL | if kind == SESSION_ACK { SESSION } else { 0 };
    out.put_slice(&BaseHeader { flags, packet_size, time_to_reach_queue: INFINITE }.to_bytes());
    out.put_u16_le(0);
    out.put_u16_le(kind | if refused { REFUSED } else { 0 });
}

impl EstablishConnection {
    /// In OperatingSystem: RE, and the OS flag of a server.
    const RESERVED_AND_SERVER: u16 = 0x0210;
    const NO_PING: u16 = 0x0100;

    /// An initiator's request, sent without a ping (MS-MQQB 3.1.5.2.3).
    pub fn request(client: Uuid, server: Uuid, timestamp: u32) -> Self {
        let operating_system = Self::RESERVED_AND_SERVER | Self::NO_PING;
        Self { client, server, timestamp, operating_system, refused: false }
    }

    /// The answer of the queue manager `own` to this request (MS-MQQB 3.1.5.3.1).
    pub fn response(self, own: Uuid) -> Self {
        // A zero ServerGuid stands for a direct name: 2.2.3.1 and 3.1.5.3.1, against 2.2.1.
        let refused = !self.server.is_nil() && self.server != own;
        let operating_system = Self::RESERVED_AND_SERVER | self.operating_system & Self::NO_PING;
        Self { server: own, operating_system, refused, ..self }
    }

    pub(super) fn encode(&self, out: &mut BytesMut) {
        start(ESTABLISH, self.refused, LARGEST, out);
        out.put_slice(&self.client.to_bytes_le());
        out.put_slice(&self.server.to_bytes_le());
        out.put_u32_le(self.timestamp);
        out.put_u16_le(self.operating_system);
        out.put_u16_le(0);
        out.put_bytes(0x5A, PADDING);
    }
}

impl ConnectionParameters {
    pub(super) fn encode(&self, out: &mut BytesMut) {
        start(PARAMETERS, self.refused, HEADERS + 12 /* ConnectionParametersHeader */, out);
        out.put_u32_le(self.recoverable_ack_timeout);
        out.put_u32_le(self.ack_timeout);
        out.put_u16_le(0);
        out.put_u16_le(self.window);
    }
}

pub(super) fn encode_session_ack(header: &SessionHeader, out: &mut BytesMut) {
    start(SESSION_ACK, false, HEADERS + SessionHeader::SIZE, out);
    header.encode(out);
}
