//! The faults that act on messages and their acknowledgments.

use std::net::IpAddr;

use msmq_proto::mqqb::packet::UserMessage;
use msmq_proto::mqqb::{Admitted, Endpoint};
use msmq_proto::{Class, Mode, ReceivedMessage};
use msmq_transport::mqqb::Clock;
use uuid::Uuid;

use super::{Ack, Fault};
use crate::engine::{QueueId, Stored};
use crate::manager::Manager;
use crate::recent::Recent;

#[derive(Debug, Default)]
pub(crate) struct MessageFaults {
    /// Every fault since the last healing, used up or not.
    pub(crate) injected: Vec<Fault>,
    pub(crate) duplicates: usize,
    /// Messages that have not been reported stored.
    unreported: Recent<ReceivedMessage>,
    withheld: Recent<Kept>,
    /// Second copies to send, and whether one is being sent.
    repeats: Vec<Kept>,
    repeating: bool,
}

/// An acknowledgment, whom it is for, and where that was seen.
type Kept = (ReceivedMessage, Uuid, IpAddr);

impl MessageFaults {
    #[inline]
    pub(crate) fn any(&self) -> bool {
        !self.injected.is_empty()
    }

    #[inline]
    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.injected.contains(&fault)
    }

    #[inline]
    pub(crate) fn dials_back(&self, ack: &UserMessage<'_>) -> bool {
        self.any() && self.has(Fault::DialBack(kind(ack)))
    }

    /// Whether a fault keeps `ack` from going now.
    #[cold]
    pub(crate) fn stops(&mut self, ack: &UserMessage<'_>, sender: Uuid, peer: IpAddr) -> bool {
        let (kind, kept) =
            (kind(ack), || (ReceivedMessage::from_headers(ack, ack.sent_time), sender, peer));
        if self.has(Fault::Lose(kind)) {
            return true;
        }
        if self.has(Fault::Withhold(kind)) {
            self.withheld.push(kept(), ack.size());
            return true;
        }
        if self.has(Fault::Repeat(kind)) && !self.repeating {
            self.repeats.push(kept());
        }
        false
    }

    pub(crate) fn lose_express(&mut self) {
        self.withheld.retain(|(ack, ..)| ack.mode() != Mode::Express);
    }

    #[inline]
    pub(crate) fn send_repeats(endpoint: &mut Endpoint<Manager>, clock: &Clock) {
        if !endpoint.host.faults.repeats.is_empty() {
            endpoint.host.faults.repeating = true;
            for (ack, sender, peer) in std::mem::take(&mut endpoint.host.faults.repeats) {
                endpoint.reply(&ack, sender, peer, clock.now());
            }
            endpoint.host.faults.repeating = false;
        }
    }

    /// Clears the faults, and sends what they held back.
    pub(crate) fn heal(endpoint: &mut Endpoint<Manager>, clock: &Clock) {
        let Self { unreported, withheld, .. } = std::mem::take(&mut endpoint.host.faults);
        unreported.iter().for_each(|message| endpoint.settle(message));
        withheld.iter().for_each(|(ack, to, peer)| endpoint.reply(ack, *to, *peer, clock.now()));
        endpoint.relieve();
    }
}

fn kind(ack: &UserMessage<'_>) -> Ack {
    match (ack.is_transaction_ack(), ack.properties.class) {
        (false, _) => Ack::Admin,
        (true, Class::ORDER_ACK) => Ack::Order,
        (true, _) => Ack::Final,
    }
}

impl Manager {
    /// Puts a message that has just entered `queue` there again, if that has been asked for.
    pub(crate) fn duplicate(&mut self, queue: QueueId, stored: &Stored) {
        if let Some(left) = self.faults.duplicates.checked_sub(1) {
            self.faults.duplicates = left;
            let _over_quota = self.engine.push(queue, stored.clone());
        }
    }

    /// What the sender of a message that has just entered `queue` is to hear.
    #[cold]
    pub(crate) fn admitted_under_faults(&mut self, queue: QueueId, stored: Stored) -> Admitted {
        self.duplicate(queue, &stored);
        let (faults, size) = (&mut self.faults, stored.message.size());
        let withheld = faults.has(Fault::WithholdStored) || faults.has(Fault::WithholdSessionAcks);
        // Past the limit, a sender's earlier messages still hold back the report of its later ones.
        if withheld && stored.message.mode() != Mode::Express && faults.unreported.has_room(size) {
            faults.unreported.push(stored.message, size);
            return Admitted::Unsettled;
        }
        Admitted::Stored
    }
}
