//! The UserMessage packet (MS-MQMQ 2.2.20) and its UserHeader (2.2.19.2).

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use super::base::{self, BASE_SIZE, BaseHeader};
use super::headers::{walk_debug, walk_multi_queue, walk_soap};
use super::reader::{Decoded, Reader, invalid, padded, padding};
use super::{
    DecodeError, INFINITE, Properties, QueueRef, SecurityHeader, SessionHeader, TransactionHeader,
    fields,
};
use crate::{MessageId, Mode, Sid};

// UserHeader.Flags
const HOPS: u32 = 0x1F;
const DELIVERY_SHIFT: u32 = 5;
const DEAD_LETTER: u32 = 1 << 8;
const JOURNAL: u32 = 1 << 9;
const DESTINATION_SHIFT: u32 = 10;
const ADMIN_SHIFT: u32 = 13;
const RESPONSE_SHIFT: u32 = 16;
const SECURITY: u32 = 1 << 19;
const TRANSACTION: u32 = 1 << 20;
const PROPERTIES: u32 = 1 << 21;
const CONNECTOR: u32 = 1 << 22;
const MULTI_QUEUE: u32 = 1 << 23;
pub(super) const HTTP: u32 = 1 << 25;
const SOAP: u32 = 1 << 28;

const FIXED: usize = BASE_SIZE + 2 * 16 /* GUIDs */ + 4 * 4 /* times, MessageID, Flags */;

/// A message on the wire, with all its headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UserMessage<'a> {
    /// BaseHeader.Flags.PR.
    pub priority: u8,
    /// BaseHeader.Flags.TR.
    pub trace: bool,
    /// TimeToReachQueue, in seconds after `sent_time`.
    pub time_to_reach_queue: u32,
    /// SourceQueueManager.
    pub source: Uuid,
    /// QueueManagerAddress; zero for a direct name.
    pub destination_manager: Uuid,
    /// TimeToBeReceived, in seconds after `sent_time`.
    pub time_to_be_received: u32,
    /// SentTime, in Unix seconds.
    pub sent_time: u32,
    /// MessageID.
    pub number: u32,
    /// Flags.RC: the routing servers passed.
    pub hops: u8,
    /// Flags.DM.
    pub recoverable: bool,
    /// Flags.JN.
    pub dead_letter: bool,
    /// Flags.JP.
    pub journal: bool,
    /// DestinationQueue.
    pub destination: QueueRef<'a>,
    /// AdminQueue.
    pub admin: QueueRef<'a>,
    /// ResponseQueue.
    pub response: QueueRef<'a>,
    /// ConnectorType.
    pub connector_type: Option<Uuid>,
    /// Present in a transactional message.
    pub transaction: Option<TransactionHeader>,
    /// The sender's account, signature and key.
    pub security: Option<SecurityHeader<'a>>,
    /// The properties and the body.
    pub properties: Properties<'a>,
    /// The DebugHeader as it is.
    pub debug: Option<&'a [u8]>,
    /// The SoapHeader as it is.
    pub soap: Option<&'a [u8]>,
    /// The MultiQueueFormatHeader as it is.
    pub multi_queue: Option<&'a [u8]>,
    /// An acknowledgment that rides on the message.
    pub session: Option<SessionHeader>,
    /// Where decoding found the body. Encoding ignores it.
    pub body_offset: usize,
}

impl Default for UserMessage<'_> {
    #[inline(always)]
    fn default() -> Self {
        Self {
            priority: 3,
            trace: false,
            time_to_reach_queue: INFINITE,
            source: Uuid::nil(),
            destination_manager: Uuid::nil(),
            time_to_be_received: INFINITE,
            sent_time: 0,
            number: 0,
            hops: 0,
            recoverable: false,
            dead_letter: false,
            journal: false,
            destination: QueueRef::None,
            admin: QueueRef::None,
            response: QueueRef::None,
            connector_type: None,
            transaction: None,
            security: None,
            properties: Properties::default(),
            debug: None,
            soap: None,
            multi_queue: None,
            session: None,
            body_offset: 0,
        }
    }
}

impl<'a> UserMessage<'a> {
    /// Decodes one whole frame.
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let mut message = Self::default();
        message.read(frame).map(|()| message)
    }

    /// Decodes into a default message in place, as moving one costs more than decoding it.
    pub(crate) fn read(&mut self, frame: &'a [u8]) -> Decoded<()> {
        let mut outer = Reader::new(frame);
        let base = BaseHeader::decode(&mut outer.clone())?;
        let r = &mut Reader::new(outer.bytes("PacketSize", base.packet_size)?);
        r.bytes("BaseHeader", BASE_SIZE)?;
        let (flags, _) = self.decode_to_body(r, &base, false)?;
        self.decode_debug(r, &base)?;
        self.decode_last(r, flags)?;
        if base.flags & base::SESSION != 0 {
            self.session = Some(SessionHeader::decode(&mut outer)?);
        }
        Ok(())
    }

    /// Decodes from the UserHeader to the body, which is left out if it has been `cut`.
    /// Returns UserHeader.Flags and MessageSize.
    #[inline(always)]
    pub(super) fn decode_to_body(
        &mut self,
        r: &mut Reader<'a>,
        base: &BaseHeader,
        cut: bool,
    ) -> Decoded<(u32, u32)> {
        self.priority = (base.flags & base::PRIORITY) as u8;
        self.trace = base.flags & base::TRACE != 0;
        self.time_to_reach_queue = base.time_to_reach_queue;
        self.source = Uuid::from_bytes_le(*r.fixed("SourceQueueManager")?);
        self.destination_manager = Uuid::from_bytes_le(*r.fixed("QueueManagerAddress")?);
        self.time_to_be_received = r.u32("TimeToBeReceived")?;
        self.sent_time = r.u32("SentTime")?;
        self.number = r.u32("MessageID")?;
        let flags = r.u32("UserHeader.Flags")?;
        check_flags(flags)?;
        self.hops = (flags & HOPS) as u8;
        self.recoverable = flags >> DELIVERY_SHIFT & 1 != 0;
        self.dead_letter = flags & DEAD_LETTER != 0;
        self.journal = flags & JOURNAL != 0;
        self.destination.decode(r, "DestinationQueue", flags >> DESTINATION_SHIFT)?;
        self.admin.decode(r, "AdminQueue", flags >> ADMIN_SHIFT)?;
        self.response.decode(r, "ResponseQueue", flags >> RESPONSE_SHIFT)?;
        if flags & CONNECTOR != 0 {
            self.connector_type = Some(r.guid("ConnectorType")?);
        }
        if flags & TRANSACTION != 0 {
            self.transaction = Some(TransactionHeader::decode(r)?);
        }
        if flags & SECURITY != 0 {
            self.security = Some(SecurityHeader::decode(r)?);
        }
        let body_size;
        (self.properties, self.body_offset, body_size) = Properties::decode(r, cut)?;
        Ok((flags, body_size))
    }

    #[inline(always)]
    pub(super) fn decode_debug(&mut self, r: &mut Reader<'a>, base: &BaseHeader) -> Decoded<()> {
        self.debug = r.when(base.flags & base::DEBUG != 0, |r| r.span(walk_debug))?;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn decode_last(&mut self, r: &mut Reader<'a>, flags: u32) -> Decoded<()> {
        self.soap = r.when(flags & SOAP != 0, |r| r.span(walk_soap))?;
        self.multi_queue = r.when(flags & MULTI_QUEUE != 0, |r| r.span(walk_multi_queue))?;
        Ok(())
    }

    /// The id of an encoded packet, without decoding the rest.
    #[inline]
    pub(crate) fn id_in(packet: &[u8]) -> MessageId {
        let r = &mut Reader::new(packet);
        let mut read = || {
            r.bytes("BaseHeader", BASE_SIZE)?;
            let source = r.fixed("SourceQueueManager")?;
            r.bytes("QueueManagerAddress and times", 16 + 2 * 4)?;
            Ok::<_, DecodeError>((source, r.u32("MessageID")?))
        };
        let (source, number) = read().unwrap_or((&[0; 16], 0));
        MessageId { source: Uuid::from_bytes_le(*source), number }
    }

    /// The priority of an encoded packet.
    #[inline]
    pub(crate) fn priority_in(packet: &[u8]) -> u8 {
        packet.get(2).map_or(0, |flags| flags & base::PRIORITY as u8)
    }

    /// Sets Flags.DM in an encoded packet.
    pub(crate) fn make_recoverable(packet: &mut [u8]) {
        Self::set_flag(packet, 1 << DELIVERY_SHIFT);
    }

    pub(super) fn set_flag(packet: &mut [u8], flag: u32) {
        let flags = packet[FIXED - 4..].iter_mut();
        flags.zip(flag.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
    }

    /// The message's id.
    pub fn id(&self) -> MessageId {
        MessageId { source: self.source, number: self.number }
    }

    /// Express, recoverable or transactional.
    pub fn mode(&self) -> Mode {
        match (self.transaction.is_some(), self.recoverable) {
            (true, _) => Mode::Transactional,
            (false, true) => Mode::Recoverable,
            (false, false) => Mode::Express,
        }
    }

    /// The account that it states as its sender.
    pub fn sender_sid(&self) -> Option<Sid> {
        Sid::from_bytes(self.security?.sid()?)
    }

    /// Whether it is to get a FinalAck when it leaves its queue (MS-MQQB 3.1.7.2.2).
    pub(crate) fn wants_final_ack(&self) -> bool {
        self.transaction.is_some_and(|header| header.final_ack || self.journal || self.dead_letter)
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.properties.privacy_level != 0
            || self.security.is_some_and(|header| header.flags & SecurityHeader::ENCRYPTED != 0)
    }

    /// Whether it is too late to reach its queue at the Unix time `now` (MS-MQMQ 2.2.19.1).
    pub(crate) fn has_expired(&self, now: u32) -> bool {
        now.saturating_sub(self.sent_time) > self.time_to_reach_queue.min(self.time_to_be_received)
    }

    /// PacketSize: everything but the SessionHeader.
    #[inline(always)]
    pub fn size(&self) -> usize {
        let carried = |header: Option<&[u8]>| header.map_or(0, |bytes| padded(bytes.len()));
        FIXED
            + self.destination.size()
            + self.admin.size()
            + self.response.size()
            + self.connector_type.map_or(0, |_| 16)
            + self.transaction.as_ref().map_or(0, TransactionHeader::size)
            + self.security.as_ref().map_or(0, SecurityHeader::size)
            + padded(self.properties.unpadded_size())
            + carried(self.debug)
            + carried(self.soap)
            + carried(self.multi_queue)
    }

    /// Appends the packet to `out`. The caller has checked the size and the label's length.
    pub fn encode(&self, out: &mut BytesMut) {
        self.encode_placing_body(out);
    }

    /// Also returns where in `out` the body starts.
    pub(crate) fn encode_placing_body(&self, out: &mut BytesMut) -> usize {
        self.encode_before_body(out);
        let start = out.len();
        out.extend_from_slice(self.properties.body);
        self.encode_after_body(out);
        start
    }

    #[inline(always)]
    pub(crate) fn encode_before_body(&self, out: &mut BytesMut) {
        let base = BaseHeader {
            flags: u16::from(self.priority) & base::PRIORITY
                | flag(self.session.is_some(), base::SESSION)
                | flag(self.debug.is_some(), base::DEBUG)
                | flag(self.trace, base::TRACE),
            packet_size: self.size(),
            time_to_reach_queue: self.time_to_reach_queue,
        };
        let flags = u32::from(self.hops) & HOPS
            | u32::from(self.recoverable) << DELIVERY_SHIFT
            | flag(self.dead_letter, DEAD_LETTER)
            | flag(self.journal, JOURNAL)
            | self.destination.code() << DESTINATION_SHIFT
            | self.admin.code() << ADMIN_SHIFT
            | self.response.code() << RESPONSE_SHIFT
            | flag(self.security.is_some(), SECURITY)
            | flag(self.transaction.is_some(), TRANSACTION)
            | PROPERTIES
            | flag(self.connector_type.is_some(), CONNECTOR)
            | flag(self.multi_queue.is_some(), MULTI_QUEUE)
            | flag(self.soap.is_some(), SOAP);
        out.extend_from_slice(&fields![FIXED;
            base.to_bytes(),
            self.source.to_bytes_le(),
            self.destination_manager.to_bytes_le(),
            self.time_to_be_received.to_le_bytes(),
            self.sent_time.to_le_bytes(),
            self.number.to_le_bytes(),
            flags.to_le_bytes(),
        ]);
        self.destination.encode(out);
        self.admin.encode(out);
        self.response.encode(out);
        if let Some(guid) = self.connector_type {
            out.put_slice(&guid.to_bytes_le());
        }
        if let Some(header) = &self.transaction {
            header.encode(out);
        }
        if let Some(header) = &self.security {
            header.encode(out);
        }
        self.properties.encode_before_body(out);
    }

    #[inline(always)]
    pub(crate) fn encode_after_body(&self, out: &mut BytesMut) {
        for _ in 0..padding(self.properties.unpadded_size()) {
            out.put_u8(0);
        }
        for header in [self.debug, self.soap, self.multi_queue].into_iter().flatten() {
            out.put_slice(header);
            out.put_bytes(0, padding(header.len()));
        }
        if let Some(header) = &self.session {
            header.encode(out);
        }
    }
}

fn flag<T: Default>(set: bool, bit: T) -> T {
    if set { bit } else { T::default() }
}

#[inline(always)]
fn check_flags(flags: u32) -> Result<(), DecodeError> {
    let delivery = flags >> DELIVERY_SHIFT & 3;
    let (destination, admin) = (flags >> DESTINATION_SHIFT & 7, flags >> ADMIN_SHIFT & 7);
    if delivery > 1 || (delivery == 0 && flags & TRANSACTION != 0) {
        invalid("UserHeader.Flags.DM", delivery, "0 or 1, and 1 in a transactional message")
    } else if !matches!(destination, 0 | 3 | 5 | 7) {
        invalid("UserHeader.Flags.DQ", destination, "0, 3, 5 or 7")
    } else if matches!(admin, 1 | 4) {
        invalid("UserHeader.Flags.AQ", admin, "0, 2, 3, 5, 6 or 7")
    } else if flags & PROPERTIES == 0 {
        invalid("UserHeader.Flags.MP", 0u8, "1")
    } else {
        Ok(())
    }
}
