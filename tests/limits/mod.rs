//! Peers that stall, flood or lie, and servers that answer nonsense. Each costs its own connection:
//! an honest client goes on beside it, in a process whose memory is capped.

mod binary;
mod rpc;
mod servers;

use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;

use msmq::{Client, Message};
use msmq_mock_server::{MockServer, Protocol};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::faults::start;
use crate::rig::{listener, mock, soon};

const MIB: usize = 1 << 20;

/// Runs `test` in a child process that cannot allocate more than `mib`. Where the system has no such
/// limit, it runs here.
fn capped(mib: usize, test: impl AsyncFnOnce()) {
    let Some(child) = run_capped(mib, test) else { return };
    let (stdout, stderr) =
        (String::from_utf8_lossy(&child.stdout), String::from_utf8_lossy(&child.stderr));
    assert!(child.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
}

fn run_capped(mib: usize, test: impl AsyncFnOnce()) -> Option<std::process::Output> {
    const INSIDE: &str = "MSMQ_TEST_CAPPED";
    // The harness names each test's thread after it.
    let name = std::thread::current().name().map(str::to_owned).unwrap();
    if !cfg!(unix) || std::env::var_os(INSIDE).is_some() {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(test());
        return None;
    }
    let script = format!(r#"ulimit -c 0 && ulimit -d {} && exec "$0" --exact "$1""#, mib * 1024);
    let mut child = Command::new("sh");
    child.arg("-c").arg(script).arg(std::env::current_exe().unwrap()).arg(name);
    Some(child.env(INSIDE, "1").env("RUST_BACKTRACE", "0").output().unwrap())
}

async fn connect(port: u16) -> TcpStream {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap()
}

/// Waits until the other side has ended the connection.
async fn ended(mut stream: TcpStream) {
    let _reset = soon(tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// Writes `piece(0)`, `piece(1)` and so on without reading, until `most` bytes are out or the other
/// side takes no more. Returns how many it took.
async fn flood(
    stream: &mut TcpStream,
    most: usize,
    mut piece: impl FnMut(u32) -> Vec<u8>,
) -> usize {
    let (mut written, mut number) = (0, 0);
    while written < most {
        let bytes = piece(number);
        match tokio::time::timeout(Duration::from_secs(1), stream.write_all(&bytes)).await {
            Ok(Ok(())) => (written, number) = (written + bytes.len(), number + 1),
            _ => break,
        }
    }
    written
}

/// A send and a receive of an honest client.
async fn still_serves(client: &Client) {
    let id =
        client.sender("tx").unwrap().send(Message::new("honest").transactional()).await.unwrap();
    let delivery = soon(client.receiver("tx").await.unwrap().receive()).await.unwrap();
    assert_eq!(delivery.id(), id);
    delivery.ack().await.unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn the_cap_stops_a_process_that_takes_more() {
    let greedy = async || drop(std::hint::black_box(vec![1u8; 128 * MIB]));
    let child = run_capped(96, greedy).unwrap();
    assert!(String::from_utf8_lossy(&child.stderr).contains("memory allocation of"), "{child:?}");
}
