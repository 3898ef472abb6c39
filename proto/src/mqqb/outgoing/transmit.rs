//! Puts an outgoing queue's messages on the wire (MS-MQQB 3.1.7.1).

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{Confirm, Outgoing};
use crate::mqqb::packet::{QueueRef, TransactionHeader};
use crate::mqqb::window::{Tag, Window};
use crate::mqqb::{Due, Outcome, Output, Time};
use crate::{Mode, utf16};

/// The open session that messages go out on.
pub(in crate::mqqb) struct Link<'a> {
    pub(in crate::mqqb) peer: Uuid,
    /// Our confirmations queue as this server can reach it, in UTF-16.
    pub(in crate::mqqb) confirmations: &'a [u8],
    pub(in crate::mqqb) window: &'a mut Window,
    pub(in crate::mqqb) out: &'a mut Output,
    pub(in crate::mqqb) due: &'a mut Due,
}

impl Outgoing {
    pub(in crate::mqqb) fn transmit(
        &mut self,
        link: &mut Link<'_>,
        now: Time,
        tell: &mut impl FnMut(Outcome),
    ) {
        // While the server withholds read acknowledgments it is busy, and has lost nothing.
        if link.window.all_read() && self.sequence.poll_resend(now.instant, link.due) {
            self.entries.rewind(|entry| entry.is_in_sequence());
        }
        let a_second_ago = now.instant.checked_sub(Duration::from_secs(1)).unwrap_or(now.instant);
        while self.entries.cursor < self.entries.end() && link.out.has_room() {
            let index = self.entries.cursor;
            let entry = &self.entries[index];
            if entry.message.is_some() && !entry.in_flight && !entry.transferred {
                if entry.expires.is_some_and(|time| time <= now.instant) {
                    self.expire(index, now.instant, tell);
                } else if self.transmit_one(index, link, now, a_second_ago).is_none() {
                    break;
                }
            }
            self.entries.cursor += 1;
        }
        self.entries.tidy();
    }

    /// `None` if the message has to wait, and with it those behind it.
    #[inline]
    fn transmit_one(
        &mut self,
        index: usize,
        link: &mut Link<'_>,
        now: Time,
        a_second_ago: Instant,
    ) -> Option<()> {
        let entry = &self.entries[index];
        let message = entry.message.as_ref()?;
        let confirmed = entry.terms.confirm == Confirm::Queued;
        let first_time = !entry.transmitted;
        if confirmed && first_time && !self.probe.allows(now.instant, link.due) {
            return None;
        }
        if entry.ticket > self.permitted {
            self.held_back = Some(entry.ticket);
            return None;
        }
        let kept = message.mode != Mode::Express;
        let recoverable = link.window.permit(kept, now.instant, link.due)?;

        self.label.clear();
        if !message.label.is_empty() {
            utf16::append(&message.label, &mut self.label);
        }
        let confirm_to = confirmed.then_some(QueueRef::Direct(link.confirmations));
        let mut packet = message.to_packet(&self.label, QueueRef::None, confirm_to);
        packet.send_to(QueueRef::of(&self.destination), link.peer);
        packet.source = self.source;
        packet.number = entry.ticket as u32;
        packet.recoverable = recoverable;
        packet.sent_time = entry.sent_time.unwrap_or_else(|| {
            let waited = || now.instant.duration_since(entry.terms.at).as_secs() as u32;
            if entry.terms.at > a_second_ago { now.unix } else { now.unix.saturating_sub(waited()) }
        });
        if let Some(header) = entry.transaction {
            // The last message still held, so that one that expired or was rejected blocks nothing
            // (MS-MQQB 3.1.7.1.3).
            let held = self.entries.before(index).find(|earlier| earlier.is_in_sequence());
            let none_held = if first_time { self.sequence.acked } else { 0 };
            let previous = held.and_then(|e| e.transaction).map_or(none_held, |h| h.number);
            packet.transaction = Some(TransactionHeader { previous, ..header });
            self.sequence.transmitted(&header, now.instant);
        }
        link.out.push(&packet, message.body.bytes());
        link.window.count(Tag::Outgoing(entry.ticket), recoverable, kept, now.instant);
        if confirmed && first_time {
            self.probe.asked(entry.ticket);
        }

        let sent_time = packet.sent_time;
        let entry = &mut self.entries[index];
        (entry.sent_time, entry.resent) = (Some(sent_time), !first_time);
        (entry.transmitted, entry.in_flight) = (true, true);
        Some(())
    }
}
