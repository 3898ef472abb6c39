//! NDR 2.0 in little-endian order (C706 chapter 14), as far as MSMQ's interfaces use it.
//!
//! Each primitive aligns itself to its size, counted from the start of the stub.

use bytes::{BufMut, Bytes, BytesMut};
use uuid::Uuid;

use crate::Hresult;

/// A value with an NDR form.
pub trait Ndr {
    /// Appends the value.
    fn encode(&self, out: &mut Writer<'_>);

    /// Reads the value.
    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError>
    where
        Self: Sized;

    /// The value as a whole stub.
    fn to_stub(&self) -> Bytes {
        let mut stub = BytesMut::new();
        self.encode(&mut Writer::new(&mut stub));
        stub.freeze()
    }

    /// Reads a stub, ignoring what follows the value: padding is allowed there (MS-RPCE 2.2.2.13).
    fn from_stub(stub: &Bytes) -> Result<Self, DecodeError>
    where
        Self: Sized,
    {
        Reader::new(stub).get()
    }
}

/// Bytes that are not the value they should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end too soon.
    #[error("{needed} bytes are needed at offset {offset}, and {present} are present")]
    Truncated {
        /// Where the value starts.
        offset: usize,
        /// Its size.
        needed: usize,
        /// What is left.
        present: usize,
    },
    /// A field breaks a rule.
    #[error("{field} {reason}")]
    Invalid {
        /// The field's name in the specification.
        field: &'static str,
        /// What is wrong with it.
        reason: &'static str,
    },
}

pub(super) fn invalid<T>(field: &'static str, reason: &'static str) -> Result<T, DecodeError> {
    Err(DecodeError::Invalid { field, reason })
}

pub(super) fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Windows allows lone surrogates in names, and one such name must not spoil a whole listing.
pub(super) fn from_utf16(bytes: &[u8]) -> String {
    let units = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Appends a stub to a buffer.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut BytesMut,
    start: usize,
    next_referent: u32,
}

impl<'a> Writer<'a> {
    /// Starts a stub at the end of `out`.
    pub fn new(out: &'a mut BytesMut) -> Self {
        Self { start: out.len(), out, next_referent: 0x0002_0000 }
    }

    /// Appends a value.
    #[inline]
    pub fn put(&mut self, value: &impl Ndr) -> &mut Self {
        value.encode(self);
        self
    }

    /// Appends bytes as they are.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    /// Pads with zeros to a multiple of `size`.
    #[inline]
    pub fn align(&mut self, size: usize) -> &mut Self {
        let len = self.len();
        if !len.is_multiple_of(size) {
            self.out.put_bytes(0, len.next_multiple_of(size) - len);
        }
        self
    }

    /// Appends a 32-bit count. No stub that a peer would accept has one that overflows.
    pub fn count(&mut self, count: usize) -> &mut Self {
        self.put(&u32::try_from(count).unwrap_or(u32::MAX))
    }

    /// Appends a unique pointer: a fresh referent id, or null.
    pub fn pointer(&mut self, present: bool) -> &mut Self {
        let referent = if present { self.next_referent } else { 0 };
        self.next_referent += 4;
        self.put(&referent)
    }

    /// Appends a conformant array of values that hold no pointers.
    pub fn array(&mut self, items: &[impl Ndr]) -> &mut Self {
        items.iter().fold(self.count(items.len()), |out, item| out.put(item))
    }

    pub(super) fn len(&self) -> usize {
        self.out.len() - self.start
    }
}

/// Walks a stub.
#[derive(Debug, Clone)]
pub struct Reader<'a> {
    data: &'a [u8],
    offset: usize,
    owner: Option<&'a Bytes>,
}

impl<'a> Reader<'a> {
    /// Starts at the beginning of `stub`, whose memory the decoded byte arrays will share.
    pub fn new(stub: &'a Bytes) -> Self {
        Self { data: stub, offset: 0, owner: Some(stub) }
    }

    pub(super) fn over(data: &'a [u8]) -> Self {
        Self { data, offset: 0, owner: None }
    }

    /// Reads a value.
    #[inline]
    pub fn get<T: Ndr>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// Takes `len` bytes as they are.
    #[inline]
    pub fn raw(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let bytes = self.rest().get(..len).ok_or_else(|| self.truncated(len))?;
        self.offset += len;
        Ok(bytes)
    }

    /// Takes `len` bytes that outlive the reader.
    pub fn bytes(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        let bytes = self.raw(len)?;
        Ok(self.owner.map_or_else(|| Bytes::copy_from_slice(bytes), |stub| stub.slice_ref(bytes)))
    }

    /// Skips the padding up to a multiple of `size`.
    #[inline]
    pub fn align(&mut self, size: usize) -> &mut Self {
        self.offset = self.offset.next_multiple_of(size);
        self
    }

    /// Reads a 32-bit count.
    pub fn count(&mut self) -> Result<usize, DecodeError> {
        Ok(self.get::<u32>()? as usize)
    }

    /// Reads an array's own count, which must repeat the earlier `field`.
    pub fn same_count(&mut self, field: &'static str, count: usize) -> Result<(), DecodeError> {
        if self.count()? == count {
            Ok(())
        } else {
            invalid(field, "differs from its array's size")
        }
    }

    /// Reads a pointer, and tells whether its referent follows.
    pub fn pointer(&mut self) -> Result<bool, DecodeError> {
        Ok(self.get::<u32>()? != 0)
    }

    /// Reads `count` items. Memory grows with the items present, whatever `count` claims.
    pub fn repeat<T>(
        &mut self,
        count: usize,
        mut item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        (0..count).map(|_| item(self)).collect()
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.data.get(self.offset..).unwrap_or_default()
    }

    fn truncated(&self, needed: usize) -> DecodeError {
        DecodeError::Truncated { offset: self.offset, needed, present: self.rest().len() }
    }
}

impl<const N: usize> Ndr for [u8; N] {
    #[inline]
    fn encode(&self, out: &mut Writer<'_>) {
        out.raw(self);
    }

    #[inline]
    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let bytes = *input.rest().first_chunk().ok_or_else(|| input.truncated(N))?;
        input.offset += N;
        Ok(bytes)
    }
}

/// Gives `$type` the form of `$wire`, aligned to `$align`.
macro_rules! ndr_as {
    ($type:ty, $wire:ty, $align:expr, $to_wire:expr, $from_wire:expr) => {
        impl $crate::rpc::ndr::Ndr for $type {
            #[inline]
            fn encode(&self, out: &mut $crate::rpc::ndr::Writer<'_>) {
                let to_wire: fn(Self) -> $wire = $to_wire;
                out.align($align).put(&to_wire(*self));
            }

            #[inline]
            fn decode(
                input: &mut $crate::rpc::ndr::Reader<'_>,
            ) -> Result<Self, $crate::rpc::ndr::DecodeError> {
                input.align($align).get::<$wire>().map($from_wire)
            }
        }
    };
    ($type:ty, $wire:ty) => {
        $crate::rpc::ndr::ndr_as!($type, $wire, 1, |value| value.0, Self);
    };
}
pub(super) use ndr_as;

macro_rules! integers {
    ($($type:ty),*) => {$(
        ndr_as!(
            $type, [u8; size_of::<$type>()], size_of::<$type>(),
            Self::to_le_bytes, Self::from_le_bytes
        );
    )*};
}
integers!(u8, u16, u32, u64, i8, i16, i32, i64);
ndr_as!(Uuid, [u8; 16], 4, |id| id.to_bytes_le(), Self::from_bytes_le);
ndr_as!(bool, u32, 4, u32::from, |long| long != 0);
ndr_as!(Hresult, u32);

/// A `[string] wchar_t*` referent: conformant, varying and terminated (C706 14.3.4).
impl Ndr for String {
    fn encode(&self, out: &mut Writer<'_>) {
        let text = utf16(self);
        let units = text.len() / 2 + 1;
        out.count(units).count(0).count(units).raw(&text).put(&0u16);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (maximum, offset, units) = (input.count()?, input.count()?, input.count()?);
        if offset != 0 || units > maximum {
            return invalid("a string", "lies outside its bounds");
        }
        match input.raw(units.saturating_mul(2))? {
            [text @ .., 0, 0] => Ok(from_utf16(text)),
            _ => invalid("a string", "lacks its terminator"),
        }
    }
}

/// Declares a struct whose NDR form is its fields in order.
macro_rules! ndr_struct {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        $vis struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl $crate::rpc::ndr::Ndr for $name {
            #[inline]
            fn encode(&self, _out: &mut $crate::rpc::ndr::Writer<'_>) {
                $(_out.put(&self.$field);)*
            }

            #[inline]
            fn decode(
                _input: &mut $crate::rpc::ndr::Reader<'_>,
            ) -> Result<Self, $crate::rpc::ndr::DecodeError> {
                Ok(Self { $($field: _input.get()?,)* })
            }
        }
    )*};
}
pub(super) use ndr_struct;
