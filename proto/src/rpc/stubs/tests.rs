use bytes::Bytes;
use proptest::prelude::*;
use uuid::Uuid;

use super::endpoint_mapper::{Map, MapResponse};
use super::management::{GetInfo, GetInfoResponse, Object, UnionLayout, Variant};
use super::remote_read::{self, Section, SectionType, StartReceiveResponse};
use crate::Hresult;
use crate::rpc::ndr::{DecodeError, Ndr};
use crate::rpc::tests::seeded;
use crate::rpc::{QueueFormat, QueueId};

fn info(values: Vec<Variant>, layout: UnionLayout) -> GetInfoResponse {
    GetInfoResponse { values, result: Hresult::OK, layout }
}

fn every_variant() -> Vec<Variant> {
    use Variant::*;
    let (id, bytes) = (Uuid::from_u128(7), Bytes::from_static(b"abc"));
    let plain =
        [Empty, Null, I8(-1), U8(2), I16(-3), U16(4), I32(-5), U32(6), I64(-7), U64(8), Bool(true)];
    let pointing = vec![
        String("né".into()),
        Guid(id),
        Blob(bytes.clone()),
        U8s(bytes),
        U16s(vec![1]),
        I32s(vec![-1, 2]),
        U32s(vec![]),
        U64s(vec![3]),
        Guids(vec![id]),
        Strings(vec!["a".into(), "".into()]),
    ];
    [&plain[..], &pointing, &[Variants(pointing.clone()), U32(1)]].concat()
}

/// Checks that `value` survives, and decodes its stub again with some bytes changed.
fn survives<T: Ndr + PartialEq + std::fmt::Debug>(value: T, changes: &[(usize, u8)]) {
    let stub = value.to_stub();
    assert_eq!(T::from_stub(&stub), Ok(value));
    let mut changed = stub.to_vec();
    changes.iter().for_each(|&(at, byte)| changed[at % stub.len()] = byte);
    if let Ok(value) = T::from_stub(&changed.into()) {
        assert!(T::from_stub(&value.to_stub()).is_ok());
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn stubs_round_trip_and_damage_causes_no_panic(changes: [(usize, u8); 2]) {
        let id = Uuid::from_u128(9);
        for id in [
            QueueId::Unknown,
            QueueId::Connector(id),
            QueueId::DistributionList { id, domain: None },
            QueueId::DistributionList { id, domain: Some("lab".into()) },
            QueueId::Multicast { address: 1, port: 2 },
            QueueId::Direct("OS:host\\\u{1F4EC}".into()),
        ] {
            let object = Object::Queue(QueueFormat { id, suffix_and_flags: 0 });
            survives(GetInfo { object, properties: vec![1, 7] }, &changes);
        }
        survives(info(every_variant(), UnionLayout::Idl), &changes);
        survives(info(every_variant(), UnionLayout::MsUnion), &changes);
        let section = Section { kind: SectionType::BINARY_FIRST, full_size: 9, data: "abc".into() };
        survives(StartReceiveResponse { sections: vec![section; 2], ..Default::default() }, &changes);
        let map = Map::new(remote_read::INTERFACE);
        survives(MapResponse { towers: vec![map.tower.unwrap(); 2], max_towers: 4, status: 0 }, &changes);
        survives(map, &changes);
    }
}

#[test]
fn ms_union_puts_a_small_arm_at_sixteen() {
    let response = info(vec![Variant::U32(42)], UnionLayout::MsUnion);
    let stub = response.to_stub();
    assert_eq!(stub[8 + 16..], [42, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(GetInfoResponse::from_stub(&stub), Ok(response));
}

#[test]
fn nesting_and_claimed_counts_are_bounded() {
    let deep = (0..6).fold(vec![Variant::Null], |inner, _| vec![Variant::Variants(inner)]);
    let error = GetInfoResponse::from_stub(&info(deep, UnionLayout::Idl).to_stub());
    assert!(matches!(error, Err(DecodeError::Invalid { field: "capropvar", .. })));
    let billions = Bytes::from_static(&[0xFF; 28]);
    assert!(GetInfoResponse::from_stub(&billions).is_err());
    assert!(StartReceiveResponse::from_stub(&billions).is_err());
}
