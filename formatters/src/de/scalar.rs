//! Converts a value without parts into whichever Rust type is asked for.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde::de::value::{StrDeserializer, U32Deserializer};
use serde::de::{Deserializer, Expected, Visitor};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::primitive::{self, Primitive, base64, parse};
use crate::rust_type::Known;
use crate::time::{self, DateTime, Zone};

pub(super) const NULL: &str = "null, which needs an Option";

pub(crate) enum Scalar<'a> {
    Null,
    Primitive(Primitive),
    Text(Cow<'a, str>),
    /// Text in which bytes are base64, and a char is its number.
    Xml(Cow<'a, str>),
    Bytes(&'a [u8]),
}

impl<'a> Scalar<'a> {
    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::Null => NULL,
            Self::Primitive(primitive) => primitive.dotnet_name(),
            Self::Text(_) | Self::Xml(_) => "text",
            Self::Bytes(_) => "bytes",
        }
    }

    #[cold]
    fn mismatch(&self, expected: &dyn Expected) -> Error {
        Error::mismatch(format_args!("expected {expected}, found {}", self.describe()))
    }

    pub(super) fn into_bytes(self, expected: &dyn Expected) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.into()),
            Self::Xml(text) => primitive::parse_base64(&text).map(Cow::Owned),
            other => Err(other.mismatch(expected)),
        }
    }

    /// The visitor checks that the number fits its type.
    #[inline]
    fn visit_integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let number = match &self {
            Self::Text(text) | Self::Xml(text) => match text.parse() {
                Ok(number) => return visitor.visit_i64(number),
                Err(_) => Some(parse(text, "an integer")?),
            },
            Self::Primitive(Primitive::Char(character)) => Some(u32::from(*character).into()),
            Self::Primitive(primitive) => primitive.as_integer(),
            _ => None,
        };
        let number: i128 = number.ok_or_else(|| self.mismatch(&visitor))?;
        match (i64::try_from(number), u64::try_from(number)) {
            (Ok(number), _) => visitor.visit_i64(number),
            (_, Ok(number)) => visitor.visit_u64(number),
            _ => visitor.visit_i128(number),
        }
    }

    fn date_time(&self, expected: &dyn Expected) -> Result<DateTime> {
        match self {
            Self::Text(text) | Self::Xml(text) => text.trim_ascii().parse(),
            Self::Primitive(value) => value.as_date_time().ok_or_else(|| self.mismatch(expected)),
            _ => Err(self.mismatch(expected)),
        }
    }

    /// A time or duration, spelt as the target type's own parser wants it.
    fn time_text(&self, target: Known, expected: &dyn Expected) -> Result<String> {
        if matches!(target, Known::SignedDuration | Known::Span) {
            let duration = match self {
                Self::Text(text) | Self::Xml(text) => time::parse_duration(text.trim_ascii())?,
                Self::Primitive(Primitive::TimeSpan(duration)) => *duration,
                _ => return Err(self.mismatch(expected)),
            };
            return Ok(duration.to_string());
        }
        let time = self.date_time(expected)?;
        let mut text = String::with_capacity(48);
        let written = match (target, time.zone) {
            (Known::CivilDateTime | Known::CivilDate, _) => format_args!("{}", time.clock),
            (Known::DateTime, _) => format_args!("{time:#}"),
            (_, Zone::Unspecified | Zone::Local) => {
                return Err(Error::mismatch(format_args!(
                    "{time} was sent without an offset, so it is no instant: \
                     use jiff::civil::DateTime, or this crate's DateTime"
                )));
            }
            (Known::Zoned, Zone::Utc) => format_args!("{time}[UTC]"),
            (Known::Zoned, Zone::Offset(offset)) => return Ok(format!("{time}[{offset}]")),
            _ => format_args!("{time}"),
        };
        std::fmt::write(&mut text, written).map_err(Error::mismatch)?;
        Ok(text)
    }
}

/// Picks an enum's variant for a number: the one with that alias, or else the one at that place.
fn visit_enum_number<'de, V: Visitor<'de>>(
    number: i128,
    name: &str,
    variants: &[&str],
    visitor: V,
) -> Result<V::Value> {
    if let Some(alias) = variants.iter().find(|variant| variant.parse() == Ok(number)) {
        return visitor.visit_enum(StrDeserializer::new(alias));
    }
    let unknown = || {
        Error::mismatch(format_args!(
            "{name} has no variant for the number {number}: \
             mark the one that it means with #[serde(alias = \"{number}\")]"
        ))
    };
    let place = U32Deserializer::<Error>::new(number.try_into().map_err(|_| unknown())?);
    let value = visitor.visit_enum(place).map_err(|_| unknown())?;
    // In `enum Priority { Low = 1, High = 2 }`, the variant at place 1 is the wrong one.
    let mut discriminant = Discriminant(0);
    std::mem::discriminant(&value).hash(&mut discriminant);
    let is_other = i128::from(discriminant.finish()) != number;
    // Past the last place, only a `#[serde(other)]` variant can have answered.
    let places = variants.iter().filter(|variant| variant.parse::<i128>().is_err());
    if is_other && number < places.count() as i128 { Err(unknown()) } else { Ok(value) }
}

/// Reads the number out of a [`std::mem::Discriminant`].
struct Discriminant(u64);

impl Hasher for Discriminant {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        self.0 = match cfg!(target_endian = "big") {
            true => bytes.iter().fold(0, push),
            false => bytes.iter().rev().fold(0, push),
        };
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Scalar<'_> {
    type Error = Error;

    forward!(visit_integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(visit_integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(visit_integer: deserialize_i128 deserialize_u128);
    forward!(deserialize_str: deserialize_string deserialize_identifier);
    forward!(deserialize_bytes: deserialize_byte_buf);
    serde::forward_to_deserialize_any! {
        unit unit_struct seq tuple tuple_struct map struct ignored_any
    }

    /// Gives what the JSON view has.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bytes(bytes) => visitor.visit_string(base64(bytes).to_string()),
            Self::Primitive(Primitive::Bool(value)) => visitor.visit_bool(value),
            Self::Primitive(Primitive::F32(value)) if value.is_finite() => visitor.visit_f32(value),
            Self::Primitive(Primitive::F64(value)) if value.is_finite() => visitor.visit_f64(value),
            Self::Primitive(value) if value.as_integer().is_some() => self.visit_integer(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (Known::of::<V::Value>(), &self) {
            (Known::Timestamp, Self::Xml(text))
                if text.starts_with(['1', '2']) && text.ends_with('Z') =>
            {
                visitor.visit_str(text)
            }
            (target, _) if target.is_time() => {
                let text = self.time_text(target, &visitor)?;
                visitor.visit_str(&text)
            }
            (Known::Other, Self::Text(text) | Self::Xml(text)) => visitor.visit_str(text),
            (_, Self::Text(text) | Self::Xml(text)) => visitor.visit_str(text.trim_ascii()),
            (_, Self::Primitive(Primitive::Guid(guid))) => {
                visitor.visit_str(guid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            (_, Self::Primitive(value)) => visitor.visit_string(value.to_string()),
            (_, Self::Null | Self::Bytes(_)) => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Primitive(Primitive::Bool(value)) => visitor.visit_bool(value),
            Self::Text(text) | Self::Xml(text) => visitor.visit_bool(primitive::parse_bool(&text)?),
            other => Err(other.mismatch(&visitor)),
        }
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Xml(text) => visitor.visit_char(primitive::parse_char(&text)?),
            // ActiveXMessageFormatter sends a char as VT_UI2.
            Self::Primitive(Primitive::U16(unit)) => {
                visitor.visit_char(char::try_from(u32::from(unit)).map_err(Error::mismatch)?)
            }
            Self::Primitive(Primitive::Char(_)) | Self::Text(_) => self.deserialize_str(visitor),
            other => Err(other.mismatch(&visitor)),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            // Going by way of f64 would round twice.
            Self::Text(text) | Self::Xml(text) => visitor.visit_f32(parse(&text, "a number")?),
            other => other.deserialize_f64(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Text(text) | Self::Xml(text) => visitor.visit_f64(parse(&text, "a number")?),
            Self::Primitive(Primitive::F32(value)) => visitor.visit_f32(value),
            Self::Primitive(Primitive::F64(value)) => visitor.visit_f64(value),
            Self::Primitive(Primitive::Decimal(value)) => {
                visitor.visit_f64(parse(&value.to_string(), "a number")?)
            }
            other => other.visit_integer(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let bytes = self.into_bytes(&visitor)?;
        visitor.visit_byte_buf(bytes.into_owned())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self, Self::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V>(self, name: &str, variants: &[&str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        match &self {
            Self::Text(text) | Self::Xml(text) => {
                visitor.visit_enum(StrDeserializer::new(text.trim_ascii()))
            }
            Self::Primitive(value) if let Some(number) = value.as_integer() => {
                visit_enum_number(number, name, variants, visitor)
            }
            _ => Err(self.mismatch(&visitor)),
        }
    }
}
