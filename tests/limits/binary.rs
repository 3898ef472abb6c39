//! Peers of the mock and of an inbox, on the binary protocol.

use std::time::Instant;

use bytes::BytesMut;
use msmq::{Acks, ConnectionError, Event, SendFailure, Uuid};
use msmq_mock_server::Discard;
use msmq_proto::mqqb::packet::{
    ConnectionParameters, EstablishConnection, MAX_PACKET_SIZE, Packet, Properties, QueueRef,
    UserMessage,
};
use msmq_proto::mqqb::{Config, Endpoint, Time};

use super::*;

pub fn encode(packets: impl IntoIterator<Item = Packet<'static>>) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    packets.into_iter().for_each(|packet| packet.encode(&mut bytes));
    bytes.into()
}

pub const PARAMETERS: Packet<'static> = Packet::Parameters(ConnectionParameters {
    recoverable_ack_timeout: 500,
    ack_timeout: 20_000,
    window: 64,
    refused: false,
});

/// Connects and shakes hands.
async fn open(port: u16) -> TcpStream {
    let (client, server, refused) = (Uuid::new_v4(), Uuid::nil(), false);
    let hello =
        EstablishConnection { client, server, timestamp: 0, operating_system: 0x310, refused };
    let (mut stream, mut bytes) =
        (connect(port).await, encode([Packet::Establish(hello), PARAMETERS]));
    stream.write_all(&bytes).await.unwrap();
    soon(stream.read_exact(&mut bytes)).await.unwrap();
    stream
}

fn direct(queue: &str) -> Vec<u8> {
    format!(r"TCP:127.0.0.1\private$\{queue}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// An express message of 60 KB, which asks to have its body back if it is rejected.
fn message(queue: &str, number: u32) -> Vec<u8> {
    let (to, admin, mut bytes) = (direct(queue), direct("admin"), BytesMut::new());
    let message = UserMessage {
        source: Uuid::from_u128(queue.len() as u128),
        number: number + 1,
        destination: QueueRef::Direct(&to),
        admin: QueueRef::Direct(&admin),
        properties: Properties {
            body: &[7; 60_000],
            acks: Acks::NOT_REACHED,
            ..Default::default()
        },
        ..UserMessage::default()
    };
    Packet::User(message).encode(&mut bytes);
    bytes.into()
}

/// The BaseHeader of a message that claims to be `size` bytes long.
pub fn announce(size: usize) -> Vec<u8> {
    [&message("q", 0)[..8], &(size as u32).to_le_bytes(), &[0xFF; 4]].concat()
}

/// The mock, or else an inbox, with an honest client of it.
struct Target {
    server: Option<MockServer>,
    client: Client,
    port: u16,
}

impl Target {
    async fn new(is_mock: bool) -> Self {
        if is_mock {
            let (server, client) = start(mock()).await;
            return Self { port: server.port(), server: Some(server), client };
        }
        let client = listener().inbox_budget(8 * MIB).build().unwrap();
        Self { port: client.local_addr().unwrap().port(), server: None, client }
    }

    async fn still_serves(&self) {
        if self.server.is_some() {
            return still_serves(&self.client).await;
        }
        let sender = Client::builder().server("127.0.0.1").port(self.port).build().unwrap();
        let message = Message::new(vec![0; MIB]).transactional();
        let id = sender.sender("tx").unwrap().send(message).await.unwrap();
        let delivery =
            soon(self.client.transactional_inbox("tx").unwrap().receive()).await.unwrap();
        assert_eq!(delivery.id(), id);
        delivery.ack().await.unwrap();
    }
}

#[test]
fn announced_sizes_are_refused_or_not_believed() {
    capped(96, async || {
        for is_mock in [true, false] {
            let (target, mut liars) = (Target::new(is_mock).await, Vec::new());
            for size in [0, 15, MAX_PACKET_SIZE + 1, u32::MAX as usize] {
                let mut liar = open(target.port).await;
                liar.write_all(&announce(size)).await.unwrap();
                ended(liar).await;
            }
            // Together they announce 800 MiB.
            for _ in 0..200 {
                let mut liar = open(target.port).await;
                liar.write_all(&[announce(MAX_PACKET_SIZE), vec![0; 100]].concat()).await.unwrap();
                liars.push(liar);
            }
            target.still_serves().await;
        }
    });
}

#[test]
fn stalled_packets_share_one_budget() {
    capped(400, async || {
        for is_mock in [true, false] {
            let (target, mut stalled) = (Target::new(is_mock).await, Vec::new());
            let nearly_all = [announce(MAX_PACKET_SIZE), vec![0; MAX_PACKET_SIZE - 100]].concat();
            for _ in 0..120 {
                let mut peer = open(target.port).await;
                peer.write_all(&nearly_all).await.unwrap();
                stalled.push(peer);
            }
            target.still_serves().await;
        }
    });
}

#[test]
fn a_peer_that_stalls_in_the_handshake_is_cut_off() {
    capped(96, async || {
        let ((server, client), mut stalled) = (start(mock()).await, Vec::new());
        for index in 0..200 {
            let mut peer = connect(server.port()).await;
            peer.write_all(&encode([PARAMETERS])[..index % 20]).await.unwrap();
            stalled.push(peer);
        }
        still_serves(&client).await;
        assert!(server.connections(Protocol::Binary) >= 200);
        server.advance(Duration::from_secs(20));
        let all_end = futures_util::future::join_all(stalled.into_iter().map(ended));
        tokio::time::timeout(Duration::from_secs(10), all_end).await.unwrap();
        still_serves(&client).await;
    });
}

#[test]
fn a_flood_stops_at_the_inbox_s_budget() {
    capped(96, async || {
        let target = Target::new(false).await;
        let mut peer = open(target.port).await;
        let taken = flood(&mut peer, 256 * MIB, |number| message("q", number)).await;
        assert!(taken < 64 * MIB, "{taken}");
        assert!(target.client.inbox("q").unwrap().try_receive().unwrap().is_some());
        target.still_serves().await;
    });
}

#[test]
fn a_flood_stops_at_the_mock_s_quota() {
    capped(96, async || {
        let (server, client) = start(mock().quota(16 * MIB)).await;
        let mut peer = open(server.port()).await;
        flood(&mut peer, 256 * MIB, |number| message("q", number)).await;
        ended(peer).await;
        assert_eq!(server.count("q").unwrap(), 16 * MIB / message("q", 0).len());
        let error = server.put("q", vec![0; 60_000]).unwrap_err();
        assert!(matches!(error, msmq_mock_server::Error::Refused(Discard::QueueQuota)), "{error}");

        // An honest sender keeps what there is no room for.
        let sender = client.sender("q").unwrap();
        let error =
            sender.clone().timeout(Duration::from_secs(1)).send(vec![0; MIB]).await.unwrap_err();
        assert!(matches!(error.failure(), SendFailure::Unconfirmed(_)), "{error}");
        server.purge("q").unwrap();
        sender.flush().await.unwrap();
        assert_eq!(server.count("q").unwrap(), 1);
    });
}

#[test]
fn a_flood_of_discards_whose_acknowledgments_are_never_read_is_cut_off() {
    capped(256, async || {
        let (server, client) = start(mock().insecure_nacks()).await;
        let mut peer = open(server.port()).await;
        flood(&mut peer, 512 * MIB, |number| message("missing", number)).await;
        ended(peer).await;
        still_serves(&client).await;

        drop(server);
        let target = Target::new(false).await;
        let (mut peer, mut events) = (open(target.port).await, target.client.events());
        flood(&mut peer, 512 * MIB, |number| message("missing", number)).await;
        let error = loop {
            if let Some(Event::ConnectionFailed { error, .. }) = soon(events.next()).await {
                break error;
            }
        };
        assert!(matches!(error, ConnectionError::Violation(_)), "{error}");
        target.still_serves().await;
    });
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let (ip, now) = (Ipv4Addr::LOCALHOST.into(), Time { instant: Instant::now(), unix: 0 });
    let mut endpoint = Endpoint::new(Config::default(), crate::pair::Queue::default(), now);
    let open: Vec<_> = (0..5000).map_while(|_| endpoint.handle_accepted(ip, ip, now)).collect();
    assert_eq!(open.len(), 4096);
    endpoint.handle_closed(open[0], None, now);
    assert!(endpoint.handle_accepted(ip, ip, now).is_some());
}
