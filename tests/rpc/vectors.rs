//! Stubs that go-msrpc and impacket wrote, both ways.

use bytes::Bytes;
use msmq_proto::Hresult;
use msmq_proto::rpc::management::{GetInfo, GetInfoResponse, Object, UnionLayout, Variant};
use msmq_proto::rpc::ndr::Ndr;
use msmq_proto::rpc::remote_read::*;
use msmq_proto::rpc::{Call, ContextHandle, QueueFormat, QueueId};
use serde_json::{Value, json};

use crate::support::shared;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn wide(number: u64) -> String {
    format!("{number:#018x}")
}

fn queue(queue: &QueueFormat) -> Value {
    let mut value = match &queue.id {
        QueueId::Direct(name) | QueueId::Subqueue(name) => json!({"name": name}),
        QueueId::Public(id) | QueueId::Machine(id) => json!({"guid": id.to_string()}),
        QueueId::Private { machine, number } => {
            json!({"guid": machine.to_string(), "number": number})
        }
        other => panic!("no vector has {other:?}"),
    };
    value["m_qft"] = queue.id.format_type().into();
    value["m_SuffixAndFlags"] = queue.suffix_and_flags.into();
    value
}

fn open(call: &OpenQueue) -> Value {
    json!({
        "pQueueFormat": queue(&call.queue), "dwAccess": call.access.0, "dwShareMode": call.share_mode.0,
        "pClientId": call.client_id.to_string(), "fNonRoutingServer": u8::from(call.non_routing_server),
        "Major": call.major, "Minor": call.minor, "BuildNumber": call.build,
        "fWorkgroup": u8::from(call.workgroup),
    })
}

fn variant(variant: &Variant) -> Value {
    let value = match variant {
        Variant::Null => Value::Null,
        Variant::U8(number) => json!(number),
        Variant::I16(number) => json!(number),
        Variant::I32(number) => json!(number),
        Variant::U32(number) => json!(number),
        Variant::I64(number) => json!(wide(number.cast_unsigned())),
        Variant::String(text) => json!(text),
        Variant::Guid(id) => json!(id.to_string()),
        Variant::Blob(bytes) => json!(hex(bytes)),
        Variant::Strings(items) => json!(items),
        Variant::I32s(items) => json!(items),
        Variant::U32s(items) => json!(items),
        Variant::U64s(items) => items.iter().copied().map(wide).collect(),
        Variant::Guids(items) => items.iter().map(ToString::to_string).collect(),
        Variant::Variants(items) => items.iter().map(self::variant).collect(),
        other => panic!("no vector has {other:?}"),
    };
    json!({"vt": variant.vt(), "value": value})
}

fn receive(call: &StartReceive) -> Value {
    json!({
        "phContext": hex(&call.handle.0), "LookupId": wide(call.lookup_id), "hCursor": call.cursor,
        "ulAction": call.action.0, "ulTimeout": call.timeout_ms, "dwRequestId": call.request_id,
        "dwMaxBodySize": call.max_body_size, "dwMaxCompoundMessageSize": call.max_compound_size,
    })
}

fn received(answer: &StartReceiveResponse) -> Value {
    let section = |Section { kind, full_size, data }: &Section| {
        json!({
            "SectionBufferType": kind.0, "SectionSizeAlloc": full_size, "SectionSize": data.len(),
            "pSectionBuffer": hex(data),
        })
    };
    json!({
        "pdwArriveTime": answer.arrive_time, "pSequenceId": wide(answer.sequence_id),
        "pdwNumberOfSections": answer.sections.len(), "result": answer.result.0,
        "ppPacketSections": answer.sections.iter().map(section).collect::<Value>(),
    })
}

fn get_info(call: &GetInfo) -> Value {
    let object = match &call.object {
        Object::Machine => json!({"type": 1}),
        Object::Queue(format) => json!({"type": 2, "pQueueFormat": queue(format)}),
        Object::Session => json!({"type": 3}),
    };
    let count = call.properties.len();
    json!({
        "pObjectFormat": object, "cp": count, "aProp": call.properties,
        "apVar": vec![variant(&Variant::Null); count],
    })
}

fn info(answer: &GetInfoResponse) -> Value {
    assert_eq!(answer.layout, UnionLayout::Idl);
    json!({"apVar": answer.values.iter().map(variant).collect::<Value>(), "result": answer.result.0})
}

/// Decodes the case's stub as a `C` or its response, and returns its arguments and our encoding.
fn recode<C: Call>(
    case: &Value,
    stub: &Bytes,
    request: impl Fn(&C) -> Value,
    response: impl Fn(&C::Response) -> Value,
) -> (Value, Bytes) {
    fn both<T: Ndr>(stub: &Bytes, show: impl Fn(&T) -> Value) -> (Value, Bytes) {
        assert!((0..stub.len()).all(|len| T::from_stub(&stub.slice(..len)).is_err()), "a cut stub");
        let value = T::from_stub(stub).unwrap();
        (show(&value), value.to_stub())
    }
    assert_eq!(case["opnum"], C::OPNUM);
    if case["direction"] == "request" { both(stub, request) } else { both(stub, response) }
}

fn recode_any(case: &Value, stub: &Bytes) -> (Value, Bytes) {
    let result = |result: &Hresult| json!({"result": result.0});
    let handle = |handle: &ContextHandle| json!({"phContext": hex(&handle.0)});
    macro_rules! method {
        ($call:ty, $request:expr, $response:expr) => {
            recode::<$call>(case, stub, $request, $response)
        };
    }
    match case["method"].as_str().unwrap() {
        "R_GetServerPort" => method!(GetServerPort, |_| json!({}), |port| json!({"port": port})),
        "R_OpenQueue" => method!(OpenQueue, open, handle),
        "R_CloseQueue" => method!(CloseQueue, |c| handle(&c.handle), |r| {
            json!({"phContext": hex(&r.handle.0), "result": r.result.0})
        }),
        "R_CreateCursor" => method!(CreateCursor, |c| handle(&c.handle), |r| {
            json!({"phCursor": r.cursor, "result": r.result.0})
        }),
        "R_CloseCursor" => {
            method!(
                CloseCursor,
                |c| json!({"phContext": hex(&c.handle.0), "hCursor": c.cursor}),
                result
            )
        }
        "R_PurgeQueue" => method!(PurgeQueue, |c| handle(&c.handle), result),
        "R_StartReceive" => method!(StartReceive, receive, received),
        "R_CancelReceive" => method!(
            CancelReceive,
            |c| json!({"phContext": hex(&c.handle.0), "dwRequestId": c.request_id}),
            result
        ),
        "R_EndReceive" => method!(
            EndReceive,
            |c| json!({
                "phContext": hex(&c.handle.0), "dwAck": c.verdict as u32, "dwRequestId": c.request_id,
            }),
            result
        ),
        "R_MoveMessage" => method!(
            MoveMessage,
            |c| json!({
                "phContext": hex(&c.handle.0), "ullContextTo": wide(c.move_context),
                "LookupId": wide(c.lookup_id), "pTransactionId": hex(&c.transaction_id),
            }),
            result
        ),
        "R_OpenQueueForMove" => method!(OpenQueueForMove, |c| open(&c.open), |r| {
            json!({"pMoveContext": wide(r.move_context), "phContext": hex(&r.handle.0)})
        }),
        "R_QMMgmtGetInfo" => method!(GetInfo, get_info, info),
        other => panic!("unknown method {other}"),
    }
}

/// Zeroes the padding, and reduces each referent id to whether it is null.
fn mask(case: &Value, stub: &[u8]) -> Vec<u8> {
    let mut stub = stub.to_vec();
    for [offset, len] in serde_json::from_value::<Vec<[usize; 2]>>(case["padding"].clone()).unwrap()
    {
        stub[offset..][..len].fill(0);
    }
    for offset in serde_json::from_value::<Vec<usize>>(case["referent_ids"].clone()).unwrap() {
        let referent = &mut stub[offset..][..4];
        referent.fill(u8::from(referent != [0; 4]));
    }
    stub
}

#[test]
#[ignore = "needs the shared vectors"]
fn every_stub_decodes_to_its_arguments_and_encodes_alike() {
    let read = |name: &str| std::fs::read(shared("vectors/rpc").join(name)).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&read("expected.json")).unwrap();
    assert_eq!(cases.len(), 45);
    for case in &cases {
        for file in case["files"].as_array().unwrap() {
            let theirs = Bytes::from(read(file.as_str().unwrap()));
            let (arguments, ours) = recode_any(case, &theirs);
            assert_eq!(arguments, case["arguments"], "{file}");
            assert_eq!(mask(case, &ours), mask(case, &theirs), "{file}");
        }
    }
}
