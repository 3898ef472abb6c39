//! What can happen in a run, and how likely it is.

use std::time::Duration;

use fastrand::Rng;
use msmq_proto::Mode;
use msmq_proto::mqqb::Confirm;

use super::program::{Gate, ORDERED, PLAIN};

#[derive(Debug, Clone, Copy)]
pub enum Who {
    Client,
    Server,
}

/// Messages that are submitted together. If transactional, they are one transaction.
#[derive(Debug, Clone, Copy)]
pub struct Batch {
    pub queue: usize,
    pub count: usize,
    pub size: usize,
    pub mode: Mode,
    pub confirm: Confirm,
    pub timeout: Option<Duration>,
    pub lifetime: Option<Duration>,
}

/// A `link` or an `index` is taken modulo however many there are.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Send(Batch),
    Wait(Duration),
    /// Consumers take up to this many messages, and stall until told to ack or drop them.
    Receive(usize),
    Ack {
        index: usize,
        count: usize,
    },
    Drop {
        index: usize,
    },
    /// The network carries this many more bytes to a side, and then stops.
    Allow(Who, Option<usize>),
    /// One direction of one connection is held up, or flows again.
    Delay {
        link: usize,
        to: Who,
        delayed: bool,
    },
    Cut {
        link: usize,
    },
    /// One side sees the connection end, and the other does not.
    HalfCut {
        link: usize,
        at: Who,
    },
    Reachable(bool),
    Restart(Who),
    Gate(usize, Gate),
    Window(u16),
    /// The client gives up on all that it holds, as closing a sender does.
    Withdraw,
}

pub fn one_of<T: Copy, const N: usize>(rng: &mut Rng, all: [T; N]) -> T {
    all[rng.usize(..N)]
}

/// From milliseconds to minutes, so that it can fall on either side of every timer.
fn time(rng: &mut Rng) -> Duration {
    let longest = one_of(rng, [20, 300, 300, 2000, 2000, 15_000, 90_000]);
    Duration::from_millis(rng.u64(1..=longest))
}

fn who(rng: &mut Rng) -> Who {
    one_of(rng, [Who::Client, Who::Server])
}

fn send(rng: &mut Rng) -> Step {
    let mode =
        one_of(rng, [Mode::Express, Mode::Recoverable, Mode::Transactional, Mode::Transactional]);
    let of_the_wrong_kind = rng.u8(..20) == 0;
    let confirm = one_of(rng, [Confirm::Queued, Confirm::Transferred]);
    // A confirmation can be lost for good, so the client never waits for one without a timeout.
    let timeout = (confirm == Confirm::Queued || rng.bool()).then(|| time(rng) * rng.u32(1..20));
    let (count, size) = match rng.u8(..40) {
        0 => (rng.usize(30..80), 0),
        1 => (rng.usize(1..3), rng.usize(16_000..50_000)),
        _ => (rng.usize(1..5), rng.usize(..200)),
    };
    let queue = if (mode == Mode::Transactional) != of_the_wrong_kind { ORDERED } else { PLAIN };
    let lifetime = (rng.u8(..5) == 0).then(|| Duration::from_secs(rng.u64(1..8)));
    Step::Send(Batch { queue, count, size, mode, confirm, timeout, lifetime })
}

type Draw = fn(&mut Rng) -> Step;

/// Each with its weight.
const WORK: [(usize, Draw); 4] = [
    (8, send),
    (6, |rng| Step::Wait(time(rng))),
    (3, |rng| Step::Receive(rng.usize(1..10))),
    (3, |rng| Step::Ack { index: one_of(rng, [0, 0, 1, 5]), count: rng.usize(1..10) }),
];

const FAULTS: [(usize, Draw); 11] = [
    (1, |rng| Step::Drop { index: rng.usize(..8) }),
    (5, |rng| {
        let most = one_of(rng, [40, 700, 3000, 40_000]);
        Step::Allow(who(rng), (rng.u8(..3) > 0).then(|| rng.usize(..most)))
    }),
    (3, |rng| Step::Delay { link: rng.usize(..8), to: who(rng), delayed: rng.bool() }),
    (3, |rng| Step::Cut { link: rng.usize(..8) }),
    (2, |rng| Step::HalfCut { link: rng.usize(..8), at: who(rng) }),
    (1, |rng| Step::Reachable(rng.u8(..3) > 0)),
    (1, |_| Step::Restart(Who::Server)),
    (1, |_| Step::Restart(Who::Client)),
    (3, |rng| {
        let closed = one_of(
            rng,
            [Gate::Denied, Gate::OverQuota, Gate::Later, Gate::NoRoom, Gate::Elsewhere],
        );
        Step::Gate(one_of(rng, [PLAIN, ORDERED]), one_of(rng, [Gate::Open, Gate::Open, closed]))
    }),
    (1, |rng| Step::Window(one_of(rng, [1, 2, 5, 64]))),
    (1, |_| Step::Withdraw),
];

impl Step {
    /// Each run has only some kinds of fault: all at once would hide what each does to the others.
    pub fn script(rng: &mut Rng) -> Vec<Self> {
        let kinds = WORK.into_iter().chain(FAULTS.into_iter().filter(|_| rng.bool()));
        let draws: Vec<_> =
            kinds.flat_map(|(weight, draw)| std::iter::repeat_n(draw, weight)).collect();
        (0..rng.usize(10..150)).map(|_| draws[rng.usize(..draws.len())](rng)).collect()
    }
}
