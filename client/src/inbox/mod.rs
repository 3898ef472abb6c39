//! Being the queue that Windows sends to.

mod queues;

use std::fmt;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use msmq_proto::mqqb::Discard;
use msmq_proto::{Address, Class, Computer, Mode, QueuePath, ReceivedMessage};
use tokio::sync::futures::OwnedNotified;
use tokio::task::coop;

use crate::delivery::Claim;
use crate::host::Endpoint;
use crate::{Client, Delivery, Error};

#[cfg(feature = "store")]
pub(crate) use queues::cost;
pub(crate) use queues::{Item, Queues};

/// A local queue that any MSMQ sender can address as `DIRECT=TCP:our-ip\private$\name`.
///
/// It is a [`Stream`] of deliveries in order of arrival, which ends when the inbox is deleted or
/// the client closed. Clones share the queue, and each message goes to one of them.
///
/// A sender keeps a recoverable or transactional message until it and all before it are
/// acknowledged here, so those survive a crash of this process. Express messages do not.
pub struct Inbox {
    shared: Arc<Shared>,
    arrival: Option<Pin<Box<OwnedNotified>>>,
}

#[derive(Debug)]
struct Shared {
    client: Client,
    queue: usize,
    path: QueuePath,
}

/// A message that is out of its queue, and still on its budget.
#[derive(Debug)]
pub(crate) struct Lent {
    inbox: Arc<Shared>,
    place: u64,
    peer: IpAddr,
}

impl Inbox {
    pub(crate) fn open(client: &Client, name: &str, transactional: bool) -> Result<Self, Error> {
        client.local_addr().ok_or(Error::NotListening)?;
        let (queue, path) = client.0.node.with(|endpoint| {
            let opened = endpoint.host.queues.open(name, transactional);
            endpoint.relieve();
            opened
        })?;
        Ok(Self { shared: Arc::new(Shared { client: client.clone(), queue, path }), arrival: None })
    }

    /// The address to give senders, such as a message's response queue.
    pub fn address(&self) -> Result<Address, Error> {
        Ok(Address::direct(Computer::Tcp(self.shared.client.own_ip()?), self.shared.path.clone())?)
    }

    pub(crate) fn client(&self) -> &Client {
        &self.shared.client
    }

    /// Its name in events and logs, which needs no address of our own.
    pub(crate) fn local_address(&self) -> Result<Address, Error> {
        Ok(Address::direct(Computer::Os(".".to_owned()), self.shared.path.clone())?)
    }

    /// Waits for the next message, without a time limit. It is cancel-safe.
    #[inline]
    pub async fn receive(&self) -> Result<Delivery, Error> {
        coop::consume_budget().await;
        loop {
            let mut arrival = None;
            if let Some(delivery) = self.take(Some(&mut arrival))? {
                return Ok(delivery);
            }
            if let Some(arrival) = arrival {
                arrival.await;
            }
        }
    }

    /// The next message, if one is waiting.
    pub fn try_receive(&self) -> Result<Option<Delivery>, Error> {
        self.take(None)
    }

    /// Deletes the queue, and hands over the messages that were waiting in it. Their senders
    /// forget them, and are told that the queue was deleted if they asked to be.
    ///
    /// An inbox in a store has to be emptied first.
    pub fn delete(self) -> Result<Vec<ReceivedMessage>, Error> {
        self.shared.client.0.node.with(|endpoint| {
            #[cfg(feature = "store")]
            if let Some((spool, path)) =
                endpoint.host.spool.as_ref().zip(endpoint.host.queues.path(self.shared.queue))
            {
                if spool.has_spilled(&path) || !endpoint.host.queues.is_empty(&path) {
                    return Err(
                        crate::store::StoreError::NotEmpty(self.shared.path.to_string()).into()
                    );
                }
                spool.wake();
            }
            let Some(mut queue) = endpoint.host.queues.delete(self.shared.queue) else {
                return Ok(vec![]);
            };
            queue.arrived.raise();
            endpoint.relieve();
            for item in &queue.ready {
                self.shared.finish(
                    endpoint,
                    &item.message,
                    (item.place, item.peer),
                    Class::NACK_Q_DELETED,
                );
            }
            Ok(queue.ready.into_iter().map(|item| item.message).collect())
        })
    }

    /// The first message that is still alive. If there is none, `arrival` gets what to wait on.
    #[inline]
    fn take(&self, arrival: Option<&mut Option<OwnedNotified>>) -> Result<Option<Delivery>, Error> {
        let inbox = &self.shared;
        let node = &inbox.client.0.node;
        let item = node.with(|endpoint| {
            loop {
                if endpoint.is_closed() {
                    return Err(Error::Closed);
                }
                let deleted = || Error::InboxDeleted(inbox.path.to_string());
                let queue = endpoint.host.queues.get(inbox.queue).ok_or_else(deleted)?;
                let Some(item) = queue.ready.pop_front() else {
                    arrival.into_iter().for_each(|arrival| *arrival = Some(queue.arrived.next()));
                    return Ok(None);
                };
                if item.message.expires().is_none_or(|last| node.clock().now().unix <= last) {
                    return Ok(Some(item));
                }
                inbox.finish(
                    endpoint,
                    &item.message,
                    (item.place, item.peer),
                    Class::NACK_RECEIVE_TIMEOUT,
                );
                endpoint.host.report_discard(item.message, Discard::Expired, item.peer);
            }
        })?;
        Ok(item.map(|Item { message, place, peer }| {
            Delivery::new(message, Claim::Inbox(Lent { inbox: Arc::clone(inbox), place, peer }))
        }))
    }
}

impl Shared {
    /// Lets a message go for good, and tells its sender why if it asked.
    #[inline]
    fn finish(
        &self,
        endpoint: &mut Endpoint,
        message: &ReceivedMessage,
        (_place, peer): (u64, IpAddr),
        why: Class,
    ) {
        #[cfg(feature = "store")]
        if let Some(spool) = &mut endpoint.host.spool {
            endpoint
                .host
                .queues
                .path(self.queue)
                .into_iter()
                .for_each(|path| spool.remove(path, _place));
        }
        if endpoint.host.queues.refund(self.queue, message) {
            endpoint.relieve();
        }
        if message.mode() != Mode::Express {
            endpoint.settle(message);
        }
        if message.wants_to_hear_of_removal() {
            endpoint.acknowledge(message, peer, why, self.client.0.node.clock().now());
        }
    }
}

impl Lent {
    pub(crate) fn inbox(&self) -> (&Client, &QueuePath) {
        (&self.inbox.client, &self.inbox.path)
    }

    #[inline]
    pub(crate) async fn ack(self, message: &ReceivedMessage) -> Result<(), Error> {
        #[cfg(feature = "store")]
        let mut removed = None;
        self.inbox.client.0.node.with(|endpoint| {
            // The sender can no longer be told, and will deliver it again.
            if endpoint.is_closed() && message.mode() != Mode::Express {
                return Err(Error::Closed);
            }
            self.inbox.finish(endpoint, message, (self.place, self.peer), Class::ACK_RECEIVE);
            #[cfg(feature = "store")]
            if let Some(spool) = &mut endpoint.host.spool {
                removed = Some(spool.removed());
            }
            Ok(())
        })?;
        #[cfg(feature = "store")]
        if let Some(removed) = removed {
            removed.await?;
        }
        Ok(())
    }

    pub(crate) fn release(self, message: ReceivedMessage) {
        let Self { inbox, place, peer } = self;
        inbox.client.0.node.with(|endpoint| match endpoint.host.queues.get(inbox.queue) {
            Some(queue) => {
                let index = queue.ready.partition_point(|item| item.place < place);
                queue.ready.insert(index, Item { message, place, peer });
                queue.arrived.raise();
            }
            None => {
                inbox.finish(endpoint, &message, (place, peer), Class::NACK_Q_DELETED);
                endpoint.host.report_discard(message, Discard::NoSuchQueue, peer);
            }
        });
    }
}

impl Stream for Inbox {
    type Item = Result<Delivery, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let budget = ready!(coop::poll_proceed(cx));
        loop {
            if let Some(arrival) = &mut self.arrival {
                ready!(arrival.as_mut().poll(cx));
            }
            let mut arrival = None;
            let taken = self.take(Some(&mut arrival));
            self.arrival = arrival.map(Box::pin);
            if self.arrival.is_none() {
                budget.made_progress();
                return Poll::Ready(taken.ok().flatten().map(Ok));
            }
        }
    }
}

impl Clone for Inbox {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), arrival: None }
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inbox({})", self.shared.path)
    }
}
