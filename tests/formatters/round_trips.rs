//! Whatever an encoder writes, its decoder reads back.

use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned, civil};
use msmq_formatters::{Body, DateTime, Decoder, Error, Format, Zone, activex, binary, decode, xml};
use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::contoso::{self, *};
use crate::support::seeded;

fn text() -> impl Strategy<Value = String> {
    let awkward =
        prop::sample::select(vec!['<', '>', '&', '"', ']', ' ', '\r', '\n', '\t', '\0', '5']);
    vec(prop_oneof![awkward, any::<char>()], 0..8).prop_map(String::from_iter)
}

fn decimal() -> impl Strategy<Value = Decimal> {
    (any::<([u32; 3], bool)>(), 0..=28u32)
        .prop_map(|(([lo, mid, hi], minus), scale)| Decimal::from_parts(lo, mid, hi, minus, scale))
}

fn duration() -> impl Strategy<Value = SignedDuration> {
    (any::<i64>(), 0..64u32).prop_map(|(ticks, shift)| {
        SignedDuration::from_nanos_i128(i128::from(ticks >> shift) * 100)
    })
}

fn instant() -> impl Strategy<Value = Timestamp> {
    (-62_135_500_000..253_402_000_000i64, 0..10_000_000)
        .prop_map(|(second, ticks)| Timestamp::new(second, ticks * 100).unwrap())
}

fn zoned() -> impl Strategy<Value = Zoned> {
    (instant(), -840..=840).prop_map(|(instant, minutes)| {
        instant.to_zoned(TimeZone::fixed(Offset::from_seconds(minutes * 60).unwrap()))
    })
}

fn clock() -> impl Strategy<Value = civil::DateTime> {
    zoned().prop_map(civil::DateTime::from)
}

fn primitives() -> impl Strategy<Value = Primitives> {
    let integers = any::<(bool, u8, i8, i16, u16, i32, u32, i64, u64)>();
    (integers, any::<(f32, f64)>(), decimal(), prop::char::range('\0', '\u{FFFF}')).prop_map(
        |((bool, u8, i8, i16, u16, i32, u32, i64, u64), (f32, f64), dec, char)| Primitives {
            bool,
            u8,
            i8,
            i16,
            u16,
            i32,
            u32,
            i64,
            u64,
            f32,
            f64,
            dec,
            char,
        },
    )
}

fn payment() -> impl Strategy<Value = Payment> {
    prop_oneof![
        (decimal(), of(text())).prop_map(|(amount, last4)| Payment::Card { amount, last4 }),
        (decimal(), text()).prop_map(|(amount, reference)| Payment::Transfer { amount, reference }),
    ]
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    #[serde(rename = "@an attribute")]
    attribute: String,
    primitives: Primitives,
    texts: Vec<Option<String>>,
    #[serde(rename = "flat*", default)]
    flat: Vec<String>,
    times: (Timestamp, Zoned, civil::DateTime, Option<SignedDuration>),
    id: Option<Uuid>,
    blob: Vec<u8>,
    grid: Vec<Box<[Option<i16>]>>,
    payments: BTreeMap<String, Option<Payment>>,
    statuses: Vec<Option<OrderStatus>>,
}

prop_compose! {
    fn everything()(
        attribute in text(),
        primitives in primitives(),
        texts in vec(of(text()), 0..4),
        flat in vec(text(), 0..3),
        times in (instant(), zoned(), clock(), of(duration())),
        id in of(any::<u128>().prop_map(Uuid::from_u128)),
        blob in vec(any::<u8>(), 0..8),
        grid in vec(vec(any::<Option<i16>>(), 0..3).prop_map(Box::from), 0..3),
        payments in btree_map(text(), of(payment()), 0..3),
        statuses in vec(of(prop::sample::select(vec![OrderStatus::Paid, OrderStatus::Cancelled])), 0..3),
    ) -> Everything {
        Everything { attribute, primitives, texts, flat, times, id, blob, grid, payments, statuses }
    }
}

/// Compares by `Debug`, which also shows a decimal's scale and a time's offset.
#[track_caller]
fn assert_back<T: DeserializeOwned + Debug>(value: &T, body: Result<Body, Error>) {
    let plain = |value: &T| format!("{value:?}").replace("[UTC]", "[+00:00]");
    assert_eq!(plain(&decode(&body.unwrap()).unwrap()), plain(value));
}

#[track_caller]
fn assert_back_as_root<T: Serialize + DeserializeOwned + Debug>(value: &T) {
    assert_back(value, xml::encode(value));
    assert_back(value, binary::encode(value));
}

#[track_caller]
fn assert_back_in_all<T: Serialize + DeserializeOwned + Debug>(value: &T) {
    assert_back_as_root(value);
    assert_back(value, activex::encode(value));
    assert_back(value, activex::encode_com(value));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn structs(value in everything()) {
        assert_back(&value, xml::encode(&value));
        assert_back(&value, contoso::encoder().auto_properties().encode(&value));
    }

    #[test]
    fn primitives_alone(p in primitives(), text in text(), id: u128, bytes: Vec<u8>) {
        macro_rules! each { ($($value:expr),*) => { $(assert_back_in_all(&$value);)* } }
        each!(p.bool, p.u8, p.i8, p.i16, p.u16, p.i32, p.u32, p.i64, p.u64, p.f32, p.f64, p.char);
        each!(text, Uuid::from_u128(id), bytes);
        assert_back_as_root(&p.dec);
    }

    #[test]
    fn times_alone(at in zoned(), duration in duration(), currency: i64) {
        assert_back_as_root(&at);
        assert_back_as_root(&at.timestamp());
        assert_back_as_root(&at.date());
        assert_back_as_root(&duration);
        let local = DateTime { clock: at.datetime(), zone: Zone::Local };
        assert_back(&local, binary::encode(&local));
        assert_back(&local.clock, activex::encode(&local.clock));
        assert_back(&Decimal::new(currency, 4), activex::encode(&Decimal::new(currency, 4)));
        let to_the_second = local.clock.with().subsec_nanosecond(0).build().unwrap();
        if to_the_second.year() >= 100 {
            assert_back(&to_the_second, activex::encode_com(&to_the_second));
        }
    }

    #[test]
    fn raw_text_and_bytes(text in "[^\0\u{FEFF}]{0,20}", bytes: Vec<u8>) {
        let as_text = Decoder::new().format(Format::Text);
        prop_assert_eq!(as_text.decode::<String>(&text.clone().into()), Ok(text));
        let as_bytes = Decoder::new().format(Format::Bytes);
        prop_assert_eq!(as_bytes.decode::<Vec<u8>>(&bytes.clone().into()), Ok(bytes));
    }
}
