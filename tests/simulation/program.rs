//! The program around an endpoint: two queues, kept as an `Inbox` or as the mock keeps them.

use std::collections::VecDeque;
use std::fmt;
use std::net::IpAddr;

use msmq_proto::mqqb::packet::UserMessage;
use msmq_proto::mqqb::{Admitted, Discard, Found, Host, LaneId, Origin, Outcome, Pressure};
use msmq_proto::{Address, ReceivedMessage};

pub const PLAIN: usize = 0;
/// The transactional queue.
pub const ORDERED: usize = 1;
pub const NAMES: [&str; 2] = ["q", "ordered"];

/// What a queue does with a message that comes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Gate {
    #[default]
    Open,
    Denied,
    OverQuota,
    Later,
    NoRoom,
    Elsewhere,
}

/// What an endpoint has told its program.
#[derive(Debug)]
pub enum Told {
    Admitted(ReceivedMessage),
    Discarded(ReceivedMessage, Discard),
    Outcome(Outcome),
}

#[derive(Debug, Default)]
pub struct Program {
    /// Whether a message is safe once it is in a queue, as in the mock. If not, it is safe only
    /// once a consumer has acked it, as in an `Inbox`.
    pub stores: bool,
    /// With this many messages it pushes back, and with twice as many it stops reading.
    pub budget: Option<usize>,
    pub gates: [Gate; 2],
    /// The messages of both queues that no consumer has.
    pub ready: VecDeque<ReceivedMessage>,
    /// Those that consumers have, and have not acked.
    pub lent: Vec<ReceivedMessage>,
    pub told: Vec<Told>,
}

impl Host for Program {
    fn accept(&mut self, peer: IpAddr) -> Option<IpAddr> {
        Some(peer)
    }

    fn find(&mut self, to: Option<&Address>, _: &UserMessage<'_>, _: &Origin) -> Found {
        let path = to.and_then(Address::folded_path).unwrap();
        let queue = NAMES.iter().position(|name| path.ends_with(name)).unwrap();
        match self.gates[queue] {
            Gate::Open | Gate::OverQuota => Found::Queue { queue, transactional: queue == ORDERED },
            Gate::Denied => Found::Discard(Discard::AccessDenied),
            Gate::Later => Found::Later,
            Gate::NoRoom => Found::NoRoom,
            Gate::Elsewhere => Found::Elsewhere,
        }
    }

    fn pressure(&self, _: usize) -> Pressure {
        crate::pair::pressure(self.ready.len() + self.lent.len(), self.budget)
    }

    fn admit(&mut self, queue: usize, message: ReceivedMessage, _: &Origin) -> Admitted {
        if self.gates[queue] == Gate::OverQuota {
            return Admitted::Discard(message, Discard::QueueQuota);
        }
        self.told.push(Told::Admitted(message.clone()));
        self.ready.push_back(message);
        if self.stores { Admitted::Stored } else { Admitted::Unsettled }
    }

    fn discarded(&mut self, message: ReceivedMessage, why: Discard, _: &Origin) {
        self.told.push(Told::Discarded(message, why));
    }

    fn outcome(&mut self, _: LaneId, outcome: Outcome) {
        self.told.push(Told::Outcome(outcome));
    }
}

impl fmt::Display for Told {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admitted(message) => write!(f, "server: {} admitted", message.id().number),
            Self::Discarded(message, why) => write!(f, "server: {} {why:?}", message.id().number),
            Self::Outcome(Outcome { ticket, failed, .. }) => match failed {
                None => write!(f, "client: {ticket} succeeded"),
                Some(failed) => write!(f, "client: {ticket} {:?}", failed.failure),
            },
        }
    }
}
