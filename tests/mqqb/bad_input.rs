//! Messages past a limit, and packets that break the specification.

use msmq::{Event, InvalidMessage, NotSent, SendFailure, Uuid};
use msmq_proto::mqqb::Frames;
use msmq_proto::mqqb::packet::{
    ConnectionParameters, EstablishConnection, MAX_PACKET_SIZE, Packet, Properties, QueueRef,
    SessionHeader, UserMessage,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::packets::encode;
use super::*;

const SOURCE: Uuid = Uuid::from_u128(1);

/// A connection that writes whatever a test likes.
pub struct Raw(TcpStream, Frames);

impl Raw {
    async fn connect(port: u16) -> Self {
        Self(TcpStream::connect((ANY_PORT.ip(), port)).await.unwrap(), Frames::default())
    }

    /// Connects and shakes hands.
    pub async fn open(port: u16) -> Self {
        let mut raw = Self::connect(port).await;
        let (client, server, refused) = (SOURCE, Uuid::nil(), false);
        let hello =
            EstablishConnection { client, server, timestamp: 0, operating_system: 0x310, refused };
        let parameters = ConnectionParameters {
            recoverable_ack_timeout: 500,
            ack_timeout: 20_000,
            window: 64,
            refused,
        };
        for packet in [Packet::Establish(hello), Packet::Parameters(parameters)] {
            raw.0.write_all(&encode(&packet)).await.unwrap();
            raw.read().await.unwrap();
        }
        raw
    }

    /// Plays the server for the next client, up to the end of the handshake.
    async fn accept(listener: &TcpListener) -> Self {
        let mut raw = Self(soon(listener.accept()).await.unwrap().0, Frames::default());
        for _ in 0..2 {
            let request = raw.read().await.unwrap();
            let answer = match Packet::decode(&request).unwrap() {
                Packet::Establish(hello) => {
                    Packet::Establish(EstablishConnection { server: SOURCE, ..hello })
                }
                parameters => parameters,
            };
            raw.0.write_all(&encode(&answer)).await.unwrap();
        }
        raw
    }

    pub async fn send(&mut self, message: UserMessage<'_>) {
        self.0.write_all(&encode(&Packet::User(message))).await.unwrap();
    }

    /// The next packet, or `None` once the peer has closed the connection.
    async fn read(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(frame) = self.1.peek().unwrap().map(|frame| frame.bytes.to_vec()) {
                self.1.consume(frame.len());
                return Some(frame);
            }
            soon(self.0.read_buf(self.1.buffer())).await.ok().filter(|count| *count > 0)?;
        }
    }

    /// The first number and the bitmap of the next report of stored messages.
    pub async fn next_stored(&mut self) -> (u16, u32) {
        loop {
            match Packet::decode(&self.read().await.unwrap()).unwrap() {
                Packet::SessionAck(ack) if ack.stored != 0 => {
                    return (ack.first_stored, ack.stored);
                }
                _ => {}
            }
        }
    }
}

/// A recoverable message to a private queue on loopback.
pub fn message_to(queue: &str, number: u32, body: &'static str) -> UserMessage<'static> {
    let name = format!(r"TCP:127.0.0.1\private$\{queue}");
    let name: Vec<u8> = name.encode_utf16().flat_map(u16::to_le_bytes).collect();
    UserMessage {
        source: SOURCE,
        number,
        recoverable: true,
        destination: QueueRef::Direct(name.leak()),
        properties: Properties { body: body.as_bytes(), ..Properties::default() },
        ..UserMessage::default()
    }
}

/// Bytes to send after the handshake, each with the field that the error must name.
fn malformed() -> Vec<(Vec<u8>, &'static str)> {
    let good = encode(&Packet::User(message_to("q", 1, "body")));
    let properties = good.len() - 4 - 56;
    let with = |at: usize, bytes: &[u8]| {
        let mut packet = good.to_vec();
        packet[at..at + bytes.len()].copy_from_slice(bytes);
        packet
    };
    let ack = |header| encode(&Packet::SessionAck(header)).to_vec();
    vec![
        (b"GET / HTTP/1.1\r\n".to_vec(), "VersionNumber"),
        (with(4, b"RIOL"), "Signature"),
        // The header alone is enough to be refused.
        (with(8, &(MAX_PACKET_SIZE as u32 + 4).to_le_bytes())[..16].to_vec(), "PacketSize"),
        (with(8, &[0; 4]), "PacketSize"),
        (with(60, &[0x60]), "Flags.DM"),
        (with(64, &[0xFE, 0xFF]), "DestinationQueue"),
        (with(properties + 1, &[0xFF]), "LabelLength"),
        (with(properties + 32, &[0xFF; 4]), "MessageSize"),
        (with(properties + 36, &[0xFF; 4]), "AllocationBodySize"),
        (with(properties + 52, &[0xFF; 4]), "ExtensionSize"),
        (ack(SessionHeader { read: 5, ..Default::default() }), "AckSequenceNumber"),
        (ack(SessionHeader { first_stored: 1, stored: 1, ..Default::default() }), "MsgAckFlags"),
    ]
}

#[tokio::test]
async fn a_malformed_packet_closes_its_connection_only_and_the_error_names_the_field() {
    let client = listener().build().unwrap();
    let (mut events, bystander) = (client.events(), sender_to(port(&client), "q"));
    let before_handshake = encode(&Packet::User(message_to("q", 1, "early"))).to_vec();
    let cases = malformed().into_iter().map(|case| (true, case));
    for (shake_hands, (bytes, field)) in cases.chain([(false, (before_handshake, "out of turn"))]) {
        let mut raw = match shake_hands {
            true => Raw::open(port(&client)).await,
            false => Raw::connect(port(&client)).await,
        };
        raw.0.write_all(&bytes).await.unwrap();
        assert_eq!(raw.read().await, None, "{field}");
        let Some(Event::ConnectionFailed { error, .. }) = events.next().await else { panic!() };
        assert!(error.to_string().contains(field), "{field}: {error}");

        bystander.send("0").await.unwrap();
        assert_eq!(drain(&client.inbox("q").unwrap(), 1).await, [0]);
    }
    assert!(bystander.backlog().last_error.is_none());
}

#[tokio::test]
async fn the_mock_outlives_malformed_packets() {
    let server = server().start().await.unwrap();
    for (bytes, field) in malformed() {
        let mut raw = Raw::open(server.port()).await;
        raw.0.write_all(&bytes).await.unwrap();
        assert_eq!(raw.read().await, None, "{field}");
    }
    deliver(&sender(&server, "q"), 1, Mode::Recoverable).await;
    assert_eq!(server.count("q").unwrap(), 1);
}

#[tokio::test]
async fn a_server_that_speaks_something_else_is_named_as_the_cause() {
    let web = TcpListener::bind(ANY_PORT).await.unwrap();
    let port = web.local_addr().unwrap().port();
    let client = Client::builder().server("127.0.0.1").port(port).build().unwrap();
    let (mut events, sender) = (client.events(), client.sender("q").unwrap());
    drop(sender.submit("x").await.unwrap());
    let (mut stream, _) = web.accept().await.unwrap();
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
    soon(events.next()).await;
    assert!(
        sender.backlog().last_error.unwrap().to_string().contains("is the peer speaking MSMQ?")
    );
}

#[test]
fn an_announced_size_is_not_allocated_before_it_arrives() {
    let mut header = encode(&Packet::User(message_to("q", 1, "")));
    header[8..12].copy_from_slice(&(MAX_PACKET_SIZE as u32).to_le_bytes());
    let mut frames = Frames::default();
    frames.buffer().extend_from_slice(&header);
    assert!(frames.peek().unwrap().is_none());
    assert!(frames.buffer().capacity() < MAX_PACKET_SIZE / 16);
}

#[tokio::test]
async fn a_message_past_a_limit_is_refused_unsent_and_the_next_goes() {
    let server = server().start().await.unwrap();
    let sender = sender(&server, "q");
    let refusal = async |message: Message| {
        let error = sender.send(message).await.unwrap_err();
        let SendFailure::NotSent(NotSent::Invalid(why)) = error.failure() else {
            panic!("{error}")
        };
        (why.clone(), error.to_string())
    };

    let (why, text) = refusal(Message::new(vec![0; MAX_PACKET_SIZE])).await;
    let InvalidMessage::TooLarge(size) = why else { panic!("{text}") };
    assert!(text.contains(&size.to_string()) && text.contains("4194304"), "{text}");
    let largest = 2 * MAX_PACKET_SIZE - size;
    refusal(Message::new(vec![0; largest + 1])).await;
    sender.send(vec![0; largest]).await.unwrap();

    let (_, text) = refusal(Message::new("").label("😀".repeat(125))).await;
    assert!(text.contains("250") && text.contains("249"), "{text}");
    let longest = "😀".repeat(124) + "x";
    sender.send(Message::new("").label(&longest)).await.unwrap();
    assert_eq!(refusal(Message::new("").label("a\0b")).await.0, InvalidMessage::NulInLabel);
    assert_eq!(refusal(Message::new("").priority(8)).await.0, InvalidMessage::Priority(8));

    let arrived = server.messages("q").unwrap();
    assert_eq!((arrived.len(), arrived[0].raw_body().len()), (2, largest));
    assert_eq!(arrived[1].label(), longest);
}

#[tokio::test]
async fn a_client_with_no_inbox_leaves_another_programs_message_on_the_server() {
    for recoverable in [false, true] {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let client = Client::builder().server("127.0.0.1").port(port).build().unwrap();
        let sender = client.sender("q").unwrap().confirm(msmq::Confirm::Transferred);
        let (mut events, pending) = (client.events(), sender.submit("ours").await.unwrap());

        let mut server = Raw::accept(&listener).await;
        server.read().await.unwrap();
        server.send(UserMessage { recoverable, ..message_to("theirs", 1, "kept") }).await;
        server.send(message_to("theirs", 2, "kept too")).await;
        let stored =
            SessionHeader { read: 1, first_stored: 1, stored: 1, window: 64, ..Default::default() };
        server.0.write_all(&encode(&Packet::SessionAck(stored))).await.unwrap();
        pending.await.unwrap();

        assert_eq!(server.read().await, None, "it closes, and acknowledges neither");
        let event = soon(events.next()).await.unwrap();
        assert!(
            matches!(&event, Event::ConnectionFailed { error, .. } if error.to_string().contains("theirs"))
        );
    }
}

#[test]
fn layouts_that_the_specification_leaves_open_are_read_both_ways() {
    let plain = message_to("q", 1, "0123456789");
    let mut slackless = encode(&Packet::User(plain)).to_vec();
    let sizes = slackless.windows(8).position(|w| w == [10, 0, 0, 0, 10, 0, 0, 0]).unwrap();
    slackless[sizes + 4] = 64;
    let Ok(Packet::User(read)) = Packet::decode(&slackless) else { panic!("it is refused") };
    assert_eq!(read.properties.body, b"0123456789");

    let (header, body) = (b"\x20\x03\0\0\x01\0\0\0\0\0", b"\x84\x03\0\0\x01\0\0\0\0\0");
    for padding in [&[][..], &[0, 0]] {
        let soap = [header, padding, body, padding].concat();
        let bytes = encode(&Packet::User(UserMessage { soap: Some(&soap), ..plain }));
        let Ok(Packet::User(read)) = Packet::decode(&bytes) else { panic!("it is refused") };
        assert_eq!(read.soap, Some(&soap[..]));
    }
}
