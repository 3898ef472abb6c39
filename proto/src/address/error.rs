//! Why an address was refused.

use super::{Address, AddressKind};
use crate::shown::shown;

/// An address that is misspelt, or that names something this library cannot reach.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// The text is not an address.
    #[error("`{input}` is not a queue address: {mistake}; write {spelling}")]
    Invalid {
        /// The text, shortened and with control characters escaped.
        input: String,
        /// What is wrong with it.
        mistake: String,
        /// The corrected text where it can be told, or else an example.
        spelling: String,
    },
    /// The address is well formed, but takes a transport or a role that is not offered.
    #[error(r"`{input}` cannot be used: {what} is not supported; name the queue itself, as in DIRECT=OS:computer\private$\name")]
    Unsupported {
        /// The address.
        input: String,
        /// What it would take.
        what: &'static str,
    },
}

impl Address {
    /// Fails unless this names a single queue that the binary protocol and remote read can reach.
    pub fn check_supported(&self) -> Result<(), AddressError> {
        let what = match self.kind() {
            AddressKind::Direct { .. }
            | AddressKind::Public { .. }
            | AddressKind::Private { .. }
            | AddressKind::Machine { .. } => return Ok(()),
            AddressKind::Http { .. } => "the HTTP transport",
            AddressKind::DistributionList { .. } => "a distribution list",
            AddressKind::Connector(_) => "a connector queue",
            AddressKind::Multicast(_) => "multicast",
            AddressKind::List(_) => "a list of queues in this place",
            AddressKind::Foreign(_) => "this kind of direct name",
        };
        Err(AddressError::Unsupported { input: shown(&self.to_string()), what })
    }
}
