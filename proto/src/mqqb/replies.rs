//! Acknowledgment messages on their way back to a sender, kept until it has them.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;

use super::packet::UserMessage;
use super::window::{Tag, Window};
use super::{Due, Output};

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) packet: Bytes,
    pub(super) recoverable: bool,
    pub(super) rejects: bool,
}

#[derive(Debug, Default)]
pub(super) struct Replies {
    waiting: VecDeque<Reply>,
    sent: VecDeque<Option<Reply>>,
    /// The tag of the front of `sent`.
    first: u64,
    bytes: usize,
    /// How many of `waiting` reject a message.
    rejections: usize,
}

impl Replies {
    /// Past this, the peer's messages are held back until it has taken some replies.
    const BACKED_UP: usize = 1024 * 1024;
    /// Past this, the peer is not taking them.
    pub(super) const LIMIT: usize = 64 * 1024 * 1024;

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.bytes > Self::BACKED_UP && !self.waiting.is_empty()
    }

    pub(super) fn all_sent(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn owes_rejection(&self) -> bool {
        self.rejections > 0
    }

    pub(super) fn next_place(&self) -> u64 {
        self.first + (self.sent.len() + self.waiting.len()) as u64
    }

    pub(super) fn is_waiting(&self, place: u64) -> bool {
        (self.first + self.sent.len() as u64..self.next_place()).contains(&place)
    }

    pub(super) fn push(&mut self, reply: Reply) {
        self.bytes += reply.packet.len();
        self.rejections += usize::from(reply.rejects);
        self.waiting.push_back(reply);
    }

    /// Takes over what `other` has not delivered.
    pub(super) fn adopt(&mut self, other: Self) {
        other.sent.into_iter().flatten().chain(other.waiting).for_each(|reply| self.push(reply));
    }

    /// Only for a connection that has ended, as the tags start again.
    pub(super) fn lose_express(&mut self) {
        let Self { sent, waiting, .. } = std::mem::take(self);
        let kept = sent.into_iter().flatten().chain(waiting).filter(|reply| reply.recoverable);
        kept.for_each(|reply| self.push(reply));
    }

    pub(super) fn transmit(
        &mut self,
        window: &mut Window,
        out: &mut Output,
        now: Instant,
        due: &mut Due,
    ) {
        while out.has_room()
            && let Some(reply) = self.waiting.front()
            && let Some(recoverable) = window.permit(reply.recoverable, now, due)
        {
            let tag = Tag::Reply(self.first + self.sent.len() as u64);
            window.count(tag, recoverable, reply.recoverable, now);
            let start = out.tail.len();
            out.tail.extend_from_slice(&reply.packet);
            if recoverable {
                UserMessage::make_recoverable(&mut out.tail[start..]);
            }
            self.rejections -= usize::from(reply.rejects);
            self.sent.push_back(self.waiting.pop_front());
        }
    }

    pub(super) fn delivered(&mut self, tag: u64) {
        let reply = self.sent.get_mut(tag.wrapping_sub(self.first) as usize).and_then(Option::take);
        self.bytes -= reply.map_or(0, |reply| reply.packet.len());
        while self.sent.pop_front_if(|reply| reply.is_none()).is_some() {
            self.first += 1;
        }
    }
}
