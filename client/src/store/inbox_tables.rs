//! The inboxes on disk: their messages, and what each sender has delivered.

use std::net::{IpAddr, Ipv6Addr};

use bytes::Bytes;
use foldhash::HashMap;
use msmq_proto::{Address, MessageId, ReceivedMessage};
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use uuid::Uuid;

use super::disk::{Failure, Meta};
use super::spool::Arrival;
use crate::inbox::Item;

/// How many ids are kept, of all senders together. Windows keeps 10,000.
const HISTORY_IDS: u64 = 100_000;
/// A silent sender's position is forgotten after this many seconds, and adopted if it comes back.
const POSITION_LIFE: u32 = 90 * 24 * 3600;

/// When it arrived, from which address, and its packet.
type Row<'a> = (u32, u128, &'a [u8]);

/// By path in lower case: whether it is transactional.
const QUEUES: TableDefinition<&str, bool> = TableDefinition::new("inboxes");
/// By path and place.
const MESSAGES: TableDefinition<(&str, u64), Row<'_>> = TableDefinition::new("inbox");
/// The ids that each commit added.
const HISTORY: TableDefinition<u64, Vec<(u128, u32)>> = TableDefinition::new("history");
/// By sender and destination: the last sequence and number, and when they came.
const POSITIONS: TableDefinition<(u128, &str), (u64, u32, u32)> = TableDefinition::new("positions");

/// What a restart needs to know of the senders.
#[derive(Debug, Default)]
pub(super) struct Senders {
    /// Oldest first.
    pub(super) ids: Vec<MessageId>,
    pub(super) positions: Vec<(Uuid, Address, (u64, u32))>,
}

pub(super) fn prepare(transaction: &WriteTransaction) -> Result<(), Failure> {
    transaction.open_table(QUEUES).and(transaction.open_table(MESSAGES))?;
    transaction.open_table(HISTORY).and(transaction.open_table(POSITIONS))?;
    Ok(())
}

/// Replaces the list of inboxes.
pub(super) fn declare(
    transaction: &WriteTransaction,
    queues: &[(String, bool)],
) -> Result<(), Failure> {
    let mut table = transaction.open_table(QUEUES)?;
    table.retain(|_, _| false)?;
    for (path, transactional) in queues {
        table.insert(path.as_str(), transactional)?;
    }
    Ok(())
}

/// Adds messages, together with their ids and their senders' new positions.
pub(super) fn add(
    transaction: &WriteTransaction,
    meta: &mut Meta,
    arrivals: &[Arrival],
    now: u32,
) -> Result<(), Failure> {
    let (mut messages, mut positions) = (transaction.open_table(MESSAGES)?, HashMap::default());
    let (mut ids, mut names) = (Vec::new(), msmq_proto::mqqb::packet::AddressCache::default());
    for Arrival { path, message, peer } in arrivals {
        let peer = match peer {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => *ip,
        };
        meta.arrivals += 1;
        messages.insert(
            (&**path, meta.arrivals),
            (message.arrived_unix(), peer.to_bits(), message.packet()),
        )?;
        let headers = message.headers();
        let id = headers.transfer_id();
        ids.push((id.source.as_u128(), id.number));
        if let Some((header, to)) = headers.transaction.zip(names.destination(&headers)) {
            positions.insert((headers.source, to.clone()), (header.sequence, header.number, now));
        }
    }

    let mut table = transaction.open_table(POSITIONS)?;
    for ((source, to), position) in positions {
        table.insert((source.as_u128(), to.folded()), position)?;
    }
    let mut history = transaction.open_table(HISTORY)?;
    while meta.history > HISTORY_IDS
        && let Some((_, oldest)) = history.pop_first()?
    {
        meta.history -= oldest.value().len() as u64;
    }
    meta.history += ids.len() as u64;
    history.insert(meta.commits, ids)?;
    Ok(())
}

pub(super) fn remove(
    transaction: &WriteTransaction,
    removals: &[(std::sync::Arc<str>, u64)],
) -> Result<(), Failure> {
    let mut messages = transaction.open_table(MESSAGES)?;
    removals
        .iter()
        .try_for_each(|(path, place)| Ok(messages.remove((&**path, *place)).map(drop)?))
}

pub(super) fn forget_old_positions(
    transaction: &WriteTransaction,
    now: u32,
) -> Result<(), Failure> {
    Ok(transaction
        .open_table(POSITIONS)?
        .retain(|_, (.., time)| now.saturating_sub(time) < POSITION_LIFE)?)
}

pub(super) fn queues(transaction: &ReadTransaction) -> Result<Vec<(String, bool)>, Failure> {
    let table = transaction.open_table(QUEUES)?;
    table
        .iter()?
        .map(|row| Ok(row.map(|(path, kind)| (path.value().to_owned(), kind.value()))?))
        .collect()
}

pub(super) fn senders(transaction: &ReadTransaction) -> Result<Senders, Failure> {
    let mut senders = Senders::default();
    for row in transaction.open_table(HISTORY)?.iter()? {
        let id = |(source, number)| MessageId { source: Uuid::from_u128(source), number };
        senders.ids.extend(row?.1.value().into_iter().map(id));
    }
    for row in transaction.open_table(POSITIONS)?.iter()? {
        let (key, position) = row?;
        let ((source, to), (sequence, number, _)) = (key.value(), position.value());
        senders.positions.push((Uuid::from_u128(source), to.parse()?, (sequence, number)));
    }
    Ok(senders)
}

/// An inbox's messages after the place `after`, for as long as `has_room` takes them, and whether
/// there are more.
pub(super) fn load(
    transaction: &ReadTransaction,
    path: &str,
    after: u64,
    mut has_room: impl FnMut(&ReceivedMessage) -> bool,
) -> Result<(Vec<Item>, bool), Failure> {
    let (messages, mut items) = (transaction.open_table(MESSAGES)?, Vec::new());
    for row in messages.range((path, after + 1)..=(path, u64::MAX))? {
        let (key, row) = row?;
        let (arrived, peer, packet) = row.value();
        let message = ReceivedMessage::from_packet(Bytes::copy_from_slice(packet), arrived)?;
        if !has_room(&message) {
            return Ok((items, true));
        }
        items.push(Item {
            message,
            place: key.value().1,
            peer: Ipv6Addr::from_bits(peer).to_canonical(),
        });
    }
    Ok((items, false))
}
