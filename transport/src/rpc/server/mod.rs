//! Serves accepted streams.

mod service;
mod session;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use msmq_proto::rpc::{Groups, ServerConfig};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub use service::{Caller, Handled, Incoming, Reply, Service};
use session::Session;

use super::Error;

/// How long a client that is cut off has to read the last answers.
const LINGER: Duration = Duration::from_secs(1);

/// The settings of a [`Server`].
#[derive(Debug, Clone)]
pub struct ServerOptions {
    /// The server's name, its limits, and whether it multiplexes.
    pub protocol: ServerConfig,
    /// With a seed, the calls that arrive together run in a random order, as they may on a server
    /// with a thread pool.
    pub shuffle: Option<u64>,
    /// How many association groups there may be. The default is 4,096.
    pub max_groups: usize,
    /// The time that a client has to bind and log on. The default is 15 s.
    pub handshake_timeout: Duration,
    /// How long a client may pause within a request, or leave answers unread. The default is 30 s.
    pub stall_timeout: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            protocol: ServerConfig::default(),
            shuffle: None,
            max_groups: 4096,
            handshake_timeout: Duration::from_secs(15),
            stall_timeout: Duration::from_secs(30),
        }
    }
}

/// A [`Service`] with the association groups of its clients. Clones share both.
///
/// Accepting connections, and bounding their number, is left to the owner.
#[derive(Debug)]
pub struct Server<S>(Arc<Shared<S>>);

#[derive(Debug)]
struct Shared<S> {
    service: S,
    options: ServerOptions,
    groups: Mutex<Groups>,
    connections: AtomicU64,
}

impl<S> Clone for Server<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S: Service> Server<S> {
    /// A server with no connections.
    pub fn new(service: S, options: ServerOptions) -> Self {
        let groups = Mutex::new(Groups::new(options.max_groups));
        Self(Arc::new(Shared { service, options, groups, connections: AtomicU64::new(0) }))
    }

    /// The service.
    pub fn service(&self) -> &S {
        &self.0.service
    }

    /// Serves one connection to its end, which is `Ok` if the client or the service chose it.
    ///
    /// Dropping the future cuts the connection, and the service still hears of it.
    pub async fn serve(&self, stream: TcpStream) -> Result<(), Error> {
        stream.set_nodelay(true)?;
        let (peer, local) = (stream.peer_addr()?, stream.local_addr()?);
        self.serve_stream(stream, peer, local).await
    }

    /// Like [`serve`](Self::serve), for any unbuffered stream from `peer` to `local`.
    pub async fn serve_stream(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        local: SocketAddr,
    ) -> Result<(), Error> {
        let id = self.0.connections.fetch_add(1, Ordering::Relaxed);
        let error = Session::new(&self.0, id, peer, local).run(&mut stream).await;
        tracing::debug!(%peer, %error, "RPC connection ended");
        if let Error::Closed | Error::Protocol(_) = error {
            // Closing with unread requests would reset the connection, and lose the last answers.
            let drain = async {
                stream.shutdown().await?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
            };
            _ = tokio::time::timeout(LINGER, drain).await;
        }
        if let Error::Closed | Error::ClosedByPeer = error { Ok(()) } else { Err(error) }
    }
}
