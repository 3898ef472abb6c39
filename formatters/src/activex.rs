//! `ActiveXMessageFormatter` and COM: one bare little-endian value, typed by the body type.

use jiff::{SignedDuration, civil};
use msmq_proto::{Body, BodyType};
use rust_decimal::Decimal;
use serde::Serialize;
use uuid::Uuid;

use crate::charset::{self, Charset};
use crate::error::{Error, Result};
use crate::primitive::Primitive;
use crate::reader::Reader;
use crate::ser::to_value;
use crate::time::{self, DateTime, MAX_TICKS, Zone};
use crate::type_name::{self, TypeName};
use crate::value::{Member, Value};

// VARTYPE numbers: MS-MQMQ 2.2.12, and MS-OAUT 2.2.7 for the rest.
const NULL: BodyType = BodyType(1);
const I2: BodyType = BodyType(2);
const I4: BodyType = BodyType(3);
const R4: BodyType = BodyType(4);
const R8: BodyType = BodyType(5);
const CY: BodyType = BodyType(6);
const DATE: BodyType = BodyType(7);
pub(crate) const BSTR: BodyType = BodyType(8);
const BOOL: BodyType = BodyType(11);
const I1: BodyType = BodyType(16);
const UI1: BodyType = BodyType(17);
const UI2: BodyType = BodyType(18);
const UI4: BodyType = BodyType(19);
const I8: BodyType = BodyType(20);
const UI8: BodyType = BodyType(21);
const LPSTR: BodyType = BodyType(30);
pub(crate) const LPWSTR: BodyType = BodyType(31);
const STREAMED_OBJECT: BodyType = BodyType(68);
const STORED_OBJECT: BodyType = BodyType(69);
const CLSID: BodyType = BodyType(72);
const ARRAY_UI1: BodyType = BodyType(0x2011);

const CURRENCY_PLACES: u32 = 4;
/// Day zero of an OLE date.
const OLE_EPOCH: civil::DateTime = civil::datetime(1899, 12, 30, 0, 0, 0, 0);
const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// Writes a value as .NET's `ActiveXMessageFormatter` does.
///
/// It takes `()`, `bool`, integers, floats, `char`, strings, bytes, `Decimal` (as currency, to four
/// places), dates and `Uuid`. A date loses its zone; one with an offset is sent as UTC.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Body, Error> {
    write(to_value(value)?)
}

/// Writes a value for a COM receiver, such as VB6 or VBScript.
///
/// It differs from [`encode`] in COM's types: a `VT_BSTR` string, a `bool` of two bytes, an OLE
/// date (which .NET cannot read), and a `VT_ARRAY` of bytes (which .NET refuses).
pub fn encode_com<T: Serialize + ?Sized>(value: &T) -> Result<Body, Error> {
    match to_value(value)? {
        Value::String(text) => Ok(Body::new(utf16(&text), BSTR)),
        Value::Bytes(bytes) => Ok(Body::new(bytes, ARRAY_UI1)),
        Value::Primitive(Primitive::Bool(value)) => fixed((-i16::from(value)).to_le_bytes(), BOOL),
        Value::Primitive(primitive) if let Some(time) = primitive.as_date_time() => {
            fixed(to_ole_date(time)?.to_le_bytes(), DATE)
        }
        other => write(other),
    }
}

/// Writes text as `VT_LPSTR`, which .NET reads as ASCII. Any other character is an error.
pub fn encode_ascii(text: &str) -> Result<Body, Error> {
    match text.chars().find(|character| !character.is_ascii()) {
        None => Ok(Body::new(text.to_owned(), LPSTR)),
        Some(other) => Err(Error::unencodable(format_args!("{other:?} is not ASCII: use encode"))),
    }
}

fn fixed<const N: usize>(bytes: [u8; N], body_type: BodyType) -> Result<Body> {
    Ok(Body::new(bytes.to_vec(), body_type))
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn write(value: Value) -> Result<Body> {
    use Primitive as P;
    match value {
        Value::Null => fixed([], NULL),
        Value::String(text) => Ok(Body::new(utf16(&text), LPWSTR)),
        Value::Bytes(bytes) => Ok(Body::new(bytes, BodyType::BYTES)),
        Value::Primitive(P::Bool(value)) => fixed((-i8::from(value)).to_le_bytes(), BOOL),
        Value::Primitive(P::Char(value)) => fixed((value as u16).to_le_bytes(), UI2),
        Value::Primitive(P::I8(value)) => fixed(value.to_le_bytes(), I1),
        Value::Primitive(P::U8(value)) => fixed(value.to_le_bytes(), UI1),
        Value::Primitive(P::I16(value)) => fixed(value.to_le_bytes(), I2),
        Value::Primitive(P::U16(value)) => fixed(value.to_le_bytes(), UI2),
        Value::Primitive(P::I32(value)) => fixed(value.to_le_bytes(), I4),
        Value::Primitive(P::U32(value)) => fixed(value.to_le_bytes(), UI4),
        Value::Primitive(P::I64(value)) => fixed(value.to_le_bytes(), I8),
        Value::Primitive(P::U64(value)) => fixed(value.to_le_bytes(), UI8),
        Value::Primitive(P::F32(value)) => fixed(value.to_le_bytes(), R4),
        Value::Primitive(P::F64(value)) => fixed(value.to_le_bytes(), R8),
        Value::Primitive(P::Decimal(value)) => fixed(to_currency(value)?.to_le_bytes(), CY),
        Value::Primitive(P::Guid(value)) => fixed(value.to_bytes_le(), CLSID),
        Value::Primitive(primitive) if let Some(time) = primitive.as_date_time() => {
            fixed(time.ticks()?.to_le_bytes(), DATE)
        }
        other => Err(Error::unencodable(format_args!(
            "an ActiveX body cannot hold a {}: use the XML or the binary formatter",
            other.type_name()
        ))),
    }
}

fn to_currency(amount: Decimal) -> Result<i64> {
    let exact = amount.normalize();
    let units =
        CURRENCY_PLACES.checked_sub(exact.scale()).map(|n| exact.mantissa() * 10i128.pow(n));
    units.and_then(|units| units.try_into().ok()).ok_or_else(|| {
        Error::unencodable(format_args!("{amount} does not fit currency's 15 digits and 4 places"))
    })
}

/// Whole days count from the epoch in either direction, but the fraction always counts forwards.
fn to_ole_date(time: DateTime) -> Result<f64> {
    let clock = DateTime::from_bits(time.ticks()?)?.clock;
    if clock.year() < 100 {
        return Err(Error::unencodable("OLE dates start at the year 100"));
    }
    let days = (clock.date().duration_since(OLE_EPOCH.date()).as_hours() / 24) as f64;
    let fraction = clock.duration_since(clock.start_of_day()).as_millis() as f64 / MILLIS_PER_DAY;
    Ok(if days < 0.0 { days - fraction } else { days + fraction })
}

/// .NET writes ticks and COM a double. Zero aside, an OLE date's bits are above any ticks.
fn read_date(bits: u64) -> Result<DateTime> {
    if bits <= MAX_TICKS {
        return DateTime::from_bits(bits);
    }
    let days = f64::from_bits(bits);
    let millis = (days.trunc() * MILLIS_PER_DAY) + (days.fract().abs() * MILLIS_PER_DAY).round();
    let clock = time::after(OLE_EPOCH, SignedDuration::from_millis(millis as i64)).ok();
    let clock = clock.filter(|clock| days.is_finite() && clock.year() >= 100);
    let clock = clock.ok_or_else(|| Error::malformed("neither ticks nor an OLE date").at(0))?;
    Ok(DateTime { clock, zone: Zone::Unspecified })
}

pub(crate) fn is_body_type(body_type: BodyType) -> bool {
    matches!(body_type.0, 1..=8 | 16..=21)
        || [BOOL, LPSTR, LPWSTR, STREAMED_OBJECT, STORED_OBJECT, CLSID, BodyType::BYTES, ARRAY_UI1]
            .contains(&body_type)
}

pub(crate) fn read(body: &Body, named: Option<Charset>) -> Result<Value> {
    let bytes = body.bytes();
    let string = |charset| Ok(Value::String(charset::decode(bytes, charset)?.into_owned()));
    let mut reader = Reader::new(bytes);
    let primitive = match body.body_type() {
        NULL => return Ok(Value::Null),
        BSTR | LPWSTR if bytes.len() % 2 == 1 => {
            return Err(Error::malformed("the body ends in half a character").at(bytes.len() - 1));
        }
        BSTR | LPWSTR => return string(encoding_rs::UTF_16LE),
        LPSTR => return string(named.unwrap_or(encoding_rs::UTF_8)),
        BodyType::BYTES | ARRAY_UI1 | STORED_OBJECT => return Ok(Value::Bytes(bytes.to_vec())),
        STREAMED_OBJECT => {
            let clsid = Primitive::Guid(Uuid::from_bytes_le(reader.array()?));
            let data = Value::Bytes(reader.rest().to_vec());
            let members = vec![Member::new("clsid", clsid.into()), Member::new("data", data)];
            return Ok(Value::object(TypeName::plain(type_name::OBJECT), members));
        }
        BOOL if bytes.len() == 1 => Primitive::Bool(reader.u8()? != 0),
        BOOL => Primitive::Bool(reader.array()? != [0; 2]),
        I1 => i8::from_le_bytes(reader.array()?).into(),
        UI1 => reader.u8()?.into(),
        I2 => i16::from_le_bytes(reader.array()?).into(),
        UI2 => u16::from_le_bytes(reader.array()?).into(),
        I4 => reader.i32()?.into(),
        UI4 => u32::from_le_bytes(reader.array()?).into(),
        I8 => i64::from_le_bytes(reader.array()?).into(),
        UI8 => u64::from_le_bytes(reader.array()?).into(),
        R4 => Primitive::F32(f32::from_le_bytes(reader.array()?)),
        R8 => Primitive::F64(f64::from_le_bytes(reader.array()?)),
        CY => {
            Primitive::Decimal(Decimal::new(i64::from_le_bytes(reader.array()?), CURRENCY_PLACES))
        }
        DATE => Primitive::DateTime(read_date(u64::from_le_bytes(reader.array()?))?),
        CLSID => Primitive::Guid(Uuid::from_bytes_le(reader.array()?)),
        BodyType(other) => {
            return Err(Error::unsupported(format_args!("{other} is not an ActiveX body type")));
        }
    };
    match reader.rest() {
        [] => Ok(primitive.into()),
        _ => Err(reader.malformed(format_args!("too long for a {}", primitive.dotnet_name()))),
    }
}
