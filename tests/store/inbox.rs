//! Inboxes in a store.

use bytes::BytesMut;
use msmq::{Delivery, Inbox, Mode};
use msmq_proto::mqqb::Frames;
use msmq_proto::mqqb::packet::{ConnectionParameters, EstablishConnection, Packet, UserMessage};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

fn listening(folder: &TempDir) -> Builder {
    Client::builder().listen(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).store(folder.path())
}

fn open(client: &Client, mode: Mode) -> Inbox {
    if mode == Mode::Transactional { client.transactional_inbox("q") } else { client.inbox("q") }
        .unwrap()
}

/// Returns once the messages are confirmed, and reported stored.
async fn send(to: &Client, numbers: std::ops::Range<usize>, mode: Mode) {
    let client = Client::builder().server("127.0.0.1").port(to.local_addr().unwrap().port());
    let sender = client.build().unwrap().sender("q").unwrap();
    for n in numbers {
        drop(sender.submit(numbered(n).mode(mode)).await.unwrap());
    }
    sender.close().await.unwrap();
}

async fn take(inbox: &Inbox, count: usize) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for _ in 0..count {
        deliveries.push(tokio::time::timeout(LONG, inbox.receive()).await.unwrap().unwrap());
    }
    deliveries
}

async fn consume(inbox: &Inbox, count: usize) -> Vec<usize> {
    let deliveries = take(inbox, count).await;
    let numbers = deliveries.iter().map(|delivery| number(delivery)).collect();
    Delivery::ack_all(deliveries).await.into_iter().for_each(Result::unwrap);
    numbers
}

#[tokio::test]
async fn a_message_is_served_until_it_is_acknowledged_across_restarts() {
    for mode in [Mode::Express, Mode::Recoverable, Mode::Transactional] {
        let folder = TempDir::new().unwrap();
        let client = listening(&folder).build().unwrap();
        let inbox = open(&client, mode);
        send(&client, 0..4, mode).await;
        let mut held = take(&inbox, 3).await;
        held.remove(1).ack().await.unwrap();
        client.close().await.unwrap();
        assert!(held.remove(0).ack().await.is_err(), "it cannot be written down any more");

        // The inbox exists without being opened.
        let client = listening(&folder).build().unwrap();
        send(&client, 4..5, mode).await;
        let inbox = open(&client, mode);
        assert!(matches!(inbox.clone().delete(), Err(Error::Store(StoreError::NotEmpty(_)))));
        assert_eq!(consume(&inbox, 4).await, [0, 2, 3, 4]);
        assert!(inbox.delete().unwrap().is_empty());
        client.close().await.unwrap();

        let other =
            if mode == Mode::Transactional { Mode::Recoverable } else { Mode::Transactional };
        assert!(open(&listening(&folder).build().unwrap(), other).try_receive().unwrap().is_none());
    }
}

#[tokio::test]
async fn a_backlog_larger_than_the_budget_waits_on_disk_and_slows_no_sender() {
    let folder = TempDir::new().unwrap();
    let client = listening(&folder).inbox_budget(64 * 4096).build().unwrap();
    let inbox = open(&client, Mode::Recoverable);
    send(&client, 0..1000, Mode::Recoverable).await;
    let held = take(&inbox, 64).await;
    assert!(inbox.try_receive().unwrap().is_none(), "the rest is not in memory");
    drop(held);
    for start in (0..1000).step_by(50) {
        assert_eq!(consume(&inbox, 50).await, Vec::from_iter(start..start + 50));
    }
}

/// Sends one packet as a sender would after a cut, and waits until it is reported stored.
async fn resend(to: &Client, message: &UserMessage<'_>) {
    let mut out = BytesMut::new();
    Packet::Establish(EstablishConnection::request(message.source, uuid::Uuid::nil(), 0))
        .encode(&mut out);
    let parameters = ConnectionParameters {
        recoverable_ack_timeout: 500,
        ack_timeout: 20_000,
        window: 64,
        refused: false,
    };
    Packet::Parameters(parameters).encode(&mut out);
    message.encode(&mut out);
    let (mut stream, mut frames) = (
        tokio::net::TcpStream::connect(to.local_addr().unwrap()).await.unwrap(),
        Frames::default(),
    );
    stream.write_all(&out).await.unwrap();
    let mut confirmed = false;
    loop {
        let Some(frame) = frames.peek().unwrap() else {
            assert!(stream.read_buf(frames.buffer()).await.unwrap() > 0);
            continue;
        };
        match Packet::decode(frame.bytes).unwrap() {
            Packet::SessionAck(header) if header.stored != 0 => return assert!(confirmed),
            Packet::User(ack) => {
                confirmed |= ack.properties.correlation_id == message.id().to_bytes()
            }
            _ => {}
        }
        let size = frame.bytes.len();
        frames.consume(size);
    }
}

#[tokio::test]
async fn a_resend_after_a_restart_is_confirmed_and_not_stored_twice() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let folder = TempDir::new().unwrap();
        let client = listening(&folder).build().unwrap();
        let inbox = open(&client, mode);
        send(&client, 0..1, mode).await;
        let delivery = take(&inbox, 1).await.remove(0);
        let message = delivery.message().clone();
        delivery.ack().await.unwrap();
        client.close().await.unwrap();

        let client = listening(&folder).build().unwrap();
        tokio::time::timeout(LONG, resend(&client, &message.headers())).await.unwrap();
        send(&client, 1..2, mode).await;
        assert_eq!(consume(&open(&client, mode), 1).await, [1]);
    }
}
