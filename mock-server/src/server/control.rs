//! Making the running mock fail: stopping it, cutting connections, moving its clock, and faults.

use std::time::Duration;

use crate::faults::{CallFault, MessageFaults};
use crate::{Error, Fault, MockServer, Protocol};

impl MockServer {
    /// Stops as a queue manager does that is killed: connections are cut and refused, and express
    /// messages, open queues and holds are lost. Everything else stays for [`restart`](Self::restart),
    /// and the test can still look at the queues and fill them.
    pub async fn stop(&self) {
        self.network.set_down(true);
        self.shut(Protocol::Both);
        self.with(|endpoint| {
            self.network.cut(Protocol::Both);
            endpoint.halt(self.node.clock().now());
            endpoint.host.lose_memory();
        });
        self.network.cuts_done().await;
    }

    /// Starts again on the same ports, after [stopping](Self::stop) if it runs. It keeps its
    /// identity, its recoverable messages and acknowledgments, incoming and outgoing, and what it
    /// knows of each sender's ids and transactional position. Faults stay too.
    pub async fn restart(&self) -> Result<(), Error> {
        if !self.network.is_down() {
            self.stop().await;
        }
        self.network.set_down(false);
        self.with(|endpoint| endpoint.resume(self.node.clock().now()));
        self.open_ports()
    }

    /// Cuts the open connections without another byte, and returns how many there were.
    pub async fn cut(&self, protocol: Protocol) -> usize {
        let count = self.network.cut(protocol);
        self.network.cuts_done().await;
        count
    }

    /// How many connections are open.
    pub fn connections(&self, protocol: Protocol) -> usize {
        self.network.connections(protocol)
    }

    /// Lets `time` pass at once for all that the server has now: messages expire, holds and timed
    /// receives end, and slow acknowledgments go. A lifetime counts whole seconds, and is over once
    /// it is exceeded.
    ///
    /// The date stays, so later messages have their full lifetimes; [`Fault::ClockAhead`] moves it.
    pub fn advance(&self, time: Duration) {
        self.node.leap(time, |endpoint| endpoint.host.catch_up(self.node.clock()));
    }

    /// Plays a fault, beside those that are set.
    pub fn inject(&self, fault: Fault) {
        let (network, clock) = (&self.network, self.node.clock());
        let seconds = |time: Duration| i32::try_from(time.as_secs()).unwrap_or(i32::MAX);
        self.with(|endpoint| {
            let faults = &mut endpoint.host.faults;
            faults.injected.push(fault);
            match fault {
                Fault::Refuse(protocol) => self.shut(protocol),
                Fault::Freeze(protocol) => network.freeze(protocol),
                Fault::Delay(protocol, delay) => network.delay(protocol, delay),
                Fault::CutAfter(protocol, packets) => network.cut_after(protocol, packets),
                Fault::Fail(call, n, code) => {
                    network.add_call_fault(call, n, CallFault::Fail(code))
                }
                Fault::LoseCall(call) => network.add_call_fault(call, 1, CallFault::LoseCall),
                Fault::LoseAnswer(call) => network.add_call_fault(call, 1, CallFault::LoseAnswer),
                Fault::Duplicate(n) => faults.duplicates = faults.duplicates.saturating_add(n),
                Fault::Window(messages) => endpoint.set_window(messages),
                Fault::ClockAhead(time) => clock.set_skew(seconds(time)),
                Fault::ClockBehind(time) => clock.set_skew(-seconds(time)),
                // These are looked up in `injected`.
                Fault::WithholdSessionAcks
                | Fault::WithholdStored
                | Fault::Withhold(_)
                | Fault::Lose(_)
                | Fault::Repeat(_)
                | Fault::DialBack(_) => {}
            }
        });
    }

    /// Ends every fault, and sends what was withheld. A server that is stopped stays so.
    ///
    /// It fails only if another program has taken a port that was refusing connections.
    pub fn heal(&self) -> Result<(), Error> {
        self.network.heal();
        self.node.clock().set_skew(0);
        self.with(|endpoint| {
            endpoint.set_window(self.window);
            MessageFaults::heal(endpoint, self.node.clock());
        });
        if self.network.is_down() { Ok(()) } else { self.open_ports() }
    }

    fn shut(&self, protocol: Protocol) {
        self.ports.each().filter(|(of, _)| protocol.covers(*of)).for_each(|(_, port)| port.shut());
    }

    fn open_ports(&self) -> Result<(), Error> {
        let _runtime = self.node.runtime().enter();
        let faults = self.with(|endpoint| endpoint.host.faults.injected.clone());
        let refused = |of| faults.iter().any(|f| matches!(f, Fault::Refuse(on) if on.covers(of)));
        self.ports.each().filter(|(of, _)| !refused(*of)).try_for_each(|(_, port)| port.open())
    }
}
