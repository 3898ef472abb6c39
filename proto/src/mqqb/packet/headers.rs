//! The headers that follow a UserHeader (MS-MQMQ 2.2.19.3 and 2.2.20).

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use super::fields;
use super::reader::{Decoded, Reader, invalid, padded, padding};
use crate::{Acks, BodyType, Class};

/// SessionHeader (MS-MQMQ 2.2.20.4). All its counts are per connection, and cut to 16 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SessionHeader {
    /// AckSequenceNumber: how many messages the header's sender has read.
    pub read: u16,
    /// RecoverableMsgAckSeqNumber: the recoverable message that bit 0 of `stored` stands for.
    pub first_stored: u16,
    /// RecoverableMsgAckFlags: the recoverable messages that are newly on disk.
    pub stored: u32,
    /// UserMsgSequenceNumber: how many messages the header's sender has sent.
    pub sent: u16,
    /// RecoverableMsgSeqNumber: how many of those were recoverable.
    pub sent_recoverable: u16,
    /// WindowSize.
    pub window: u16,
}

impl SessionHeader {
    pub(super) const SIZE: usize = 16;

    pub(super) fn decode(r: &mut Reader<'_>) -> Decoded<Self> {
        let header = Self {
            read: r.u16("AckSequenceNumber")?,
            first_stored: r.u16("RecoverableMsgAckSeqNumber")?,
            stored: r.u32("RecoverableMsgAckFlags")?,
            sent: r.u16("UserMsgSequenceNumber")?,
            sent_recoverable: r.u16("RecoverableMsgSeqNumber")?,
            window: r.u16("WindowSize")?,
        };
        r.u16("SessionHeader.Reserved")?;
        Ok(header)
    }

    pub(super) fn encode(&self, out: &mut BytesMut) {
        out.put_slice(&fields![Self::SIZE;
            self.read.to_le_bytes(),
            self.first_stored.to_le_bytes(),
            self.stored.to_le_bytes(),
            self.sent.to_le_bytes(),
            self.sent_recoverable.to_le_bytes(),
            self.window.to_le_bytes(),
            [0, 0],
        ]);
    }
}

/// TransactionHeader (MS-MQMQ 2.2.20.5).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TransactionHeader {
    /// TxSequenceID: a timestamp in the high half, an ordinal in the low (MS-MQMQ 2.2.18.1.2).
    pub sequence: u64,
    /// TxSequenceNumber, from 1.
    pub number: u32,
    /// PreviousTxSequenceNumber, or 0.
    pub previous: u32,
    /// The transaction's id; 20 bits.
    pub transaction: u32,
    /// FM: the first message of its transaction.
    pub first: bool,
    /// LM: the last message of its transaction.
    pub last: bool,
    /// FA: the sender wants a FinalAck when the message leaves its queue.
    pub final_ack: bool,
    /// ConnectorQMGuid.
    pub connector: Option<Uuid>,
}

impl TransactionHeader {
    pub(crate) const TRANSACTION_BITS: u32 = 0xF_FFFF;

    /// A transaction of one message that belongs to no sequence, as it never crossed a session.
    pub(crate) fn alone(transaction: u32) -> Self {
        let transaction = transaction & Self::TRANSACTION_BITS;
        Self { transaction, first: true, last: true, ..Self::default() }
    }

    pub(super) fn decode(r: &mut Reader<'_>) -> Decoded<Self> {
        let flags = r.u32("TransactionHeader.Flags")?;
        let (sequence, number) = (r.u64("TxSequenceID")?, r.u32("TxSequenceNumber")?);
        Ok(Self {
            sequence,
            number,
            previous: r.u32("PreviousTxSequenceNumber")?,
            connector: r.when(flags & 1 != 0, |r| r.guid("ConnectorQMGuid"))?,
            final_ack: flags & 2 != 0,
            first: flags & 4 != 0,
            last: flags & 8 != 0,
            transaction: flags >> 4 & Self::TRANSACTION_BITS,
        })
    }

    pub(super) fn size(&self) -> usize {
        4 /* Flags */ + 8 /* TxSequenceID */ + 2 * 4 /* numbers */ + self.connector.map_or(0, |_| 16)
    }

    pub(super) fn encode(&self, out: &mut BytesMut) {
        let flags = u32::from(self.connector.is_some())
            | u32::from(self.final_ack) << 1
            | u32::from(self.first) << 2
            | u32::from(self.last) << 3
            | (self.transaction & Self::TRANSACTION_BITS) << 4;
        out.put_slice(&fields![20;
            flags.to_le_bytes(),
            self.sequence.to_le_bytes(),
            self.number.to_le_bytes(),
            self.previous.to_le_bytes(),
        ]);
        if let Some(guid) = self.connector {
            out.put_slice(&guid.to_bytes_le());
        }
    }
}

/// SecurityHeader (MS-MQMQ 2.2.20.6). It is carried, and never verified.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SecurityHeader<'a> {
    /// ST in bits 0 to 3, then AU, EB, DE, AI, and AS in bits 8 to 11.
    pub flags: u16,
    /// SecurityID: a SID or a queue manager's GUID, as ST says.
    pub sender_id: &'a [u8],
    /// EncryptionKey.
    pub encryption_key: &'a [u8],
    /// Signature.
    pub signature: &'a [u8],
    /// SenderCert.
    pub certificate: &'a [u8],
    /// ProviderInfo.
    pub provider: &'a [u8],
}

impl<'a> SecurityHeader<'a> {
    const SENDER_TYPE: u16 = 0x0F;
    const SID: u16 = 1;
    pub(super) const ENCRYPTED: u16 = 1 << 5;

    /// A header that states a SID and no more, with the flags of MS-MQQB 4.1.7.
    pub(crate) fn stating(sid: &'a [u8]) -> Self {
        Self { flags: Self::SID, sender_id: sid, ..Self::default() }
    }

    pub(crate) fn sid(&self) -> Option<&'a [u8]> {
        (self.flags & Self::SENDER_TYPE == Self::SID).then_some(self.sender_id)
    }

    pub(super) fn decode(r: &mut Reader<'a>) -> Decoded<Self> {
        let flags = r.u16("SecurityHeader.Flags")?;
        let id = r.u16("SenderIdSize")?.into();
        let key = r.u16("EncryptionKeySize")?.into();
        let signature = r.u16("SignatureSize")?.into();
        let certificate = r.u32("SenderCertSize")?;
        let provider = r.u32("ProviderInfoSize")?;
        // The sizes say what follows. The AI flag does not: MS-MQQB 4.1.7 leaves it clear.
        let mut part = |field, size: u32| r.bytes(field, size as usize).inspect(|_| r.align());
        Ok(Self {
            flags,
            sender_id: part("SecurityID (SenderIdSize)", id)?,
            encryption_key: part("EncryptionKey (EncryptionKeySize)", key)?,
            signature: part("Signature (SignatureSize)", signature)?,
            certificate: part("SenderCert (SenderCertSize)", certificate)?,
            provider: part("ProviderInfo (ProviderInfoSize)", provider)?,
        })
    }

    fn parts(&self) -> [&'a [u8]; 5] {
        [self.sender_id, self.encryption_key, self.signature, self.certificate, self.provider]
    }

    pub(super) fn size(&self) -> usize {
        16 /* Flags and sizes */ + self.parts().iter().map(|p| padded(p.len())).sum::<usize>()
    }

    pub(super) fn encode(&self, out: &mut BytesMut) {
        let parts = self.parts();
        out.put_u16_le(self.flags);
        parts[..3].iter().for_each(|part| out.put_u16_le(part.len() as u16));
        parts[3..].iter().for_each(|part| out.put_u32_le(part.len() as u32));
        for part in parts {
            out.put_slice(part);
            out.put_bytes(0, padding(part.len()));
        }
    }
}

/// MessagePropertiesHeader (MS-MQMQ 2.2.19.3).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Properties<'a> {
    /// Flags.
    pub acks: Acks,
    /// MessageClass.
    pub class: Class,
    /// CorrelationID.
    pub correlation_id: [u8; 20],
    /// BodyType.
    pub body_type: BodyType,
    /// ApplicationTag.
    pub application_tag: u32,
    /// PrivacyLevel; 0 for clear text.
    pub privacy_level: u32,
    /// HashAlgorithm.
    pub hash_algorithm: u32,
    /// EncryptionAlgorithm.
    pub encryption_algorithm: u32,
    /// Label, in UTF-16 and without its terminator.
    pub label: &'a [u8],
    /// ExtensionData.
    pub extension: &'a [u8],
    /// MessageBody.
    pub body: &'a [u8],
}

impl Default for Properties<'_> {
    #[inline(always)]
    fn default() -> Self {
        Self {
            acks: Acks::NONE,
            class: Class::NORMAL,
            correlation_id: [0; 20],
            body_type: BodyType::NONE,
            application_tag: 0,
            privacy_level: 0,
            // Even a plain message names algorithms: SHA-1 and RC4, as in MS-MQQB 4.1.7.
            hash_algorithm: 0x8004,
            encryption_algorithm: 0x6801,
            label: &[],
            extension: &[],
            body: &[],
        }
    }
}

impl<'a> Properties<'a> {
    const FIXED: usize = 4 /* Flags to MessageClass */ + 20 /* CorrelationID */ + 8 * 4;

    /// Also returns the body's offset and size. A body that has been `cut` is left empty.
    #[inline(always)]
    pub(super) fn decode(r: &mut Reader<'a>, cut: bool) -> Decoded<(Self, usize, u32)> {
        let acks = Acks::from_bits(r.u8("MessagePropertiesHeader.Flags")?);
        let label_length = r.u8("LabelLength")?;
        let class = Class(r.u16("MessageClass")?);
        let correlation_id = r.fixed("CorrelationID")?;
        let body_type = BodyType(r.u32("BodyType")?);
        let application_tag = r.u32("ApplicationTag")?;
        let body_size = r.u32("MessageSize")?;
        let allocated = r.u32("AllocationBodySize")?;
        let privacy_level = r.u32("PrivacyLevel")?;
        let hash_algorithm = r.u32("HashAlgorithm")?;
        let encryption_algorithm = r.u32("EncryptionAlgorithm")?;
        let extension_size = r.u32("ExtensionSize")?;
        if label_length > 0xFA {
            return invalid("LabelLength", label_length, "at most 250");
        }
        let label = r.text("Label (LabelLength)", 2 * usize::from(label_length), 2 * 0xFA)?;
        let extension = r.bytes("ExtensionData (ExtensionSize)", extension_size as usize)?;
        let body_offset = r.offset();
        let (size, slack) =
            if cut { (0, 0) } else { (body_size, allocated.saturating_sub(body_size)) };
        let body = r.bytes("MessageBody (MessageSize)", size as usize)?;
        // MS-MQMQ 2.2.19.3 does not say that the slack travels, so a packet may end without it.
        if slack as usize <= r.rest().len() || allocated as usize > super::MAX_PACKET_SIZE {
            r.bytes("MessageBody (AllocationBodySize)", slack as usize)?;
        }
        r.align();
        let properties = Self {
            acks,
            class,
            correlation_id: *correlation_id,
            body_type,
            application_tag,
            privacy_level,
            hash_algorithm,
            encryption_algorithm,
            label,
            extension,
            body,
        };
        Ok((properties, body_offset, body_size))
    }

    #[inline(always)]
    fn label_size(&self) -> usize {
        if self.label.is_empty() { 0 } else { self.label.len() + 2 }
    }

    /// Label, extension and body follow each other unpadded; only their end is padded.
    #[inline(always)]
    pub(super) fn unpadded_size(&self) -> usize {
        Self::FIXED + self.label_size() + self.extension.len() + self.body.len()
    }

    #[inline(always)]
    pub(super) fn encode_before_body(&self, out: &mut BytesMut) {
        let body_size = (self.body.len() as u32).to_le_bytes();
        out.extend_from_slice(&fields![Properties::FIXED;
            [self.acks.bits(), (self.label_size() / 2) as u8],
            self.class.0.to_le_bytes(),
            self.correlation_id,
            self.body_type.0.to_le_bytes(),
            self.application_tag.to_le_bytes(),
            body_size,
            body_size,
            self.privacy_level.to_le_bytes(),
            self.hash_algorithm.to_le_bytes(),
            self.encryption_algorithm.to_le_bytes(),
            (self.extension.len() as u32).to_le_bytes(),
        ]);
        if !self.label.is_empty() {
            out.extend_from_slice(self.label);
            out.extend_from_slice(&[0, 0]);
        }
        if !self.extension.is_empty() {
            out.extend_from_slice(self.extension);
        }
    }
}

/// Steps over a DebugHeader (MS-MQMQ 2.2.20.8).
pub(super) fn walk_debug(r: &mut Reader<'_>) -> Decoded<()> {
    let queue_type = r.u16("DebugHeader.Flags")? & 3;
    if queue_type > 1 {
        return invalid("DebugHeader.Flags.QT", queue_type, "0 or 1");
    }
    r.u16("DebugHeader.Reserved")?;
    r.when(queue_type == 1, |r| r.guid("QueueIdentifier")).map(drop)
}

/// Steps over a SoapHeader (MS-MQMQ 2.2.20.7), whose first section may or may not be padded.
pub(super) fn walk_soap(r: &mut Reader<'_>) -> Decoded<()> {
    const BODY_SECTION: [u8; 2] = 0x0384u16.to_le_bytes();
    for field in ["SoapHeader.HeaderDataLength", "SoapHeader.BodyDataLength"] {
        r.u32("SoapHeader.SectionID")?;
        let units = r.u32(field)? as usize;
        r.bytes(field, units.saturating_mul(2))?;
        if !r.rest().starts_with(&BODY_SECTION) {
            r.align();
        }
    }
    Ok(())
}

/// Steps over a MultiQueueFormatHeader (MS-MQMQ 2.2.20.1 to 2.2.20.3) by its sizes.
pub(super) fn walk_multi_queue(r: &mut Reader<'_>) -> Decoded<()> {
    const FIELD: &str = "MQFAddressHeader.HeaderSize";
    for _destination_admin_response in 0..3 {
        let size = r.u32(FIELD)?;
        if size < 12 {
            return invalid(FIELD, size, "at least 12");
        }
        r.bytes(FIELD, size as usize - 4)?;
        r.align();
    }
    r.u32("MQFSignatureHeader.ID")?;
    let size = r.u32("MQFSignatureHeader.Size")?;
    r.bytes("MQFSignatureHeader.Size", size as usize).map(drop)
}
