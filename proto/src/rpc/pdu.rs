//! The parts that PDUs have in common (C706 12.6, MS-RPCE 2.2.2).

use bytes::BytesMut;

use super::ndr::{DecodeError, Ndr, Reader, Writer, invalid, ndr_struct};
use super::{AuthLevel, AuthType, Error};

/// `PTYPE` values.
pub mod kind {
    pub const REQUEST: u8 = 0;
    pub const RESPONSE: u8 = 2;
    pub const FAULT: u8 = 3;
    pub const BIND: u8 = 11;
    pub const BIND_ACK: u8 = 12;
    pub const BIND_NAK: u8 = 13;
    pub const ALTER_CONTEXT: u8 = 14;
    pub const ALTER_CONTEXT_RESP: u8 = 15;
    pub const AUTH3: u8 = 16;
    pub const SHUTDOWN: u8 = 17;
    pub const CANCEL: u8 = 18;
    pub const ORPHANED: u8 = 19;
}

/// `pfc_flags` bits.
pub mod flag {
    pub const FIRST: u8 = 0x01;
    pub const LAST: u8 = 0x02;
    /// MS-RPCE 2.2.2.3.
    pub const HEADER_SIGN: u8 = 0x04;
    pub const MULTIPLEX: u8 = 0x10;
    pub const DID_NOT_EXECUTE: u8 = 0x20;
    pub const OBJECT_UUID: u8 = 0x80;
}

pub const HEADER_LEN: usize = 16;
/// Where the stub of a request or response starts.
pub const CALL_HEADER_LEN: usize = HEADER_LEN + 4 /* alloc_hint */ + 2 /* p_cont_id */ + 2 /* opnum */;
pub const FAULT_LEN: usize = CALL_HEADER_LEN + 4 /* status */ + 4 /* reserved */;
pub const TRAILER_LEN: usize = 8;
/// Little-endian integers, ASCII and IEEE floats.
pub const DREP: [u8; 4] = [0x10, 0, 0, 0];
/// The fragment size that we offer: four Ethernet segments.
pub const MAX_FRAGMENT: u16 = 5840;
/// `MustRecvFragSize`: what every implementation has to take.
pub const MIN_FRAGMENT: u16 = 1432;

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub kind: u8,
    pub flags: u8,
    pub call_id: u32,
}

impl Header {
    /// The header of a PDU that is not fragmented.
    pub fn whole(kind: u8, flags: u8, call_id: u32) -> Self {
        Self { kind, flags: flags | flag::FIRST | flag::LAST, call_id }
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn to_bytes(self, len: u16, token_len: u16) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..4].copy_from_slice(&[5, 0, self.kind, self.flags]);
        bytes[4..8].copy_from_slice(&DREP);
        bytes[8..10].copy_from_slice(&len.to_le_bytes());
        bytes[10..12].copy_from_slice(&token_len.to_le_bytes());
        bytes[12..].copy_from_slice(&self.call_id.to_le_bytes());
        bytes
    }
}

/// The fields of a `sec_trailer` that name a security context (MS-RPCE 2.2.2.11).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AuthContext {
    pub auth_type: AuthType,
    pub level: AuthLevel,
    pub id: u32,
}

impl AuthContext {
    pub fn trailer(self, padding: usize) -> [u8; TRAILER_LEN] {
        let [a, b, c, d] = self.id.to_le_bytes();
        [self.auth_type.0, self.level.0, padding as u8, 0, a, b, c, d]
    }
}

/// A `sec_trailer` and the token after it.
#[derive(Debug, Clone, Copy)]
pub struct Verifier<'a> {
    pub context: AuthContext,
    pub token: &'a [u8],
}

ndr_struct! {
    /// What follows the common header in a request, a response and a fault.
    pub struct CallHeader {
        pub alloc_hint: u32,
        pub context_id: u16,
        /// In an answer, the cancel count and a reserved byte.
        pub opnum: u16,
    }
}

/// One whole PDU, long enough for its header, trailer and token.
#[derive(Debug)]
pub struct Pdu {
    pub header: Header,
    pub bytes: BytesMut,
    pub token_len: usize,
}

impl Pdu {
    /// Splits the first PDU off `input`, once it is all there.
    pub fn split(input: &mut BytesMut) -> Result<Option<Self>, Error> {
        let Some(start) = input.first_chunk::<HEADER_LEN>() else { return Ok(None) };
        let [major, minor, kind, flags, drep, _, _, _, l0, l1, t0, t1, call_id @ ..] = *start;
        if major != 5 || minor > 1 || drep != DREP[0] {
            return Err(Error::NotRpc);
        }
        let len = usize::from(u16::from_le_bytes([l0, l1]));
        let token_len = usize::from(u16::from_le_bytes([t0, t1]));
        if len < HEADER_LEN + verifier_len(token_len) {
            return Ok(invalid("frag_length", "is less than the header and the token")?);
        }
        let header = Header { kind, flags, call_id: u32::from_le_bytes(call_id) };
        Ok((input.len() >= len).then(|| Self { header, bytes: input.split_to(len), token_len }))
    }

    /// Where the body and its padding end.
    pub fn body_end(&self) -> usize {
        self.bytes.len() - verifier_len(self.token_len)
    }

    /// Decodes the fields after the common header.
    pub fn body<T: Ndr>(&self) -> Result<T, DecodeError> {
        Reader::over(&self.bytes[HEADER_LEN..self.body_end()]).get()
    }

    pub fn verifier(&self) -> Option<Verifier<'_>> {
        let (trailer, token) = self.bytes[self.body_end()..].split_first_chunk::<TRAILER_LEN>()?;
        let [auth_type, level, _, _, id @ ..] = *trailer;
        let (auth_type, level) = (AuthType(auth_type), AuthLevel(level));
        Some(Verifier {
            context: AuthContext { auth_type, level, id: u32::from_le_bytes(id) },
            token,
        })
    }

    /// `auth_pad_length`.
    pub fn padding(&self) -> usize {
        self.bytes.get(self.body_end() + 2).map_or(0, |&padding| padding.into())
    }
}

pub fn verifier_len(token_len: usize) -> usize {
    if token_len == 0 { 0 } else { TRAILER_LEN + token_len }
}

/// Appends a PDU that is neither fragmented nor sealed.
pub fn write(
    out: &mut BytesMut,
    header: Header,
    body: &impl Ndr,
    verifier: Option<Verifier<'_>>,
) -> Result<(), Error> {
    let start = out.len();
    let mut writer = Writer::new(out);
    writer.raw(&[0; HEADER_LEN]).put(body);
    let mut token_len = 0;
    if let Some(Verifier { context, token }) = verifier {
        // The bodies that carry a log-on token all end on a multiple of 4, as C706 13.2.6.1 asks.
        writer.raw(&context.trailer(0)).raw(token);
        token_len = token.len();
    }
    let size = writer.len();
    let Ok(len) = u16::try_from(size) else {
        out.truncate(start);
        return Err(Error::TooLarge { size, limit: u16::MAX.into() });
    };
    out[start..][..HEADER_LEN].copy_from_slice(&header.to_bytes(len, token_len as u16));
    Ok(())
}

ndr_struct! {
    /// The body of a fault (C706 12.6.4.7). Some servers leave out the reserved field after it.
    pub struct FaultBody {
        pub call: CallHeader,
        pub status: u32,
    }
}
