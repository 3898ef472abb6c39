//! The example frames of MS-MQQB 4.1.

use bytes::BytesMut;
use msmq_proto::mqqb::packet::{Packet, UserMessage, frame_size};
use serde_json::{Value, json};

use crate::support::shared;

fn read(name: &str) -> Vec<u8> {
    std::fs::read(shared("vectors/mqqb").join(name)).unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What we decode, in the shape of expected.json.
fn fields(packet: &Packet<'_>) -> Value {
    match packet {
        Packet::Establish(p) => json!({
            "type": "EstablishConnection", "internal": { "refused": p.refused },
            "client_guid": p.client.to_string(), "server_guid": p.server.to_string(),
            "timestamp": p.timestamp, "operating_system": p.operating_system,
        }),
        Packet::Parameters(p) => json!({
            "type": "ConnectionParameters", "internal": { "refused": p.refused },
            "recoverable_ack_timeout": p.recoverable_ack_timeout, "ack_timeout": p.ack_timeout,
            "window_size": p.window,
        }),
        Packet::SessionAck(h) => json!({ "type": "SessionAck", "session": {
            "ack_sequence_number": h.read, "recoverable_ack_seq_number": h.first_stored,
            "recoverable_ack_flags": h.stored, "user_msg_sequence_number": h.sent,
            "recoverable_msg_seq_number": h.sent_recoverable, "window_size": h.window,
        }}),
        Packet::User(message) => user_fields(message),
    }
}

fn user_fields(m: &UserMessage<'_>) -> Value {
    let (p, security) = (m.properties, m.security.unwrap());
    assert_eq!(p.body, b"a\0".repeat(1000));
    let destination = m.address(m.destination).unwrap().to_string();
    json!({
        "type": "UserMessage",
        "base": {
            "priority": m.priority, "trace": m.trace, "packet_size": m.size(),
            "session_header": m.session.is_some(), "debug_header": m.debug.is_some(),
            "time_to_reach_queue": m.time_to_reach_queue,
        },
        "user": {
            "source_qm": m.source.to_string(), "destination_qm": m.destination_manager.to_string(),
            "time_to_be_received": m.time_to_be_received, "sent_time": m.sent_time,
            "message_id": m.number, "hop_count": m.hops, "delivery_mode": u8::from(m.recoverable),
            "jn": m.dead_letter, "jp": m.journal, "transaction_header": m.transaction.is_some(),
            "connector_type": m.connector_type.is_some(), "soap_header": m.soap.is_some(),
            "multi_queue_header": m.multi_queue.is_some(),
            "destination": destination.strip_prefix("DIRECT="),
        },
        "security": {
            "flags": security.flags, "sender_id": hex(security.sender_id),
            "sender_sid": m.sender_sid().unwrap().to_string(),
            "encryption_key_size": security.encryption_key.len(),
            "signature_size": security.signature.len(),
            "sender_cert_size": security.certificate.len(),
            "provider_info_size": security.provider.len(),
        },
        "properties": {
            "flags": p.acks.bits(), "message_class": p.class.0,
            "correlation_id": hex(&p.correlation_id), "body_type": p.body_type.0,
            "application_tag": p.application_tag, "message_size": p.body.len(),
            "privacy_level": p.privacy_level, "hash_algorithm": p.hash_algorithm,
            "encryption_algorithm": p.encryption_algorithm, "extension_size": p.extension.len(),
            "label": msmq::ReceivedMessage::from_headers(m, 0).label(), "body_offset": m.body_offset,
        },
    })
}

fn assert_within(ours: &Value, expected: &Value, path: &str) {
    match ours.as_object() {
        Some(fields) => fields
            .iter()
            .for_each(|(key, ours)| assert_within(ours, &expected[key], &format!("{path}.{key}"))),
        None => assert_eq!(ours, expected, "{path}"),
    }
}

#[test]
#[ignore = "needs the shared vectors"]
fn frames_3_to_8_decode_as_expected_and_are_written_back() {
    let expected: Value = serde_json::from_slice(&read("expected.json")).unwrap();
    let mut whole = 0;
    for (name, entry) in expected.as_object().unwrap().iter().filter(|(n, _)| !n.contains("ping")) {
        let mut frame = read(name);
        let size = frame_size(&frame).unwrap().unwrap();
        if let Some(incomplete) = entry.get("incomplete") {
            assert_eq!(incomplete["missing"], size - frame.len());
            assert!(Packet::decode(&frame).unwrap_err().to_string().contains("PacketSize"));
            continue;
        }
        assert_eq!(size, frame.len(), "{name}");
        let packet = Packet::decode(&frame).unwrap();
        assert_within(&fields(&packet), &entry["fields"], name);

        let mut written = BytesMut::new();
        packet.encode(&mut written);
        frame[1] = 0; // BaseHeader.Reserved may hold anything.
        assert_eq!(written, frame, "{name}");
        whole += 1;
    }
    assert_eq!(whole, 6);
}
