//! `Sender` to `Inbox`, against the least that a windowed protocol on tokio's TCP can do.
//!
//! On both sides of the comparison, sender and receiver each have a thread and a single-threaded
//! runtime, as two processes would. A run lasts from the first message to the last acknowledgment.

use std::io::IoSlice;
use std::sync::mpsc;
use std::time::Instant;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use msmq::{Client, Confirm, Message, Mode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::{Outcome, compare};

const WINDOW: usize = 64;

pub fn express_1k() -> Outcome {
    case(Mode::Express, &Load::new(1024, 300_000))
}

pub fn recoverable_1k() -> Outcome {
    case(Mode::Recoverable, &Load::new(1024, 300_000))
}

pub fn express_64k() -> Outcome {
    case(Mode::Express, &Load::new(64 * 1024, 10_000))
}

fn case(mode: Mode, load: &Load) -> Outcome {
    Ok(compare(
        || {
            load.rate(
                async |port| inbox(load, port).await,
                async |port| sender(load, mode, port).await,
            )
        },
        || {
            load.rate(
                async |port| plain_receiver(load, port).await,
                async |port| plain_sender(load, port).await,
            )
        },
    ))
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Messages that take their bodies from a few in turn, so that a lost or misplaced one shows.
struct Load {
    bodies: Vec<Bytes>,
    count: usize,
}

impl Load {
    const BODIES: usize = 13;

    fn new(size: usize, count: usize) -> Self {
        Self { bodies: (0..Self::BODIES).map(|n| vec![n as u8; size].into()).collect(), count }
    }

    fn body(&self, number: usize) -> &Bytes {
        &self.bodies[number % Self::BODIES]
    }

    fn check(&self, number: usize, body: &[u8]) {
        let sent = self.body(number);
        assert_eq!(
            (body.len(), body.first(), body.last()),
            (sent.len(), sent.first(), sent.last())
        );
    }

    fn rate(
        &self,
        receive: impl AsyncFnOnce(mpsc::Sender<u16>) + Send,
        send: impl AsyncFnOnce(u16),
    ) -> f64 {
        let (tell, port) = mpsc::channel();
        std::thread::scope(|scope| {
            let receiver = scope.spawn(|| runtime().block_on(receive(tell)));
            let (runtime, port, start) = (runtime(), port.recv().unwrap(), Instant::now());
            runtime.block_on(send(port));
            receiver.join().unwrap();
            self.count as f64 / start.elapsed().as_secs_f64()
        })
    }
}

async fn sender(load: &Load, mode: Mode, port: u16) {
    let client = Client::builder().server("127.0.0.1").port(port).build().unwrap();
    let sender = client.sender("orders").unwrap().confirm(Confirm::Transferred);
    for number in 0..load.count {
        // Closing reports any message that failed.
        drop(sender.submit(Message::new(load.body(number).clone()).mode(mode)).await.unwrap());
    }
    client.close().await.unwrap();
}

async fn inbox(load: &Load, port: mpsc::Sender<u16>) {
    let client = Client::builder().listen(([127, 0, 0, 1], 0).into()).build().unwrap();
    let inbox = client.inbox("orders").unwrap();
    port.send(client.local_addr().unwrap().port()).unwrap();
    for number in 0..load.count {
        let delivery = inbox.receive().await.unwrap();
        load.check(number, delivery.raw_body());
        delivery.ack().await.unwrap();
    }
    client.close().await.unwrap();
}

/// Fills the window with one write: small bodies copied together, and large ones vectored.
async fn plain_sender(load: &Load, port: u16) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let size = load.body(0).len();
    let prefix = (size as u32).to_le_bytes();
    let (mut batch, mut acks) = (Vec::new(), BytesMut::with_capacity(4096));
    let (mut sent, mut acked) = (0, 0);
    while acked < load.count {
        let end = load.count.min(acked + WINDOW);
        let parts = (sent..end).flat_map(|number| [&prefix[..], load.body(number)]);
        if size < 16 * 1024 {
            batch.clear();
            parts.for_each(|part| batch.put_slice(part));
            stream.write_all(&batch).await.unwrap();
        } else {
            let mut slices: Vec<_> = parts.map(IoSlice::new).collect();
            let mut slices = &mut slices[..];
            while !slices.is_empty() {
                let written = stream.write_vectored(slices).await.unwrap();
                IoSlice::advance_slices(&mut slices, written);
            }
        }
        sent = end;
        assert!(stream.read_buf(&mut acks).await.unwrap() > 0);
        while acks.len() >= 4 {
            acked = acks.get_u32_le() as usize;
        }
    }
}

/// Splits bodies off one reused buffer without copying, and acknowledges once for each read.
async fn plain_receiver(load: &Load, port: mpsc::Sender<u16>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    port.send(listener.local_addr().unwrap().port()).unwrap();
    let (mut stream, _) = listener.accept().await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut buffer, mut received) = (BytesMut::with_capacity(512 * 1024), 0);
    while received < load.count {
        buffer.reserve(256 * 1024);
        assert!(stream.read_buf(&mut buffer).await.unwrap() > 0);
        let before = received;
        while let Some(size) = buffer.first_chunk().map(|size| u32::from_le_bytes(*size) as usize)
            && buffer.len() >= 4 + size
        {
            buffer.advance(4);
            load.check(received, &buffer.split_to(size).freeze());
            received += 1;
        }
        if received > before {
            stream.write_u32_le(received as u32).await.unwrap();
        }
    }
}
