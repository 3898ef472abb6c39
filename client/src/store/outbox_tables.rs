//! The outbox on disk: its messages, their destinations, idempotency keys, and what failed.
//!
//! A message is stored as the packet that would carry it (MS-MQMQ 2.2.20).

use bytes::Bytes;
use foldhash::HashMap;
use msmq_proto::mqqb::packet::TransactionHeader;
use msmq_proto::mqqb::{Confirm, Kept, Numbering, SendFailure, Server, Unconfirmed};
use msmq_proto::{Address, Class, Message, MessageId, Mode, ReceivedMessage};
use redb::{
    ReadTransaction, ReadableTable, ReadableTableMetadata, Table, TableDefinition, WriteTransaction,
};

use super::disk::{Failure, Meta};
use super::{List, Undelivered};

/// How long an idempotency key is remembered, in seconds.
const KEY_LIFE: u32 = 7 * 24 * 3600;

/// Sequence, number, transaction, first, last.
type Place = (u64, u32, u32, bool, bool);
/// A destination's address in lower case, and a ticket.
type Slot<'a> = (&'a str, u64);
/// Whether it is confirmed as queued, its place in a sequence, and its packet.
type Row<'a> = (bool, Option<Place>, &'a [u8]);
/// Address, host, port, messages, the last ticket that may have been transmitted, and numbering.
type DestinationRow<'a> = (&'a str, &'a str, u16, u64, u64, (u64, u32, u64));
/// Class, reason, address, host, port, whether it was to be confirmed as queued, and its packet.
type FailedRow<'a> = (u16, &'a str, &'a str, &'a str, u16, bool, &'a [u8]);

const MESSAGES: TableDefinition<Slot<'_>, Row<'_>> = TableDefinition::new("outbox");
/// The messages that are in their queue, and not yet reported stored.
const CONFIRMED: TableDefinition<u64, ()> = TableDefinition::new("outbox-confirmed");
const DESTINATIONS: TableDefinition<&str, DestinationRow<'_>> =
    TableDefinition::new("destinations");
/// A destination and a key give a ticket.
const KEYS: TableDefinition<(&str, &str), u64> = TableDefinition::new("keys");
/// The same keys, by time and ticket.
const KEY_AGES: TableDefinition<(u32, u64), (&str, &str)> = TableDefinition::new("key-ages");
const DEAD_LETTERS: TableDefinition<u64, FailedRow<'_>> = TableDefinition::new("dead-letters");
const UNCONFIRMED: TableDefinition<u64, FailedRow<'_>> = TableDefinition::new("unconfirmed");

fn table_of(list: List) -> TableDefinition<'static, u64, FailedRow<'static>> {
    match list {
        List::DeadLetters => DEAD_LETTERS,
        List::Unconfirmed => UNCONFIRMED,
    }
}

/// A queue that has messages in the outbox.
#[derive(Debug, Clone)]
pub(super) struct Destination {
    pub(super) address: Address,
    pub(super) server: Server,
    pub(super) messages: u64,
    /// No message with a higher ticket has ever been transmitted.
    pub(super) permitted: u64,
    numbering: Numbering,
}

impl Destination {
    fn from_row(
        (address, host, port, messages, permitted, numbers): DestinationRow<'_>,
    ) -> Result<Self, Failure> {
        let (server, (id, last, held)) = (Server { host: host.to_owned(), port }, numbers);
        Ok(Self {
            address: address.parse()?,
            server,
            messages,
            permitted,
            numbering: Numbering { id, last, held },
        })
    }
}

/// The outbox's tables in one write transaction. [`finish`](Self::finish) must follow.
pub(super) struct Writer<'t> {
    transaction: &'t WriteTransaction,
    messages: Table<'t, Slot<'static>, Row<'static>>,
    confirmed: Table<'t, u64, ()>,
    destinations: Table<'t, &'static str, DestinationRow<'static>>,
    touched: HashMap<Address, Destination>,
}

pub(super) fn prepare(transaction: &WriteTransaction) -> Result<(), Failure> {
    Writer::new(transaction)?;
    transaction.open_table(KEYS).and(transaction.open_table(KEY_AGES))?;
    transaction.open_table(DEAD_LETTERS).and(transaction.open_table(UNCONFIRMED))?;
    Ok(())
}

impl<'t> Writer<'t> {
    pub(super) fn new(transaction: &'t WriteTransaction) -> Result<Self, Failure> {
        Ok(Self {
            transaction,
            messages: transaction.open_table(MESSAGES)?,
            confirmed: transaction.open_table(CONFIRMED)?,
            destinations: transaction.open_table(DESTINATIONS)?,
            touched: HashMap::default(),
        })
    }

    fn destination(&mut self, address: &Address) -> Result<&mut Destination, Failure> {
        if !self.touched.contains_key(address) {
            let stored = self
                .destinations
                .get(address.folded())?
                .map(|row| Destination::from_row(row.value()));
            let new = || Destination {
                address: address.clone(),
                server: Server { host: String::new(), port: 0 },
                messages: 0,
                permitted: 0,
                numbering: Numbering::default(),
            };
            self.touched.insert(address.clone(), stored.transpose()?.unwrap_or_else(new));
        }
        self.touched.get_mut(address).ok_or_else(|| "a destination is missing".into())
    }

    /// Adds checked messages, as one transaction if they are transactional. Returns the first ticket.
    pub(super) fn add(
        &mut self,
        meta: &mut Meta,
        (server, to): &(Server, Address),
        messages: &[Message],
        confirm: Confirm,
        now: u32,
    ) -> Result<u64, Failure> {
        let mut first = None;
        for (index, message) in messages.iter().enumerate() {
            let (ticket, destination) = (meta.counters.next_ticket(), self.destination(to)?);
            if !destination.numbering.has_room() {
                return Err(
                    "a transactional sequence has run out of numbers, and has to drain".into()
                );
            }
            destination.server.clone_from(server);
            destination.messages += 1;
            let place = (message.mode == Mode::Transactional).then(|| {
                let header = destination
                    .numbering
                    .next((index == 0, index + 1 == messages.len()), &mut meta.counters);
                (header.sequence, header.number, header.transaction, header.first, header.last)
            });
            let stored = ReceivedMessage::sent_locally(message, to, meta.id_of(ticket), now)?;
            self.messages.insert(
                (to.folded(), ticket),
                (confirm == Confirm::Queued, place, stored.packet()),
            )?;
            first.get_or_insert(ticket);
        }
        first.ok_or_else(|| "there is no message to add".into())
    }

    /// The ticket that `key` was given before.
    pub(super) fn find_key(&self, to: &Address, key: &str) -> Result<Option<u64>, Failure> {
        Ok(self.transaction.open_table(KEYS)?.get((to.folded(), key))?.map(|ticket| ticket.value()))
    }

    /// Remembers a key, and forgets some whose time is over.
    pub(super) fn add_key(
        &self,
        to: &Address,
        key: &str,
        ticket: u64,
        now: u32,
    ) -> Result<(), Failure> {
        let (mut keys, mut ages) =
            (self.transaction.open_table(KEYS)?, self.transaction.open_table(KEY_AGES)?);
        for old in ages.extract_if(..(now.saturating_sub(KEY_LIFE), 0), |_, _| true)?.take(16) {
            keys.remove(old?.1.value())?;
        }
        keys.insert((to.folded(), key), ticket)?;
        ages.insert((now, ticket), (to.folded(), key))?;
        Ok(())
    }

    pub(super) fn permit(&mut self, to: &Address, ticket: u64) -> Result<(), Failure> {
        let destination = self.destination(to)?;
        destination.permitted = destination.permitted.max(ticket);
        Ok(())
    }

    pub(super) fn confirm(&mut self, ticket: u64) -> Result<(), Failure> {
        self.confirmed.insert(ticket, ())?;
        Ok(())
    }

    /// Removes a message. One that has `failed` goes on the list for its kind of failure.
    pub(super) fn remove(
        &mut self,
        to: &Address,
        ticket: u64,
        failed: Option<&SendFailure>,
    ) -> Result<(), Failure> {
        let Destination { address, server, .. } = self.destination(to)?.clone();
        self.confirmed.remove(ticket)?;
        let Some(row) = self.messages.remove((to.folded(), ticket))? else { return Ok(()) };
        let (queued, place, packet) = row.value();
        if let Some(failure) = failed {
            let (list, class) = match failure {
                SendFailure::Rejected(class) => (List::DeadLetters, *class),
                // With no deadline before it is transmitted, only its lifetime leaves one unsent.
                SendFailure::NotSent(_) => (List::DeadLetters, Class::NACK_REACH_QUEUE_TIMEOUT),
                SendFailure::Unconfirmed(Unconfirmed::Expired) => {
                    (List::Unconfirmed, Class::NACK_REACH_QUEUE_TIMEOUT)
                }
                SendFailure::Unconfirmed(Unconfirmed::RepeatRejected(class)) => {
                    (List::Unconfirmed, *class)
                }
                SendFailure::Unconfirmed(_) => (List::Unconfirmed, Class::NORMAL),
            };
            let (reason, address) = (failure.to_string(), address.to_string());
            let entry = (class.0, &*reason, &*address, &*server.host, server.port, queued, packet);
            self.transaction.open_table(table_of(list))?.insert(ticket, entry)?;
        }
        drop(row);
        let destination = self.destination(to)?;
        destination.messages -= 1;
        destination.numbering.held -= u64::from(place.is_some());
        Ok(())
    }

    /// Takes a message off its list, and with `resend`, adds it as a new one. Returns the ticket
    /// that it has last had, or `None` if it was not listed.
    pub(super) fn unlist(
        &mut self,
        meta: &mut Meta,
        id: MessageId,
        resend: bool,
        now: u32,
    ) -> Result<Option<u64>, Failure> {
        let Some(ticket) = meta.ticket_of(id) else { return Ok(None) };
        for list in [DEAD_LETTERS, UNCONFIRMED] {
            let mut table = self.transaction.open_table(list)?;
            let Some(row) = table.remove(ticket)? else { continue };
            let (_, _, address, host, port, queued, packet) = row.value();
            if !resend {
                return Ok(Some(ticket));
            }
            let (route, message) =
                ((Server { host: host.to_owned(), port }, address.parse()?), decode(packet)?.1);
            return self.add(meta, &route, &[message], confirm_of(queued), now).map(Some);
        }
        Ok(None)
    }

    /// Writes the destinations that have changed, and returns them.
    pub(super) fn finish(mut self) -> Result<Vec<Destination>, Failure> {
        for Destination { address, server, messages, permitted, numbering } in self.touched.values()
        {
            let (text, numbers) =
                (address.to_string(), (numbering.id, numbering.last, numbering.held));
            match messages {
                0 => self.destinations.remove(address.folded())?,
                _ => self.destinations.insert(
                    address.folded(),
                    (&*text, &*server.host, server.port, *messages, *permitted, numbers),
                )?,
            };
        }
        Ok(self.touched.into_values().collect())
    }
}

impl Meta {
    pub(super) fn id_of(&self, ticket: u64) -> MessageId {
        MessageId { source: self.identity, number: ticket as u32 }
    }

    fn ticket_of(&self, id: MessageId) -> Option<u64> {
        msmq_proto::mqqb::ticket_of(id.number, self.counters.ticket)
            .filter(|_| id.source == self.identity)
    }
}

fn confirm_of(queued: bool) -> Confirm {
    if queued { Confirm::Queued } else { Confirm::Transferred }
}

fn decode(packet: &[u8]) -> Result<(ReceivedMessage, Message), Failure> {
    let stored = ReceivedMessage::from_packet(Bytes::copy_from_slice(packet), 0)?;
    let message = stored.to_original()?;
    Ok((stored, message))
}

pub(super) fn destinations(transaction: &ReadTransaction) -> Result<Vec<Destination>, Failure> {
    transaction
        .open_table(DESTINATIONS)?
        .iter()?
        .map(|row| Destination::from_row(row?.1.value()))
        .collect()
}

/// A destination's messages after the ticket `after`, for as long as `has_room` takes their sizes.
pub(super) fn load(
    transaction: &ReadTransaction,
    to: &Destination,
    after: u64,
    mut has_room: impl FnMut(usize) -> bool,
) -> Result<Vec<(Message, Kept)>, Failure> {
    let (messages, confirmed) =
        (transaction.open_table(MESSAGES)?, transaction.open_table(CONFIRMED)?);
    let (name, mut loaded) = (to.address.folded(), Vec::new());
    for row in messages.range((name, after + 1)..=(name, u64::MAX))? {
        let (key, row) = row?;
        let ((_, ticket), (queued, place, packet)) = (key.value(), row.value());
        if !has_room(packet.len()) {
            break;
        }
        let ((stored, message), maybe_sent) = (decode(packet)?, ticket <= to.permitted);
        let kept = Kept {
            ticket,
            size: packet.len(),
            sent_time: stored.headers().sent_time,
            transaction: place.map(|(sequence, number, transaction, first, last)| {
                TransactionHeader {
                    sequence,
                    number,
                    transaction,
                    first,
                    last,
                    ..TransactionHeader::default()
                }
            }),
            confirm: confirm_of(queued),
            maybe_sent,
            confirmed: maybe_sent && confirmed.get(ticket)?.is_some(),
        };
        loaded.push((message, kept));
    }
    Ok(loaded)
}

pub(super) fn count(transaction: &ReadTransaction, list: List) -> Result<u64, Failure> {
    Ok(transaction.open_table(table_of(list))?.len()?)
}

/// Some of a list's messages after the ticket `after`, each with its ticket.
pub(super) fn page(
    transaction: &ReadTransaction,
    list: List,
    after: u64,
) -> Result<Vec<(u64, Undelivered)>, Failure> {
    const PAGE_BYTES: usize = 1024 * 1024;
    let (table, mut page, mut bytes) = (transaction.open_table(table_of(list))?, Vec::new(), 0);
    for row in table.range(after + 1..)? {
        let (ticket, row) = row?;
        let (class, reason, address, _, _, _, packet) = row.value();
        let (class, reason) =
            (Some(Class(class)).filter(|class| class.is_negative()), reason.to_owned());
        page.push((
            ticket.value(),
            Undelivered {
                message: decode(packet)?.0,
                destination: address.parse()?,
                class,
                reason,
            },
        ));
        bytes += packet.len();
        if bytes > PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}
