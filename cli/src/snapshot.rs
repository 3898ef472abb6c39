//! The messages that a queue holds now, so that work on them ends even while more arrive.

use std::time::Duration;

use futures_util::future::try_join_all;
use msmq::{By, LookupId, ReceivedMessage, Receiver};

use crate::exit::Outcome;
use crate::terminal::Progress;

/// A group is fetched all at once, and held in memory.
const GROUP_MESSAGES: usize = 256;
const GROUP_BYTES: usize = 8 << 20;

/// The first `most` messages that match `by`, in order, in groups.
pub async fn take(receiver: &Receiver, most: usize, by: Option<By>) -> Outcome<Vec<Vec<LookupId>>> {
    let mut cursor = receiver.browse().without_bodies();
    let mut progress = Progress::of_silent_work("counted");
    let (mut groups, mut bytes) = (Vec::<Vec<LookupId>>::new(), 0);
    let mut found = 0;
    while found < most
        && let Some(message) = cursor.next().await?
    {
        progress.add(1);
        if by.is_some_and(|by| !by.matches(&message)) {
            continue;
        }
        found += 1;
        let size = message.size() + message.body_len();
        bytes += size;
        match groups.last_mut().filter(|g| g.len() < GROUP_MESSAGES && bytes <= GROUP_BYTES) {
            Some(group) => group.extend(message.lookup_id()),
            None => {
                groups.push(message.lookup_id().into_iter().collect());
                bytes = size;
            }
        }
    }
    Ok(groups)
}

/// Those of a group that nobody has taken since.
pub async fn peek(receiver: &Receiver, group: &[LookupId]) -> Outcome<Vec<ReceivedMessage>> {
    let peeks = group.iter().map(|id| receiver.peek_by(By::LookupId(*id), Duration::ZERO));
    Ok(try_join_all(peeks).await?.into_iter().flatten().collect())
}
