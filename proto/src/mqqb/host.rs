//! What an [`Endpoint`](super::Endpoint) asks of the program around it.

use std::net::IpAddr;

use uuid::Uuid;

use super::packet::UserMessage;
use super::{Discard, LaneId, SendFailure};
use crate::{Address, Class, Message, MessageId, ReceivedMessage};

/// The local queues, and whoever waits for sends.
pub trait Host {
    /// The address at which a connecting `peer` is seen, or `None` to turn it away.
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr>;

    /// The queue that `packet` is for.
    fn find(&mut self, to: Option<&Address>, packet: &UserMessage<'_>, origin: &Origin) -> Found;

    /// How full a queue is. Call [`Endpoint::relieve`](super::Endpoint::relieve) when it falls.
    fn pressure(&self, _queue: usize) -> Pressure {
        Pressure::None
    }

    /// Puts a message in the queue that [`find`](Self::find) gave.
    fn admit(&mut self, queue: usize, message: ReceivedMessage, origin: &Origin) -> Admitted;

    /// Notes that a message was read and is in no queue.
    fn discarded(&mut self, message: ReceivedMessage, why: Discard, origin: &Origin);

    /// Lets the host take an acknowledgment that would go back to `sender`, seen at `peer`.
    fn intercept(&mut self, _ack: &UserMessage<'_>, _sender: Uuid, _peer: IpAddr) -> bool {
        false
    }

    /// Tells what became of a submitted message.
    fn outcome(&mut self, lane: LaneId, outcome: Outcome);

    /// Tells that a transactional message has left its queue unread, after its send had succeeded.
    fn not_received(&mut self, _id: MessageId, _class: Class) {}

    /// Notes an acknowledgment about a store's message. Its sender keeps it until
    /// [`Endpoint::settle_ack`](super::Endpoint::settle_ack).
    fn keep_ack(&mut self, _id: MessageId) {}

    /// Whether this duplicate was admitted before a restart, which may have lost its confirmation.
    /// Windows stores such an acknowledgment and sends it later; we make it anew.
    fn owes_confirmation(&mut self, _id: MessageId) -> bool {
        false
    }

    /// Notes that a lane has changed: it has let go of messages, lost its connection, or wants a permit.
    fn released(&mut self, _lane: LaneId) {}
}

/// The connection on which a message came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    /// The other side's address.
    pub peer: IpAddr,
    /// This side's address.
    pub local: IpAddr,
    /// Whether this side opened it.
    pub dialled: bool,
}

/// The answer of [`Host::find`].
#[derive(Debug, Clone, Copy)]
pub enum Found {
    /// The queue, by a number of the host's choosing.
    Queue {
        /// What to pass to [`Host::admit`].
        queue: usize,
        /// The kind of message that it takes.
        transactional: bool,
    },
    /// The message is to be rejected.
    Discard(Discard),
    /// Leave the message unread until [`Endpoint::relieve`](super::Endpoint::relieve).
    Later,
    /// It may be for another program at this address. It is not taken, and nor is anything behind
    /// it, and the connection is closed for a while so that its sender can dial that program.
    Elsewhere,
    /// There is no room in any queue: close the connection, so that the sender keeps the message.
    NoRoom,
}

/// The answer of [`Host::pressure`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    /// There is room.
    None,
    /// Withhold read acknowledgments, so that senders stop when their windows fill.
    High,
    /// Read no further message for it.
    Full,
}

/// The answer of [`Host::admit`].
#[derive(Debug)]
pub enum Admitted {
    /// The message is safe, and its sender may forget it.
    Stored,
    /// Its sender must keep it until [`Endpoint::settle`](super::Endpoint::settle).
    Unsettled,
    /// The same, and it is not in its queue until the host confirms it with
    /// [`Endpoint::acknowledge`](super::Endpoint::acknowledge).
    Unconfirmed,
    /// The queue would not take it after all.
    Discard(ReceivedMessage, Discard),
}

/// What became of a submitted message.
#[derive(Debug)]
pub struct Outcome {
    /// What submitting it returned.
    pub ticket: u64,
    /// Whether anyone still waits for this. A message that was confirmed can still fail later,
    /// if it has to be resent.
    pub watched: bool,
    /// `None` for success.
    pub failed: Option<Box<Failed>>,
}

/// A message whose send failed.
#[derive(Debug, Clone)]
pub struct Failed {
    /// The message, handed back.
    pub message: Message,
    /// Where it was to go.
    pub destination: Address,
    /// What is known of it.
    pub failure: SendFailure,
}
