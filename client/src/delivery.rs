//! A received message that has yet to be acknowledged.

use std::ops::Deref;
use std::time::Instant;

use futures_util::future::join_all;
use msmq_proto::{Address, Message, MessageId, ReceivedMessage};
use serde::de::DeserializeOwned;

use crate::inbox::Lent;
use crate::receiver::Hold;
use crate::{Client, Error, Sender, telemetry};

/// A message that is gone only after [`ack`](Self::ack).
///
/// Dropping it, by a panic or a cancelled task too, returns it to its queue. Delivery is at least
/// once, so deduplicate by [`id`](ReceivedMessage::id). The message's properties are read through it.
#[derive(Debug)]
#[must_use = "a delivery that is dropped goes back to its queue"]
pub struct Delivery {
    message: ReceivedMessage,
    /// `None` once it is settled.
    claim: Option<Claim>,
}

#[derive(Debug)]
pub(crate) enum Claim {
    Inbox(Lent),
    Remote(Hold),
}

impl Delivery {
    #[inline]
    pub(crate) fn new(message: ReceivedMessage, claim: Claim) -> Self {
        let delivery = Self { message, claim: Some(claim) };
        telemetry::delivery("msmq_received_total", &delivery);
        delivery
    }

    /// The message. A clone of it outlives the delivery.
    pub fn message(&self) -> &ReceivedMessage {
        &self.message
    }

    /// The body as a value of your own type, by whichever formatter wrote it.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(msmq_formatters::decode(&self.body()?)?)
    }

    /// The body as text: a string as it is, and an object as XML.
    pub fn text(&self) -> Result<String, Error> {
        Ok(msmq_formatters::text(&self.body()?)?)
    }

    /// When the server takes the message back, unless it has been acknowledged. Nothing renews
    /// this. A message from an inbox has no deadline.
    pub fn deadline(&self) -> Option<Instant> {
        self.hold().map(Hold::deadline)
    }

    /// The server's queue that it was received from; `None` for an inbox.
    pub fn queue(&self) -> Option<&Address> {
        self.hold().map(Hold::queue)
    }

    /// Removes the message for good.
    ///
    /// [`Error::AckLate`] means that it had already gone back, and [`Error::AckLost`] that it may
    /// have. If the call is cancelled, the message is either removed or released.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold the delivery twice")]
    pub fn ack(mut self) -> impl Future<Output = Result<(), Error>> + Send {
        async move {
            telemetry::delivery("msmq_acks_total", &self);
            if let Some(Claim::Remote(hold)) = &mut self.claim {
                return hold.ack().await;
            }
            let Some(Claim::Inbox(lent)) = self.claim.take() else { return Ok(()) };
            lent.ack(&self.message).await
        }
    }

    /// Acknowledges many at once, in about the time of one, and returns each one's result.
    pub async fn ack_all(deliveries: impl IntoIterator<Item = Self>) -> Vec<Result<(), Error>> {
        join_all(deliveries.into_iter().map(Self::ack)).await
    }

    /// Returns the message to its place in the queue. Unlike dropping it, this waits until it is there.
    pub async fn release(mut self) -> Result<(), Error> {
        match self.claim.take_if(|claim| matches!(claim, Claim::Remote(_))) {
            Some(Claim::Remote(hold)) => hold.release().await,
            _ => Ok(()),
        }
    }

    /// Moves the message to a subqueue of its queue, or with `None`, back to the queue itself.
    ///
    /// It keeps its id. It is released first, so another reader may get it instead, and then this
    /// returns false. After an error it is in its queue.
    pub async fn move_to_subqueue(mut self, subqueue: Option<&str>) -> Result<bool, Error> {
        let claim = self.claim.take_if(|claim| matches!(claim, Claim::Remote(_)));
        match (claim, self.lookup_id()) {
            (Some(Claim::Remote(hold)), Some(id)) => hold.move_to(id, subqueue).await,
            _ => Err(Error::NoSubqueues),
        }
    }

    /// Sends a [copy](ReceivedMessage::to_copy) to another queue, and acknowledges this message
    /// once the copy is confirmed there. Otherwise this message stays. Returns the copy's id.
    pub async fn move_to(self, queue: &Sender) -> Result<MessageId, Error> {
        let copy = self.to_copy()?;
        self.replace_with(copy, queue).await
    }

    /// As [`move_to`](Self::move_to), with a message of your own making in place of the copy.
    ///
    /// The message is made transactional, or not, if the queue rejects it for being the other.
    pub async fn replace_with(self, message: Message, queue: &Sender) -> Result<MessageId, Error> {
        let (id, _) = queue.send_as_either_kind(message).await?;
        self.ack().await.map(|()| id)
    }

    /// A span with the queue and the message's id, to process it in. A listener's handlers have one.
    pub fn span(&self) -> tracing::Span {
        tracing::info_span!("process", queue = %self.queue_name(), id = %self.id())
    }

    pub(crate) fn queue_name(&self) -> String {
        match &self.claim {
            Some(Claim::Inbox(lent)) => format!(r"DIRECT=OS:.\{}", lent.inbox().1),
            _ => self.queue().map(Address::to_string).unwrap_or_default(),
        }
    }

    pub(crate) fn client(&self) -> Option<&Client> {
        match &self.claim {
            Some(Claim::Inbox(lent)) => Some(lent.inbox().0),
            _ => self.hold().map(Hold::client),
        }
    }

    /// False once a lost connection has ended the hold.
    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.hold().is_none_or(Hold::is_connected)
    }

    fn hold(&self) -> Option<&Hold> {
        match &self.claim {
            Some(Claim::Remote(hold)) => Some(hold),
            _ => None,
        }
    }
}

impl Deref for Delivery {
    type Target = ReceivedMessage;

    fn deref(&self) -> &ReceivedMessage {
        &self.message
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        // A hold releases its message by itself.
        if let Some(Claim::Inbox(lent)) = self.claim.take() {
            lent.release(std::mem::take(&mut self.message));
        }
    }
}
