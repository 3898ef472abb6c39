//! How a UserHeader names a queue (MS-MQMQ 2.2.19.2, 2.2.18.1.5 and 2.2.18.1.7).

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use super::UserMessage;
use super::reader::{Decoded, Reader, invalid, padded, padding};
use crate::{Address, AddressKind, MessageId, utf16};

/// A destination, administration or response queue, by the code of its DQ, AQ or RQ flag.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum QueueRef<'a> {
    /// 0: none.
    #[default]
    None,
    /// 1: the same as the administration queue.
    SameAsAdmin,
    /// 2: a private queue of the sender.
    AtSource(u32),
    /// 3: a private queue of the destination's computer.
    AtDestination(u32),
    /// 4: a private queue of the administration queue's computer.
    AtAdmin(u32),
    /// 5: a public queue.
    Public(Uuid),
    /// 6: a private queue of the given computer.
    Private(Uuid, u32),
    /// 7: a direct name in UTF-16, without `DIRECT=` or a terminator.
    Direct(&'a [u8]),
}

impl<'a> QueueRef<'a> {
    /// `None` for an address that a UserHeader cannot hold.
    #[inline]
    pub(crate) fn of(address: &'a Address) -> Self {
        match *address.kind() {
            AddressKind::Direct { .. } | AddressKind::Http { .. } | AddressKind::Foreign(_)
                if address.wire_name().len() < usize::from(u16::MAX - 1) =>
            {
                Self::Direct(address.wire_name())
            }
            AddressKind::Public { guid, suffix: None } => Self::Public(guid),
            AddressKind::Private { machine, number, suffix: None } => {
                Self::Private(machine, number)
            }
            _ => Self::None,
        }
    }

    #[inline(always)]
    pub(super) fn decode(
        &mut self,
        r: &mut Reader<'a>,
        field: &'static str,
        code: u32,
    ) -> Decoded<()> {
        *self = match code & 7 {
            0 => Self::None,
            1 => Self::SameAsAdmin,
            2 => Self::AtSource(r.u32(field)?),
            3 => Self::AtDestination(r.u32(field)?),
            4 => Self::AtAdmin(r.u32(field)?),
            5 => Self::Public(Uuid::from_bytes_le(*r.fixed(field)?)),
            6 => Self::Private(Uuid::from_bytes_le(*r.fixed(field)?), r.u32(field)?),
            _ => {
                let size = r.u16(field)?;
                if size % 2 != 0 {
                    return invalid(field, size, "an even count of bytes");
                }
                let name = r.text(field, size.into(), 0xFFFE)?;
                r.align();
                Self::Direct(name)
            }
        };
        Ok(())
    }

    #[inline(always)]
    pub(super) fn code(&self) -> u32 {
        match self {
            Self::None => 0,
            Self::SameAsAdmin => 1,
            Self::AtSource(_) => 2,
            Self::AtDestination(_) => 3,
            Self::AtAdmin(_) => 4,
            Self::Public(_) => 5,
            Self::Private(..) => 6,
            Self::Direct(_) => 7,
        }
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        match self {
            Self::None | Self::SameAsAdmin => 0,
            Self::AtSource(_) | Self::AtDestination(_) | Self::AtAdmin(_) => 4,
            Self::Public(_) => 16,
            Self::Private(..) => 16 + 4,
            Self::Direct(name) => padded(2 /* Count */ + name.len() + 2 /* terminator */),
        }
    }

    #[inline(always)]
    pub(super) fn encode(&self, out: &mut BytesMut) {
        match *self {
            Self::None | Self::SameAsAdmin => {}
            Self::AtSource(n) | Self::AtDestination(n) | Self::AtAdmin(n) => out.put_u32_le(n),
            Self::Public(guid) => out.put_slice(&guid.to_bytes_le()),
            Self::Private(guid, number) => {
                out.put_slice(&guid.to_bytes_le());
                out.put_u32_le(number);
            }
            Self::Direct(name) => {
                out.extend_from_slice(&(name.len() as u16 + 2).to_le_bytes());
                out.extend_from_slice(name);
                out.extend_from_slice(&[0; 4][..2 + padding(name.len())]);
            }
        }
    }

    /// Whether it is a direct name that ends in the ASCII text `suffix`, in whatever case.
    pub(crate) fn ends_with(&self, suffix: &str) -> bool {
        let Self::Direct(name) = self else { return false };
        let mut units = utf16::units(name).rev().map(u8::try_from);
        let mut same =
            |byte: u8| matches!(units.next(), Some(Ok(u)) if u.eq_ignore_ascii_case(&byte));
        suffix.bytes().rev().all(&mut same)
    }
}

impl<'a> UserMessage<'a> {
    /// One of this packet's queues in a form that means the same in any other packet.
    pub(crate) fn absolute(&self, queue: QueueRef<'a>) -> QueueRef<'a> {
        let on_a_computer = |queue| match queue {
            QueueRef::AtSource(number) => QueueRef::Private(self.source, number),
            QueueRef::AtDestination(number) => QueueRef::Private(self.destination_manager, number),
            QueueRef::SameAsAdmin | QueueRef::AtAdmin(_) => QueueRef::None,
            other => other,
        };
        match (queue, on_a_computer(self.admin)) {
            (QueueRef::SameAsAdmin, admin) => admin,
            (QueueRef::AtAdmin(number), QueueRef::Private(on, _)) => QueueRef::Private(on, number),
            _ => on_a_computer(queue),
        }
    }

    /// The address of one of this packet's queues.
    pub fn address(&self, queue: QueueRef<'a>) -> Option<Address> {
        match self.absolute(queue) {
            QueueRef::Public(guid) => Some(Address::public(guid)),
            QueueRef::Private(machine, number) => Some(Address::private(machine, number)),
            QueueRef::Direct(name) => Some(Address::from_wire_name(&utf16::to_string(name))),
            _ => None,
        }
    }

    /// What tells it from other messages in transfer. That is its id, except that the copies of a
    /// message to a list of queues may share one (MS-MQDMPR 3.1.7.1.27), and are not duplicates.
    #[inline]
    pub fn transfer_id(&self) -> MessageId {
        let mut id = self.id();
        if self.multi_queue.is_some() {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let queue = hasher.hash_one(self.address(self.destination));
            id.source = Uuid::from_u128(id.source.as_u128() ^ u128::from(queue));
        }
        id
    }

    /// Sets the destination from an [`absolute`](Self::absolute) name. A public queue is on
    /// `server`, the queue manager that the packet goes to.
    #[inline(always)]
    pub(crate) fn send_to(&mut self, queue: QueueRef<'a>, server: Uuid) {
        (self.destination, self.destination_manager) = match queue {
            QueueRef::Private(machine, number) => (QueueRef::AtDestination(number), machine),
            QueueRef::Public(_) => (queue, server),
            _ => (queue, Uuid::nil()),
        };
    }
}

/// Parses a destination once for a run of packets that name the same one.
#[derive(Debug, Default)]
pub struct AddressCache {
    name: Vec<u8>,
    address: Option<Address>,
}

impl AddressCache {
    /// The destination of `packet`.
    #[inline]
    pub fn destination(&mut self, packet: &UserMessage<'_>) -> Option<&Address> {
        let name = if let QueueRef::Direct(name) = packet.destination { name } else { &[] };
        if name.is_empty() || name != self.name {
            name.clone_into(&mut self.name);
            self.address = packet.address(packet.destination);
        }
        self.address.as_ref()
    }
}
