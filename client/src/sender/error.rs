//! Failed sends, with their messages handed back.

use std::fmt;

use msmq_proto::mqqb::{Failed, SendFailure, Unconfirmed};
use msmq_proto::{Address, Message, MessageId};

/// A send that did not succeed. Match on [`failure`](Self::failure) before sending again.
#[derive(Debug, Clone)]
pub struct SendError(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    id: Option<MessageId>,
    destination: Address,
    failure: SendFailure,
    messages: Vec<Message>,
}

impl SendError {
    pub(super) fn new(
        id: Option<MessageId>,
        to: &Address,
        failure: SendFailure,
        messages: Vec<Message>,
    ) -> Self {
        Self(Box::new(Details { id, destination: to.clone(), failure, messages }))
    }

    pub(super) fn of(id: MessageId, failed: Failed) -> Self {
        crate::telemetry::send_failed(&failed.destination);
        Self::new(Some(id), &failed.destination, failed.failure, vec![failed.message])
    }

    /// One error for a send of `total` parts. It says "not sent" or "rejected" only if no part
    /// can have arrived.
    pub(super) fn combine(errors: Vec<Self>, total: usize) -> Option<Self> {
        let doubtful =
            errors.iter().position(|e| matches!(e.failure(), SendFailure::Unconfirmed(_)));
        let Details { id, destination, mut failure, .. } =
            *errors.get(doubtful.unwrap_or(0))?.0.clone();
        if errors.len() < total {
            let (delivered, first) = (total - errors.len(), Box::new(failure));
            failure =
                SendFailure::Unconfirmed(Unconfirmed::Partly { delivered, total, failure: first });
        }
        let messages = errors.into_iter().flat_map(Self::into_messages).collect();
        Some(Self::new(id, &destination, failure, messages))
    }

    /// Whether the message was not sent, was rejected, or is unconfirmed, and why.
    pub fn failure(&self) -> &SendFailure {
        &self.0.failure
    }

    /// The id that the message was given, if it got that far.
    pub fn id(&self) -> Option<MessageId> {
        self.0.id
    }

    /// Where it was to go.
    pub fn destination(&self) -> &Address {
        &self.0.destination
    }

    /// The message; or, of a transaction or a list of queues, one for each part that failed.
    pub fn messages(&self) -> &[Message] {
        &self.0.messages
    }

    /// Hands the [`messages`](Self::messages) back.
    pub fn into_messages(self) -> Vec<Message> {
        self.0.messages
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use msmq_proto::mqqb::{ConnectionError::Refused, NotSent, Unconfirmed};
        let hint = match self.0.failure {
            SendFailure::NotSent(NotSent::Unreachable(Some(Refused)))
            | SendFailure::Rejected(msmq_proto::Class::NACK_BAD_DST_Q)
            | SendFailure::Unconfirmed(Unconfirmed::NoAcknowledgment(_)) => {
                crate::client::maybe_elsewhere(&self.0.destination)
            }
            _ => "",
        };
        write!(f, "the message to {} was {}{hint}", self.0.destination, self.0.failure)
    }
}

impl std::error::Error for SendError {}

/// What a flush or a close could not vouch for.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Unsettled {
    /// The sends that failed with nobody waiting for them, and after a close, all that remained.
    pub failed: Vec<SendError>,
    /// How many older failures were only logged, as nobody collected them.
    pub forgotten: usize,
    /// After a flush, how many messages are still being resent.
    pub waiting: usize,
}

impl Unsettled {
    pub(super) fn len(&self) -> usize {
        self.failed.len() + self.forgotten + self.waiting
    }
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the messages failed or are not yet stored", self.len())?;
        self.failed.first().map_or(Ok(()), |first| write!(f, "; first, {first}"))
    }
}

impl std::error::Error for Unsettled {}
