//! The binary protocol's adapter on the engine: what Windows does with a message that it has read,
//! and with the acknowledgments that follow.

use std::fmt;
use std::net::IpAddr;

use msmq_proto::mqqb::packet::{AddressCache, UserMessage};
use msmq_proto::mqqb::{Admitted, Discard, Found, Host, LaneId, Origin, Outcome, Pressure};
use msmq_proto::{Address, AddressKind, Class, Computer, ReceivedMessage};
use uuid::Uuid;

use crate::Fault;
use crate::engine::Stored;
use crate::manager::Manager;
use crate::recent::Recent;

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
        if !self.engine.has_room(packet.size()) {
            return Found::NoRoom;
        }
        Found::Queue { queue, transactional: settings.transactional }
    }

    #[inline]
    fn pressure(&self, _queue: usize) -> Pressure {
        if self.faults.has(Fault::WithholdSessionAcks) { Pressure::High } else { Pressure::None }
    }

    fn admit(&mut self, queue: usize, message: ReceivedMessage, origin: &Origin) -> Admitted {
        let stored = Stored::new(message, Some(origin.peer));
        let for_faults = self.faults.any().then(|| stored.clone());
        let Err((stored, why)) = self.engine.push(queue, stored) else {
            return for_faults.map_or(Admitted::Stored, |s| self.admitted_under_faults(queue, s));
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

    fn intercept(&mut self, ack: &UserMessage<'_>, sender: Uuid, peer: IpAddr) -> bool {
        let behaviour = &self.binary.behaviour;
        // These would tell a stranger which queues exist (MS-MQQB 3.1.7.15, note 28).
        let telling =
            matches!(ack.properties.class, Class::NACK_BAD_DST_Q | Class::NACK_ACCESS_DENIED);
        let silenced = match ack.is_transaction_ack() {
            true => behaviour.silent_final_acks,
            false => !behaviour.insecure_nacks,
        };
        if telling && silenced || self.faults.any() && self.faults.stops(ack, sender, peer) {
            return true;
        }
        let Some(to) = self.binary.ack_destinations.destination(ack).cloned() else { return true };
        let message = || ReceivedMessage::from_headers(ack, ack.sent_time);
        // On loopback, the client and the mock share an address: the queue tells them apart.
        let here = !to.is_read_only() && self.is_here(&to, self.binary.own_ip);
        let local = here.then(|| self.engine.find(&to)).flatten();
        if let Some(queue) = local {
            // An acknowledgment that its queue has no room for is lost, as any message is.
            let _lost = self.engine.push(queue, Stored::new(message(), None));
            return true;
        }
        let to_sender = match to.kind() {
            AddressKind::Direct { computer: Computer::Tcp(ip), .. } => {
                *ip == peer && !behaviour.dial_back && !self.faults.dials_back(ack)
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
