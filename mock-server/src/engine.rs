//! The queues and what is in them (MS-MQDMPR 3.1.1). It knows no protocol, socket or clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;

use foldhash::HashMap;
use msmq_proto::mqqb::Discard;
use msmq_proto::{
    Address, AddressKind, Class, Mode, QueuePath, ReceivedMessage, Suffix, SystemQueue,
};
use uuid::Uuid;

use crate::Queue;

/// Never reused, so that a stale one finds nothing.
pub(crate) type QueueId = usize;

/// A message's place in its queue: its priority, inverted, above a number that is unique on the
/// server. So higher priorities come first, and equal ones in order of arrival.
pub(crate) type Place = u64;
const PRIORITY_SHIFT: u32 = 56;

#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub(crate) message: ReceivedMessage,
    /// Where its sender was seen; `None` if it was sent on this server.
    pub(crate) peer: Option<IpAddr>,
    pub(crate) over_http: bool,
    /// Set on a held message when its queue is purged: it goes when it is released.
    purged: bool,
    /// [`Engine::aged`] when it arrived.
    born: u32,
}

impl Stored {
    pub(crate) fn new(message: ReceivedMessage, peer: Option<IpAddr>) -> Self {
        Self { message, peer, over_http: false, purged: false, born: 0 }
    }

    /// The last second in which it may be received, counting those that a test has skipped.
    fn expires(&self) -> Option<u32> {
        self.message.expires().map(|time| time.saturating_add(self.born))
    }
}

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) path: QueuePath,
    pub(crate) suffix: Option<Suffix>,
    pub(crate) settings: Queue,
    /// A public queue's GUID.
    pub(crate) guid: Uuid,
    /// The queue of which it is the journal or a subqueue.
    pub(crate) parent: Option<QueueId>,
    pub(crate) ready: BTreeMap<Place, Stored>,
    /// The messages that a receiver has, and has given no verdict on.
    pub(crate) held: HashMap<Place, Stored>,
    pub(crate) bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Engine {
    pub(crate) guid: Uuid,
    /// The limit on the bytes in all queues.
    quota: usize,
    pub(crate) bytes: usize,
    /// The seconds that a test has skipped. They age the messages that were there, and no others.
    pub(crate) aged: u32,
    queues: HashMap<QueueId, Contents>,
    by_path: HashMap<String, QueueId>,
    last_queue: QueueId,
    last_message: u64,
    expiries: BTreeSet<(u32, QueueId, Place)>,
    /// Messages that have left their queues and asked to be acknowledged, each with the class.
    pub(crate) departures: VecDeque<(Stored, Class)>,
    /// Whether anything has entered or left a queue since this was cleared.
    pub(crate) changed: bool,
}

impl Engine {
    pub(crate) fn new(guid: Uuid, quota: usize) -> Self {
        // Private queues are numbered by their ids, and the lowest numbers are the system's own.
        let mut engine = Self { guid, quota, last_queue: 16, ..Self::default() };
        for queue in
            [SystemQueue::Journal, SystemQueue::DeadLetter, SystemQueue::TransactionalDeadLetter]
        {
            let transactional = queue == SystemQueue::TransactionalDeadLetter;
            engine.insert(
                QueuePath::System(queue),
                None,
                Queue { transactional, ..Queue::default() },
            );
        }
        engine
    }

    fn key(path: &QueuePath, suffix: Option<&Suffix>) -> String {
        match suffix {
            None => path.to_string(),
            Some(Suffix::Journal) => format!("{path};journal"),
            Some(Suffix::Subqueue(name)) => format!("{path};{name}"),
        }
        .to_lowercase()
    }

    fn insert(
        &mut self,
        path: QueuePath,
        part: Option<(QueueId, Suffix)>,
        settings: Queue,
    ) -> QueueId {
        let (parent, suffix) = part.unzip();
        self.last_queue += 1;
        self.by_path.insert(Self::key(&path, suffix.as_ref()), self.last_queue);
        let (guid, ready, held) = (Uuid::new_v4(), BTreeMap::new(), HashMap::default());
        let contents = Contents { path, suffix, settings, guid, parent, ready, held, bytes: 0 };
        self.queues.insert(self.last_queue, contents);
        self.last_queue
    }

    /// `None` if there is one of that name.
    pub(crate) fn create(&mut self, path: QueuePath, settings: Queue) -> Option<QueueId> {
        if self.by_path.contains_key(&Self::key(&path, None)) {
            return None;
        }
        let queue = self.insert(path, None, settings);
        self.part(queue, &Suffix::Journal);
        Some(queue)
    }

    pub(crate) fn delete(&mut self, queue: QueueId) {
        for id in self.parts(queue).collect::<Vec<_>>().into_iter().chain([queue]) {
            if let Some(contents) = self.queues.get_mut(&id) {
                contents.ready.extend(contents.held.drain());
            }
            self.clear(id, Class::NACK_Q_DELETED);
            self.forget(id);
        }
        self.changed = true;
    }

    /// A subqueue lasts while it is open or holds a message.
    pub(crate) fn forget_if_empty_subqueue(&mut self, queue: QueueId) {
        let is_due = |c: &Contents| matches!(c.suffix, Some(Suffix::Subqueue(_))) && c.len() == 0;
        if self.get(queue).is_some_and(is_due) {
            self.forget(queue);
        }
    }

    fn forget(&mut self, queue: QueueId) {
        if let Some(contents) = self.queues.remove(&queue) {
            self.by_path.remove(&Self::key(&contents.path, contents.suffix.as_ref()));
        }
    }

    /// Every queue but journals and subqueues.
    pub(crate) fn ordinary(&self) -> impl Iterator<Item = (QueueId, &Contents)> {
        self.queues.iter().filter(|(_, c)| c.parent.is_none()).map(|(id, contents)| (*id, contents))
    }

    /// The `PUBLIC=` or `PRIVATE=` name of a queue that has one.
    pub(crate) fn format_name(&self, queue: QueueId) -> Option<Address> {
        let contents = self.get(queue).filter(|contents| contents.parent.is_none())?;
        match contents.path {
            QueuePath::Public(_) => Some(Address::public(contents.guid)),
            QueuePath::Private(_) => Some(Address::private(self.guid, queue as u32)),
            QueuePath::System(_) => None,
        }
    }

    pub(crate) fn get(&self, queue: QueueId) -> Option<&Contents> {
        self.queues.get(&queue)
    }

    pub(crate) fn settings_mut(&mut self, queue: QueueId) -> Option<&mut Queue> {
        self.queues.get_mut(&queue).map(|contents| &mut contents.settings)
    }

    /// A queue's journal and subqueues.
    pub(crate) fn parts(&self, queue: QueueId) -> impl Iterator<Item = QueueId> {
        self.queues.iter().filter(move |(_, part)| part.parent == Some(queue)).map(|(id, _)| *id)
    }

    /// A queue's journal or subqueue, which comes to be when it is first named.
    fn part(&mut self, queue: QueueId, suffix: &Suffix) -> Option<QueueId> {
        let parent = self.queues.get(&queue)?;
        if let Some(part) = self.by_path.get(&Self::key(&parent.path, Some(suffix))) {
            return Some(*part);
        }
        let mut settings = Queue { quota: None, ..parent.settings.clone() };
        settings.journal &= *suffix != Suffix::Journal;
        Some(self.insert(parent.path.clone(), Some((queue, suffix.clone())), settings))
    }

    /// The queue that `address` names. The computer in a direct name is the caller's to check.
    #[inline]
    pub(crate) fn find(&mut self, address: &Address) -> Option<QueueId> {
        let by_path = |path: &QueuePath| self.by_path.get(&Self::key(path, None)).copied();
        let ordinary = |wanted: &dyn Fn(QueueId, &Contents) -> bool| {
            self.ordinary().find(|(id, contents)| wanted(*id, contents)).map(|(id, _)| id)
        };
        let queue = match address.kind() {
            AddressKind::Direct { suffix: None, .. } => {
                self.by_path.get(address.folded_path()?).copied()
            }
            AddressKind::Direct { queue, .. } => by_path(queue),
            AddressKind::Public { guid, .. } => {
                ordinary(&|_, c| c.guid == *guid && matches!(c.path, QueuePath::Public(_)))
            }
            AddressKind::Private { machine, number, .. } if *machine == self.guid => {
                ordinary(&|id, c| id == *number as usize && matches!(c.path, QueuePath::Private(_)))
            }
            AddressKind::Machine { machine, queue } if *machine == self.guid => {
                by_path(&QueuePath::System(*queue))
            }
            _ => None,
        }?;
        address.suffix().map_or(Some(queue), |suffix| self.part(queue, suffix))
    }

    /// Whether the server's own quota allows `size` more bytes.
    #[inline]
    pub(crate) fn has_room(&self, size: usize) -> bool {
        self.bytes + size <= self.quota
    }

    /// Puts a message in a queue, unless that or the server is over its quota.
    pub(crate) fn push(&mut self, queue: QueueId, stored: Stored) -> Result<(), (Stored, Discard)> {
        match self.queues.get(&queue).map(|contents| (contents.bytes, contents.settings.quota)) {
            None => return Err((stored, Discard::NoSuchQueue)),
            Some((bytes, Some(quota))) if bytes + stored.message.size() > quota => {
                return Err((stored, Discard::QueueQuota));
            }
            Some(_) if !self.has_room(stored.message.size()) => {
                return Err((stored, Discard::QueueQuota));
            }
            Some(_) => {}
        }
        self.append(queue, Stored { born: self.aged, ..stored });
        Ok(())
    }

    fn append(&mut self, queue: QueueId, stored: Stored) {
        self.last_message += 1;
        let place = u64::from(7 - stored.message.priority()) << PRIORITY_SHIFT | self.last_message;
        self.place(queue, place, stored);
    }

    fn place(&mut self, queue: QueueId, place: Place, stored: Stored) {
        let Some(contents) = self.queues.get_mut(&queue) else { return };
        if let Some(time) = stored.expires().filter(|_| !contents.is_archive()) {
            self.expiries.insert((time, queue, place));
        }
        contents.bytes += stored.message.size();
        self.bytes += stored.message.size();
        contents.ready.insert(place, stored);
        self.changed = true;
    }

    fn extract(&mut self, queue: QueueId, place: Place, held: bool) -> Option<Stored> {
        let contents = self.queues.get_mut(&queue)?;
        let stored =
            if held { contents.held.remove(&place) } else { contents.ready.remove(&place) }?;
        if let Some(time) = stored.expires() {
            self.expiries.remove(&(time, queue, place));
        }
        contents.bytes -= stored.message.size();
        self.bytes -= stored.message.size();
        self.changed = true;
        Some(stored)
    }

    /// Takes a message out for good. `why` is [`Class::ACK_RECEIVE`] if an application got it.
    pub(crate) fn remove(
        &mut self,
        queue: QueueId,
        place: Place,
        why: Class,
    ) -> Option<ReceivedMessage> {
        let stored = self.extract(queue, place, false)?;
        self.depart(queue, stored, why)
    }

    /// Hides a message from other readers.
    pub(crate) fn hold(&mut self, queue: QueueId, place: Place) {
        if let Some(contents) = self.queues.get_mut(&queue) {
            contents.held.extend(contents.ready.remove_entry(&place));
            self.changed = true;
        }
    }

    /// Removes a held message as received. False if it is gone.
    pub(crate) fn consume(&mut self, queue: QueueId, place: Place) -> bool {
        let stored = self.extract(queue, place, true);
        stored.and_then(|stored| self.depart(queue, stored, Class::ACK_RECEIVE)).is_some()
    }

    /// Returns a held message to its place. False if it is gone.
    pub(crate) fn release(&mut self, queue: QueueId, place: Place) -> bool {
        match self.extract(queue, place, true) {
            Some(stored) if stored.purged => drop(self.depart(queue, stored, Class::NACK_Q_PURGED)),
            Some(stored) => self.place(queue, place, stored),
            None => return false,
        }
        true
    }

    /// False if the message is held or gone.
    pub(crate) fn move_message(&mut self, from: QueueId, place: Place, to: QueueId) -> bool {
        self.extract(from, place, false).map(|stored| self.append(to, stored)).is_some()
    }

    fn depart(&mut self, queue: QueueId, stored: Stored, why: Class) -> Option<ReceivedMessage> {
        let contents = self.queues.get(&queue)?;
        if contents.is_archive() {
            return Some(stored.message);
        }
        if why == Class::ACK_RECEIVE && contents.settings.journal {
            let journal = self.part(contents.parent.unwrap_or(queue), &Suffix::Journal)?;
            self.append(journal, stored.clone());
        }
        // A transactional message's dead letter is kept by its sender, once told by a FinalAck.
        let kept_here = match stored.message.mode() {
            Mode::Transactional => why.is_negative() && stored.peer.is_none(),
            _ => why == Class::NACK_RECEIVE_TIMEOUT,
        };
        if kept_here {
            self.dead_letter(&stored, why);
        }
        if stored.message.wants_to_hear_of_removal() {
            self.departures.push_back((stored.clone(), why));
        }
        Some(stored.message)
    }

    /// Removes every message, and returns how many there were. Held ones go when they are released.
    pub(crate) fn clear(&mut self, queue: QueueId, why: Class) -> usize {
        let held = self.queues.get_mut(&queue).into_iter().flat_map(|c| c.held.values_mut());
        held.for_each(|stored| stored.purged = true);
        let places: Vec<Place> =
            self.get(queue).iter().flat_map(|c| c.ready.keys().copied()).collect();
        places.into_iter().filter_map(|place| self.remove(queue, place, why)).count()
    }

    /// Drops every express message that is not held, without a trace. Returns how many.
    pub(crate) fn lose_express(&mut self) -> usize {
        let all = self.queues.iter().flat_map(|(id, c)| c.ready.iter().map(move |m| (*id, m)));
        let express = all.filter(|(_, (_, stored))| stored.message.mode() == Mode::Express);
        let places: Vec<_> = express.map(|(queue, (place, _))| (queue, *place)).collect();
        places.into_iter().filter_map(|(queue, place)| self.extract(queue, place, false)).count()
    }

    /// Keeps an undelivered message, if it asked for that, with the reason as its class.
    pub(crate) fn dead_letter(&mut self, stored: &Stored, why: Class) {
        let mut headers = stored.message.headers();
        if headers.dead_letter {
            headers.properties.class = why;
            let queue = match headers.mode() {
                Mode::Transactional => SystemQueue::TransactionalDeadLetter,
                _ => SystemQueue::DeadLetter,
            };
            let message = ReceivedMessage::from_headers(&headers, stored.message.arrived_unix());
            self.archive(queue, Stored::new(message, stored.peer));
        }
    }

    pub(crate) fn archive(&mut self, queue: SystemQueue, stored: Stored) {
        if let Some(queue) = self.by_path.get(&Self::key(&QueuePath::System(queue), None)) {
            self.append(*queue, stored);
        }
    }

    pub(crate) fn may_expire(&self) -> bool {
        !self.expiries.is_empty()
    }

    /// Removes the messages whose time to be received is over at the Unix time `now`.
    pub(crate) fn expire(&mut self, now: u32) {
        let now = now.saturating_add(self.aged);
        while let Some(&(_, queue, place)) = self.expiries.first().filter(|first| first.0 < now) {
            self.expiries.pop_first();
            self.remove(queue, place, Class::NACK_RECEIVE_TIMEOUT);
        }
    }
}

impl Contents {
    pub(crate) fn len(&self) -> usize {
        self.ready.len() + self.held.len()
    }

    pub(crate) fn get(&self, place: Place) -> Option<&Stored> {
        self.ready.get(&place).or_else(|| self.held.get(&place))
    }

    pub(crate) fn messages(&self) -> Vec<ReceivedMessage> {
        let mut all: Vec<_> = self.ready.iter().chain(&self.held).collect();
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, stored)| stored.message.clone()).collect()
    }

    /// Journals and dead-letter queues hold records, which neither expire nor are acknowledged.
    fn is_archive(&self) -> bool {
        self.suffix == Some(Suffix::Journal) || matches!(self.path, QueuePath::System(_))
    }
}
