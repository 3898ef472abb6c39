//! Why a connection ended, a send failed, or a message was discarded.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::packet::DecodeError;
use crate::{Class, InvalidMessage};

/// Why a connection of the binary protocol failed or could not be made.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// Resolving, connecting, reading or writing failed.
    #[error("{0}")]
    Io(Arc<io::Error>),
    /// The peer closed it. The protocol has no way to say why (MS-MQQB 3.1.5.9).
    #[error("the peer closed the connection")]
    ClosedByPeer,
    /// The handshake's CS flag was set, by either side (MS-MQQB 2.2.1).
    #[error("the session was refused: the server has another GUID, or takes no more connections")]
    Refused,
    /// The peer did not finish the handshake.
    #[error("the handshake was not finished within {0:?}; is the peer speaking MSMQ?")]
    HandshakeTimeout(Duration),
    /// The peer sent a packet that breaks the specification.
    #[error("malformed packet: {0}")]
    Malformed(#[from] DecodeError),
    /// The peer broke a rule of the session.
    #[error("protocol violation: {0}")]
    Violation(&'static str),
    /// The peer stopped in the middle of a packet.
    #[error("the peer stalled after {received} of the {size} bytes of a packet (PacketSize)")]
    Stalled {
        /// The bytes that arrived.
        received: usize,
        /// The bytes expected.
        size: usize,
    },
    /// Messages went unacknowledged, and nothing else came either (MS-MQQB 3.1.6.3).
    #[error("the peer acknowledged nothing for {0:?}")]
    Silent(Duration),
    /// The server used our connection for a message to a queue that we do not have.
    #[error(
        "the server sent a message for {0}, and keeps it, as this client has no inbox; start the program that it is for, or purge that outgoing queue on the server"
    )]
    NotOurs(String),
    /// This side has no room for any more messages (MS-MQQB 3.1.5.8.8).
    #[error("the server's own quota is used up")]
    Quota,
}

impl From<io::Error> for ConnectionError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// What is known of a message whose send failed.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SendFailure {
    /// It never left this process, so sending it again is safe.
    #[error("not sent: {0}")]
    NotSent(NotSent),
    /// The server said that it is not in the queue.
    #[error("rejected: {0}")]
    Rejected(Class),
    /// It may or may not be in the queue.
    #[error("unconfirmed, possibly delivered: {0}")]
    Unconfirmed(Unconfirmed),
}

/// Why a message never left this process.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum NotSent {
    /// MSMQ cannot carry it as it is.
    #[error(transparent)]
    Invalid(#[from] InvalidMessage),
    /// There was no connection in time; with the last attempt's error, if one had ended.
    #[error(
        "the server was not reached in time{}; check its name and port, the firewall, and that Message Queuing runs",
        Cause(.0)
    )]
    Unreachable(Option<ConnectionError>),
    /// The messages ahead of it took all the time.
    #[error("the server is taking messages too slowly; wait, or allow a longer timeout")]
    Backlog,
    /// The first message to this queue has not been confirmed.
    #[error(
        "no acknowledgment has come back from this queue, and asking for more could pile them up on the server; mend what left the first message unconfirmed, or use Confirm::Transferred"
    )]
    NoWayBack,
    /// Its lifetime ended first.
    #[error("its time to reach the queue ran out")]
    Expired,
    /// The sender was closed first.
    #[error("the sender was closed")]
    Closed,
}

/// Why it is not known whether a message is in its queue.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Unconfirmed {
    /// No acknowledgment came in time; with the error that last ended the connection, if any did.
    #[error(
        "no acknowledgment came in time{}. Possible causes: no such queue; no right to send (grant Send Message to Everyone and Anonymous Logon); a wrong server name (set `name` to what the server calls itself); no way back (behind NAT, set `advertise` and `listen`); or the connection was lost",
        Cause(.0)
    )]
    NoAcknowledgment(Option<ConnectionError>),
    /// The server did not report it stored in time.
    #[error(
        "the server has not reported it stored{}: its consumer is slow, or the connection was lost. It is still being resent, until the sender is closed",
        Cause(.0)
    )]
    NotStored(Option<ConnectionError>),
    /// Its lifetime ended after it was sent, and before it was reported stored.
    #[error("its time to reach the queue ran out before the server reported it stored")]
    Expired,
    /// It had to be sent again, and was then refused. That says nothing of the first time: a server
    /// may have forgotten it, and checks for transactional duplicates last (MS-MQQB 3.1.5.8).
    #[error("it was sent twice, and the server may have taken it before it said: {0}")]
    RepeatRejected(Class),
    /// The sender was closed while waiting.
    #[error("the sender was closed before the server reported it stored")]
    Closed,
    /// Of a list's queues or a transaction's messages, some succeeded; with the first failure.
    #[error("{delivered} of {total} arrived, and this one is {failure}")]
    Partly {
        /// How many succeeded.
        delivered: usize,
        /// How many there were.
        total: usize,
        /// What became of the first that did not.
        failure: Box<SendFailure>,
    },
}

struct Cause<'a>(&'a Option<ConnectionError>);

impl fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |error| write!(f, " ({error})"))
    }
}

/// Why a message that was read from a connection did not go into a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Discard {
    /// MS-MQQB 3.1.5.8.2.
    #[error("there is no such queue")]
    NoSuchQueue,
    /// Its direct name holds a computer name or address that is not this server's.
    #[error("it is addressed to another server name")]
    WrongServerName,
    /// MS-MQQB 3.1.5.8.3.
    #[error("the sender has no right to send to the queue")]
    AccessDenied,
    /// MS-MQQB 3.1.5.8.2.
    #[error("it is transactional, and the queue is not")]
    NotTransactionalQueue,
    /// MS-MQQB 3.1.5.8.2.
    #[error("the queue is transactional, and it is not")]
    NotTransactionalMessage,
    /// MS-MQMQ 2.2.19.1.
    #[error("its lifetime had run out, by this computer's clock")]
    Expired,
    /// MS-MQQB 3.1.5.8.8.
    #[error("the queue's quota is used up")]
    QueueQuota,
    /// MS-MQQB 3.1.5.8.1 and 3.1.5.8.6.
    #[error("it has been received before")]
    Duplicate,
    /// MS-MQQB 3.1.5.8.6. The sender still has it, and sends it again.
    #[error("it does not follow the last transactional message of its sender")]
    OutOfOrder,
    /// It was in an outgoing queue, and expired there or was rejected by the other side.
    #[error("it could not be forwarded: {0}")]
    NotForwarded(Class),
}

impl Discard {
    /// The class of the negative acknowledgment that tells the sender.
    pub fn class(self) -> Option<Class> {
        match self {
            Self::NoSuchQueue | Self::WrongServerName => Some(Class::NACK_BAD_DST_Q),
            Self::AccessDenied => Some(Class::NACK_ACCESS_DENIED),
            Self::NotTransactionalQueue => Some(Class::NACK_NOT_TRANSACTIONAL_Q),
            Self::NotTransactionalMessage => Some(Class::NACK_NOT_TRANSACTIONAL_MSG),
            Self::Expired => Some(Class::NACK_REACH_QUEUE_TIMEOUT),
            Self::QueueQuota => Some(Class::NACK_Q_EXCEED_QUOTA),
            Self::NotForwarded(class) => Some(class),
            Self::Duplicate | Self::OutOfOrder => None,
        }
    }
}
