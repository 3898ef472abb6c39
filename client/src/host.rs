//! The client as the binary protocol's endpoint sees it: inboxes to fill, and senders to tell.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;
use msmq_proto::mqqb::packet::UserMessage;
use msmq_proto::mqqb::{
    Admitted, ConnectionError, Discard, Found, Host, LaneId, Origin, Outcome, Pressure,
};
use msmq_proto::{Address, Class, MessageId, ReceivedMessage};
use msmq_transport::mqqb::Program;
use tokio::sync::{Notify, broadcast, futures::OwnedNotified};

use crate::Event;
use crate::inbox::Queues;
use crate::sender::Outcomes;

pub(crate) type Endpoint = msmq_proto::mqqb::Endpoint<Local>;
pub(crate) type Node = msmq_transport::mqqb::Node<Local>;

#[derive(Debug)]
pub(crate) struct Local {
    pub(crate) allowed: Vec<IpNet>,
    pub(crate) listen: Option<IpAddr>,
    pub(crate) queues: Queues,
    pub(crate) outcomes: Outcomes,
    /// Raised when an outgoing queue lets go of messages.
    pub(crate) progress: Signal,
    pub(crate) events: broadcast::Sender<Event>,
    #[cfg(feature = "directory")]
    pub(crate) locator: Option<crate::directory::Locator>,
    #[cfg(feature = "store")]
    pub(crate) spool: Option<Box<crate::store::Spool>>,
}

/// Wakes those who wait for a change under the endpoint's lock, and costs nothing while none do.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    notify: Arc<Notify>,
    wanted: bool,
}

impl Signal {
    /// Completes at the next [`raise`](Self::raise), even if it has not been polled by then.
    pub(crate) fn next(&mut self) -> OwnedNotified {
        self.wanted = true;
        Arc::clone(&self.notify).notified_owned()
    }

    #[inline]
    pub(crate) fn raise(&mut self) {
        if std::mem::take(&mut self.wanted) {
            self.notify.notify_waiters();
        }
    }
}

impl Local {
    pub(crate) fn report_discard(&self, message: ReceivedMessage, reason: Discard, peer: IpAddr) {
        let (id, to) = (message.id(), message.destination().map(|to| to.to_string()));
        tracing::warn!(%id, to, %peer, %reason, "discarded a message");
        let _unheard = self.events.send(Event::Discarded { message, reason, peer });
    }
}

impl Host for Local {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        (self.allowed.is_empty() || self.allowed.iter().any(|net| net.contains(&peer)))
            .then_some(peer)
    }

    // The computer in the name is not checked: behind NAT, we cannot know what senders call us.
    #[inline]
    fn find(&mut self, to: Option<&Address>, packet: &UserMessage<'_>, origin: &Origin) -> Found {
        match to.and_then(Address::folded_path).and_then(|path| self.queues.find(path)) {
            Some((queue, transactional)) => Found::Queue { queue, transactional },
            // A service that has just started listening may be about to create its inbox.
            None if !origin.dialled && self.queues.none_yet() => Found::Later,
            // A server may use any connection from our address (MS-MQQB 2.1.1), and another
            // program there may be the one that listens.
            None if self.listen.is_none() && packet.properties.class == Class::NORMAL => {
                Found::Elsewhere
            }
            None => Found::Discard(Discard::NoSuchQueue),
        }
    }

    #[inline]
    fn pressure(&self, queue: usize) -> Pressure {
        #[cfg(feature = "store")]
        if let Some(spool) = &self.spool {
            // The disk takes the backlog, so only what it has yet to take holds senders back.
            return self.queues.level(if spool.is_stopping() {
                usize::MAX
            } else {
                spool.unwritten()
            });
        }
        self.queues.pressure(queue)
    }

    #[inline]
    fn admit(&mut self, queue: usize, message: ReceivedMessage, origin: &Origin) -> Admitted {
        #[cfg(feature = "store")]
        if let Some((spool, path)) =
            self.spool.as_mut().and_then(|s| Some((s, self.queues.path(queue)?)))
        {
            spool.arrive(path, message, origin.peer);
            return Admitted::Unconfirmed;
        }
        self.queues.admit(queue, message, origin.peer)
    }

    fn discarded(&mut self, message: ReceivedMessage, why: Discard, origin: &Origin) {
        match why {
            // Resending is the protocol's own way to recover, and loses nothing.
            Discard::Duplicate => tracing::debug!(id = %message.id(), "dropped a duplicate"),
            _ => self.report_discard(message, why, origin.peer),
        }
    }

    #[inline]
    fn outcome(&mut self, _lane: LaneId, outcome: Outcome) {
        #[cfg(feature = "store")]
        if let Some(spool) = self.spool.as_mut().filter(|spool| spool.owns(_lane)) {
            return outcome
                .failed
                .into_iter()
                .for_each(|f| spool.failed(outcome.ticket, f.failure));
        }
        self.outcomes.record(outcome);
    }

    #[inline]
    fn released(&mut self, _lane: LaneId) {
        #[cfg(feature = "store")]
        self.spool.iter().filter(|spool| spool.owns(_lane)).for_each(|spool| spool.wake());
        self.progress.raise();
    }

    fn not_received(&mut self, id: MessageId, class: Class) {
        tracing::warn!(%id, %class, "a transactional message left its queue unread");
        let _unheard = self.events.send(Event::NotReceived { id, class });
    }

    #[cfg(feature = "store")]
    fn keep_ack(&mut self, id: MessageId) {
        self.spool.iter_mut().for_each(|spool| spool.keep_ack(id));
    }

    #[cfg(feature = "store")]
    fn owes_confirmation(&mut self, id: MessageId) -> bool {
        self.spool.as_mut().is_some_and(|spool| spool.owes_confirmation(id))
    }
}

impl Program for Local {
    // Confirmations are addressed to it, and a server uses a connection only if that comes from there.
    fn source(&self) -> Option<IpAddr> {
        self.listen.filter(|ip| !ip.is_unspecified())
    }

    #[cfg(feature = "directory")]
    fn locate(&self, destination: &Address) -> Option<msmq_transport::mqqb::Locating> {
        let locator = self.locator.clone().filter(|_| crate::client::is_by_guid(destination))?;
        let queue = destination.clone();
        Some(Box::pin(
            async move { Ok(locator.locate(queue).await.map_err(std::io::Error::other)?.0) },
        ))
    }

    fn connection_failed(&mut self, peer: SocketAddr, error: &ConnectionError) {
        let _unheard = self.events.send(Event::ConnectionFailed { peer, error: error.clone() });
    }
}
