//! The time that an endpoint is told.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use msmq_proto::mqqb::Time;

/// The system's clocks. A test server can move the date and the timers, each without the other.
#[derive(Debug, Default)]
pub struct Clock {
    skew: AtomicI32,
    /// In milliseconds.
    leapt: AtomicU64,
}

impl Clock {
    /// The present.
    pub fn now(&self) -> Time {
        let unix = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs());
        let unix = (unix as u32).saturating_add_signed(self.skew.load(Ordering::Relaxed));
        let instant = match self.leapt.load(Ordering::Relaxed) {
            0 => Instant::now(),
            leapt => Instant::now() + Duration::from_millis(leapt),
        };
        Time { instant, unix }
    }

    /// Sets how many seconds the date is ahead of the system's.
    pub fn set_skew(&self, seconds: i32) {
        self.skew.store(seconds, Ordering::Relaxed);
    }

    /// How far the timers are ahead of the system's.
    pub fn leapt(&self) -> Duration {
        Duration::from_millis(self.leapt.load(Ordering::Relaxed))
    }

    /// The leaps add up to 50 years at most, so that no instant and no Unix time overflows.
    pub(super) fn leap(&self, by: Duration) {
        const MOST: Duration = Duration::from_secs(50 * 365 * 24 * 3600);
        let leapt = self.leapt().saturating_add(by).min(MOST);
        self.leapt.store(leapt.as_millis() as u64, Ordering::Relaxed);
    }
}
