//! What each sender has delivered, across connections: message ids (MS-MQQB 3.1.5.8.1) and
//! transactional positions (3.1.5.8.6).

use std::collections::VecDeque;

use foldhash::HashMap;
use uuid::Uuid;

use super::Discard;
use super::packet::TransactionHeader;
use crate::{Address, MessageId};

/// Ids remembered of each sender. Windows keeps 10,000 in all; this covers every message that a
/// connection can have unreported, and so every one that can be resent.
const IDS_PER_SENDER: u64 = 20_000;
/// Past either, the sender that was heard from longest ago is forgotten.
const MOST_SENDERS: usize = 10_000;
const MOST_RUNS: usize = 1_000_000;
/// A transactional stream takes about as much memory as this many runs.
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
    /// Runs of consecutive ids, first and last, in order of arrival.
    runs: VecDeque<(u32, u32)>,
    ids: u64,
    highest: u32,
    /// One for each spelling of a destination (MS-MQDMPR 3.1.1.5).
    streams: HashMap<Address, Stream>,
    last_used: u64,
}

#[derive(Debug, Default)]
struct Stream {
    accepted: Position,
    settled: Option<Position>,
    /// Accepted messages that no OrderAck may cover yet, with their message numbers.
    unsettled: VecDeque<(Position, u32)>,
}

impl History {
    #[inline]
    pub(super) fn has(&self, id: MessageId) -> bool {
        self.senders.get(&id.source).is_some_and(|sender| {
            let holds = |&(first, last): &(u32, u32)| (first..=last).contains(&id.number);
            id.number <= sender.highest && sender.runs.iter().rev().any(holds)
        })
    }

    #[inline]
    pub(super) fn remember(&mut self, id: MessageId) {
        let sender = self.sender(id.source);
        let before = sender.runs.len();
        match sender.runs.back_mut() {
            Some((_, last)) if last.checked_add(1) == Some(id.number) => *last = id.number,
            _ => sender.runs.push_back((id.number, id.number)),
        }
        sender.highest = sender.highest.max(id.number);
        if sender.ids < IDS_PER_SENDER {
            sender.ids += 1;
        } else if sender.runs.pop_front_if(|(first, last)| first == last).is_none() {
            sender.runs[0].0 += 1;
        }
        let after = sender.runs.len();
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
    pub(super) fn advance(&mut self, id: MessageId, to: &Address, position: Position) {
        let streams = &mut self.sender(id.source).streams;
        let before = streams.len();
        let stream = streams.entry(to.clone()).or_default();
        stream.accepted = position;
        stream.unsettled.push_back((position, id.number));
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
        let is_settled =
            |&mut (_, number): &mut (_, u32)| !is_unsettled(&MessageId { source, number });
        while let Some((position, _)) = stream.unsettled.pop_front_if(is_settled) {
            stream.settled = Some(position);
        }
        (stream.settled, !stream.unsettled.is_empty())
    }

    #[inline]
    fn sender(&mut self, source: Uuid) -> &mut Sender {
        if self.senders.len() > MOST_SENDERS || self.weight > MOST_RUNS {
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
            self.weight -= sender.runs.len() + sender.streams.len() * STREAM_WEIGHT;
        }
    }
}
