//! What to do about a message whose handler fails.

use std::time::Duration;

use msmq_proto::Suffix;

use super::Source;
use crate::{Error, Sender};

pub(super) const SUSPENDED: &str = "suspended";

/// How often a failed message is tried, and what then becomes of it. None loses a message.
///
/// The default is five attempts, with pauses that double from 200 ms, and then [`Then::poison`].
/// Other messages go on during a pause, unless the listener is ordered.
#[derive(Debug, Clone)]
#[must_use]
pub struct Policy {
    pub(super) attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
    pub(super) then: Then,
}

/// What becomes of a message that has used up its attempts.
///
/// If it cannot be put there, it stays in its queue, that is reported as
/// [`Event::NotParked`](crate::Event::NotParked) and tried again later, and the others go on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Then {
    /// The listener stops with [`Error::GaveUp`], and the message stays where it is.
    Stop,
    /// It moves to the subqueue `suspended`, until [`resume`](super::Running::resume) is called.
    Suspend,
    /// It moves to this subqueue for good, and keeps its id.
    Subqueue(String),
    /// A copy goes to this queue, on any server, and the message is removed once that is confirmed.
    ErrorQueue(Sender),
    /// It stays where it is, and this listener passes it by. In an inbox, it keeps its sender from
    /// forgetting any later message, and so holds that sender up in the end.
    Leave,
}

impl Then {
    /// The subqueue `poison`, as WCF names it.
    pub fn poison() -> Self {
        Self::Subqueue("poison".to_owned())
    }

    pub(super) fn subqueue(&self) -> Option<&str> {
        match self {
            Self::Suspend => Some(SUSPENDED),
            Self::Subqueue(name) => Some(name),
            _ => None,
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            attempts: 5,
            first_pause: Duration::from_millis(200),
            longest_pause: Self::LONGEST_PAUSE,
            then: Then::poison(),
        }
    }
}

impl Policy {
    /// What the pauses double up to by default.
    pub const LONGEST_PAUSE: Duration = Duration::from_mins(1);

    /// How often a message is tried in all; at least once.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: attempts.max(1), ..self }
    }

    /// The pause after the first failure, which doubles up to `longest`, and at most to a day.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let longest_pause = longest.max(first).min(Duration::from_hours(24));
        Self { first_pause: first, longest_pause, ..self }
    }

    /// What follows the last attempt.
    pub fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    pub(super) fn pause_after(&self, failures: u32) -> Duration {
        doubled(self.first_pause, failures.saturating_sub(1), self.longest_pause)
    }

    /// Refuses a subqueue that no message could ever be moved to.
    pub(crate) fn check(&self, source: &Source) -> Result<(), Error> {
        let Some(name) = self.then.subqueue() else { return Ok(()) };
        source.remote().ok_or(Error::NoSubqueues)?;
        let queue = source.address()?;
        if queue.with_suffix(Some(Suffix::Subqueue(name.to_owned())))? == queue {
            let problem = format!("{queue} is where its own failed messages would be parked");
            return Err(Error::Settings(problem + "; give the policy another place"));
        }
        Ok(())
    }
}

pub(super) fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}
