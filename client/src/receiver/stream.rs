//! Receiving ahead, in rounds of pipelined calls.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_core::Stream;
use futures_util::stream::{self, BoxStream, StreamExt};

use super::Receiver;
use super::fetch::{Ask, Fetched};
use super::link::{Link, Until};
use super::round::{Round, Supply};
use crate::{Delivery, Error};

/// A [`Receiver`]'s messages as a [`Stream`], fetched ahead and in the queue's order.
///
/// It never ends. It reconnects by itself, and after an error that does not pass, such as a deleted
/// queue, the next poll tries again. It hands out no message with less than half its hold left, and
/// dropping it releases those that it has fetched. A message that is released comes again after
/// those already fetched: use [`prefetch(0)`](Self::prefetch) where that matters.
pub struct Deliveries {
    receiver: Receiver,
    stream: BoxStream<'static, Result<Delivery, Error>>,
}

struct Prefetcher {
    link: Arc<Link>,
    ready: VecDeque<Fetched>,
    ahead: Round,
    largest: usize,
    supply: Supply,
    /// What the last round and the queue's depth allow for the next; zero if the queue ran dry.
    size: usize,
    /// What the consumer's pace allows.
    paced: usize,
    /// When `ready` was filled, and with how many.
    filled: (Instant, usize),
}

impl Deliveries {
    pub(super) fn new(receiver: Receiver, largest: usize) -> Self {
        let prefetcher = Prefetcher {
            link: Arc::clone(&receiver.link),
            ready: VecDeque::new(),
            ahead: Round::default(),
            largest,
            supply: Supply::default(),
            size: 0,
            paced: 0,
            filled: (Instant::now(), 0),
        };
        // Boxed, as `unfold` moves its state for every item.
        let stream = stream::unfold(Box::new(prefetcher), |mut state| async {
            Some((state.next().await, state))
        });
        Self { receiver, stream: stream.boxed() }
    }

    /// Fetches at most this many messages in a round, in place of 256, and holds at most two rounds.
    /// With 0, nothing is taken from the queue until it is asked for.
    #[must_use]
    pub fn prefetch(self, messages: usize) -> Self {
        Self::new(self.receiver, messages.min(1024))
    }
}

impl Prefetcher {
    async fn next(&mut self) -> Result<Delivery, Error> {
        loop {
            let Some(fetched) = self.ready.pop_front() else {
                // Boxed, to keep the future of the common case small.
                if let Some(delivery) = Box::pin(self.refill()).await? {
                    return Ok(delivery);
                }
                continue;
            };
            if fetched.hold.as_ref().is_some_and(|hold| hold.is_fresh(Instant::now())) {
                if let Some(delivery) = fetched.into_delivery() {
                    return Ok(delivery);
                }
            } else {
                self.ready.clear();
                (self.ahead, self.size) = (Round::default(), 0);
            }
        }
    }

    /// Fills `ready` from a round, or else returns one message that it has waited for.
    async fn refill(&mut self) -> Result<Option<Delivery>, Error> {
        self.paced = Round::paced_size(self.filled);
        self.fetch_ahead().await;

        // An error here is met again, and dealt with, by the single receive that follows.
        let asked = self.ahead.calls();
        let round = std::mem::take(&mut self.ahead).finish().await.unwrap_or_default();
        if round.is_empty() {
            self.size = 0;
            let fetched = self.link.fetch(Ask::RECEIVE, Until::NEVER).await?;
            (self.size, self.filled) = (Round::next_size(fetched.as_slice()), (Instant::now(), 1));
            let fresh =
                |f: &Fetched| f.hold.as_ref().is_some_and(|hold| hold.is_fresh(Instant::now()));
            return Ok(fetched.filter(fresh).and_then(Fetched::into_delivery));
        }
        self.size = Round::next_size(&round).min(self.supply.expect(asked, round.len()));
        self.filled = (Instant::now(), round.len());
        self.ready = round.into();
        self.fetch_ahead().await;
        Ok(None)
    }

    async fn fetch_ahead(&mut self) {
        let size = self.size.min(self.paced).min(self.largest);
        if self.ahead.calls() == 0 && size > 0 {
            self.ahead =
                Round::start(&self.link.current(), Ask::RECEIVE, size).await.unwrap_or_default();
        }
    }
}

impl Stream for Deliveries {
    type Item = Result<Delivery, Error>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.stream.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Deliveries({})", self.receiver.address())
    }
}
