//! Acknowledgments that travel as messages: OrderAck, FinalAck and administration acknowledgments.

use super::reader::Reader;
use super::{DecodeError, Properties, QueueRef, UserMessage, fields};
use crate::{Class, MessageId};

const ORDER_QUEUE: &str = r"\PRIVATE$\order_queue$";
const ORDER_QUEUE_NUMBER: u32 = 4;
const LABEL: &[u8] = b"Q\0M\0 \0O\0r\0d\0e\0r\0i\0n\0g\0 \0A\0c\0k\0";

/// An OrderAck (MS-MQQB 2.2.4) or a FinalAck (2.2.5).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TransactionAck {
    /// [`Class::ORDER_ACK`], or what became of the message.
    pub class: Class,
    /// TxSequenceID.
    pub sequence: u64,
    /// TxSequenceNumber. An OrderAck covers all lower numbers too, rejected ones included.
    pub number: u32,
    /// TxPreviousSequenceNumber.
    pub previous: u32,
    /// The message that a FinalAck is about. In an OrderAck these bytes mean nothing.
    pub message: MessageId,
}

impl UserMessage<'_> {
    /// Whether it is addressed to an order queue. The computer in the name is not checked: behind
    /// NAT it is not an address of ours.
    pub fn is_transaction_ack(&self) -> bool {
        self.destination == QueueRef::AtDestination(ORDER_QUEUE_NUMBER)
            || self.destination.ends_with(ORDER_QUEUE)
    }
}

impl TransactionAck {
    /// The acknowledgment in `packet`, if that is addressed to an order queue.
    pub fn decode(packet: &UserMessage<'_>) -> Result<Option<Self>, DecodeError> {
        Reader::new(packet.properties.body).when(packet.is_transaction_ack(), |r| {
            Ok(Self {
                class: packet.properties.class,
                sequence: r.u64("TxSequenceID")?,
                number: r.u32("TxSequenceNumber")?,
                previous: r.u32("TxPreviousSequenceNumber")?,
                message: MessageId::from_bytes(r.array("SourceGUID and MessageID")?),
            })
        })
    }

    /// The message body that carries it.
    pub fn to_body(&self) -> [u8; 36] {
        fields![36;
            self.sequence.to_le_bytes(),
            self.number.to_le_bytes(),
            self.previous.to_le_bytes(),
            self.message.to_bytes(),
        ]
    }
}

/// Calls `send` with the packet for `ack` (MS-MQQB 3.1.7.17). A sender that used a direct name is
/// addressed by the IP address that it was seen at, and any other by its GUID.
pub(crate) fn transaction_ack(
    ack: &TransactionAck,
    sender: uuid::Uuid,
    seen_at: Option<std::net::IpAddr>,
    send: impl FnOnce(UserMessage<'_>),
) {
    let (body, mut name) = (ack.to_body(), Vec::new());
    let mut packet = UserMessage {
        priority: 0,
        recoverable: ack.class != Class::ORDER_ACK,
        properties: Properties {
            class: ack.class,
            label: LABEL,
            body: &body,
            ..Default::default()
        },
        ..UserMessage::default()
    };
    let queue = match seen_at {
        Some(ip) => {
            crate::utf16::append(&format!("TCP:{ip}{ORDER_QUEUE}"), &mut name);
            QueueRef::Direct(&name)
        }
        None => QueueRef::Private(sender, ORDER_QUEUE_NUMBER),
    };
    packet.send_to(queue, sender);
    send(packet);
}

/// The acknowledgment of `class` for `original`, if that asked for one (MS-MQQB 3.1.7.15).
#[inline]
pub(crate) fn admin_ack<'a>(original: &UserMessage<'a>, class: Class) -> Option<UserMessage<'a>> {
    if original.admin == QueueRef::None || !original.properties.acks.contains(class.asked_by()) {
        return None;
    }
    let with_body = class.is_negative() && !original.is_encrypted();
    let mut ack = UserMessage {
        recoverable: original.recoverable,
        response: original.absolute(original.destination),
        properties: Properties {
            class,
            correlation_id: original.id().to_bytes(),
            body: if with_body { original.properties.body } else { &[] },
            ..Properties::default()
        },
        ..UserMessage::default()
    };
    ack.send_to(original.absolute(original.admin), original.source);
    if ack.size() > super::MAX_PACKET_SIZE {
        ack.properties.body = &[];
    }
    Some(ack)
}
