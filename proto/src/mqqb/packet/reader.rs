//! Runs nom's parsers field by field, and names the field when one fails.

use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use uuid::Uuid;

/// A packet that breaks the specification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The field, or the size given for it, passes the end of the packet.
    #[error("{field} needs {needed} bytes, and the packet has {left} left")]
    Truncated {
        /// The field's name in the specification.
        field: &'static str,
        /// Its size.
        needed: usize,
        /// What was left of the packet.
        left: usize,
    },
    /// The field holds a value that it may not.
    #[error("{field} is {value:#x}, but must be {rule}")]
    Invalid {
        /// The field's name in the specification.
        field: &'static str,
        /// What it holds.
        value: u32,
        /// What it may hold.
        rule: &'static str,
    },
}

pub(crate) type Decoded<T> = Result<T, DecodeError>;

pub(crate) fn invalid<T>(
    field: &'static str,
    value: impl Into<u32>,
    rule: &'static str,
) -> Decoded<T> {
    Err(DecodeError::Invalid { field, value: value.into(), rule })
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    packet: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(crate) fn new(packet: &'a [u8]) -> Self {
        Self { packet, rest: packet }
    }

    #[inline(always)]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(crate) fn offset(&self) -> usize {
        self.packet.len() - self.rest.len()
    }

    #[inline(always)]
    fn run<T>(
        &mut self,
        field: &'static str,
        needed: usize,
        mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    ) -> Decoded<T> {
        let truncated = DecodeError::Truncated { field, needed, left: self.rest.len() };
        let (rest, value) = parser.parse_complete(self.rest).map_err(|_| truncated)?;
        self.rest = rest;
        Ok(value)
    }

    #[inline(always)]
    pub(crate) fn u8(&mut self, field: &'static str) -> Decoded<u8> {
        self.run(field, 1, le_u8)
    }

    #[inline(always)]
    pub(crate) fn u16(&mut self, field: &'static str) -> Decoded<u16> {
        self.run(field, 2, le_u16)
    }

    #[inline(always)]
    pub(crate) fn u32(&mut self, field: &'static str) -> Decoded<u32> {
        self.run(field, 4, le_u32)
    }

    #[inline(always)]
    pub(crate) fn u64(&mut self, field: &'static str) -> Decoded<u64> {
        self.run(field, 8, le_u64)
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, field: &'static str, size: usize) -> Decoded<&'a [u8]> {
        self.run(field, size, take(size))
    }

    /// By reference, for the hot path: an array that shares a `Result` with the error is compiled
    /// into many small moves.
    #[inline(always)]
    pub(crate) fn fixed<const N: usize>(&mut self, field: &'static str) -> Decoded<&'a [u8; N]> {
        self.run(field, N, take(N).map_opt(|bytes: &'a [u8]| bytes.try_into().ok()))
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self, field: &'static str) -> Decoded<[u8; N]> {
        self.fixed(field).copied()
    }

    #[inline(always)]
    pub(crate) fn guid(&mut self, field: &'static str) -> Decoded<Uuid> {
        self.array(field).map(Uuid::from_bytes_le)
    }

    /// UTF-16 text of `size` bytes, without its terminator. One that lacks it is cut, if need be,
    /// so that it can be written again in the field's `largest` size.
    #[inline(always)]
    pub(crate) fn text(
        &mut self,
        field: &'static str,
        size: usize,
        largest: usize,
    ) -> Decoded<&'a [u8]> {
        let text = self.bytes(field, size)?;
        Ok(text.strip_suffix(&[0, 0]).unwrap_or(&text[..size.min(largest - 2)]))
    }

    /// Steps over padding, which may hold anything (MS-MQMQ 2.2.19.3).
    #[inline(always)]
    pub(crate) fn align(&mut self) {
        self.rest = self.rest.get(padding(self.offset())..).unwrap_or_default();
    }

    /// Reads something only if a flag announces it.
    #[inline(always)]
    pub(crate) fn when<T>(
        &mut self,
        present: bool,
        read: impl FnOnce(&mut Self) -> Decoded<T>,
    ) -> Decoded<Option<T>> {
        present.then(|| read(self)).transpose()
    }

    /// The bytes that `walk` steps over, to be carried as they are.
    pub(crate) fn span(
        &mut self,
        walk: impl FnOnce(&mut Self) -> Decoded<()>,
    ) -> Decoded<&'a [u8]> {
        let start = self.offset();
        walk(self)?;
        self.align();
        Ok(&self.packet[start..self.offset()])
    }
}

/// The bytes that bring `size` to a multiple of four.
pub(crate) const fn padding(size: usize) -> usize {
    size.wrapping_neg() % 4
}

pub(crate) const fn padded(size: usize) -> usize {
    size + padding(size)
}
