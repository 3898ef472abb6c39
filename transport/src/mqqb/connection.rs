//! Moves one connection's bytes between its socket and the endpoint.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Buf;
use msmq_proto::mqqb::{ConnectionError, ConnectionId, Flow, Frames, Output};
use tokio::io::{self, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_util::io::{poll_read_buf, poll_write_buf};

use super::{Node, Program, Socket};

/// How long a closed connection may take to write its last bytes and see the peer close.
const LINGER: Duration = Duration::from_secs(1);
/// How many bytes are read in a row before they are acknowledged and other tasks run.
const BATCH: usize = 512 * 1024;

struct Driver<P, S> {
    node: Node<P>,
    id: ConnectionId,
    stream: S,
    frames: Frames,
    output: Output,
    flow: Flow,
    blocked: bool,
    /// Why writing failed. Reading goes on to the end, where acknowledgments may still wait.
    broken: Option<io::Error>,
}

pub(super) async fn run<P: Program>(
    node: Node<P>,
    id: ConnectionId,
    stream: TcpStream,
    peer: SocketAddr,
) {
    let nodelay = stream.set_nodelay(true);
    let stream = node.with(|endpoint| endpoint.host.socket(stream));
    let (frames, output) = (Frames::default(), Output::default());
    let mut driver =
        Driver { node, id, stream, frames, output, flow: Flow::Read, blocked: false, broken: None };
    let ended = match nodelay {
        Ok(()) => poll_fn(|cx| driver.poll(cx)).await,
        Err(error) => Err(error.into()),
    };

    let Driver { node, mut stream, mut output, frames, .. } = driver;
    drop(frames);
    let by_us = ended.is_ok();
    node.with_state(|state| {
        if let Some(waker) = state.wakers.get_mut(id.0) {
            *waker = Waker::noop().clone();
        }
        match state.endpoint.handle_closed(id, ended.err(), node.clock().now()) {
            None | Some(ConnectionError::ClosedByPeer) => {
                tracing::debug!(%peer, "connection closed")
            }
            Some(error) => {
                tracing::warn!(%peer, %error, "connection failed");
                state.endpoint.host.connection_failed(peer, &error);
            }
        }
    });
    if by_us {
        // Closing with unread bytes would reset the connection, and could cost the peer our last
        // acknowledgments. If that happens all the same, it resends.
        let _outcome = timeout(LINGER, async {
            stream.write_all_buf(&mut output).await?;
            stream.shutdown().await?;
            io::copy(&mut stream, &mut io::sink()).await
        })
        .await;
    }
}

impl<P: Program, S: Socket> Driver<P, S> {
    /// Ready when the connection is over. Tokio's budget for each task caps the work of one call.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ConnectionError>> {
        let (mut unblocked, mut taken) = (false, 0);
        loop {
            let was_paused = self.flow == Flow::Pause;
            let read = if was_paused { 0 } else { self.read(cx)? };
            taken += read;
            let now = self.node.clock().now();
            self.flow = self.node.with_state(|state| {
                if state.wakers.len() <= self.id.0 {
                    state.wakers.resize(self.id.0 + 1, Waker::noop().clone());
                }
                state.wakers[self.id.0].clone_from(cx.waker());
                if unblocked {
                    state.endpoint.handle_unblocked(self.id, now);
                }
                if read > 0 || was_paused {
                    state.endpoint.handle_input(self.id, &mut self.frames, now);
                }
                state.endpoint.poll_transmit(self.id, &mut self.output, now)
            });
            if self.flow == Flow::Close {
                return Poll::Ready(Ok(()));
            }

            // One write answers several reads, and wakes the peer once.
            let readable = self.flow == Flow::Read && self.stream.poll_read_ready(cx).is_ready();
            let batch_is_full = taken >= BATCH;
            if readable && read > 0 && !batch_is_full {
                continue;
            }

            let (was_full, was_blocked) = (!self.output.has_room(), self.blocked);
            let wrote = self.broken.is_none()
                && self.write(cx).map_err(|error| self.broken = Some(error)).unwrap_or(false);
            if let Some(error) = self.broken.take_if(|_| self.flow == Flow::Pause) {
                return Poll::Ready(Err(error.into()));
            }
            unblocked = wrote && was_blocked;
            if !(readable || unblocked || was_full && wrote) {
                return Poll::Pending;
            }
            if batch_is_full && !unblocked {
                // Consumers get their turn while the messages are still in the processor's cache.
                // Waking ourselves would not do: that runs before a future in `block_on`.
                ready!(pin!(yield_now()).poll(cx));
            }
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Result<usize, ConnectionError> {
        if self.stream.poll_read_ready(cx)?.is_pending() {
            return Ok(0);
        }
        match poll_read_buf(Pin::new(&mut self.stream), cx, self.frames.buffer())? {
            Poll::Ready(0) => Err(ConnectionError::ClosedByPeer),
            Poll::Ready(count) => Ok(count),
            Poll::Pending => Ok(0),
        }
    }

    fn write(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let before = self.output.remaining();
        while self.output.has_remaining() {
            match poll_write_buf(Pin::new(&mut self.stream), cx, &mut self.output)? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(_) => {}
                Poll::Pending => break,
            }
        }
        self.blocked = self.output.has_remaining();
        Ok(self.output.remaining() < before)
    }
}
