//! What waits for the store's next commit. It lives under the endpoint's lock.

use std::net::IpAddr;
use std::sync::Arc;
use std::thread::Thread;

use foldhash::HashSet;
use msmq_proto::mqqb::{Confirm, LaneId, SendFailure, Server};
use msmq_proto::{Address, Message, MessageId, ReceivedMessage};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{List, Status, StoreError, Undelivered};

pub(super) type Answer<T> = oneshot::Sender<Result<T, StoreError>>;
/// Some of a list's messages, each with its ticket.
pub(super) type Page = Vec<(u64, Undelivered)>;

/// Messages for the outbox.
#[derive(Debug)]
pub(super) struct Offer {
    pub(super) routes: Arc<[(Server, Address)]>,
    pub(super) messages: Vec<Message>,
    pub(super) confirm: Confirm,
    pub(super) key: Option<String>,
    /// Its share of the memory that offers may take.
    pub(super) _room: OwnedSemaphorePermit,
}

/// A change that somebody waits for. Each is answered with the id that it concerns.
#[derive(Debug)]
pub(super) enum Request {
    Add(Offer),
    Unlist { id: MessageId, resend: bool },
}

#[derive(Debug)]
pub(super) struct Arrival {
    /// Its inbox, in lower case.
    pub(super) path: Arc<str>,
    pub(super) message: ReceivedMessage,
    pub(super) peer: IpAddr,
}

/// What is over and done with. Writing it frees space, so it is tried apart when the disk is full.
#[derive(Debug, Default)]
pub(super) struct Endings {
    /// By inbox and place.
    pub(super) removals: Vec<(Arc<str>, u64)>,
    pub(super) acknowledgers: Vec<Answer<()>>,
    pub(super) failures: foldhash::HashMap<u64, SendFailure>,
    /// The acknowledgments that their senders keep until we have written what they say.
    pub(super) acks: Vec<MessageId>,
}

#[derive(Debug, Default)]
pub(crate) struct Spool {
    pub(super) worker: Option<Thread>,
    pub(super) requests: Vec<(Request, Answer<MessageId>)>,
    pub(super) pages: Vec<(List, u64, Answer<Page>)>,
    pub(super) arrivals: Vec<Arrival>,
    /// The size of the arrivals that are not on disk yet, those being written included.
    pub(super) unwritten: usize,
    pub(super) endings: Endings,
    /// The outbox's lanes.
    pub(super) lanes: HashSet<LaneId>,
    /// The inboxes that have messages on disk that are not in memory.
    pub(super) spilled: HashSet<Arc<str>>,
    /// The messages from before this start. Their confirmations may have been lost with it.
    pub(super) inherited: HashSet<MessageId>,
    pub(super) status: Status,
    pub(super) stopping: bool,
    /// Dropped once the folder is free.
    pub(super) stopped: Vec<oneshot::Sender<()>>,
}

impl Spool {
    #[inline]
    pub(crate) fn wake(&self) {
        self.worker.iter().for_each(Thread::unpark);
    }

    /// Has the worker write what is left, and end. The receiver tells when it has.
    pub(crate) fn stop(&mut self) -> oneshot::Receiver<()> {
        let (tell, stopped) = oneshot::channel();
        self.stopped.extend(self.worker.is_some().then_some(tell));
        self.stopping = true;
        self.wake();
        stopped
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub(crate) fn unwritten(&self) -> usize {
        self.unwritten
    }

    pub(crate) fn owns(&self, lane: LaneId) -> bool {
        self.lanes.contains(&lane)
    }

    pub(crate) fn arrive(&mut self, path: Arc<str>, message: ReceivedMessage, peer: IpAddr) {
        self.unwritten += crate::inbox::cost(&message);
        self.spilled.insert(Arc::clone(&path));
        self.arrivals.push(Arrival { path, message, peer });
        self.wake();
    }

    /// Whether an inbox has messages that are not in memory.
    pub(crate) fn has_spilled(&self, path: &str) -> bool {
        self.spilled.contains(path)
    }

    pub(crate) fn remove(&mut self, path: Arc<str>, place: u64) {
        self.endings.removals.push((path, place));
        self.wake();
    }

    /// Tells when the removals so far are on disk.
    pub(crate) fn removed(&mut self) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let (answer, answered) = oneshot::channel();
        self.endings.acknowledgers.extend((!self.stopping).then_some(answer));
        async { answered.await.unwrap_or(Err(StoreError::Closed)) }
    }

    pub(crate) fn failed(&mut self, ticket: u64, failure: SendFailure) {
        self.endings.failures.insert(ticket, failure);
    }

    pub(crate) fn keep_ack(&mut self, id: MessageId) {
        self.endings.acks.push(id);
        self.wake();
    }

    /// Whether a repeat of this message is owed the confirmation that a restart may have lost.
    pub(crate) fn owes_confirmation(&mut self, id: MessageId) -> bool {
        self.inherited.remove(&id)
    }
}
