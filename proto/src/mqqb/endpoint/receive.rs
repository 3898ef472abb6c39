//! What arrives: handshakes, acknowledgments for our lanes, and messages for the host's queues
//! (MS-MQQB 3.1.5).

use std::time::Duration;

use super::{ConnectionId, Endpoint, LaneId};
use crate::mqqb::handshake::Handshake;
use crate::mqqb::outgoing::{CONFIRMATIONS, Outgoing};
use crate::mqqb::packet::{Packet, SessionHeader, TransactionAck, UserMessage, is_internal};
use crate::mqqb::receipts::Stored;
use crate::mqqb::window::Tag;
use crate::mqqb::{
    Admitted, ConnectionError, Discard, Found, Frame, Frames, Host, Outcome, Pressure, Time,
};
use crate::{Class, MessageId, Mode, ReceivedMessage};

/// What all connections together may hold of packets that have not wholly arrived.
const MOST_UNFINISHED: usize = 256 * 1024 * 1024;

type Handled<T = ()> = Result<T, ConnectionError>;

impl<H: Host> Endpoint<H> {
    /// Handles the whole packets in `frames`. Call [`poll_transmit`](Self::poll_transmit) next.
    pub fn handle_input(&mut self, id: ConnectionId, frames: &mut Frames, now: Time) {
        let connection = &mut self.connections[id.0];
        if connection.closing.is_some() {
            return;
        }
        (connection.woken, connection.paused, connection.last_heard) = (true, false, now.instant);
        let handled = self.handle_frames(id, frames, now);
        let connection = &mut self.connections[id.0];
        self.unfinished -= connection.unfinished_bytes();
        connection.unfinished = frames.unfinished();
        self.unfinished += connection.unfinished_bytes();
        if let Err(error) = handled {
            connection.close(Some(error));
        }
        if self.unfinished > MOST_UNFINISHED {
            self.shed_unfinished();
        }
    }

    /// Ends the connections that have been silent longest within a large packet.
    #[cold]
    fn shed_unfinished(&mut self) {
        while self.unfinished > MOST_UNFINISHED {
            let share = MOST_UNFINISHED / self.connections.len();
            let large = self.connections.iter_mut().filter(|(_, c)| c.unfinished_bytes() > share);
            let Some((id, connection)) = large.min_by_key(|(_, c)| c.last_heard) else { return };
            let (received, size) = connection.unfinished.take().unwrap_or_default();
            self.unfinished -= received;
            connection.close(Some(ConnectionError::Stalled { received, size }));
            self.wishes.poll(ConnectionId(id), connection);
        }
    }

    fn handle_frames(&mut self, id: ConnectionId, frames: &mut Frames, now: Time) -> Handled {
        while let Some(frame) = frames.peek()? {
            let size = frame.bytes.len();
            if is_internal(frame.bytes) || !self.connections[id.0].handshake.is_done() {
                self.handle_internal(id, &Packet::decode(frame.bytes)?, now)?;
            } else if !self.handle_user(id, frame, now)? {
                self.connections[id.0].paused = true;
                return Ok(());
            }
            frames.consume(size);
        }
        // Allocate nothing for a message from a peer that has not shaken hands.
        match frames.unfinished() {
            Some((_, size)) if size > 1024 && !self.connections[id.0].handshake.is_done() => {
                Err(Handshake::OUT_OF_TURN)
            }
            _ => Ok(()),
        }
    }

    fn handle_internal(&mut self, id: ConnectionId, packet: &Packet<'_>, now: Time) -> Handled {
        let connection = &mut self.connections[id.0];
        match packet {
            Packet::SessionAck(header) if connection.handshake.is_done() => {
                return self.handle_session_header(id, header, now);
            }
            _ => connection.handshake.handle(packet)?,
        }
        if connection.handshake.is_done() {
            connection.open();
            connection.replies.adopt(self.absent.take(connection.handshake.peer));
            if let Some(lane) = connection.lane {
                self.lanes[lane.0].outgoing.connected();
            }
        }
        Ok(())
    }

    fn handle_session_header(
        &mut self,
        id: ConnectionId,
        header: &SessionHeader,
        now: Time,
    ) -> Handled {
        let connection = &mut self.connections[id.0];
        let mut released = None;
        connection.window.handle(header, now.instant, |tag| match (tag, connection.lane) {
            (Tag::Reply(tag), _) => connection.replies.delivered(tag),
            (Tag::Outgoing(ticket), Some(lane)) => {
                let tell = &mut |outcome| self.host.outcome(lane, outcome);
                self.lanes[lane.0].outgoing.session_acked(ticket, now.instant, tell);
                released = Some(lane);
            }
            (Tag::Outgoing(_), None) => {}
        })?;
        if let Some(lane) = released {
            self.lanes[lane.0].retry = Duration::ZERO;
            self.update_lane(lane, now.instant, |_, _| true);
        }
        Ok(())
    }

    /// False if the message has to wait, unread.
    #[inline]
    fn handle_user(&mut self, id: ConnectionId, frame: Frame<'_>, now: Time) -> Handled<bool> {
        let packet = &mut UserMessage::default();
        packet.read(frame.bytes)?;
        let is_ack = packet.properties.class != Class::NORMAL;
        let stored = match if is_ack { self.handle_ack(id, packet, now)? } else { None } {
            None if self.connections[id.0].refusing.is_some() => Some(Stored::Never),
            None => self.handle_message(id, packet, frame, now)?,
            handled => handled,
        };
        let Some(stored) = stored else { return Ok(false) };
        let connection = &mut self.connections[id.0];
        if connection.refusing.is_none() {
            connection.receipts.count(packet.recoverable.then_some(stored), now.instant);
        }
        connection.last_message = now.instant;
        if let Some(header) = &packet.session {
            self.handle_session_header(id, header, now)?;
        }
        Ok(true)
    }

    /// Routes an acknowledgment of one of our sends, whichever connection it came on. One that
    /// matches nothing is late, or for another process at our address. `None` for other messages.
    fn handle_ack(
        &mut self,
        id: ConnectionId,
        packet: &UserMessage<'_>,
        now: Time,
    ) -> Handled<Option<Stored>> {
        let (class, now) = (packet.properties.class, now.instant);
        let lane = if packet.destination.ends_with(CONFIRMATIONS) {
            let about = MessageId::from_bytes(packet.properties.correlation_id);
            self.offer(id, now, |lane, mut tell| lane.admin_acked(about, class, now, &mut tell))
        } else if let Some(ack) = TransactionAck::decode(packet)? {
            let lane =
                self.offer(id, now, |lane, mut tell| lane.transaction_acked(&ack, now, &mut tell));
            let is_ours = |lane: &super::Lane| lane.outgoing.source == ack.message.source;
            if ack.class.is_negative()
                && !ack.class.is_rejection()
                && (ack.message.source == self.config.guid
                    || self.lanes.iter().any(|(_, l)| is_ours(l)))
            {
                self.host.not_received(ack.message, ack.class);
            }
            lane
        } else {
            return Ok(None);
        };
        // Each is said only once, so the server has to keep it until the store has written it down.
        if packet.recoverable && lane.is_some_and(|lane| self.lanes[lane.0].outgoing.is_stored()) {
            self.unsettled.insert(packet.id(), id);
            self.host.keep_ack(packet.id());
            return Ok(Some(Stored::WhenSettled(packet.id())));
        }
        Ok(Some(Stored::Now))
    }

    /// Offers an acknowledgment to each lane, the connection's own first, until one takes it.
    fn offer(
        &mut self,
        id: ConnectionId,
        now: std::time::Instant,
        take: impl Fn(&mut Outgoing, &mut dyn FnMut(Outcome)) -> bool,
    ) -> Option<LaneId> {
        let mut lanes =
            self.connections[id.0].lane.into_iter().chain((0..self.lanes.capacity()).map(LaneId));
        lanes.find(|lane| self.lanes.contains(lane.0) && self.update_lane(*lane, now, &take))
    }

    /// Puts a message in its queue or discards it (MS-MQQB 3.1.5.8). `None` if it has to wait.
    #[inline]
    fn handle_message(
        &mut self,
        id: ConnectionId,
        packet: &UserMessage<'_>,
        frame: Frame<'_>,
        now: Time,
    ) -> Handled<Option<Stored>> {
        // Nobody is left to take it, so its sender has to keep it.
        if self.closed {
            return Ok(None);
        }
        let connection = &mut self.connections[id.0];
        let (origin, message_id) = (connection.origin, packet.transfer_id());
        let to = connection.destinations.destination(packet);
        let transaction = packet.transaction.as_ref().zip(to);

        let mut verdict = if packet.transaction.is_none() && self.history.has(message_id) {
            Err(Discard::Duplicate)
        } else {
            match self.host.find(to, packet, &origin) {
                Found::Later => return Ok(None),
                Found::Elsewhere => {
                    let queue =
                        to.map_or("a queue".to_owned(), |to| crate::shown::shown(&to.to_string()));
                    connection.refusing = Some((now.instant, queue));
                    return Ok(Some(Stored::Never));
                }
                Found::NoRoom => return Err(ConnectionError::Quota),
                Found::Discard(why) => Err(why),
                Found::Queue { queue, transactional } => match (transactional, packet.mode()) {
                    (false, Mode::Transactional) => Err(Discard::NotTransactionalQueue),
                    (true, Mode::Express | Mode::Recoverable) => {
                        Err(Discard::NotTransactionalMessage)
                    }
                    _ => Ok(queue),
                },
            }
        };
        let in_stream = transaction.filter(|_| verdict.is_ok());
        if let Some((header, to)) = in_stream {
            let adopt = self.config.adopt_sequences;
            verdict = self.history.follows(packet.source, to, header, adopt).and(verdict);
        }
        // A resend that is older than the history still joins its delivery.
        if packet.recoverable && verdict.is_ok() && self.unsettled.contains_key(&message_id) {
            verdict = Err(Discard::Duplicate);
        }
        if let Ok(queue) = verdict {
            match self.host.pressure(queue) {
                Pressure::Full => return Ok(None),
                Pressure::High if !connection.congested.contains(&queue) => {
                    connection.congested.push(queue);
                }
                _ => {}
            }
        }

        // From here the message counts as seen, even if it is rejected.
        if let Some((header, to)) = in_stream {
            if verdict.is_ok() {
                self.history.advance(
                    packet.source,
                    to,
                    (header.sequence, header.number),
                    message_id,
                );
            }
            let to = to.clone();
            self.watch_stream(id, packet.source, to, now.instant);
        } else if packet.transaction.is_none() && verdict != Err(Discard::Duplicate) {
            self.history.remember(message_id);
        }
        let message = ReceivedMessage::new(self.keeper.keep(frame), packet, now.unix);
        let admitted = match verdict {
            Ok(_) if packet.has_expired(now.unix) => Admitted::Discard(message, Discard::Expired),
            Ok(queue) => self.host.admit(queue, message, &origin),
            Err(why) => Admitted::Discard(message, why),
        };
        let (class, stored) = match admitted {
            Admitted::Unsettled | Admitted::Unconfirmed if packet.recoverable => {
                self.unsettled.insert(message_id, id);
                let confirmed = matches!(admitted, Admitted::Unsettled);
                (confirmed.then_some(Class::ACK_REACH_QUEUE), Stored::WhenSettled(message_id))
            }
            Admitted::Unconfirmed => (None, Stored::Now),
            Admitted::Stored | Admitted::Unsettled => (Some(Class::ACK_REACH_QUEUE), Stored::Now),
            Admitted::Discard(message, why) => {
                self.host.discarded(message, why, &origin);
                let owed = why == Discard::Duplicate && self.host.owes_confirmation(message_id);
                (
                    why.class().or(owed.then_some(Class::ACK_REACH_QUEUE)),
                    self.when_to_report(id, message_id, why),
                )
            }
        };
        if let Some(class) = class.filter(|c| c.is_negative() || packet.properties.acks.bits() != 0)
        {
            self.send_acks(Some(id), packet, origin.peer, class, now);
        }
        Ok(Some(stored))
    }

    fn when_to_report(&mut self, id: ConnectionId, message: MessageId, why: Discard) -> Stored {
        if let Some(newest) = self.unsettled.get_mut(&message) {
            *newest = id;
            Stored::WhenSettled(message)
        } else if self.config.report_discards || why.class().is_none() {
            Stored::Now
        } else {
            Stored::Never
        }
    }
}
