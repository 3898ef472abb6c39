//! Taking messages from a Windows queue, by remote read (MS-MQRR).

mod cursor;
mod fetch;
mod find;
mod hold;
mod link;
mod open;
mod round;
mod session;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use msmq_proto::rpc::remote_read::{Action, PurgeQueue};
use msmq_proto::{Address, LookupId, ReceivedMessage};

use crate::{Delivery, Error};
use fetch::{Ask, Fetched};
use link::Link;
use round::{LARGEST_ROUND, Round};

pub use cursor::Cursor;
pub use find::By;
pub(crate) use hold::Hold;
pub(crate) use link::Until;
pub use open::OpenReceiver;
pub use stream::Deliveries;

/// An open queue on a server. Clones share it, and many tasks may use it at once.
///
/// Every call is cancel-safe: a message that was on its way goes back to the queue. While a call
/// waits, it outlasts lost connections and restarts of the server. `None` always means that the
/// server had no message; if the server could not be asked, that is an error.
#[derive(Debug, Clone)]
pub struct Receiver {
    link: Arc<Link>,
    peek_bodies: bool,
}

impl Receiver {
    /// The queue.
    pub fn address(&self) -> &Address {
        &self.link.target.queue
    }

    /// Waits for the first message, without a time limit.
    pub async fn receive(&self) -> Result<Delivery, Error> {
        loop {
            if let Some(delivery) = self.receive_until(Until::NEVER).await? {
                return Ok(delivery);
            }
        }
    }

    /// The first message, if there is one.
    pub async fn try_receive(&self) -> Result<Option<Delivery>, Error> {
        self.receive_timeout(Duration::ZERO).await
    }

    /// The first message, waiting up to `wait` for one.
    pub async fn receive_timeout(&self, wait: Duration) -> Result<Option<Delivery>, Error> {
        self.receive_until(Until::after(wait)).await
    }

    /// Waits up to `wait` for a first message, then takes those behind it too, up to `most` in all.
    pub async fn receive_batch(&self, most: usize, wait: Duration) -> Result<Vec<Delivery>, Error> {
        let mut batch = Vec::new();
        if most > 0 {
            batch.extend(self.link.fetch(Ask::RECEIVE, Until::after(wait)).await?);
        }
        let (session, mut asked, mut start) = (self.link.current(), 1, 0);
        while batch.len() - start == asked && batch.len() < most {
            asked = Round::next_size(&batch[start..]).min(LARGEST_ROUND).min(most - batch.len());
            start = batch.len();
            // The next call meets the error again, if it lasts.
            let Ok(round) = Round::start(&session, Ask::RECEIVE, asked).await else { break };
            batch.extend(round.finish().await.unwrap_or_default());
        }
        Ok(batch.into_iter().filter_map(Fetched::into_delivery).collect())
    }

    /// One particular message, waiting up to `wait` for it.
    pub async fn receive_by(&self, by: By, wait: Duration) -> Result<Option<Delivery>, Error> {
        Ok(self.link.find(by, true, true, wait).await?.and_then(Fetched::into_delivery))
    }

    /// The messages as a stream that fetches ahead, which is much the fastest way to take many.
    pub fn deliveries(&self) -> Deliveries {
        Deliveries::new(self.clone(), LARGEST_ROUND)
    }

    /// Waits for a first message, without a time limit, and leaves it in the queue.
    pub async fn peek(&self) -> Result<ReceivedMessage, Error> {
        loop {
            if let Some(message) = self.peek_timeout(Duration::MAX).await? {
                return Ok(message);
            }
        }
    }

    /// The first message, if there is one. It stays in the queue.
    pub async fn try_peek(&self) -> Result<Option<ReceivedMessage>, Error> {
        self.peek_timeout(Duration::ZERO).await
    }

    /// The first message, waiting up to `wait` for one. It stays in the queue.
    pub async fn peek_timeout(&self, wait: Duration) -> Result<Option<ReceivedMessage>, Error> {
        let ask = Ask { action: Action::PEEK_CURRENT, body: self.peek_bodies, ..Ask::RECEIVE };
        Ok(self.link.fetch(ask, Until::after(wait)).await?.map(|fetched| fetched.message))
    }

    /// One particular message, waiting up to `wait` for it. It stays in the queue.
    pub async fn peek_by(&self, by: By, wait: Duration) -> Result<Option<ReceivedMessage>, Error> {
        Ok(self.link.find(by, false, self.peek_bodies, wait).await?.map(|fetched| fetched.message))
    }

    /// A cursor at the front of the queue.
    pub fn browse(&self) -> Cursor {
        Cursor::new(Arc::clone(&self.link), self.peek_bodies)
    }

    /// Moves a message to a subqueue of the same queue, or with `None`, back to the queue itself.
    /// It keeps its id, and the move is atomic. False if the message is gone, or held by a receiver.
    pub async fn move_message(
        &self,
        message: LookupId,
        subqueue: Option<&str>,
    ) -> Result<bool, Error> {
        let attempt = |session: Arc<session::Session>| async move {
            session.tidy().await;
            session.move_message(message, session.move_target(subqueue).await?).await
        };
        self.link.retrying(Until::after(Duration::ZERO), attempt).await
    }

    /// Deletes every message. Those that receivers hold go when they are released.
    pub async fn purge(&self) -> Result<(), Error> {
        let attempt = |session: Arc<session::Session>| async move {
            session.check("purging", session.call(&PurgeQueue { handle: session.handle }).await?)
        };
        self.link.retrying(Until::after(Duration::ZERO), attempt).await
    }

    /// Waits, for less than a second, until dropped deliveries are back in the queue and it is
    /// closed. It stays open for any clone, stream, cursor or delivery that is still alive.
    ///
    /// Dropping the receiver has the same effect, a moment later.
    pub async fn close(self) {
        match Arc::try_unwrap(self.link) {
            Ok(link) => link.close().await,
            Err(shared) => shared.current().tidy().await,
        }
    }

    #[inline]
    async fn receive_until(&self, until: Until) -> Result<Option<Delivery>, Error> {
        Ok(self.link.fetch(Ask::RECEIVE, until).await?.and_then(Fetched::into_delivery))
    }
}
