//! DCE/RPC over TCP: a [`Client`] for one connection, and a [`Server`] for a [`Service`].
//!
//! The methods' arguments are in [`msmq_proto::rpc`].
//!
//! ```
//! use msmq_proto::rpc::remote_read;
//! use msmq_transport::rpc::{self, ConnectOptions, EndpointMapper, Server, ServerOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mapper = EndpointMapper::new([(remote_read::INTERFACE, 2103)]);
//! let server = Server::new(mapper, ServerOptions::default());
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let address = listener.local_addr()?;
//! tokio::spawn(async move { server.serve(listener.accept().await?.0).await });
//!
//! let options = ConnectOptions::default();
//! assert_eq!(rpc::map_endpoint(address, remote_read::INTERFACE, &options).await?, 2103);
//! # Ok(())
//! # }
//! ```

mod client;
mod error;
#[cfg(feature = "kerberos")]
mod kerberos;
mod mapper;
mod server;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

pub use client::{Auth, Client, ConnectOptions, Pending};
pub use error::{CallError, Error};
#[cfg(feature = "kerberos")]
pub use kerberos::Kerberos;
pub use mapper::{EndpointMapper, map_endpoint};
pub use server::{Caller, Handled, Incoming, Reply, Server, ServerOptions, Service};

/// Appends what the stream has to `input`. Cancel-safe.
async fn read(stream: &mut (impl AsyncRead + Unpin), input: &mut BytesMut) -> Result<(), Error> {
    // Stubs share the buffer, so one that is in use is filled before another takes its place.
    if !input.try_reclaim(64 << 10) && input.capacity() - input.len() < 16 << 10 {
        input.reserve(64 << 10);
    }
    match stream.read_buf(input).await? {
        0 => Err(Error::ClosedByPeer),
        _ => Ok(()),
    }
}
