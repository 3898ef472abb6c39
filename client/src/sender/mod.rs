//! Putting messages in a Windows queue.

mod error;
mod outcomes;
mod pending;

use std::sync::Arc;
use std::time::{Duration, Instant};

use msmq_proto::mqqb::{Backlog, Confirm, LaneId, NotSent, SendFailure, Server, Submission};
use msmq_proto::{Address, Class, InvalidMessage, Message, MessageId, Mode};
use tokio::sync::futures::OwnedNotified;
use tokio::task::coop;
use tracing::{Instrument, field};

use crate::host::{Endpoint, Node};
use crate::{Client, telemetry};

pub use error::{SendError, Unsettled};
pub(crate) use outcomes::Outcomes;
pub use pending::Pending;

/// Sends to one queue, or to each of a list. Clones share its connection and its backlog.
///
/// A message is kept and resent, with the same id, until the server reports it stored. The sender
/// connects when it has something to send, and reconnects by itself.
#[derive(Debug, Clone)]
pub struct Sender {
    lanes: Arc<Lanes>,
    confirm: Confirm,
    timeout: Duration,
}

#[derive(Debug)]
struct Lanes {
    client: Client,
    /// Never empty.
    to: Vec<(LaneId, Address)>,
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.client.0.node.with(|e| self.to.iter().for_each(|(lane, _)| e.release_lane(*lane)));
    }
}

impl Sender {
    pub(crate) fn new(client: Client, routes: Vec<(Server, Address)>) -> Self {
        let to = client.0.node.with(|endpoint| {
            routes.into_iter().map(|(server, to)| (endpoint.open_lane(server, &to), to)).collect()
        });
        let timeout = client.0.timeout;
        Self { lanes: Arc::new(Lanes { client, to }), confirm: Confirm::default(), timeout }
    }

    /// Sets what a successful send means, in place of [`Confirm::Queued`].
    #[must_use]
    pub fn confirm(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }

    /// Sets how long a send, flush or close waits, in place of the client's timeout.
    /// `Duration::MAX` waits for ever.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends a message and waits until it is in the queue.
    ///
    /// Calls from many tasks are pipelined. If the call is cancelled, the message may still be sent.
    pub async fn send(&self, message: impl Into<Message>) -> Result<MessageId, SendError> {
        let span = tracing::debug_span!("send", queue = %self.lanes.to[0].1, id = field::Empty);
        let pending = self.submit(message).await?;
        span.record("id", field::display(pending.id()));
        pending.instrument(span).await
    }

    /// Sends to a queue whose kind is not known, always with confirmation. If the queue rejects the
    /// message for being transactional or not, it goes again as the other. Also returns its mode.
    pub async fn send_as_either_kind(
        &self,
        message: impl Into<Message>,
    ) -> Result<(MessageId, Mode), SendError> {
        let (queue, message) = (self.clone().confirm(Confirm::Queued), message.into());
        let mode = match queue.send(message.clone()).await {
            Ok(id) => return Ok((id, message.mode)),
            Err(error) => match error.failure() {
                SendFailure::Rejected(Class::NACK_NOT_TRANSACTIONAL_MSG) => Mode::Transactional,
                SendFailure::Rejected(Class::NACK_NOT_TRANSACTIONAL_Q) => Mode::Recoverable,
                _ => return Err(error),
            },
        };
        Ok((queue.send(message.mode(mode)).await?, mode))
    }

    /// Hands a message to the sender, waiting only while the backlog is full. Messages go out in
    /// the order of submission. If the call is cancelled, the message is not sent.
    #[inline]
    pub async fn submit(&self, message: impl Into<Message>) -> Result<Pending, SendError> {
        let message = message.into();
        let [(lane, to)] = &self.lanes.to[..] else {
            return Box::pin(self.submit_all(vec![message])).await;
        };
        let size = match Endpoint::check(to, &message, self.confirm) {
            Ok(size) => size,
            Err(invalid) => return Err(self.not_sent(invalid.into(), vec![message])),
        };
        let mut message = Some(message);
        let queue = |endpoint: &mut Endpoint, terms: &Submission| {
            let ticket = endpoint.submit(*lane, message.take()?, size, (true, true), terms);
            Some((endpoint.id_of(ticket), ticket))
        };
        match self.when_there_is_room(queue).await {
            Ok((id, ticket)) => {
                telemetry::submitted(to, 1);
                Ok(Pending::new(Arc::clone(&self.lanes), id, (*lane, ticket), vec![]))
            }
            Err(why) => Err(self.not_sent(why, message.into_iter().collect())),
        }
    }

    /// Sends messages as transactional ones, marked as one transaction, and returns the first id.
    ///
    /// They arrive exactly once and in order, with no other message of this client between them.
    /// **The transfer is not atomic**: a consumer may see the first before the last has arrived,
    /// and one may be rejected or expire while the others are delivered.
    pub async fn send_transaction(
        &self,
        messages: impl IntoIterator<Item = impl Into<Message>>,
    ) -> Result<MessageId, SendError> {
        let messages = messages.into_iter().map(|message| message.into().transactional());
        self.submit_all(messages.collect()).await?.await
    }

    /// Waits until the server has stored everything submitted so far, and hands back the failures
    /// that nobody waited for.
    pub async fn flush(&self) -> Result<(), Unsettled> {
        settle(&self.lanes.client.0.node, Some(&self.lanes.to), self.timeout, false).await
    }

    /// As [`flush`](Self::flush), but gives up on what remains at the timeout and hands that back
    /// too. That includes what other senders of this client have submitted to the same queue.
    pub async fn close(self) -> Result<(), Unsettled> {
        settle(&self.lanes.client.0.node, Some(&self.lanes.to), self.timeout, true).await
    }

    /// How much is waiting, whether there is a connection, and the last error.
    pub fn backlog(&self) -> Backlog {
        self.lanes.client.0.node.with(|endpoint| {
            let all = self.lanes.to.iter().map(|(lane, _)| endpoint.backlog(*lane));
            let sum = all.reduce(|mut sum, next| {
                sum.messages += next.messages;
                sum.bytes += next.bytes;
                sum.connected &= next.connected;
                sum.last_error = sum.last_error.or(next.last_error);
                sum
            });
            sum.unwrap_or_default()
        })
    }

    /// Submits every message to every queue, or nothing at all.
    async fn submit_all(&self, messages: Vec<Message>) -> Result<Pending, SendError> {
        let check = |(_, to): &(LaneId, Address)| -> Vec<_> {
            messages.iter().map(|message| Endpoint::check(to, message, self.confirm)).collect()
        };
        let mut sizes = match self.lanes.to.iter().flat_map(check).collect::<Result<Vec<_>, _>>() {
            Ok(sizes) if !sizes.is_empty() => sizes.into_iter(),
            Ok(_) => return Err(self.not_sent(InvalidMessage::EmptyTransaction.into(), messages)),
            Err(invalid) => return Err(self.not_sent(invalid.into(), messages)),
        };
        let queue = |endpoint: &mut Endpoint, terms: &Submission| {
            let mut parts = Vec::new();
            for (lane, _) in &self.lanes.to {
                for ((index, message), size) in messages.iter().enumerate().zip(&mut sizes) {
                    let place = (index == 0, index + 1 == messages.len());
                    parts
                        .push((*lane, endpoint.submit(*lane, message.clone(), size, place, terms)));
                }
            }
            Some((endpoint.id_of(parts.first()?.1), parts))
        };
        match self.when_there_is_room(queue).await {
            Ok((id, mut parts)) => {
                let each = parts.len() / self.lanes.to.len();
                self.lanes.to.iter().for_each(|(_, to)| telemetry::submitted(to, each));
                Ok(Pending::new(Arc::clone(&self.lanes), id, parts.remove(0), parts))
            }
            Err(why) => Err(self.not_sent(why, messages)),
        }
    }

    /// Runs `queue`, once, when every lane has room.
    #[inline]
    async fn when_there_is_room<R>(
        &self,
        mut queue: impl FnMut(&mut Endpoint, &Submission) -> Option<R>,
    ) -> Result<R, NotSent> {
        // Lets the connection run while a caller submits in a loop.
        coop::consume_budget().await;
        let node = &self.lanes.client.0.node;
        let at = Instant::now();
        let terms =
            Submission { confirm: self.confirm, at, deadline: at.checked_add(self.timeout) };
        loop {
            let attempt = node.with(|endpoint| {
                match self.lanes.to.iter().find(|(lane, _)| !endpoint.has_room(*lane)) {
                    _ if endpoint.is_closed() => Ok(None),
                    Some((lane, _)) => Err((*lane, endpoint.host.progress.next())),
                    None => Ok(queue(endpoint, &terms)),
                }
            });
            let (lane, progress) = match attempt {
                Ok(queued) => return queued.ok_or(NotSent::Closed),
                Err(full) => full,
            };
            // Boxed, so that the timer does not swell the future of every submission.
            if !Box::pin(comes_by(terms.deadline, progress)).await {
                return Err(node.with(|endpoint| endpoint.why_no_room(lane, at)));
            }
        }
    }

    #[cold]
    fn not_sent(&self, why: NotSent, messages: Vec<Message>) -> SendError {
        telemetry::send_failed(&self.lanes.to[0].1);
        SendError::new(None, &self.lanes.to[0].1, SendFailure::NotSent(why), messages)
    }
}

pub(crate) async fn comes_by(deadline: Option<Instant>, progress: OwnedNotified) -> bool {
    let Some(deadline) = deadline else {
        progress.await;
        return true;
    };
    tokio::time::timeout_at(deadline.into(), progress).await.is_ok() && Instant::now() < deadline
}

/// Waits for what has been submitted to the lanes `only`, and with `withdraw` gives up on what
/// remains. Without `only`, it does so for every lane and closes the endpoint.
pub(crate) async fn settle(
    node: &Node,
    only: Option<&[(LaneId, Address)]>,
    timeout: Duration,
    withdraw: bool,
) -> Result<(), Unsettled> {
    let deadline = Instant::now().checked_add(timeout);
    let mut last = node.with(|endpoint| endpoint.last_ticket());
    let busy = |endpoint: &Endpoint, last: u64| -> Vec<LaneId> {
        let wanted = |lane: &LaneId| only.is_none_or(|only| only.iter().any(|(id, _)| id == lane));
        endpoint.lanes().filter(|lane| wanted(lane) && endpoint.holds(*lane, last)).collect()
    };
    while let Some(progress) =
        node.with(|e| (!busy(e, last).is_empty()).then(|| e.host.progress.next()))
        && comes_by(deadline, progress).await
    {}

    let unsettled = node.with(|endpoint| {
        if only.is_none() {
            // Closing under the same lock leaves no moment in which a message could be stranded.
            endpoint.close();
            last = endpoint.last_ticket();
        }
        let wanted = |to: &Address| only.is_none_or(|only| only.iter().any(|(_, ours)| ours == to));
        let mut unsettled = endpoint.host.outcomes.collect(wanted);
        endpoint.host.outcomes.withdrawn = Some(Vec::new());
        for lane in busy(endpoint, last) {
            match withdraw {
                true => endpoint.withdraw(lane, last, Instant::now()),
                false => unsettled.waiting += endpoint.backlog(lane).messages,
            }
        }
        let withdrawn = endpoint.host.outcomes.withdrawn.take().unwrap_or_default();
        let again: foldhash::HashSet<_> = withdrawn.iter().map(SendError::id).collect();
        unsettled.failed.retain(|error| !again.contains(&error.id()));
        unsettled.failed.extend(withdrawn);
        unsettled
    });
    if unsettled.len() == 0 { Ok(()) } else { Err(unsettled) }
}
