//! The arguments and results of RPC methods.

use std::fmt::Debug;

use bytes::Bytes;
use msmq_proto::mqqb::Keeper;
use msmq_proto::mqqb::packet::Layout;
use msmq_proto::rpc::endpoint_mapper::{Map, MapResponse};
use msmq_proto::rpc::management::{GetInfo, GetInfoResponse, Object, UnionLayout, Variant};
use msmq_proto::rpc::ndr::Ndr;
use msmq_proto::rpc::remote_read::{
    self, Access, EndReceive, MoveMessage, OpenQueue, ShareMode, StartReceive, StartReceiveResponse,
};
use msmq_proto::{Hresult, ReceivedMessage};
use uuid::Uuid;

use crate::{Target, address, packet, printable};

/// A stub, read as that of every method with more than plain numbers.
pub const NDR: Target = Target { name: "ndr", check, seeds, memory: 1 << 20 };

fn check(input: &[u8]) {
    let stub = &Bytes::copy_from_slice(input);
    survives::<StartReceive>(stub);
    survives::<EndReceive>(stub);
    survives::<MoveMessage>(stub);
    survives::<GetInfo>(stub);
    survives::<Map>(stub);
    survives::<MapResponse>(stub);
    if let Some(address) = survives::<OpenQueue>(stub).and_then(|open| open.queue.to_address()) {
        address::is_canonical(&address);
    }
    if let Some(answer) = survives(stub)
        && let Ok(message) = ReceivedMessage::pulled(&answer, &mut Keeper::default())
    {
        packet::read_everything(&message);
    }
    // Which of the two layouts it had need not show once it is written again.
    if let Ok(info) = GetInfoResponse::from_stub(stub) {
        let again = GetInfoResponse::from_stub(&info.to_stub()).unwrap();
        assert_eq!((again.values, again.result), (info.values, info.result));
    }
}

fn survives<T: Ndr + PartialEq + Debug>(stub: &Bytes) -> Option<T> {
    let value = T::from_stub(stub).inspect_err(printable).ok()?;
    assert_eq!(T::from_stub(&value.to_stub()).as_ref(), Ok(&value));
    Some(value)
}

fn seeds() -> Vec<Vec<u8>> {
    let map = Map::new(remote_read::INTERFACE);
    let towers = vec![map.tower.unwrap(); 2];
    let mut stubs = vec![map.to_stub(), MapResponse { towers, max_towers: 4, status: 0 }.to_stub()];
    for (limit, sample) in (0..).zip(packet::samples()) {
        let queue = sample.destination().unwrap().to_queue_format().unwrap();
        let sections = sample.headers().to_sections(&Layout { limit, ..Layout::default() });
        stubs.extend([
            GetInfo { object: Object::Queue(queue.clone()), properties: vec![1, 7] }.to_stub(),
            OpenQueue::new(queue, Access::RECEIVE, ShareMode::SHARED, Uuid::max()).to_stub(),
            StartReceiveResponse { sections, ..Default::default() }.to_stub(),
        ]);
    }
    let mut values = vec![
        Variant::U32(1),
        Variant::I64(-2),
        Variant::String("né".into()),
        Variant::Guid(Uuid::max()),
        Variant::Blob("abc".into()),
        Variant::U64s(vec![3]),
        Variant::Strings(vec!["a".into(), String::new()]),
    ];
    values.push(Variant::Variants(values.clone()));
    for layout in [UnionLayout::Idl, UnionLayout::MsUnion] {
        stubs.push(
            GetInfoResponse { values: values.clone(), result: Hresult::OK, layout }.to_stub(),
        );
    }
    stubs.into_iter().map(Vec::from).collect()
}
