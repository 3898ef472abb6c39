//! Sending while the other side is down.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use msmq_proto::mqqb::{Confirm, Server};
use msmq_proto::{Address, InvalidMessage, Message, MessageId};
use tokio::sync::oneshot;
use tokio::task::coop;

use super::error::LONGEST_KEY;
use super::spool::{Offer, Request};
use super::{OFFERED_BYTES, Store, StoreError};
use crate::Error;
use crate::host::Endpoint;

/// Sends through the client's [`Store`]: a message is accepted once it is on disk, and delivered
/// from there, after any restart too.
///
/// What the server rejects, or never confirms, is listed in the store and not sent again by itself.
#[derive(Debug, Clone)]
pub struct Outbox {
    store: Store,
    routes: Arc<[(Server, Address)]>,
    confirm: Confirm,
}

/// A message on its way to the disk. Awaiting it gives its id once it is there.
#[derive(Debug)]
#[must_use = "only its result says whether the message was stored"]
pub struct Storing(pub(super) oneshot::Receiver<Result<MessageId, StoreError>>);

impl Outbox {
    pub(super) fn new(store: Store, routes: Vec<(Server, Address)>) -> Self {
        Self { store, routes: routes.into(), confirm: Confirm::default() }
    }

    /// Sets what counts as delivered, in place of [`Confirm::Queued`].
    #[must_use]
    pub fn confirm(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }

    /// Returns the message's id once it is on disk. Calls from many tasks share their commits.
    pub async fn send(&self, message: impl Into<Message>) -> Result<MessageId, Error> {
        self.submit(message, None).await?.await
    }

    /// As [`send`](Self::send), unless this queue has been given a message with the same `key` in
    /// the last seven days: then it stores nothing, and returns that message's id.
    pub async fn send_once(
        &self,
        key: &str,
        message: impl Into<Message>,
    ) -> Result<MessageId, Error> {
        self.submit(message, Some(key)).await?.await
    }

    /// Stores all the messages or none, as one transaction, and returns the first id. As with
    /// [`Sender::send_transaction`](crate::Sender::send_transaction), their transfer is not atomic.
    pub async fn send_transaction(
        &self,
        messages: impl IntoIterator<Item = impl Into<Message>>,
    ) -> Result<MessageId, Error> {
        let messages = messages.into_iter().map(|message| message.into().transactional()).collect();
        self.offer(messages, None).await?.await
    }

    /// Hands a message over without waiting for the disk. Messages are stored and delivered in the
    /// order of submission. `key` is that of [`send_once`](Self::send_once).
    pub async fn submit(
        &self,
        message: impl Into<Message>,
        key: Option<&str>,
    ) -> Result<Storing, Error> {
        self.offer(vec![message.into()], key).await
    }

    async fn offer(&self, messages: Vec<Message>, key: Option<&str>) -> Result<Storing, Error> {
        if let Some(key) = key.filter(|key| key.len() > LONGEST_KEY) {
            return Err(StoreError::KeyTooLong(key.len()).into());
        }
        let mut size = 0;
        for (_, to) in self.routes.iter() {
            for message in &messages {
                size += Endpoint::check(to, message, self.confirm).map_err(StoreError::Invalid)?;
            }
        }
        if size == 0 {
            return Err(StoreError::Invalid(InvalidMessage::EmptyTransaction).into());
        }
        let room = Arc::clone(&self.store.client.0.offers)
            .acquire_many_owned(size.clamp(1024, OFFERED_BYTES) as u32);
        let (_room, routes) =
            (room.await.map_err(|_| StoreError::Closed)?, Arc::clone(&self.routes));
        let offer =
            Offer { routes, messages, confirm: self.confirm, key: key.map(str::to_owned), _room };
        Ok(self.store.request(Request::Add(offer)))
    }
}

impl Future for Storing {
    type Output = Result<MessageId, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // One commit answers hundreds, which would spend the budget of a task that awaits them all.
        pin!(coop::unconstrained(&mut self.0))
            .poll(cx)
            .map(|answer| Ok(answer.unwrap_or(Err(StoreError::Closed))?))
    }
}
