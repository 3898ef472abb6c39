//! The layout of NTLM's three messages (MS-NLMP 2.2).

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::rpc::AuthError;
use crate::rpc::ndr::{DecodeError, Ndr, Reader, invalid};

const SIGNATURE: &[u8; 8] = b"NTLMSSP\0";

/// `NegotiateFlags` (2.2.2.5).
pub mod flag {
    pub const UNICODE: u32 = 0x1;
    pub const REQUEST_TARGET: u32 = 0x4;
    pub const SIGN: u32 = 0x10;
    pub const SEAL: u32 = 0x20;
    pub const NTLM: u32 = 0x200;
    pub const ALWAYS_SIGN: u32 = 0x8000;
    pub const TARGET_TYPE_SERVER: u32 = 0x2_0000;
    pub const EXTENDED_SESSION_SECURITY: u32 = 0x8_0000;
    pub const TARGET_INFO: u32 = 0x80_0000;
    pub const VERSION: u32 = 0x200_0000;
    pub const KEYS_128: u32 = 0x2000_0000;
    pub const KEY_EXCHANGE: u32 = 0x4000_0000;

    pub const REQUIRED: u32 =
        UNICODE | SIGN | SEAL | EXTENDED_SESSION_SECURITY | KEYS_128 | KEY_EXCHANGE;
    pub const OFFERED: u32 = REQUIRED | REQUEST_TARGET | NTLM | ALWAYS_SIGN | VERSION;
}

/// `AvId` (2.2.2.1).
pub mod av {
    pub const END: u16 = 0;
    pub const COMPUTER_NAME: u16 = 1;
    pub const DOMAIN_NAME: u16 = 2;
    pub const DNS_COMPUTER_NAME: u16 = 3;
    pub const DNS_DOMAIN_NAME: u16 = 4;
    pub const FLAGS: u16 = 6;
    pub const TIMESTAMP: u16 = 7;
    pub const TARGET_NAME: u16 = 9;
    pub const CHANNEL_BINDINGS: u16 = 10;

    /// In the value of [`FLAGS`].
    pub const HAS_MIC: u32 = 2;
}

/// `VERSION` (2.2.2.10) is for debugging only: we claim no Windows release, and NTLM revision 15.
pub const VERSION: [u8; 8] = [0, 0, 0, 0, 0, 0, 0, 15];
/// Where the MIC lies in an `AUTHENTICATE_MESSAGE`.
pub const MIC: Range<usize> = 72..88;

pub fn require_strength(flags: u32) -> Result<(), AuthError> {
    match flags & flag::REQUIRED {
        flag::REQUIRED => Ok(()),
        _ => Err(AuthError::TooWeak("NTLMv2 sealing with 128-bit keys and key exchange")),
    }
}

/// Tenths of a microsecond since 1601.
pub fn filetime(time: SystemTime) -> [u8; 8] {
    let epoch = UNIX_EPOCH - Duration::from_secs(11_644_473_600);
    ((time.duration_since(epoch).unwrap_or_default().as_nanos() / 100) as u64).to_le_bytes()
}

/// A part of a message's fixed portion.
pub enum Part<'a> {
    /// Bytes that stand there themselves.
    Inline(&'a [u8]),
    /// Bytes that go in the payload, and leave their length and offset there.
    Payload(&'a [u8]),
}

pub fn build(kind: u32, parts: &[Part<'_>]) -> Result<Vec<u8>, DecodeError> {
    let size = |part: &Part<'_>| if let Part::Inline(bytes) = part { bytes.len() } else { 8 };
    let mut message = [&SIGNATURE[..], &kind.to_le_bytes()].concat();
    let payload_start = message.len() + parts.iter().map(size).sum::<usize>();
    let mut payload = Vec::new();
    for part in parts {
        match part {
            Part::Inline(bytes) => message.extend(*bytes),
            Part::Payload(bytes) => {
                message.extend(length(bytes)?.repeat(2));
                message.extend(((payload_start + payload.len()) as u32).to_le_bytes());
                payload.extend(*bytes);
            }
        }
    }
    message.append(&mut payload);
    Ok(message)
}

fn length(bytes: &[u8]) -> Result<[u8; 2], DecodeError> {
    u16::try_from(bytes.len()).map(u16::to_le_bytes).or(invalid("an NTLM field", "is too long"))
}

/// Walks a message's fixed portion.
pub struct Parser<'a> {
    message: &'a [u8],
    fixed: Reader<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(message: &'a [u8], kind: u32) -> Result<Self, DecodeError> {
        let mut fixed = Reader::over(message);
        if (fixed.get()?, fixed.get()?) != (*SIGNATURE, kind) {
            return invalid("the token", "is not the NTLM message that comes next");
        }
        Ok(Self { message, fixed })
    }

    pub fn inline<T: Ndr>(&mut self) -> Result<T, DecodeError> {
        self.fixed.get()
    }

    pub fn payload(&mut self) -> Result<&'a [u8], DecodeError> {
        let (len, _capacity) = (self.inline::<u16>()?, self.inline::<u16>()?);
        let from_offset = self.message.get(self.fixed.count()?..).unwrap_or_default();
        Reader::over(from_offset).raw(len.into())
    }
}

/// A list of `AV_PAIR`s, without its terminator.
pub struct Pairs<'a>(pub Vec<(u16, &'a [u8])>);

impl<'a> Pairs<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let (mut input, mut pairs) = (Reader::over(bytes), Vec::new());
        loop {
            // Pairs are not aligned.
            let (id, len) = (u16::from_le_bytes(input.get()?), u16::from_le_bytes(input.get()?));
            if id == av::END {
                return Ok(Self(pairs));
            }
            pairs.push((id, input.raw(len.into())?));
        }
    }

    pub fn get(&self, wanted: u16) -> Option<&'a [u8]> {
        self.0.iter().find(|(id, _)| *id == wanted).map(|(_, value)| *value)
    }

    pub fn set(&mut self, id: u16, value: &'a [u8]) {
        self.0.retain(|(other, _)| *other != id);
        self.0.push((id, value));
    }

    pub fn flags(&self) -> Result<u32, DecodeError> {
        self.get(av::FLAGS).map_or(Ok(0), |value| Reader::over(value).get())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, DecodeError> {
        let mut bytes = Vec::new();
        for (id, value) in self.0.iter().chain(&[(av::END, &[][..])]) {
            bytes.extend([&id.to_le_bytes()[..], &length(value)?, value].concat());
        }
        Ok(bytes)
    }
}
