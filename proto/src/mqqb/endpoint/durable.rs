//! What a store on disk needs of the endpoint: lanes that outlive the process, and the history of
//! those who send to us (MS-MQQB 3.1.1.3.2).

use std::time::Duration;

use uuid::Uuid;

use super::{Endpoint, LaneId, Server};
use crate::mqqb::{Host, Kept, Progress, Time};
use crate::{Address, Message, MessageId};

impl<H: Host> Endpoint<H> {
    /// As [`open_lane`](Self::open_lane), for messages that a store has numbered as the queue
    /// manager `source`. They wait as long as it takes, but for no more than `patience` between
    /// being stored by the server and being confirmed.
    ///
    /// Only failures are told to [`Host::outcome`], and the acknowledgments about them go through
    /// [`Host::keep_ack`].
    pub fn open_stored_lane(
        &mut self,
        server: Server,
        destination: &Address,
        source: Uuid,
        patience: Duration,
    ) -> LaneId {
        let lane = self.open_lane_as(source, server, destination);
        self.lanes[lane.0].outgoing.make_stored(patience);
        lane
    }

    /// Adds a message from the store, in the order of the tickets.
    pub fn restore(&mut self, lane: LaneId, message: Message, kept: &Kept, now: Time) {
        self.lanes[lane.0].outgoing.restore(message, kept, now);
        self.serve(lane, now.instant);
    }

    /// The last ticket that the lane would transmit now, if it has not been permitted to.
    pub fn wanted_permit(&self, lane: LaneId) -> Option<u64> {
        self.lanes[lane.0].outgoing.wanted_permit()
    }

    /// Lets the lane transmit up to `ticket`. The store writes that down first, so that after a
    /// crash it knows which messages the server may have.
    pub fn permit(&mut self, lane: LaneId, ticket: u64, now: Time) {
        self.lanes[lane.0].outgoing.permit(ticket);
        self.serve(lane, now.instant);
    }

    /// How far a restored message has come.
    pub fn progress(&mut self, lane: LaneId, ticket: u64) -> Progress {
        self.lanes[lane.0].outgoing.progress(ticket)
    }

    /// Lets the server forget an acknowledgment that went through [`Host::keep_ack`].
    pub fn settle_ack(&mut self, id: MessageId) {
        self.settle_id(id);
    }

    /// Takes up what senders had delivered before a restart: ids, oldest first, and by sender and
    /// destination the last transactional sequence and number.
    pub fn restore_history(
        &mut self,
        ids: &[MessageId],
        positions: &[(Uuid, Address, (u64, u32))],
    ) {
        ids.iter().for_each(|id| self.history.remember(*id));
        for (source, to, position) in positions {
            self.history.advance(*source, to, *position, MessageId::from_bytes([0; 20]));
        }
    }
}
