//! What only a test server does to its endpoint: stopping and starting it, and moving its clock.

use super::Endpoint;
use crate::mqqb::{Host, Time};

impl<H: Host> Endpoint<H> {
    /// Ends every connection, and loses the express messages and acknowledgments that are on their
    /// way out, as a queue manager does that is killed (MS-MQQB 1.3.2.1). The rest stays for
    /// [`resume`](Self::resume).
    pub fn halt(&mut self, now: Time) {
        self.close();
        for (_, connection) in &mut self.connections {
            connection.close(None);
            connection.replies.lose_express();
        }
        self.absent.lose_express();
        for lane in self.lanes().collect::<Vec<_>>() {
            self.update_lane(lane, now.instant, |outgoing, _| outgoing.lose_express());
        }
    }

    /// Takes and opens connections again.
    pub fn resume(&mut self, now: Time) {
        self.closed = false;
        self.check_lanes(now.instant);
    }

    /// Runs the timers after the clock has leapt to `now`. No peer is blamed for the silence.
    pub fn handle_leap(&mut self, now: Time) {
        self.connections.iter_mut().for_each(|(_, c)| c.last_heard = now.instant);
        self.handle_timeout(now);
    }

    /// Changes [`Config::window`](super::Config::window). Peers learn it from the next SessionAck.
    pub fn set_window(&mut self, window: u16) {
        self.config.window = window.max(1);
    }
}
