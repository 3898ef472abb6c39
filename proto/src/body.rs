//! A message's payload and the number that says how to read it.

use std::fmt;

use bytes::Bytes;

/// How a body is to be read: an OLE `VARTYPE` (MS-MQMQ 2.2.12) or a formatter's own number.
///
/// Any number is carried, since real senders use more than the specification lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct BodyType(pub u32);

impl BodyType {
    /// No stated type: raw streams and .NET's `XmlMessageFormatter`.
    pub const NONE: Self = Self(0);
    /// .NET's `BinaryMessageFormatter`.
    pub const BINARY: Self = Self(768);
    /// `VT_VECTOR | VT_UI1`: a COM byte array, and WCF's `netMsmqBinding`.
    pub const BYTES: Self = Self(0x1011);
}

/// A message's payload with its [`BodyType`]. Cloning shares the bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Body {
    bytes: Bytes,
    body_type: BodyType,
}

impl Body {
    /// A body of the given type. For raw bytes or UTF-8 text, `into()` is enough.
    pub fn new(bytes: impl Into<Bytes>, body_type: BodyType) -> Self {
        Self { bytes: bytes.into(), body_type }
    }

    /// The payload.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// How the payload is to be read.
    pub fn body_type(&self) -> BodyType {
        self.body_type
    }
}

// Bodies hold users' data, which must stay out of logs.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Body({} bytes, type {})", self.bytes.len(), self.body_type.0)
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

macro_rules! raw_body_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Body {
            fn from(raw: $source) -> Self {
                Self::new(raw, BodyType::NONE)
            }
        }
    )*};
}
raw_body_from!(Bytes, Vec<u8>, String);

impl From<&[u8]> for Body {
    fn from(raw: &[u8]) -> Self {
        Bytes::copy_from_slice(raw).into()
    }
}

impl<const N: usize> From<&[u8; N]> for Body {
    fn from(raw: &[u8; N]) -> Self {
        raw.as_slice().into()
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}
