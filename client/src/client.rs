//! The client: one identity, one home server, and at most one listening socket.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::mqqb::{Config, PORT, Server};
use msmq_proto::{Address, AddressError, AddressKind, Computer, QueuePath};
use tokio::runtime::Handle;
use tokio::sync::broadcast;

use crate::host::{Local, Node, Signal};
use crate::inbox::Queues;
use crate::sender::{self, Outcomes};
use crate::{Builder, Error, Event, Events, Inbox, OpenReceiver, Sender, Unsettled, rpc};

/// The way to MSMQ for a service. Clones share it, and another server takes another client.
///
/// Each client is a queue manager with a new random identity, so processes that start from the
/// same configuration never share one.
#[derive(Debug, Clone)]
pub struct Client(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) node: Node,
    home: Option<Home>,
    listening: Option<SocketAddr>,
    own_ip: Option<IpAddr>,
    pub(crate) timeout: Duration,
    /// The bytes that outboxes may have waiting for the disk.
    #[cfg(feature = "store")]
    pub(crate) offers: Arc<tokio::sync::Semaphore>,
    pub(crate) requests: crate::request::Requests,
    #[cfg(feature = "directory")]
    pub(crate) locator: Option<crate::directory::Locator>,
}

#[derive(Debug)]
struct Home {
    server: Server,
    /// What the server calls itself.
    name: Computer,
    rpc: rpc::Server,
}

/// A queue's address: an [`Address`], or text to be read with the client's home server in mind.
pub trait IntoAddress {
    /// The address, where `home` stands for `.` and for a computer left out.
    fn into_address(self, home: Option<&Computer>) -> Result<Address, AddressError>;
}

impl IntoAddress for &str {
    fn into_address(self, home: Option<&Computer>) -> Result<Address, AddressError> {
        home.map_or_else(|| self.parse(), |home| Address::parse_on(self, home))
    }
}

impl IntoAddress for &String {
    fn into_address(self, home: Option<&Computer>) -> Result<Address, AddressError> {
        self.as_str().into_address(home)
    }
}

impl IntoAddress for String {
    fn into_address(self, home: Option<&Computer>) -> Result<Address, AddressError> {
        self.as_str().into_address(home)
    }
}

impl IntoAddress for Address {
    fn into_address(self, _home: Option<&Computer>) -> Result<Address, AddressError> {
        Ok(self)
    }
}

impl IntoAddress for &Address {
    fn into_address(self, _home: Option<&Computer>) -> Result<Address, AddressError> {
        Ok(self.clone())
    }
}

impl Client {
    /// A client for the server at `url`: `msmq://[[DOMAIN;]user[:password]@]host[:port][?name=value&…]`.
    /// The parameters are [`Builder`]'s `rpc_port`, `epm_port`, `auth`, `name`, `listen`,
    /// `advertise` and `workgroup`, and for Kerberos `keytab`, `spn`, `realm` and `kdc`.
    ///
    /// It must be made inside a Tokio runtime. It connects only when there is something to do.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        url.as_ref().parse::<Builder>()?.build()
    }

    /// Settings for a client. To start from a URL, parse that as a [`Builder`].
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn start(settings: Builder) -> Result<Self, Error> {
        let runtime = Handle::try_current().map_err(|_| Error::NoRuntime)?;
        let home = settings.host.as_ref().map(|host| {
            let name = Computer::new(settings.name.as_ref().unwrap_or(host));
            Address::direct(name.clone(), QueuePath::Private("queue".to_owned()))?;
            let rpc = settings.rpc.server(host, &name.host(), settings.timeout)?;
            Ok::<_, Error>(Home {
                server: Server { host: host.clone(), port: settings.port },
                name,
                rpc,
            })
        });
        let home = home.transpose()?;
        let listen_ip =
            settings.listen.map(|address| address.ip()).filter(|ip| !ip.is_unspecified());
        let own_ip = settings.advertise.or(listen_ip);

        let mut queues = Queues::new(settings.inbox_budget);
        for (name, transactional) in &settings.inboxes {
            settings.listen.ok_or(Error::NotListening)?;
            queues.open(name, *transactional)?;
        }
        let config = Config { advertise: own_ip, adopt_sequences: true, ..Config::default() };
        #[cfg(feature = "directory")]
        let locator = settings.directory.map(|directory| {
            let home = home.as_ref().map(|home| (home.server.clone(), home.name.clone()));
            crate::directory::Locator::new(directory, home)
        });
        let local = Local {
            #[cfg(feature = "directory")]
            locator: locator.clone(),
            allowed: settings.allowed,
            listen: settings.listen.map(|address| address.ip()),
            queues,
            outcomes: Outcomes::new(config.guid),
            progress: Signal::default(),
            #[cfg(feature = "store")]
            spool: None,
            events: broadcast::Sender::new(Events::CAPACITY),
        };
        let node = Node::start(config, local, runtime);
        let mut shared = Shared {
            node,
            home,
            listening: None,
            own_ip,
            timeout: settings.timeout,
            #[cfg(feature = "store")]
            offers: Arc::new(tokio::sync::Semaphore::new(crate::store::OFFERED_BYTES)),
            requests: Default::default(),
            #[cfg(feature = "directory")]
            locator,
        };
        #[cfg(feature = "store")]
        if let Some(folder) = &settings.store {
            let home = shared.home.as_ref().map(|home| (home.name.clone(), home.server.clone()));
            crate::store::start(&shared.node, folder, home, settings.timeout)?;
        }
        if let Some(address) = settings.listen {
            let bound = shared.node.listen(address);
            shared.listening =
                Some(bound.map_err(|source| Error::Listen { address, source: source.into() })?);
        }
        Ok(Self(Arc::new(shared)))
    }

    /// The full address of a queue. `orders`, `private$\orders` and `.\private$\orders` are the
    /// home server's private queue, and `.\invoices` is a public one.
    pub fn address(&self, queue: impl IntoAddress) -> Result<Address, Error> {
        Ok(queue.into_address(self.0.home.as_ref().map(|home| &home.name))?)
    }

    /// A sender to a queue, or to each queue of a list. It works while the server is down.
    pub fn sender(&self, queue: impl IntoAddress) -> Result<Sender, Error> {
        Ok(Sender::new(self.clone(), self.send_routes(queue)?))
    }

    pub(crate) fn send_routes(
        &self,
        queue: impl IntoAddress,
    ) -> Result<Vec<(Server, Address)>, Error> {
        let address = self.address(queue)?;
        let routes = address.elements().iter().map(|queue| match self.route(queue)? {
            (_, queue) if queue.is_read_only() => Err(Error::ReadOnly(queue)),
            route => Ok(route),
        });
        routes.collect()
    }

    /// Opens a server's queue to receive from, when awaited. A missing queue is an error.
    pub fn receiver(&self, queue: impl IntoAddress) -> OpenReceiver {
        OpenReceiver::new(self.clone(), self.address(queue))
    }

    /// Creates the local queue `private$\name` for express and recoverable messages, or opens it
    /// if it exists. It lasts until it is [deleted](Inbox::delete) or the client ends.
    pub fn inbox(&self, name: &str) -> Result<Inbox, Error> {
        Inbox::open(self, name, false)
    }

    /// As [`inbox`](Self::inbox), for transactional messages.
    pub fn transactional_inbox(&self, name: &str) -> Result<Inbox, Error> {
        Inbox::open(self, name, true)
    }

    /// The address that the client listens on, with the port that it was given.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.0.listening
    }

    /// The discarded messages, failed connections and reconnections from now on.
    pub fn events(&self) -> Events {
        Events(self.0.node.with(|endpoint| endpoint.host.events.subscribe()))
    }

    /// Waits, up to the client's timeout, for every sender's unsettled messages, and hands back
    /// what remains. Then it tells the senders to our inboxes what has been acknowledged, and stops.
    ///
    /// Dropping the last clone does the same in the background, and logs what remains.
    pub async fn close(self) -> Result<(), Unsettled> {
        close(self.0.node.clone(), self.0.timeout).await
    }

    pub(crate) fn own_ip(&self) -> Result<IpAddr, Error> {
        self.0.own_ip.ok_or(Error::NoOwnAddress)
    }

    pub(crate) fn announce(&self, event: Event) {
        let _unheard = self.0.node.with(|endpoint| endpoint.host.events.clone()).send(event);
    }

    pub(crate) fn home_server(&self) -> Result<Server, Error> {
        Ok(self.0.home.as_ref().ok_or(Error::NoHome)?.server.clone())
    }

    /// The home server's RPC side, and what it calls itself.
    pub(crate) fn home_rpc(&self) -> Result<(rpc::Server, &Computer), Error> {
        self.0.home.as_ref().map(|home| (home.rpc.clone(), &home.name)).ok_or(Error::NoHome)
    }

    /// As [`route`](Self::route), asking the directory where that is needed.
    pub(crate) async fn locate(&self, queue: &Address) -> Result<(Server, Address), Error> {
        #[cfg(feature = "directory")]
        if let Some(locator) = self.0.locator.as_ref().filter(|_| is_by_guid(queue)) {
            return locator.locate(queue.clone()).await;
        }
        self.route(queue)
    }

    /// As [`locate`](Self::locate), for remote calls. Only the home server gets our credentials.
    pub(crate) async fn rpc_route(&self, queue: &Address) -> Result<(rpc::Server, Address), Error> {
        let (server, queue) = self.locate(queue).await?;
        let home = self.0.home.as_ref().filter(|home| home.server == server);
        let foreign = || rpc::Server::foreign(server.host.clone(), self.0.timeout);
        Ok((home.map_or_else(foreign, |home| home.rpc.clone()), queue))
    }

    /// The server to connect to for one queue, and the queue's name as that server knows it.
    pub(crate) fn route(&self, queue: &Address) -> Result<(Server, Address), Error> {
        queue.check_supported()?;
        #[cfg(feature = "directory")]
        if self.0.locator.is_some() && is_by_guid(queue) {
            // A stand-in: the directory is asked each time that a sender dials.
            return Ok((Server { host: String::new(), port: PORT }, queue.clone()));
        }
        let home = || self.0.home.as_ref().ok_or_else(|| Error::NoServer(queue.clone()));
        let AddressKind::Direct { computer, queue: path, suffix } = queue.kind() else {
            return Ok((home()?.server.clone(), queue.clone()));
        };
        let host = computer.host();
        let is = |name: &str| host.eq_ignore_ascii_case(name);
        // Path names have the short name of a server that the URL gives in full.
        let is_short =
            |full: &str| full.parse::<IpAddr>().is_err() && full.split('.').take(1).any(is);
        match home() {
            Ok(home) if is(&home.name.host()) => Ok((home.server.clone(), queue.clone())),
            Ok(home)
                if is(&home.server.host)
                    || is(".")
                    || is_short(&home.server.host)
                    || is_short(&home.name.host()) =>
            {
                let renamed = Address::direct(home.name.clone(), path.clone())?;
                Ok((home.server.clone(), renamed.with_suffix(suffix.clone())?))
            }
            Err(no_server) if is(".") => Err(no_server),
            _ => Ok((Server { host, port: PORT }, queue.clone())),
        }
    }
}

/// Whether only a directory can tell which computer has the queue.
pub(crate) fn is_by_guid(queue: &Address) -> bool {
    use AddressKind::{Machine, Private, Public};
    matches!(queue.kind(), Public { .. } | Private { .. } | Machine { .. })
}

/// What to add to an error that may mean that the server has no such queue.
pub(crate) fn maybe_elsewhere(queue: &Address) -> &'static str {
    match is_by_guid(queue) {
        true => {
            ". Without a directory, such a name is looked for on the home server only: for a queue elsewhere, give the client a directory, or use a direct name"
        }
        false => "",
    }
}

async fn close(node: Node, timeout: Duration) -> Result<(), Unsettled> {
    // First, so that senders still hear of what its last commit stores.
    #[cfg(feature = "store")]
    if let Some(stopped) = crate::store::stop(&node) {
        let _ended = stopped.await;
    }
    let unsettled = sender::settle(&node, None, timeout, true).await;
    node.with(|endpoint| {
        endpoint.host.queues.close();
        endpoint.host.progress.raise();
    });
    node.close().await;
    unsettled
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Not left to the task below, which a runtime that is ending never runs.
        #[cfg(feature = "store")]
        drop(crate::store::stop(&self.node));
        let closing = close(self.node.clone(), self.timeout);
        self.node.runtime().spawn(async {
            if let Err(unsettled) = closing.await {
                tracing::warn!(%unsettled, "a client was dropped with unsettled messages");
            }
        });
    }
}
