//! Outgoing queues: what the mock sends on connections of its own, along its user's routes.

use std::collections::VecDeque;
use std::net::SocketAddr;

use foldhash::HashMap;
use msmq_proto::mqqb::{
    Confirm, Discard, Endpoint, LaneId, Outcome, SendFailure, Server, Submission,
};
use msmq_proto::{
    Address, AddressKind, Class, Message, MessageId, Mode, ReceivedMessage, SystemQueue,
};
use msmq_transport::mqqb::Clock;

use crate::engine::Stored;
use crate::manager::Manager;
use crate::recent::Recent;
use crate::{Discarded, Error};

#[derive(Debug, Default)]
pub(crate) struct Outgoing {
    /// By computer name or address, in lower case.
    routes: HashMap<String, SocketAddr>,
    /// Acknowledgments that have to be dialled, and have not been looked at yet.
    pub(crate) acks: VecDeque<ReceivedMessage>,
    /// Those that have no route. Windows would keep them for ever.
    pub(crate) stranded: Recent<ReceivedMessage>,
    pub(crate) outcomes: Vec<Outcome>,
    /// By ticket, the messages that are to be journalled once delivered.
    journalled: HashMap<u64, ReceivedMessage>,
}

impl Outgoing {
    /// Adds a route, and lets the stranded acknowledgments try again.
    pub(crate) fn add_route(&mut self, computer: &str, to: SocketAddr) {
        self.routes.insert(msmq_proto::Computer::new(computer).host().to_lowercase(), to);
        self.acks.extend(std::mem::take(&mut self.stranded).iter().cloned());
    }

    pub(crate) fn lose_express(&mut self) {
        self.stranded.retain(|ack| ack.mode() != Mode::Express);
        self.journalled.retain(|_, message| message.mode() != Mode::Express);
    }

    fn route(&self, to: &Address) -> Result<Server, Error> {
        to.check_supported()?;
        let route = match to.kind() {
            AddressKind::Direct { computer, .. } => {
                self.routes.get(&computer.host().to_lowercase())
            }
            _ => None,
        };
        let server = route.map(|to| Server { host: to.ip().to_string(), port: to.port() });
        server.ok_or_else(|| Error::NoRoute(to.to_string()))
    }
}

/// Puts a message in the outgoing queue for `to`. `None` if that is full.
pub(crate) fn send(
    endpoint: &mut Endpoint<Manager>,
    to: &Address,
    message: &Message,
    clock: &Clock,
) -> Result<Option<MessageId>, Error> {
    let size = Endpoint::<Manager>::check(to, message, Confirm::Transferred)?;
    let lane: LaneId = endpoint.open_lane(endpoint.host.outgoing.route(to)?, to);
    let now = clock.now();
    let terms = Submission { confirm: Confirm::Transferred, at: now.instant, deadline: None };
    let ticket = endpoint
        .has_room(lane)
        .then(|| endpoint.submit(lane, message.clone(), size, (true, true), &terms));
    endpoint.release_lane(lane);
    let Some(ticket) = ticket else { return Ok(None) };
    let id = endpoint.id_of(ticket);
    if message.journal {
        let copy = ReceivedMessage::sent_locally(message, to, id, now.unix)?;
        endpoint.host.outgoing.journalled.insert(ticket, copy);
    }
    Ok(Some(id))
}

/// Records what became of forwarded messages, and sends the acknowledgments that wait.
#[inline]
pub(crate) fn dispatch(endpoint: &mut Endpoint<Manager>, clock: &Clock) {
    for outcome in std::mem::take(&mut endpoint.host.outgoing.outcomes) {
        record(endpoint, outcome, clock);
    }
    while let Some(ack) = endpoint.host.outgoing.acks.pop_front() {
        let sent = ack.destination().zip(ack.to_copy().ok());
        if !matches!(sent.map(|(to, copy)| send(endpoint, &to, &copy, clock)), Some(Ok(Some(_)))) {
            let size = ack.size();
            endpoint.host.outgoing.stranded.push(ack, size);
            endpoint.host.engine.changed = true;
        }
    }
}

/// Source journaling (MS-MQQB 1.3.4, 3.1.7.1.2).
fn record(endpoint: &mut Endpoint<Manager>, outcome: Outcome, clock: &Clock) {
    let journalled = endpoint.host.outgoing.journalled.remove(&outcome.ticket);
    let Some(failed) = outcome.failed else {
        if let Some(message) = journalled {
            endpoint.host.engine.archive(SystemQueue::Journal, Stored::new(message, None));
        }
        return;
    };
    let (id, now) = (endpoint.id_of(outcome.ticket), clock.now());
    let Ok(message) =
        ReceivedMessage::sent_locally(&failed.message, &failed.destination, id, now.unix)
    else {
        return;
    };
    // With no deadline, only a rejection or the end of its lifetime fails a message.
    let class = match failed.failure {
        SendFailure::Rejected(class) => class,
        _ => {
            let class = Class::NACK_REACH_QUEUE_TIMEOUT;
            endpoint.acknowledge(&message, endpoint.host.binary.own_ip, class, now);
            class
        }
    };
    let manager = &mut endpoint.host;
    manager.engine.dead_letter(&Stored::new(message.clone(), None), class);
    let size = message.size();
    manager.binary.discards.push(Discarded { message, reason: Discard::NotForwarded(class) }, size);
    manager.engine.changed = true;
}
