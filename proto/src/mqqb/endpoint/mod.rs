//! A queue manager's side of the binary protocol: one identity, with all its connections and
//! outgoing queues, and one place that routes what arrives on any of them.

mod durable;
mod lanes;
mod receive;
mod reply;
mod restart;

use std::net::IpAddr;
use std::time::Instant;

use foldhash::HashMap;
use slab::Slab;
use uuid::Uuid;

use super::buffers::Keeper;
use super::connection::Connection;
use super::handshake::Handshake;
use super::history::History;
use super::outgoing::{Counters, Link};
use super::{AckTiming, ConnectionError, Due, Host, Origin, Output, Pressure, Time};
use crate::{MessageId, ReceivedMessage};
use lanes::Lane;
use reply::Absent;

pub use lanes::Server;

/// How an [`Endpoint`] behaves.
#[derive(Debug, Clone)]
pub struct Config {
    /// The queue manager's identity. Two that are alive must never share one, and one that comes
    /// back must not start its message ids again: servers drop repeats (MS-MQQB 3.1.5.8.1).
    pub guid: Uuid,
    /// How many messages may be unacknowledged; 64 in Windows (MS-MQQB note 36).
    pub window: u16,
    /// When to acknowledge.
    pub timing: AckTiming,
    /// Our address as servers see it, if that is not the connection's own.
    pub advertise: Option<IpAddr>,
    /// Whether to take up an unknown sender's transactional sequence in the middle, as one must
    /// that does not outlive its senders.
    pub adopt_sequences: bool,
    /// Whether a discarded recoverable message is reported stored. The specification is silent.
    pub report_discards: bool,
    /// How many connections may be open before new ones are turned away.
    pub most_connections: usize,
}

impl Default for Config {
    /// The defaults, with a new random identity.
    fn default() -> Self {
        Self {
            guid: Uuid::new_v4(),
            window: 64,
            timing: AckTiming::Prompt,
            advertise: None,
            adopt_sequences: false,
            report_discards: true,
            most_connections: 4096,
        }
    }
}

/// Names a connection until [`Endpoint::handle_closed`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ConnectionId(pub usize);

/// Names an outgoing queue, with the connection that serves it, until [`Endpoint::release_lane`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneId(usize);

/// What an [`Endpoint`] wants of its driver.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Resolve and connect, then call `handle_dialled` or `handle_dial_failed`.
    Dial(LaneId, Server),
    /// Call `poll_transmit`.
    Poll(ConnectionId),
    /// `poll_timeout` has come forward.
    Timer,
}

/// What to do with a connection after writing its output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Read on.
    Read,
    /// Do not read, but call `handle_input` again when asked to poll.
    Pause,
    /// Close it.
    Close,
}

/// A queue manager's side of the binary protocol.
#[derive(Debug)]
pub struct Endpoint<H> {
    /// The program around it.
    pub host: H,
    config: Config,
    started: Instant,
    counters: Counters,
    connections: Slab<Connection>,
    lanes: Slab<Lane>,
    history: History,
    /// The admitted messages that their senders must keep, each with its newest connection.
    unsettled: HashMap<MessageId, ConnectionId>,
    absent: Absent,
    keeper: Keeper,
    /// Apart from the messages', so that one that stays in a queue pins no replies.
    reply_keeper: Keeper,
    /// The bytes that have arrived of all connections' unfinished packets.
    unfinished: usize,
    wishes: Wishes,
    closed: bool,
}

/// What the driver has yet to be told.
#[derive(Debug, Default)]
struct Wishes {
    actions: Vec<Action>,
    timeout: Due,
}

impl Wishes {
    #[inline]
    fn poll(&mut self, id: ConnectionId, connection: &mut Connection) {
        if !std::mem::replace(&mut connection.woken, true) {
            self.actions.push(Action::Poll(id));
        }
    }

    #[inline]
    fn timer(&mut self, due: Due) {
        if due.0.is_some_and(|time| self.timeout.0.is_none_or(|set| time < set)) {
            self.timeout = due;
            self.actions.push(Action::Timer);
        }
    }
}

impl<H: Host> Endpoint<H> {
    /// An endpoint with no connection yet.
    pub fn new(config: Config, host: H, now: Time) -> Self {
        Self {
            host,
            started: now.instant,
            counters: Counters::new(config.guid, now.unix),
            config,
            connections: Slab::new(),
            lanes: Slab::new(),
            history: History::default(),
            unsettled: HashMap::default(),
            absent: Absent::default(),
            keeper: Keeper::default(),
            reply_keeper: Keeper::default(),
            unfinished: 0,
            wishes: Wishes::default(),
            closed: false,
        }
    }

    /// The id of the message that was given `ticket`.
    pub fn id_of(&self, ticket: u64) -> MessageId {
        MessageId { source: self.config.guid, number: ticket as u32 }
    }

    /// An id for a message that goes straight into a local queue.
    pub fn new_id(&mut self) -> MessageId {
        let ticket = self.counters.next_ticket();
        self.id_of(ticket)
    }

    /// The next thing for the driver to do.
    #[inline]
    pub fn poll_action(&mut self) -> Option<Action> {
        self.wishes.actions.pop()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.wishes.timeout.0
    }

    /// Runs the timers that are due.
    pub fn handle_timeout(&mut self, now: Time) {
        self.wishes.timeout = Due::default();
        for (id, connection) in &mut self.connections {
            if connection.due.has_come(now.instant) {
                self.wishes.poll(ConnectionId(id), connection);
            } else {
                self.wishes.timer(connection.due);
            }
        }
        self.check_lanes(now.instant);
    }

    /// Takes a connection that `peer` opened to `local`, unless it is to be turned away.
    pub fn handle_accepted(
        &mut self,
        peer: IpAddr,
        local: IpAddr,
        now: Time,
    ) -> Option<ConnectionId> {
        if self.closed || self.connections.len() >= self.config.most_connections {
            return None;
        }
        let origin = Origin { peer: self.host.accept(peer)?, local, dialled: false };
        let handshake = Handshake::accept(self.config.guid, self.config.window);
        let connection = Connection::new(handshake, origin, None, &self.config, now.instant);
        Some(ConnectionId(self.connections.insert(connection)))
    }

    /// Notes that the peer has taken bytes that had backed up: a sign of life on a slow link.
    pub fn handle_unblocked(&mut self, id: ConnectionId, now: Time) {
        self.connections[id.0].last_heard = now.instant;
    }

    /// Forgets a connection, and returns the error that ended it: ours, or else the driver's.
    pub fn handle_closed(
        &mut self,
        id: ConnectionId,
        error: Option<ConnectionError>,
        now: Time,
    ) -> Option<ConnectionError> {
        let mut connection = self.connections.remove(id.0);
        self.unfinished -= connection.unfinished_bytes();
        let error = connection.closing.take().unwrap_or(error);
        if let Some(lane) = connection.lane {
            self.lane_disconnected(lane, error.clone(), now.instant);
        }
        self.reroute(connection.handshake.peer, connection.replies);
        error
    }

    /// Appends to `out` what the connection has to send.
    pub fn poll_transmit(&mut self, id: ConnectionId, out: &mut Output, now: Time) -> Flow {
        // Nothing that happens in here needs another poll.
        (self.connections[id.0].woken, self.connections[id.0].due) = (true, Due::default());
        self.send_order_acks(id, now);

        let connection = &mut self.connections[id.0];
        if !connection.handshake.output.is_empty() {
            out.tail.extend_from_slice(&std::mem::take(&mut connection.handshake.output));
        }
        let counted = connection.window.sent;
        if connection.handshake.is_done() {
            connection.congested.retain(|queue| self.host.pressure(*queue) != Pressure::None);
            connection.replies.transmit(
                &mut connection.window,
                out,
                now.instant,
                &mut connection.due,
            );
        }
        let mut awaits_answers = false;
        if let Some(lane) = connection.lane {
            let outgoing = &mut self.lanes[lane.0].outgoing;
            if connection.is_open() && !connection.is_worn() {
                let before = outgoing.oldest();
                let mut link = Link {
                    peer: connection.handshake.peer,
                    confirmations: &connection.confirmations,
                    window: &mut connection.window,
                    out,
                    due: &mut connection.due,
                };
                outgoing.transmit(&mut link, now, &mut |outcome| self.host.outcome(lane, outcome));
                if outgoing.oldest() != before || outgoing.wanted_permit().is_some() {
                    self.host.released(lane);
                }
            }
            awaits_answers = outgoing.awaits_answers();
        }
        if connection.window.sent > counted {
            connection.last_message = now.instant;
        }
        let can_reply = connection.handshake.is_done() && !connection.paused;
        if self.closed && (connection.replies.all_sent() || !can_reply) {
            connection.close(None);
        }
        if connection.closing.is_none() {
            connection.check(awaits_answers, now.instant);
        }
        if connection.handshake.is_done() {
            let is_unsettled = |id: &MessageId| self.unsettled.contains_key(id);
            connection.acknowledge(self.config.window, is_unsettled, out, now.instant);
            connection.check_idle(awaits_answers, now.instant);
        }

        connection.woken = false;
        self.wishes.timer(connection.due);
        match connection {
            Connection { closing: Some(_), .. } => Flow::Close,
            Connection { paused: true, .. } => Flow::Pause,
            _ => Flow::Read,
        }
    }

    /// Lets the sender of an [`Unsettled`](super::Admitted::Unsettled) message forget it.
    #[inline]
    pub fn settle(&mut self, message: &ReceivedMessage) {
        if !self.settle_id(message.id()) {
            self.settle_id(message.headers().transfer_id());
        }
    }

    #[inline]
    fn settle_id(&mut self, message: MessageId) -> bool {
        let Some(id) = self.unsettled.remove(&message) else { return false };
        match self.connections.get_mut(id.0) {
            Some(connection) => self.wishes.poll(id, connection),
            // Later messages of its sequence may have come on another connection.
            None => self.poll_where(|connection| !connection.streams.is_empty()),
        }
        true
    }

    /// Looks again at the connections that a queue has been holding back.
    pub fn relieve(&mut self) {
        self.poll_where(|connection| connection.paused || !connection.congested.is_empty());
    }

    /// Ends every connection once its acknowledgments are written, and takes or opens no other.
    pub fn close(&mut self) {
        self.closed = true;
        self.poll_where(|_| true);
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    fn poll_where(&mut self, wanted: impl Fn(&Connection) -> bool) {
        for (id, connection) in self.connections.iter_mut().filter(|(_, c)| wanted(c)) {
            self.wishes.poll(ConnectionId(id), connection);
        }
    }
}
