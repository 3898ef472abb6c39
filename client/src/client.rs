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
use crate::{Builder, Error, Events, Inbox, Sender, Unsettled};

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
}

#[derive(Debug)]
struct Home {
    server: Server,
    /// What the server calls itself.
    name: Computer,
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
    /// A client for the server at `url`: `msmq://host[:port][?name=value&…]`. The parameters are
    /// [`Builder`]'s `name`, `listen` and `advertise`.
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
        let home = settings.host.map(|host| Home {
            name: Computer::new(settings.name.as_ref().unwrap_or(&host)),
            server: Server { host, port: settings.port },
        });
        if let Some(home) = &home {
            Address::direct(home.name.clone(), QueuePath::Private("queue".to_owned()))?;
        }
        let listen_ip =
            settings.listen.map(|address| address.ip()).filter(|ip| !ip.is_unspecified());
        let own_ip = settings.advertise.or(listen_ip);

        let mut queues = Queues::new(settings.inbox_budget);
        for (name, transactional) in &settings.inboxes {
            settings.listen.ok_or(Error::NotListening)?;
            queues.open(name, *transactional)?;
        }
        let config = Config { advertise: own_ip, adopt_sequences: true, ..Config::default() };
        let local = Local {
            allowed: settings.allowed,
            queues,
            outcomes: Outcomes::new(config.guid),
            progress: Signal::default(),
            events: broadcast::Sender::new(Events::CAPACITY),
        };
        let node = Node::start(config, local, runtime);
        let mut shared = Shared { node, home, listening: None, own_ip, timeout: settings.timeout };
        if let Some(address) = settings.listen {
            let bound = shared.node.listen(address);
            shared.listening = Some(bound.map_err(|source| Error::Listen { address, source })?);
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
        let address = self.address(queue)?;
        let routes = address.elements().iter().map(|queue| match self.route(queue)? {
            (_, queue) if queue.is_read_only() => Err(Error::ReadOnly(queue)),
            route => Ok(route),
        });
        Ok(Sender::new(self.clone(), routes.collect::<Result<_, _>>()?))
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

    /// The discarded messages and failed connections from now on.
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

    /// The server to connect to for one queue, and the queue's name as that server knows it.
    pub(crate) fn route(&self, queue: &Address) -> Result<(Server, Address), Error> {
        queue.check_supported()?;
        let home = || self.0.home.as_ref().ok_or_else(|| Error::NoServer(queue.clone()));
        let AddressKind::Direct { computer, queue: path, suffix } = queue.kind() else {
            return Ok((home()?.server.clone(), queue.clone()));
        };
        let host = computer.host();
        let is = |name: &str| host.eq_ignore_ascii_case(name);
        match home() {
            Ok(home) if is(&home.name.host()) => Ok((home.server.clone(), queue.clone())),
            Ok(home) if is(&home.server.host) || is(".") => {
                let renamed = Address::direct(home.name.clone(), path.clone())?;
                Ok((home.server.clone(), renamed.with_suffix(suffix.clone())?))
            }
            Err(no_server) if is(".") => Err(no_server),
            _ => Ok((Server { host, port: PORT }, queue.clone())),
        }
    }
}

async fn close(node: Node, timeout: Duration) -> Result<(), Unsettled> {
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
        let closing = close(self.node.clone(), self.timeout);
        self.node.runtime().spawn(async {
            if let Err(unsettled) = closing.await {
                tracing::warn!(%unsettled, "a client was dropped with unsettled messages");
            }
        });
    }
}
