//! What a handler is given, and what it fails with.

use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use msmq_formatters::ErrorKind;
use msmq_proto::{Address, BodyError, Message, MessageId, ReceivedMessage};
use serde::de::DeserializeOwned;

use super::Queue;
use crate::Error;

/// A message as a handler sees it. The listener holds it meanwhile, and settles it by the result.
///
/// The message's properties are read through it.
#[derive(Clone)]
pub struct Incoming {
    message: ReceivedMessage,
    attempt: u32,
    queue: Arc<Queue>,
}

impl Incoming {
    #[inline]
    pub(crate) fn new(message: &ReceivedMessage, attempt: u32, queue: &Arc<Queue>) -> Self {
        Self { message: message.clone(), attempt, queue: Arc::clone(queue) }
    }

    /// The message.
    pub fn message(&self) -> &ReceivedMessage {
        &self.message
    }

    /// Which attempt this is, from 1, as far as the [`Ledger`](super::Ledger) knows.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The queue that it is in. An inbox is on the computer `.`.
    pub fn queue(&self) -> &Address {
        &self.queue.address
    }

    /// The body as a value of your own type. If this fails the handler, there is no retry.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(msmq_formatters::decode(&self.body()?)?)
    }

    /// The body as text: a string as it is, and an object as XML.
    pub fn text(&self) -> Result<String, Error> {
        Ok(msmq_formatters::text(&self.body()?)?)
    }

    /// Answers it, as [`Delivery::reply`](crate::Delivery::reply) does.
    pub async fn reply(&self, answer: impl Into<Message>) -> Result<MessageId, Error> {
        crate::request::reply(self.queue.client(), &self.message, answer.into()).await
    }
}

impl Deref for Incoming {
    type Target = ReceivedMessage;

    fn deref(&self) -> &ReceivedMessage {
        &self.message
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Incoming({:?}, attempt {})", self.message, self.attempt)
    }
}

/// Why a handler failed. `?` makes one from any error, and `into()` from text.
///
/// It is retried, unless it is [`permanent`](Self::permanent) or comes from a body that cannot be
/// decoded.
#[derive(Debug, Clone)]
pub struct Failure {
    error: Arc<dyn StdError + Send + Sync>,
    permanent: bool,
}

impl Failure {
    /// A failure that no retry can mend, so that the policy's last step follows at once.
    pub fn permanent(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { error: error.into().into(), permanent: true }
    }

    /// Whether retries are skipped.
    pub fn is_permanent(&self) -> bool {
        self.permanent
    }

    /// The handler's own error.
    pub fn error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.error
    }

    /// The text for logs. A decoder's own can quote the body.
    pub(crate) fn for_log(&self) -> String {
        match causes(self.error()).find_map(format_error) {
            Some(error) => format!("body error {:?} at offset {:?}", error.kind(), error.offset()),
            None => self.to_string(),
        }
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: Arc<dyn StdError + Send + Sync> = error.into().into();
        let permanent = causes(&*error).any(is_about_the_body);
        Self { error, permanent }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

type Cause = dyn StdError + 'static;

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error: &&Cause| (*error).source())
}

fn format_error(error: &Cause) -> Option<&msmq_formatters::Error> {
    match error.downcast_ref() {
        Some(Error::Format(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}

fn is_about_the_body(error: &Cause) -> bool {
    error.is::<BodyError>()
        || matches!(error.downcast_ref(), Some(Error::Body(_)))
        || format_error(error).is_some_and(|error| error.kind() != ErrorKind::Unencodable)
}
