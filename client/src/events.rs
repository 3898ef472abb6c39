//! What happens on a client's connections that no call is there to report.

use std::net::{IpAddr, SocketAddr};

use msmq_proto::mqqb::{ConnectionError, Discard};
use msmq_proto::{Address, ReceivedMessage};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::Error;

/// Something that the client has also logged.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A message was sent to us, and no inbox could take or keep it. Its sender is told if it
    /// asked to be, or if the message is transactional.
    Discarded {
        /// The message, for whoever wants to keep it.
        message: ReceivedMessage,
        /// Why.
        reason: Discard,
        /// Where it came from.
        peer: IpAddr,
    },
    /// A connection of the binary protocol ended in an error. Nothing is lost by that.
    ConnectionFailed {
        /// The other side.
        peer: SocketAddr,
        /// Why.
        error: ConnectionError,
    },
    /// A receiver has lost its server, and is trying again.
    Disconnected {
        /// Its queue.
        queue: Address,
        /// The first error.
        error: Error,
    },
    /// A receiver has opened its queue again.
    Reconnected {
        /// Its queue.
        queue: Address,
    },
    /// This many events were skipped, as they were not read in time.
    Missed(u64),
}

/// A client's [`Event`]s, from the call that made this on.
#[derive(Debug)]
pub struct Events(pub(crate) broadcast::Receiver<Event>);

impl Events {
    /// How many may wait to be read.
    pub(crate) const CAPACITY: usize = 64;

    /// The next event, or `None` once the client is gone. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(RecvError::Lagged(count)) => Some(Event::Missed(count)),
            Err(RecvError::Closed) => None,
        }
    }
}
