//! What a call on the directory can fail with.

use std::path::PathBuf;

use msmq_proto::Address;

/// Why a call on a [`Directory`](crate::Directory) failed. No variant ever holds a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DirectoryError {
    /// The URL, or a setting that stands for a part of it, is wrong.
    #[error(
        "{0}; a directory's URL reads ldaps://[[DOMAIN;]user[:password]@]host[:port][?ca=FILE]"
    )]
    Url(String),
    /// The file of certificate authorities cannot be used.
    #[error("the CA file {} {problem}", path.display())]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// No secure connection could be agreed, so the password was not sent.
    #[error("no secure connection to the directory at {server}: {problem}")]
    Tls {
        /// Its host and port.
        server: String,
        /// The cause and the remedy.
        problem: String,
    },
    /// Connecting failed, or the connection was lost. A change may have been made nonetheless.
    #[error(
        "the directory at {server} does not answer ({cause}); check the domain controller's name and port, and the firewall"
    )]
    Unreachable {
        /// Its host and port.
        server: String,
        /// What went wrong.
        cause: String,
    },
    /// The user or the password was refused.
    #[error("the directory refuses {user}: {reason}")]
    LogonRefused {
        /// The account.
        user: String,
        /// The cause and the remedy.
        reason: &'static str,
    },
    /// The account lacks the right.
    #[error(
        "the directory denies the account this; creating a queue takes the right to create children of the computer's msmq object, and changing or deleting one takes rights on the queue"
    )]
    AccessDenied,
    /// The domain has no such public queue.
    #[error("the directory has no public queue {0}; check the name, and that it is in this domain")]
    NoSuchQueue(Address),
    /// The domain has no such computer, or none with Message Queuing.
    #[error(
        "the directory has no computer {0:?} with Message Queuing; check the name, and that Directory Service Integration is installed there"
    )]
    NoSuchComputer(String),
    /// The computer has a public queue of that name.
    #[error("the public queue {0} exists already")]
    QueueExists(Address),
    /// Only public queues are in the directory.
    #[error(
        r"{0} is not the name of a public queue; write computer\name. Windows lets no remote caller create or delete a private queue: run New-MsmqQueue or Remove-MsmqQueue on the server"
    )]
    NotPublic(Address),
    /// A setting or a condition is out of range.
    #[error("{0}")]
    Invalid(&'static str),
    /// The directory answered with another error.
    #[error("the directory answered with LDAP error {code}: {message:?}")]
    Refused {
        /// The result code (RFC 4511 4.1.9).
        code: u32,
        /// The directory's own words.
        message: String,
    },
    /// The answer is not what Active Directory gives.
    #[error("the directory's answer cannot be used: {0}; is the server a domain controller?")]
    Malformed(String),
}
