//! The state behind a [`Client`], and the task that reads its answers.
//!
//! A lone call is written by its caller, which saves a task switch. Calls that join others are
//! left to the task, which writes all that have gathered at once.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use msmq_proto::rpc::{Answer, Call, ClientConnection, Outcome, Unanswered};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::{Client, ConnectOptions, Handle};
use crate::rpc::{CallError, Error, read};

/// How long calls may outlast the last handle: enough for a release sent from a `Drop`.
const LINGER: Duration = Duration::from_secs(2);
/// How often the calls are looked at within their timeout, which they may overrun by two looks.
const LOOKS: u32 = 32;

pub struct Completion {
    pub answer: oneshot::Sender<Result<Bytes, CallError>>,
    /// How long the server may rightly hold the answer back.
    pub wait: Duration,
}

pub struct Shared {
    state: Mutex<State>,
    /// Calls have been answered, or the connection has ended.
    pub progress: Notify,
    pub ended: Notify,
    /// Whether [`failure`](Self::failure) has one, for asking without the lock.
    pub closed: AtomicBool,
}

struct State {
    connection: ClientConnection<Completion>,
    /// The socket, or why the connection has ended.
    writer: Result<OwnedWriteHalf, Error>,
    /// Whether the last handle is gone.
    released: bool,
    /// Whether the task is timing the calls. It stops when it finds none.
    timing: bool,
    /// Wakes the task. While it is absent the task is due to look at the state anyway.
    task: Option<Waker>,
}

impl State {
    /// Writes what the socket takes now.
    fn try_write(&mut self) {
        let (Ok(writer), output) = (&self.writer, self.connection.output()) else { return };
        // The task retries what is left, and so meets any error itself.
        output.handle_written(writer.try_write(output.bytes()).unwrap_or(0));
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let (writer, output) =
            (self.writer.as_mut().map_err(|e| e.clone())?, self.connection.output());
        while !output.bytes().is_empty() {
            let len = ready!(Pin::new(&mut *writer).poll_write(cx, output.bytes()))?;
            output.handle_written(len);
        }
        Poll::Ready(Ok(()))
    }
}

fn wake(mut state: MutexGuard<'_, State>) {
    let task = state.task.take();
    drop(state);
    task.into_iter().for_each(Waker::wake);
}

impl Shared {
    pub fn submit<C: Call>(&self, call: &C, completion: Completion) -> Result<(), CallError> {
        let mut state = self.state.lock();
        if let Err(error) = &state.writer {
            return Err(CallError::NotSent(error.clone()));
        }
        state.connection.submit(call, completion).or(Err(CallError::Busy))?;
        if state.connection.pending() == 1 && state.task.is_some() {
            state.try_write();
        }
        if !std::mem::replace(&mut state.timing, true)
            || !state.connection.output().bytes().is_empty()
            || state.connection.poll_failure().is_some()
        {
            wake(state);
        }
        Ok(())
    }

    pub fn flush(&self) {
        let mut state = self.state.lock();
        if !state.connection.output().bytes().is_empty() {
            state.try_write();
        }
    }

    pub fn pending(&self) -> usize {
        self.state.lock().connection.pending()
    }

    pub fn failure(&self) -> Option<Error> {
        self.state.lock().writer.as_ref().err().cloned()
    }

    /// Ends the connection, unless it has ended. The task fails the calls.
    pub fn close(&self, error: Error) {
        let mut state = self.state.lock();
        if state.writer.is_ok() {
            state.writer = Err(error);
            self.closed.store(true, Ordering::Release);
            wake(state);
            self.ended.notify_waiters();
            self.progress.notify_waiters();
        }
    }

    pub fn release(&self) {
        let mut state = self.state.lock();
        state.released = true;
        wake(state);
    }
}

pub fn spawn(
    stream: TcpStream,
    input: BytesMut,
    connection: ClientConnection<Completion>,
    &ConnectOptions { stall_timeout, call_timeout, .. }: &ConnectOptions,
) -> Result<Client, Error> {
    let (peer, binding) = (stream.peer_addr()?, connection.binding());
    let (reader, writer) = stream.into_split();
    let state =
        State { connection, writer: Ok(writer), released: false, timing: false, task: None };
    let shared = Arc::new(Shared {
        state: Mutex::new(state),
        progress: Notify::new(),
        ended: Notify::new(),
        closed: AtomicBool::new(false),
    });
    let driver = Driver(Arc::clone(&shared));
    tokio::spawn(async move {
        let error = tokio::select! {
            biased;
            Err(error) = driver.read_answers(reader, input, stall_timeout) => error,
            error = driver.write_requests() => error,
            error = driver.time_calls(call_timeout) => error,
        };
        tracing::debug!(%peer, %error, "RPC connection ended");
        driver.0.close(error);
    });
    Ok(Client(Arc::new(Handle { shared, binding, peer })))
}

/// Fails the remaining calls when dropped, which covers a runtime that shuts down.
struct Driver(Arc<Shared>);

impl Driver {
    async fn read_answers(
        &self,
        mut reader: OwnedReadHalf,
        mut input: BytesMut,
        stall_timeout: Duration,
    ) -> Result<Infallible, Error> {
        loop {
            while let Some(Answer { tag, outcome }) = self.next_answer(&mut input)? {
                let _unawaited = tag.answer.send(match outcome {
                    Outcome::Response(stub) => Ok(stub),
                    Outcome::Fault(fault) => Err(CallError::Fault(fault)),
                    Outcome::LogonRefused(fault) => Err(CallError::LogonRefused(fault)),
                });
            }
            self.0.progress.notify_waiters();
            if input.is_empty() {
                read(&mut reader, &mut input).await?;
            } else {
                let rest = timeout(stall_timeout, read(&mut reader, &mut input));
                rest.await.or(Err(Error::Stalled(stall_timeout)))??;
            }
        }
    }

    fn next_answer(&self, input: &mut BytesMut) -> Result<Option<Answer<Completion>>, Error> {
        let mut state = self.0.state.lock();
        // `write_requests` is polled next, so what is submitted meanwhile needs no wake-up.
        state.task = None;
        Ok(state.connection.handle_input(input)?)
    }

    async fn write_requests(&self) -> Error {
        let mut linger = pin!(sleep(LINGER));
        let mut lingering = false;
        poll_fn(|cx| {
            let mut state = self.0.state.lock();
            if let Some(error) = state.connection.poll_failure() {
                return Poll::Ready(error.into());
            }
            if let Poll::Ready(Err(error)) = state.poll_flush(cx) {
                return Poll::Ready(error);
            }
            if state.released {
                if !std::mem::replace(&mut lingering, true) {
                    linger.set(sleep(LINGER));
                }
                if state.connection.pending() == 0 || linger.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(Error::Closed);
                }
            }
            state.task = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Ends when the oldest call is overdue. One timer serves all, as one for each call is costly.
    /// It counts its looks, so the server is not blamed for a time in which we did not run.
    async fn time_calls(&self, timeout: Duration) -> Error {
        let pause = (timeout / LOOKS).max(Duration::from_millis(1));
        let (mut timed, mut waited) = (None, Duration::ZERO);
        loop {
            // `write_requests` has just been polled, and has left the waker that `submit` uses.
            poll_fn(|_| if self.0.state.lock().timing { Poll::Ready(()) } else { Poll::Pending })
                .await;
            sleep(pause).await;
            let mut state = self.0.state.lock();
            let oldest = state.connection.oldest().map(|(id, call)| (id, call.wait));
            state.timing = oldest.is_some();
            waited = if oldest == timed { waited.saturating_add(pause) } else { Duration::ZERO };
            timed = oldest;
            if oldest.is_some_and(|(_, wait)| waited >= timeout.saturating_add(wait)) {
                return Error::Stalled(timeout);
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.close(Error::Closed);
        let error = self.0.failure().unwrap_or(Error::Closed);
        let calls = self.0.state.lock().connection.abandon();
        for Unanswered { tag, sent } in calls {
            let failed = if sent { CallError::Lost } else { CallError::NotSent };
            let _unawaited = tag.answer.send(Err(failed(error.clone())));
        }
    }
}
