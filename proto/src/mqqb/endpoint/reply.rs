//! Acknowledgments that we owe senders, and how they get back (MS-MQQB 1.3.5).
//!
//! They go on a connection that the sender has open, or wait for its next one. A host that would
//! dial back takes them over through [`Host::intercept`].

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{ConnectionId, Endpoint};
use crate::mqqb::connection::StreamWatch;
use crate::mqqb::packet::{QueueRef, TransactionAck, UserMessage, admin_ack, transaction_ack};
use crate::mqqb::replies::{Replies, Reply};
use crate::mqqb::{AckTiming, Host, Time};
use crate::{Address, AddressKind, Class, MessageId, ReceivedMessage};

/// An OrderAck waits this long after the last message, and at most the second figure in all
/// (MS-MQQB 3.1.5.8.6, note 52).
const ORDER_ACK_DELAY: Duration = Duration::from_millis(500);
const LONGEST_ORDER_ACK_DELAY: Duration = Duration::from_secs(10);

/// Replies to senders that have no connection. Those of the longest absent are dropped first.
#[derive(Debug, Default)]
pub(super) struct Absent(VecDeque<(Uuid, Replies)>);

impl Absent {
    const MOST_SENDERS: usize = 1024;

    pub(super) fn take(&mut self, sender: Uuid) -> Replies {
        let index = self.0.iter().rposition(|(guid, _)| *guid == sender);
        index.and_then(|index| self.0.remove(index)).map(|(_, replies)| replies).unwrap_or_default()
    }

    pub(super) fn lose_express(&mut self) {
        self.0.iter_mut().for_each(|(_, replies)| replies.lose_express());
    }

    fn add(&mut self, sender: Uuid, more: Replies) {
        let mut replies = self.take(sender);
        replies.adopt(more);
        self.0.push_back((sender, replies));
        while self.0.len() > Self::MOST_SENDERS
            || self.0.iter().map(|(_, replies)| replies.bytes()).sum::<usize>() > Replies::LIMIT
        {
            self.0.pop_front();
        }
    }
}

impl<H: Host> Endpoint<H> {
    /// Sends the acknowledgments of `class` that a message in a local queue has asked for
    /// (MS-MQQB 3.1.7.2). `peer` is where its sender was seen.
    pub fn acknowledge(
        &mut self,
        message: &ReceivedMessage,
        peer: IpAddr,
        class: Class,
        now: Time,
    ) {
        self.send_acks(None, &message.headers(), peer, class, now);
    }

    /// Sends, after all, an acknowledgment that [`Host::intercept`] took.
    pub fn reply(&mut self, ack: &ReceivedMessage, sender: Uuid, peer: IpAddr, now: Time) {
        self.send_reply(None, sender, &mut ack.headers(), peer, now);
    }

    /// `via` is the connection that `packet` has just come on.
    pub(super) fn send_acks(
        &mut self,
        via: Option<ConnectionId>,
        packet: &UserMessage<'_>,
        peer: IpAddr,
        class: Class,
        now: Time,
    ) {
        if let Some(mut ack) = admin_ack(packet, class) {
            self.send_reply(via, packet.source, &mut ack, peer, now);
        }
        let Some(header) = packet.transaction.filter(|header| header.number != 0) else { return };
        if class.is_rejection() || packet.wants_final_ack() && class != Class::ACK_REACH_QUEUE {
            let ack = TransactionAck {
                class,
                sequence: header.sequence,
                number: header.number,
                previous: header.previous,
                message: packet.id(),
            };
            let seen_at = matches!(packet.destination, QueueRef::Direct(_)).then_some(peer);
            transaction_ack(&ack, packet.source, seen_at, |mut ack| {
                self.send_reply(via, packet.source, &mut ack, peer, now);
            });
        }
    }

    /// Notes that a transactional message has come. Even a repeat earns a new OrderAck.
    pub(super) fn watch_stream(
        &mut self,
        id: ConnectionId,
        source: Uuid,
        to: Address,
        now: Instant,
    ) {
        let streams = &mut self.connections[id.0].streams;
        let known = streams.iter().position(|stream| stream.source == source && stream.to == to);
        let known = known.map(|index| streams.swap_remove(index));
        let since = known.as_ref().and_then(|stream| stream.timer).map_or(now, |timer| timer.1);
        let timer = (self.config.timing == AckTiming::Slow)
            .then(|| ((now + ORDER_ACK_DELAY).min(since + LONGEST_ORDER_ACK_DELAY), since));
        streams.push(StreamWatch {
            source,
            to,
            acked: None,
            reply: known.and_then(|stream| stream.reply),
            timer,
        });
    }

    pub(super) fn send_order_acks(&mut self, id: ConnectionId, now: Time) {
        let mut streams = std::mem::take(&mut self.connections[id.0].streams);
        streams.retain_mut(|stream| {
            let connection = &mut self.connections[id.0];
            // Each covers all before it, so none is queued behind one that waits for the window.
            if stream.timer.is_some_and(|(time, _)| !connection.due.passed(time, now.instant))
                || stream.reply.is_some_and(|place| connection.replies.is_waiting(place))
            {
                return true;
            }
            stream.reply = None;
            let peer = connection.origin.peer;
            let is_unsettled = |id: &MessageId| self.unsettled.contains_key(id);
            let (settled, more) = self.history.settled(stream.source, &stream.to, is_unsettled);
            if let Some((sequence, number)) = settled.filter(|_| settled != stream.acked) {
                let ack = TransactionAck {
                    class: Class::ORDER_ACK,
                    sequence,
                    number,
                    previous: number.saturating_sub(1),
                    message: MessageId::from_bytes([0; 20]),
                };
                stream.reply = Some(self.connections[id.0].replies.next_place());
                let direct = matches!(stream.to.kind(), AddressKind::Direct { .. });
                transaction_ack(&ack, stream.source, direct.then_some(peer), |mut ack| {
                    self.send_reply(Some(id), stream.source, &mut ack, peer, now);
                });
            }
            (stream.acked, stream.timer) = (settled, None);
            more || stream.reply.is_some()
        });
        self.connections[id.0].streams = streams;
    }

    fn send_reply(
        &mut self,
        via: Option<ConnectionId>,
        sender: Uuid,
        ack: &mut UserMessage<'_>,
        peer: IpAddr,
        now: Time,
    ) {
        let id = self.new_id();
        (ack.source, ack.number, ack.sent_time) = (id.source, id.number, now.unix);
        if self.host.intercept(ack, sender, peer) {
            return;
        }
        let (recoverable, rejects) = (ack.recoverable, ack.properties.class.is_rejection());
        let reply = Reply { packet: self.reply_keeper.encode(ack), recoverable, rejects };
        match via {
            Some(id) => self.connections[id.0].replies.push(reply),
            None => {
                let mut replies = Replies::default();
                replies.push(reply);
                self.reroute(sender, replies);
            }
        }
    }

    /// Hands replies to a connection of `sender`, or keeps them for its next.
    pub(super) fn reroute(&mut self, sender: Uuid, replies: Replies) {
        if replies.bytes() == 0 {
            return;
        }
        match self.connections.iter_mut().find(|(_, c)| c.handshake.peer == sender && c.is_open()) {
            Some((id, connection)) => {
                connection.replies.adopt(replies);
                self.wishes.poll(ConnectionId(id), connection);
            }
            None => self.absent.add(sender, replies),
        }
    }
}
