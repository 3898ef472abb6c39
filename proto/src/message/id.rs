//! The identities that a message carries: its own, and its sender's.

use std::fmt;
use std::str::FromStr;

use bytes::BufMut;
use uuid::Uuid;

use super::Mode;

/// Text that is not the identifier it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a {what}; write it as {example}")]
pub struct ParseIdError {
    what: &'static str,
    example: &'static str,
}

/// A message id or a correlation id (MS-MQMQ 2.2.18.1.3), written `guid\number` as .NET does.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId {
    /// The queue manager that sent the message.
    pub source: Uuid,
    /// The message's number there.
    pub number: u32,
}

impl MessageId {
    /// Reads the 20 bytes of the wire form. A correlation id may hold any.
    pub fn from_bytes(bytes: [u8; 20]) -> Self {
        let [guid @ .., a, b, c, d] = bytes;
        Self { source: Uuid::from_bytes_le(guid), number: u32::from_le_bytes([a, b, c, d]) }
    }

    /// The 20 bytes of the wire form.
    pub fn to_bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..16].copy_from_slice(&self.source.to_bytes_le());
        bytes[16..].copy_from_slice(&self.number.to_le_bytes());
        bytes
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r"{}\{}", self.source, self.number)
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for MessageId {
    type Err = ParseIdError;

    /// Also takes braces, a doubled backslash from JSON, and .NET's negative numbers.
    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let parse = || {
            let (source, number) = text.trim().split_once('\\')?;
            let number = number.trim_start_matches('\\');
            let number = number.parse().or_else(|_| number.parse().map(i32::cast_unsigned));
            Some(Self { source: source.parse().ok()?, number: number.ok()? })
        };
        let example = r"3f2b8c1e-5a47-4d09-9b6e-71c0a2d4e8f5\42";
        parse().ok_or(ParseIdError { what: "message id", example })
    }
}

/// A message's place in a server's queue (MS-MQDMPR 3.1.1.12), for as long as it stays there.
///
/// Remote read returns only the low seven bytes, so the top one may differ from what a Windows
/// application sees. Either form finds the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LookupId(pub u64);

impl LookupId {
    const TOP: u32 = 56;

    /// Ids must rise along a queue, which priorities sort unless it is transactional.
    #[doc(hidden)]
    pub fn likely(sequence: u64, mode: Mode, priority: u8) -> Self {
        Self(sequence).with_top(if mode == Mode::Transactional { 0 } else { 7 - priority })
    }

    /// The id if the server does as MS-MQDMPR 3.1.7.1.9 says, which is the other way round. The low
    /// bytes are unique on the server, so this cannot name another message.
    #[doc(hidden)]
    pub fn other_reading(self) -> Self {
        self.with_top(if self.0 >> Self::TOP == 0 { 7 } else { 0 })
    }

    /// The low seven bytes.
    #[doc(hidden)]
    pub fn sequence(self) -> u64 {
        self.with_top(0).0
    }

    #[doc(hidden)]
    pub fn with_top(self, top: u8) -> Self {
        Self(self.0 & ((1 << Self::TOP) - 1) | u64::from(top) << Self::TOP)
    }
}

impl fmt::Display for LookupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A Windows security identifier (MS-DTYP 2.4.2), written `S-1-5-21-…`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sid(Box<[u8]>);

impl Sid {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let [1, count, ..] = bytes else { return None };
        (bytes.len() == 8 + 4 * usize::from(*count)).then(|| Self(bytes.into()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.0[2..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        write!(f, "S-1-{authority}")?;
        let mut parts = self.0[8..].as_chunks().0.iter();
        parts.try_for_each(|part| write!(f, "-{}", u32::from_le_bytes(*part)))
    }
}

impl fmt::Debug for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Sid {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let parse = || {
            let text = text.trim().to_ascii_uppercase();
            let mut parts = text.strip_prefix("S-1-")?.split('-');
            let authority = parts.next()?.parse().ok().filter(|value: &u64| *value < 1 << 48)?;
            let mut bytes = vec![1, u8::try_from(parts.clone().count()).ok().filter(|n| *n <= 15)?];
            bytes.put_uint(authority, 6);
            for part in parts {
                bytes.put_u32_le(part.parse().ok()?);
            }
            Some(Self(bytes.into()))
        };
        parse().ok_or(ParseIdError { what: "security identifier", example: "S-1-5-21-1-2-3-1000" })
    }
}
