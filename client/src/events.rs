//! What happens on a client's connections that no call is there to report.

use std::net::{IpAddr, SocketAddr};

use msmq_proto::mqqb::{ConnectionError, Discard};
use msmq_proto::{Address, Class, MessageId, ReceivedMessage};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{Error, Failure};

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
    /// A transactional message that we sent with `dead_letter` or `journal` has expired in its queue
    /// or been purged. Windows keeps such a dead letter at the sender, and we keep none.
    NotReceived {
        /// The message.
        id: MessageId,
        /// What became of it.
        class: Class,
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
    /// A listener waits for another reader to close the queue. `Reconnected` follows when it has.
    StandingBy {
        /// The queue.
        queue: Address,
    },
    /// A handler or a trigger's action failed, panicked or timed out.
    HandlerFailed {
        /// The queue.
        queue: Address,
        /// The message.
        id: MessageId,
        /// Which attempt it was, from 1.
        attempt: u32,
        /// Why.
        failure: Failure,
    },
    /// A message used up its attempts, and is now in its subqueue or error queue.
    Parked {
        /// The queue.
        queue: Address,
        /// The message.
        id: MessageId,
        /// Its last failure.
        failure: Failure,
    },
    /// A message could not be parked. It stays in its queue, and that is tried again later.
    NotParked {
        /// The queue.
        queue: Address,
        /// The message.
        id: MessageId,
        /// Why.
        error: Error,
    },
    /// A message used up its attempts, and is left in its queue as the policy or a peek has it.
    Left {
        /// The queue.
        queue: Address,
        /// The message.
        id: MessageId,
        /// Its last failure.
        failure: Failure,
    },
    /// A listener or a trigger has stopped by itself.
    Stopped {
        /// The queue.
        queue: Address,
        /// Why.
        error: Error,
    },
    /// A requester removed a message from its inbox that no request was waiting for.
    Unclaimed {
        /// The queue.
        queue: Address,
        /// The message, for whoever wants to keep it.
        message: ReceivedMessage,
    },
    /// The store could not write or read, and tries again every second. It has lost nothing.
    #[cfg(feature = "store")]
    StoreFailed(crate::store::StoreError),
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
