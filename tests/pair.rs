//! Two endpoints wired back to back on a fake clock, so that timers cost no real time.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use bytes::Buf;
use msmq_proto::mqqb::packet::UserMessage;
use msmq_proto::mqqb::{
    Action, Admitted, Config, Confirm, ConnectionError, ConnectionId, Discard, Endpoint, Flow,
    Found, Frames, Host, LaneId, Origin, Outcome, Output, Pressure, SendFailure, Server,
    Submission, Time,
};
use msmq_proto::{Address, Message, ReceivedMessage};

const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A host with one queue, which takes whatever is sent to it.
#[derive(Debug, Default)]
pub struct Queue {
    pub transactional: bool,
    /// Admitted and not yet settled.
    pub messages: VecDeque<ReceivedMessage>,
    /// With this many messages it pushes back, and with twice as many it stops reading.
    pub budget: Option<usize>,
    pub discards: Vec<Discard>,
    /// By ticket, the newest outcome of each send.
    pub outcomes: BTreeMap<u64, Result<(), SendFailure>>,
}

impl Host for Queue {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(peer)
    }

    fn find(&mut self, _: Option<&Address>, _: &UserMessage<'_>, _: &Origin) -> Found {
        Found::Queue { queue: 0, transactional: self.transactional }
    }

    fn pressure(&self, _: usize) -> Pressure {
        match self.budget.map_or(0, |budget| self.messages.len() / budget) {
            0 => Pressure::None,
            1 => Pressure::High,
            _ => Pressure::Full,
        }
    }

    fn admit(&mut self, _: usize, message: ReceivedMessage, _: &Origin) -> Admitted {
        self.messages.push_back(message);
        Admitted::Unsettled
    }

    fn discarded(&mut self, _: ReceivedMessage, why: Discard, _: &Origin) {
        self.discards.push(why);
    }

    fn outcome(&mut self, _: LaneId, Outcome { ticket, failed, .. }: Outcome) {
        self.outcomes.insert(ticket, failed.map_or(Ok(()), |failed| Err(failed.failure)));
    }
}

/// An endpoint, and its end of the connection.
pub struct Side {
    pub endpoint: Endpoint<Queue>,
    /// How many more bytes the network will carry to it; `None` for any number.
    pub allowance: Option<usize>,
    /// The errors with which it has ended connections.
    pub errors: Vec<ConnectionError>,
    end: Option<End>,
}

struct End {
    id: ConnectionId,
    frames: Frames,
    output: Output,
    flow: Flow,
    woken: bool,
}

impl Side {
    fn new(config: Config, now: Time) -> Self {
        let endpoint = Endpoint::new(config, Queue::default(), now);
        Self { endpoint, allowance: None, errors: Vec::new(), end: None }
    }

    fn attach(&mut self, id: ConnectionId) {
        let (frames, output) = Default::default();
        self.end = Some(End { id, frames, output, flow: Flow::Read, woken: true });
    }

    /// Does what a driver would, and polls only when a driver would. False if nothing happened.
    fn drive(&mut self, from: &mut Side, now: Time) -> bool {
        let (Some(end), Some(far)) = (&mut self.end, &mut from.end) else { return false };
        let count = match end.flow {
            Flow::Read => far.output.chunk().len().min(self.allowance.unwrap_or(usize::MAX)),
            _ => 0,
        };
        if count == 0 && !std::mem::take(&mut end.woken) {
            return false;
        }
        if count > 0 {
            end.frames.buffer().extend_from_slice(&far.output.chunk()[..count]);
            far.woken |= !far.output.has_room();
            far.output.advance(count);
            self.allowance = self.allowance.map(|left| left - count);
        }
        if count > 0 || end.flow == Flow::Pause {
            self.endpoint.handle_input(end.id, &mut end.frames, now);
        }
        end.flow = self.endpoint.poll_transmit(end.id, &mut end.output, now);
        true
    }
}

/// A client with one outgoing queue, and the server that it sends to.
pub struct Pair {
    pub client: Side,
    pub server: Side,
    pub lane: LaneId,
    /// Whether attempts to connect succeed.
    pub reachable: bool,
    /// When the client has tried to connect.
    pub dials: Vec<Duration>,
    /// The time on the fake clock.
    pub elapsed: Duration,
    start: Instant,
    to: Address,
}

impl Pair {
    const START_UNIX: u32 = 1_800_000_000;

    pub fn new(server: Config) -> Self {
        let now = Time { instant: Instant::now(), unix: Self::START_UNIX };
        let (mut client, server) = (Side::new(Config::default(), now), Side::new(server, now));
        let to = r"DIRECT=TCP:127.0.0.1\private$\q".parse().unwrap();
        let lane = client.endpoint.open_lane(Server { host: IP.to_string(), port: 1801 }, &to);
        let (dials, elapsed) = Default::default();
        Self { client, server, lane, reachable: true, dials, elapsed, start: now.instant, to }
    }

    pub fn now(&self) -> Time {
        let unix = Self::START_UNIX + self.elapsed.as_secs() as u32;
        Time { instant: self.start + self.elapsed, unix }
    }

    /// Returns the message's ticket.
    pub fn submit(&mut self, message: Message, confirm: Confirm, timeout: Option<Duration>) -> u64 {
        let size = Endpoint::<Queue>::check(&self.to, &message, confirm).unwrap();
        let at = self.now().instant;
        let terms = Submission { confirm, at, deadline: timeout.map(|timeout| at + timeout) };
        self.client.endpoint.submit(self.lane, message, size, (true, true), &terms)
    }

    pub fn outcome(&self, ticket: u64) -> Option<&Result<(), SendFailure>> {
        self.client.endpoint.host.outcomes.get(&ticket)
    }

    /// How many messages the client still holds.
    pub fn held(&self) -> usize {
        self.client.endpoint.backlog(self.lane).messages
    }

    /// Receives and settles the server's message at `index`, as its application would.
    pub fn consume(&mut self, index: usize) -> Option<ReceivedMessage> {
        let message = self.server.endpoint.host.messages.remove(index)?;
        self.server.endpoint.settle(&message);
        self.server.endpoint.relieve();
        Some(message)
    }

    /// Breaks the connection, and loses the bytes that were on their way.
    pub fn cut(&mut self) {
        let now = self.now();
        for side in [&mut self.client, &mut self.server] {
            let Some(end) = side.end.take() else { continue };
            let error =
                side.endpoint.handle_closed(end.id, Some(ConnectionError::ClosedByPeer), now);
            side.errors
                .extend(error.filter(|error| !matches!(error, ConnectionError::ClosedByPeer)));
        }
    }

    /// Replaces the server with one that has forgotten everything.
    pub fn restart_server(&mut self, config: Config) {
        self.cut();
        let transactional = self.server.endpoint.host.transactional;
        self.server = Side::new(config, self.now());
        self.server.endpoint.host.transactional = transactional;
    }

    /// Runs until nothing more happens without time passing.
    pub fn run(&mut self) {
        let now = self.now();
        for _ in 0..1_000_000 {
            let acted = self.act(now);
            let moved =
                self.server.drive(&mut self.client, now) | self.client.drive(&mut self.server, now);
            if acted || moved {
                continue;
            }
            let closes = |side: &Side| side.end.as_ref().is_some_and(|end| end.flow == Flow::Close);
            if !closes(&self.client) && !closes(&self.server) {
                return;
            }
            self.cut();
        }
        panic!("the endpoints never come to rest");
    }

    /// Runs while the clock jumps from timer to timer.
    pub fn run_for(&mut self, time: Duration) {
        let end = self.now().instant + time;
        for _ in 0..1_000_000 {
            self.run();
            let timers = [&self.client, &self.server].map(|side| side.endpoint.poll_timeout());
            let next = timers.into_iter().flatten().min().filter(|next| *next <= end);
            self.elapsed = self.elapsed.max(next.unwrap_or(end) - self.start);
            let now = self.now();
            for (side, timer) in [&mut self.client, &mut self.server].into_iter().zip(timers) {
                if timer.is_some_and(|time| time <= now.instant) {
                    side.endpoint.handle_timeout(now);
                }
            }
            if next.is_none() {
                return;
            }
        }
        panic!("a timer fires without end");
    }

    /// Does what the endpoints ask for. False if they ask for nothing.
    fn act(&mut self, now: Time) -> bool {
        let (mut acted, mut dial) = (false, false);
        for side in [&mut self.client, &mut self.server] {
            while let Some(action) = side.endpoint.poll_action() {
                acted = true;
                match (action, &mut side.end) {
                    (Action::Dial(..), _) => dial = true,
                    (Action::Poll(_), Some(end)) => end.woken = true,
                    _ => {}
                }
            }
        }
        if dial {
            self.dial(now);
        }
        acted
    }

    fn dial(&mut self, now: Time) {
        self.dials.push(self.elapsed);
        match self.reachable.then(|| self.server.endpoint.handle_accepted(IP, IP, now)).flatten() {
            Some(accepted) => {
                self.server.attach(accepted);
                let dialled = self.client.endpoint.handle_dialled(self.lane, IP, IP, now);
                self.client.attach(dialled);
            }
            None => {
                let error = std::io::Error::from(std::io::ErrorKind::ConnectionRefused);
                self.client.endpoint.handle_dial_failed(self.lane, error.into(), now);
            }
        }
    }
}
