//! The settings of a queue to create.

use msmq_proto::Sid;
use msmq_proto::rpc::UserName;

/// What an account may do with a queue by remote read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "cli", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Right {
    /// Peek and browse.
    Peek,
    /// Also receive, move and purge.
    Receive,
}

/// A queue to create. Where one is wanted, a name alone will do.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Queue {
    pub(crate) name: String,
    pub(crate) transactional: bool,
    pub(crate) journal: bool,
    pub(crate) quota: Option<usize>,
    /// `None` lets everyone send.
    pub(crate) senders: Option<Vec<Sid>>,
    /// If it is empty, everyone has every right.
    pub(crate) grants: Vec<(UserName, Right)>,
    pub(crate) listing: crate::directory::Listing,
}

impl Queue {
    /// A queue that is not transactional and that anyone may use: private, unless named `.\name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A public queue, which other calls name `.\name`.
    pub fn public(name: &str) -> Self {
        Self::new(format!(r".\{name}"))
    }

    /// Takes transactional messages, and no others.
    pub fn transactional(self) -> Self {
        Self { transactional: true, ..self }
    }

    /// Keeps a copy of each received message in `name;JOURNAL`.
    pub fn journal(self) -> Self {
        Self { journal: true, ..self }
    }

    /// Rejects a message that would bring the queue above `bytes`, headers included.
    pub fn quota(self, bytes: usize) -> Self {
        Self { quota: Some(bytes), ..self }
    }

    /// Discards every message that does not state one of these accounts as its sender. With none,
    /// it is a queue as a domain's computers create it, to which Linux may not send.
    pub fn only_senders(self, accounts: impl IntoIterator<Item = Sid>) -> Self {
        Self { senders: Some(accounts.into_iter().collect()), ..self }
    }

    /// Gives `user` a right, and from then on denies those who have not been given one.
    pub fn grant(mut self, user: &str, right: Right) -> Self {
        self.grants.push((UserName::new(user), right));
        self
    }

    pub(crate) fn permits(&self, user: Option<&UserName>, needed: Right) -> bool {
        let gives = |(to, right): &(UserName, Right)| {
            *right >= needed && user.is_some_and(|u| to.matches(u))
        };
        self.grants.is_empty() || self.grants.iter().any(gives)
    }
}

impl From<&str> for Queue {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Queue {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}
