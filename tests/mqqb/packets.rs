//! Properties of the codec and of framing.

use bytes::BytesMut;
use msmq_proto::mqqb::Frames;
use msmq_proto::mqqb::packet::{
    ConnectionParameters, EstablishConnection, Packet, Properties, QueueRef, SecurityHeader,
    SessionHeader, TransactionAck, TransactionHeader, UserMessage, frame_size,
};
use msmq_proto::{Acks, Address, BodyType, Class, Message, MessageId, ReceivedMessage};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRng;
use uuid::Uuid;

use crate::support::seeded;

/// Draws packets. They borrow their fields, which are leaked to outlive it.
struct Draw(TestRng);

impl Draw {
    fn int(&mut self) -> u32 {
        self.0.next_u32()
    }

    fn below(&mut self, limit: usize) -> usize {
        self.int() as usize % limit
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 0
    }

    fn maybe<T>(&mut self, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.flag().then(|| draw(self))
    }

    fn guid(&mut self) -> Uuid {
        Uuid::from_u64_pair(self.0.next_u64(), self.0.next_u64())
    }

    fn id(&mut self) -> MessageId {
        MessageId { source: self.guid(), number: self.int() }
    }

    /// Up to `most` units of `unit` bytes.
    fn bytes(&mut self, most: usize, unit: usize) -> &'static [u8] {
        let mut bytes = vec![0; unit * self.below(most + 1)];
        self.0.fill_bytes(&mut bytes);
        bytes.leak()
    }

    fn queue(&mut self, codes: &[u8]) -> QueueRef<'static> {
        match codes[self.below(codes.len())] {
            0 => QueueRef::None,
            1 => QueueRef::SameAsAdmin,
            2 => QueueRef::AtSource(self.int()),
            3 => QueueRef::AtDestination(self.int()),
            4 => QueueRef::AtAdmin(self.int()),
            5 => QueueRef::Public(self.guid()),
            6 => QueueRef::Private(self.guid(), self.int()),
            _ => QueueRef::Direct(self.bytes(40, 2)),
        }
    }

    fn session(&mut self) -> SessionHeader {
        let [read, first_stored, sent, sent_recoverable, window] =
            [0; 5].map(|_| self.int() as u16);
        SessionHeader { read, first_stored, stored: self.int(), sent, sent_recoverable, window }
    }

    /// A section of a SoapHeader or a MultiQueueFormatHeader: two words and some data.
    fn section(&mut self, words: impl Fn(u32) -> [u32; 2]) -> Vec<u8> {
        let data = [&[0; 4], self.bytes(5, 4)].concat();
        [words(data.len() as u32).map(u32::to_le_bytes).concat(), data].concat()
    }

    fn message(&mut self) -> UserMessage<'static> {
        let transaction = self.maybe(|d| TransactionHeader {
            sequence: d.0.next_u64(),
            number: d.int(),
            previous: d.int(),
            transaction: d.int() >> 12,
            first: d.flag(),
            last: d.flag(),
            final_ack: d.flag(),
            connector: d.maybe(Self::guid),
        });
        let longest_body = [9, 9, 3000, 70_000, 400_000][self.below(5)];
        UserMessage {
            priority: self.below(8) as u8,
            trace: self.flag(),
            time_to_reach_queue: self.int(),
            source: self.guid(),
            destination_manager: self.guid(),
            time_to_be_received: self.int(),
            sent_time: self.int(),
            number: self.int(),
            hops: self.below(30) as u8,
            recoverable: transaction.is_some() || self.flag(),
            dead_letter: self.flag(),
            journal: self.flag(),
            destination: self.queue(&[0, 3, 5, 7]),
            admin: self.queue(&[0, 2, 3, 5, 6, 7]),
            response: self.queue(&[0, 1, 2, 3, 4, 5, 6, 7]),
            connector_type: self.maybe(Self::guid),
            transaction,
            security: self.maybe(|d| SecurityHeader {
                flags: d.int() as u16,
                sender_id: d.bytes(28, 1),
                encryption_key: d.bytes(9, 1),
                signature: d.bytes(9, 1),
                certificate: d.bytes(9, 1),
                provider: d.bytes(9, 1),
            }),
            properties: Properties {
                acks: Acks::from_bits(self.int() as u8),
                class: Class(self.int() as u16),
                correlation_id: self.id().to_bytes(),
                body_type: BodyType(self.int()),
                application_tag: self.int(),
                privacy_level: self.below(2) as u32,
                hash_algorithm: self.int(),
                encryption_algorithm: self.int(),
                label: self.bytes(249, 2),
                extension: self.bytes(9, 1),
                body: self.bytes(longest_body, 1),
            },
            debug: self.maybe(|d| &*[&[1, 0, 0, 0], &d.guid().as_bytes()[..]].concat().leak()),
            soap: self
                .maybe(|d| &*[0x320, 0x384].map(|id| d.section(|n| [id, n / 2])).concat().leak()),
            multi_queue: self.maybe(|d| {
                let lists = [0x64, 0xC8, 0x12C].map(|id| d.section(|n| [n + 8, id])).concat();
                &*[lists, d.section(|n| [0x15E, n])].concat().leak()
            }),
            session: self.maybe(Self::session),
            ..UserMessage::default()
        }
    }

    fn packet(&mut self) -> Packet<'static> {
        match self.below(8) {
            0 => Packet::Establish(EstablishConnection {
                client: self.guid(),
                server: self.guid(),
                timestamp: self.int(),
                operating_system: self.int() as u16,
                refused: self.flag(),
            }),
            1 => Packet::Parameters(ConnectionParameters {
                recoverable_ack_timeout: self.int(),
                ack_timeout: self.int(),
                window: self.int() as u16,
                refused: self.flag(),
            }),
            2 => Packet::SessionAck(self.session()),
            _ => Packet::User(self.message()),
        }
    }
}

fn packets() -> impl Strategy<Value = Packet<'static>> {
    Just(()).prop_perturb(|(), rng| Draw(rng).packet())
}

pub fn encode(packet: &Packet<'_>) -> BytesMut {
    let mut bytes = BytesMut::new();
    packet.encode(&mut bytes);
    bytes
}

fn decode(frame: &[u8]) -> Option<Packet<'_>> {
    Packet::decode(frame).ok().map(|packet| match packet {
        Packet::User(message) => Packet::User(UserMessage { body_offset: 0, ..message }),
        internal => internal,
    })
}

/// The frames of `stream`, which arrives in reads of at most the given sizes, and any error.
fn split(mut stream: &[u8], reads: &[usize]) -> (Vec<Vec<u8>>, bool) {
    let (mut frames, mut found) = (Frames::default(), Vec::new());
    for read in reads.iter().cycle() {
        let buffer = frames.buffer();
        let room = buffer.capacity() - buffer.len();
        assert!(room > 0, "a read into no room would look like the end of the stream");
        buffer.extend_from_slice(stream.split_off(..room.min(*read).min(stream.len())).unwrap());
        loop {
            match frames.peek() {
                Ok(Some(frame)) => found.push(frame.bytes.to_vec()),
                Ok(None) => break,
                Err(_) => return (found, true),
            }
            frames.consume(found.last().unwrap().len());
        }
        if stream.is_empty() {
            break;
        }
    }
    (found, false)
}

fn read_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..40usize, 40..5000usize, 5000..300_000usize], 3..12)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_packet_survives_a_round_trip(packet in packets()) {
        let bytes = encode(&packet);
        prop_assert_eq!(frame_size(&bytes), Ok(Some(bytes.len())));
        prop_assert_eq!(bytes.len() % 4, 0);
        prop_assert_eq!(decode(&bytes), Some(packet));
    }

    #[test]
    fn order_acks_and_final_acks_survive_a_round_trip(
        (class, sequence, number, previous, id) in any::<(u16, u64, u32, u32, [u8; 20])>(),
    ) {
        let (class, message) = (Class(class), MessageId::from_bytes(id));
        let ack = TransactionAck { class, sequence, number, previous, message };
        let bytes = encode(&Packet::User(UserMessage {
            destination: QueueRef::AtDestination(4),
            properties: Properties { class, body: &ack.to_body(), ..Properties::default() },
            ..UserMessage::default()
        }));
        prop_assert_eq!(TransactionAck::decode(&UserMessage::decode(&bytes)?), Ok(Some(ack)));
    }

    #[test]
    fn any_split_of_the_stream_gives_the_same_frames(
        packets in vec(packets(), 1..6),
        reads in read_sizes(),
    ) {
        let frames: Vec<_> = packets.iter().map(|packet| encode(packet).to_vec()).collect();
        prop_assert!(split(&frames.concat(), &reads) == (frames, false));
    }

    #[test]
    fn a_damaged_stream_is_refused_or_reads_consistently(
        packet in packets(),
        damages in vec(vec(any::<(Index, u8)>(), 1..6), 10),
        reads in read_sizes(),
    ) {
        for damage in damages {
            let mut stream = encode(&packet);
            let headers = stream.len().min(400);
            damage.iter().for_each(|(at, byte)| stream[at.index(headers)] = *byte);
            for frame in split(&stream, &reads).0 {
                let Some(packet) = decode(&frame) else { continue };
                let again = encode(&packet);
                prop_assert_eq!(decode(&again), Some(packet));
                if let Packet::User(headers) = packet {
                    let message = ReceivedMessage::from_headers(&headers, 0);
                    prop_assert_eq!(message.to_copy().is_ok(), message.body().is_ok());
                    prop_assert!(headers.properties.privacy_level == 0 || message.body().is_err());
                }
            }
        }
    }

    #[test]
    fn garbage_and_cut_packets_are_refused(
        garbage in vec(any::<u8>(), 16..600),
        packet in packets(),
        cut in any::<Index>(),
    ) {
        prop_assert!(decode(&garbage).is_none() && split(&garbage, &[7]).1);
        let bytes = encode(&packet);
        prop_assert_eq!(decode(&bytes[..cut.index(bytes.len())]), None);
    }
}

#[test]
fn a_local_copy_keeps_its_properties_under_every_kind_of_name() {
    let (guid, message) = (Uuid::from_u128(7), Message::new("body").label("kept"));
    let id = MessageId { source: guid, number: 1 };
    for to in [Address::private(guid, 3), Address::public(guid), "q@host".parse().unwrap()] {
        let copy = ReceivedMessage::sent_locally(&message, &to, id, 0).unwrap();
        assert_eq!((copy.label(), copy.destination()), ("kept".to_owned(), Some(to)));
    }
}
