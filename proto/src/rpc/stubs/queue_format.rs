//! `QUEUE_FORMAT` (MS-MQMQ 2.2.7).

use uuid::Uuid;

use crate::rpc::ndr::{DecodeError, Ndr, Reader, Writer, invalid};

/// A queue's address as RPC carries it (`QUEUE_FORMAT`, MS-MQMQ 2.2.7).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct QueueFormat {
    /// `m_qft` and its arm.
    pub id: QueueId,
    /// `m_SuffixAndFlags`: zero, or one of the constants here.
    pub suffix_and_flags: u8,
}

impl QueueFormat {
    /// The journal of a queue or machine.
    pub const JOURNAL: u8 = 0x81;
    /// A machine's dead-letter queue.
    pub const DEAD_LETTER: u8 = 0x82;
    /// A machine's transactional dead-letter queue.
    pub const TRANSACTIONAL_DEAD_LETTER: u8 = 0x83;
    /// Goes with [`QueueId::Subqueue`].
    pub const SUBQUEUE: u8 = 0x05;
}

/// The arms of a [`QueueFormat`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum QueueId {
    /// No queue.
    Unknown,
    /// A public queue's GUID.
    Public(Uuid),
    /// A private queue.
    Private {
        /// Its queue manager.
        machine: Uuid,
        /// Its number there.
        number: u32,
    },
    /// A direct format name without `DIRECT=`.
    Direct(String),
    /// The queue manager whose system queue the suffix names.
    Machine(Uuid),
    /// A connector queue's GUID.
    Connector(Uuid),
    /// A distribution list.
    DistributionList {
        /// Its GUID.
        id: Uuid,
        /// The domain that has it.
        domain: Option<String>,
    },
    /// A multicast group.
    Multicast {
        /// Its IPv4 address.
        address: u32,
        /// Its port.
        port: u32,
    },
    /// A direct format name without `DIRECT=`, then `;` and the subqueue's name.
    Subqueue(String),
}

impl QueueId {
    /// `m_qft`.
    pub fn format_type(&self) -> u8 {
        match self {
            Self::Unknown => 0,
            Self::Public(_) => 1,
            Self::Private { .. } => 2,
            Self::Direct(_) => 3,
            Self::Machine(_) => 4,
            Self::Connector(_) => 5,
            Self::DistributionList { .. } => 6,
            Self::Multicast { .. } => 7,
            Self::Subqueue(_) => 8,
        }
    }
}

/// The structure is never embedded in another, so its string follows it at once.
impl Ndr for QueueFormat {
    fn encode(&self, out: &mut Writer<'_>) {
        let kind = self.id.format_type();
        // A union repeats its discriminant (C706 14.3.8).
        out.align(4).put(&[kind, self.suffix_and_flags, 0, 0, kind]);
        match &self.id {
            QueueId::Unknown => out,
            QueueId::Public(id) | QueueId::Machine(id) | QueueId::Connector(id) => out.put(id),
            QueueId::Private { machine, number } => out.put(machine).put(number),
            QueueId::Direct(name) | QueueId::Subqueue(name) => out.pointer(true).put(name),
            QueueId::DistributionList { id, domain: None } => out.put(id).pointer(false),
            QueueId::DistributionList { id, domain: Some(name) } => {
                out.put(id).pointer(true).put(name)
            }
            QueueId::Multicast { address, port } => out.put(address).put(port),
        };
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [kind, suffix_and_flags, _, _, discriminant] = input.align(4).get::<[u8; 5]>()?;
        let string = |input: &mut Reader<'_>| input.pointer()?.then(|| input.get()).transpose();
        let name = |input| string(input)?.map_or(invalid("m_pDirectID", "is null"), Ok);
        let id = match kind {
            _ if kind != discriminant => return invalid("m_qft", "differs from its union's"),
            0 => QueueId::Unknown,
            1 => QueueId::Public(input.get()?),
            2 => QueueId::Private { machine: input.get()?, number: input.get()? },
            3 => QueueId::Direct(name(input)?),
            4 => QueueId::Machine(input.get()?),
            5 => QueueId::Connector(input.get()?),
            6 => QueueId::DistributionList { id: input.get()?, domain: string(input)? },
            7 => QueueId::Multicast { address: input.get()?, port: input.get()? },
            8 => QueueId::Subqueue(name(input)?),
            _ => return invalid("m_qft", "is unknown"),
        };
        Ok(Self { id, suffix_and_flags })
    }
}
