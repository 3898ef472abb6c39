//! The binary protocol's adapter on the engine: what Windows does with a message that it has read,
//! and with the acknowledgments that follow.

use std::collections::VecDeque;
use std::fmt;
use std::net::IpAddr;

use msmq_proto::mqqb::packet::{AddressCache, UserMessage};
use msmq_proto::mqqb::{Admitted, Discard, Found, Host, LaneId, Origin, Outcome};
use msmq_proto::{Address, AddressKind, Class, Computer, ReceivedMessage};

use crate::engine::Stored;
use crate::manager::Manager;

/// A message that the mock read and put in no queue. Windows would say nothing of most of these.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Discarded {
    /// The message.
    pub message: ReceivedMessage,
    /// Why.
    pub reason: Discard,
}

impl fmt::Display for Discarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let to = self.message.destination().map(|to| to.to_string()).unwrap_or_default();
        write!(f, "{:?} to {to:?}: {}", self.message, self.reason)
    }
}

/// The newest records, within a count and a size.
#[derive(Debug)]
pub(crate) struct Recent<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    /// How many there have been, the forgotten ones included.
    pub(crate) total: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0, total: 0 }
    }
}

impl<T> Recent<T> {
    const MOST: usize = 10_000;
    const MOST_BYTES: usize = 64 * 1024 * 1024;

    pub(crate) fn push(&mut self, item: T, size: usize) {
        self.items.push_back((item, size));
        self.bytes += size;
        self.total += 1;
        while self.items.len() > Self::MOST || self.bytes > Self::MOST_BYTES {
            self.bytes -= self.items.pop_front().map_or(0, |(_, size)| size);
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.items.iter().map(|(item, _)| item)
    }
}

/// How the mock plays the binary protocol.
#[derive(Debug, Clone, Default)]
pub(crate) struct Behaviour {
    /// The address at which every client is seen.
    pub(crate) nat: Option<IpAddr>,
    pub(crate) dial_back: bool,
    pub(crate) insecure_nacks: bool,
    pub(crate) silent_final_acks: bool,
}

#[derive(Debug)]
pub(crate) struct Binary {
    pub(crate) behaviour: Behaviour,
    pub(crate) own_ip: IpAddr,
    pub(crate) discards: Recent<Discarded>,
    pub(crate) ack_destinations: AddressCache,
}

impl Host for Manager {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(self.binary.behaviour.nat.unwrap_or(peer))
    }

    fn find(&mut self, to: Option<&Address>, packet: &UserMessage<'_>, origin: &Origin) -> Found {
        let Some(to) = to.filter(|to| !to.is_read_only()) else {
            return Found::Discard(Discard::NoSuchQueue);
        };
        if !self.is_here(to, origin.local) {
            return Found::Discard(Discard::WrongServerName);
        }
        let found = self.engine.find(to).and_then(|id| Some((id, &self.engine.get(id)?.settings)));
        let Some((queue, settings)) = found else { return Found::Discard(Discard::NoSuchQueue) };
        if let Some(allowed) = &settings.senders
            && !packet.sender_sid().is_some_and(|sid| allowed.contains(&sid))
        {
            return Found::Discard(Discard::AccessDenied);
        }
        if self.engine.quota.is_some_and(|quota| self.engine.bytes + packet.size() > quota) {
            return Found::NoRoom;
        }
        Found::Queue { queue, transactional: settings.transactional }
    }

    fn admit(&mut self, queue: usize, message: ReceivedMessage, origin: &Origin) -> Admitted {
        let Err((stored, why)) = self.engine.push(queue, Stored::new(message, Some(origin.peer)))
        else {
            return Admitted::Stored;
        };
        // MS-MQQB 3.1.5.8.8
        if stored.message.transaction().is_none() {
            self.engine.dead_letter(&stored, Class::NACK_Q_EXCEED_QUOTA);
        }
        Admitted::Discard(stored.message, why)
    }

    fn discarded(&mut self, message: ReceivedMessage, reason: Discard, _origin: &Origin) {
        let discarded = Discarded { message, reason };
        tracing::info!("discarded {discarded}");
        let size = discarded.message.size();
        self.binary.discards.push(discarded, size);
        self.engine.changed = true;
    }

    fn intercept(&mut self, ack: &UserMessage<'_>, _sender: uuid::Uuid, peer: IpAddr) -> bool {
        let behaviour = &self.binary.behaviour;
        // These would tell a stranger which queues exist (MS-MQQB 3.1.7.15, note 28).
        let telling =
            matches!(ack.properties.class, Class::NACK_BAD_DST_Q | Class::NACK_ACCESS_DENIED);
        let silenced = match ack.is_transaction_ack() {
            true => behaviour.silent_final_acks,
            false => !behaviour.insecure_nacks,
        };
        if telling && silenced {
            return true;
        }
        let Some(to) = self.binary.ack_destinations.destination(ack).cloned() else { return true };
        let message = || ReceivedMessage::from_headers(ack, ack.sent_time);
        // On loopback, the client and the mock share an address: the queue tells them apart.
        let local = self.is_here(&to, self.binary.own_ip).then(|| self.engine.find(&to)).flatten();
        if let Some(queue) = local {
            // An acknowledgment that its queue has no room for is lost, as any message is.
            let _lost = self.engine.push(queue, Stored::new(message(), None));
            return true;
        }
        let to_sender = match to.kind() {
            AddressKind::Direct { computer: Computer::Tcp(ip), .. } => {
                *ip == peer && !behaviour.dial_back
            }
            AddressKind::Private { .. } => true,
            _ => false,
        };
        if !to_sender {
            self.outgoing.acks.push_back(message());
        }
        !to_sender
    }

    fn outcome(&mut self, _lane: LaneId, outcome: Outcome) {
        self.outgoing.outcomes.push(outcome);
    }

    fn released(&mut self, _lane: LaneId) {
        self.engine.changed = true;
    }
}
