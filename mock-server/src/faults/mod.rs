//! The failures that a test can ask for.

mod acks;
mod network;
mod port;
mod wire;

use std::time::Duration;

use msmq_proto::Hresult;

pub(crate) use acks::MessageFaults;
pub(crate) use network::{CallFault, Network};
pub(crate) use port::Port;

/// A failure to play, from [`inject`](crate::MockServer::inject) until
/// [`heal`](crate::MockServer::heal), or until its count is used up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nobody listens on the ports. Open connections go on.
    Refuse(Protocol),
    /// Nothing passes in either direction, and nobody is told, as when a cable is pulled.
    Freeze(Protocol),
    /// Every round trip takes this much longer. Pipelined packets share the wait.
    Delay(Protocol, Duration),
    /// The nth packet to arrive from now on is acted on, and its connection is cut before any
    /// answer leaves. Handshakes and acknowledgments count. Several of these take turns.
    CutAfter(Protocol, usize),
    /// The next n calls of a kind do not run, and fail with the code.
    Fail(Call, usize, Hresult),
    /// The next call of a kind does not run, and its connection is cut. With [`Call::Ack`], that is
    /// between a receive and its ack.
    LoseCall(Call),
    /// The next call of a kind runs, and its connection is cut in place of the answer.
    LoseAnswer(Call),
    /// Messages enter their queues but are reported neither read nor stored, so senders stop when
    /// their windows fill. Healing reports them.
    WithholdSessionAcks,
    /// Recoverable messages enter their queues but are not reported stored or order-acked, so
    /// senders keep them. Healing reports them.
    WithholdStored,
    /// Acknowledgments of a kind wait. Healing sends the newest 10,000.
    Withhold(Ack),
    /// Acknowledgments of a kind are never sent.
    Lose(Ack),
    /// Acknowledgments of a kind are sent twice.
    Repeat(Ack),
    /// Acknowledgments of a kind go on a new connection, along a [route](crate::Builder::route).
    DialBack(Ack),
    /// The next n messages enter their queues twice, with the same id, for consumers to cope with.
    Duplicate(usize),
    /// A sender may have only this many messages unacknowledged.
    Window(u16),
    /// The server's date is ahead, so messages with a shorter lifetime are discarded on arrival.
    ClockAhead(Duration),
    /// The server's date is behind, so messages outlive their lifetimes by as much.
    ClockBehind(Duration),
}

/// Which connections a fault affects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Protocol {
    /// Those of senders, and those that the mock dials.
    Binary,
    /// Those of receivers, management and the endpoint mapper.
    Rpc,
    /// Both kinds.
    Both,
}

impl Protocol {
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other || self == Self::Both
    }
}

/// A kind of remote call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Call {
    /// `R_OpenQueue` and `R_OpenQueueForMove`.
    Open,
    /// `R_CloseQueue`.
    Close,
    /// `R_StartReceive`, to take a message.
    Receive,
    /// `R_StartReceive`, to look at one.
    Peek,
    /// `R_EndReceive`, to remove a held message.
    Ack,
    /// `R_EndReceive`, to put it back.
    Release,
    /// `R_CancelReceive`.
    Cancel,
    /// `R_CreateCursor`.
    CreateCursor,
    /// `R_CloseCursor`.
    CloseCursor,
    /// `R_PurgeQueue`.
    Purge,
    /// `R_MoveMessage`.
    Move,
    /// `R_QMMgmtGetInfo`.
    Management,
}

/// A kind of acknowledgment that travels as a message (MS-MQQB 1.3.5).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Ack {
    /// One for an administration queue, such as the one that confirms a send.
    Admin,
    /// An OrderAck, which lets the sender of transactional messages forget them.
    Order,
    /// A FinalAck, which tells it that one was rejected or received.
    Final,
}
