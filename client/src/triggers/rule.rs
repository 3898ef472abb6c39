//! Rules: conditions on a message, and an action.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use msmq_proto::ReceivedMessage;
use uuid::Uuid;

use crate::{Failure, Incoming};

/// Something that a message must satisfy. Text is compared exactly, case included.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The label contains this.
    LabelContains(String),
    /// It does not.
    LabelDoesNotContain(String),
    /// The body's [text](crate::Delivery::text) contains this. A body that has no text does not.
    BodyContains(String),
    /// It does not.
    BodyDoesNotContain(String),
    /// The priority compares so.
    Priority(Comparison, u8),
    /// The application tag (.NET's `AppSpecific`) compares so.
    ApplicationTag(Comparison, u32),
    /// It was sent by the queue manager with this GUID, which is the first part of its id.
    SourceMachineIs(Uuid),
    /// It was not.
    SourceMachineIsNot(Uuid),
}

/// How a message's number must compare with a rule's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// The same.
    Equal,
    /// Any other.
    NotEqual,
    /// The message's is greater.
    GreaterThan,
    /// The message's is less.
    LessThan,
}

impl Comparison {
    fn holds<T: Ord>(self, message: T, rule: T) -> bool {
        match self {
            Self::Equal => message == rule,
            Self::NotEqual => message != rule,
            Self::GreaterThan => message > rule,
            Self::LessThan => message < rule,
        }
    }
}

/// A message whose body is decoded once at most, however many conditions ask for it.
pub(super) struct Candidate<'a> {
    message: &'a ReceivedMessage,
    text: OnceCell<Option<String>>,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(message: &'a ReceivedMessage) -> Self {
        Self { message, text: OnceCell::new() }
    }

    pub(super) fn matches(&self, rule: &Rule) -> bool {
        rule.conditions.iter().all(|condition| self.satisfies(condition))
    }

    fn satisfies(&self, condition: &Condition) -> bool {
        let message = self.message;
        match condition {
            Condition::LabelContains(part) => message.label().contains(part),
            Condition::LabelDoesNotContain(part) => !message.label().contains(part),
            Condition::BodyContains(part) => self.body_contains(part),
            Condition::BodyDoesNotContain(part) => !self.body_contains(part),
            Condition::Priority(how, value) => how.holds(message.priority(), *value),
            Condition::ApplicationTag(how, value) => how.holds(message.application_tag(), *value),
            Condition::SourceMachineIs(guid) => message.id().source == *guid,
            Condition::SourceMachineIsNot(guid) => message.id().source != *guid,
        }
    }

    fn body_contains(&self, part: &str) -> bool {
        let text = self.text.get_or_init(|| msmq_formatters::text(&self.message.body().ok()?).ok());
        text.as_ref().is_some_and(|text| text.contains(part))
    }
}

type Action = dyn Fn(Firing) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync;

/// An action, and the conditions under which it runs. Triggers share it by its name.
#[derive(Clone)]
#[must_use]
pub struct Rule {
    pub(super) name: Arc<str>,
    conditions: Vec<Condition>,
    pub(super) action: Arc<Action>,
}

impl Rule {
    /// A rule that matches every message, until it is given conditions.
    pub fn new<F>(name: &str, action: impl Fn(Firing) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let action = Arc::new(move |firing| Box::pin(action(firing)) as BoxFuture<'static, _>);
        Self { name: name.into(), conditions: Vec::new(), action }
    }

    /// Adds a condition. All must hold.
    pub fn when(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rule({:?}, {:?})", self.name, self.conditions)
    }
}

/// What an action is given. The message, its queue and the attempt are read through it.
#[derive(Debug, Clone)]
pub struct Firing {
    pub(super) message: Incoming,
    pub(super) trigger: Arc<str>,
    pub(super) rule: Arc<str>,
}

impl Firing {
    /// The trigger's name.
    pub fn trigger(&self) -> &str {
        &self.trigger
    }

    /// The rule's name.
    pub fn rule(&self) -> &str {
        &self.rule
    }
}

impl Deref for Firing {
    type Target = Incoming;

    fn deref(&self) -> &Incoming {
        &self.message
    }
}
