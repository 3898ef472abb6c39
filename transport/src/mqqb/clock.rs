//! The time that an endpoint is told.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use msmq_proto::mqqb::Time;

/// The system's clocks. A test server can set the date ahead, which moves no timer.
#[derive(Debug, Default)]
pub struct Clock {
    ahead: AtomicU32,
}

impl Clock {
    /// The present.
    pub fn now(&self) -> Time {
        let unix = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs());
        let unix = (unix as u32).saturating_add(self.ahead.load(Ordering::Relaxed));
        Time { instant: Instant::now(), unix }
    }

    /// Sets how many seconds the date is ahead of the system's.
    pub fn set_ahead(&self, seconds: u32) {
        self.ahead.store(seconds, Ordering::Relaxed);
    }
}
