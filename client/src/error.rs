//! What a call on the client can fail with.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use msmq_proto::mqqb::packet::DecodeError;
use msmq_proto::{Address, AddressError, BodyError, Hresult};

use crate::client::maybe_elsewhere;
use crate::{RpcError, SendError, Unsettled};

/// Why a call failed. No variant ever holds a password.
#[derive(Debug, Clone, thiserror::Error)]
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
        "{0} does not say which server has it; give the client a directory or that server's URL, or use a direct name"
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
    /// A body could not be decoded or encoded.
    #[error(transparent)]
    Format(#[from] msmq_formatters::Error),
    /// A call on the directory failed.
    #[cfg(feature = "directory")]
    #[error(transparent)]
    Directory(#[from] crate::DirectoryError),
    /// The call is about a server, and the client has none.
    #[error("the client has no server; give it a URL")]
    NoHome,
    /// The server answered with an error code.
    #[error(
        "{doing} {subject} failed: {code}{}",
        subject.parse().ok().filter(|_| *code == Hresult::QUEUE_NOT_FOUND).map_or("", |queue| maybe_elsewhere(&queue))
    )]
    Server {
        /// What was being done.
        doing: &'static str,
        /// To which queue or server.
        subject: String,
        /// The code, which displays with its name and what to do.
        code: Hresult,
    },
    /// Connecting, logging on or calling failed.
    #[error(transparent)]
    Rpc(RpcError),
    /// The server sent a message that could not be read. It stays in its queue.
    #[error("the server sent a malformed message: {0}")]
    MalformedMessage(DecodeError),
    /// The hold had ended before the acknowledgment; with the server's answer, if it gave one.
    #[error(
        "the acknowledgment came too late: the hold had run out or the connection was lost, so the message will be delivered again{}",
        .0.and_then(Hresult::name).map_or(String::new(), |name| format!(" ({name})"))
    )]
    AckLate(Option<Hresult>),
    /// The acknowledgment was sent, and its answer was lost.
    #[error("the acknowledgment is unconfirmed, so the message may be delivered again: {0}")]
    AckLost(RpcError),
    /// Only a server's queues have subqueues.
    #[error(
        "an inbox has no subqueues; move the message to another queue instead, as a listener does with Then::ErrorQueue"
    )]
    NoSubqueues,
    /// The store could not do what was asked.
    #[cfg(feature = "store")]
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
    /// The listening address could not be bound.
    #[error(
        "could not listen on {address}: {source}; choose an address of this computer, and a port that is free"
    )]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        source: Arc<io::Error>,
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
    /// The listener has been stopped.
    #[error("the listener has been stopped")]
    Stopped,
    /// No message came in time.
    #[error("no message came from {queue} within {waited:?}")]
    NoMessage {
        /// The queue.
        queue: Address,
        /// For how long it was asked.
        waited: std::time::Duration,
    },
    /// A message used up its attempts, and the policy is to stop.
    #[error("stopped at the message {id}, which stays in {queue}: {failure}")]
    GaveUp {
        /// The queue.
        queue: Address,
        /// The message.
        id: crate::MessageId,
        /// Its last failure.
        failure: crate::Failure,
    },
    /// A listener's ledger panicked.
    #[error("the listener ended: {0}")]
    Panicked(String),
    /// A listener's or a trigger's settings cannot work.
    #[error("{0}")]
    Settings(String),
    /// A request reached its queue, and no answer came.
    #[error("no answer to the request {id} came within {waited:?}; it may still be handled")]
    NoReply {
        /// The request.
        id: crate::MessageId,
        /// The timeout.
        waited: std::time::Duration,
    },
    /// The message cannot be answered.
    #[error("the message {0} names no response queue; have its sender set one")]
    NoResponseQueue(crate::MessageId),
    /// The triggers' state file cannot be used.
    #[error("the state file {} cannot be used: {problem}", path.display())]
    StateFile {
        /// The file.
        path: std::path::PathBuf,
        /// Why.
        problem: String,
    },
}

impl Error {
    /// The server's error code, if that is what this is.
    pub fn hresult(&self) -> Option<Hresult> {
        match self {
            Self::Server { code, .. } | Self::AckLate(Some(code)) => Some(*code),
            Self::Rpc(error) => error.hresult(),
            #[cfg(feature = "directory")]
            Self::Directory(crate::DirectoryError::NoSuchQueue(_)) => {
                Some(Hresult::QUEUE_NOT_FOUND)
            }
            _ => None,
        }
    }

    /// Whether a remote call failed in a way that may pass, as while the server restarts.
    pub fn is_transient(&self) -> bool {
        const PASSING: [Hresult; 5] = [
            Hresult::INVALID_HANDLE,
            Hresult::STALE_HANDLE,
            Hresult::SERVICE_NOT_AVAILABLE,
            Hresult::QUEUE_NOT_AVAILABLE,
            Hresult::INSUFFICIENT_RESOURCES,
        ];
        match self {
            Self::Server { code, .. } => PASSING.contains(code),
            Self::Rpc(error) => error.is_transient(),
            #[cfg(feature = "directory")]
            Self::Directory(crate::DirectoryError::Unreachable { .. }) => true,
            _ => false,
        }
    }

    pub(crate) fn may_have_run(&self) -> bool {
        matches!(self, Self::Rpc(error) if error.may_have_run())
    }
}
