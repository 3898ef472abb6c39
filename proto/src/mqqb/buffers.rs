//! The bytes of a connection: cut into frames on the way in, and gathered on the way out.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};

use super::packet::{BASE_SIZE, DecodeError, UserMessage, frame_size};

/// From this size, a packet is read into an allocation of its own. Smaller ones are read several at
/// a time and copied out, which costs less than a system call and a TCP acknowledgment for each.
const LARGE: usize = 128 * 1024;
/// From this size, a body is written from its own allocation.
const SHARED_BODY: usize = 16 * 1024;

/// Cuts a byte stream into packets.
#[derive(Debug, Default)]
pub struct Frames {
    buffer: BytesMut,
    /// The size of `buffer` while small packets share it.
    chunk: usize,
    /// Whether `buffer` was allocated for the one large packet at its start.
    dedicated: bool,
    /// That packet, once it is whole.
    whole: Option<Bytes>,
}

/// One whole packet, still in the read buffer.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    /// The packet.
    pub bytes: &'a [u8],
    own: Option<&'a Bytes>,
}

impl Frames {
    const SMALLEST_CHUNK: usize = 8 * 1024;
    const LARGEST_CHUNK: usize = 512 * 1024;

    /// The buffer to append the next read to. It has room for at least one byte.
    pub fn buffer(&mut self) -> &mut BytesMut {
        let have = self.buffer.len();
        let filled = have == self.buffer.capacity();
        match frame_size(&self.buffer) {
            Ok(Some(size)) if size >= LARGE && have < size => {
                if !self.dedicated || filled {
                    // Believe a size only as far as the peer has backed it with bytes. The next
                    // header comes along, so that a run of large packets takes one read each.
                    let believed = size.min(LARGE.max(32 * have));
                    self.move_to(believed + BASE_SIZE, true);
                }
            }
            _ if self.dedicated && have < BASE_SIZE => self.move_to(Self::SMALLEST_CHUNK, false),
            _ => {
                if filled {
                    self.chunk = (4 * self.chunk).clamp(Self::SMALLEST_CHUNK, Self::LARGEST_CHUNK);
                }
                self.dedicated = false;
                self.buffer.reserve((self.chunk * 3 / 4).max(Self::SMALLEST_CHUNK));
            }
        }
        &mut self.buffer
    }

    fn move_to(&mut self, capacity: usize, dedicated: bool) {
        let mut buffer = BytesMut::with_capacity(capacity);
        buffer.extend_from_slice(&self.buffer);
        *self = Self { buffer, chunk: 0, dedicated, whole: self.whole.take() };
    }

    /// The next packet, if it has arrived. It stays until [`consume`](Self::consume).
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Frame<'_>>, DecodeError> {
        if self.whole.is_none() {
            match frame_size(&self.buffer)? {
                Some(size) if size > self.buffer.len() => return Ok(None),
                Some(size) if self.dedicated && size >= LARGE => {
                    self.whole = Some(self.buffer.split_to(size).freeze());
                }
                Some(size) => return Ok(Some(Frame { bytes: &self.buffer[..size], own: None })),
                None => return Ok(None),
            }
        }
        Ok(self.whole.as_ref().map(|own| Frame { bytes: own, own: Some(own) }))
    }

    /// Drops the packet of `size` bytes that [`peek`](Self::peek) gave.
    #[inline]
    pub fn consume(&mut self, size: usize) {
        if self.whole.take().is_none() {
            self.buffer.advance(size);
        }
    }

    /// The bytes that have arrived of an unfinished packet, and its size as far as known.
    pub(super) fn unfinished(&self) -> Option<(usize, usize)> {
        let size = frame_size(&self.buffer).ok()?.unwrap_or(BASE_SIZE);
        (1..size).contains(&self.buffer.len()).then_some((self.buffer.len(), size))
    }
}

/// Keeps small packets a few to an allocation, so that holding one pins no read buffer.
#[derive(Debug, Default)]
pub struct Keeper(BytesMut);

impl Keeper {
    const BLOCK: usize = 16 * 1024;

    #[inline]
    pub(super) fn keep(&mut self, frame: Frame<'_>) -> Bytes {
        let copy = |block: &mut BytesMut| block.extend_from_slice(frame.bytes);
        frame.own.cloned().unwrap_or_else(|| self.fill(frame.bytes.len(), copy))
    }

    pub(super) fn encode(&mut self, packet: &UserMessage<'_>) -> Bytes {
        self.fill(packet.size(), |block| packet.encode(block))
    }

    #[inline]
    pub(crate) fn fill(&mut self, size: usize, write: impl FnOnce(&mut BytesMut)) -> Bytes {
        if size > Self::BLOCK / 4 {
            let mut own = BytesMut::with_capacity(size);
            write(&mut own);
            return own.freeze();
        }
        if self.0.capacity() < size && !self.0.try_reclaim(size) {
            self.0 = BytesMut::with_capacity(Self::BLOCK);
        }
        write(&mut self.0);
        self.0.split().freeze()
    }
}

/// Bytes waiting to be written: small packets merged, and large bodies shared, not copied.
#[derive(Debug, Default)]
pub struct Output {
    parts: VecDeque<Bytes>,
    in_parts: usize,
    pub(super) tail: BytesMut,
}

impl Output {
    /// Nothing more is added past this, so that a peer that does not read holds little.
    const FULL: usize = 512 * 1024;

    /// Whether the endpoint will add to it.
    pub fn has_room(&self) -> bool {
        self.remaining() < Self::FULL
    }

    /// Appends `packet`, whose body is `body`.
    #[inline(always)]
    pub(super) fn push(&mut self, packet: &UserMessage<'_>, body: &Bytes) {
        packet.encode_before_body(&mut self.tail);
        if body.len() < SHARED_BODY {
            self.tail.extend_from_slice(body);
        } else {
            self.in_parts += self.tail.len() + body.len();
            self.parts.extend([self.tail.split().freeze(), body.clone()]);
        }
        packet.encode_after_body(&mut self.tail);
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.in_parts + self.tail.len()
    }

    fn chunk(&self) -> &[u8] {
        self.parts.front().map_or(&self.tail, |part| part)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self.parts.iter().map(|part| &part[..]).chain([&self.tail[..]]);
        let filled = slices.iter_mut().zip(chunks.filter(|chunk| !chunk.is_empty()));
        filled.map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(part) = self.parts.front_mut() {
            let taken = count.min(part.len());
            self.in_parts -= taken;
            count -= taken;
            if taken < part.len() {
                return part.advance(taken);
            }
            self.parts.pop_front();
        }
        self.tail.advance(count);
    }
}
