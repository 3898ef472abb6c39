//! A public queue's properties, and the attributes that hold them.

use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use msmq_proto::directory::{self, LONGEST_LABEL, TIME_FORMAT, attribute};
use msmq_proto::{Address, AddressError, Computer};
use uuid::Uuid;

use super::DirectoryError;
use super::connection::{Entry, Setting};
use crate::IntoAddress;

/// A public queue, as the directory lists it. It can be given wherever an address is wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublicQueue {
    /// `computer\name`, in lower case, as Windows gives it.
    pub path: String,
    /// `PUBLIC=` and its GUID.
    pub format_name: Address,
    /// Its label, which may be empty.
    pub label: String,
    /// The type of service that it stands for; nil if it has none.
    pub type_id: Uuid,
    /// Whether it takes transactional messages, and no others.
    pub transactional: bool,
    /// Whether it keeps a copy of each received message.
    pub journal: bool,
    /// The most that it holds, in KiB.
    pub quota_kib: Option<u32>,
    /// The most that its journal holds, in KiB.
    pub journal_quota_kib: Option<u32>,
    /// When it was created.
    pub created: SystemTime,
    /// When it last changed, on the domain controller that was asked.
    pub modified: SystemTime,
    pub(super) dn: String,
}

impl PublicQueue {
    pub(super) const ATTRIBUTES: &[&str] = {
        use attribute::*;
        &[
            NAME,
            NAME_REST,
            GUID,
            LABEL,
            TYPE,
            TRANSACTIONAL,
            JOURNAL,
            QUOTA,
            JOURNAL_QUOTA,
            CREATED,
            MODIFIED,
        ]
    };

    /// The short name of its computer.
    pub fn computer(&self) -> &str {
        self.path.split_once('\\').map_or("", |(computer, _)| computer)
    }

    /// Its name on that computer.
    pub fn name(&self) -> &str {
        self.path.split_once('\\').map_or("", |(_, name)| name)
    }

    /// MS-MQDSSM 3.1.6.11.2
    pub(super) fn read(entry: Entry) -> Result<Self, DirectoryError> {
        Self::from_entry(&entry).ok_or_else(|| {
            DirectoryError::Malformed(format!("{:?} lacks a queue's attributes", entry.dn()))
        })
    }

    fn from_entry(entry: &Entry) -> Option<Self> {
        let guid = |name| Uuid::from_slice_le(entry.bytes(name)?).ok();
        let flag = |name| entry.text(name).is_some_and(|text| text.eq_ignore_ascii_case("TRUE"));
        // The directory's integers are signed, and all ones means no limit.
        let quota =
            |name| Some(entry.text(name)?.parse::<i64>().ok()? as u32).filter(|n| *n != u32::MAX);
        let time = |name| {
            let time = DateTime::strptime(TIME_FORMAT, entry.text(name)?).ok()?;
            Offset::UTC.to_timestamp(time).ok().map(SystemTime::from)
        };
        let name =
            directory::join_name(entry.text(attribute::NAME)?, entry.text(attribute::NAME_REST));
        let (computer, _) = directory::split_dn(parent(parent(entry.dn())))?;
        Some(Self {
            path: format!(r"{computer}\{name}").to_lowercase(),
            format_name: Address::public(guid(attribute::GUID)?),
            label: entry.text(attribute::LABEL).unwrap_or_default().to_owned(),
            type_id: guid(attribute::TYPE).unwrap_or_default(),
            transactional: flag(attribute::TRANSACTIONAL),
            journal: flag(attribute::JOURNAL),
            quota_kib: quota(attribute::QUOTA),
            journal_quota_kib: quota(attribute::JOURNAL_QUOTA),
            created: time(attribute::CREATED)?,
            modified: time(attribute::MODIFIED)?,
            dn: entry.dn().to_owned(),
        })
    }
}

/// The distinguished name of the object above.
pub(super) fn parent(dn: &str) -> &str {
    directory::split_dn(dn).map_or("", |(_, parent)| parent)
}

impl IntoAddress for &PublicQueue {
    fn into_address(self, _home: Option<&Computer>) -> Result<Address, AddressError> {
        Ok(self.format_name.clone())
    }
}

/// The properties to create a public queue with, or those to change. The rest stay as they are.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct QueueSettings {
    label: Option<String>,
    type_id: Option<Uuid>,
    journal: Option<bool>,
    quota: Option<Option<u32>>,
    journal_quota: Option<Option<u32>>,
    pub(super) transactional: bool,
    pub(super) anyone_may_send: bool,
}

impl QueueSettings {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The label, of at most 124 characters.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// The type of service that the queue stands for.
    pub fn type_id(self, id: Uuid) -> Self {
        Self { type_id: Some(id), ..self }
    }

    /// Whether to keep a copy of each received message.
    pub fn journal(self, journal: bool) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// The most that the queue holds, in KiB; `None` for no limit.
    pub fn quota_kib(self, quota: impl Into<Option<u32>>) -> Self {
        Self { quota: Some(quota.into()), ..self }
    }

    /// The most that its journal holds, in KiB; `None` for no limit.
    pub fn journal_quota_kib(self, quota: impl Into<Option<u32>>) -> Self {
        Self { journal_quota: Some(quota.into()), ..self }
    }

    /// Takes transactional messages, and no others. Only at creation.
    pub fn transactional(self) -> Self {
        Self { transactional: true, ..self }
    }

    /// Grants Send Message to Everyone and Anonymous Logon. A [`Sender`](crate::Sender) needs that,
    /// as it does not sign its messages. Only at creation.
    pub fn anyone_may_send(self) -> Self {
        Self { anyone_may_send: true, ..self }
    }

    /// MS-MQDSSM 3.1.6.1.2.2 and 3.1.6.7.2.2
    pub(super) fn attributes(&self) -> Result<Vec<Setting>, DirectoryError> {
        if self.label.as_ref().is_some_and(|label| label.encode_utf16().count() > LONGEST_LABEL) {
            return Err(DirectoryError::Invalid("a queue's label has at most 124 characters"));
        }
        let flag = |on: bool| Some(if on { "TRUE" } else { "FALSE" }.into());
        let quota = |kib: Option<u32>| kib.map(|kib| kib.cast_signed().to_string().into_bytes());
        // The directory stores no empty string.
        let label = |label: String| (!label.is_empty()).then(|| label.into_bytes());
        let all = [
            (attribute::LABEL, self.label.clone().map(label)),
            (attribute::TYPE, self.type_id.map(|id| Some(id.to_bytes_le().to_vec()))),
            (attribute::JOURNAL, self.journal.map(flag)),
            (attribute::QUOTA, self.quota.map(quota)),
            (attribute::JOURNAL_QUOTA, self.journal_quota.map(quota)),
            (attribute::TRANSACTIONAL, self.transactional.then(|| flag(true))),
        ];
        Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
