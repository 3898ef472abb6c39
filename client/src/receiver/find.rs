//! Finding one message in a queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use msmq_proto::rpc::remote_read::Action;
use msmq_proto::{Hresult, LookupId, MessageId, ReceivedMessage};

use super::Cursor;
use super::fetch::{Ask, Fetched};
use super::link::{Link, Until};
use super::session::Session;
use crate::Error;

/// A higher priority or a release can put a message behind the cursor, so a search that waits
/// starts again this often, or after ten times its own length.
const SEARCH_AGAIN: Duration = Duration::from_secs(1);

/// Which message to get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum By {
    /// The one with this id. The queue is searched from the front.
    Id(MessageId),
    /// The first with this correlation id, searched for likewise.
    CorrelationId(MessageId),
    /// The one at this place, found at once. There is nothing to wait for.
    LookupId(LookupId),
}

impl By {
    /// Whether `message` is one that this names.
    pub fn matches(self, message: &ReceivedMessage) -> bool {
        match self {
            Self::Id(id) => message.id() == id,
            Self::CorrelationId(id) => {
                message.correlation_id().unwrap_or(MessageId::from_bytes([0; 20])) == id
            }
            Self::LookupId(id) => message.lookup_id() == Some(id),
        }
    }
}

impl Link {
    pub(super) async fn find(
        self: &Arc<Self>,
        by: By,
        takes: bool,
        body: bool,
        wait: Duration,
    ) -> Result<Option<Fetched>, Error> {
        let until = Until::after(wait);
        let action =
            if takes { Action::LOOKUP_RECEIVE_CURRENT } else { Action::LOOKUP_PEEK_CURRENT };
        let look_up = |lookup_id| {
            self.retrying(until, move |session| {
                look_up(session, Ask { action, lookup_id, cursor: 0, body })
            })
        };
        if let By::LookupId(id) = by {
            return look_up(id).await;
        }
        loop {
            let (mut cursor, started) = (Cursor::new(Arc::clone(self), false), Instant::now());
            // Set when the cursor first reaches the end.
            let mut again: Option<Until> = None;
            loop {
                let wait = again.map_or(Duration::ZERO, |again| again.left().min(until.left()));
                match cursor.next_timeout(wait).await {
                    Ok(Some(message)) => {
                        if let Some(id) = message.lookup_id().filter(|_| by.matches(&message))
                            && let Some(fetched) = look_up(id).await?
                        {
                            return Ok(Some(fetched));
                        }
                        if again.is_some() && wait.is_zero() {
                            break;
                        }
                    }
                    Err(error) if !error.is_transient() || until.left().is_zero() => {
                        return Err(error);
                    }
                    _ if again.is_some() || until.left().is_zero() => break,
                    _ => again = Some(Until::after(SEARCH_AGAIN.max(10 * started.elapsed()))),
                }
            }
            // After a wait, one last pass from the front.
            if again.is_none() {
                return Ok(None);
            }
        }
    }
}

async fn look_up(session: Arc<Session>, ask: Ask) -> Result<Option<Fetched>, Error> {
    // The second is the answer to a peek at a held message (MS-MQDMPR 3.1.7.3.3).
    const TAKEN: [Hresult; 2] = [Hresult::MESSAGE_ALREADY_RECEIVED, Hresult::TRANSACTION_USAGE];
    for lookup_id in [ask.lookup_id, ask.lookup_id.other_reading()] {
        // Zero would mean the front of the queue.
        if lookup_id.0 == 0 {
            continue;
        }
        match session.fetch_now(Ask { lookup_id, ..ask }).await {
            Ok(None) => {}
            Err(error) if error.hresult().is_some_and(|code| TAKEN.contains(&code)) => break,
            found => return found,
        }
    }
    Ok(None)
}
