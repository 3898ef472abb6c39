//! The adapter on the engine for remote read (MS-MQRR 3.1) and management (MS-MQMR 3.1).

mod faults;
mod handles;
mod management;
mod read;
mod service;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use msmq_proto::rpc::{ContextHandle, UserName};

use crate::engine::{Place, QueueId};
use crate::reading::Readings;
use crate::recent::Recent;
use handles::Handle;
use read::Waiter;

pub(crate) use service::{Account, Settings, serve};

/// A call or a log-on that the mock refused, as Windows would.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Refusal {
    /// The account that called, if it had logged on.
    pub user: Option<String>,
    /// Why.
    pub reason: String,
}

#[derive(Debug)]
pub(crate) struct Remote {
    readings: Readings,
    /// The Pending Request Cleanup Timer (MS-MQRR 3.1.2.2).
    hold_time: Duration,
    /// The time that a test has skipped.
    skipped: Duration,
    handles: HashMap<ContextHandle, Handle>,
    last_number: u64,
    /// The calls that wait for a message, first come first served.
    waiters: HashMap<QueueId, VecDeque<Waiter>>,
    /// Messages whose handle was closed without releasing them.
    orphans: Vec<(QueueId, Place, Instant)>,
    pub(crate) refusals: Recent<Refusal>,
}

impl Remote {
    pub(crate) fn new(readings: Readings, hold_time: Duration) -> Self {
        Self {
            readings,
            hold_time,
            skipped: Duration::ZERO,
            handles: HashMap::default(),
            last_number: 0,
            waiters: HashMap::default(),
            orphans: Vec::new(),
            refusals: Recent::default(),
        }
    }

    #[inline]
    fn now(&self) -> Instant {
        if self.skipped.is_zero() { Instant::now() } else { Instant::now() + self.skipped }
    }

    /// How many calls wait for a message of `queue`.
    pub(crate) fn waiting(&self, queue: QueueId) -> usize {
        self.waiters.get(&queue).map_or(0, VecDeque::len)
    }

    fn refuse(&mut self, user: Option<&UserName>, reason: String) {
        let refusal = Refusal { user: user.map(UserName::to_string), reason };
        tracing::info!(user = refusal.user, "refused: {:?}", refusal.reason);
        self.refusals.push(refusal, 0);
    }
}
