//! The sending side: an outgoing queue for each destination, and the connection that serves it.
//!
//! MS-MQQB 3.1.1.3.1 keeps a transactional sequence for each connection, and MS-MQDMPR 3.1.1.5 one
//! for each destination. A connection for each destination is right under both.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{Action, ConnectionId, Endpoint, LaneId};
use crate::mqqb::connection::Connection;
use crate::mqqb::handshake::Handshake;
use crate::mqqb::outgoing::{CONFIRMATIONS, Outgoing};
use crate::mqqb::{
    Backlog, Confirm, ConnectionError, Due, Host, NotSent, Origin, Outcome, Submission, Time,
};
use crate::{Address, AddressKind, InvalidMessage, Message, utf16};

/// The pause between attempts to connect doubles from the first figure to the second.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// The least pause in which a server can dial the program that it has a message for.
const MAKE_WAY: Duration = Duration::from_secs(1);

/// Where to connect. The name is resolved afresh each time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Server {
    /// A computer's name or IP address.
    pub host: String,
    /// [`PORT`](crate::mqqb::PORT), unless the server is a mock or behind a tunnel.
    pub port: u16,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{open}{}{close}:{}", self.host, self.port)
    }
}

#[derive(Debug)]
pub(super) struct Lane {
    pub(super) outgoing: Outgoing,
    server: Server,
    state: State,
    /// The pause before the next attempt; zero while the server is making progress.
    pub(super) retry: Duration,
    users: usize,
}

#[derive(Debug, Clone, Copy)]
enum State {
    Down { retry_at: Instant },
    Dialling,
    Up(ConnectionId),
}

impl<H: Host> Endpoint<H> {
    /// The lane to `destination` on `server`, shared by all who ask for the same.
    pub fn open_lane(&mut self, server: Server, destination: &Address) -> LaneId {
        self.open_lane_as(self.config.guid, server, destination)
    }

    pub(super) fn open_lane_as(
        &mut self,
        source: Uuid,
        server: Server,
        destination: &Address,
    ) -> LaneId {
        let same = |Lane { outgoing, server: its, .. }: &Lane| {
            (outgoing.source, its, &outgoing.destination) == (source, &server, destination)
        };
        let found = self.lanes.iter().find_map(|(id, lane)| same(lane).then_some(id));
        let id = found.unwrap_or_else(|| {
            self.lanes.insert(Lane {
                outgoing: Outgoing::new(source, destination.clone()),
                server,
                state: State::Down { retry_at: self.started },
                retry: Duration::ZERO,
                users: 0,
            })
        });
        self.lanes[id].users += 1;
        LaneId(id)
    }

    /// Undoes one [`open_lane`](Self::open_lane). The lane lasts until it is empty and idle.
    pub fn release_lane(&mut self, lane: LaneId) {
        self.lanes[lane.0].users -= 1;
        self.forget_if_unused(lane);
    }

    /// Every lane but those of a store.
    pub fn lanes(&self) -> impl Iterator<Item = LaneId> {
        self.lanes.iter().filter(|(_, lane)| !lane.outgoing.is_stored()).map(|(id, _)| LaneId(id))
    }

    /// The size of `message` on its way to `destination`, if it can be sent at all.
    #[inline]
    pub fn check(
        to: &Address,
        message: &Message,
        confirm: Confirm,
    ) -> Result<usize, InvalidMessage> {
        Outgoing::check(to, message, confirm)
    }

    /// Whether the lane is below its limits. Those who can wait should, until it is.
    #[inline]
    pub fn has_room(&self, lane: LaneId) -> bool {
        self.lanes[lane.0].outgoing.has_room()
    }

    /// Why there has been no room in the lane since `since`.
    pub fn why_no_room(&self, lane: LaneId, since: Instant) -> NotSent {
        self.lanes[lane.0].outgoing.why_not_sent(false, since)
    }

    /// Queues a message whose size [`check`](Self::check) gave, and returns its ticket.
    ///
    /// `place` is whether a transactional message is the first and the last of its transaction.
    /// Nothing else may be submitted between those two.
    #[inline(always)]
    pub fn submit(
        &mut self,
        lane: LaneId,
        message: Message,
        size: usize,
        place: (bool, bool),
        terms: &Submission,
    ) -> u64 {
        let outgoing = &mut self.lanes[lane.0].outgoing;
        let ticket = outgoing.push(message, size, place, terms, &mut self.counters);
        self.serve(lane, terms.at);
        ticket
    }

    /// The ticket of the newest message.
    pub fn last_ticket(&self) -> u64 {
        self.counters.ticket
    }

    /// Whether the message's [`Outcome`] is still to come.
    #[inline]
    pub fn is_pending(&mut self, lane: LaneId, ticket: u64) -> bool {
        self.lanes[lane.0].outgoing.is_pending(ticket)
    }

    /// Notes that nobody waits for the message's [`Outcome`] any more.
    pub fn unwatch(&mut self, lane: LaneId, ticket: u64) {
        self.lanes[lane.0].outgoing.unwatch(ticket);
    }

    /// Whether the lane still holds a message with a ticket up to `last`.
    pub fn holds(&self, lane: LaneId, last: u64) -> bool {
        self.lanes[lane.0].outgoing.oldest().is_some_and(|oldest| oldest <= last)
    }

    /// Where the lane's messages go.
    pub fn destination(&self, lane: LaneId) -> &Address {
        &self.lanes[lane.0].outgoing.destination
    }

    /// The state of the lane.
    pub fn backlog(&self, lane: LaneId) -> Backlog {
        self.lanes[lane.0].outgoing.backlog()
    }

    /// Gives up on the lane's messages with tickets up to `last`, each with an [`Outcome`].
    pub fn withdraw(&mut self, lane: LaneId, last: u64, now: Instant) {
        self.update_lane(lane, now, |outgoing, mut tell| {
            outgoing.withdraw(last, now, &mut tell);
            true
        });
    }

    /// Takes the connection that [`Action::Dial`] asked for.
    pub fn handle_dialled(
        &mut self,
        lane: LaneId,
        peer: IpAddr,
        local: IpAddr,
        now: Time,
    ) -> ConnectionId {
        let server = match self.lanes[lane.0].outgoing.destination.kind() {
            AddressKind::Private { machine, .. } => *machine,
            _ => Uuid::nil(),
        };
        let uptime = (now.instant - self.started).as_millis() as u32;
        let own = self.lanes[lane.0].outgoing.source;
        let handshake = Handshake::initiate(own, self.config.window, server, uptime);
        let origin = Origin { peer, local, dialled: true };
        let mut connection =
            Connection::new(handshake, origin, Some(lane), &self.config, now.instant);
        // A loopback address would lead another computer to itself.
        let usable = |ip: &IpAddr| !ip.is_loopback() || peer.is_loopback();
        let ours = self.config.advertise.filter(usable).unwrap_or(local);
        utf16::append(&format!("TCP:{ours}{CONFIRMATIONS}"), &mut connection.confirmations);
        let id = ConnectionId(self.connections.insert(connection));
        self.lanes[lane.0].state = State::Up(id);
        id
    }

    /// Notes that [`Action::Dial`] failed.
    pub fn handle_dial_failed(&mut self, lane: LaneId, error: ConnectionError, now: Time) {
        self.lane_disconnected(lane, Some(error), now.instant);
    }

    pub(super) fn lane_disconnected(
        &mut self,
        id: LaneId,
        error: Option<ConnectionError>,
        now: Instant,
    ) {
        let lane = &mut self.lanes[id.0];
        if matches!(error, Some(ConnectionError::NotOurs(_))) {
            lane.retry = lane.retry.max(MAKE_WAY);
        }
        lane.outgoing.disconnected(error, now);
        lane.state = State::Down { retry_at: now + lane.retry };
        lane.retry = (2 * lane.retry).clamp(FIRST_RETRY, LONGEST_RETRY);
        self.host.released(id);
        self.serve(id, now);
        self.forget_if_unused(id);
    }

    /// Runs `change` on a lane, and if that returns true, does whatever follows from it.
    pub(super) fn update_lane(
        &mut self,
        lane: LaneId,
        now: Instant,
        change: impl FnOnce(&mut Outgoing, &mut dyn FnMut(Outcome)) -> bool,
    ) -> bool {
        let outgoing = &mut self.lanes[lane.0].outgoing;
        let changed = change(outgoing, &mut |outcome| self.host.outcome(lane, outcome));
        if changed {
            outgoing.tidy();
            self.host.released(lane);
            self.serve(lane, now);
        }
        changed
    }

    pub(super) fn check_lanes(&mut self, now: Instant) {
        for lane in self.lanes.iter().map(|(id, _)| LaneId(id)).collect::<Vec<_>>() {
            let checked = self.update_lane(lane, now, |outgoing, mut tell| {
                let due = outgoing.next_check.has_come(now);
                if due {
                    outgoing.check_times(now, &mut tell);
                }
                due
            });
            if !checked {
                self.serve(lane, now);
            }
            self.forget_if_unused(lane);
        }
    }

    /// Sees to it that the lane's messages get a connection and a timer.
    #[inline]
    pub(super) fn serve(&mut self, id: LaneId, now: Instant) {
        let lane = &mut self.lanes[id.0];
        let mut due =
            if lane.outgoing.is_empty() { Due::default() } else { lane.outgoing.next_check };
        match lane.state {
            State::Up(id) => self.wishes.poll(id, &mut self.connections[id.0]),
            State::Down { retry_at }
                if !lane.outgoing.is_empty() && !self.closed && due.passed(retry_at, now) =>
            {
                lane.state = State::Dialling;
                self.wishes.actions.push(Action::Dial(id, lane.server.clone()));
            }
            _ => {}
        }
        self.wishes.timer(due);
    }

    fn forget_if_unused(&mut self, id: LaneId) {
        let lane = &self.lanes[id.0];
        if lane.users == 0 && lane.outgoing.is_empty() && matches!(lane.state, State::Down { .. }) {
            self.lanes.remove(id.0);
        }
    }
}
