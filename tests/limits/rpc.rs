//! Peers of the mock, on RPC.

use msmq::{Hresult, Uuid};
use msmq_proto::rpc::remote_read::{
    self, Access, Action, CreateCursor, OpenQueue, ShareMode, StartReceive,
};
use msmq_proto::rpc::{ContextHandle, Fault};
use msmq_transport::rpc::{self, CallError, ConnectOptions};

use super::*;

pub const FIRST: u8 = 1;
pub const WHOLE: u8 = 3;

/// C706 12.6.3.1.
pub fn pdu(kind: u8, flags: u8, call_id: u32, body: &[u8]) -> Vec<u8> {
    let size = (16 + body.len() as u16).to_le_bytes();
    [&[5, 0, kind, flags, 0x10, 0, 0, 0][..], &size, &[0, 0], &call_id.to_le_bytes(), body].concat()
}

/// A fragment of a request (kind 0) or a response (kind 2), which announces `total` bytes.
pub fn fragment(kind: u8, flags: u8, call_id: u32, total: u32, stub: &[u8]) -> Vec<u8> {
    pdu(kind, flags, call_id, &[&total.to_le_bytes()[..], &[0; 4], stub].concat())
}

/// The next PDU, unless the connection ends.
pub async fn read_pdu(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut pdu = vec![0; 16];
    stream.read_exact(&mut pdu).await.ok()?;
    pdu.resize(u16::from_le_bytes([pdu[8], pdu[9]]).into(), 0);
    stream.read_exact(&mut pdu[16..]).await.ok().map(|_| pdu)
}

pub fn syntax(uuid: &str, version: u32) -> Vec<u8> {
    [&Uuid::parse_str(uuid).unwrap().to_bytes_le()[..], &version.to_le_bytes()].concat()
}

pub const NDR: &str = "8a885d04-1ceb-11c9-9fe8-08002b104860";

/// Connects, and binds to remote read without logging on.
async fn bound(server: &MockServer) -> TcpStream {
    let fixed = [0xD0, 0x16, 0xD0, 0x16, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0];
    let interface = syntax("1a9134dd-7b39-45ba-ad88-44d01ca47f28", 1);
    let mut stream = connect(server.rpc_port()).await;
    stream
        .write_all(&pdu(11, WHOLE, 1, &[&fixed[..], &interface, &syntax(NDR, 2)].concat()))
        .await
        .unwrap();
    assert_eq!(soon(read_pdu(&mut stream)).await.unwrap()[2], 12);
    stream
}

#[test]
fn a_call_past_the_limit_costs_its_connection_whatever_it_announces() {
    capped(96, async || {
        let (server, client) = start(mock()).await;
        for announced in [u32::MAX, 0] {
            let mut peer = bound(&server).await;
            let piece = |n| fragment(0, u8::from(n == 0), 2, announced, &[0; 4096]);
            flood(&mut peer, 128 * MIB, piece).await;
            ended(peer).await;
            let reason = server.refusals().pop().unwrap().reason;
            assert!(reason.contains("exceeds the limit of 65536"), "{reason}");
        }
        assert_eq!(server.refusals().len(), 2);
        still_serves(&client).await;
    });
}

#[test]
fn stalled_and_garbled_peers_leave_the_others_served() {
    capped(96, async || {
        let ((server, client), mut stalled) = (start(mock()).await, Vec::new());
        for _ in 0..100 {
            let (mut early, mut late) = (connect(server.epm_port()).await, bound(&server).await);
            early.write_all(&pdu(11, WHOLE, 1, &[0; 5000])[..20]).await.unwrap();
            late.write_all(&fragment(0, FIRST, 2, 65_536, &[0; 8])).await.unwrap();
            stalled.extend([early, late]);
        }
        for port in [server.rpc_port(), server.epm_port()] {
            let mut peer = connect(port).await;
            peer.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
            ended(peer).await;
        }
        still_serves(&client).await;
    });
}

#[test]
fn a_peer_that_calls_and_never_reads_is_pushed_back() {
    capped(96, async || {
        let (server, client) = start(mock().allow_anonymous()).await;
        let mut peer = bound(&server).await;
        let calls = |n| (0..1000).flat_map(move |i| fragment(0, WHOLE, 2 + n * 1000 + i, 0, &[]));
        let taken = flood(&mut peer, 128 * MIB, |n| calls(n).collect()).await;
        assert!(taken < 64 * MIB, "{taken}");
        still_serves(&client).await;
    });
}

#[test]
fn handles_cursors_and_waiting_calls_have_limits() {
    capped(96, async || {
        let (server, client) = start(mock().allow_anonymous()).await;
        let mut options = ConnectOptions::default();
        options.limits.max_in_flight = 2000;
        let address = (Ipv4Addr::LOCALHOST, server.rpc_port());
        let peer = rpc::Client::connect(address, remote_read::INTERFACE, &options).await.unwrap();
        let queue = server.address("q").unwrap().to_queue_format().unwrap();
        let open = OpenQueue::new(queue, Access::RECEIVE, ShareMode::SHARED, Uuid::nil());
        let mut handle = ContextHandle::NULL;
        for _ in 0..1024 {
            handle = peer.call(&open).await.unwrap();
        }
        let Err(CallError::Fault(fault)) = peer.call(&open).await else { panic!("it has opened") };
        assert_eq!(fault.hresult(), Some(Hresult::INSUFFICIENT_RESOURCES));

        for number in 0..=1024 {
            let result = peer.call(&CreateCursor { handle }).await.unwrap().result;
            assert_eq!(result.is_failure(), number == 1024);
        }

        let wait = |request_id| StartReceive {
            handle,
            lookup_id: 0,
            cursor: 0,
            action: Action::RECEIVE,
            timeout_ms: u32::MAX,
            request_id,
            max_body_size: 0,
            max_compound_size: 0,
        };
        let waiting: Vec<_> = (0..1024).map(|id| peer.submit(&wait(id)).unwrap()).collect();
        let one_more = soon(peer.call(&wait(1024))).await;
        assert!(matches!(one_more, Err(CallError::Fault(Fault::TOO_BUSY))), "{one_more:?}");
        still_serves(&client).await;

        peer.close();
        drop(waiting);
        server.wait_for_receivers("q", 0).await.unwrap();
        client.receiver("q").exclusive().await.unwrap();
    });
}
