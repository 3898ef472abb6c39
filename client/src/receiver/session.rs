//! An open queue: its handle, and the association group of connections that may use it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use msmq_proto::mqqb::Keeper;
use msmq_proto::rpc::remote_read::{
    self, Access, CancelReceive, CloseQueue, OpenQueue, OpenQueueForMove, ShareMode,
};
use msmq_proto::rpc::{Call, ContextHandle, GroupId};
use msmq_proto::{Address, Hresult};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use uuid::Uuid;

use crate::Error;
use crate::rpc::{Connection, Server};

/// The connections for calls that cannot block, where the server does not multiplex.
const POOL: usize = 8;
/// The calls that may block at once, each on a connection of its own. Others wait their turn.
const WAITS: usize = 4;
/// How long a receive holds back for earlier messages to be released.
pub(super) const TIDY_TIMEOUT: Duration = Duration::from_millis(900);

/// What to open, and how.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub(super) client: crate::Client,
    pub(super) server: Server,
    pub(super) queue: Address,
    pub(super) access: Access,
    pub(super) share_mode: ShareMode,
    pub(super) hold_time: Duration,
    pub(super) runtime: Handle,
}

#[derive(Debug)]
pub(super) struct Session {
    pub(super) target: Target,
    pub(super) handle: ContextHandle,
    peer: SocketAddr,
    group: Option<GroupId>,
    multiplexed: bool,
    state: Mutex<State>,
    pub(super) keeper: Mutex<Keeper>,
    joining: tokio::sync::Mutex<()>,
    pub(super) waits: Arc<Semaphore>,
    tidied: Notify,
    next_request: AtomicU32,
    /// Set once the server no longer knows the handle.
    lost: AtomicBool,
    /// By subqueue, its handle and what R_MoveMessage calls it.
    move_targets: tokio::sync::Mutex<Vec<(Address, ContextHandle, u64)>>,
}

#[derive(Debug, Default)]
struct State {
    /// For calls that cannot block.
    quick: Vec<Connection>,
    /// For calls that can, by the request id of the one that is using it.
    waiting: Vec<(Option<u32>, Connection)>,
    /// The releases and cancellations under way.
    chores: BTreeSet<u64>,
    next_chore: u64,
}

/// While it lives, receives hold back, so that a released message is not overtaken.
#[derive(Debug)]
pub(super) struct Chore {
    pub(super) session: Arc<Session>,
    number: u64,
}

impl Target {
    pub(super) fn failed(&self, doing: &'static str, code: Hresult) -> Error {
        Error::Server { doing, subject: self.queue.to_string(), code }
    }

    fn open_call(
        &self,
        queue: &Address,
        access: Access,
        share_mode: ShareMode,
    ) -> Result<OpenQueue, Error> {
        let call = OpenQueue::new(queue.to_queue_format()?, access, share_mode, Uuid::new_v4());
        Ok(OpenQueue { workgroup: self.server.workgroup, ..call })
    }
}

impl Session {
    pub(super) async fn open(target: Target) -> Result<Self, Error> {
        let call = target.open_call(&target.queue, target.access, target.share_mode)?;
        let connection = target.server.connect(remote_read::INTERFACE).await?;
        let mut opened = target.server.call(&connection, &call).await;
        // Whether `;JOURNAL` and the like stay in the name is not specified. With them first, a
        // server can never take the call for one about the queue itself.
        if let Some(queue) = call.queue.without_suffix_in_name()
            && opened.as_ref().is_err_and(|error| error.hresult().is_some_and(is_about_the_name))
        {
            opened = target.server.call(&connection, &OpenQueue { queue, ..call }).await;
        }
        let handle =
            opened.map_err(|e| e.hresult().map_or(e, |code| target.failed("opening", code)))?;
        Ok(Self {
            target,
            handle,
            peer: connection.peer(),
            group: connection.group(),
            multiplexed: connection.is_multiplexed(),
            state: Mutex::new(State { quick: vec![connection], ..State::default() }),
            keeper: Mutex::default(),
            joining: tokio::sync::Mutex::default(),
            waits: Arc::new(Semaphore::new(WAITS)),
            tidied: Notify::new(),
            // A cancellation matches its id across all handles of the queue (MS-MQDMPR 3.1.7.1.17).
            next_request: AtomicU32::new(Uuid::new_v4().as_u128() as u32),
            lost: AtomicBool::new(false),
            move_targets: tokio::sync::Mutex::default(),
        })
    }

    pub(super) fn request_id(&self) -> u32 {
        self.next_request.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    /// Whether a connection keeps the group, and so our holds, alive.
    pub(super) fn is_connected(&self) -> bool {
        let state = self.state.lock();
        state.quick.iter().chain(state.waiting.iter().map(|(_, c)| c)).any(|c| !c.is_closed())
    }

    /// Learns from an error whether the handle is still good.
    pub(super) fn noted(&self, error: Error) -> Error {
        let lost = match &error {
            Error::Rpc(error) => error.is_lost_handle(),
            Error::Server { code, .. } => [
                Hresult::INVALID_HANDLE,
                Hresult::STALE_HANDLE,
                Hresult::QUEUE_DELETED,
                Hresult::QUEUE_NOT_AVAILABLE,
            ]
            .contains(code),
            _ => false,
        };
        self.lost.fetch_or(lost, Ordering::Relaxed);
        error
    }

    pub(super) fn check(&self, doing: &'static str, code: Hresult) -> Result<(), Error> {
        code.ok().map_err(|code| self.noted(self.target.failed(doing, code)))
    }

    async fn join(&self) -> Result<Connection, Error> {
        let joined = self.target.server.join(self.peer, self.group).await;
        if joined.is_err() && !self.is_connected() {
            self.lost.store(true, Ordering::Relaxed);
        }
        joined
    }

    /// The least busy open connection for calls that cannot block, and whether another would help.
    #[inline]
    pub(super) fn quick_now(&self) -> Option<(Connection, bool)> {
        let quick = &mut self.state.lock().quick;
        quick.retain(|connection| !connection.is_closed());
        if self.multiplexed {
            return Some((quick.first()?.clone(), false));
        }
        let least = quick.iter().min_by_key(|connection| connection.pending())?;
        Some((least.clone(), least.pending() > 0 && quick.len() < POOL))
    }

    /// The same, opening one if need be.
    #[inline]
    pub(super) async fn quick(&self) -> Result<Connection, Error> {
        match self.quick_now() {
            Some((connection, false)) => Ok(connection),
            _ => Box::pin(self.widen()).await,
        }
    }

    async fn widen(&self) -> Result<Connection, Error> {
        let _alone = self.joining.lock().await;
        let best = self.quick_now();
        if let Some((connection, false)) = best {
            return Ok(connection);
        }
        match self.join().await {
            Ok(connection) => {
                self.state.lock().quick.push(connection.clone());
                Ok(connection)
            }
            Err(error) => best.map(|(connection, _)| connection).ok_or(error),
        }
    }

    /// A connection on which nothing runs but the call `request`, until [`wait_over`](Self::wait_over).
    /// Whether Windows serves a second multiplexed call while the first blocks is not specified.
    pub(super) async fn reserve(&self, request: u32) -> Result<Connection, Error> {
        {
            let waiting = &mut self.state.lock().waiting;
            waiting.retain(|(_, connection)| !connection.is_closed());
            if let Some((user, connection)) = waiting.iter_mut().find(|(user, _)| user.is_none()) {
                *user = Some(request);
                return Ok(connection.clone());
            }
        }
        let connection = self.join().await?;
        self.state.lock().waiting.push((Some(request), connection.clone()));
        Ok(connection)
    }

    pub(super) fn wait_over(&self, request: u32) {
        let waiting = &mut self.state.lock().waiting;
        waiting.iter_mut().for_each(|(user, _)| *user = user.filter(|id| *id != request));
    }

    /// Ends the blocked calls. Their callers ask again.
    pub(super) async fn interrupt_waits(&self) {
        let requests: Vec<u32> =
            self.state.lock().waiting.iter().filter_map(|(id, _)| *id).collect();
        for request_id in requests {
            self.cancel(request_id).await;
        }
    }

    /// It fails if the call has just ended, which its own answer then tells.
    pub(super) async fn cancel(&self, request_id: u32) {
        let _ended = self.call(&CancelReceive { handle: self.handle, request_id }).await;
    }

    /// Makes a call that cannot block.
    #[inline]
    pub(super) async fn call<C: Call>(&self, call: &C) -> Result<C::Response, Error> {
        let connection = self.quick().await?;
        self.target.server.call(&connection, call).await.map_err(|error| self.noted(error))
    }

    /// What R_MoveMessage calls `queue`, which stays open from then on.
    pub(super) async fn move_context(&self, queue: &Address) -> Result<u64, Error> {
        let mut targets = self.move_targets.lock().await;
        if let Some((.., context)) = targets.iter().find(|(known, ..)| known == queue) {
            return Ok(*context);
        }
        let open = self.target.open_call(queue, Access::MOVE, ShareMode::SHARED)?;
        let failed = |code| Error::Server { doing: "opening", subject: queue.to_string(), code };
        let opened = self.call(&OpenQueueForMove { open }).await;
        let opened = opened.map_err(|error| error.hresult().map_or(error, failed))?;
        targets.push((queue.clone(), opened.handle, opened.move_context));
        Ok(opened.move_context)
    }

    pub(super) fn chore(self: &Arc<Self>) -> Chore {
        let mut state = self.state.lock();
        let number = state.next_chore;
        state.next_chore += 1;
        state.chores.insert(number);
        Chore { session: Arc::clone(self), number }
    }

    /// Waits, for a moment at most, for the chores that have begun so far.
    #[inline]
    pub(super) async fn tidy(&self) {
        let Some(last) = self.state.lock().chores.last().copied() else { return };
        let done = async {
            loop {
                let tidied = self.tidied.notified();
                if self.state.lock().chores.first().is_none_or(|first| *first > last) {
                    return;
                }
                tidied.await;
            }
        };
        let _in_time = Box::pin(tokio::time::timeout(TIDY_TIMEOUT, done)).await;
    }

    /// Closes the handles now, so that an exclusive one is known to be free. Merely dropping the
    /// session ends its connections, and the server then does the same (MS-MQRR 3.1.6.2).
    pub(super) async fn close(self) {
        let Some((connection, _)) = self.quick_now() else { return };
        let targets = self.move_targets.into_inner().into_iter().map(|(_, handle, _)| handle);
        for handle in targets.chain([self.handle]) {
            let _closed_anyway = connection.call(&CloseQueue { handle }).await;
        }
    }
}

fn is_about_the_name(code: Hresult) -> bool {
    ![Hresult::ACCESS_DENIED, Hresult::STATUS_ACCESS_DENIED, Hresult::SHARING_VIOLATION]
        .contains(&code)
}

impl Drop for Chore {
    fn drop(&mut self) {
        self.session.state.lock().chores.remove(&self.number);
        self.session.tidied.notify_waiters();
    }
}
