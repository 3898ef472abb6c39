//! A message as remote read returns it (MS-MQRR 2.2.5 to 2.2.7), for client and server.

use std::net::IpAddr;

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use super::base::BaseHeader;
use super::reader::{Decoded, Reader, invalid, padding};
use super::user::HTTP;
use super::{DecodeError, INFINITE, QueueRef, SecurityHeader, UserMessage};
use crate::rpc::remote_read::{Section, SectionType};

const EXTENSION_SIZE: u32 = 12;
const SUBQUEUE_SIZE: u32 = 148;
const ADDRESS_SIZE: u32 = 28;
const SUBQUEUE_NAME_SIZE: usize = 64;

/// How a server lays out one message.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout<'a> {
    /// Where the sender was seen.
    pub peer: Option<IpAddr>,
    /// The subqueue that the message is in.
    pub subqueue: &'a str,
    /// Whether it came over HTTP.
    pub over_http: bool,
    /// dwMaxBodySize, or for a message that came over HTTP, dwMaxCompoundMessageSize.
    pub limit: u32,
    /// Whether PacketSize counts the headers after the message. The specification is silent.
    pub size_counts_trailers: bool,
    /// Whether those headers are left out, as by Windows Server 2003.
    pub no_trailers: bool,
    /// Whether SRMPEnvelopeHeader.DataLength counts bytes, and not characters. It is not stated.
    pub envelope_length_in_bytes: bool,
}

impl<'a> UserMessage<'a> {
    /// Decodes the answer to R_StartReceive into the form that the message was sent in. If the
    /// body was cut, it is left empty, and its full size is returned too.
    ///
    /// PacketSize and the headers after the message are ignored: servers differ in both.
    pub(crate) fn decode_pulled(
        sections: &'a [Section],
    ) -> Result<(Self, Option<u32>), DecodeError> {
        let Some(first) = sections.first() else {
            return invalid("pdwNumberOfSections", 0u8, "1 or 2");
        };
        let cut = first.kind != SectionType::FULL_PACKET;
        let r = &mut Reader::new(&first.data);
        let base = BaseHeader::read(r)?;
        let mut message = Self::default();
        let (flags, mut body_size) = message.decode_to_body(r, &base, cut)?;
        if !cut || first.kind == SectionType::SRMP_FIRST {
            let rest = message.decode_debug(r, &base).and_then(|()| {
                if flags & HTTP != 0 {
                    message.properties.body = read_http(r, &mut body_size)?;
                }
                message.decode_last(r, flags)
            });
            rest.or_else(|error| if cut { Ok(()) } else { Err(error) })?;
        }
        if cut {
            (message.properties.body, message.soap) = (&[], None);
        }
        if message.time_to_reach_queue != INFINITE {
            message.time_to_reach_queue =
                message.time_to_reach_queue.wrapping_sub(message.sent_time);
        }
        if matches!(message.destination, QueueRef::Direct(_)) {
            message.destination_manager = Uuid::nil();
        }
        // The server decrypts a body as it arrives, and PrivacyLevel then only tells how it came.
        if message.security.is_none_or(|header| header.flags & SecurityHeader::ENCRYPTED == 0) {
            message.properties.privacy_level = 0;
        }
        Ok((message, cut.then_some(body_size)))
    }

    /// The sections of the answer to R_StartReceive (MS-MQRR 3.1.4.7).
    pub fn to_sections(mut self, layout: &Layout<'_>) -> Vec<Section> {
        self.session = None;
        self.time_to_reach_queue = self.sent_time.saturating_add(self.time_to_reach_queue);
        let address = address_fields(layout.peer);
        if let (QueueRef::Direct(_), Some(start)) = (self.destination, address.first_chunk()) {
            self.destination_manager = Uuid::from_bytes_le(*start);
        }
        let mut out = BytesMut::with_capacity(self.size() + 256);
        let (cuttable, kinds) = if layout.over_http {
            (self.write_http(layout, &mut out), [SectionType::SRMP_FIRST, SectionType::SRMP_SECOND])
        } else {
            let start = self.encode_placing_body(&mut out);
            let kinds = [SectionType::BINARY_FIRST, SectionType::BINARY_SECOND];
            (start..start + self.properties.body.len(), kinds)
        };
        let mut packet_size = out.len();
        if !layout.no_trailers {
            write_trailers(layout.subqueue, &address, &mut out);
        }
        if layout.size_counts_trailers {
            packet_size = out.len();
        }
        out[8..12].copy_from_slice(&(packet_size as u32).to_le_bytes());

        let packet = out.freeze();
        let section = |kind, full: usize, data| Section { kind, full_size: full as u32, data };
        if cuttable.len() <= layout.limit as usize {
            return vec![section(SectionType::FULL_PACKET, packet.len(), packet)];
        }
        let first = packet.slice(..cuttable.start + layout.limit as usize);
        let second = packet.slice(cuttable.end..);
        let mut sections = vec![section(kinds[0], cuttable.end, first)];
        sections.extend((!second.is_empty()).then(|| section(kinds[1], second.len(), second)));
        sections
    }

    /// Writes the message with its body inside a MIME request (MC-MQSRM 2.2.2), and returns where
    /// the CompoundMessageHeader's data lies.
    fn write_http(mut self, layout: &Layout<'_>, out: &mut BytesMut) -> std::ops::Range<usize> {
        const ENVELOPE: &str = r#"<se:Envelope xmlns:se="http://schemas.xmlsoap.org/soap/envelope/"><se:Header/><se:Body/></se:Envelope>"#;
        const BOUNDARY: &str = "MSMQ - SOAP boundary, 1";
        let body = std::mem::take(&mut self.properties.body);
        (self.soap, self.multi_queue) = (None, None);
        self.encode(out);
        Self::set_flag(out, HTTP);

        let mut envelope = Vec::new();
        crate::utf16::append(ENVELOPE, &mut envelope);
        envelope.extend([0, 0]);
        let unit = if layout.envelope_length_in_bytes { 1 } else { 2 };
        out.put_u32_le(0); // HeaderId has no stated value.
        out.put_u32_le((envelope.len() / unit) as u32);
        out.put_slice(&envelope);
        out.put_bytes(0, padding(envelope.len()));

        let part = |kind, size| {
            format!("--{BOUNDARY}\r\nContent-Type: {kind}\r\nContent-Length: {size}\r\n\r\n")
        };
        let before = format!(
            "Content-Type: multipart/related; boundary=\"{BOUNDARY}\"; type=text/xml\r\n\r\n{}{ENVELOPE}\r\n{}",
            part("text/xml; charset=UTF-8", ENVELOPE.len()),
            part("application/octet-stream", body.len()),
        );
        let after = format!("\r\n--{BOUNDARY}--\r\n");
        let size = before.len() + body.len() + after.len();
        for field in [0, size, body.len(), before.len()] {
            out.put_u32_le(field as u32);
        }
        let start = out.len();
        [before.as_bytes(), body, after.as_bytes()].iter().for_each(|bytes| out.put_slice(bytes));
        out.put_bytes(0, padding(size));
        start..start + size
    }
}

/// Reads SRMPEnvelopeHeader and CompoundMessageHeader (MS-MQRR 2.2.5.1.2), and returns the body
/// inside. `body_size` is set even if the body has been cut off.
fn read_http<'a>(r: &mut Reader<'a>, body_size: &mut u32) -> Decoded<&'a [u8]> {
    const ENVELOPE: &str = "SRMPEnvelopeHeader.DataLength";
    r.u32("SRMPEnvelopeHeader.HeaderId")?;
    let length = r.u32(ENVELOPE)? as usize;
    // The unit is not stated, but the text ends at its only NUL.
    let counted = r.bytes(ENVELOPE, length)?;
    if length % 2 == 1 || !counted.ends_with(&[0, 0]) {
        r.bytes(ENVELOPE, length)?;
    }
    r.align();
    r.u32("CompoundMessageHeader.HeaderId")?;
    let size = r.u32("HTTPBodySize")?;
    *body_size = r.u32("MsgBodySize")?;
    let body_offset = r.u32("MsgBodyOffset")?;
    let data = &mut Reader::new(r.bytes("HTTPBodySize", size as usize)?);
    r.align();
    data.bytes("MsgBodyOffset", body_offset as usize)?;
    data.bytes("MsgBodySize", *body_size as usize)
}

/// AddressLength, AddressType, AddressScope and Address (MS-MQRR 2.2.5.5).
fn address_fields(peer: Option<IpAddr>) -> [u8; 24] {
    let mut fields = [0; 24];
    let mut write = |kind: u8, octets: &[u8]| {
        (fields[0], fields[2]) = (octets.len() as u8, kind);
        fields[8..8 + octets.len()].copy_from_slice(octets);
    };
    match peer {
        Some(IpAddr::V4(ip)) => write(1, &ip.octets()),
        Some(IpAddr::V6(ip)) => write(6, &ip.octets()),
        None => {}
    }
    fields
}

/// ExtensionHeader, SubqueueHeader and ExtendedAddressHeader (MS-MQRR 2.2.5.2 to 2.2.5.5).
fn write_trailers(subqueue: &str, address: &[u8; 24], out: &mut BytesMut) {
    const SUBQUEUE_AND_ADDRESS: u32 = 1 << 1 | 1 << 4;
    for field in [EXTENSION_SIZE, SUBQUEUE_SIZE + ADDRESS_SIZE, SUBQUEUE_AND_ADDRESS, SUBQUEUE_SIZE]
    {
        out.put_u32_le(field);
    }
    out.put_bytes(0, 4 * 4 /* class, two counters, LastMoveTime */);
    let end = out.len() + 2 * SUBQUEUE_NAME_SIZE;
    subqueue.encode_utf16().take(SUBQUEUE_NAME_SIZE / 2).for_each(|unit| out.put_u16_le(unit));
    out.resize(end, 0);
    out.put_u32_le(ADDRESS_SIZE);
    out.put_slice(address);
}
