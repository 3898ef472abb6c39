//! The handle through which calls are made.

mod connect;
mod driver;

use std::fmt;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use msmq_proto::rpc::ndr::Ndr;
use msmq_proto::rpc::{Binding, Call, GroupId};
use tokio::sync::oneshot;
use tokio::task::coop;

pub use connect::{Auth, ConnectOptions};
use driver::{Completion, Shared};

use super::{CallError, Error};

/// One connection, bound to one interface. Clones share it.
///
/// Calls go out in the order of submission. If the server agreed to multiplex they are pipelined,
/// and it may run them in any order; if not, each waits for the answer to the last.
///
/// When every clone and every [`Pending`] is dropped, the remaining calls get two seconds to be
/// answered, and the connection closes.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    binding: Binding,
    peer: SocketAddr,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.release();
    }
}

impl Client {
    /// Makes a call, first waiting for room if the queue of calls is full.
    ///
    /// Dropping the future does not withdraw a call that it has submitted; the answer is discarded.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Response, CallError> {
        let pending = match self.submit(call) {
            Err(CallError::Busy) => None,
            submitted => Some(submitted?),
        };
        match pending {
            Some(pending) => pending.await,
            // Boxed, to keep the future of the common case small.
            None => Box::pin(self.call_when_room(call)).await,
        }
    }

    async fn call_when_room<C: Call>(&self, call: &C) -> Result<C::Response, CallError> {
        loop {
            // The wait begins before the try, so that no wake-up falls between the two.
            let room = self.0.shared.progress.notified();
            match self.submit(call) {
                Err(CallError::Busy) => room.await,
                submitted => return submitted?.await,
            }
        }
    }

    /// Submits a call without waiting, so it works in `Drop` and on any thread. The call goes
    /// ahead whether its answer is awaited or dropped.
    ///
    /// It fails only with [`CallError::NotSent`] or [`CallError::Busy`].
    pub fn submit<C: Call>(&self, call: &C) -> Result<Pending<C::Response>, CallError> {
        self.submit_waiting(call, Duration::ZERO)
    }

    /// Submits a call whose answer the server may hold back for `wait`, which is added to its
    /// [timeout](ConnectOptions::call_timeout). Later calls are not timed meanwhile.
    pub fn submit_waiting<C: Call>(
        &self,
        call: &C,
        wait: Duration,
    ) -> Result<Pending<C::Response>, CallError> {
        if !self.0.binding.interface.serves(&C::INTERFACE) {
            let unbound = msmq_proto::rpc::Error::InterfaceRejected(C::INTERFACE);
            return Err(CallError::NotSent(unbound.into()));
        }
        let (sender, answer) = oneshot::channel();
        self.0.shared.submit(call, Completion { answer: sender, wait })?;
        Ok(Pending { answer, _client: self.clone(), response: PhantomData })
    }

    /// Writes what has been submitted now, as far as the socket takes it, in place of when the
    /// connection's task next runs.
    pub fn flush(&self) {
        self.0.shared.flush();
    }

    /// The association group, for [`ConnectOptions::group`]. `None` if the server named none.
    pub fn group(&self) -> Option<GroupId> {
        self.0.binding.group
    }

    /// Whether the server agreed to concurrent multiplexing.
    pub fn is_multiplexed(&self) -> bool {
        self.0.binding.multiplex
    }

    /// The server's address. Further connections of the group should go to this one.
    pub fn peer(&self) -> SocketAddr {
        self.0.peer
    }

    /// How many calls have no answer yet.
    pub fn pending(&self) -> usize {
        self.0.shared.pending()
    }

    /// Closes the connection without waiting. Calls that have no answer fail.
    pub fn close(&self) {
        self.0.shared.close(Error::Closed);
    }

    /// Whether the connection has ended.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.shared.closed.load(Ordering::Acquire)
    }

    /// Waits for the connection to end, and tells why it did. Cancel-safe.
    pub async fn closed(&self) -> Error {
        loop {
            let ended = self.0.shared.ended.notified();
            if let Some(error) = self.0.shared.failure() {
                return error;
            }
            ended.await;
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Handle { peer, binding, .. } = &*self.0;
        f.debug_struct("Client").field("peer", peer).field("binding", binding).finish()
    }
}

/// The answer to a submitted call. It keeps the connection open, and `&mut` of it is cancel-safe.
#[derive(Debug)]
pub struct Pending<R> {
    answer: oneshot::Receiver<Result<Bytes, CallError>>,
    _client: Client,
    response: PhantomData<fn() -> R>,
}

impl<R: Ndr> Future for Pending<R> {
    type Output = Result<R, CallError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // A task that awaits hundreds would otherwise spend its budget, and poll the rest in vain.
        let answer = pin!(coop::unconstrained(&mut self.answer)).poll(cx);
        answer.map(|answer| decode(answer.unwrap_or(Err(CallError::Lost(Error::Closed)))))
    }
}

fn decode<R: Ndr>(stub: Result<Bytes, CallError>) -> Result<R, CallError> {
    R::from_stub(&stub?).map_err(CallError::Malformed)
}
