//! The answer to R_StartReceive, laid out by hand from MS-MQRR 2.2.5, and not by our server.

use bytes::BufMut;
use msmq::{Address, ReceivedMessage};
use msmq_proto::mqqb::Keeper;
use msmq_proto::rpc::remote_read::{Section, SectionType, StartReceiveResponse};
use msmq_proto::rpc::{QueueFormat, QueueId};

fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// Up to the body. The time to reach the queue is absolute, and the sender's address stands in
/// QueueManagerAddress.
fn headers(http: bool, body_size: u32) -> Vec<u8> {
    let mut out = vec![0x10, 0xCD, 3, 0];
    [0x524F_494C, 0xFFFF, 1_000_060].iter().for_each(|field| out.put_u32_le(*field));
    out.put_slice(&[1; 16]);
    out.put_slice(&[4, 0, 1, 0, 0, 0, 0, 0, 192, 0, 2, 7, 0, 0, 0, 0]);
    let flags = 1 << 5 | 7 << 10 | 1 << 21 | u32::from(http) << 25;
    [u32::MAX, 1_000_000, 42, flags].iter().for_each(|field| out.put_u32_le(*field));
    out.put_u16_le(14);
    out.put_slice(&wide(r"OS:h\q"));
    out.put_slice(&[0; 24]);
    [0, 0, body_size, body_size, 0, 0x8004, 0x6801, 0]
        .iter()
        .for_each(|field| out.put_u32_le(*field));
    out
}

fn pulled(kind: SectionType, data: Vec<u8>) -> Result<ReceivedMessage, impl std::error::Error> {
    let sections = vec![Section { kind, full_size: data.len() as u32, data: data.into() }];
    let answer = StartReceiveResponse { sections, sequence_id: 9, ..Default::default() };
    let message = ReceivedMessage::pulled(&answer, &mut Keeper::default());
    assert!(message.is_err() || answer.sections[0].data.is_unique(), "it pins the read buffer");
    message
}

#[test]
fn the_fields_that_remote_read_overlays_are_read_back() {
    let packet =
        [headers(false, 5), b"hello...".to_vec(), b"trailers of any kind".to_vec()].concat();
    let message = pulled(SectionType::FULL_PACKET, packet).unwrap();
    assert_eq!((message.raw_body(), message.id().number), (&b"hello"[..], 42));
    assert_eq!(message.time_to_reach_queue().unwrap().as_secs(), 60);
    assert_eq!(message.destination().unwrap().to_string(), r"DIRECT=OS:h\q");
    assert_eq!(message.lookup_id().unwrap().0, 4 << 56 | 9);
}

#[test]
fn an_http_message_has_its_body_inside_the_compound_header() {
    for envelope in ["<a/>", "<ab/>"] {
        for unit in [1, 2] {
            let (mut packet, text) = (headers(true, 0), wide(envelope));
            [0, text.len() as u32 / unit].iter().for_each(|field| packet.put_u32_le(*field));
            packet.put_slice(&text);
            packet.resize(packet.len().next_multiple_of(4), 0xCC);
            let before_compound = packet.clone();
            [0, 14, 5, 6].iter().for_each(|field| packet.put_u32_le(*field));
            packet.put_slice(b"POST\r\nhello--x..");
            assert_eq!(
                pulled(SectionType::FULL_PACKET, packet.clone()).unwrap().raw_body(),
                b"hello"
            );

            assert!(pulled(SectionType::SRMP_FIRST, before_compound).unwrap().body().is_err());
            for end in 0..packet.len() - 2 {
                assert!(pulled(SectionType::FULL_PACKET, packet[..end].to_vec()).is_err(), "{end}");
            }
        }
    }
}

#[test]
fn addresses_become_the_queue_formats_of_the_specification() {
    let guid = "3f2b8c1e-5a47-4d09-9b6e-71c0a2d4e8f5".parse().unwrap();
    let direct = |name: &str| QueueId::Direct(name.to_owned());
    for (text, id, suffix_and_flags) in [
        (r"h\private$\q".to_owned(), direct(r"OS:h\private$\q"), 0),
        (r"h\q;journal".to_owned(), direct(r"OS:h\q;JOURNAL"), 0x81),
        (r"h\XactDeadletter$".to_owned(), direct(r"OS:h\SYSTEM$;DEADXACT"), 0x83),
        (r"h\q;poison".to_owned(), QueueId::Subqueue(r"OS:h\q;poison".to_owned()), 5),
        (format!("PUBLIC={guid};JOURNAL"), QueueId::Public(guid), 0x81),
        (format!(r"PRIVATE={guid}\1a"), QueueId::Private { machine: guid, number: 26 }, 0),
        (format!("MACHINE={guid};DEADLETTER"), QueueId::Machine(guid), 0x82),
    ] {
        let (address, format) =
            (text.parse::<Address>().unwrap(), QueueFormat { id, suffix_and_flags });
        assert_eq!(address.to_queue_format().unwrap(), format);
        assert_eq!(format.without_suffix_in_name().unwrap_or(format).to_address(), Some(address));
    }
    assert_eq!(QueueFormat { id: direct(r"OS:h\q"), suffix_and_flags: 0x82 }.to_address(), None);
}

#[test]
fn messages_whose_sender_gave_no_id_can_still_be_told_apart() {
    let mut data = headers(false, 0);
    data[16..32].fill(0);
    let (kind, full_size) = (SectionType::FULL_PACKET, data.len() as u32);
    let id = |sequence_id| {
        let sections = vec![Section { kind, full_size, data: data.clone().into() }];
        let answer = StartReceiveResponse { sections, sequence_id, ..Default::default() };
        ReceivedMessage::pulled(&answer, &mut Keeper::default()).unwrap().id()
    };
    assert!(id(9) == id(9) && id(9) != id(10));
}
