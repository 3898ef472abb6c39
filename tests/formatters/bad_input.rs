//! Truncated, corrupt and oversized bodies get an error, and never a panic or an overflow.

use msmq_formatters::limits::{MAX_BODY, MAX_DEPTH, MAX_TYPED_DEPTH};
use msmq_formatters::{Body, BodyType, Decoder, Error, ErrorKind, Format, decode, inspect, text};
use proptest::prelude::*;
use serde::Deserialize;

use super::contoso::Order;
use super::{fixture, json_of};
use crate::support::seeded;

const SAMPLES: [(&str, Format); 8] = [
    ("order-1k.nrbf", Format::Binary),
    ("maps.nrbf", Format::Binary),
    ("dataset-remoting-binary.nrbf", Format::Binary),
    ("order-1k.xml", Format::Xml),
    ("namespaces-attributes-nil.xml", Format::Xml),
    ("dataset.xml", Format::Xml),
    ("session-binary-four.nmf", Format::Wcf),
    ("datagram-binary-arrays.nmf", Format::Wcf),
];

/// A binary body of these records, whose root has the id 1.
fn stream(records: impl IntoIterator<Item = Vec<u8>>) -> Body {
    let header = record(0, &[1, -1, 1, 0]);
    let bytes: Vec<u8> = [header].into_iter().chain(records).flatten().chain([11]).collect();
    Body::new(bytes, BodyType::BINARY)
}

fn record(tag: u8, numbers: &[i32]) -> Vec<u8> {
    [tag].into_iter().chain(numbers.iter().flat_map(|number| number.to_le_bytes())).collect()
}

/// The root, of a class `N` with the one member `next`, up to that member's value.
fn link_class() -> Vec<u8> {
    [&record(4, &[1])[..], b"\x01N\x01\0\0\0\x04next\x02"].concat()
}

/// Objects that each hold the next, by reference or inline.
fn linked_list(len: usize, by_reference: bool) -> Body {
    let link = |id| [if by_reference { record(9, &[id]) } else { Vec::new() }, record(1, &[id, 1])];
    stream([link_class()].into_iter().chain((2..=len as i32).flat_map(link)).chain([vec![10]]))
}

#[derive(Debug, Deserialize)]
struct Link {
    next: Option<Box<Link>>,
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.offset().is_some()), (kind, true), "{error}");
    assert!(error.to_string().len() < 400, "{error}");
}

#[test]
fn every_truncation_is_an_error_with_an_offset() {
    for (name, format) in SAMPLES {
        let whole = fixture(name);
        for len in (0..whole.bytes().len()).step_by(whole.bytes().len() / 500 + 1) {
            let cut = Body::new(whole.bytes().slice(..len), whole.body_type());
            let error = Decoder::new().format(format).inspect(&cut).unwrap_err();
            assert!(error.offset().is_some_and(|offset| offset <= len), "{name} at {len}: {error}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_corrupt_body_is_read_by_both_views_or_by_neither(
        (name, _) in prop::sample::select(&SAMPLES[..]),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let whole = fixture(name);
        let mut bytes = whole.bytes().to_vec();
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        let body = Body::new(bytes, whole.body_type());
        let _ = (decode::<Order>(&body), decode::<serde_json::Value>(&body));
        let has_text = inspect(&body).is_ok_and(|decoded| decoded.format != Format::Bytes);
        prop_assert_eq!(text(&body).is_ok(), has_text);
    }
}

#[test]
fn ill_formed_xml_is_refused() {
    for document in
        ["<a></b>", "<a/><a/>", "<a/>x", "<a>&x;</a>", "<a b='&'/>", "<a b='' b=''/>", "<a:/>"]
    {
        assert_refused(inspect(&document.into()), ErrorKind::Malformed);
    }
    assert_refused(inspect(&"<!DOCTYPE a [<!ENTITY b 'c'>]><a/>".into()), ErrorKind::Unsupported);
}

#[test]
fn a_claimed_length_is_not_believed() {
    let ints = [record(15, &[1, i32::MAX]), vec![8]];
    let members = [record(4, &[1]), vec![0], i32::MAX.to_le_bytes().to_vec()];
    let string = [record(6, &[1]), vec![0xFF, 0xFF, 0xFF, 0xFF, 7]];
    let dangling = [record(16, &[1, 1]), record(9, &[i32::MAX])];
    for body in [stream(ints), stream(members), stream(string), stream(dangling)] {
        assert_refused(inspect(&body), ErrorKind::Malformed);
    }
    assert_refused(inspect(&Body::new(vec![1, 2, 3], BodyType(3))), ErrorKind::Malformed);
    assert_eq!(inspect(&vec![0; MAX_BODY + 1].into()).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn expansion_is_limited() {
    let nulls = |len| stream([record(16, &[1, len]), record(14, &[len])]);
    assert_eq!(decode::<Vec<Option<i32>>>(&nulls(100_000)).unwrap().len(), 100_000);
    assert_refused(decode::<Vec<Option<i32>>>(&nulls(i32::MAX)), ErrorKind::Limit);

    let empty_rows = stream([record(7, &[1]), record(2, &[2, i32::MAX, 0]), vec![2]]);
    // Each array holds the next twice, and the last a long string.
    let twice = |id| [record(16, &[id, 2]), record(9, &[id + 1]), record(9, &[id + 1])];
    let string = [record(6, &[61]), vec![0x80, 0x80, 1], vec![b'x'; 1 << 14]];
    let doubling = stream((1..=60).flat_map(twice).chain(string));
    // A session's one long string, as the text of an element over and over.
    let preamble = b"\0\x01\0\x01\x03\x02\0\x03\x08\x0C\x06\x80\x80\x08\x83\x80\x04\x80\x80\x04";
    let mut session = [&preamble[..], &[b'x'; 1 << 16], b"\x40\x01a"].concat();
    session.extend([0xAA, 1].repeat(1 << 15));
    for body in [nulls(i32::MAX), empty_rows, doubling, Body::new(session, BodyType::BYTES)] {
        assert_refused(inspect(&body), ErrorKind::Limit);
    }
}

/// Tests run on 2 MiB of stack, as tokio's workers do, and unoptimized.
#[test]
fn nesting_up_to_the_limits_fits_the_stack() {
    let nested = |depth| Body::from("<next>".repeat(depth) + &"</next>".repeat(depth));
    for body in [linked_list(MAX_DEPTH, true), nested(MAX_DEPTH)] {
        let decoded = inspect(&body).unwrap();
        assert_eq!(decoded.clone(), decoded);
        assert!(format!("{decoded:?}").len() > MAX_DEPTH);
        assert!(serde_json::to_string(&decoded).unwrap().matches("next").count() >= MAX_DEPTH - 1);
        assert!(text(&body).unwrap().matches("<next").count() >= MAX_DEPTH - 1);
        assert_refused(decode::<Link>(&body), ErrorKind::Limit);
    }
    for body in [linked_list(MAX_TYPED_DEPTH, false), nested(MAX_TYPED_DEPTH)] {
        let first: Link = decode(&body).unwrap();
        assert_eq!(
            std::iter::successors(Some(&first), |link| link.next.as_deref()).count(),
            MAX_TYPED_DEPTH
        );
    }
    for body in [linked_list(50_000, true), linked_list(50_000, false), nested(50_000)] {
        assert_refused(inspect(&body), ErrorKind::Limit);
        assert_refused(decode::<Link>(&body), ErrorKind::Limit);
    }
}

#[test]
fn a_cycle_is_an_error_only_for_a_type_that_follows_it() {
    let body = stream([link_class(), record(9, &[1])]);
    assert_eq!(json_of(&body), serde_json::json!({"next": {"$ref": "#"}}));
    assert_refused(decode::<Link>(&body), ErrorKind::Limit);
    assert_eq!(decode(&body), Ok(super::contoso::Ping {}));
}
