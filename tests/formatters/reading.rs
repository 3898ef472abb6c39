//! The three views of bodies that .NET or people wrote.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp, civil};
use msmq_formatters::{
    Body, BodyType, Decoder, ErrorKind, Format, activex, binary, decode, inspect, text, wcf, xml,
};
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::json;

use super::contoso::*;
use super::vectors::assert_same;
use super::{fixture, json_of, to_json};

fn from_xml<T: serde::de::DeserializeOwned>(document: &str) -> T {
    decode(&document.into()).unwrap()
}

#[test]
fn one_struct_reads_xml_and_binary() {
    let order: Order = decode(&fixture("order-1k.nrbf")).unwrap();
    assert_eq!(order.id.to_string(), "5eed0000-1234-4abc-9def-010203040000");
    assert_eq!(order.placed.to_string(), "2024-02-29T13:45:30.1234567Z");
    assert_eq!((order.status, order.lines.len()), (OrderStatus::Paid, 5));
    assert_eq!(order.lines[1].unit_price.to_string(), "30.00");
    assert_eq!(decode(&fixture("order-1k.xml")), Ok(order));

    let settlement: Settlement = decode(&fixture("polymorphism.nrbf")).unwrap();
    assert_eq!(settlement.first, Payment::Card { amount: 5.into(), last4: Some("0042".into()) });
    assert_eq!(settlement.tag, Tag::Long(12));
    assert_eq!(decode(&fixture("polymorphism.xml")), Ok(settlement));
}

#[test]
fn times_and_dictionaries_lose_nothing() {
    let Timing { timeout, at } = decode(&fixture("timing.nrbf")).unwrap();
    assert_eq!(timeout, Some(SignedDuration::new(93_784, 500_000_000)));
    assert_eq!(at.unwrap().to_string(), "2024-03-01T01:15:00+05:30[+05:30]");

    let maps: Maps = decode(&fixture("maps.nrbf")).unwrap();
    assert_eq!(maps.headers, [("from".into(), Some("web".into())), ("trace".into(), None)].into());
    assert_eq!(maps.by_position[&10].as_ref().unwrap().quantity, 3);

    let date: civil::Date = from_xml("<date>2024-05-06+02:00</date>");
    assert_eq!(date, civil::date(2024, 5, 6));
    let error =
        decode::<Timestamp>(&"<dateTime>2024-05-06T07:08:09</dateTime>".into()).unwrap_err();
    assert!(error.to_string().contains("use jiff::civil::DateTime"), "{error}");
}

#[test]
fn attributes_text_and_flat_lists() {
    let invoice: Invoice = decode(&fixture("namespaces-attributes-nil.xml")).unwrap();
    assert_eq!((invoice.number, &*invoice.memo, invoice.note), (42, "a \"b\" <c>\nd", None));
    assert_eq!(invoice.issued, civil::date(2024, 5, 6));
    assert_eq!((invoice.amounts.len(), &*invoice.amounts[0].currency), (2, "EUR"));
}

#[test]
fn a_list_is_found_with_or_without_an_element_around_it() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Item {
        a: i32,
        b: Option<i32>,
    }
    #[derive(Deserialize)]
    struct Holder<T> {
        x: Vec<T>,
    }
    let items = |inner: &str| from_xml::<Holder<Item>>(&format!("<h>{inner}</h>")).x;
    let item = |a, b| Item { a, b };
    assert_eq!(items("<x/>"), []);
    assert_eq!(items("<x><i><a>1</a></i></x>"), [item(1, None)]);
    assert_eq!(items("<x><a>1</a><b>2</b></x>"), [item(1, Some(2))]);
    assert_eq!(items("<x a='1'/>"), [item(1, None)]);
    assert_eq!(items("<x><a>1</a></x><y/><x><a>2</a></x>"), [item(1, None), item(2, None)]);
    assert_eq!(from_xml::<Holder<i32>>("<h><x>7</x></h>").x, [7]);
    assert_eq!(from_xml::<Holder<i32>>("<h><x>\n <int>7</int>\n</x></h>").x, [7]);
}

#[test]
fn a_mismatch_names_the_member() {
    #[derive(Debug, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Lines<T> {
        #[serde(rename = "Lines")]
        _lines: Vec<BTreeMap<String, T>>,
    }
    for name in ["order-1k.xml", "order-1k.nrbf"] {
        let error = decode::<Lines<i32>>(&fixture(name)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_eq!(error.to_string(), "Lines[0].Sku: expected an integer, found \"SKU-10007\"");
        assert_eq!(decode::<Money>(&fixture(name)).unwrap_err().path(), "Amount");
        assert_eq!(decode::<String>(&fixture(name)).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn an_enum_number_never_picks_the_wrong_variant() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum FromOne {
        Low = 1,
        High = 2,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Open {
        Known,
        #[serde(other)]
        Other,
    }
    let enums = decode(&fixture("enums.nrbf"));
    assert_eq!(enums, Ok(Enums { status: OrderStatus::Cancelled, priority: Priority::High }));
    for number in [-1, 0, 1, 2] {
        let error = decode::<FromOne>(&binary::encode(&number).unwrap()).unwrap_err();
        assert!(error.to_string().contains(&format!("alias = \"{number}\"")), "{error}");
    }
    assert_eq!(decode(&binary::encode(&7).unwrap()), Ok(Open::Other));
}

#[test]
fn the_dynamic_view_shows_cycles_and_inherited_fields() {
    let leaf = json!({"Name": "leaf", "Parent": {"$ref": "#/Children/0"}, "Children": []});
    let child = json!({"Name": "child", "Parent": {"$ref": "#"}, "Children": [leaf]});
    let top = json!({"Name": "top", "Parent": null, "Children": [child]});
    let expected = json!({"format": "binary", "root_type": "Contoso.Orders.Node", "value": top});
    assert_eq!(to_json(&inspect(&fixture("cycle.nrbf")).unwrap()), expected);
    assert_eq!(decode(&fixture("cycle.nrbf")), Ok(top));

    let account = json!({"CreditLimit": "5000.00", "tenant": "north", "Name": "Contoso", "Id": 17, "revision": 7});
    assert_eq!(json_of(&fixture("inheritance.nrbf")), account);
}

#[test]
fn a_data_set_is_its_rows_in_each_of_its_forms() {
    let first = json!({
        "Number": 1, "Customer Name": "Contoso Zürich", "Total": "19.90", "Paid": true,
        "Placed": "2024-02-29T13:45:30.1234567Z",
    });
    let second =
        json!({"Number": 2, "Customer Name": null, "Total": "5", "Paid": false, "Placed": null});
    let expected = json!({"Orders": [first, second], "Lines": [{"Number": 1, "Sku": "SKU-1"}]});
    for name in ["dataset.nrbf", "dataset-remoting-binary.nrbf", "dataset.xml"] {
        assert_eq!(decode::<serde_json::Value>(&fixture(name)).unwrap(), expected, "{name}");
    }
}

/// It has deleted, changed and added rows, a nested table, and attribute and hidden columns.
#[test]
fn an_edited_data_set_gives_its_current_rows() {
    let as_dotnet_has_it = text(&fixture("edited-dataset.json")).unwrap();
    // By column, an unspecified time is sent as the instant that it was in the sender's zone.
    let by_column = as_dotnet_has_it.replace("T03:04:05\"", "T02:04:05Z\"");
    for (name, expected) in [
        ("edited-dataset.nrbf", as_dotnet_has_it),
        ("edited-dataset-remoting-binary.nrbf", by_column),
    ] {
        assert_same(name, &json_of(&fixture(name)), &expected.parse().unwrap());
    }
}

/// The first two are users' classes, with members named like those of the framework's sets.
#[test]
fn framework_classes_read_as_what_they_stand_for() {
    let expected = json!([
        {"Version": 1, "Count": 2, "Comparer": "x", "Items": [1]},
        {"Version": 0, "Capacity": 0, "Comparer": null},
        [1], [2], {}, "a/b", [0, 0], [3], {"a": 1}, [true, false], null, [2, 1],
        "9999-12-31T23:59:59.9999999", "-P10675199DT2H48M5.4775808S",
    ]);
    assert_eq!(json_of(&fixture("collections.nrbf")), expected);
}

#[test]
fn the_text_view_is_xml_serializers() {
    let expected = text(&fixture("order-1k.xml")).unwrap().replace(">Paid<", ">1<");
    let lines = |text: &str| text.lines().skip(2).map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(lines(&text(&fixture("order-1k.nrbf")).unwrap()), lines(&expected));
    for body in [xml::encode("a < b"), binary::encode("a < b"), activex::encode("a < b")] {
        assert_eq!(text(&body.unwrap()).unwrap(), "a < b");
    }
    assert!(text(&activex::encode(&5).unwrap()).unwrap().ends_with("<int>5</int>"));
}

#[test]
fn wcf_calls_are_read_one_by_one() {
    #[derive(Deserialize)]
    struct Lists {
        ints: Vec<i32>,
        prices: Vec<Decimal>,
        counts: HashMap<String, i32>,
    }
    #[derive(Debug, Deserialize)]
    struct Submit {
        order: Order,
    }
    let lists: Lists = decode(&fixture("datagram-binary-arrays.nmf")).unwrap();
    assert_eq!((lists.ints, lists.counts["two"]), (vec![1, -2, 300_000], 2));
    assert_eq!(lists.prices[0].to_string(), "1.50");

    let body = fixture("session-binary-four.nmf");
    let session = wcf::read(&body).unwrap();
    assert_eq!((session.is_session, session.messages.len()), (true, 4));
    assert_eq!(session.messages[0].action(), Some("http://contoso.example/orders/IOrders/Submit"));
    assert_eq!(session.messages[0].decode::<Submit>().unwrap().order.ship_to.city, "Leeds");
    assert!(decode::<Submit>(&body).unwrap_err().to_string().contains("wcf::read"));
}

#[test]
fn accepted_types_are_told_apart() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Incoming {
        Order(Box<Order>),
        String(String),
    }
    let decoder = Decoder::new().accept("Contoso.Orders.Order, string").accept("List<int>");
    for body in [fixture("order-1k.xml"), fixture("order-1k.nrbf")] {
        assert_eq!(decoder.type_of(&body).unwrap(), "Contoso.Orders.Order");
        assert!(matches!(decoder.decode(&body), Ok(Incoming::Order(_))));
    }
    for body in [xml::encode("Order"), binary::encode("Order"), activex::encode("Order")] {
        let body = body.unwrap();
        assert_eq!(decoder.type_of(&body).unwrap(), "string");
        assert_eq!(decoder.decode(&body), Ok(Incoming::String("Order".into())));
    }
    for body in [xml::encode(&vec![1]), binary::encode(&vec![1])] {
        assert_eq!(decoder.type_of(&body.unwrap()).unwrap(), "List<int>");
    }
    for body in [binary::encode(&vec![1u64]).unwrap(), fixture("polymorphism.xml")] {
        assert_eq!(decoder.inspect(&body).unwrap_err().kind(), ErrorKind::NotAccepted);
    }
    let elsewhere = Decoder::new().accept("Fabrikam.Order").text(&fixture("order-1k.nrbf"));
    assert!(elsewhere.unwrap_err().to_string().contains("of type Contoso.Orders.Order"));
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn xml_as_people_save_it_reads_like_the_clean_file() {
    let clean = fixture("order-1k.xml");
    let source = text(&clean).unwrap();
    let bare = source.split_once("\r\n").unwrap().1;
    let declared = |charset| format!("<?xml version='1.0' encoding='{charset}'?>{bare}");
    let saved: [Vec<u8>; 11] = [
        format!("\u{FEFF}{source}").into(),
        utf16(&format!("\u{FEFF}{source}"), u16::to_le_bytes),
        utf16(&format!("\u{FEFF}{source}"), u16::to_be_bytes),
        utf16(bare, u16::to_le_bytes),
        declared("windows-1252").chars().map(|latin| latin as u8).collect(),
        source.replace("\r\n", "\n").replace("  ", "\t").into(),
        source.replace("\r\n", "").replace("  ", "").into(),
        format!("\r\n{bare}\r\n\r\n").into(),
        format!("<!-- a -->{}<?b?>", bare.replace("<Sku>SKU", "<!-- c --><Sku>S<!--d-->KU")).into(),
        source.replace("Contoso ", "<![CDATA[Contoso]]>&#32;").into(),
        source.replace("</City>", "</City\n>").into(),
    ];
    for (index, bytes) in saved.into_iter().enumerate() {
        let body = Body::from(bytes);
        assert_eq!(decode::<Order>(&body), decode(&clean), "{index}");
        assert_eq!(inspect(&body), inspect(&clean), "{index}");
    }
    let terminated = activex::encode_com(&format!("{source}\0"));
    for wrapped in [Ok(declared("utf-16").into()), terminated, activex::encode(source.as_bytes())] {
        assert_eq!(decode::<Order>(&wrapped.unwrap()), decode(&clean));
    }
}

#[test]
fn raw_bodies_are_text_only_in_the_charset_that_applies() {
    let format = |body: &Body| inspect(body).unwrap().format;
    assert_eq!(format(&"<3 you".into()), Format::Text);
    assert_eq!(decode::<Vec<u8>>(&"hi".into()).unwrap(), b"hi");
    assert_eq!(decode::<String>(&Body::default()).unwrap(), "");
    assert_eq!(decode::<Order>(&Body::default()).unwrap_err().to_string(), "the body is empty");

    for (bytes, charset, cause) in [
        (b"Caf\xE9".to_vec(), "windows-1252", "not valid UTF-8"),
        (utf16("Cafe", u16::to_le_bytes), "utf-16", "NULs"),
    ] {
        let body = Body::from(bytes);
        assert_eq!(format(&body), Format::Bytes);
        for error in [text(&body), decode(&body)].map(Result::unwrap_err) {
            assert!(error.to_string().contains(cause), "{error}");
        }
        assert!(Decoder::new().charset(charset).unwrap().text(&body).unwrap().starts_with("Caf"));
    }
    assert_eq!(Decoder::new().charset("klingon").unwrap_err().kind(), ErrorKind::UnknownName);

    let streamed = Body::new(fixture("order-1k.nrbf").bytes().clone(), BodyType::NONE);
    assert_eq!(format(&streamed), Format::Binary);
    assert_eq!("ActiveX".parse::<Format>().unwrap().to_string(), "activex");
}
