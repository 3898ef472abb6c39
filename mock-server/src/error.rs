//! What a call on the mock can fail with.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use msmq_proto::mqqb::Discard;
use msmq_proto::{AddressError, InvalidMessage};

/// Why a call on the mock failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server's thread could not be started.
    #[error("could not start the mock's thread: {0}")]
    Start(#[source] io::Error),
    /// A port could not be bound.
    #[error("could not listen on {address}: {source}; choose another port, or 0 for a free one")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
    /// A queue's name is misspelt.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// MSMQ cannot carry the message.
    #[error(transparent)]
    Message(#[from] InvalidMessage),
    /// The queue has not been created.
    #[error(r"the mock has no queue `{0}`; create it first, and write a public queue as `.\name`")]
    NoSuchQueue(String),
    /// The queue has been created before.
    #[error("the mock already has the queue `{0}`")]
    QueueExists(String),
    /// Journals, dead-letter queues and subqueues are not created or deleted by name.
    #[error(r"`{0}` is not an ordinary queue; write `name`, or `.\name` for a public one")]
    NotAnOrdinaryQueue(String),
    /// The queue would not take the message.
    #[error("the message was not put in the queue: {0}")]
    Refused(Discard),
    /// The mock dials only where it has been told that it may.
    #[error("the mock has no route to {0}; give it one with `route`")]
    NoRoute(String),
    /// A wait ran out.
    #[error("waited {waited:?} for {wanted}{seen}")]
    Timeout {
        /// How long.
        waited: Duration,
        /// For what.
        wanted: String,
        /// What did arrive, and what was discarded and why.
        seen: String,
    },
}

// Tests show errors through `unwrap` and `?`, which print this form.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
