//! The numbers and primitive encodings of MS-NRBF.

use crate::error::{Error, Result};
use crate::primitive::Primitive;
use crate::reader::Reader;
use crate::time::{self, DateTime};

// RecordTypeEnumeration, 2.1.2.1.
pub(super) const HEADER: u8 = 0;
pub(super) const CLASS_WITH_ID: u8 = 1;
pub(super) const SYSTEM_CLASS_WITHOUT_TYPES: u8 = 2;
pub(super) const CLASS_WITHOUT_TYPES: u8 = 3;
pub(super) const SYSTEM_CLASS: u8 = 4;
pub(super) const CLASS: u8 = 5;
pub(super) const STRING: u8 = 6;
pub(super) const ARRAY: u8 = 7;
pub(super) const PRIMITIVE: u8 = 8;
pub(super) const REFERENCE: u8 = 9;
pub(super) const NULL: u8 = 10;
pub(super) const END: u8 = 11;
pub(super) const LIBRARY: u8 = 12;
pub(super) const NULLS_256: u8 = 13;
pub(super) const NULLS: u8 = 14;
pub(super) const PRIMITIVE_ARRAY: u8 = 15;
pub(super) const OBJECT_ARRAY: u8 = 16;
pub(super) const STRING_ARRAY: u8 = 17;
pub(super) const METHOD_CALL: u8 = 21;
pub(super) const METHOD_RETURN: u8 = 22;

/// What follows RootId in the header: HeaderId -1, and version 1.0 (2.6.1).
pub(super) const HEADER_END: [u8; 12] = [0xFF, 0xFF, 0xFF, 0xFF, 1, 0, 0, 0, 0, 0, 0, 0];

/// BinaryTypeEnumeration, 2.1.2.2.
pub(super) mod binary_type {
    pub const PRIMITIVE: u8 = 0;
    pub const STRING: u8 = 1;
    pub const OBJECT: u8 = 2;
    pub const SYSTEM_CLASS: u8 = 3;
    pub const CLASS: u8 = 4;
    pub const OBJECT_ARRAY: u8 = 5;
    pub const STRING_ARRAY: u8 = 6;
    pub const PRIMITIVE_ARRAY: u8 = 7;
}

/// PrimitiveTypeEnumeration, 2.1.2.3, by number.
const PRIMITIVE_TYPES: [&str; 17] = [
    "",
    "System.Boolean",
    "System.Byte",
    "System.Char",
    "",
    "System.Decimal",
    "System.Double",
    "System.Int16",
    "System.Int32",
    "System.Int64",
    "System.SByte",
    "System.Single",
    "System.TimeSpan",
    "System.DateTime",
    "System.UInt16",
    "System.UInt32",
    "System.UInt64",
];
pub(super) const BYTE: u8 = 2;
const CHAR: u8 = 3;
pub(super) const DECIMAL: u8 = 5;
/// PrimitiveTypeEnumeration's String.
pub(super) const TEXT: u8 = 18;

pub(super) fn primitive_name(code: u8) -> Option<&'static str> {
    PRIMITIVE_TYPES.get(usize::from(code)).copied().filter(|name| !name.is_empty())
}

pub(super) fn primitive_code(name: &str) -> Option<u8> {
    let code = PRIMITIVE_TYPES.iter().position(|known| *known == name)?;
    (!name.is_empty()).then_some(code as u8)
}

/// A char is one UTF-8 sequence (2.1.1.1).
fn char_len(reader: &Reader<'_>) -> usize {
    reader.rest().first().map_or(1, |first| first.leading_ones().max(1) as usize)
}

/// Steps over a primitive or a string.
#[inline(always)]
pub(super) fn skip_scalar(reader: &mut Reader<'_>, code: u8) -> Result<()> {
    let len = match code {
        1 | BYTE | 10 => 1,
        7 | 14 => 2,
        8 | 11 | 15 => 4,
        6 | 9 | 12 | 13 | 16 => 8,
        CHAR => char_len(reader),
        DECIMAL | TEXT => reader.varint()?,
        _ => return Err(not_primitive(code)),
    };
    reader.take(len).map(drop)
}

#[cold]
pub(super) fn not_primitive(code: u8) -> Error {
    Error::malformed(format_args!("{code} is not a primitive type"))
}

/// Reads any primitive but a decimal, which is text (2.1.1).
#[inline]
pub(super) fn read_primitive(reader: &mut Reader<'_>, code: u8) -> Result<Primitive> {
    Ok(match code {
        1 => Primitive::Bool(reader.u8()? != 0),
        BYTE => reader.u8()?.into(),
        CHAR => {
            let len = char_len(reader);
            Primitive::Char(reader.utf8(len)?.chars().next().unwrap_or_default())
        }
        6 => Primitive::F64(f64::from_le_bytes(reader.array()?)),
        7 => i16::from_le_bytes(reader.array()?).into(),
        8 => reader.i32()?.into(),
        9 => i64::from_le_bytes(reader.array()?).into(),
        10 => i8::from_le_bytes(reader.array()?).into(),
        11 => Primitive::F32(f32::from_le_bytes(reader.array()?)),
        12 => Primitive::TimeSpan(time::from_ticks(i64::from_le_bytes(reader.array()?))),
        13 => Primitive::DateTime(DateTime::from_bits(u64::from_le_bytes(reader.array()?))?),
        14 => u16::from_le_bytes(reader.array()?).into(),
        15 => u32::from_le_bytes(reader.array()?).into(),
        16 => u64::from_le_bytes(reader.array()?).into(),
        _ => return Err(not_primitive(code)),
    })
}

/// Writes a value that has a [`primitive_code`].
pub(super) fn write_primitive(out: &mut Vec<u8>, value: Primitive) -> Result<()> {
    match value {
        Primitive::Bool(value) => out.push(value.into()),
        Primitive::Char(value) => out.extend(value.encode_utf8(&mut [0; 4]).as_bytes()),
        Primitive::I8(value) => out.extend(value.to_le_bytes()),
        Primitive::U8(value) => out.push(value),
        Primitive::I16(value) => out.extend(value.to_le_bytes()),
        Primitive::U16(value) => out.extend(value.to_le_bytes()),
        Primitive::I32(value) => out.extend(value.to_le_bytes()),
        Primitive::U32(value) => out.extend(value.to_le_bytes()),
        Primitive::I64(value) => out.extend(value.to_le_bytes()),
        Primitive::U64(value) => out.extend(value.to_le_bytes()),
        Primitive::F32(value) => out.extend(value.to_le_bytes()),
        Primitive::F64(value) => out.extend(value.to_le_bytes()),
        Primitive::TimeSpan(value) => out.extend(time::to_ticks(value)?.to_le_bytes()),
        _ if let Some(time) = value.as_date_time() => out.extend(time.to_bits()?.to_le_bytes()),
        _ => write_string(out, &value.to_string()),
    }
    Ok(())
}

/// LengthPrefixedString, 2.1.1.6.
pub(super) fn write_string(out: &mut Vec<u8>, text: &str) {
    let mut len = text.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend(text.as_bytes());
}
