//! Calls that cannot block, all in flight at once, and how many of them to make.

use std::sync::Arc;
use std::time::{Duration, Instant};

use msmq_proto::{Hresult, ReceivedMessage};

use super::fetch::{Ask, Fetch, Fetched};
use super::session::Session;
use crate::Error;

pub(super) const LARGEST_ROUND: usize = 256;
/// A round holds about this many bytes at most, going by the sizes in the last.
const ROUND_BYTES: usize = 4 * 1024 * 1024;
/// And about as many messages as the consumer takes in this time, so that a slow consumer keeps
/// none from its competitors, and sees none that has long gone.
const ROUND_TIME: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Round(Vec<Fetch>);

impl Round {
    pub(super) async fn start(
        session: &Arc<Session>,
        ask: Ask,
        size: usize,
    ) -> Result<Self, Error> {
        session.tidy().await;
        let (mut fetches, asked) = (Vec::with_capacity(size), Instant::now());
        for _ in 0..size {
            fetches.push(Fetch::start(session, ask, asked).await?);
        }
        // The server can then work on this round while our caller works on the last.
        fetches.last().into_iter().for_each(Fetch::flush);
        Ok(Self(fetches))
    }

    pub(super) fn calls(&self) -> usize {
        self.0.len()
    }

    /// The messages in the queue's order, as the server may have run the calls in any. After an
    /// error all are released, since a missing one could be the first.
    pub(super) async fn finish(self) -> Result<Vec<Fetched>, Error> {
        let mut messages = Vec::with_capacity(self.0.len());
        for fetch in self.0 {
            match fetch.finish().await {
                // An earlier call of the round has left the cursor at the end.
                Err(error) if error.hresult() == Some(Hresult::ILLEGAL_CURSOR_ACTION) => {}
                fetched => messages.extend(fetched?),
            }
        }
        messages.sort_by_key(|fetched| queue_order(&fetched.message));
        Ok(messages)
    }

    /// The size of the round to follow one that brought `last`.
    pub(super) fn next_size(last: &[Fetched]) -> usize {
        let largest = last.iter().map(|fetched| fetched.message.size()).max().unwrap_or(1);
        (2 * last.len()).min(ROUND_BYTES / largest).max(1)
    }

    /// The size that suits a consumer who has taken `count` messages `since` then.
    pub(super) fn paced_size((since, count): (Instant, usize)) -> usize {
        let size = count as u128 * ROUND_TIME.as_nanos() / since.elapsed().as_nanos().max(1);
        usize::try_from(size).unwrap_or(usize::MAX)
    }
}

/// Guesses how many messages a queue has, from what rounds have found. A call that finds none costs
/// nearly as much as one that does, so once the queue has run short the guess grows from there in
/// steps that start small.
#[derive(Debug, Default)]
pub(super) struct Supply {
    step: usize,
}

impl Supply {
    /// How many to ask for, after `asked` calls have brought `found` messages.
    pub(super) fn expect(&mut self, asked: usize, found: usize) -> usize {
        self.step = if found < asked { 0 } else { (2 * self.step).clamp(1, found.max(1)) };
        found + self.step
    }
}

pub(super) fn queue_order(message: &ReceivedMessage) -> u64 {
    message.lookup_id().map_or(0, |id| id.0)
}

#[cfg(test)]
mod tests {
    use super::Supply;

    #[test]
    fn rounds_double_on_a_deep_queue() {
        let mut supply = Supply::default();
        let sizes = (0..5).scan(1, |size, _| {
            *size = supply.expect(*size, *size);
            Some(*size)
        });
        assert_eq!(Vec::from_iter(sizes), [2, 4, 8, 16, 32]);
    }

    #[test]
    fn a_steady_supply_is_kept_up_with_and_few_calls_are_in_vain() {
        for arriving in [20, 64, 200] {
            let (mut supply, mut size, mut depth, mut in_vain) = (Supply::default(), 1, 0, 0);
            for _ in 0..1000 {
                depth += arriving;
                let found = depth.min(size);
                (depth, in_vain) = (depth - found, in_vain + size - found);
                size = supply.expect(size, found);
            }
            assert!(depth < 10 * arriving, "{arriving}: {depth} left");
            assert!(in_vain < 100 * arriving, "{arriving}: {in_vain} in vain");
        }
    }
}
