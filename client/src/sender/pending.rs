//! The wait for a submitted message's confirmation.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use msmq_proto::MessageId;
use msmq_proto::mqqb::LaneId;

use super::{Lanes, SendError};

/// A submitted message. Awaiting it gives its id once it is confirmed.
///
/// The message is sent whether this is awaited or not. If it is dropped and the send fails, the
/// failure is logged, and handed back by the next [`flush`](crate::Sender::flush) or close.
#[derive(Debug)]
pub struct Pending {
    lanes: Arc<Lanes>,
    id: MessageId,
    first: (LaneId, u64),
    /// The other parts of a transaction, or the other queues of a list.
    more: Option<Box<More>>,
    /// How many parts have an outcome.
    done: usize,
}

#[derive(Debug, Default)]
struct More {
    parts: Vec<(LaneId, u64)>,
    errors: Vec<SendError>,
}

impl Pending {
    #[inline]
    pub(super) fn new(
        lanes: Arc<Lanes>,
        id: MessageId,
        first: (LaneId, u64),
        rest: Vec<(LaneId, u64)>,
    ) -> Self {
        let more = (!rest.is_empty()).then(|| Box::new(More { parts: rest, errors: Vec::new() }));
        Self { lanes, id, first, more, done: 0 }
    }

    /// The message's id; of a transaction or a list of queues, the first.
    pub fn id(&self) -> MessageId {
        self.id
    }
}

#[inline]
fn part(first: (LaneId, u64), more: Option<&More>, index: usize) -> Option<(LaneId, u64)> {
    index.checked_sub(1).map_or(Some(first), |index| more?.parts.get(index).copied())
}

impl Future for Pending {
    type Output = Result<MessageId, SendError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { lanes, id, first, more, done } = self.get_mut();
        lanes.client.0.node.with(|endpoint| {
            while let Some((lane, ticket)) = part(*first, more.as_deref(), *done) {
                if endpoint.is_pending(lane, ticket) {
                    endpoint.host.outcomes.wakers.insert(ticket, cx.waker().clone());
                    return Poll::Pending;
                }
                if let Some(error) = endpoint.host.outcomes.claim(ticket) {
                    more.get_or_insert_default().errors.push(error);
                }
                *done += 1;
            }
            let error = more.take().and_then(|more| SendError::combine(more.errors, *done));
            Poll::Ready(error.map_or(Ok(*id), Err))
        })
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if self.done > 0 && self.more.is_none() {
            return;
        }
        self.lanes.client.0.node.with(|endpoint| {
            if let Some(more) = &mut self.more {
                more.errors.drain(..).for_each(|error| endpoint.host.outcomes.leave(error));
            }
            for (lane, ticket) in
                (self.done..).map_while(|n| part(self.first, self.more.as_deref(), n))
            {
                endpoint.unwatch(lane, ticket);
                endpoint.host.outcomes.abandon(ticket);
            }
        });
    }
}
