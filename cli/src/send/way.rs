//! The two ways out: straight to the server, or through a store.

use std::time::Duration;

use msmq::store::{Outbox, Store, Storing};
use msmq::{Message, MessageId, Sender, Unsettled};

use crate::exit::Outcome;
use crate::stop::Stop;
use crate::{flush, terminal};

/// What is on disk is safe, so its delivery is waited for only while it goes on.
const STALL: Duration = Duration::from_secs(2);

pub enum Way {
    Direct(Sender),
    Stored(Outbox, Store),
}

pub enum Pending {
    Sending(msmq::Pending),
    Storing(Storing),
}

impl Way {
    pub async fn submit(&self, message: Message) -> Outcome<Pending> {
        Ok(match self {
            Self::Direct(sender) => Pending::Sending(sender.submit(message).await?),
            Self::Stored(outbox, _) => Pending::Storing(outbox.submit(message, None).await?),
        })
    }

    /// Waits up to `wait` for the server, and returns what is neither there nor on disk.
    pub async fn finish(self, wait: Duration, stop: &Stop) -> Unsettled {
        match self {
            Self::Direct(sender) => sender.timeout(wait).close().await.err().unwrap_or_default(),
            Self::Stored(_, store) => {
                let status = stop.or(flush::deliver(&store, wait.min(STALL), true)).await;
                if let Err(left) = flush::verdict(&status.unwrap_or_else(|| store.status())) {
                    terminal::note(left.message);
                }
                Unsettled::default()
            }
        }
    }
}

impl Pending {
    /// A message for the store has none until it is there.
    pub fn id(&self) -> Option<MessageId> {
        match self {
            Self::Sending(pending) => Some(pending.id()),
            Self::Storing(_) => None,
        }
    }

    pub async fn outcome(self) -> Outcome<MessageId> {
        Ok(match self {
            Self::Sending(pending) => pending.await?,
            Self::Storing(storing) => storing.await?,
        })
    }
}
