//! Every shared vector, against the value that .NET had when it wrote it.

use std::collections::{BTreeMap, BTreeSet};

use msmq_formatters::{Body, BodyType, DateTime, Decoder, ErrorKind, decode, wcf, xml};
use rust_decimal::Decimal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::contoso::*;
use super::{json_of, to_json};
use crate::support::shared;

pub struct Vector {
    pub name: String,
    pub body: Body,
    pub entry: Value,
}

pub fn load(folder: &str) -> Vec<Vector> {
    let read =
        |file: &str| std::fs::read(shared(&format!("vectors/bodies/{folder}/{file}"))).unwrap();
    let entries: Vec<Value> = serde_json::from_slice(&read("manifest.json")).unwrap();
    let vector = |entry: Value| {
        let file = entry["file"].as_str().unwrap();
        let body = Body::new(read(file), BodyType(entry["body_type"].as_u64().unwrap() as u32));
        Vector { name: file.trim_end_matches(".bin").to_owned(), body, entry }
    };
    entries.into_iter().map(vector).collect()
}

/// Equality, with a float allowed to have been written at 32 bits.
pub fn same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            let (a, b) = (a.as_f64().unwrap(), b.as_f64().unwrap());
            let is_single = |number: f64| (number as f32).to_string().parse() == Ok(number);
            a == b || (is_single(a) || is_single(b)) && a as f32 == b as f32
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(k, a)| b.get(k).is_some_and(|b| same(a, b)))
        }
        _ => ours == theirs,
    }
}

#[track_caller]
pub fn assert_same(name: &str, ours: &Value, theirs: &Value) {
    assert!(same(ours, theirs), "{name}\n  ours: {ours}\ntheirs: {theirs}");
}

fn assert_spot_checks(Vector { name, entry, .. }: &Vector, ours: &Value) {
    for (pointer, expected) in entry["expected_at"].as_object().into_iter().flatten() {
        assert_same(name, ours.pointer(pointer).unwrap(), expected);
    }
    for (pointer, len) in entry["expected_length"].as_object().into_iter().flatten() {
        assert_eq!(json!(ours.pointer(pointer).unwrap().as_array().unwrap().len()), *len, "{name}");
    }
}

#[test]
#[ignore = "needs the shared vectors"]
fn every_body_gives_its_dynamic_value_and_text() {
    for vector in ["binary", "activex", "xml"].into_iter().flat_map(load) {
        let Vector { name, body, entry } = &vector;
        let decoder = match entry["charset"].as_str() {
            Some(charset) => Decoder::new().charset(charset).unwrap(),
            None => Decoder::new(),
        };
        if name == "types-when-needed" {
            assert_eq!(decoder.inspect(body).unwrap_err().kind(), ErrorKind::Unsupported);
            continue;
        }
        let ours =
            to_json(&decoder.inspect(body).unwrap_or_else(|error| panic!("{name}: {error}")));
        assert_eq!(ours["format"], entry["format"], "{name}");
        let is_xml = entry["format"] == "xml";
        assert_eq!(ours["root_type"], entry[if is_xml { "root" } else { "root_type" }], "{name}");
        match entry.get(if is_xml { "untyped" } else { "expected" }) {
            Some(expected) => assert_same(name, &ours["value"], expected),
            None if !is_xml => assert_spot_checks(&vector, &ours["value"]),
            None => {}
        }
        match decoder.text(body) {
            Ok(text) if text.starts_with("<?xml version=\"1.0\"?>") => _ = json_of(&text.into()),
            Ok(text) => assert!(is_xml || ours["value"] == text, "{name}"),
            Err(error) => assert_eq!((&**name, error.kind()), ("raw-bytes", ErrorKind::NotText)),
        }
    }
}

#[test]
#[ignore = "needs the shared vectors"]
fn every_wcf_body_gives_its_envelopes() {
    for Vector { name, body, entry } in load("wcf") {
        let (ours, mut expected) = (json_of(&body), entry["expected"].clone());
        if name == "datagram-binary-local-time" {
            let in_utc = expected.to_string().replace("08:30:00.25+02:00", "06:30:00.25+00:00");
            expected = in_utc.parse().unwrap();
        }
        assert_eq!((&ours["mode"], &ours["via"]), (&expected["mode"], &expected["via"]), "{name}");
        let comparable = |transfer: &Value| -> Vec<_> {
            let view = |m: &Value| {
                json!([m["action"], m["untyped"], json_of(&m["xml"].as_str().unwrap().into())])
            };
            transfer["messages"].as_array().unwrap().iter().map(view).collect()
        };
        assert_eq!(comparable(&ours), comparable(&expected), "{name}");
    }
}

/// Decodes into `T`, and gives that back as JSON and in each encoder's body.
pub struct Typed {
    pub json: Value,
    pub binary: Body,
    pub xml: Body,
}

fn through<T: Serialize + DeserializeOwned>(name: &str, body: &Body) -> Typed {
    let value: T = decode(body).unwrap_or_else(|error| panic!("{name}: {error}"));
    let encoder = match name {
        "namespaces-attributes-nil" => {
            xml::Encoder::new().root("invoice").namespace("urn:contoso:invoice")
        }
        _ => xml::Encoder::new(),
    };
    let binary = super::contoso::encoder().encode(&value).unwrap();
    Typed { json: to_json(&value), binary, xml: encoder.encode(&value).unwrap() }
}

/// The vector as the Rust type that mirrors its .NET one, if there is one.
pub fn typed(Vector { name, body, .. }: &Vector) -> Option<Typed> {
    let through = match name.trim_start_matches("net8-").trim_start_matches("net10-") {
        "order-1k" | "order" | "xsd-string" => through::<Order>,
        "orders-1m" => through::<OrderBatch>,
        "root-boolean" => through::<bool>,
        "root-byte" => through::<u8>,
        "root-sbyte" => through::<i8>,
        "root-int16" => through::<i16>,
        "root-uint16" => through::<u16>,
        "root-int32" => through::<i32>,
        "root-uint32" => through::<u32>,
        "root-int64" => through::<i64>,
        "root-uint64" => through::<u64>,
        "root-single" => through::<f32>,
        "root-double" => through::<f64>,
        "root-decimal" => through::<Decimal>,
        "root-char" => through::<char>,
        "root-guid" => through::<uuid::Uuid>,
        "root-enum" => through::<OrderStatus>,
        "root-timespan" => through::<jiff::SignedDuration>,
        "bytes" | "bytes-empty" => through::<Vec<u8>>,
        "primitives-min" | "primitives-max" => through::<Primitives>,
        "strings" => through::<Strings>,
        "nullables" | "foreign-spelling" => through::<Nullables>,
        "enums" => through::<Enums>,
        "dates" => through::<Dates>,
        "timing" | "timing-lost" => through::<Timing>,
        "doubles-special" => through::<Box<[f64]>>,
        "decimals" => through::<Box<[Decimal]>>,
        "arrays" => through::<Arrays>,
        "array-string" => through::<Box<[Option<String>]>>,
        "array-nullable" => through::<Box<[Option<i32>]>>,
        "array-guids" => through::<Box<[uuid::Uuid]>>,
        "array-enums" => through::<Box<[OrderStatus]>>,
        "array-chars" => through::<Box<[char]>>,
        "array-jagged-objects" => through::<Box<[Option<Box<[OrderLine]>>]>>,
        "array-rectangular" => through::<Vec<Vec<i32>>>,
        "list-int" | "queue-wrapped" | "linkedlist" | "collection" => through::<Vec<i32>>,
        "list-empty" | "stack" | "hashset" => through::<Vec<String>>,
        "list-objects" | "list-one" | "list-subclass" => through::<Vec<OrderLine>>,
        "dictionary" | "dictionary-empty" | "sorteddictionary" => through::<BTreeMap<String, i32>>,
        "maps" => through::<Maps>,
        "struct" => through::<Money>,
        "structs" => through::<Quote>,
        "inheritance" => through::<KeyAccount>,
        "polymorphism" => through::<Settlement>,
        "generic" => through::<Envelope<OrderLine>>,
        "no-members" => through::<Ping>,
        "namespaces-attributes-nil" => through::<Invoice>,
        name if name.contains("biztalk") => return None,
        name if name.starts_with("root-datetime") => through::<DateTime>,
        name if name.starts_with("stream-") => through::<Order>,
        name if name.starts_with("string") => through::<String>,
        _ => return None,
    };
    Some(through(name, body))
}

/// Whether `theirs` has all that `ours` has. The mirrors leave out a few members.
pub fn within(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().all(|(name, a)| b.get(name).is_some_and(|b| within(a, b)))
        }
        _ => same(ours, theirs),
    }
}

#[test]
#[ignore = "needs the shared vectors"]
fn bodies_fill_the_same_structs_in_xml_and_binary() {
    let mut checked = 0;
    for (folder, vector) in
        ["binary", "xml"].into_iter().flat_map(|f| load(f).into_iter().map(move |v| (f, v)))
    {
        // The invoice has names and types that only XML has, and a test of its own.
        let Some(typed) = typed(&vector).filter(|_| !vector.name.starts_with("namespaces")) else {
            continue;
        };
        // Binary shows each value in the vectors' convention, but for an enum's name.
        let has_names = folder == "xml"
            && (typed.json.to_string().contains("Status") || vector.name == "root-enum");
        let ours = if has_names { typed.json } else { json_of(&typed.binary) };
        match vector.entry.get("expected") {
            Some(expected) => {
                assert!(within(&ours, expected), "{folder}/{}\n{ours}\n{expected}", vector.name)
            }
            None => assert_spot_checks(&vector, &ours),
        }
        checked += 1;
    }
    assert!(checked > 120, "{checked}");
}

#[test]
#[ignore = "needs the shared vectors"]
fn the_text_view_of_a_binary_body_is_what_xml_serializer_writes() {
    let in_xml = load("xml");
    let mut differing = Vec::new();
    for Vector { name, body, .. } in load("binary") {
        let Some(twin) = in_xml.iter().find(|v| v.name == name && v.entry.get("untyped").is_some())
        else {
            continue;
        };
        let text = msmq_formatters::text(&body).unwrap();
        if twin.entry["root"] == "string" {
            assert_eq!(twin.entry["expected"], text, "{name}");
            continue;
        }
        let ours = to_json(&msmq_formatters::inspect(&text.into()).unwrap());
        if ours["value"] != twin.entry["untyped"] || ours["root_type"] != twin.entry["root"] {
            differing.push(name);
        }
    }
    let enum_names = ["order-1k", "root-enum", "nullables", "enums"];
    let other_float_digits = ["primitives-min", "primitives-max", "doubles-special"];
    // A binary body has no offsets or base classes, but it has private fields. Tables are as rows.
    let others =
        ["root-datetime-local", "dates", "polymorphism", "inheritance", "dataset", "datatable"];
    let expected = [&enum_names[..], &other_float_digits, &others].concat();
    assert_eq!(BTreeSet::from_iter(differing), expected.into_iter().map(String::from).collect());
}

#[test]
#[ignore = "needs the shared vectors"]
fn wcf_arguments_fill_the_same_structs() {
    #[derive(Serialize, serde::Deserialize)]

    struct Arguments {
        order: Option<Order>,
        min: Option<Primitives>,
        texts: Option<Strings>,
        payment: Option<Payment>,
        data: Option<Vec<u8>>,
        stamp: Option<jiff::Zoned>,
        timeout: Option<jiff::SignedDuration>,
        counts: Option<BTreeMap<String, i32>>,
    }
    let mut checked = BTreeSet::new();
    for Vector { name, body, entry } in load("wcf") {
        let messages = wcf::read(&body).unwrap().messages;
        for (message, expected) in
            messages.iter().zip(entry["expected"]["messages"].as_array().unwrap())
        {
            assert_eq!(message.operation(), expected["operation"], "{name}");
            let arguments: Arguments = message.decode().unwrap_or_else(|e| panic!("{name}: {e}"));
            let mut ours = json_of(&encoder().encode(&arguments).unwrap());
            if let Some(order) = &arguments.order {
                ours["order"]["Status"] = json!(order.status);
            }
            for (parameter, value) in ours.as_object().unwrap() {
                assert_same(&name, value, &expected["arguments"][parameter]);
                checked.extend((!value.is_null()).then(|| parameter.clone()));
            }
        }
    }
    assert_eq!(checked.len(), 8, "{checked:?}");
}
