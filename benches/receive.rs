//! The receive path, layer by layer: framing, decoding, the session, and socket to `Delivery`.

use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use msmq::{Address, Client, Confirm, Discard, Message, ReceivedMessage, Uuid};
use msmq_proto::mqqb::packet::{
    ConnectionParameters, EstablishConnection, Packet, Properties, QueueRef, UserMessage,
};
use msmq_proto::mqqb::{
    Admitted, Config, Endpoint, Found, Frames, Host, LaneId, Origin, Outcome, Output, Time,
};

const SIZES: [(&str, usize); 4] =
    [("256B", 256), ("1KiB", 1024), ("64KiB", 64 * 1024), ("4MB", 4_000_000)];
const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// The offset of UserHeader.MessageID.
const MESSAGE_ID: usize = 56;

fn packet(size: usize) -> BytesMut {
    let name = r"TCP:127.0.0.1\private$\orders".encode_utf16().flat_map(u16::to_le_bytes);
    let mut packet = BytesMut::new();
    UserMessage {
        recoverable: true,
        destination: QueueRef::Direct(&name.collect::<Vec<_>>()),
        properties: Properties { body: &vec![7; size], ..Properties::default() },
        ..UserMessage::default()
    }
    .encode(&mut packet);
    packet
}

/// Copies `bytes` in as a socket would, and calls `after_read` after each piece.
fn feed(frames: &mut Frames, mut bytes: &[u8], mut after_read: impl FnMut(&mut Frames)) {
    while !bytes.is_empty() {
        let buffer = frames.buffer();
        let room = (buffer.capacity() - buffer.len()).min(bytes.len());
        buffer.extend_from_slice(bytes.split_off(..room).unwrap());
        after_read(frames);
    }
}

fn framing(bencher: &mut Bencher<'_>, size: usize) {
    let (packet, mut frames) = (packet(size), Frames::default());
    bencher.iter(|| {
        let mut found = 0;
        feed(&mut frames, &packet, |frames| {
            if let Some(size) = frames.peek().unwrap().map(|frame| frame.bytes.len()) {
                frames.consume(size);
                found += size;
            }
        });
        assert_eq!(found, packet.len());
    });
}

fn decoding(bencher: &mut Bencher<'_>, size: usize) {
    let packet = packet(size);
    bencher.iter(|| UserMessage::decode(black_box(&packet)).unwrap());
}

/// A queue that holds the newest message.
struct Newest(Option<ReceivedMessage>);

impl Host for Newest {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(peer)
    }

    fn find(&mut self, _: Option<&Address>, _: &UserMessage<'_>, _: &Origin) -> Found {
        Found::Queue { queue: 0, transactional: false }
    }

    fn admit(&mut self, _: usize, message: ReceivedMessage, _: &Origin) -> Admitted {
        self.0 = Some(message);
        Admitted::Unsettled
    }

    fn discarded(&mut self, _: ReceivedMessage, why: Discard, _: &Origin) {
        panic!("{why}");
    }

    fn outcome(&mut self, _: LaneId, _: Outcome) {}
}

/// A recoverable message from bytes to admission, settlement and its SessionAck.
fn session(bencher: &mut Bencher<'_>, size: usize) {
    let now = Time { instant: Instant::now(), unix: 0 };
    let mut endpoint = Endpoint::new(Config::default(), Newest(None), now);
    let id = endpoint.handle_accepted(IP, IP, now).unwrap();
    let (mut frames, mut output) = (Frames::default(), Output::default());
    let (client, server, refused) = (Uuid::max(), Uuid::nil(), false);
    let hello =
        EstablishConnection { client, server, timestamp: 0, operating_system: 0x310, refused };
    let parameters = ConnectionParameters {
        recoverable_ack_timeout: 500,
        ack_timeout: 20_000,
        window: 64,
        refused,
    };
    Packet::Establish(hello).encode(frames.buffer());
    Packet::Parameters(parameters).encode(frames.buffer());

    let (mut packet, mut number) = (packet(size), 0u32);
    bencher.iter(|| {
        number += 1;
        packet[MESSAGE_ID..][..4].copy_from_slice(&number.to_le_bytes());
        feed(&mut frames, &packet, |frames| endpoint.handle_input(id, frames, now));
        let message = endpoint.host.0.take().unwrap();
        endpoint.settle(&message);
        endpoint.poll_transmit(id, &mut output, now);
        output.advance(output.remaining());
    });
}

/// Recoverable messages from a `Sender` on another thread, each received and acknowledged.
fn socket_to_delivery(bencher: &mut Bencher<'_>, size: usize) {
    let receiving = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let sending =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let (sending, body) = (sending.unwrap(), Bytes::from(vec![7; size]));
    let client =
        receiving.block_on(async { Client::builder().listen((IP, 0).into()).build().unwrap() });
    let (inbox, port) = (client.inbox("orders").unwrap(), client.local_addr().unwrap().port());
    let sender =
        sending.block_on(async { Client::builder().server("127.0.0.1").port(port).build() });
    let sender = sender.unwrap().sender("orders").unwrap().confirm(Confirm::Transferred);
    bencher.iter_custom(|count| {
        let (sender, body, start) = (sender.clone(), body.clone(), Instant::now());
        sending.spawn(async move {
            for _ in 0..count {
                drop(sender.submit(Message::new(body.clone())).await.unwrap());
            }
        });
        receiving.block_on(async {
            for _ in 0..count {
                let delivery = inbox.receive().await.unwrap();
                assert_eq!(delivery.raw_body().len(), size);
                delivery.ack().await.unwrap();
            }
        });
        start.elapsed()
    });
}

fn receive(criterion: &mut Criterion) {
    for (layer, run) in [
        ("framing", framing as fn(&mut Bencher<'_>, usize)),
        ("decoding", decoding),
        ("session", session),
        ("socket-to-delivery", socket_to_delivery),
    ] {
        let mut group = criterion.benchmark_group(layer);
        group.throughput(Throughput::Elements(1)).sample_size(10).nresamples(2000);
        group.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
        for (name, size) in SIZES {
            group.bench_function(name, |bencher| run(bencher, size));
        }
    }
}

criterion_group!(benches, receive);
criterion_main!(benches);
