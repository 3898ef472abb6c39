//! What each sender has delivered, across connections: message ids (MS-MQQB 3.1.5.8.1) and
//! transactional positions (3.1.5.8.6).

use std::collections::VecDeque;

use foldhash::HashMap;
use uuid::Uuid;

use super::Discard;
use super::packet::TransactionHeader;
use crate::{Address, MessageId};

/// Ids remembered of each sender, at least. Windows keeps 10,000 in all; this covers every message that a
/// connection can have unreported, and so every one that can be resent.
const IDS_PER_SENDER: usize = 20_000;
/// Past either, the sender that was heard from longest ago is forgotten.
const MOST_SENDERS: usize = 10_000;
const MOST_WORDS: usize = 1_000_000;
/// A transactional stream takes about as much memory as this many words of ids.
const STREAM_WEIGHT: usize = 100;

/// A place in a transactional sequence: TxSequenceID and TxSequenceNumber.
pub(super) type Position = (u64, u32);

#[derive(Debug, Default)]
pub(super) struct History {
    senders: HashMap<Uuid, Sender>,
    weight: usize,
    clock: u64,
}

#[derive(Debug, Default)]
struct Sender {
    /// Sets of ids, 64 to a word, so that ids in any order cost the same to look up. When `newer`
    /// has [`IDS_PER_SENDER`] of them, it replaces `older`.
    newer: HashMap<u32, u64>,
    older: HashMap<u32, u64>,
    in_newer: usize,
    highest: u32,
    /// One for each spelling of a destination (MS-MQDMPR 3.1.1.5).
    streams: HashMap<Address, Stream>,
    last_used: u64,
}

#[derive(Debug, Default)]
struct Stream {
    accepted: Position,
    settled: Option<Position>,
    /// Accepted messages that no OrderAck may cover yet.
    unsettled: VecDeque<(Position, MessageId)>,
}

impl Sender {
    fn words(&self) -> usize {
        self.newer.len() + self.older.len()
    }
}

impl History {
    #[inline]
    pub(super) fn has(&self, id: MessageId) -> bool {
        self.senders.get(&id.source).is_some_and(|sender| {
            let holds = |ids: &HashMap<u32, u64>| {
                ids.get(&(id.number / 64)).is_some_and(|word| word >> (id.number % 64) & 1 != 0)
            };
            id.number <= sender.highest && (holds(&sender.newer) || holds(&sender.older))
        })
    }

    #[inline]
    pub(super) fn remember(&mut self, id: MessageId) {
        let sender = self.sender(id.source);
        let before = sender.words();
        if sender.in_newer == IDS_PER_SENDER {
            (sender.older, sender.in_newer) = (std::mem::take(&mut sender.newer), 0);
        }
        *sender.newer.entry(id.number / 64).or_default() |= 1 << (id.number % 64);
        sender.in_newer += 1;
        sender.highest = sender.highest.max(id.number);
        let after = sender.words();
        self.weight = self.weight + after - before;
    }

    /// Whether a transactional message is the next of its stream. With `adopt`, an unknown stream
    /// starts wherever its first message is.
    pub(super) fn follows(
        &self,
        source: Uuid,
        to: &Address,
        header: &TransactionHeader,
        adopt: bool,
    ) -> Result<(), Discard> {
        let stream = self.senders.get(&source).and_then(|sender| sender.streams.get(to));
        let (sequence, number) = stream.map_or((0, 0), |stream| stream.accepted);
        let same = header.sequence == sequence;
        if same && header.number <= number {
            Err(Discard::Duplicate)
        } else if same && header.previous <= number
            || header.sequence > sequence && (header.previous == 0 || adopt && stream.is_none())
        {
            Ok(())
        } else {
            Err(Discard::OutOfOrder)
        }
    }

    /// Moves a stream on to the message `id`.
    pub(super) fn advance(
        &mut self,
        source: Uuid,
        to: &Address,
        position: Position,
        id: MessageId,
    ) {
        let streams = &mut self.sender(source).streams;
        let before = streams.len();
        let stream = streams.entry(to.clone()).or_default();
        stream.accepted = position;
        stream.unsettled.push_back((position, id));
        let added = streams.len() - before;
        self.weight += added * STREAM_WEIGHT;
    }

    /// The end of a stream's unbroken run of settled messages, and whether more wait behind it.
    pub(super) fn settled(
        &mut self,
        source: Uuid,
        to: &Address,
        is_unsettled: impl Fn(&MessageId) -> bool,
    ) -> (Option<Position>, bool) {
        let Some(stream) = self.senders.get_mut(&source).and_then(|s| s.streams.get_mut(to)) else {
            return (None, false);
        };
        let is_settled = |(_, id): &mut (_, MessageId)| !is_unsettled(id);
        while let Some((position, _)) = stream.unsettled.pop_front_if(is_settled) {
            stream.settled = Some(position);
        }
        (stream.settled, !stream.unsettled.is_empty())
    }

    #[inline]
    fn sender(&mut self, source: Uuid) -> &mut Sender {
        if self.senders.len() > MOST_SENDERS || self.weight > MOST_WORDS {
            self.forget_oldest();
        }
        self.clock += 1;
        let sender = self.senders.entry(source).or_default();
        sender.last_used = self.clock;
        sender
    }

    #[cold]
    fn forget_oldest(&mut self) {
        let oldest = self.senders.iter().min_by_key(|(_, sender)| sender.last_used);
        if let Some(sender) = oldest.map(|(guid, _)| *guid).and_then(|g| self.senders.remove(&g)) {
            self.weight -= sender.words() + sender.streams.len() * STREAM_WEIGHT;
        }
    }
}
