//! Which server has the queue that a `PUBLIC=`, `PRIVATE=` or `MACHINE=` name stands for.

use std::net::IpAddr;

use msmq_proto::mqqb::{PORT, Server};
use msmq_proto::{Address, Computer, QueuePath};

use super::objects::Owner;
use super::{Directory, DirectoryError};
use crate::{Builder, Client, Error};

/// A client's directory, with the home server to compare its answers with.
#[derive(Debug, Clone)]
pub(crate) struct Locator {
    pub(crate) directory: Directory,
    home: Option<(Server, Computer)>,
}

impl Locator {
    /// `home` is the home server, and what it calls itself.
    pub(crate) fn new(directory: Directory, home: Option<(Server, Computer)>) -> Self {
        let name = home.as_ref().map(|(_, name)| name.clone());
        Self { directory: Directory { home: name, ..directory }, home }
    }

    /// The server, and the queue's name there: for a public queue the direct one, as only that can
    /// name subqueues.
    pub(crate) async fn locate(&self, queue: Address) -> Result<(Server, Address), Error> {
        let owner = self.directory.with(async |ldap| ldap.owner(&queue).await).await;
        let owner = match (owner, &self.home) {
            // A server without directory integration has a GUID too, which only it knows.
            (Err(Error::Directory(DirectoryError::NoSuchComputer(_))), Some((home, _))) => {
                return Ok((home.clone(), queue));
            }
            (owner, _) => owner?,
        };
        let (server, computer) = match &self.home {
            Some((server, name)) if is_home(&owner, server, name).await => {
                (server.clone(), name.clone())
            }
            _ => (Server { host: owner.host.clone(), port: PORT }, Computer::new(&owner.host)),
        };
        let Some(name) = owner.queue else { return Ok((server, queue)) };
        let direct = Address::direct(computer, QueuePath::Public(name))?;
        Ok((server, direct.with_suffix(queue.suffix().cloned())?))
    }
}

/// The home server may be known by either of its names, or by its address.
async fn is_home(owner: &Owner, home: &Server, name: &Computer) -> bool {
    let is_owner =
        |name: &str| [&owner.host, &owner.short_name].iter().any(|n| n.eq_ignore_ascii_case(name));
    if is_owner(&home.host) || is_owner(&name.host()) {
        return true;
    }
    let (theirs, ours) = tokio::join!(addresses(&owner.host), addresses(&home.host));
    theirs.iter().any(|address| ours.contains(address))
}

async fn addresses(host: &str) -> Vec<IpAddr> {
    let found = tokio::net::lookup_host((host, PORT)).await;
    found.into_iter().flatten().map(|address| address.ip()).collect()
}

/// The directory.
impl Builder {
    /// Looks up `PUBLIC=`, `PRIVATE=` and `MACHINE=` names here. Without a directory, they are
    /// taken to be the home server's.
    pub fn directory(self, directory: Directory) -> Self {
        Self { directory: Some(directory), ..self }
    }
}

/// The directory.
impl Client {
    /// The client's directory, in which `.\invoices` is the home server's queue.
    pub fn directory(&self) -> Option<&Directory> {
        self.0.locator.as_ref().map(|locator| &locator.directory)
    }
}
