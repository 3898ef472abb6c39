//! A client's settings, from a URL or one by one.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use msmq_proto::Computer;
use msmq_proto::mqqb::PORT;

use crate::server_url::ServerUrl;
use crate::{Authentication, Client, Error, rpc};

/// The settings of a [`Client`]. It parses from a URL.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    pub(crate) host: Option<String>,
    pub(crate) port: u16,
    pub(crate) name: Option<String>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) advertise: Option<IpAddr>,
    pub(crate) allowed: Vec<IpNet>,
    pub(crate) inboxes: Vec<(String, bool)>,
    pub(crate) inbox_budget: usize,
    pub(crate) timeout: Duration,
    #[cfg(feature = "store")]
    pub(crate) store: Option<std::path::PathBuf>,
    pub(crate) rpc: rpc::Settings,
    #[cfg(feature = "directory")]
    pub(crate) directory: Option<crate::Directory>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            host: None,
            port: PORT,
            name: None,
            listen: None,
            advertise: None,
            allowed: Vec::new(),
            inboxes: Vec::new(),
            inbox_budget: 32 * 1024 * 1024,
            timeout: Duration::from_secs(30),
            #[cfg(feature = "store")]
            store: None,
            rpc: rpc::Settings::default(),
            #[cfg(feature = "directory")]
            directory: None,
        }
    }
}

impl Builder {
    /// The home server's name or IP address. Queues named without a computer are its own.
    pub fn server(self, host: impl Into<String>) -> Self {
        Self { host: Some(Computer::new(&host.into()).host()), ..self }
    }

    /// The home server's port for the binary protocol, in place of 1801.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// What the home server calls itself, if it is reached by an alias or through NAT. Windows
    /// silently drops messages to any name or address but its own.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Accepts connections here, for inboxes and for acknowledgments from a server that dials back.
    /// Windows dials only port 1801.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: Some(address), ..self }
    }

    /// Our address as the server sees it, behind NAT or in a container.
    pub fn advertise(self, address: IpAddr) -> Self {
        Self { advertise: Some(address), ..self }
    }

    /// Accepts connections only from this address or network, and from others given the same way.
    /// Without it, anyone who can reach the listening address may send.
    pub fn allow(mut self, peers: impl Into<IpNet>) -> Self {
        self.allowed.push(peers.into());
        self
    }

    /// Creates an inbox before listening starts, so that no sender can find it missing.
    /// [`Client::inbox`] opens it.
    pub fn inbox(mut self, name: impl Into<String>) -> Self {
        self.inboxes.push((name.into(), false));
        self
    }

    /// As [`inbox`](Self::inbox), for transactional messages.
    pub fn transactional_inbox(mut self, name: impl Into<String>) -> Self {
        self.inboxes.push((name.into(), true));
        self
    }

    /// How many bytes of unacknowledged messages an inbox holds before it slows its senders, in
    /// place of 32 MiB. A message counts as at least 4 KiB, and at twice the budget reading stops.
    pub fn inbox_budget(self, bytes: usize) -> Self {
        Self { inbox_budget: bytes.max(1), ..self }
    }

    /// How long a send, a close or a remote call waits, in place of 30 seconds. A remote call's
    /// time counts from when those ahead of it on its connection are answered.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes the client, inside a Tokio runtime. It connects only when there is something to do.
    pub fn build(self) -> Result<Client, Error> {
        Client::start(self)
    }

    fn parameter(self, key: &str, value: &str) -> Result<Self, Error> {
        let wrong = |wanted: &str| Error::Url(format!("the parameter `{key}` takes {wanted}"));
        let ip = || match Computer::new(value) {
            Computer::Tcp(ip) => Some(ip),
            Computer::Os(_) => None,
        };
        Ok(match key {
            "name" => self.name(value),
            "advertise" => self.advertise(ip().ok_or_else(|| wrong("an IP address"))?),
            "listen" => {
                let address = value.parse().ok().or_else(|| Some(SocketAddr::new(ip()?, PORT)));
                self.listen(address.ok_or_else(|| wrong("an IP address and a port"))?)
            }
            "rpc_port" => self.rpc_port(value.parse().map_err(|_| wrong("a port number"))?),
            "epm_port" => self.epm_port(value.parse().map_err(|_| wrong("a port number"))?),
            "auth" => self.authentication(match value.to_ascii_lowercase().as_str() {
                "none" => Authentication::None,
                "ntlm" => Authentication::Ntlm,
                "kerberos" => Authentication::Kerberos,
                _ => return Err(wrong("none, ntlm or kerberos")),
            }),
            "workgroup" => self.workgroup(value.parse().map_err(|_| wrong("true or false"))?),
            "keytab" => self.keytab(value),
            "spn" => self.service_name(value),
            "realm" => self.realm(value),
            "kdc" => self.kdc(value),
            _ => {
                let known = "rpc_port, epm_port, auth, name, listen, advertise, workgroup, keytab, spn, realm and kdc";
                return Err(Error::Url(format!("the parameter {key:?} is not one of {known}")));
            }
        })
    }
}

impl FromStr for Builder {
    type Err = Error;

    /// Errors never quote the URL, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Error> {
        let url = ServerUrl::parse(text, &["msmq"]).map_err(Error::Url)?;
        let builder = Self::default().server(url.host).port(url.port.unwrap_or(PORT));
        let builder = builder.user(url.user).password(url.password);
        url.parameters
            .iter()
            .try_fold(builder, |builder, (key, value)| builder.parameter(key, value))
    }
}
