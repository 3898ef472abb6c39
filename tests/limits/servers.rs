//! Servers that answer a sender or a receiver with nonsense on its first connection. Later
//! connections lead to the mock, so the client shows that it has lost that one and nothing else.

use msmq::{ConnectionError, Event, Uuid};
use msmq_proto::mqqb::packet::{MAX_PACKET_SIZE, Packet, SessionHeader};
use tokio::net::TcpListener;

use super::binary::{PARAMETERS, announce, encode};
use super::rpc::{NDR, WHOLE, fragment, pdu, read_pdu, syntax};
use super::*;

/// Returns a port whose first connection `first` plays, and whose later ones go to `upstream`.
async fn fake<F>(upstream: u16, first: impl FnOnce(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        tokio::spawn(first(listener.accept().await.unwrap().0));
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = connect(upstream).await;
            client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    port
}

async fn shake_hands(stream: &mut TcpStream) {
    let mut request = [0; 572];
    stream.read_exact(&mut request).await.unwrap();
    let Ok(Packet::Establish(mut hello)) = Packet::decode(&request) else { panic!("no hello") };
    hello.server = Uuid::from_u128(1);
    stream.write_all(&encode([Packet::Establish(hello)])).await.unwrap();
    stream.read_exact(&mut request[..32]).await.unwrap();
    stream.write_all(&encode([PARAMETERS])).await.unwrap();
}

#[test]
fn a_sender_loses_one_connection_to_nonsense_and_no_message() {
    let ack = |header| encode([Packet::SessionAck(header)]);
    let nothing = SessionHeader { window: 64, ..SessionHeader::default() };
    let cases = [
        (false, b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "VersionNumber"),
        (false, announce(MAX_PACKET_SIZE), "out of turn"),
        (true, announce(u32::MAX as usize), "PacketSize"),
        (true, [announce(100), vec![0xFF; 84]].concat(), "malformed"),
        (true, encode([PARAMETERS]), "out of turn"),
        (true, ack(SessionHeader { read: 9, ..nothing }), "AckSequenceNumber"),
        (true, ack(SessionHeader { first_stored: 1, stored: !0, ..nothing }), "AckFlags"),
    ];
    capped(96, async || {
        for (polite, nonsense, named) in cases {
            let server = mock().start().await.unwrap();
            let port = fake(server.port(), move |mut stream| async move {
                if polite {
                    shake_hands(&mut stream).await;
                }
                stream.write_all(&nonsense).await.unwrap();
                ended(stream).await;
            });
            let client = Client::builder().server("127.0.0.1").port(port.await).build().unwrap();
            let mut events = client.events();
            let id = client.sender("q").unwrap().send("kept").await.unwrap();
            assert_eq!(
                server.messages("q").unwrap().iter().map(|m| m.id()).collect::<Vec<_>>(),
                [id]
            );
            let event = soon(events.next()).await;
            let Some(Event::ConnectionFailed { error, .. }) = event else { panic!("{event:?}") };
            assert!(
                !matches!(error, ConnectionError::ClosedByPeer)
                    && error.to_string().contains(named),
                "{error}"
            );
        }
    });
}

/// The nth piece of the answer to the call with an id.
type Answer = fn(u32, u32) -> Vec<u8>;

#[test]
fn a_receiver_loses_one_connection_to_nonsense() {
    let cases: [(bool, Answer, &str); 7] = [
        (false, |_, _| b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "DCE/RPC"),
        (false, |_, _| pdu(12, WHOLE, 1, &[0xFF; 40]), "malformed"),
        (
            true,
            |id, n| fragment(2, u8::from(n == 0), id, u32::MAX, &[0; 4096]),
            "exceeds the limit",
        ),
        (true, |id, n| fragment(2, u8::from(n == 0), id, 0, &[0; 4096]), "exceeds the limit"),
        (true, |id, _| fragment(2, WHOLE, id + 77, 20, &[0; 20]), "broke the RPC protocol"),
        (
            true,
            |id, n| if n == 0 { fragment(2, WHOLE, id, 3, &[0; 3]) } else { vec![0; 4096] },
            "malformed",
        ),
        (
            true,
            |id, n| if n == 0 { pdu(2, WHOLE, id, &[0; 99])[..30].to_vec() } else { vec![] },
            "stalled",
        ),
    ];
    capped(96, async || {
        for (polite, answer, named) in cases {
            let server = mock().allow_anonymous().message("q", "kept").start().await.unwrap();
            let port = fake(server.rpc_port(), move |mut stream| async move {
                let mut request = read_pdu(&mut stream).await.unwrap();
                if polite {
                    let fixed =
                        [0xD0, 0x16, 0xD0, 0x16, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0];
                    let accepted = pdu(12, WHOLE, 1, &[&fixed[..], &syntax(NDR, 2)].concat());
                    stream.write_all(&accepted).await.unwrap();
                    request = read_pdu(&mut stream).await.unwrap();
                }
                let id = u32::from_le_bytes(request[12..16].try_into().unwrap());
                let most = if answer(id, 1).is_empty() { 1 } else { 128 * MIB };
                flood(&mut stream, most, |n| answer(id, n)).await;
                ended(stream).await;
            });
            let timeout = Duration::from_secs(if named == "stalled" { 2 } else { 30 });
            let settings =
                Client::builder().server("127.0.0.1").rpc_port(port.await).timeout(timeout);
            let client = settings.build().unwrap();
            let error = soon(client.receiver("q").into_future()).await.unwrap_err();
            assert!(error.to_string().contains(named), "{named}: {error}");
            let delivery = client.receiver("q").await.unwrap().receive().await.unwrap();
            assert_eq!(delivery.raw_body(), b"kept");
        }
    });
}
