//! What a body may ask of the decoder. Past any of these, the error is [`ErrorKind::Limit`].

use std::cell::Cell;

use crate::error::{Error, ErrorKind, Result};

/// The largest body that is decoded, in bytes: sixteen times what MSMQ carries.
pub const MAX_BODY: usize = 64 << 20;

/// How deeply XML elements, and the values of the dynamic and text views, may nest.
pub const MAX_DEPTH: usize = 1000;

/// How deeply your own types may nest, read or written, and binary records inside one another.
///
/// It is lower than [`MAX_DEPTH`] because derived code can use kilobytes of stack a level.
pub const MAX_TYPED_DEPTH: usize = 200;

/// How many objects or elements a body may hold: one for each byte of the largest message.
pub const MAX_OBJECTS: usize = 4 << 20;

/// How many declarations of the XML Schema instance namespace may be in scope at once.
pub const MAX_XSI_PREFIXES: usize = 64;

/// The size to which any body may expand through shared references, null runs and dictionaries.
///
/// A value counts as 32 bytes, plus its name and its text.
pub const BASE_EXPANSION: usize = 64 << 20;

/// What each byte of the body adds to [`BASE_EXPANSION`].
pub const EXPANSION_PER_BYTE: usize = 64;

const VALUE_SIZE: usize = 32;

/// What is left of one body's allowance for expansion.
pub(crate) struct Budget {
    left: Cell<usize>,
    allowance: usize,
}

impl Budget {
    pub(crate) fn for_body(len: usize) -> Result<Self> {
        if len > MAX_BODY {
            return Err(exceeded(format_args!("{MAX_BODY} bytes in a body")));
        }
        let allowance = len.saturating_mul(EXPANSION_PER_BYTE).saturating_add(BASE_EXPANSION);
        // Positions in expanded text are kept in 32 bits, twice over.
        let allowance = allowance.min(i32::MAX as usize);
        Ok(Self { left: Cell::new(allowance), allowance })
    }

    pub(crate) fn allowance(&self) -> usize {
        self.allowance
    }

    /// Pays for values and text before they are made.
    #[inline]
    pub(crate) fn spend(&self, values: usize, text: usize) -> Result<()> {
        let cost = values.saturating_mul(VALUE_SIZE).saturating_add(text);
        let left = self.left.get().checked_sub(cost);
        self.left.set(left.ok_or_else(|| over_expanded(self.allowance))?);
        Ok(())
    }
}

#[cold]
pub(crate) fn over_expanded(allowance: usize) -> Error {
    exceeded(format_args!("{allowance} bytes of expansion through references or runs"))
}

#[cold]
pub(crate) fn exceeded(limit: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Limit, format_args!("past the limit of {limit}"))
}

/// The depth one level further in.
#[inline]
pub(crate) fn deeper(depth: usize, limit: usize) -> Result<usize> {
    if depth >= limit {
        return Err(exceeded(format_args!("{limit} levels of nesting")));
    }
    Ok(depth + 1)
}

/// The index of the object that follows `count` others.
#[inline]
pub(crate) fn next_object(count: usize) -> Result<u32> {
    if count >= MAX_OBJECTS {
        return Err(exceeded(format_args!("{MAX_OBJECTS} objects in a body")));
    }
    Ok(count as u32)
}
