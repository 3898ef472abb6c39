//! The binary protocol, MS-MQQB: packets, and one state machine for both roles.
//!
//! An [`Endpoint`] is a queue manager's side of the protocol. It takes bytes and the time through
//! `handle_*` calls, and gives bytes and wishes through `poll_*` calls. What is particular to a
//! client or a server, such as its queues, sits behind [`Host`].

mod buffers;
mod connection;
mod endpoint;
mod error;
mod handshake;
mod history;
mod host;
mod outgoing;
pub mod packet;
mod probe;
mod receipts;
mod replies;
mod window;

use std::time::Instant;

pub use buffers::{Frame, Frames, Keeper, Output};
pub use endpoint::{Action, Config, ConnectionId, Endpoint, Flow, LaneId, Server};
pub use error::{ConnectionError, Discard, NotSent, SendFailure, Unconfirmed};
pub use host::{Admitted, Failed, Found, Host, Origin, Outcome, Pressure};
pub use outgoing::{Backlog, Confirm, Counters, Kept, Numbering, Progress, Submission, ticket_of};
pub use receipts::AckTiming;

/// The TCP port of the binary protocol, and the only one that Windows dials (MS-MQQB 2.1.1).
pub const PORT: u16 = 1801;

/// The present, by both clocks that the protocol needs.
#[derive(Debug, Clone, Copy)]
pub struct Time {
    /// For timers.
    pub instant: Instant,
    /// Seconds since 1970, for SentTime and expiry.
    pub unix: u32,
}

/// The earliest of the times at which something has to be looked at again.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Due(Option<Instant>);

impl Due {
    fn by(&mut self, time: Instant) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If it has not, it becomes due.
    fn passed(&mut self, time: Instant, now: Instant) -> bool {
        if time > now {
            self.by(time);
        }
        time <= now
    }

    fn has_come(self, now: Instant) -> bool {
        self.0.is_some_and(|time| time <= now)
    }
}
