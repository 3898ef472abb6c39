//! A cursor over the little-endian binary formats.

use std::fmt::Display;

use crate::error::{Error, Result};

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// The offset in the body at which `rest` ends.
    end: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, end: bytes.len() }
    }

    #[inline]
    pub(crate) fn starting_at(bytes: &'a [u8], offset: usize) -> Self {
        Self { rest: bytes.get(offset..).unwrap_or_default(), end: bytes.len() }
    }

    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[cold]
    pub(crate) fn malformed(&self, message: impl Display) -> Error {
        Error::malformed(message).at(self.offset())
    }

    #[cold]
    pub(crate) fn truncated(&self, needed: usize) -> Error {
        let left = self.rest.len();
        self.malformed(format_args!("the body is truncated: {needed} bytes needed, {left} left"))
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(|| self.truncated(len))?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.truncated(N))?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub(crate) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub(crate) fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_le_bytes)
    }

    /// An `INT32` that must not be negative.
    #[inline]
    pub(crate) fn count(&mut self) -> Result<usize> {
        let count = self.i32()?;
        usize::try_from(count).map_err(|_| self.malformed(format_args!("a length of {count}")))
    }

    /// 31 bits, seven to a byte (MS-NRBF 2.1.1.6, MC-NBFX 2.1.2, MC-NMF 2.2.2).
    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Result<usize> {
        match *self.rest {
            [small @ 0..0x80, ref rest @ ..] => {
                self.rest = rest;
                Ok(small.into())
            }
            _ => self.long_varint(),
        }
    }

    fn long_varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.u8()?;
            value |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        match self.u8()? {
            byte @ 0..8 => Ok(value | usize::from(byte) << 28),
            _ => Err(self.malformed("a length of more than 31 bits")),
        }
    }

    #[inline(always)]
    pub(crate) fn utf8(&mut self, len: usize) -> Result<&'a str> {
        let start = self.offset();
        std::str::from_utf8(self.take(len)?).map_err(|error| {
            Error::malformed("a string is not valid UTF-8").at(start + error.valid_up_to())
        })
    }

    /// UTF-8 after its length (MS-NRBF 2.1.1.6, MC-NBFX 2.1.3).
    #[inline(always)]
    pub(crate) fn string(&mut self) -> Result<&'a str> {
        let len = self.varint()?;
        self.utf8(len)
    }

    /// A reader for the bytes that follow their length, with the same offsets as this one.
    pub(crate) fn sized(&mut self) -> Result<Self> {
        let len = self.varint()?;
        Ok(Self { rest: self.take(len)?, end: self.offset() })
    }
}
