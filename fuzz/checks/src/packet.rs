//! Packets of the binary protocol: on a byte stream, and as remote read returns them.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use msmq_proto::mqqb::packet::{
    ConnectionParameters, DecodeError, EstablishConnection, Layout, Packet, SessionHeader,
    TransactionAck, UserMessage, frame_size,
};
use msmq_proto::mqqb::{Frames, Keeper};
use msmq_proto::rpc::remote_read::{Section, SectionType, StartReceiveResponse};
use msmq_proto::{Acks, Address, Message, MessageId, ReceivedMessage};
use uuid::Uuid;

use crate::{Target, printable};

/// One byte that sets the size of reads and the kind of section, then packets.
pub const PACKET: Target = Target { name: "packet", check, seeds, memory: 1 << 20 };

fn check(input: &[u8]) {
    let Some((&choice, stream)) = input.split_first() else { return };
    let (frames, error) = split(stream);
    let (read, read_error) = read_in_pieces(stream, 1 + usize::from(choice).pow(2));
    assert!(frames == read && error == read_error, "framing depends on the size of reads");
    for frame in frames {
        match Packet::decode(frame) {
            Ok(packet) => survives(packet, choice),
            Err(error) => printable(&error),
        }
    }

    let data = Bytes::copy_from_slice(stream);
    let kind = SectionType((choice % 5).into());
    match pull(vec![Section { kind, full_size: data.len() as u32, data }]) {
        Ok(message) => read_everything(&message),
        Err(error) => printable(&error),
    }
}

/// The whole frames in `stream`, found with no buffering.
pub(crate) fn split(mut stream: &[u8]) -> (Vec<&[u8]>, Option<DecodeError>) {
    let mut frames = Vec::new();
    loop {
        match frame_size(stream).map(|size| stream.split_off(..size?)) {
            Ok(Some(frame)) => frames.push(frame),
            end => return (frames, end.err()),
        }
    }
}

fn read_in_pieces(mut stream: &[u8], most: usize) -> (Vec<Vec<u8>>, Option<DecodeError>) {
    let (mut frames, mut read) = (Frames::default(), Vec::new());
    while !stream.is_empty() {
        let buffer = frames.buffer();
        let count = most.min(buffer.capacity() - buffer.len()).min(stream.len());
        assert!(count > 0, "the read buffer has no room");
        buffer.extend_from_slice(stream.split_off(..count).unwrap());
        loop {
            match frames.peek() {
                Ok(Some(frame)) => read.push(frame.bytes.to_vec()),
                Ok(None) => break,
                Err(error) => return (read, Some(error)),
            }
            frames.consume(read[read.len() - 1].len());
        }
    }
    (read, None)
}

pub(crate) fn encode(packet: &Packet<'_>) -> Vec<u8> {
    let mut out = BytesMut::new();
    packet.encode(&mut out);
    out.into()
}

fn survives(packet: Packet<'_>, choice: u8) {
    let bytes = encode(&packet);
    assert_eq!(frame_size(&bytes), Ok(Some(bytes.len())));
    let (Packet::User(sent), Ok(Packet::User(again))) = (packet, Packet::decode(&bytes)) else {
        return assert_eq!(Packet::decode(&bytes), Ok(packet));
    };
    assert_eq!(UserMessage { body_offset: sent.body_offset, ..again }, sent);
    if let Ok(Some(ack)) = TransactionAck::decode(&sent) {
        assert!(sent.properties.body.starts_with(&ack.to_body()));
    }

    let pushed = ReceivedMessage::from_headers(&sent, 0);
    read_everything(&pushed);
    let pulled = pull(sent.to_sections(&layout(choice))).unwrap();
    read_everything(&pulled);
    let facts = |m: &ReceivedMessage| {
        (
            (!sent.source.is_nil()).then(|| m.id()),
            m.label(),
            m.mode(),
            m.body_len(),
            m.destination(),
            m.extension().to_vec(),
        )
    };
    assert_eq!(facts(&pulled), facts(&pushed));
    if layout(choice).limit == u32::MAX {
        assert_eq!(pulled.raw_body(), sent.properties.body);
    }
}

fn layout(choice: u8) -> Layout<'static> {
    let bit = |n: u8| choice >> n & 1 != 0;
    Layout {
        peer: bit(0).then_some([192, 0, 2, 1].into()),
        subqueue: if bit(1) { "poison" } else { "" },
        over_http: bit(2),
        limit: if bit(3) { 2 } else { u32::MAX },
        size_counts_trailers: bit(4),
        no_trailers: bit(5),
        envelope_length_in_bytes: bit(6),
    }
}

fn pull(sections: Vec<Section>) -> Result<ReceivedMessage, DecodeError> {
    let answer = StartReceiveResponse { sections, ..Default::default() };
    ReceivedMessage::pulled(&answer, &mut Keeper::default())
}

/// Calls the accessors that convert, and checks that the quick ones agree with the headers.
pub(crate) fn read_everything(message: &ReceivedMessage) {
    let headers = UserMessage { session: None, ..message.headers() };
    assert_eq!((message.id(), message.priority()), (headers.id(), headers.priority));
    assert_eq!((message.mode(), message.raw_body()), (headers.mode(), headers.properties.body));
    let queues = [message.destination(), message.admin_queue(), message.response_queue()];
    queues.iter().flatten().for_each(crate::address::is_canonical);
    let _ = format!("{message:?} {:?} {:?}", message.sender_sid(), message.sent_time());
    assert_eq!(message.to_copy().map(|copy| copy.body), message.body());
}

/// Messages of each mode, with and without the optional headers.
pub(crate) fn samples() -> Vec<ReceivedMessage> {
    let guid = Uuid::from_u128(7);
    let direct: Address = r"DIRECT=OS:host\private$\q".parse().unwrap();
    let order_queue = r"DIRECT=TCP:192.0.2.1\private$\order_queue$".parse().unwrap();
    let queues = [direct, order_queue, Address::public(guid), Address::private(guid, 3)];
    let id = MessageId { source: guid, number: 1 };
    let mut samples = Vec::new();
    for to in &queues {
        let mut full = Message::new("body").label("né").admin_queue(to.clone(), Acks::RECEIVED);
        full.response_queue = Some(queues[0].clone());
        (full.extension, full.connector_type) = ("abc".into(), Some(guid));
        full.time_to_be_received = Some(Duration::from_secs(9));
        full.sender_sid = "S-1-5-18".parse().ok();
        for message in [Message::new(vec![1; 36]).express(), full.clone(), full.transactional()] {
            samples.push(ReceivedMessage::sent_locally(&message, to, id, 1).unwrap());
        }
    }
    samples
}

fn seeds() -> Vec<Vec<u8>> {
    let window = 64;
    let session = SessionHeader { read: 1, window, ..Default::default() };
    let (recoverable_ack_timeout, ack_timeout, refused) = (500, 20_000, false);
    let parameters = ConnectionParameters { recoverable_ack_timeout, ack_timeout, window, refused };
    let internal = [
        Packet::Establish(EstablishConnection::request(Uuid::max(), Uuid::nil(), 1)),
        Packet::Parameters(parameters),
        Packet::SessionAck(session),
    ];
    let mut seeds = vec![[vec![3], internal.iter().flat_map(encode).collect()].concat()];
    for (index, sample) in samples().iter().enumerate() {
        let mut packet = UserMessage { session: Some(session), ..sample.headers() };
        seeds.push([vec![0], encode(&Packet::User(packet))].concat());
        let section = packet.to_sections(&layout(4 * index as u8)).remove(0);
        seeds.push([&[section.kind.0 as u8], &section.data[..]].concat());
        // Large enough to be read into an allocation of its own.
        if index == 0 {
            packet.properties.body = &[0; 33_000];
            seeds.push([vec![90], encode(&Packet::User(packet)), encode(&internal[2])].concat());
        }
    }
    seeds
}
