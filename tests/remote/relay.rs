//! A TCP relay in front of the RPC port, that fails one connection at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use tokio::io::{self, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Open,
    Cut,
    /// The next answer is swallowed, and the connection cut.
    LoseAnswer,
    /// Nothing passes, and neither side is told.
    Frozen,
}

pub struct Relay {
    pub port: u16,
    upstream: Arc<AtomicU16>,
    /// In the order in which they were opened.
    connections: Arc<std::sync::Mutex<Vec<watch::Sender<Fate>>>>,
}

impl Relay {
    pub async fn to(upstream: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Self { port, upstream: Arc::new(upstream.into()), connections: Arc::default() };
        let (upstream, connections) = (relay.upstream.clone(), relay.connections.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (fate, watched) = watch::channel(Fate::Open);
                connections.lock().unwrap().push(fate);
                tokio::spawn(carry(client, upstream.load(Ordering::SeqCst), watched));
            }
        });
        relay
    }

    pub fn point_to(&self, upstream: u16) {
        self.upstream.store(upstream, Ordering::SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    pub fn set(&self, connection: usize, fate: Fate) {
        self.connections.lock().unwrap()[connection].send_replace(fate);
    }

    pub fn set_all(&self, fate: Fate) {
        (0..self.connections()).for_each(|connection| self.set(connection, fate));
    }
}

async fn carry(
    mut client: TcpStream,
    upstream: u16,
    mut fate: watch::Receiver<Fate>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        biased;
        _ = fate.changed() => {}
        _ = io::copy_bidirectional(&mut client, &mut server) => return Ok(()),
    }
    let chosen = *fate.borrow();
    let (mut answers, mut requests) = server.split();
    match chosen {
        Fate::LoseAnswer => tokio::select! {
            _ = io::copy(&mut client, &mut requests) => {}
            _ = answers.read_u8() => {}
        },
        Fate::Frozen => _ = fate.changed().await,
        Fate::Open | Fate::Cut => {}
    }
    Ok(())
}
