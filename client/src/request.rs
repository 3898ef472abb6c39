//! Request and reply: a response queue, and the request's id as the answer's correlation id.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use msmq_proto::{Address, LookupId, Message, MessageId, ReceivedMessage};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::listener::{Opened, Queue, Scan};
use crate::receiver::Until;
use crate::{By, Client, Delivery, Error, Event, Inbox, SendError, Sender, Source, telemetry};

/// A client's requests that wait for an answer. Each entry lives as long as its caller's future.
#[derive(Debug, Default)]
pub(crate) struct Requests(Mutex<HashMap<MessageId, mpsc::Sender<Found>>>);

#[derive(Debug)]
enum Found {
    /// Its caller takes it, so that many are taken at once and none for a caller who has gone.
    InQueue(LookupId),
    Here(Delivery),
}

/// Sends requests and waits for their answers. Clones share it, and many tasks may use it at once.
///
/// A server's response queue can be shared with other processes, as only our own answers are taken
/// from it. One that comes too late stays there. An inbox has to be for answers alone: whatever
/// nobody waits for is removed from it and handed over as [`Event::Unclaimed`].
#[derive(Debug, Clone)]
pub struct Requester {
    sender: Sender,
    replies: Arc<Replies>,
    timeout: Duration,
}

#[derive(Debug)]
struct Replies {
    queue: Arc<Queue>,
    address: Address,
    asked: Arc<Notify>,
    /// The last error that ended the search for answers.
    failed: watch::Receiver<Option<Error>>,
    _search: AbortOnDropHandle<()>,
}

/// Takes a request off the table, however its call ends.
struct Entry<'a>(&'a Requests, MessageId);

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        // Dropped outside the lock.
        let _sender = self.0.0.lock().remove(&self.1);
    }
}

impl Client {
    /// A requester to a queue, whose answers come to the server's queue `replies`.
    /// [`Requester::new`] also takes an inbox.
    pub async fn requester(
        &self,
        queue: impl crate::IntoAddress,
        replies: impl crate::IntoAddress,
    ) -> Result<Requester, Error> {
        Requester::new(self.sender(queue)?, self.receiver(replies)).await
    }
}

impl Requester {
    /// A requester that sends with `sender`, and names `replies` as the response queue.
    pub async fn new(sender: Sender, replies: impl Into<Source>) -> Result<Self, Error> {
        let source = replies.into();
        let (address, timeout) = (source.public_address()?, source.client().0.timeout);
        let (queue, asked) = (Queue::start(source).await?, Arc::new(Notify::new()));
        let (fail, failed) = watch::channel(None);
        let search = tokio::spawn(search(Arc::clone(&queue), Arc::clone(&asked), fail));
        let replies =
            Replies { queue, address, asked, failed, _search: AbortOnDropHandle::new(search) };
        Ok(Self { sender, replies: Arc::new(replies), timeout })
    }

    /// A requester to another queue, with the same response queue.
    #[must_use]
    pub fn to(&self, sender: Sender) -> Self {
        Self { sender, ..self.clone() }
    }

    /// Sets how long a request waits in all, in place of the client's timeout.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends a request and waits for its answer, which is yours to acknowledge.
    ///
    /// After [`Error::NoReply`] the request may still be handled. Give it a
    /// [`time_to_be_received`](Message::time_to_be_received) if it should not be.
    pub async fn request(&self, request: impl Into<Message>) -> Result<Delivery, Error> {
        let (started, until, replies) =
            (Instant::now(), Until::after(self.timeout), &*self.replies);
        let requests = &replies.queue.client().0.requests;
        let mut failed = replies.failed.clone();
        failed.mark_unchanged();

        let sender = self.sender.clone().timeout(self.timeout);
        let mut submit =
            pin!(sender.submit(request.into().response_queue(replies.address.clone())));
        let (tell, mut told) = mpsc::channel(1);
        let pending = poll_fn(|cx| {
            // Submitted under the table's lock, so that no answer can come before its entry.
            let mut table = requests.0.lock();
            let pending = ready!(submit.as_mut().poll(cx))?;
            table.insert(pending.id(), tell.clone());
            Poll::Ready(Ok::<_, SendError>(pending))
        });
        let pending = pending.await?;
        let entry = Entry(requests, pending.id());
        replies.asked.notify_one();

        let no_reply = async {
            pending.await?;
            tokio::time::sleep(until.left()).await;
            Err(Error::NoReply { id: entry.1, waited: self.timeout })
        };
        let answer = async {
            loop {
                let found = match told.recv().await.ok_or(Error::Closed)? {
                    Found::Here(delivery) => Some(delivery),
                    Found::InQueue(id) => {
                        let receiver = replies.queue.receiver(until.left()).await?;
                        receiver.receive_by(By::LookupId(id), until.left()).await?
                    }
                };
                if let Some(delivery) = found {
                    telemetry::answered(&replies.address, started);
                    return Ok(delivery);
                }
            }
        };
        tokio::select! {
            biased;
            answer = answer => answer,
            error = no_reply => error,
            _ = failed.changed() => Err(failed.borrow().clone().unwrap_or(Error::Closed)),
        }
    }
}

impl Requests {
    fn caller_of(&self, answer: &ReceivedMessage) -> Option<mpsc::Sender<Found>> {
        let id = answer.correlation_id()?;
        self.0.lock().get(&id).cloned()
    }
}

async fn search(queue: Arc<Queue>, asked: Arc<Notify>, fail: watch::Sender<Option<Error>>) {
    loop {
        asked.notified().await;
        let ended = match queue.open(Duration::MAX).await {
            Ok(Opened::Inbox(inbox)) => hand_out(&inbox, &queue).await,
            Ok(Opened::Remote(receiver)) => {
                point_out(Scan::new(receiver, false), &queue.client().0.requests, &asked).await
            }
            Err(error) => Err(error),
        };
        fail.send_replace(ended.err());
    }
}

/// Tells callers where in a server's queue their answers are. It rests while nobody waits.
async fn point_out(mut scan: Scan, requests: &Requests, asked: &Notify) -> Result<(), Error> {
    const LOOK_UP: Duration = Duration::from_secs(5);
    loop {
        let ours = |message: &ReceivedMessage| requests.caller_of(message).is_some();
        match scan.next(LOOK_UP, ours).await {
            Ok(Some(answer)) => {
                if let Some((caller, id)) = requests.caller_of(&answer).zip(answer.lookup_id()) {
                    // If this is dropped and still matters, the next pass finds it again.
                    let _told = caller.try_send(Found::InQueue(id));
                }
            }
            Err(error) if !error.is_transient() => return Err(error),
            _ if requests.0.lock().is_empty() => asked.notified().await,
            _ => {}
        }
    }
}

async fn hand_out(inbox: &Inbox, queue: &Queue) -> Result<(), Error> {
    loop {
        let (delivery, client) = (inbox.receive().await?, queue.client());
        let caller = client.0.requests.caller_of(&delivery);
        if let Some(place) = caller.as_ref().and_then(|caller| caller.try_reserve().ok()) {
            place.send(Found::Here(delivery));
            continue;
        }
        // Left in the inbox, it would hold up its sender for good.
        let (queue, message) = (queue.address.clone(), delivery.message().clone());
        tracing::warn!(%queue, id = %message.id(), "removed an answer that nobody waits for");
        client.announce(Event::Unclaimed { queue, message });
        delivery.ack().await?;
    }
}

impl Delivery {
    /// Sends `answer` to this message's response queue, with this message's id as its correlation
    /// id, and waits until it is there. This message is still to be acknowledged.
    ///
    /// The answer is made transactional, or not, if the queue rejects it for being the other.
    pub async fn reply(&self, answer: impl Into<Message>) -> Result<MessageId, Error> {
        reply(self.client().ok_or(Error::Closed)?, self, answer.into()).await
    }
}

pub(crate) async fn reply(
    client: &Client,
    request: &ReceivedMessage,
    answer: Message,
) -> Result<MessageId, Error> {
    let queue = request.response_queue().ok_or(Error::NoResponseQueue(request.id()))?;
    Ok(client.sender(queue)?.send_as_either_kind(answer.correlation_id(request.id())).await?.0)
}
