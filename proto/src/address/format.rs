//! Addresses as RPC carries them: `QUEUE_FORMAT` (MS-MQMQ 2.2.7).

use super::{Address, AddressError, AddressKind, QueuePath, Suffix, SystemQueue, parse};
use crate::rpc::{QueueFormat, QueueId};

const SYSTEM_QUEUES: [(SystemQueue, u8); 3] = [
    (SystemQueue::Journal, QueueFormat::JOURNAL),
    (SystemQueue::DeadLetter, QueueFormat::DEAD_LETTER),
    (SystemQueue::TransactionalDeadLetter, QueueFormat::TRANSACTIONAL_DEAD_LETTER),
];

impl Address {
    /// The address for a call. A direct name keeps `;JOURNAL` and the like beside the suffix byte,
    /// as the specification reads; see [`QueueFormat::without_suffix_in_name`].
    #[doc(hidden)]
    pub fn to_queue_format(&self) -> Result<QueueFormat, AddressError> {
        self.check_supported()?;
        let name = || crate::utf16::to_string(self.wire_name());
        let (id, system) = match (self.kind(), self.suffix()) {
            (AddressKind::Direct { .. }, Some(Suffix::Subqueue(_))) => {
                let id = QueueId::Subqueue(name());
                return Ok(QueueFormat { id, suffix_and_flags: QueueFormat::SUBQUEUE });
            }
            (_, Some(Suffix::Subqueue(_))) => return Err(parse::no_suffix(self)),
            (AddressKind::Public { guid, .. }, _) => (QueueId::Public(*guid), None),
            (&AddressKind::Private { machine, number, .. }, _) => {
                (QueueId::Private { machine, number }, None)
            }
            (AddressKind::Machine { machine, queue }, _) => {
                (QueueId::Machine(*machine), Some(*queue))
            }
            (AddressKind::Direct { queue: QueuePath::System(queue), .. }, _) => {
                (QueueId::Direct(name()), Some(*queue))
            }
            _ => (QueueId::Direct(name()), None),
        };
        let system = system.or(self.suffix().map(|_| SystemQueue::Journal));
        let flags = SYSTEM_QUEUES.iter().find(|(queue, _)| Some(*queue) == system);
        Ok(QueueFormat { id, suffix_and_flags: flags.map_or(0, |(_, flags)| *flags) })
    }
}

impl QueueFormat {
    /// The other way to send a direct name of a journal or system queue: with the suffix byte alone.
    pub fn without_suffix_in_name(&self) -> Option<Self> {
        let QueueId::Direct(name) = &self.id else { return None };
        let (name, _) = name.split_once(';')?;
        Some(Self { id: QueueId::Direct(name.to_owned()), ..*self })
    }

    /// The queue that this names, in either spelling. `None` if its parts do not fit together.
    pub fn to_address(&self) -> Option<Address> {
        let system = SYSTEM_QUEUES.iter().find(|(_, flags)| *flags == self.suffix_and_flags);
        let suffix = system.map_or(String::new(), |(queue, _)| format!(";{queue}"));
        let text = match &self.id {
            QueueId::Direct(name) if !name.contains(';') => format!("DIRECT={name}{suffix}"),
            QueueId::Direct(name) | QueueId::Subqueue(name) => format!("DIRECT={name}"),
            QueueId::Public(guid) => format!("PUBLIC={guid}{suffix}"),
            QueueId::Private { machine, number } => {
                format!(r"PRIVATE={machine}\{number:x}{suffix}")
            }
            QueueId::Machine(machine) => format!("MACHINE={machine}{suffix}"),
            _ => return None,
        };
        let address: Address = text.parse().ok()?;
        let again = address.to_queue_format().ok()?;
        let same_type = again.id.format_type() == self.id.format_type();
        (same_type && again.suffix_and_flags == self.suffix_and_flags).then_some(address)
    }
}
