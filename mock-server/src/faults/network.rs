//! The mock's connections, and the faults that are set on them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use msmq_proto::Hresult;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

use super::{Call, Protocol};

#[derive(Debug, Default)]
pub(crate) struct Network {
    /// Rises with each change, so that a connection takes the lock only after one.
    version: AtomicU64,
    has_call_faults: AtomicBool,
    state: Mutex<State>,
    emptied: Notify,
}

#[derive(Debug, Default)]
struct State {
    down: bool,
    wires: Slab<Entry>,
    frozen: Vec<Protocol>,
    /// The last that covers a protocol applies.
    delays: Vec<(Protocol, Duration)>,
    /// The packets left before each cut.
    cuts: VecDeque<(Protocol, usize)>,
    calls: VecDeque<(Call, usize, CallFault)>,
}

#[derive(Debug)]
struct Entry {
    protocol: Protocol,
    /// The peer's address and ours.
    ends: Option<(SocketAddr, SocketAddr)>,
    waker: Waker,
    fate: Fate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Open,
    CutAtNextWrite,
    Cut,
}

/// What applies to one connection. The default is no fault.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Conditions {
    pub(super) fate: Fate,
    pub(super) frozen: bool,
    pub(super) delay: Duration,
    pub(super) counted: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum CallFault {
    Fail(Hresult),
    LoseCall,
    LoseAnswer,
}

impl Network {
    fn change<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = act(&mut state);
        self.has_call_faults.store(!state.calls.is_empty(), Ordering::Release);
        self.version.fetch_add(1, Ordering::Release);
        state.wires.iter().for_each(|(_, wire)| wire.waker.wake_by_ref());
        result
    }

    /// Returns how many connections it cut.
    pub(crate) fn cut(&self, protocol: Protocol) -> usize {
        self.change(|state| {
            let wires = state.wires.iter_mut().filter(|(_, wire)| protocol.covers(wire.protocol));
            let before = wires.map(|(_, wire)| std::mem::replace(&mut wire.fate, Fate::Cut));
            before.filter(|fate| *fate != Fate::Cut).count()
        })
    }

    /// While it is down, a connection that was on its way is cut as it arrives.
    pub(crate) fn set_down(&self, down: bool) {
        self.state.lock().down = down;
    }

    pub(crate) fn is_down(&self) -> bool {
        self.state.lock().down
    }

    pub(crate) fn freeze(&self, protocol: Protocol) {
        self.change(|state| state.frozen.push(protocol));
    }

    pub(crate) fn delay(&self, protocol: Protocol, delay: Duration) {
        self.change(|state| state.delays.push((protocol, delay)));
    }

    pub(crate) fn cut_after(&self, protocol: Protocol, packets: usize) {
        self.change(|state| state.cuts.push_back((protocol, packets.max(1))));
    }

    pub(crate) fn add_call_fault(&self, call: Call, times: usize, fault: CallFault) {
        self.change(|state| state.calls.extend((times > 0).then_some((call, times, fault))));
    }

    pub(crate) fn heal(&self) {
        self.change(|state| {
            let wires = std::mem::take(&mut state.wires);
            *state = State { down: state.down, wires, ..State::default() };
        });
    }

    #[inline]
    pub(crate) fn has_call_faults(&self) -> bool {
        self.has_call_faults.load(Ordering::Acquire)
    }

    /// Uses up the first fault for `call`, which has come on the connection between `ends`.
    pub(crate) fn call_fault(
        &self,
        call: Call,
        ends: (SocketAddr, SocketAddr),
    ) -> Option<CallFault> {
        let index = self.state.lock().calls.iter().position(|(kind, ..)| *kind == call)?;
        self.change(|state| {
            let (_, times, fault) = state.calls.get_mut(index).filter(|entry| entry.0 == call)?;
            *times -= 1;
            let fault = *fault;
            state.calls.retain(|(_, times, _)| *times > 0);
            if let CallFault::LoseAnswer = fault {
                let is_it = |wire: &Entry| wire.ends == Some(ends) && wire.fate == Fate::Open;
                let wires = state.wires.iter_mut().filter(|(_, wire)| is_it(wire));
                wires.for_each(|(_, wire)| wire.fate = Fate::CutAtNextWrite);
            }
            Some(fault)
        })
    }

    pub(crate) fn connections(&self, protocol: Protocol) -> usize {
        self.state.lock().wires.iter().filter(|(_, wire)| protocol.covers(wire.protocol)).count()
    }

    /// Waits until every connection that was cut has closed its socket.
    pub(crate) async fn cuts_done(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.state.lock().wires.iter().all(|(_, wire)| wire.fate != Fate::Cut) {
                return;
            }
            emptied.await;
        }
    }

    #[inline]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(super) fn join(&self, protocol: Protocol, ends: Option<(SocketAddr, SocketAddr)>) -> usize {
        let mut state = self.state.lock();
        let fate = if state.down { Fate::Cut } else { Fate::Open };
        state.wires.insert(Entry { protocol, ends, waker: Waker::noop().clone(), fate })
    }

    pub(super) fn leave(&self, key: usize) {
        self.state.lock().wires.remove(key);
        self.emptied.notify_waiters();
    }

    /// What applies to a connection, and the version of that. `waker` hears of the next change.
    pub(super) fn conditions(&self, key: usize, waker: &Waker) -> (Conditions, u64) {
        let mut state = self.state.lock();
        state.wires[key].waker.clone_from(waker);
        let Entry { protocol, fate, .. } = state.wires[key];
        let delay = state.delays.iter().rfind(|(on, _)| on.covers(protocol));
        let conditions = Conditions {
            fate,
            frozen: state.frozen.iter().any(|on| on.covers(protocol)),
            delay: delay.map_or(Duration::ZERO, |(_, delay)| *delay),
            counted: state.cuts.iter().any(|(on, _)| on.covers(protocol)),
        };
        (conditions, self.version())
    }

    /// Counts a packet that a connection has delivered, and cuts it if that was the last.
    pub(super) fn count_packet(&self, key: usize) {
        let mut state = self.state.lock();
        let protocol = state.wires[key].protocol;
        let Some((_, left)) = state.cuts.iter_mut().find(|(on, _)| on.covers(protocol)) else {
            return;
        };
        *left -= 1;
        if *left == 0 {
            state.cuts.retain(|(_, left)| *left > 0);
            state.wires[key].fate = Fate::Cut;
            drop(state);
            self.change(|_| ());
        }
    }
}
