//! Message classes, and the acknowledgments that a message can ask for.

use std::fmt;
use std::ops::BitOr;

/// Whether a message is an ordinary one or an acknowledgment, and of what (MS-MQMQ 2.2.18.1.6).
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Class(pub u16);

macro_rules! classes {
    ($($name:ident = $value:literal, $meaning:literal;)*) => {
        impl Class {
            $(#[doc = concat!("`", stringify!($value), "`: ", $meaning, ".")]
            pub const $name: Self = Self($value);)*

            fn known(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($value => Some((stringify!($name), $meaning)),)*
                    _ => None,
                }
            }
        }
    };
}

classes! {
    NORMAL = 0x0000, "an application's message";
    REPORT = 0x0001, "a trace report";
    ACK_REACH_QUEUE = 0x0002, "the message reached its queue";
    ORDER_ACK = 0x00FF, "transactional messages arrived in order";
    ACK_RECEIVE = 0x4000, "an application received the message";
    NACK_BAD_DST_Q = 0x8000, "the server has no such queue, or does not go by that name";
    NACK_DELETED = 0x8001, "an administrator deleted the message on its way";
    NACK_REACH_QUEUE_TIMEOUT = 0x8002, "the message expired on its way, by the server's clock";
    NACK_Q_EXCEED_QUOTA = 0x8003, "the queue is full; drain it or raise its quota";
    NACK_ACCESS_DENIED = 0x8004, "the sender may not send to the queue; grant Send Message to Everyone and Anonymous Logon";
    NACK_HOP_COUNT_EXCEEDED = 0x8005, "the message passed too many routing servers";
    NACK_BAD_SIGNATURE = 0x8006, "the queue wants a valid signature";
    NACK_BAD_ENCRYPTION = 0x8007, "the server could not decrypt the message, or the queue wants encryption";
    NACK_NOT_TRANSACTIONAL_Q = 0x8009, "the queue is not transactional; send a recoverable or express message";
    NACK_NOT_TRANSACTIONAL_MSG = 0x800A, "the queue is transactional; send a transactional message";
    NACK_UNSUPPORTED_CRYPTO_PROVIDER = 0x800B, "the server lacks the message's encryption provider";
    NACK_Q_DELETED = 0xC000, "the queue was deleted with the message in it";
    NACK_Q_PURGED = 0xC001, "the queue was purged";
    NACK_RECEIVE_TIMEOUT = 0xC002, "the message expired in its queue";
    NACK_RECEIVE_REJECTED = 0xC004, "the receiving application rejected the message";
}

impl Class {
    /// Whether it reports a failure.
    pub fn is_negative(self) -> bool {
        self.0 & 0x8000 != 0
    }

    /// Whether it reports that a message did not get into its queue.
    pub fn is_rejection(self) -> bool {
        self.0 & 0xC000 == 0x8000
    }

    /// The flag by which a message asks for an acknowledgment of this class (MS-MQMQ 2.2.19.3).
    pub(crate) fn asked_by(self) -> Acks {
        match self.0 >> 14 {
            0 => Acks::REACHED,
            1 => Acks::RECEIVED,
            2 => Acks::NOT_REACHED,
            _ => Acks::NOT_RECEIVED,
        }
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "{:#06X}", self.0),
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some((name, meaning)) => write!(f, "{meaning} ({name}, {:#06X})", self.0),
            None => write!(f, "class {:#06X}", self.0),
        }
    }
}

/// The acknowledgments that a message asks for (MS-MQMQ 2.2.19.3). Combine them with `|`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Acks(u8);

impl Acks {
    /// None at all.
    pub const NONE: Self = Self(0);
    /// When the message reaches its queue.
    pub const REACHED: Self = Self(1);
    /// When an application receives it.
    pub const RECEIVED: Self = Self(2);
    /// When it cannot reach its queue.
    pub const NOT_REACHED: Self = Self(4);
    /// When it leaves its queue without being received.
    pub const NOT_RECEIVED: Self = Self(8);

    /// From the flags of the wire form. Unknown bits are dropped.
    pub fn from_bits(bits: u8) -> Self {
        Self(bits & 0x0F)
    }

    /// The flags of the wire form.
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether all of `other` is asked for.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Acks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
