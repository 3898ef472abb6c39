//! Stubs to fragments and back, with their protection: the part that both roles share.

use std::ops::Range;

use bytes::{Buf, Bytes, BytesMut};

use super::ndr::{Writer, invalid};
use super::pdu::{self, AuthContext, CALL_HEADER_LEN, HEADER_LEN, Header, Pdu, TRAILER_LEN, flag};
use super::{AuthLevel, Error, Sealer};

/// A sealed body is padded to a multiple of this (MS-RPCE 2.2.2.11).
const BLOCK: usize = 16;
/// A buffer that has held more than this is freed when it is empty.
const KEEP: usize = 1 << 20;

/// The bytes that a connection has to send.
#[derive(Debug, Default)]
pub struct Output {
    pub(super) buffer: BytesMut,
    written: u64,
    oversized: bool,
}

impl Output {
    /// What is left to write.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// Records that the stream has taken the first `len` of [`bytes`](Self::bytes).
    pub fn handle_written(&mut self, len: usize) {
        self.oversized |= self.buffer.len() > KEEP;
        let len = len.min(self.buffer.len());
        self.buffer.advance(len);
        self.written += len as u64;
        if self.buffer.is_empty() && std::mem::take(&mut self.oversized) {
            self.buffer = BytesMut::new();
        }
    }

    /// The position in the stream up to which it has been written.
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// The position in the stream of the next byte to be added.
    pub(super) fn end(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }
}

#[derive(Debug)]
pub struct Security {
    pub context: AuthContext,
    pub sealer: Box<dyn Sealer>,
}

impl Security {
    fn signs(&self) -> bool {
        self.context.level > AuthLevel::CONNECT
    }

    fn secret(&self, body: Range<usize>) -> Range<usize> {
        if self.context.level == AuthLevel::PRIVACY { body } else { body.start..body.start }
    }
}

#[derive(Debug)]
pub struct Channel {
    pub output: Output,
    pub security: Option<Security>,
    max_fragment: u16,
}

impl Channel {
    pub fn new() -> Self {
        Self { output: Output::default(), security: None, max_fragment: pdu::MIN_FRAGMENT }
    }

    /// Takes the size of fragment that the peer can receive.
    pub fn agree_fragment(&mut self, peer_receives: u16) {
        self.max_fragment = peer_receives.clamp(pdu::MIN_FRAGMENT, pdu::MAX_FRAGMENT);
    }

    pub fn max_fragment(&self) -> u16 {
        self.max_fragment
    }

    fn token_len(&self) -> usize {
        self.security.as_ref().filter(|s| s.signs()).map_or(0, |s| s.sealer.token_len())
    }

    /// How much of a stub fits in one fragment.
    pub fn room(&self) -> usize {
        let overhead = CALL_HEADER_LEN + pdu::verifier_len(self.token_len());
        (usize::from(self.max_fragment).saturating_sub(overhead) / BLOCK).max(1) * BLOCK
    }

    /// Appends a request or a response. The stub is encoded straight into the output, spread out
    /// there to make room for the headers of later fragments, and sealed in place.
    pub fn write_call(
        &mut self,
        header: Header,
        context_id: u16,
        opnum: u16,
        stub: impl FnOnce(&mut Writer<'_>),
    ) -> Result<(), Error> {
        let (room, token_len) = (self.room(), self.token_len());
        let out = &mut self.output.buffer;
        let start = out.len();
        out.extend_from_slice(&[0; CALL_HEADER_LEN]);
        stub(&mut Writer::new(out));

        let stub_len = out.len() - start - CALL_HEADER_LEN;
        let last = stub_len.saturating_sub(1) / room;
        let overhead = CALL_HEADER_LEN + pdu::verifier_len(token_len);
        let padded = if token_len == 0 { stub_len } else { stub_len.next_multiple_of(BLOCK) };
        out.resize(start + padded + (last + 1) * overhead, 0);
        let call = &mut out[start..];
        for index in (1..=last).rev() {
            let from = CALL_HEADER_LEN + index * room;
            let len = room.min(stub_len - index * room);
            call.copy_within(from..from + len, from + index * overhead);
        }

        let mut fragments = call.chunks_mut(room + overhead).enumerate();
        let sealed = fragments.try_for_each(|(index, fragment)| {
            let remaining = stub_len - index * room;
            let flags =
                (u8::from(index == 0) * flag::FIRST) | (u8::from(index == last) * flag::LAST);
            let common =
                Header { flags, ..header }.to_bytes(fragment.len() as u16, token_len as u16);
            fragment[..HEADER_LEN].copy_from_slice(&common);
            fragment[16..20].copy_from_slice(&(remaining as u32).to_le_bytes()); // MS-RPCE 2.2.2.6
            fragment[20..22].copy_from_slice(&context_id.to_le_bytes());
            fragment[22..24].copy_from_slice(&opnum.to_le_bytes());
            let Some(security) = self.security.as_mut().filter(|s| s.signs()) else {
                return Ok(());
            };

            let (signed, token) = fragment.split_at_mut(fragment.len() - token_len);
            let (stub_end, body_end) =
                (CALL_HEADER_LEN + remaining.min(room), signed.len() - TRAILER_LEN);
            signed[stub_end..body_end].fill(0);
            signed[body_end..].copy_from_slice(&security.context.trailer(body_end - stub_end));
            security.sealer.seal(signed, security.secret(CALL_HEADER_LEN..body_end), token)
        });
        // What could not be sealed must not go out in the clear.
        sealed.inspect_err(|_| out.truncate(start))
    }

    /// Verifies and decrypts a PDU as agreed, and takes its stub, which begins at `start`.
    pub fn open(&mut self, pdu: &mut Pdu, start: usize) -> Result<BytesMut, Error> {
        let body_end = pdu.body_end();
        let Some(stub_end) = body_end.checked_sub(pdu.padding()).filter(|&end| end >= start) else {
            return Ok(invalid("frag_length", "is less than the headers and the padding")?);
        };
        match (&mut self.security, pdu.verifier().map(|verifier| verifier.context)) {
            (None, None) => {}
            (None, Some(_)) => return Err(Error::Violation("a signed call without a log-on")),
            (Some(security), _) if !security.signs() => {}
            (Some(security), Some(context)) if context == security.context => {
                let (signed, token) = pdu.bytes.split_at_mut(body_end + TRAILER_LEN);
                security.sealer.unseal(signed, security.secret(start..body_end), token)?;
            }
            (Some(_), _) => return Err(Error::BadSignature),
        }
        let mut stub = std::mem::take(&mut pdu.bytes);
        stub.truncate(stub_end);
        stub.advance(start);
        Ok(stub)
    }
}

/// Joins the fragments of one stub. A stub that came whole shares the read buffer, so whatever is
/// kept of it has to be copied.
#[derive(Debug, Default)]
pub struct Reassembly(Option<Vec<u8>>);

impl Reassembly {
    pub fn is_started(&self) -> bool {
        self.0.is_some()
    }

    /// Adds a fragment, and returns the stub after the last.
    pub fn push(
        &mut self,
        header: Header,
        alloc_hint: u32,
        fragment: BytesMut,
        limit: usize,
    ) -> Result<Option<Bytes>, Error> {
        if header.has(flag::FIRST) == self.is_started() {
            return Err(Error::Violation("a misplaced first fragment"));
        }
        let announced = if header.has(flag::LAST) { 0 } else { alloc_hint as usize };
        let arrived = self.0.as_ref().map_or(0, Vec::len) + fragment.len();
        let size = announced.max(arrived);
        if size > limit {
            return Err(Error::TooLarge { size, limit });
        }
        if header.has(flag::FIRST) && header.has(flag::LAST) {
            return Ok(Some(fragment.freeze()));
        }
        let stub = self.0.get_or_insert_default();
        if stub.capacity() < arrived {
            // The hint is only a claim, so it is believed step by step. It counts what is left.
            let hinted = (stub.len() + announced).min(32 * arrived).min(limit);
            stub.reserve(hinted.max(arrived) - stub.len());
        }
        stub.extend_from_slice(&fragment);
        Ok(self.0.take_if(|_| header.has(flag::LAST)).map(|stub| stub.into_boxed_slice().into()))
    }
}
