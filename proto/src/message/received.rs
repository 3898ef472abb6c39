//! A message as it arrived: its packet, read on demand.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use uuid::Uuid;

use super::{Acks, Class, InvalidMessage, LookupId, Message, MessageId, Mode, Sid};
use crate::mqqb::Keeper;
use crate::mqqb::packet::reader::invalid;
use crate::mqqb::packet::{
    DecodeError, INFINITE, MAX_PACKET_SIZE, QueueRef, TransactionHeader, UserMessage,
};
use crate::rpc::remote_read::StartReceiveResponse;
use crate::{Address, Body, BodyType, utf16};

/// A message that has arrived, with every property. Cloning shares its bytes.
///
/// Nothing in it is verified: the binary protocol does not authenticate senders, and this library
/// checks no signature.
#[derive(Clone, Default)]
pub struct ReceivedMessage {
    /// A packet that has been decoded once without error.
    packet: Bytes,
    body_start: u32,
    body_len: u32,
    arrived: u32,
    expires: u32,
    /// Zero unless it was read from a server's queue.
    lookup_id: u64,
    /// Whether the packet lacks the `body_len` bytes of its body.
    body_left_out: bool,
    mode: Mode,
    wants_to_hear_of_removal: bool,
}

/// Why a message's body cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BodyError {
    /// The sender encrypted it for a Windows queue manager.
    #[error("the body is encrypted, which is not supported; have it sent without encryption")]
    Encrypted,
    /// It was peeked at without its body.
    #[error("the body was not fetched; peek with bodies, or receive the message")]
    NotFetched,
}

impl ReceivedMessage {
    /// `headers` were decoded from `packet`.
    pub(crate) fn new(packet: Bytes, headers: &UserMessage<'_>, arrived: u32) -> Self {
        Self {
            packet,
            // Both are below MAX_PACKET_SIZE.
            body_start: headers.body_offset as u32,
            body_len: headers.properties.body.len() as u32,
            arrived,
            expires: headers.sent_time.saturating_add(headers.time_to_be_received),
            lookup_id: 0,
            body_left_out: false,
            mode: headers.mode(),
            wants_to_hear_of_removal: headers.properties.acks.contains(Acks::RECEIVED)
                || headers.properties.acks.contains(Acks::NOT_RECEIVED)
                || headers.wants_final_ack(),
        }
    }

    /// Encodes `headers`, as if they had arrived at the Unix time `arrived`.
    #[doc(hidden)]
    pub fn from_headers(headers: &UserMessage<'_>, arrived: u32) -> Self {
        let mut packet = BytesMut::with_capacity(headers.size());
        let body_offset = headers.encode_placing_body(&mut packet);
        Self::new(packet.freeze(), &UserMessage { body_offset, ..*headers }, arrived)
    }

    /// The message in a successful answer to R_StartReceive. It is copied to `keeper`, so that it
    /// pins no read buffer.
    #[doc(hidden)]
    pub fn pulled(answer: &StartReceiveResponse, keeper: &mut Keeper) -> Result<Self, DecodeError> {
        let (mut headers, left_out) = UserMessage::decode_pulled(&answer.sections)?;
        // All that come over HTTP from a sender other than MSMQ have one id, with a nil GUID
        // (MC-MQSRM 3.1.5.1.1), and whoever deduplicates by id would drop all but the first.
        if headers.source.is_nil() {
            headers.source = Uuid::from_u64_pair(answer.arrive_time.into(), answer.sequence_id);
        }
        let size = headers.size();
        if size > MAX_PACKET_SIZE {
            return invalid("SectionSize", size as u32, "at most 4 MiB and the trailers");
        }
        let packet =
            keeper.fill(size, |block| headers.body_offset = headers.encode_placing_body(block));
        let mut message = Self::new(packet, &headers, answer.arrive_time);
        message.lookup_id =
            LookupId::likely(answer.sequence_id, headers.mode(), headers.priority).0;
        (message.body_len, message.body_left_out) =
            (left_out.unwrap_or(message.body_len), left_out.is_some());
        Ok(message)
    }

    /// What `message` becomes when its own server puts it in the queue `to` at the Unix time `now`.
    #[doc(hidden)]
    pub fn sent_locally(
        message: &Message,
        to: &Address,
        id: MessageId,
        now: u32,
    ) -> Result<Self, InvalidMessage> {
        let mut label = Vec::new();
        utf16::append(&message.label, &mut label);
        let mut headers = message.to_packet(&label, QueueRef::None, None);
        headers.send_to(QueueRef::of(to), Uuid::nil());
        message.check(headers.destination, None)?;
        (headers.source, headers.number, headers.sent_time) = (id.source, id.number, now);
        headers.transaction = headers.transaction.map(|_| TransactionHeader::alone(id.number));
        Ok(Self::from_headers(&headers, now))
    }

    /// A message from what [`packet`](Self::packet) gave.
    #[doc(hidden)]
    pub fn from_packet(packet: Bytes, arrived: u32) -> Result<Self, DecodeError> {
        Ok(Self::new(packet.clone(), &UserMessage::decode(&packet)?, arrived))
    }

    /// The packet that carried it.
    #[doc(hidden)]
    pub fn packet(&self) -> &[u8] {
        &self.packet
    }

    /// The message that [`sent_locally`](Self::sent_locally) was given.
    #[doc(hidden)]
    pub fn to_original(&self) -> Result<Message, BodyError> {
        let (admin_queue, acks, sender_sid) = (self.admin_queue(), self.acks(), self.sender_sid());
        Ok(Message { admin_queue, acks, sender_sid, ..self.to_copy()? })
    }

    /// The headers as they were on the wire.
    #[doc(hidden)]
    pub fn headers(&self) -> UserMessage<'_> {
        UserMessage::decode(&self.packet).unwrap_or_default()
    }

    /// The bytes that the message takes, headers included.
    pub fn size(&self) -> usize {
        self.packet.len()
    }

    /// The id, which stays the same when the message is delivered again. A message whose sender gave
    /// it none, as is possible over HTTP, has one made of its time of arrival and its lookup id.
    pub fn id(&self) -> MessageId {
        UserMessage::id_in(&self.packet)
    }

    /// The body with its type.
    pub fn body(&self) -> Result<Body, BodyError> {
        let headers = self.headers();
        if self.body_left_out {
            return Err(BodyError::NotFetched);
        }
        if headers.is_encrypted() {
            return Err(BodyError::Encrypted);
        }
        Ok(Body::new(self.packet.slice_ref(self.raw_body()), headers.properties.body_type))
    }

    /// The body's bytes as they came. Where [`body`](Self::body) fails, they are cipher text or
    /// empty.
    pub fn raw_body(&self) -> &[u8] {
        let (start, len) =
            (self.body_start as usize, if self.body_left_out { 0 } else { self.body_len() });
        self.packet.get(start..start + len).unwrap_or_default()
    }

    /// The body's size in bytes, even if it was not fetched.
    pub fn body_len(&self) -> usize {
        self.body_len as usize
    }

    /// What finds it again in the server's queue that it was read from. `None` in an inbox.
    pub fn lookup_id(&self) -> Option<LookupId> {
        (self.lookup_id != 0).then_some(LookupId(self.lookup_id))
    }

    /// How the body is to be read.
    pub fn body_type(&self) -> BodyType {
        self.headers().properties.body_type
    }

    /// The label, or an empty string.
    pub fn label(&self) -> String {
        utf16::to_string(self.headers().properties.label)
    }

    /// Express, recoverable or transactional.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// From 0 to 7.
    pub fn priority(&self) -> u8 {
        UserMessage::priority_in(&self.packet)
    }

    /// Whether it is an acknowledgment or a dead letter, and of what kind.
    pub fn class(&self) -> Class {
        self.headers().properties.class
    }

    /// The correlation id, unless it is all zeros.
    pub fn correlation_id(&self) -> Option<MessageId> {
        let bytes = self.headers().properties.correlation_id;
        (bytes != [0; 20]).then(|| MessageId::from_bytes(bytes))
    }

    /// The application's bytes beside the body.
    pub fn extension(&self) -> &[u8] {
        self.headers().properties.extension
    }

    /// The application's number (.NET's `AppSpecific`).
    pub fn application_tag(&self) -> u32 {
        self.headers().properties.application_tag
    }

    /// The queue that it was sent to, as the sender named it.
    pub fn destination(&self) -> Option<Address> {
        let headers = self.headers();
        headers.address(headers.destination)
    }

    /// Where the sender wants an answer.
    pub fn response_queue(&self) -> Option<Address> {
        let headers = self.headers();
        headers.address(headers.response)
    }

    /// Where the sender wants acknowledgments.
    pub fn admin_queue(&self) -> Option<Address> {
        let headers = self.headers();
        headers.address(headers.admin)
    }

    /// The acknowledgments that the sender asked for.
    pub fn acks(&self) -> Acks {
        self.headers().properties.acks
    }

    /// Whether the sender asked to keep a copy once it is delivered.
    pub fn journal(&self) -> bool {
        self.headers().journal
    }

    /// Whether the sender asked to keep it as a dead letter if it is not delivered.
    pub fn dead_letter(&self) -> bool {
        self.headers().dead_letter
    }

    /// The mark of the connector application that sent it.
    pub fn connector_type(&self) -> Option<Uuid> {
        self.headers().connector_type
    }

    /// The Windows account that the message states as its sender. Anyone can state any.
    pub fn sender_sid(&self) -> Option<Sid> {
        self.headers().sender_sid()
    }

    /// The signature, if there is one. It has not been checked.
    pub fn unverified_signature(&self) -> Option<&[u8]> {
        self.headers().security.map(|header| header.signature).filter(|bytes| !bytes.is_empty())
    }

    /// The transaction that it was sent in, and whether it is the first or the last there.
    pub fn transaction(&self) -> Option<Transaction> {
        let header = self.headers().transaction?;
        Some(Transaction { id: header.transaction, first: header.first, last: header.last })
    }

    /// When it was sent, to the second, by the sender's clock.
    pub fn sent_time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.headers().sent_time.into())
    }

    /// When it entered its queue, to the second.
    pub fn arrived_time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.arrived.into())
    }

    /// The same, in Unix seconds.
    #[doc(hidden)]
    pub fn arrived_unix(&self) -> u32 {
        self.arrived
    }

    /// How long it was given to reach its queue, if that was limited.
    pub fn time_to_reach_queue(&self) -> Option<Duration> {
        lifetime(self.headers().time_to_reach_queue)
    }

    /// How long after sending it may be received, if that is limited.
    pub fn time_to_be_received(&self) -> Option<Duration> {
        lifetime(self.headers().time_to_be_received)
    }

    /// The last Unix second in which it may be received, if there is one.
    #[doc(hidden)]
    pub fn expires(&self) -> Option<u32> {
        (self.expires != INFINITE).then_some(self.expires)
    }

    /// Whether its sender may be owed an acknowledgment when it leaves its queue.
    #[doc(hidden)]
    pub fn wants_to_hear_of_removal(&self) -> bool {
        self.wants_to_hear_of_removal
    }

    /// A new message with the same content, to park, move or replay.
    ///
    /// It gets a new id when it is sent, since Windows drops an id that it has seen, and its
    /// lifetimes start again. The administration queue is left out to make room for our own
    /// confirmation, and so are the signature and the sender's account, which are not ours to state.
    pub fn to_copy(&self) -> Result<Message, BodyError> {
        let headers = self.headers();
        Ok(Message {
            label: self.label().replace('\0', ""),
            mode: self.mode,
            priority: headers.priority,
            class: headers.properties.class,
            correlation_id: self.correlation_id(),
            extension: self.packet.slice_ref(headers.properties.extension),
            application_tag: headers.properties.application_tag,
            time_to_reach_queue: self.time_to_reach_queue(),
            time_to_be_received: self.time_to_be_received(),
            response_queue: headers.address(headers.response),
            journal: headers.journal,
            dead_letter: headers.dead_letter,
            connector_type: headers.connector_type,
            soap: headers.soap.map(Box::from),
            ..Message::new(self.body()?)
        })
    }
}

/// A message's place in the transaction that sent it (MS-MQMQ 2.2.20.5).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transaction {
    /// The same for all messages of one transaction from one sender; 20 bits.
    pub id: u32,
    /// Whether this is the transaction's first message.
    pub first: bool,
    /// Whether this is its last.
    pub last: bool,
}

fn lifetime(seconds: u32) -> Option<Duration> {
    (seconds != INFINITE).then(|| Duration::from_secs(seconds.into()))
}

impl fmt::Debug for ReceivedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceivedMessage")
            .field("id", &self.id())
            .field("label", &self.label())
            .field("mode", &self.mode)
            .field("class", &self.class())
            .field("body_len", &self.body_len)
            .finish_non_exhaustive()
    }
}
