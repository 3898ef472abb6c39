//! One endpoint, under any sequence of calls from its program and of packets from its peers.
//!
//! The packets are well formed, and free to make no sense: `packet` has the malformed ones.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use arbitrary::{Arbitrary, Unstructured};
use bytes::Buf;
use msmq_proto::mqqb::packet::{
    ConnectionParameters, EstablishConnection, Packet, QueueRef, SessionHeader, TransactionAck,
    TransactionHeader, UserMessage,
};
use msmq_proto::mqqb::{
    AckTiming, Action, Admitted, Config, Confirm, ConnectionError, ConnectionId, Discard, Endpoint,
    Flow, Found, Frames, Host, LaneId, Origin, Outcome, Output, Pressure, SendFailure, Server,
    Submission, Time,
};
use msmq_proto::{Acks, Address, Class, Message, MessageId, Mode, ReceivedMessage};
use uuid::Uuid;

use crate::Target;
use crate::packet::{encode, split};

/// Settings, then events, as `arbitrary` reads them.
pub const SESSION: Target = Target { name: "session", check, seeds, memory: 8 << 20 };

const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const OWN: Uuid = Uuid::from_u128(1 << 8);
const START_UNIX: u32 = 1_800_000_000;
const MOST_LINKS: usize = 4;
const MODES: [Mode; 3] = [Mode::Express, Mode::Recoverable, Mode::Transactional];
const CLASSES: [Class; 4] = [
    Class::ACK_REACH_QUEUE,
    Class::ORDER_ACK,
    Class::NACK_BAD_DST_Q,
    Class::NACK_REACH_QUEUE_TIMEOUT,
];

#[derive(Debug, Arbitrary)]
enum Event {
    Accept { peer: bool, window: u8 },
    Submit { lane: bool, mode: u8, count: u8, confirmed: bool, timeout: u8, lifetime: u8 },
    Withdraw { lane: bool, back: u8 },
    Settle(u8),
    Acknowledge { index: u8, class: u8 },
    Pressure(u8),
    Wait { tenths: u8, long: bool },
    Reachable(bool),
    On(u8, Incoming),
}

/// What happens on a connection. Numbers count back from the newest that would be right.
#[derive(Debug, Arbitrary)]
enum Incoming {
    Message { mode: u8, number: u8, place: [u8; 3], wrong_queue: bool, acks: bool, old: bool },
    SessionAck { read: u8, first_stored: u8, stored: u8, window: u8 },
    Confirmation { class: u8, back: u8 },
    TransactionAck { class: u8, back: u8, number: u8 },
    HalfAPacket,
    Cut,
}

#[derive(Debug)]
struct Program {
    pressure: Pressure,
    stores: bool,
    unsettled: Vec<ReceivedMessage>,
    admitted: BTreeSet<(Uuid, u32)>,
    positions: BTreeMap<Uuid, (u64, u32)>,
    /// The tickets whose senders still wait.
    waiting: BTreeSet<u64>,
    transmitted: BTreeSet<u64>,
    not_sent: BTreeSet<u64>,
}

impl Host for Program {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(peer)
    }

    fn find(&mut self, to: Option<&Address>, _: &UserMessage<'_>, _: &Origin) -> Found {
        match to.and_then(Address::folded_path) {
            Some(r"private$\plain") => Found::Queue { queue: 0, transactional: false },
            Some(r"private$\ordered") => Found::Queue { queue: 1, transactional: true },
            _ => Found::Discard(Discard::NoSuchQueue),
        }
    }

    fn pressure(&self, _: usize) -> Pressure {
        self.pressure
    }

    fn admit(&mut self, _: usize, message: ReceivedMessage, _: &Origin) -> Admitted {
        assert_ne!(self.pressure, Pressure::Full);
        let MessageId { source, number } = message.id();
        if let Some(header) = message.headers().transaction {
            let position = (header.sequence, header.number);
            assert!(self.positions.insert(source, position) < Some(position), "out of order");
        } else {
            assert!(self.admitted.insert((source, number)), "admitted twice");
        }
        if self.stores {
            return Admitted::Stored;
        }
        self.unsettled.push(message);
        Admitted::Unsettled
    }

    fn discarded(&mut self, _: ReceivedMessage, _: Discard, _: &Origin) {}

    fn outcome(&mut self, _: LaneId, Outcome { ticket, watched, failed }: Outcome) {
        assert_eq!(self.waiting.remove(&ticket), watched, "a send ends exactly once");
        match failed.map(|failed| failed.failure) {
            Some(SendFailure::NotSent(_)) => _ = self.not_sent.insert(ticket),
            Some(SendFailure::Unconfirmed(_)) => {}
            _ => assert!(self.transmitted.contains(&ticket), "an answer to what was never sent"),
        }
        assert!(!self.not_sent.contains(&ticket) || !self.transmitted.contains(&ticket));
    }
}

/// A connection, as its peer sees it.
#[derive(Default)]
struct Link {
    peer: Uuid,
    frames: Frames,
    paused: bool,
    /// Whether the stream has stopped inside a packet.
    stalled: bool,
    sent: u16,
    /// The application tag of each recoverable message sent. No two have the same.
    sent_recoverable: Vec<u32>,
    received: u16,
    received_recoverable: u16,
}

struct Session {
    endpoint: Endpoint<Program>,
    links: BTreeMap<usize, Link>,
    lanes: [(LaneId, Address); 2],
    reachable: bool,
    /// The sequence of the last transactional message that the endpoint sent.
    sequence: u64,
    tags: u32,
    start: Instant,
    elapsed: Duration,
}

fn check(input: &[u8]) {
    let input = &mut Unstructured::new(input);
    let mut session = Session::new(input.arbitrary().unwrap_or_default());
    while let (false, Ok(event)) = (input.is_empty(), input.arbitrary()) {
        session.handle(event);
        session.act();
    }
    session.endpoint.close();
    session.act();
    for (lane, _) in session.lanes.clone() {
        session.endpoint.withdraw(lane, u64::MAX, session.now().instant);
        let backlog = session.endpoint.backlog(lane);
        assert_eq!((backlog.messages, backlog.bytes), (0, 0));
    }
    assert!(session.endpoint.host.waiting.is_empty(), "a send never ended");
}

fn pick<T: Copy>(all: &[T], index: u8) -> T {
    all[usize::from(index) % all.len()]
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

impl Session {
    fn new(
        (window, slow, adopt_sequences, report_discards, stores): (u8, bool, bool, bool, bool),
    ) -> Self {
        let config = Config {
            guid: OWN,
            window: (1 + window % 8).into(),
            timing: if slow { AckTiming::Slow } else { AckTiming::Prompt },
            adopt_sequences,
            report_discards,
            most_connections: MOST_LINKS,
            ..Config::default()
        };
        let (unsettled, admitted, positions, waiting, transmitted, not_sent) = Default::default();
        let pressure = Pressure::None;
        let host = Program {
            pressure,
            stores,
            unsettled,
            admitted,
            positions,
            waiting,
            transmitted,
            not_sent,
        };
        let start = Instant::now();
        let mut endpoint = Endpoint::new(config, host, Time { instant: start, unix: START_UNIX });
        let lanes = ["a", "b"].map(|name| {
            let to = format!(r"DIRECT=TCP:{IP}\private$\{name}").parse().unwrap();
            (endpoint.open_lane(Server { host: IP.to_string(), port: 1801 }, &to), to)
        });
        let (links, sequence, elapsed) = Default::default();
        Self { endpoint, links, lanes, reachable: true, sequence, tags: 0, start, elapsed }
    }

    fn now(&self) -> Time {
        Time {
            instant: self.start + self.elapsed,
            unix: START_UNIX + self.elapsed.as_secs() as u32,
        }
    }

    fn handle(&mut self, event: Event) {
        let now = self.now();
        let seconds = |n: u8| (n % 2 == 1).then(|| Duration::from_secs((n / 2).into()));
        match event {
            Event::Accept { peer, window } => {
                if let Some(id) = self.endpoint.handle_accepted(IP, IP, now) {
                    let peer = Uuid::from_u128(1 + u128::from(peer));
                    self.open(id, peer, EstablishConnection::request(peer, Uuid::nil(), 0), window);
                }
            }
            Event::Submit { lane, mode, count, confirmed, timeout, lifetime } => {
                let (lane, to) = &self.lanes[usize::from(lane)];
                let confirm = if confirmed { Confirm::Queued } else { Confirm::Transferred };
                let deadline = seconds(timeout).map(|timeout| now.instant + timeout);
                let terms = Submission { confirm, at: now.instant, deadline };
                let mut message = Message::new("body");
                (message.mode, message.time_to_reach_queue) =
                    (pick(&MODES, mode), seconds(lifetime));
                let Ok(size) = Endpoint::<Program>::check(to, &message, confirm) else { return };
                for index in 0..=count % 3 {
                    let place = (index == 0, index == count % 3);
                    let ticket = self.endpoint.submit(*lane, message.clone(), size, place, &terms);
                    self.endpoint.host.waiting.insert(ticket);
                }
            }
            Event::Withdraw { lane, back } => {
                let last = self.endpoint.last_ticket().saturating_sub(back.into());
                self.endpoint.withdraw(self.lanes[usize::from(lane)].0, last, now.instant);
            }
            Event::Settle(index) => {
                if usize::from(index) < self.endpoint.host.unsettled.len() {
                    let message = self.endpoint.host.unsettled.remove(index.into());
                    self.endpoint.settle(&message);
                }
            }
            Event::Acknowledge { index, class } => {
                if let Some(message) = self.endpoint.host.unsettled.get(usize::from(index)).cloned()
                {
                    let class = pick(&[Class::ACK_RECEIVE, Class::NACK_Q_PURGED], class);
                    self.endpoint.acknowledge(&message, IP, class, now);
                }
            }
            Event::Pressure(level) => {
                self.endpoint.host.pressure =
                    pick(&[Pressure::None, Pressure::High, Pressure::Full], level);
                self.endpoint.relieve();
            }
            Event::Wait { tenths, long } => {
                self.wait(Duration::from_millis(u64::from(tenths) * if long { 2000 } else { 100 }));
            }
            Event::Reachable(reachable) => self.reachable = reachable,
            Event::On(index, incoming) => {
                let mut ids = self.links.keys().cycle();
                if let Some(&id) = ids.nth(usize::from(index) % MOST_LINKS) {
                    self.receive(ConnectionId(id), incoming);
                }
            }
        }
    }

    fn open(&mut self, id: ConnectionId, peer: Uuid, establish: EstablishConnection, window: u8) {
        let (recoverable_ack_timeout, ack_timeout, window) = (500, 20_000, window.into());
        let parameters =
            ConnectionParameters { recoverable_ack_timeout, ack_timeout, window, refused: false };
        self.links.insert(id.0, Link { peer, ..Link::default() });
        let packets = [Packet::Establish(establish), Packet::Parameters(parameters)];
        self.feed(id, &packets.map(|packet| encode(&packet)).concat());
    }

    fn receive(&mut self, id: ConnectionId, incoming: Incoming) {
        let now = self.now();
        let about =
            |back: u8| self.endpoint.id_of(self.endpoint.last_ticket().wrapping_sub(back.into()));
        let link = self.links.get_mut(&id.0).unwrap();
        let (queue, body);
        let admin = utf16(&format!(r"TCP:{IP}\private$\admin"));
        let mut packet =
            UserMessage { source: link.peer, sent_time: now.unix, ..Default::default() };
        match incoming {
            Incoming::Cut => return self.close(id),
            _ if link.stalled || link.paused => return,
            Incoming::HalfAPacket => {
                link.stalled = true;
                return self.feed(id, &encode(&Packet::User(packet))[..40]);
            }
            Incoming::SessionAck { read, first_stored, stored, window } => {
                let header = SessionHeader {
                    read: link.received.wrapping_sub(read.into()),
                    first_stored: link.received_recoverable.wrapping_sub(first_stored.into()),
                    stored: stored.into(),
                    window: window.into(),
                    ..SessionHeader::default()
                };
                return self.feed(id, &encode(&Packet::SessionAck(header)));
            }
            Incoming::Message { mode, number, place, wrong_queue, acks, old } => {
                let [sequence, position, previous] = place.map(|n| u32::from(n % 8));
                let header = TransactionHeader {
                    sequence: sequence.into(),
                    number: position,
                    previous,
                    final_ack: acks,
                    ..Default::default()
                };
                let mode = pick(&MODES, mode);
                packet.transaction = (mode == Mode::Transactional).then_some(header);
                (packet.number, packet.recoverable) = (number.into(), mode != Mode::Express);
                // A sender that gives two kinds of message one id confuses only itself.
                packet.number += if mode == Mode::Transactional { 256 } else { 0 };
                packet.time_to_reach_queue = 5;
                packet.sent_time -= if old { 10 } else { 0 };
                if acks {
                    packet.admin = QueueRef::Direct(&admin);
                    packet.properties.acks = Acks::from_bits(0x0F);
                }
                queue =
                    if packet.transaction.is_some() != wrong_queue { "ordered" } else { "plain" };
            }
            Incoming::Confirmation { class, back } => {
                packet.properties.class = pick(&CLASSES, class);
                packet.properties.correlation_id = about(back).to_bytes();
                queue = "msmq-confirmations";
            }
            Incoming::TransactionAck { class, back, number } => {
                let (class, sequence, number) =
                    (pick(&CLASSES, class), self.sequence, number.into());
                body =
                    TransactionAck { class, sequence, number, previous: 0, message: about(back) }
                        .to_body();
                (packet.properties.class, packet.properties.body) = (class, &body);
                queue = "order_queue$";
            }
        }
        let name = utf16(&format!(r"TCP:{IP}\private$\{queue}"));
        packet.destination = QueueRef::Direct(&name);
        link.sent += 1;
        if packet.recoverable {
            self.tags += 1;
            packet.properties.application_tag = self.tags;
            link.sent_recoverable.push(self.tags);
        }
        self.feed(id, &encode(&Packet::User(packet)));
    }

    fn feed(&mut self, id: ConnectionId, bytes: &[u8]) {
        let (now, frames) = (self.now(), &mut self.links.get_mut(&id.0).unwrap().frames);
        frames.buffer().extend_from_slice(bytes);
        self.endpoint.handle_input(id, frames, now);
        self.transmit(id);
    }

    /// Takes the connection's output, and checks that it says nothing untrue.
    fn transmit(&mut self, id: ConnectionId) {
        let mut output = Output::default();
        let flow = self.endpoint.poll_transmit(id, &mut output, self.now());
        let (link, host) = (self.links.get_mut(&id.0).unwrap(), &mut self.endpoint.host);
        let bytes = output.copy_to_bytes(output.remaining());
        let (frames, _) = split(&bytes);
        assert_eq!(frames.iter().map(|frame| frame.len()).sum::<usize>(), bytes.len());
        for frame in frames {
            match Packet::decode(frame).unwrap() {
                Packet::User(packet) => {
                    link.received = link.received.wrapping_add(1);
                    link.received_recoverable =
                        link.received_recoverable.wrapping_add(packet.recoverable.into());
                    if packet.properties.class == Class::NORMAL {
                        assert!(!host.not_sent.contains(&packet.number.into()));
                        host.transmitted.insert(packet.number.into());
                        self.sequence = packet.transaction.map_or(self.sequence, |h| h.sequence);
                    }
                }
                Packet::SessionAck(header) => {
                    assert!(header.read <= link.sent && header.sent == link.received);
                    for bit in (0..32).filter(|bit| header.stored >> bit & 1 != 0) {
                        let stored =
                            link.sent_recoverable[usize::from(header.first_stored) + bit - 1];
                        let is_it = |held: &ReceivedMessage| held.application_tag() == stored;
                        assert!(!host.unsettled.iter().any(is_it), "reported stored too early");
                    }
                }
                _ => {}
            }
        }
        link.paused = flow == Flow::Pause;
        if flow == Flow::Close {
            self.close(id);
        }
    }

    fn close(&mut self, id: ConnectionId) {
        self.links.remove(&id.0);
        self.endpoint.handle_closed(id, Some(ConnectionError::ClosedByPeer), self.now());
    }

    fn act(&mut self) {
        let now = self.now();
        for _ in 0..10_000 {
            match self.endpoint.poll_action() {
                None => return,
                Some(Action::Dial(lane, _)) if self.reachable => {
                    let (id, peer) =
                        (self.endpoint.handle_dialled(lane, IP, IP, now), Uuid::from_u128(1));
                    self.open(
                        id,
                        peer,
                        EstablishConnection::request(OWN, Uuid::nil(), 0).response(peer),
                        64,
                    );
                }
                Some(Action::Dial(lane, _)) => {
                    self.endpoint.handle_dial_failed(lane, ConnectionError::Refused, now);
                }
                Some(Action::Poll(id)) => match self.links.get(&id.0) {
                    Some(Link { paused: true, .. }) => self.feed(id, &[]),
                    Some(_) => self.transmit(id),
                    None => {}
                },
                Some(Action::Timer) => {}
            }
        }
        panic!("the endpoint never comes to rest");
    }

    fn wait(&mut self, time: Duration) {
        let end = self.elapsed + time;
        for _ in 0..10_000 {
            let next = self.endpoint.poll_timeout().map(|next| next - self.start);
            let next = next.filter(|next| *next <= end);
            self.elapsed = self.elapsed.max(next.unwrap_or(end));
            if next.is_none() {
                return;
            }
            self.endpoint.handle_timeout(self.now());
            self.act();
        }
        panic!("a timer fires without end");
    }
}

/// Any bytes are valid, and small numbers make the most sense.
fn seeds() -> Vec<Vec<u8>> {
    let hash = |n: u64| {
        (n.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23).wrapping_mul(n | 1) >> 24) as u8
    };
    let byte = |n: u64| if hash(n + 7777) < 128 { hash(n) % 3 } else { hash(n) };
    (0..32).map(|seed| (0..600).map(|at| byte(600 * seed + at)).collect()).collect()
}
