//! Message bodies.

use std::collections::BTreeMap;
use std::fmt::Debug;

use msmq_formatters::limits::BASE_EXPANSION;
use msmq_formatters::{
    Body, BodyType, DateTime, Decoded, Decoder, Error, ErrorKind, Format, Value, activex, wcf, xml,
};
use rust_decimal::Decimal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::contoso::{self, *};
use crate::{Target, files, printable};

/// A body may expand to its limit in each of the views that are held at once, in growing vectors.
const EXPANDED: usize = 8 * BASE_EXPANSION;

/// A body of `BinaryMessageFormatter`.
pub const NRBF: Target =
    Target { name: "nrbf", check: check_nrbf, seeds: || fixtures(".nrbf"), memory: EXPANDED };

/// A body of WCF: its framing, and binary XML inside.
pub const NBFX: Target =
    Target { name: "nbfx", check: check_nbfx, seeds: || fixtures(".nmf"), memory: EXPANDED };

/// A body with no type: XML, text or bytes.
pub const XML: Target =
    Target { name: "xml", check: check_xml, seeds: || fixtures(".xml"), memory: EXPANDED };

/// Two bytes of body type, then a body.
pub const ACTIVEX: Target =
    Target { name: "activex", check: check_activex, seeds: activex_seeds, memory: 1 << 20 };

type Encode<T> = fn(&T) -> Result<Body, Error>;

/// Reads a body in every view that needs no type.
fn views(body: &Body) -> Option<Decoded> {
    let decoder = Decoder::new();
    let _ =
        decoder.clone().accept("Order, List<string>, int[]").type_of(body).inspect_err(printable);
    let text = decoder.text(body).inspect_err(printable);
    let decoded = decoder.inspect(body).inspect_err(printable).ok()?;
    serde_json::to_writer(std::io::sink(), &decoded).unwrap();
    if let (Format::Binary, Value::Object(_) | Value::List(_), Ok(text)) =
        (decoded.format, &decoded.value, text)
    {
        is_well_formed(text);
    }
    Some(decoded)
}

/// Checks that names and text from a body have stayed names and text in the XML made of it.
fn is_well_formed(text: String) {
    if let Err(error) = Decoder::new().format(Format::Xml).type_of(&text.clone().into()) {
        assert_eq!(error.kind(), ErrorKind::Limit, "{error} in {text:?}");
    }
}

/// Checks that a value, if the body is one and it can be written, reads back the same.
fn survives<T: DeserializeOwned + PartialEq + Debug>(body: &Body, encoders: &[Encode<T>]) {
    let Ok(value) = msmq_formatters::decode::<T>(body).inspect_err(printable) else { return };
    for encode in encoders {
        if let Ok(body) = encode(&value).inspect_err(printable) {
            let again = msmq_formatters::decode::<T>(&body);
            // NaN equals itself only by its text.
            if again.as_ref() != Ok(&value) {
                assert_eq!(format!("{again:?}"), format!("Ok({value:?})"));
            }
        }
    }
}

fn as_binary<T: Serialize>(value: &T) -> Result<Body, Error> {
    thread_local!(static ENCODER: msmq_formatters::binary::Encoder = contoso::encoder());
    ENCODER.with(|encoder| encoder.encode(value))
}

macro_rules! survive {
    ($body:expr, $encode:expr; $($type:ty),*) => {$(survives::<$type>($body, &[$encode]);)*};
}

/// Reads the body as the types that the fixtures hold, and as some of every other shape.
macro_rules! classes_survive {
    ($body:expr, $encode:expr) => {
        survive!($body, $encode; Order, Primitives, Strings, Dates, Timing, Enums, Nullables, Arrays);
        survive!($body, $encode; Maps, Quote, KeyAccount, Settlement, Vec<Option<String>>);
        survive!($body, $encode; BTreeMap<String, i64>, (i32, String));
        let _ = msmq_formatters::decode::<serde_json::Value>($body).inspect_err(printable);
    };
}

fn check_nrbf(input: &[u8]) {
    let body = &Body::new(input.to_vec(), BodyType::BINARY);
    if views(body).is_some() {
        classes_survive!(body, as_binary);
    }
}

fn check_xml(input: &[u8]) {
    let body = &Body::new(input.to_vec(), BodyType::NONE);
    if views(body).is_some_and(|decoded| decoded.format == Format::Xml) {
        classes_survive!(body, xml::encode);
        survive!(body, xml::encode; Invoice, String);
    }
}

fn check_nbfx(input: &[u8]) {
    let body = &Body::new(input.to_vec(), BodyType::BYTES);
    views(body);
    for message in wcf::read(body).inspect_err(printable).iter().flat_map(|all| &all.messages) {
        is_well_formed(message.xml().to_owned());
        let _ = message.value().inspect_err(printable);
        let _ = message.decode::<Envelope<Order>>().inspect_err(printable);
        let _ = message.decode::<serde_json::Value>().inspect_err(printable);
    }
}

fn check_activex(input: &[u8]) {
    let Some((body_type, bytes)) = input.split_first_chunk() else { return };
    let body_type = BodyType(u16::from_le_bytes(*body_type).into());
    // The other targets have these, with the memory that they may take.
    if body_type == BodyType::BINARY || bytes.starts_with(&[0, 1, 0]) {
        return;
    }
    let body = &Body::new(bytes.to_vec(), body_type);
    views(body);
    survive!(body, activex::encode; bool, i8, u16, i64, u64, f32, f64, Decimal, Uuid, String, Vec<u8>);
    survive!(body, activex::encode_com; bool, String, Vec<u8>);
    survive!(body, activex::encode; jiff::civil::DateTime);
    // COM's dates end at milliseconds, so it is the second trip that changes nothing.
    if let Ok(date) =
        msmq_formatters::decode::<DateTime>(body).and_then(|d| activex::encode_com(&d))
    {
        survive!(&date, activex::encode_com; DateTime);
    }
}

fn fixtures(extension: &str) -> Vec<Vec<u8>> {
    let all = files("tests/formatters/fixtures").into_iter();
    all.filter(|(name, _)| name.ends_with(extension)).map(|(_, bytes)| bytes).collect()
}

fn activex_seeds() -> Vec<Vec<u8>> {
    macro_rules! both {
        ($($value:expr),*) => { [$(activex::encode(&$value), activex::encode_com(&$value)),*] };
    }
    let date = jiff::civil::datetime(1888, 2, 29, 13, 45, 30, 0);
    let (money, bytes) = (Decimal::new(1990, 2), vec![1u8, 2]);
    let bodies = both!(
        (),
        true,
        -1i8,
        2u8,
        3i16,
        4u16,
        5i32,
        6u32,
        7i64,
        8u64,
        0.5f32,
        0.25,
        money,
        date,
        Uuid::max(),
        "né",
        "<int>1</int>",
        bytes
    );
    let seed = |body: Body| [&body.body_type().0.to_le_bytes()[..2], body.bytes()].concat();
    bodies
        .into_iter()
        .chain([activex::encode_ascii("text")])
        .map(Result::unwrap)
        .map(seed)
        .collect()
}
