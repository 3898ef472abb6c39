//! Finding and creating MSMQ's objects: a queue is `CN=name,CN=msmq,` and its computer's name
//! (MS-MQDSSM 2.2.1). Computers may be anywhere in the domain, so they are searched for.

use msmq_proto::directory::{self, attribute};
use msmq_proto::{Address, AddressKind, QueuePath};
use uuid::Uuid;

use super::connection::{ALREADY_EXISTS, Connection, Entry, NO_SUCH_OBJECT};
use super::query::escaped;
use super::queue::parent;
use super::{DirectoryError, PublicQueue, Query, QueueSettings};

type Result<T> = std::result::Result<T, DirectoryError>;

const COMPUTER: &[&str] = &[attribute::NAME, attribute::DNS_NAME, attribute::SID];

/// The computer that has a queue.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) short_name: String,
    /// Its DNS name, if it has one, and otherwise the short one.
    pub(super) host: String,
    /// The queue's name there, if it is public.
    pub(super) queue: Option<String>,
}

/// The computer and the name in a public queue's path.
pub(super) fn public_path(queue: &Address) -> Result<(String, &str)> {
    match queue.kind() {
        AddressKind::Direct { computer, queue: QueuePath::Public(name), suffix: None } => {
            Ok((computer.host(), name))
        }
        _ => Err(DirectoryError::NotPublic(queue.clone())),
    }
}

/// Gives `meaning` for the result code `wanted`.
pub(super) fn explained<T>(result: Result<T>, wanted: u32, meaning: DirectoryError) -> Result<T> {
    match result {
        Err(DirectoryError::Refused { code, .. }) if code == wanted => Err(meaning),
        other => other,
    }
}

fn by_guid(guid: &Uuid) -> String {
    format!("({}={})", attribute::GUID, escaped(&guid.to_bytes_le()))
}

impl Connection {
    async fn queues(&mut self, base: Option<&str>, filter: &str) -> Result<Vec<PublicQueue>> {
        let filter = format!("(&(objectClass=mSMQQueue){filter})");
        self.search(base, &filter, PublicQueue::ATTRIBUTES, PublicQueue::read).await
    }

    async fn computer(&mut self, name: &str) -> Result<Entry> {
        let value = escaped(name.as_bytes());
        let filter = format!("(&(objectClass=computer)(|(cn={value})(dNSHostName={value})))");
        let mut found = self.search(None, &filter, COMPUTER, Ok).await?;
        if found.len() > 1 {
            return Err(DirectoryError::Invalid(
                "several computers have that name; use the full DNS name",
            ));
        }
        found.pop().ok_or_else(|| DirectoryError::NoSuchComputer(name.to_owned()))
    }

    pub(super) async fn find(&mut self, query: &Query) -> Result<Vec<PublicQueue>> {
        let computer = match query.only_computer() {
            Some(name) => Some(self.computer(name).await?),
            None => None,
        };
        let mut found = self.queues(computer.as_ref().map(Entry::dn), &query.filter()?).await?;
        found.retain(|queue| query.allows_computer(queue.computer()));
        found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// The queue that a path or a `PUBLIC=` name stands for.
    pub(super) async fn queue(&mut self, queue: &Address) -> Result<PublicQueue> {
        let found = match queue.kind() {
            AddressKind::Public { guid, suffix: None } => {
                self.queues(None, &by_guid(guid)).await?.pop()
            }
            _ => {
                let (computer, name) = public_path(queue)?;
                let computer = self.computer(&computer).await?;
                self.queue_on(&computer, name).await?
            }
        };
        found.ok_or_else(|| DirectoryError::NoSuchQueue(queue.clone()))
    }

    /// MS-MQDSSM 3.1.6.1.2.5 escapes a name before it splits and hashes it, and 3.1.6.7.2.5 does
    /// not. So a long name is found by its beginning, which both leave in `cn`.
    async fn queue_on(&mut self, computer: &Entry, name: &str) -> Result<Option<PublicQueue>> {
        let start: String = name.chars().take(24).collect();
        let (whole, start) = (escaped(name.as_bytes()), escaped(start.trim_end().as_bytes()));
        let filter = format!("(|(cn={whole})(&(cn={start}*)({}=*)))", attribute::NAME_REST);
        let (found, name) = (self.queues(Some(computer.dn()), &filter).await?, name.to_lowercase());
        Ok(found.into_iter().find(|queue| queue.name() == name))
    }

    /// MS-MQDSSM 3.1.6.1.2.2
    pub(super) async fn create(
        &mut self,
        path: &Address,
        settings: &QueueSettings,
    ) -> Result<PublicQueue> {
        let ((host, name), mut attributes) = (public_path(path)?, settings.attributes()?);
        let (computer, exists) =
            (self.computer(&host).await?, DirectoryError::QueueExists(path.clone()));
        if self.queue_on(&computer, name).await?.is_some() {
            return Err(exists);
        }
        let (cn, rest) = directory::split_name(name);
        let sid = computer.bytes(attribute::SID).unwrap_or_default();
        attributes.extend([
            (attribute::CLASS, Some("mSMQQueue".into())),
            (attribute::NAME_REST, rest.map(String::into_bytes)),
            (
                attribute::SECURITY,
                Some(directory::security_descriptor(sid, settings.anyone_may_send)),
            ),
        ]);
        let dn = format!("CN={},CN=msmq,{}", ldap3::dn_escape(cn), computer.dn());
        let added = explained(self.add(&dn, attributes).await, ALREADY_EXISTS, exists);
        explained(added, NO_SUCH_OBJECT, DirectoryError::NoSuchComputer(host))?;
        self.reread(&dn).await
    }

    pub(super) async fn reread(&mut self, dn: &str) -> Result<PublicQueue> {
        PublicQueue::read(self.read(dn, PublicQueue::ATTRIBUTES).await?)
    }

    /// The computer that a `PUBLIC=`, `PRIVATE=` or `MACHINE=` name leads to.
    pub(super) async fn owner(&mut self, address: &Address) -> Result<Owner> {
        let (dn, queue) = match address.kind() {
            AddressKind::Public { guid, .. } => {
                let queue = self.queue(&Address::public(*guid)).await?;
                (parent(parent(&queue.dn)).to_owned(), Some(queue.name().to_owned()))
            }
            AddressKind::Private { machine, .. } | AddressKind::Machine { machine, .. } => {
                let filter = format!("(&(objectClass=mSMQConfiguration){})", by_guid(machine));
                let found = self.search(None, &filter, &[attribute::NAME], Ok).await?.pop();
                let found =
                    found.ok_or_else(|| DirectoryError::NoSuchComputer(machine.to_string()))?;
                (parent(found.dn()).to_owned(), None)
            }
            _ => return Err(DirectoryError::NotPublic(address.clone())),
        };
        let computer = self.read(&dn, COMPUTER).await?;
        let nameless = || DirectoryError::Malformed(format!("{dn:?} has no name"));
        let short_name = computer.text(attribute::NAME).ok_or_else(nameless)?.to_owned();
        let host = computer.text(attribute::DNS_NAME).unwrap_or(&short_name).to_owned();
        Ok(Owner { short_name, host, queue })
    }
}
