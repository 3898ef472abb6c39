//! What a store can fail with.

use std::path::PathBuf;
use std::sync::Arc;

use msmq_proto::{InvalidMessage, MessageId};

/// Why a call on the store failed. What was on disk before is still there.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The client was built without a store.
    #[error("the client has no store; give it a folder with `Builder::store`")]
    None,
    /// Another client, in this process or another, has the folder open.
    #[error(
        "the store in {0:?} is in use; close its other user, or give each process a folder of its own"
    )]
    InUse(PathBuf),
    /// A later release wrote it.
    #[error(
        "the store in {folder:?} has format {found}, and this release reads up to {known}; upgrade"
    )]
    TooNew {
        /// The folder.
        folder: PathBuf,
        /// Its format's version.
        found: u64,
        /// The newest that this release knows.
        known: u64,
    },
    /// Reading or writing failed, as on a full disk.
    #[error(
        "the store in {folder:?} could not be read or written: {source}; check the disk's space and the folder's rights"
    )]
    Disk {
        /// The folder.
        folder: PathBuf,
        /// What went wrong.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// The client has been closed.
    #[error("the store is closed")]
    Closed,
    /// MSMQ cannot carry the message, so it was not stored.
    #[error(transparent)]
    Invalid(#[from] InvalidMessage),
    /// An idempotency key has this many bytes.
    #[error("the idempotency key has {0} bytes, and the limit is {LONGEST_KEY}; hash it")]
    KeyTooLong(usize),
    /// No such message is listed.
    #[error("{0} is neither a dead letter nor unconfirmed in this store")]
    NotListed(MessageId),
    /// The inbox still has messages on disk.
    #[error("the inbox `{0}` still has stored messages; receive and acknowledge them first")]
    NotEmpty(String),
}

pub(super) const LONGEST_KEY: usize = 1024;
