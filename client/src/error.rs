//! What a call on the client can fail with.

use std::io;
use std::net::SocketAddr;

use msmq_proto::{Address, AddressError, BodyError};

use crate::{SendError, Unsettled};

/// Why a call failed. No variant ever holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server's URL, or a setting that stands for a part of it, is wrong.
    #[error("{0}; a URL reads msmq://[[DOMAIN;]user[:password]@]host[:port][?name=value&…]")]
    Url(String),
    /// The client was made outside a Tokio runtime.
    #[error("a client needs a Tokio runtime; create it inside one")]
    NoRuntime,
    /// The client has been closed.
    #[error("the client is closed")]
    Closed,
    /// A queue's address is misspelt or not supported.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// The address does not say which computer has the queue.
    #[error(
        "{0} does not say which server has it; give the client that server's URL, or use a direct name"
    )]
    NoServer(Address),
    /// Only the server puts messages in journals, dead-letter queues and subqueues.
    #[error("{0} cannot be sent to; name an ordinary queue")]
    ReadOnly(Address),
    /// A send failed.
    #[error(transparent)]
    Send(#[from] SendError),
    /// Closing or flushing left messages that are not known to have arrived.
    #[error(transparent)]
    Unsettled(#[from] Unsettled),
    /// A message's body cannot be read.
    #[error(transparent)]
    Body(#[from] BodyError),
    /// The listening address could not be bound.
    #[error(
        "could not listen on {address}: {source}; choose an address of this computer, and a port that is free"
    )]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
    /// An inbox needs a listening address.
    #[error("the client listens nowhere; set `listen`, such as 0.0.0.0:1801")]
    NotListening,
    /// The client listens on every address, and so cannot tell which one others know it by.
    #[error("the client's own address is not known; set `advertise`, or listen on one address")]
    NoOwnAddress,
    /// An inbox of this name exists, of the other kind.
    #[error("the inbox `{0}` exists, and differs in being transactional; delete it first")]
    InboxKind(String),
    /// The inbox has been deleted.
    #[error("the inbox `{0}` has been deleted")]
    InboxDeleted(String),
}
