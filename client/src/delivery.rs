//! A received message that has yet to be acknowledged.

use std::ops::Deref;

use msmq_proto::ReceivedMessage;

use crate::Error;
use crate::inbox::Lent;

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
}

impl Delivery {
    #[inline]
    pub(crate) fn new(message: ReceivedMessage, claim: Claim) -> Self {
        Self { message, claim: Some(claim) }
    }

    /// The message. A clone of it outlives the delivery.
    pub fn message(&self) -> &ReceivedMessage {
        &self.message
    }

    /// Removes the message for good.
    #[inline]
    pub async fn ack(mut self) -> Result<(), Error> {
        match self.claim.take() {
            Some(Claim::Inbox(lent)) => lent.ack(&self.message),
            None => Ok(()),
        }
    }

    /// Returns the message to its place in the queue.
    pub async fn release(self) -> Result<(), Error> {
        drop(self);
        Ok(())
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
        match self.claim.take() {
            Some(Claim::Inbox(lent)) => lent.release(std::mem::take(&mut self.message)),
            None => {}
        }
    }
}
