//! The values of fixed size that every format has, and their text.

use std::fmt::{self, Display, LowerExp};
use std::str::FromStr;

use jiff::{SignedDuration, civil};
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::time::{self, DateTime, Zone};

/// A .NET value of fixed size. `Display` gives the text that JSON has for it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Primitive {
    /// `bool`.
    Bool(bool),
    /// `char`.
    Char(char),
    /// `sbyte`.
    I8(i8),
    /// `byte`.
    U8(u8),
    /// `short`.
    I16(i16),
    /// `ushort`.
    U16(u16),
    /// `int`.
    I32(i32),
    /// `uint`.
    U32(u32),
    /// `long`.
    I64(i64),
    /// `ulong`.
    U64(u64),
    /// `float`.
    F32(f32),
    /// `double`.
    F64(f64),
    /// `decimal`, with its scale.
    Decimal(Decimal),
    /// `DateTime` or `DateTimeOffset`.
    DateTime(DateTime),
    /// A `DateTime` that XML writes as a date alone.
    Date(civil::Date),
    /// `TimeSpan`.
    TimeSpan(SignedDuration),
    /// `Guid`.
    Guid(Uuid),
}

macro_rules! integers {
    ($($variant:ident($rust:ty)),*) => {
        $(impl From<$rust> for Primitive {
            fn from(number: $rust) -> Self {
                Self::$variant(number)
            }
        })*

        impl Primitive {
            /// The number, if this is an integer of any width.
            #[inline]
            pub fn as_integer(self) -> Option<i128> {
                match self {
                    $(Self::$variant(number) => Some(number.into()),)*
                    _ => None,
                }
            }
        }
    };
}
integers!(I8(i8), U8(u8), I16(i16), U16(u16), I32(i32), U32(u32), I64(i64), U64(u64));

impl Primitive {
    pub(crate) fn dotnet_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "System.Boolean",
            Self::Char(_) => "System.Char",
            Self::I8(_) => "System.SByte",
            Self::U8(_) => "System.Byte",
            Self::I16(_) => "System.Int16",
            Self::U16(_) => "System.UInt16",
            Self::I32(_) => "System.Int32",
            Self::U32(_) => "System.UInt32",
            Self::I64(_) => "System.Int64",
            Self::U64(_) => "System.UInt64",
            Self::F32(_) => "System.Single",
            Self::F64(_) => "System.Double",
            Self::Decimal(_) => "System.Decimal",
            Self::DateTime(DateTime { zone: Zone::Offset(_), .. }) => "System.DateTimeOffset",
            Self::DateTime(_) | Self::Date(_) => "System.DateTime",
            Self::TimeSpan(_) => "System.TimeSpan",
            Self::Guid(_) => "System.Guid",
        }
    }

    /// Reads text as the XML Schema type of that name, if it is a primitive one.
    pub(crate) fn from_xml(schema_type: &str, text: &str) -> Result<Option<Self>> {
        Ok(Some(match schema_type {
            "boolean" => Self::Bool(parse_bool(text)?),
            "char" => Self::Char(parse_char(text)?),
            "byte" => Self::I8(parse(text, "an integer")?),
            "unsignedByte" => Self::U8(parse(text, "an integer")?),
            "short" => Self::I16(parse(text, "an integer")?),
            "unsignedShort" => Self::U16(parse(text, "an integer")?),
            "int" => Self::I32(parse(text, "an integer")?),
            "unsignedInt" => Self::U32(parse(text, "an integer")?),
            "long" | "integer" => Self::I64(parse(text, "an integer")?),
            "unsignedLong" => Self::U64(parse(text, "an integer")?),
            "float" => Self::F32(parse(text, "a number")?),
            "double" => Self::F64(parse(text, "a number")?),
            "decimal" => Self::decimal(parse(text, "a decimal")?),
            "dateTime" | "dateTimeOffset" => Self::DateTime(text.trim_ascii().parse()?),
            "duration" | "TimeSpan" => Self::TimeSpan(time::parse_duration(text.trim_ascii())?),
            "guid" => Self::Guid(parse(text, "a GUID")?),
            _ => return Ok(None),
        }))
    }

    /// .NET keeps the sign of a zero, but never shows it.
    pub(crate) fn decimal(value: Decimal) -> Self {
        Self::Decimal(if value.is_zero() { value.abs() } else { value })
    }

    /// From the words of .NET's `Decimal` and OLE's `DECIMAL` (MS-OAUT 2.2.26).
    pub(crate) fn from_decimal_words([flags, hi, lo, mid]: [u32; 4]) -> Result<Self> {
        let scale = (flags >> 16) & 0xFF;
        if scale > Decimal::MAX_SCALE {
            return Err(Error::malformed(format_args!("a decimal with {scale} places")));
        }
        Ok(Self::decimal(Decimal::from_parts(lo, mid, hi, flags >> 31 == 1, scale)))
    }

    /// The date and time, if this is either kind of date.
    pub(crate) fn as_date_time(self) -> Option<DateTime> {
        match self {
            Self::DateTime(time) => Some(time),
            Self::Date(date) => Some(DateTime { clock: date.into(), zone: Zone::Unspecified }),
            _ => None,
        }
    }

    /// The text that .NET's `XmlConvert` gives.
    pub(crate) fn xml(self) -> impl Display {
        fmt::from_fn(move |f| match self {
            Self::Char(character) => write!(f, "{}", u32::from(character)),
            Self::F32(number) => write_float(number, 7, "INF", f),
            Self::F64(number) => write_float(number, 15, "INF", f),
            _ => write!(f, "{self}"),
        })
    }
}

impl Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Char(value) => write!(f, "{value}"),
            Self::F32(value) => write_float(value, 7, "Infinity", f),
            Self::F64(value) => write_float(value, 15, "Infinity", f),
            Self::Decimal(value) => write!(f, "{value}"),
            Self::DateTime(value) => write!(f, "{value}"),
            Self::Date(value) => write!(f, "{value}"),
            Self::TimeSpan(value) => time::write_duration(value, f),
            Self::Guid(value) => write!(f, "{value}"),
            integer => integer.as_integer().map_or(Ok(()), |value| write!(f, "{value}")),
        }
    }
}

/// The shortest digits that read back exactly, with an exponent where .NET writes one.
fn write_float<F: Display + LowerExp + Into<f64> + Copy>(
    number: F,
    precision: usize,
    infinity: &str,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    if number.into().is_infinite() {
        return write!(f, "{}{infinity}", if number.into() < 0.0 { "-" } else { "" });
    }
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: isize = exponent.parse().unwrap_or_default();
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
    if (-4..digits.max(precision) as isize).contains(&exponent) {
        write!(f, "{number}")
    } else {
        write!(f, "{mantissa}E{exponent:+03}")
    }
}

/// Reads a value with blanks around it, as XML Schema allows for all but strings.
#[inline]
pub(crate) fn parse<T: FromStr>(text: &str, expected: &str) -> Result<T> {
    text.trim_ascii().parse().map_err(|_| not_a(expected, text))
}

pub(crate) fn parse_bool(text: &str) -> Result<bool> {
    match text.trim_ascii() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(not_a("true or false", text)),
    }
}

/// XML has a char as its number.
pub(crate) fn parse_char(text: &str) -> Result<char> {
    const EXPECTED: &str = "a character's number";
    char::from_u32(parse(text, EXPECTED)?).ok_or_else(|| not_a(EXPECTED, text))
}

#[cold]
pub(crate) fn not_a(expected: &str, text: &str) -> Error {
    let start: String = text.chars().take(40).collect();
    let more = if start.len() < text.len() { "…" } else { "" };
    Error::mismatch(format_args!("expected {expected}, found {start:?}{more}"))
}

/// Reads base64, which may be broken into lines.
pub(crate) fn parse_base64(text: &str) -> Result<Vec<u8>> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let unbroken: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64_STANDARD.decode(unbroken).map_err(|_| not_a("base64", text))
}

pub(crate) fn base64(bytes: &[u8]) -> impl Display {
    base64::display::Base64Display::new(bytes, &base64::prelude::BASE64_STANDARD)
}
