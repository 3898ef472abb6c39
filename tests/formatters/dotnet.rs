//! .NET's own deserializers read what each encoder writes.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use msmq_formatters::{Body, activex, xml};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::contoso::{self, Money, OrderStatus, Settlement, Tag};
use super::vectors::{assert_same, load, typed, within};
use super::{fixture, json_of};
use crate::support::shared;

/// Mono, and the .NET whose path is in `variable`.
fn runtimes(variable: &str) -> [String; 2] {
    let dotnet = std::env::var(variable).unwrap_or_else(|_| panic!("source .ci/peers/dotnet.sh"));
    ["mono".to_owned(), dotnet]
}

/// The type and value that the peer reads.
fn read(runtime: &str, format: &str, body: &Body, option: &str) -> Value {
    // The first call compiles the peer, which two must not do at once.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(body.bytes()).unwrap();
    let output = Command::new("sh")
        .arg(shared("peers/formatters/run.sh"))
        .args([runtime, "read", format])
        .arg(file.path())
        .arg(option)
        .env("TZ", "Europe/Berlin")
        .output()
        .unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
#[ignore = "needs Mono, .NET 8 and the shared peers"]
fn binary_formatter_reads_our_bodies() {
    for vector in load("binary").iter().filter(|vector| vector.name != "orders-1m") {
        let Some(ours) = typed(vector) else { continue };
        for runtime in runtimes("MSMQ_DOTNET8") {
            let (name, theirs) = (&vector.name, read(&runtime, "binary", &ours.binary, ""));
            assert!(
                within(&json_of(&ours.binary), &theirs["value"]),
                "{name}, {runtime}: {theirs}"
            );
        }
    }
}

#[test]
#[ignore = "needs Mono, .NET 10 and the shared peers"]
fn xml_serializer_reads_our_bodies() {
    // Members that the mirrors leave out.
    let unsent = ["Handling", "Mixed", "Extra", "buyer", "terms"];
    let is_repeat = |name: &str| name.starts_with("stream-") || name == "orders-1m";
    for vector in load("xml").iter().filter(|vector| !is_repeat(&vector.name)) {
        let Some(ours) = typed(vector) else { continue };
        let [mono, dotnet] = runtimes("MSMQ_DOTNET10");
        // Mono has no XML for a TimeSpan, and .NET 10 has one for its absence.
        let runtimes = match vector.name.as_str() {
            "net10-timing" => vec![dotnet],
            "timing-lost" => vec![],
            _ => vec![mono, dotnet],
        };
        let mut expected = vector.entry["expected"].clone();
        if let Value::Object(members) = &mut expected {
            members.retain(|name, _| !unsent.contains(&name.as_str()));
        }
        for runtime in runtimes {
            let dotnet_type = vector.entry["dotnet_type"].as_str().unwrap();
            let theirs = read(&runtime, "xml", &ours.xml, dotnet_type);
            assert!(within(&expected, &theirs["value"]), "{}, {runtime}: {theirs}", vector.name);
        }
    }
}

#[test]
#[ignore = "needs Mono, .NET 8 and the shared peers"]
fn object_members_keep_their_types() {
    let settlement: Settlement = msmq_formatters::decode(&fixture("polymorphism.xml")).unwrap();
    let id = "00112233-4455-6677-8899-aabbccddeeff";
    for (tag, expected) in [(Tag::Guid(id.parse().unwrap()), id), (Tag::String(" ".into()), " ")] {
        let value = Settlement { tag, ..settlement.clone() };
        let bodies = [("xml", xml::encode(&value)), ("binary", contoso::encoder().encode(&value))];
        for (format, body) in bodies.map(|(format, body)| (format, body.unwrap())) {
            for runtime in runtimes("MSMQ_DOTNET8") {
                let theirs = read(&runtime, format, &body, "Contoso.Orders.Settlement");
                assert_eq!(theirs["value"]["Tag"], expected, "{format}, {runtime}: {theirs}");
            }
        }
    }
}

#[test]
#[ignore = "needs Mono and the shared peers"]
fn the_model_of_activex_formatter_reads_our_bodies() {
    let id = "00112233-4455-6677-8899-aabbccddeeff";
    let time = "1999-12-31T23:59:59.1234567";
    let cases = [
        (activex::encode(&()), Value::Null),
        (activex::encode(&true), json!(true)),
        (activex::encode(&100i8), json!(100)),
        (activex::encode(&u8::MAX), json!(u8::MAX)),
        (activex::encode(&i16::MIN), json!(i16::MIN)),
        (activex::encode(&u16::MAX), json!(u16::MAX)),
        (activex::encode(&i32::MIN), json!(i32::MIN)),
        (activex::encode(&u32::MAX), json!(u32::MAX)),
        (activex::encode(&i64::MIN), json!(i64::MIN)),
        (activex::encode(&u64::MAX), json!(u64::MAX)),
        (activex::encode(&0.1f32), json!(0.1)),
        (activex::encode(&-1.5e-10), json!(-1.5e-10)),
        (activex::encode(&'é'), json!(233)),
        (activex::encode(&Decimal::new(-123_456, 2)), json!("-1234.5600")),
        (activex::encode(&time.parse::<jiff::civil::DateTime>().unwrap()), json!(time)),
        (activex::encode(&id.parse::<uuid::Uuid>().unwrap()), json!(id)),
        (activex::encode("Zürich 📦"), json!("Zürich 📦")),
        (activex::encode(&vec![1u8, 2, 3]), json!("AQID")),
        (activex::encode_com("Zürich"), json!("Zürich")),
        (activex::encode_com(&true), json!(true)),
        (activex::encode_ascii("plain"), json!("plain")),
    ];
    for (body, expected) in cases {
        let body = body.unwrap();
        let theirs = read("mono", "activex", &body, &body.body_type().0.to_string());
        assert_eq!(theirs["ok"], true, "{theirs}");
        assert_same("activex", &expected, &theirs["value"]);
    }
}

/// Here .NET has to fill in references inside structs inside arrays.
#[test]
#[ignore = "needs Mono, .NET 8 and the shared peers"]
fn binary_formatter_reads_nested_collections() {
    let at: jiff::Zoned = "2024-03-01T01:15+05:30[+05:30]".parse().unwrap();

    let value = (
        BTreeMap::from([("a", vec![1]), ("b", vec![])]),
        BTreeMap::from([(uuid::Uuid::max(), [Some(Decimal::TEN), None])]),
        BTreeMap::from([(1u8, Some(at.clone())), (2, None)]),
        BTreeMap::from([('k', Money { amount: Decimal::ONE, currency: Some("EUR".into()) })]),
        vec![Some(OrderStatus::Cancelled), None],
        vec![vec![vec![1u8]], vec![]],
        vec![at.timestamp()],
    );
    let expected = json!([
        {"a": [1], "b": []},
        {"ffffffff-ffff-ffff-ffff-ffffffffffff": ["10", null]},
        {"1": "2024-03-01T01:15:00+05:30", "2": null},
        {"k": {"Amount": "1", "Currency": "EUR"}},
        [99, null],
        [["AQ=="], []],
        ["2024-02-29T19:45:00Z"],
    ]);
    let body = contoso::encoder().encode(&value).unwrap();
    for runtime in runtimes("MSMQ_DOTNET8") {
        let theirs = read(&runtime, "binary", &body, "");
        assert_eq!(theirs["value"], expected, "{runtime}: {theirs}");
    }
}
