//! BaseHeader (MS-MQMQ 2.2.19.1), which starts every packet and says how long it is.

use super::reader::{Decoded, Reader, invalid};
use super::{DecodeError, SessionHeader, fields};

/// The largest packet, headers included.
pub const MAX_PACKET_SIZE: usize = 0x0040_0000;
/// A lifetime without end.
pub const INFINITE: u32 = u32::MAX;

pub(crate) const BASE_SIZE: usize = 16;
const VERSION: u8 = 0x10;
const SIGNATURE: u32 = 0x524F_494C;

pub(super) const PRIORITY: u16 = 0x07;
pub(super) const INTERNAL: u16 = 1 << 3;
pub(super) const SESSION: u16 = 1 << 4;
pub(super) const DEBUG: u16 = 1 << 5;
pub(super) const TRACE: u16 = 1 << 8;

pub(super) struct BaseHeader {
    pub(super) flags: u16,
    pub(super) packet_size: usize,
    pub(super) time_to_reach_queue: u32,
}

impl BaseHeader {
    #[inline(always)]
    pub(super) fn decode(r: &mut Reader<'_>) -> Decoded<Self> {
        let base = Self::read(r)?;
        let size = base.packet_size as u32;
        if !(BASE_SIZE + 4..=MAX_PACKET_SIZE).contains(&base.packet_size) {
            return invalid("PacketSize", size, "from 20 bytes to 4 MiB (0x400000)");
        }
        if base.flags & INTERNAL != 0 && base.packet_size > super::internal::LARGEST {
            return invalid("PacketSize", size, "at most 572 in an internal packet");
        }
        Ok(base)
    }

    /// As `decode`, but takes any PacketSize.
    #[inline(always)]
    pub(super) fn read(r: &mut Reader<'_>) -> Decoded<Self> {
        let version = r.u8("VersionNumber")?;
        if version != VERSION {
            return invalid("VersionNumber", version, "0x10; is the peer speaking MSMQ?");
        }
        r.u8("Reserved")?;
        let flags = r.u16("BaseHeader.Flags")?;
        let signature = r.u32("Signature")?;
        if signature != SIGNATURE {
            return invalid("Signature", signature, "0x524f494c; is the peer speaking MSMQ?");
        }
        let packet_size = r.u32("PacketSize")? as usize;
        Ok(Self { flags, packet_size, time_to_reach_queue: r.u32("TimeToReachQueue")? })
    }

    #[inline(always)]
    pub(super) fn to_bytes(&self) -> [u8; BASE_SIZE] {
        fields![BASE_SIZE;
            [VERSION, 0],
            self.flags.to_le_bytes(),
            SIGNATURE.to_le_bytes(),
            (self.packet_size as u32).to_le_bytes(),
            self.time_to_reach_queue.to_le_bytes(),
        ]
    }
}

/// The length on the wire of the packet that starts `bytes`, once its BaseHeader is there.
#[inline]
pub fn frame_size(bytes: &[u8]) -> Result<Option<usize>, DecodeError> {
    let base = match BaseHeader::decode(&mut Reader::new(bytes)) {
        Err(DecodeError::Truncated { .. }) => return Ok(None),
        other => other?,
    };
    // PacketSize leaves out a message's SessionHeader, but counts a SessionAck's (MS-MQQB 4.1.8).
    let uncounted = base.flags & (INTERNAL | SESSION) == SESSION;
    Ok(Some(base.packet_size + if uncounted { SessionHeader::SIZE } else { 0 }))
}

pub(crate) fn is_internal(frame: &[u8]) -> bool {
    frame.get(2).is_some_and(|flags| u16::from(*flags) & INTERNAL != 0)
}
