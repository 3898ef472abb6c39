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

pub fn pressure(messages: usize, budget: Option<usize>) -> Pressure {
    match budget.map_or(0, |budget| messages / budget) {
        0 => Pressure::None,
        1 => Pressure::High,
        _ => Pressure::Full,
    }
}

impl Host for Queue {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(peer)
    }

    fn find(&mut self, _: Option<&Address>, _: &UserMessage<'_>, _: &Origin) -> Found {
        Found::Queue { queue: 0, transactional: self.transactional }
    }

    fn pressure(&self, _: usize) -> Pressure {
        pressure(self.messages.len(), self.budget)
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

/// An endpoint, and what the network lets through to it.
pub struct Side<H = Queue> {
    pub endpoint: Endpoint<H>,
    /// How many more bytes the network will carry to it; `None` for any number.
    pub allowance: Option<usize>,
    /// The errors with which it has ended connections.
    pub errors: Vec<ConnectionError>,
}

/// A connection: the client's end, then the server's.
pub type Link = [End; 2];

pub struct End {
    /// `None` once this side has closed it. What it wrote until then can still arrive.
    id: Option<ConnectionId>,
    /// Whether the bytes on their way to it are held up.
    pub delayed: bool,
    frames: Frames,
    output: Output,
    flow: Flow,
    woken: bool,
}

impl End {
    fn new(id: ConnectionId) -> Self {
        let (frames, output) = Default::default();
        Self { id: Some(id), delayed: false, frames, output, flow: Flow::Read, woken: true }
    }
}

impl<H: Host + Default> Side<H> {
    pub fn new(config: Config, now: Time) -> Self {
        let endpoint = Endpoint::new(config, H::default(), now);
        Self { endpoint, allowance: None, errors: Vec::new() }
    }

    /// Does what a driver would, and polls only when a driver would. False if nothing happened.
    fn drive(&mut self, end: &mut End, far: &mut End, now: Time) -> bool {
        let Some(id) = end.id else { return false };
        let count = match (end.flow, end.delayed) {
            (Flow::Read, false) => {
                far.output.chunk().len().min(self.allowance.unwrap_or(usize::MAX))
            }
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
            self.endpoint.handle_input(id, &mut end.frames, now);
        }
        end.flow = self.endpoint.poll_transmit(id, &mut end.output, now);
        true
    }

    /// Closes its end of a connection, which the other side does not notice.
    pub fn close(&mut self, end: &mut End, now: Time) {
        let Some(id) = end.id.take() else { return };
        let error = self.endpoint.handle_closed(id, Some(ConnectionError::ClosedByPeer), now);
        self.errors.extend(error.filter(|error| !matches!(error, ConnectionError::ClosedByPeer)));
    }
}

/// A client with an outgoing queue, and the server that it sends to.
pub struct Pair<H = Queue> {
    pub client: Side<H>,
    pub server: Side<H>,
    /// The connections that at least one side has open.
    pub links: Vec<Link>,
    /// Where [`submit`](Self::submit) sends.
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
    pub fn new(server: Config) -> Self {
        Self::between(Config::default(), server)
    }

    pub fn outcome(&self, ticket: u64) -> Option<&Result<(), SendFailure>> {
        self.client.endpoint.host.outcomes.get(&ticket)
    }

    /// Receives and settles the server's message at `index`, as its application would.
    pub fn consume(&mut self, index: usize) -> Option<ReceivedMessage> {
        let message = self.server.endpoint.host.messages.remove(index)?;
        self.server.endpoint.settle(&message);
        self.server.endpoint.relieve();
        Some(message)
    }

    /// Replaces the server with one that has forgotten everything.
    pub fn restart_server(&mut self, config: Config) {
        self.cut();
        let transactional = self.server.endpoint.host.transactional;
        self.server = Side::new(config, self.now());
        self.server.endpoint.host.transactional = transactional;
    }
}

impl<H: Host + Default> Pair<H> {
    const START_UNIX: u32 = 1_800_000_000;

    pub fn between(client: Config, server: Config) -> Self {
        let now = Time { instant: Instant::now(), unix: Self::START_UNIX };
        let (mut client, server) = (Side::new(client, now), Side::new(server, now));
        let (lane, to) = open_lane(&mut client.endpoint, "q");
        let (links, dials, elapsed) = Default::default();
        let start = now.instant;
        Self { client, server, links, lane, reachable: true, dials, elapsed, start, to }
    }

    pub fn now(&self) -> Time {
        let unix = Self::START_UNIX + self.elapsed.as_secs() as u32;
        Time { instant: self.start + self.elapsed, unix }
    }

    /// Sends to the private queue of that name from now on.
    pub fn aim_at(&mut self, queue: &str) {
        (self.lane, self.to) = open_lane(&mut self.client.endpoint, queue);
    }

    /// Returns the message's ticket.
    pub fn submit(&mut self, message: Message, confirm: Confirm, timeout: Option<Duration>) -> u64 {
        self.submit_part(message, (true, true), confirm, timeout)
    }

    /// `place` is whether the message is the first and the last of its transaction.
    pub fn submit_part(
        &mut self,
        message: Message,
        place: (bool, bool),
        confirm: Confirm,
        timeout: Option<Duration>,
    ) -> u64 {
        let size = Endpoint::<H>::check(&self.to, &message, confirm).unwrap();
        let at = self.now().instant;
        let terms = Submission { confirm, at, deadline: timeout.map(|timeout| at + timeout) };
        self.client.endpoint.submit(self.lane, message, size, place, &terms)
    }

    /// How many messages the client still holds.
    pub fn held(&self) -> usize {
        let client = &self.client.endpoint;
        client.lanes().map(|lane| client.backlog(lane).messages).sum()
    }

    /// Breaks every connection, and loses the bytes that were on their way.
    pub fn cut(&mut self) {
        (0..self.links.len()).rev().for_each(|link| self.cut_link(link));
    }

    pub fn cut_link(&mut self, link: usize) {
        let (now, [mut near, mut far]) = (self.now(), self.links.remove(link));
        self.client.close(&mut near, now);
        self.server.close(&mut far, now);
    }

    /// Runs until nothing more happens without time passing.
    pub fn run(&mut self) {
        let now = self.now();
        for _ in 0..1_000_000 {
            let mut busy = self.act(now);
            for [near, far] in &mut self.links {
                busy |= self.server.drive(far, near, now) | self.client.drive(near, far, now);
            }
            if busy {
                continue;
            }
            let is_over = |link: &Link| {
                link.iter().any(|end| end.flow == Flow::Close)
                    || link.iter().all(|end| end.id.is_none())
            };
            match self.links.iter().position(is_over) {
                Some(link) => self.cut_link(link),
                None => return,
            }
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
        let (mut acted, mut dials) = (false, Vec::new());
        for (which, side) in [&mut self.client, &mut self.server].into_iter().enumerate() {
            while let Some(action) = side.endpoint.poll_action() {
                acted = true;
                match action {
                    Action::Dial(lane, _) => dials.push(lane),
                    Action::Poll(id) => {
                        let ends = self.links.iter_mut().map(|link| &mut link[which]);
                        ends.for_each(|end| end.woken |= end.id == Some(id));
                    }
                    Action::Timer => {}
                }
            }
        }
        dials.into_iter().for_each(|lane| self.dial(lane, now));
        acted
    }

    fn dial(&mut self, lane: LaneId, now: Time) {
        self.dials.push(self.elapsed);
        match self.reachable.then(|| self.server.endpoint.handle_accepted(IP, IP, now)).flatten() {
            Some(accepted) => {
                let dialled = self.client.endpoint.handle_dialled(lane, IP, IP, now);
                self.links.push([dialled, accepted].map(End::new));
            }
            None => {
                let error = std::io::Error::from(std::io::ErrorKind::ConnectionRefused);
                self.client.endpoint.handle_dial_failed(lane, error.into(), now);
            }
        }
    }
}

fn open_lane(client: &mut Endpoint<impl Host>, queue: &str) -> (LaneId, Address) {
    let to = format!(r"DIRECT=TCP:{IP}\private$\{queue}").parse().unwrap();
    (client.open_lane(Server { host: IP.to_string(), port: 1801 }, &to), to)
}
