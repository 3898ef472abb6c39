//! Messages: [`Message`] to send, and [`ReceivedMessage`] as one arrived.

mod class;
mod id;
mod received;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use crate::mqqb::packet::{
    INFINITE, MAX_PACKET_SIZE, Properties, QueueRef, SecurityHeader, TransactionHeader, UserMessage,
};
use crate::{Address, Body};

pub use class::{Acks, Class};
pub use id::{LookupId, MessageId, ParseIdError, Sid};
pub use received::{BodyError, ReceivedMessage, Transaction};

/// The longest label, in UTF-16 units (MS-MQMQ 2.2.19.3).
const LONGEST_LABEL: usize = 249;

/// What a message survives (MS-MQQB 1.3.2.1).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Held in memory: a restart of the server loses it.
    Express,
    /// Stored on disk.
    #[default]
    Recoverable,
    /// Stored on disk, and transferred exactly once and in order. Takes a transactional queue.
    Transactional,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Express => "express",
            Self::Recoverable => "recoverable",
            Self::Transactional => "transactional",
        })
    }
}

/// A message to send. Its id, source and time are given when it is sent.
///
/// Each property is a field to read, and a method of the same name to build with.
///
/// ```
/// # use msmq_proto::Message;
/// let message = Message::new("two boxes").label("rush").priority(5);
/// assert_eq!(message.label, "rush");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// The payload and its type.
    pub body: Body,
    /// A short description: at most 249 UTF-16 units.
    pub label: String,
    /// Recoverable, unless made express or transactional.
    pub mode: Mode,
    /// From 0 to 7, the highest first; 3 by default. Transactional messages always travel with 0.
    pub priority: u8,
    /// [`Class::NORMAL`], unless this is an acknowledgment.
    pub class: Class,
    /// By convention, the id of the message that this one answers.
    pub correlation_id: Option<MessageId>,
    /// Bytes of the application's own, beside the body.
    pub extension: Bytes,
    /// A number of the application's own (.NET's `AppSpecific`).
    pub application_tag: u32,
    /// How long it may take to reach its queue, by the server's clock. Unlimited by default.
    pub time_to_reach_queue: Option<Duration>,
    /// How long after sending it may still be received. Unlimited by default.
    pub time_to_be_received: Option<Duration>,
    /// Where the receiver should send its answer.
    pub response_queue: Option<Address>,
    /// Where the server sends the acknowledgments asked for in [`acks`](Self::acks).
    pub admin_queue: Option<Address>,
    /// The acknowledgments wanted.
    pub acks: Acks,
    /// Asks the sending server to keep a copy once the message is delivered. A client keeps none.
    pub journal: bool,
    /// Asks the server that cannot deliver the message to keep it as a dead letter. That of a
    /// transactional message is its sender's to keep, and a client only reports it, as an event.
    pub dead_letter: bool,
    /// A GUID that connector applications use to mark what they send.
    pub connector_type: Option<Uuid>,
    /// The Windows account to state as the sender. The queue's rights are checked against it.
    pub sender_sid: Option<Sid>,
    /// A received message's SoapHeader, which its copy carries on as it is.
    soap: Option<Box<[u8]>>,
}

/// Why a message cannot be sent as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidMessage {
    /// The packet, headers included, would have this many bytes.
    #[error(
        "the message takes {0} bytes with its headers, and the limit is {MAX_PACKET_SIZE} (4 MiB); split or compress the body"
    )]
    TooLarge(usize),
    /// The label has this many UTF-16 units.
    #[error("the label has {0} UTF-16 units, and the limit is {LONGEST_LABEL}; shorten it")]
    LabelTooLong(usize),
    /// Windows would cut the label at its NUL.
    #[error("the label holds a NUL character; remove it")]
    NulInLabel,
    /// The priority is above 7.
    #[error("the priority is {0}; choose one from 0 to 7")]
    Priority(u8),
    /// Only one of the two was given (MS-MQMQ 2.2.19.2).
    #[error("an administration queue and acknowledgment flags go together; set both or neither")]
    AcksWithoutQueue,
    /// A message has one administration queue, and confirming it needs that for ourselves.
    #[error(
        "a message that names its own administration queue cannot be confirmed as queued; send it with Confirm::Transferred"
    )]
    OwnAdminQueue,
    /// The address has no form that fits a UserHeader.
    #[error("{0} cannot be a response or administration queue; name one queue directly")]
    Queue(Address),
    /// A transaction was given no message.
    #[error("the transaction is empty; give it at least one message")]
    EmptyTransaction,
}

macro_rules! setters {
    ($($field:ident($argument:ident: $type:ty) = $value:expr;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $argument: $type) -> Self {
            self.$field = $value;
            self
        }
    )*};
}

impl Message {
    /// A recoverable message with the given body and no other property.
    pub fn new(body: impl Into<Body>) -> Self {
        Self {
            body: body.into(),
            label: String::new(),
            mode: Mode::Recoverable,
            priority: 3,
            class: Class::NORMAL,
            correlation_id: None,
            extension: Bytes::new(),
            application_tag: 0,
            time_to_reach_queue: None,
            time_to_be_received: None,
            response_queue: None,
            admin_queue: None,
            acks: Acks::NONE,
            journal: false,
            dead_letter: false,
            connector_type: None,
            sender_sid: None,
            soap: None,
        }
    }

    setters! {
        label(label: impl Into<String>) = label.into();
        mode(mode: Mode) = mode;
        priority(priority: u8) = priority;
        class(class: Class) = class;
        correlation_id(id: MessageId) = Some(id);
        extension(bytes: impl Into<Bytes>) = bytes.into();
        application_tag(tag: u32) = tag;
        time_to_reach_queue(time: Duration) = Some(time);
        time_to_be_received(time: Duration) = Some(time);
        response_queue(queue: Address) = Some(queue);
        journal(wanted: bool) = wanted;
        dead_letter(wanted: bool) = wanted;
        connector_type(guid: Uuid) = Some(guid);
        sender_sid(sid: Sid) = Some(sid);
    }

    /// Makes it [`Mode::Express`].
    #[must_use]
    pub fn express(self) -> Self {
        self.mode(Mode::Express)
    }

    /// Makes it [`Mode::Transactional`].
    #[must_use]
    pub fn transactional(self) -> Self {
        self.mode(Mode::Transactional)
    }

    /// Asks the server to send `acks` to the administration queue `queue`.
    #[must_use]
    pub fn admin_queue(mut self, queue: Address, acks: Acks) -> Self {
        self.admin_queue = Some(queue);
        self.acks = acks;
        self
    }

    /// Checks the properties, and returns the size of the packet that would carry the message.
    /// `confirm_to` is the administration queue of our own confirmation.
    pub(crate) fn check(
        &self,
        destination: QueueRef<'_>,
        confirm_to: Option<QueueRef<'_>>,
    ) -> Result<usize, InvalidMessage> {
        let units = self.label.encode_utf16().count();
        if units > LONGEST_LABEL {
            return Err(InvalidMessage::LabelTooLong(units));
        }
        if units > 0 && self.label.contains('\0') {
            return Err(InvalidMessage::NulInLabel);
        }
        if self.priority > 7 {
            return Err(InvalidMessage::Priority(self.priority));
        }
        if self.admin_queue.is_some() == (self.acks == Acks::NONE) {
            return Err(InvalidMessage::AcksWithoutQueue);
        }
        if self.admin_queue.is_some() && confirm_to.is_some() {
            return Err(InvalidMessage::OwnAdminQueue);
        }
        for queue in [&self.admin_queue, &self.response_queue].into_iter().flatten() {
            if QueueRef::of(queue) == QueueRef::None {
                return Err(InvalidMessage::Queue(queue.clone()));
            }
        }
        static BLANK_LABEL: [u8; 2 * LONGEST_LABEL] = [0; 2 * LONGEST_LABEL];
        let size = self.to_packet(&BLANK_LABEL[..2 * units], destination, confirm_to).size();
        if size > MAX_PACKET_SIZE { Err(InvalidMessage::TooLarge(size)) } else { Ok(size) }
    }

    /// The packet, with the fields that sending gives left at zero. `label` is in UTF-16.
    #[inline(always)]
    pub(crate) fn to_packet<'a>(
        &'a self,
        label: &'a [u8],
        destination: QueueRef<'a>,
        confirm_to: Option<QueueRef<'a>>,
    ) -> UserMessage<'a> {
        let queue =
            |queue: &'a Option<Address>| queue.as_ref().map_or(QueueRef::None, QueueRef::of);
        let transactional = self.mode == Mode::Transactional;
        UserMessage {
            priority: if transactional { 0 } else { self.priority },
            time_to_reach_queue: self.seconds_to_reach_queue(),
            time_to_be_received: seconds(self.time_to_be_received),
            recoverable: self.mode != Mode::Express,
            dead_letter: self.dead_letter,
            journal: self.journal,
            destination,
            admin: confirm_to.unwrap_or_else(|| queue(&self.admin_queue)),
            response: queue(&self.response_queue),
            connector_type: self.connector_type,
            transaction: transactional.then(TransactionHeader::default),
            security: self.sender_sid.as_ref().map(|sid| SecurityHeader::stating(sid.as_bytes())),
            properties: Properties {
                acks: confirm_to.map_or(self.acks, |_| Acks::REACHED | Acks::NOT_REACHED),
                class: self.class,
                correlation_id: self.correlation_id.map_or([0; 20], MessageId::to_bytes),
                body_type: self.body.body_type(),
                application_tag: self.application_tag,
                label,
                extension: &self.extension,
                body: self.body.bytes(),
                ..Properties::default()
            },
            soap: self.soap.as_deref(),
            ..UserMessage::default()
        }
    }

    /// Either lifetime ends the journey (MS-MQMQ 2.2.18.1.6, NACK_REACH_QUEUE_TIMEOUT).
    pub(crate) fn seconds_to_reach_queue(&self) -> u32 {
        seconds(self.time_to_reach_queue).min(seconds(self.time_to_be_received))
    }
}

/// Rounds up, so that a message never expires sooner than asked.
fn seconds(lifetime: Option<Duration>) -> u32 {
    lifetime.map_or(INFINITE, |time| {
        let whole = time.as_secs().saturating_add(u64::from(time.subsec_nanos() > 0));
        u32::try_from(whole).unwrap_or(INFINITE)
    })
}

impl<B: Into<Body>> From<B> for Message {
    fn from(body: B) -> Self {
        Self::new(body)
    }
}
