//! The queue manager as a domain of one computer, whose objects are the engine's public queues.

use jiff::Timestamp;
use msmq_proto::QueuePath;
use msmq_proto::directory::{self, SEND_RIGHT, TIME_FORMAT, attribute};
use uuid::Uuid;

use crate::Queue;
use crate::engine::{Contents, QueueId};
use crate::manager::Manager;

const DOMAIN: &str = "DC=mock,DC=test";

/// The result codes in use (RFC 4511 4.1.9).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    Success = 0,
    ProtocolError = 2,
    SizeLimitExceeded = 4,
    ConfidentialityRequired = 13,
    ConstraintViolation = 19,
    NoSuchObject = 32,
    UnwillingToPerform = 53,
    AlreadyExists = 68,
}

/// An attribute and its value, or none.
pub(super) type Setting<'a> = (&'a str, Option<&'a [u8]>);

/// What only the directory knows of a queue.
#[derive(Debug, Clone)]
pub(crate) struct Listing {
    label: String,
    type_id: Option<Uuid>,
    journal_quota: Option<i32>,
    created: Timestamp,
    modified: Timestamp,
}

impl Default for Listing {
    fn default() -> Self {
        let now = Timestamp::now();
        Self {
            label: String::new(),
            type_id: None,
            journal_quota: None,
            created: now,
            modified: now,
        }
    }
}

/// A public queue's entry in the [directory](crate::MockServer::serve_directory).
impl Queue {
    /// The label that it is found by.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.listing.label = label.into();
        self
    }

    /// The type that it is found by.
    pub fn type_id(mut self, id: Uuid) -> Self {
        self.listing.type_id = Some(id);
        self
    }

    /// `None` if the schema would not take it.
    fn set(&mut self, (name, value): Setting<'_>) -> Option<()> {
        fn parsed<T>(value: Option<&[u8]>, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
            value.map_or(Some(None), |value| parse(str::from_utf8(value).ok()?).map(Some))
        }
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        let flag =
            || parsed(value, |text| ["FALSE", "TRUE"].contains(&text).then_some(text == "TRUE"));
        let number = || parsed(value, |text| text.parse::<i32>().ok());
        if is(attribute::LABEL) {
            let fits =
                |text: &str| (1..=directory::LONGEST_LABEL).contains(&text.encode_utf16().count());
            self.listing.label =
                parsed(value, |t| fits(t).then(|| t.to_owned()))?.unwrap_or_default();
        } else if is(attribute::TYPE) {
            self.listing.type_id = value.map(Uuid::from_slice_le).transpose().ok()?;
        } else if is(attribute::JOURNAL) {
            self.journal = flag()?.unwrap_or_default();
        } else if is(attribute::TRANSACTIONAL) {
            self.transactional = flag()?.unwrap_or_default();
        } else if is(attribute::QUOTA) {
            let kib = number()?.filter(|kib| *kib != -1);
            self.quota = kib.map(|kib| (kib.cast_unsigned() as usize).saturating_mul(1024));
        } else if is(attribute::JOURNAL_QUOTA) {
            self.listing.journal_quota = number()?;
        } else if is(attribute::SECURITY) {
            // The descriptor is only searched for a grant to send.
            let grants = value?.windows(16).any(|bytes| bytes == SEND_RIGHT.to_bytes_le());
            self.senders = (!grants).then(Vec::new);
        } else if !is(attribute::CLASS) && !is(attribute::NAME_REST) {
            return None;
        }
        Some(())
    }
}

#[derive(Debug)]
pub(super) struct Entry {
    /// Its place in a search's results. A queue's is its id.
    pub(super) place: usize,
    pub(super) dn: String,
    pub(super) attributes: Vec<(&'static str, Vec<u8>)>,
}

impl Entry {
    fn new(place: usize, dn: String, class: &str) -> Self {
        let name = directory::split_dn(&dn).map(|(name, _)| name);
        let entry = Self { place, dn, attributes: Vec::new() };
        entry.with(attribute::CLASS, Some(class)).with(attribute::NAME, name)
    }

    fn with(mut self, name: &'static str, value: Option<impl Into<Vec<u8>>>) -> Self {
        self.attributes.extend(value.map(|value| (name, value.into())));
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        let found = self.attributes.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| &value[..])
    }
}

/// The directory of a queue manager that is reached at `host`.
pub(super) struct Tree<'a> {
    pub(super) manager: &'a mut Manager,
    pub(super) host: &'a str,
}

impl Tree<'_> {
    fn computer(&self) -> String {
        let name = &self.manager.name;
        let is_address = name.parse::<std::net::IpAddr>().is_ok();
        let short = name.split('.').next().filter(|_| !is_address).unwrap_or(name);
        format!("CN={},{DOMAIN}", escaped(short))
    }

    fn configuration(&self) -> String {
        format!("CN=msmq,{}", self.computer())
    }

    /// The objects above the queues, from the top down.
    fn containers(&self) -> [Entry; 4] {
        let guid = self.manager.engine.guid.to_bytes_le();
        [
            Entry::new(1, String::new(), "top").with(attribute::DOMAIN, Some(DOMAIN)),
            Entry::new(2, DOMAIN.to_owned(), "domainDNS"),
            Entry::new(3, self.computer(), "computer").with(attribute::DNS_NAME, Some(self.host)),
            Entry::new(4, self.configuration(), "mSMQConfiguration")
                .with(attribute::GUID, Some(guid)),
        ]
    }

    /// The object `base` and, if `deep`, all below it, from the place after `after`.
    pub(super) fn entries(
        &self,
        base: &str,
        deep: bool,
        after: usize,
    ) -> Result<impl Iterator<Item = Entry> + use<'_>, Code> {
        let (containers, parent) = (self.containers(), self.configuration());
        let top = containers.iter().position(|entry| entry.dn.eq_ignore_ascii_case(base));
        let mut queues: Vec<QueueId> = match top {
            Some(_) if deep => self.manager.engine.ordinary().map(|(id, _)| id).collect(),
            Some(_) => Vec::new(),
            None => vec![self.find(base)?],
        };
        queues.retain(|id| *id > after);
        queues.sort_unstable();
        let containers = containers.into_iter().skip(top.unwrap_or(usize::MAX));
        let containers = containers.take(if deep { usize::MAX } else { 1 });
        let queues = queues
            .into_iter()
            .filter_map(move |id| listed(id, self.manager.engine.get(id)?, &parent));
        Ok(containers.filter(move |entry| entry.place > after).chain(queues))
    }

    /// The `cn` in the distinguished name of one of this computer's queues.
    fn child(&self, dn: &str) -> Result<String, Code> {
        let ours =
            |(_, parent): &(String, &str)| parent.eq_ignore_ascii_case(&self.configuration());
        Ok(directory::split_dn(dn).filter(ours).ok_or(Code::NoSuchObject)?.0)
    }

    fn find(&self, dn: &str) -> Result<QueueId, Code> {
        let cn = self.child(dn)?.to_lowercase();
        let is_it = |contents: &Contents| matches!(&contents.path, QueuePath::Public(name) if directory::split_name(name).0.to_lowercase() == cn);
        let found = self.manager.engine.ordinary().find(|(_, contents)| is_it(contents));
        found.map(|(id, _)| id).ok_or(Code::NoSuchObject)
    }

    pub(super) fn add(&mut self, dn: &str, settings: &[Setting<'_>]) -> Result<(), Code> {
        let rest =
            settings.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute::NAME_REST));
        let rest = rest.and_then(|(_, value)| str::from_utf8((*value)?).ok());
        let mut queue =
            Queue::public(&directory::join_name(&self.child(dn)?, rest)).only_senders([]);
        settings
            .iter()
            .try_for_each(|setting| queue.set(*setting))
            .ok_or(Code::ConstraintViolation)?;
        self.manager.create(queue).map_err(|error| match error {
            crate::Error::QueueExists(_) => Code::AlreadyExists,
            _ => Code::ConstraintViolation,
        })
    }

    pub(super) fn modify(&mut self, dn: &str, settings: &[Setting<'_>]) -> Result<(), Code> {
        let id = self.find(dn)?;
        let stored = self.manager.engine.settings_mut(id).ok_or(Code::NoSuchObject)?;
        let mut queue = stored.clone();
        settings
            .iter()
            .try_for_each(|setting| queue.set(*setting))
            .ok_or(Code::ConstraintViolation)?;
        queue.listing.modified = Timestamp::now();
        *stored = queue;
        Ok(())
    }

    pub(super) fn delete(&mut self, dn: &str) -> Result<(), Code> {
        self.find(dn).map(|id| self.manager.engine.delete(id))
    }
}

fn listed(id: QueueId, contents: &Contents, parent: &str) -> Option<Entry> {
    let QueuePath::Public(name) = &contents.path else { return None };
    let (queue, listing) = (&contents.settings, &contents.settings.listing);
    let (cn, rest) = directory::split_name(name);
    let time = |time: Timestamp| Some(time.strftime(TIME_FORMAT).to_string());
    let quota = queue.quota.and_then(|bytes| u32::try_from(bytes.div_ceil(1024)).ok());
    let entry = Entry::new(id, format!("CN={},{parent}", escaped(&cn)), "mSMQQueue")
        .with(attribute::NAME_REST, rest)
        .with(attribute::GUID, Some(contents.guid.to_bytes_le()))
        .with(attribute::LABEL, Some(&*listing.label).filter(|label| !label.is_empty()))
        .with(attribute::TYPE, listing.type_id.map(|id| id.to_bytes_le()))
        .with(attribute::TRANSACTIONAL, queue.transactional.then_some("TRUE"))
        .with(attribute::JOURNAL, queue.journal.then_some("TRUE"))
        .with(attribute::QUOTA, quota.map(|kib| kib.cast_signed().to_string()))
        .with(attribute::JOURNAL_QUOTA, listing.journal_quota.map(|kib| kib.to_string()))
        .with(attribute::CREATED, time(listing.created))
        .with(attribute::MODIFIED, time(listing.modified));
    Some(entry)
}

/// A value in a distinguished name (RFC 4514 2.4).
fn escaped(value: &str) -> String {
    let escape = |c| "\"#+,;<=>\\".contains(c).then_some('\\').into_iter().chain([c]);
    value.chars().flat_map(escape).collect()
}
