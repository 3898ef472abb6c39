//! One connection's socket, under the faults that are set. With none, bytes pass straight through.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use msmq_proto::mqqb::packet::frame_size;
use msmq_transport::mqqb::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

use super::network::{Conditions, Fate};
use super::{Network, Protocol};

/// How many bytes may be on their delayed way. Past this, the peer is pushed back.
const MOST_DELAYED: usize = 1024 * 1024;
/// Either protocol tells a packet's length within this many bytes.
const HEADER: usize = 16;

#[derive(Debug)]
pub(crate) struct Wire {
    stream: TcpStream,
    member: Member,
    conditions: Conditions,
    /// The version of `conditions`, and who is woken when they change.
    seen: Option<(u64, Waker)>,
    boundaries: Boundaries,
    /// What has been read and not yet delivered, and when. An empty piece is the end.
    delayed: VecDeque<(Instant, Bytes)>,
    delayed_bytes: usize,
    timer: Option<Pin<Box<Sleep>>>,
}

/// Dropped after the socket, so that whoever waits for a cut finds the socket closed.
#[derive(Debug)]
struct Member {
    network: Arc<Network>,
    key: usize,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.network.leave(self.key);
    }
}

impl Network {
    pub(crate) fn wire(self: &Arc<Self>, protocol: Protocol, stream: TcpStream) -> Wire {
        let key = self.join(protocol, stream.peer_addr().ok().zip(stream.local_addr().ok()));
        Wire {
            stream,
            member: Member { network: Arc::clone(self), key },
            conditions: Conditions::default(),
            seen: None,
            boundaries: Boundaries { protocol, header: [0; HEADER], have: 0, left: 0 },
            delayed: VecDeque::new(),
            delayed_bytes: 0,
            timer: None,
        }
    }
}

fn cut<T>() -> Poll<io::Result<T>> {
    Poll::Ready(Err(io::Error::new(io::ErrorKind::ConnectionAborted, "cut by a fault")))
}

impl Wire {
    /// Whether no fault applies.
    #[inline]
    fn is_plain(&mut self, cx: &Context<'_>) -> bool {
        let Member { network, key } = &self.member;
        let current =
            |seen: &(u64, Waker)| seen.0 == network.version() && seen.1.will_wake(cx.waker());
        if !self.seen.as_ref().is_some_and(current) {
            let (conditions, version) = network.conditions(*key, cx.waker());
            (self.conditions, self.seen) = (conditions, Some((version, cx.waker().clone())));
        }
        self.conditions == Conditions::default() && self.delayed.is_empty()
    }

    /// Ready when the first of `delayed` is due.
    #[cold]
    fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.conditions {
            Conditions { fate: Fate::Cut, .. } => return cut(),
            Conditions { frozen: true, .. } => return Poll::Pending,
            _ => {}
        }
        let mut space = [0; 16 * 1024];
        while self.delayed_bytes < MOST_DELAYED
            && self.delayed.back().is_none_or(|(_, piece)| !piece.is_empty())
        {
            let mut buffer = ReadBuf::new(&mut space);
            // A reset is delivered as an end, behind what came before it.
            if Pin::new(&mut self.stream).poll_read(cx, &mut buffer).is_pending() {
                break;
            }
            self.delayed_bytes += buffer.filled().len();
            self.delayed.push_back((Instant::now(), Bytes::copy_from_slice(buffer.filled())));
        }
        let arrived = self.delayed.front().map(|(arrived, _)| *arrived);
        match arrived.and_then(|arrived| arrived.checked_add(self.conditions.delay)) {
            None => Poll::Pending,
            Some(due) if due <= Instant::now() => Poll::Ready(Ok(())),
            Some(due) => self.timer.insert(Box::pin(sleep_until(due))).as_mut().poll(cx).map(Ok),
        }
    }

    #[cold]
    fn deliver(&mut self, buffer: &mut ReadBuf<'_>) {
        let Some((_, piece)) = self.delayed.front_mut() else { return };
        let bytes = &piece[..piece.len().min(buffer.remaining())];
        let (len, ended) = if self.conditions.counted {
            self.boundaries.step(bytes)
        } else {
            self.boundaries.pass(bytes);
            (bytes.len(), false)
        };
        buffer.put_slice(&bytes[..len]);
        piece.advance(len);
        self.delayed_bytes -= len;
        self.delayed.pop_front_if(|(_, piece)| piece.is_empty());
        if ended {
            self.member.network.count_packet(self.member.key);
        }
    }

    #[inline]
    fn poll_writable(&mut self, cx: &Context<'_>) -> Poll<io::Result<Pin<&mut TcpStream>>> {
        if self.is_plain(cx) {
            return Poll::Ready(Ok(Pin::new(&mut self.stream)));
        }
        match self.conditions {
            Conditions { fate: Fate::Cut | Fate::CutAtNextWrite, .. } => cut(),
            Conditions { frozen: true, .. } => Poll::Pending,
            _ => Poll::Ready(Ok(Pin::new(&mut self.stream))),
        }
    }
}

impl Socket for Wire {
    #[inline]
    fn poll_read_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_plain(cx) { self.stream.poll_read_ready(cx) } else { self.poll_due(cx) }
    }
}

impl AsyncRead for Wire {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.is_plain(cx) {
            let before = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
            self.boundaries.pass(&buffer.filled()[before..]);
        } else {
            ready!(self.poll_due(cx))?;
            self.deliver(buffer);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(cx))?.poll_write(cx, bytes)
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(cx))?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(cx))?.poll_shutdown(cx)
    }
}

/// Knows where the arriving packets end, since a count may start in the middle of one.
#[derive(Debug)]
struct Boundaries {
    protocol: Protocol,
    header: [u8; HEADER],
    have: usize,
    /// The bytes of the present packet that follow its header and are still to come.
    left: usize,
}

impl Boundaries {
    #[inline]
    fn pass(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            bytes = &bytes[self.step(bytes).0..];
        }
    }

    /// Passes bytes up to the end of a packet. Returns how many, and whether it has ended.
    #[inline]
    fn step(&mut self, bytes: &[u8]) -> (usize, bool) {
        let mut used = 0;
        if self.left == 0 {
            used = bytes.len().min(HEADER - self.have);
            match bytes.first_chunk() {
                Some(whole) if self.have == 0 => self.header = *whole,
                _ => self.header[self.have..][..used].copy_from_slice(&bytes[..used]),
            }
            self.have = (self.have + used) % HEADER;
            if self.have > 0 || used == 0 {
                return (used, false);
            }
            // Whoever reads the bytes closes the connection if they are no header.
            let size = match self.protocol {
                Protocol::Binary => frame_size(&self.header).ok().flatten().unwrap_or(0),
                // frag_length (C706 12.6.3.1)
                _ => u16::from_le_bytes([self.header[8], self.header[9]]).into(),
            };
            self.left = size.saturating_sub(HEADER);
        }
        let more = self.left.min(bytes.len() - used);
        self.left -= more;
        (used + more, self.left == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_end_in_the_same_places_however_they_arrive() {
        let pdu = |size: u8| [&[5; 8][..], &[size, 0], &vec![9; usize::from(size) - 10]].concat();
        let stream = [pdu(16), pdu(40), pdu(17)].concat();
        for size in 1..=stream.len() {
            let mut boundaries =
                Boundaries { protocol: Protocol::Rpc, header: [0; HEADER], have: 0, left: 0 };
            let (mut position, mut ends) = (0, Vec::new());
            for mut piece in stream.chunks(size) {
                while !piece.is_empty() {
                    let (len, ended) = boundaries.step(piece);
                    (position, piece) = (position + len, &piece[len..]);
                    ends.extend(ended.then_some(position));
                }
            }
            assert_eq!(ends, [16, 56, 73], "in pieces of {size}");
        }
    }
}
