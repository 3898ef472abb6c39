//! Remote read from the mock, against raw round trips and against itself on a slow link.
//!
//! The client and the server each have a thread and a single-threaded runtime, on both sides of a
//! comparison.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use msmq::{Authentication, Builder, Receiver};
use msmq_mock_server::MockServer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::push::runtime;
use crate::{Outcome, compare};

pub const QUEUE: &str = "orders";
const BODY: usize = 1024;
const ROUND_TRIP: Duration = Duration::from_millis(2);

/// A body that tells its number.
pub fn body(number: usize) -> Bytes {
    let mut body = vec![b'.'; BODY];
    body[..8].copy_from_slice(&(number as u64).to_le_bytes());
    body.into()
}

pub fn check(number: usize, body: &[u8]) {
    assert_eq!((body.len(), &body[..8]), (BODY, &(number as u64).to_le_bytes()[..]));
}

/// A mock with `count` messages, and the settings of a client for it.
pub async fn filled(count: usize, how: Authentication) -> (MockServer, Builder) {
    let server = MockServer::builder().queue(QUEUE).allow_anonymous().start().await.unwrap();
    (0..count).for_each(|number| _ = server.put(QUEUE, body(number)).unwrap());
    let settings = server.url().parse::<Builder>().unwrap().authentication(how);
    (server, settings)
}

/// Takes `count` messages from the stream, with the acknowledgments pipelined.
pub async fn drain_stream(receiver: &Receiver, count: usize) {
    let acks = receiver.deliveries().take(count).enumerate().map(|(number, delivery)| {
        let delivery = delivery.unwrap();
        check(number, delivery.raw_body());
        delivery.ack()
    });
    acks.buffer_unordered(256).for_each(async |acked| acked.unwrap()).await;
}

async fn drain_serially(receiver: &Receiver, count: usize) {
    for number in 0..count {
        let delivery = receiver.receive().await.unwrap();
        check(number, delivery.raw_body());
        delivery.ack().await.unwrap();
    }
}

fn rate(
    count: usize,
    how: Authentication,
    slow: bool,
    drain: impl AsyncFn(&Receiver, usize),
) -> f64 {
    runtime().block_on(async {
        let (server, settings) = filled(count, how).await;
        let port = if slow { slow_link(server.rpc_port()) } else { server.rpc_port() };
        let receiver = settings.rpc_port(port).build().unwrap().receiver(QUEUE).await.unwrap();
        let start = Instant::now();
        drain(&receiver, count).await;
        let rate = count as f64 / start.elapsed().as_secs_f64();
        assert_eq!(server.count(QUEUE).unwrap(), 0);
        rate
    })
}

pub fn serial() -> Outcome {
    const COUNT: usize = 5000;
    Ok(compare(|| rate(COUNT, Authentication::None, false, drain_serially), || round_trips(COUNT)))
}

pub fn latency() -> Outcome {
    Ok(compare(
        || rate(5000, Authentication::Ntlm, true, drain_stream),
        || rate(50, Authentication::Ntlm, true, drain_serially),
    ))
}

/// For each message: a small request for its body, and a small one that gets a small answer.
fn round_trips(count: usize) -> f64 {
    const SMALL: usize = 8;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let for_tokio = |stream: TcpStream| {
        stream.set_nodelay(true).and(stream.set_nonblocking(true)).unwrap();
        tokio::net::TcpStream::from_std(stream).unwrap()
    };
    // A read that does not fill its buffer tells tokio not to try again, which saves a system call.
    let read = async |stream: &mut tokio::net::TcpStream, buffer: &mut [u8; 2 * BODY], size| {
        let mut have = 0;
        while have < size {
            have +=
                Some(stream.read(&mut buffer[have..]).await.unwrap()).filter(|n| *n > 0).unwrap();
        }
    };
    let bodies: Vec<_> = (0..count).map(body).collect();
    thread::scope(|scope| {
        scope.spawn(|| {
            runtime().block_on(async {
                let (mut stream, mut buffer) =
                    (for_tokio(listener.accept().unwrap().0), [0; 2 * BODY]);
                for answer in bodies.iter().flat_map(|body| [&body[..], &[0; SMALL]]) {
                    read(&mut stream, &mut buffer, SMALL).await;
                    stream.write_all(answer).await.unwrap();
                }
            })
        });
        runtime().block_on(async {
            let (mut stream, mut buffer, start) =
                (for_tokio(client), [0; 2 * BODY], Instant::now());
            for number in 0..count {
                stream.write_all(&[0; SMALL]).await.unwrap();
                read(&mut stream, &mut buffer, BODY).await;
                check(number, &buffer[..BODY]);
                stream.write_all(&[0; SMALL]).await.unwrap();
                read(&mut stream, &mut buffer, SMALL).await;
            }
            count as f64 / start.elapsed().as_secs_f64()
        })
    })
}

/// A port that leads to `port` with half the round trip added each way. It runs on threads, as
/// tokio's timers are too coarse.
fn slow_link(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            delay(client.try_clone().unwrap(), server.try_clone().unwrap());
            delay(server, client);
        }
    });
    near
}

fn delay(mut from: TcpStream, mut to: TcpStream) {
    let (queue, queued) = mpsc::channel::<(Instant, Vec<u8>)>();
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && queue.send((Instant::now() + ROUND_TRIP / 2, buffer[..size].to_vec())).is_ok()
        {
        }
    });
    thread::spawn(move || {
        for (due, bytes) in queued {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Both)
    });
}
