//! What the encoders write, byte for byte, and what they refuse.

use std::collections::BTreeMap;

use jiff::ToSpan;
use msmq_formatters::{Body, Decoder, Error, ErrorKind, activex, binary, decode, inspect, xml};
use rust_decimal::Decimal;
use serde::Serialize;

use super::contoso::{self, Order, OrderLine};
use super::{fixture, json_of};

/// The document without its declaration and the two usual namespaces.
fn written(body: Result<Body, Error>) -> String {
    let text = String::from_utf8(body.unwrap().bytes().to_vec()).unwrap();
    let schemas = [
        "xsi=\"http://www.w3.org/2001/XMLSchema-instance",
        "xsd=\"http://www.w3.org/2001/XMLSchema",
    ];
    let root = text.strip_prefix("<?xml version=\"1.0\"?>\r\n").unwrap().to_owned();
    schemas.iter().fold(root, |text, schema| text.replace(&format!(" xmlns:{schema}\""), ""))
}

#[test]
fn an_order_is_written_as_dotnet_writes_it() {
    let order: Order = decode(&fixture("order-1k.xml")).unwrap();
    assert_eq!(written(xml::encode(&order)), written(Ok(fixture("order-1k.xml"))));
    let body = contoso::encoder().encode(&order).unwrap();
    assert_eq!(inspect(&body), inspect(&fixture("order-1k.nrbf")));
}

#[test]
fn users_text_stays_text() {
    let expected = "<string>&lt;a&gt;&amp;\"'\r\n&#x0;</string>";
    assert_eq!(written(xml::encode("<a>&\"'\r\n\0")), expected);
    assert_eq!(written(xml::encode("  ")), "<string xml:space=\"preserve\">  </string>");
    let hostile = xml::Encoder::new().root("a><b").namespace("\"<\n");
    assert_eq!(
        written(hostile.encode(&1)),
        "<a_x003E__x003C_b xmlns=\"&quot;&lt;&#xA;\">1</a_x003E__x003C_b>"
    );
    let keyed = xml::encode(&BTreeMap::from([("@a/<b>", 1)])).unwrap();
    assert_eq!(json_of(&keyed), serde_json::json!({"Entry": {"Key": "@a/<b>", "Value": "1"}}));
    let members = serde_json::json!({"a b": "1", "x/<y>": "2", "c+d*": "3"});
    let read: BTreeMap<String, String> = decode(&xml::encode(&members).unwrap()).unwrap();
    assert_eq!(serde_json::json!(read), members);
}

#[test]
fn numbers_are_spelt_as_dotnet_spells_them() {
    let cases = [(1e14, "100000000000000"), (1e15, "1E+15"), (1e-4, "0.0001"), (1e-5, "1E-05")];
    for (number, text) in cases.into_iter().chain([(f64::NEG_INFINITY, "-INF"), (f64::NAN, "NaN")])
    {
        assert_eq!(written(xml::encode(&number)), format!("<double>{text}</double>"));
    }
    assert_eq!(written(xml::encode(&1.day().hours(25))), "<TimeSpan>P2DT1H</TimeSpan>");
}

#[test]
fn rust_types_map_to_dotnet_types_even_when_empty() {
    fn type_of(value: &(impl Serialize + ?Sized)) -> String {
        Decoder::new().type_of(&contoso::encoder().encode(value).unwrap()).unwrap()
    }
    let list = |item: &str| format!("System.Collections.Generic.List<{item}>");
    assert_eq!(type_of(&Vec::<OrderLine>::new()), list("Contoso.Orders.OrderLine"));
    assert_eq!(
        type_of(&Vec::<Option<jiff::Zoned>>::new()),
        list("System.Nullable<System.DateTimeOffset>")
    );
    assert_eq!(type_of(&Vec::<[&str; 2]>::new()), list("System.String[]"));
    assert_eq!(type_of(&[Box::new(&Decimal::ONE)]), "System.Decimal[]");
    assert_eq!(type_of(&[] as &[Vec<u8>]), "System.Byte[][]");
    assert_eq!(type_of(&(1, "a")), "System.Object[]");
    assert_eq!(written(xml::encode(&Vec::<uuid::Uuid>::new())), "<ArrayOfGuid />");
    assert_eq!(written(xml::encode(&None::<String>)), "<string xsi:nil=\"true\" />");
}

#[test]
fn what_a_format_cannot_carry_is_refused() {
    let order: Order = decode(&fixture("order-1k.xml")).unwrap();
    let refusals = [
        (binary::encode(&order), "use binary::Encoder"),
        (binary::encode(&()), "cannot be null"),
        (activex::encode(&order), "cannot hold a Order"),
        (activex::encode(&Decimal::new(1, 5)), "4 places"),
        (activex::encode_ascii("é"), "not ASCII"),
        (xml::encode(&['📦']), "[0]: '📦' does not fit"),
        (xml::encode(&jiff::Timestamp::MIN), "year 1 to 9999"),
        (xml::encode(&1.month()), "in days"),
    ];
    for (result, reason) in refusals {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unencodable, "{error}");
        assert!(error.to_string().contains(reason), "{error}");
    }
}
