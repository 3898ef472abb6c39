//! `PROPVARIANT` (MS-MQMQ 2.2.13), which travels only in arrays.

use bytes::Bytes;
use uuid::Uuid;

use crate::rpc::ndr::{DecodeError, Ndr, Reader, Writer, invalid};

/// Properties nest one vector of variants in the outer array, and no more.
const MAX_DEPTH: usize = 4;

/// Where the arm of a [`Variant`] starts. The IDL has no `ms_union`, but a compiler switch can
/// turn it on unseen (MS-RPCE 2.2.4.5).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum UnionLayout {
    /// At the arm's own alignment, as the published IDL has it.
    #[default]
    Idl,
    /// At the alignment of the widest arm.
    MsUnion,
}

impl UnionLayout {
    fn arm_alignment(self) -> usize {
        if self == Self::MsUnion { 8 } else { 1 }
    }
}

macro_rules! variants {
    ($($(#[$doc:meta])* $name:ident $(($type:ty))? = $vt:literal,)*) => {
        /// A property's value (`PROPVARIANT`, MS-MQMQ 2.2.13).
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Variant { $($(#[$doc])* $name $(($type))?,)* }

        impl Variant {
            /// Its `VARTYPE` (MS-MQMQ 2.2.12).
            pub fn vt(&self) -> u16 {
                match self { $(Self::$name { .. } => $vt,)* }
            }

            /// The zero or empty value of a type.
            fn blank(vt: u16) -> Option<Self> {
                match vt {
                    $($vt => Some(Self::$name $((<$type>::default()))?),)*
                    _ => None,
                }
            }
        }
    };
}

variants! {
    /// `VT_EMPTY`.
    Empty = 0,
    /// `VT_NULL`: a value to be filled in, or one that does not apply.
    Null = 1,
    /// `VT_I2`.
    I16(i16) = 2,
    /// `VT_I4`.
    I32(i32) = 3,
    /// `VT_BOOL`.
    Bool(bool) = 11,
    /// `VT_I1`.
    I8(i8) = 16,
    /// `VT_UI1`.
    U8(u8) = 17,
    /// `VT_UI2`.
    U16(u16) = 18,
    /// `VT_UI4`.
    U32(u32) = 19,
    /// `VT_I8`.
    I64(i64) = 20,
    /// `VT_UI8`.
    U64(u64) = 21,
    /// `VT_LPWSTR`. A null pointer reads as empty.
    String(String) = 31,
    /// `VT_BLOB`.
    Blob(Bytes) = 65,
    /// `VT_CLSID`. A null pointer reads as nil.
    Guid(Uuid) = 72,
    /// `VT_VECTOR | VT_I4`.
    I32s(Vec<i32>) = 0x1003,
    /// `VT_VECTOR | VT_VARIANT`.
    Variants(Vec<Variant>) = 0x100C,
    /// `VT_VECTOR | VT_UI1`.
    U8s(Bytes) = 0x1011,
    /// `VT_VECTOR | VT_UI2`.
    U16s(Vec<u16>) = 0x1012,
    /// `VT_VECTOR | VT_UI4`.
    U32s(Vec<u32>) = 0x1013,
    /// `VT_VECTOR | VT_UI8`.
    U64s(Vec<u64>) = 0x1015,
    /// `VT_VECTOR | VT_LPWSTR`.
    Strings(Vec<String>) = 0x101F,
    /// `VT_VECTOR | VT_CLSID`.
    Guids(Vec<Uuid>) = 0x1048,
}

/// Appends a conformant array: its count, each structure, then what each points to.
pub fn encode_all(variants: &[Variant], layout: UnionLayout, out: &mut Writer<'_>) {
    out.count(variants.len());
    for variant in variants {
        let vt = variant.vt();
        // The 64-bit arms align the structure, whichever arm is chosen.
        out.align(8).put(&vt).put(&[0u8; 6]).put(&vt).align(layout.arm_alignment());
        variant.encode_arm(out);
    }
    for variant in variants.iter().filter(|variant| variant.vector_len() != Some(0)) {
        variant.encode_referent(layout, out);
    }
}

/// Reads what [`encode_all`] writes after the count.
pub fn decode_all(
    input: &mut Reader<'_>,
    count: usize,
    layout: UnionLayout,
    depth: usize,
) -> Result<Vec<Variant>, DecodeError> {
    if depth > MAX_DEPTH {
        return invalid("capropvar", "nests too deeply");
    }
    let arms = input.repeat(count, |input| {
        let (vt, _reserved) = (input.align(8).get::<u16>()?, input.raw(6)?);
        let Some(mut variant) = Variant::blank(vt) else { return invalid("vt", "is unknown") };
        if input.get::<u16>()? != vt {
            return invalid("vt", "differs from its union's");
        }
        let referent = variant.decode_arm(input.align(layout.arm_alignment()))?;
        Ok((variant, referent))
    })?;
    let complete = |(mut variant, referent): (Variant, Option<usize>)| {
        referent.map_or(Ok(()), |len| variant.decode_referent(input, len, layout, depth))?;
        Ok(variant)
    };
    arms.into_iter().map(complete).collect()
}

impl Variant {
    fn vector_len(&self) -> Option<usize> {
        Some(match self {
            Self::Blob(bytes) | Self::U8s(bytes) => bytes.len(),
            Self::I32s(items) => items.len(),
            Self::Variants(items) => items.len(),
            Self::U16s(items) => items.len(),
            Self::U32s(items) => items.len(),
            Self::U64s(items) => items.len(),
            Self::Strings(items) => items.len(),
            Self::Guids(items) => items.len(),
            _ => return None,
        })
    }

    fn encode_arm(&self, out: &mut Writer<'_>) {
        match self {
            Self::I8(value) => out.put(value),
            Self::U8(value) => out.put(value),
            Self::I16(value) => out.put(value),
            Self::U16(value) => out.put(value),
            Self::I32(value) => out.put(value),
            Self::U32(value) => out.put(value),
            Self::I64(value) => out.put(value),
            Self::U64(value) => out.put(value),
            Self::Bool(value) => out.put(&-i16::from(*value)),
            Self::String(_) | Self::Guid(_) => out.pointer(true),
            _ => match self.vector_len() {
                Some(len) => out.count(len).pointer(len > 0),
                None => out,
            },
        };
    }

    fn encode_referent(&self, layout: UnionLayout, out: &mut Writer<'_>) {
        match self {
            Self::String(text) => out.put(text),
            Self::Guid(id) => out.put(id),
            Self::Blob(bytes) | Self::U8s(bytes) => out.count(bytes.len()).raw(bytes),
            Self::I32s(items) => out.array(items),
            Self::U16s(items) => out.array(items),
            Self::U32s(items) => out.array(items),
            Self::U64s(items) => out.array(items),
            Self::Guids(items) => out.array(items),
            Self::Strings(items) => {
                let out = items.iter().fold(out.count(items.len()), |out, _| out.pointer(true));
                items.iter().fold(out, |out, text| out.put(text))
            }
            Self::Variants(items) => {
                encode_all(items, layout, out);
                out
            }
            _ => out,
        };
    }

    /// Fills in a plain value, or returns how many items the arm points to.
    fn decode_arm(&mut self, input: &mut Reader<'_>) -> Result<Option<usize>, DecodeError> {
        match self {
            Self::Empty | Self::Null => {}
            Self::I8(value) => *value = input.get()?,
            Self::U8(value) => *value = input.get()?,
            Self::I16(value) => *value = input.get()?,
            Self::U16(value) => *value = input.get()?,
            Self::I32(value) => *value = input.get()?,
            Self::U32(value) => *value = input.get()?,
            Self::I64(value) => *value = input.get()?,
            Self::U64(value) => *value = input.get()?,
            Self::Bool(value) => *value = input.get::<i16>()? != 0,
            Self::String(_) | Self::Guid(_) => return Ok(input.pointer()?.then_some(1)),
            _ => match (input.count()?, input.pointer()?) {
                (len, true) => return Ok(Some(len)),
                (0, false) => {}
                (_, false) => return invalid("pElems", "is null in a vector that has elements"),
            },
        }
        Ok(None)
    }

    fn decode_referent(
        &mut self,
        input: &mut Reader<'_>,
        len: usize,
        layout: UnionLayout,
        depth: usize,
    ) -> Result<(), DecodeError> {
        if self.vector_len().is_some() {
            input.same_count("cElems", len)?;
        }
        match self {
            Self::String(text) => *text = input.get()?,
            Self::Guid(id) => *id = input.get()?,
            Self::Blob(bytes) | Self::U8s(bytes) => *bytes = input.bytes(len)?,
            Self::I32s(items) => *items = input.repeat(len, Reader::get)?,
            Self::U16s(items) => *items = input.repeat(len, Reader::get)?,
            Self::U32s(items) => *items = input.repeat(len, Reader::get)?,
            Self::U64s(items) => *items = input.repeat(len, Reader::get)?,
            Self::Guids(items) => *items = input.repeat(len, Reader::get)?,
            Self::Strings(items) => {
                let pointers = input.repeat(len, Reader::pointer)?.into_iter();
                let string =
                    |present| if present { String::decode(input) } else { Ok(String::new()) };
                *items = pointers.map(string).collect::<Result<_, _>>()?;
            }
            Self::Variants(items) => *items = decode_all(input, len, layout, depth + 1)?,
            _ => {}
        }
        Ok(())
    }
}
