//! Configures a mock server and starts it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use msmq_proto::mqqb::{AckTiming, Config};
use msmq_transport::mqqb::Node;
use tokio::sync::oneshot;

use crate::binary::{Behaviour, Binary};
use crate::engine::Engine;
use crate::manager::Manager;
use crate::outgoing::Outgoing;
use crate::reading::Readings;
use crate::remote::{self, Account, Remote, Settings};
use crate::{Error, MockServer, Queue, Reading};
use msmq_proto::rpc::Credentials;

/// How often lifetimes and holds are looked at when nothing else happens.
const TICK: Duration = Duration::from_millis(100);

/// The settings of a [`MockServer`]. The defaults are stock Windows', but for prompt acknowledgments.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    bind: IpAddr,
    port: u16,
    name: String,
    queues: Vec<Queue>,
    routes: Vec<(String, SocketAddr)>,
    quota: Option<usize>,
    config: Config,
    behaviour: Behaviour,
    rpc: Settings,
    readings: Readings,
    hold_time: Duration,
    wait_limit: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            name: "localhost".to_owned(),
            queues: Vec::new(),
            routes: Vec::new(),
            quota: None,
            config: Config::default(),
            behaviour: Behaviour::default(),
            rpc: Settings::default(),
            readings: Readings::default(),
            hold_time: Duration::from_secs(300),
            wait_limit: Duration::from_secs(30),
        }
    }
}

impl Builder {
    /// Creates a queue at the start.
    pub fn queue(mut self, queue: impl Into<Queue>) -> Self {
        self.queues.push(queue.into());
        self
    }

    /// Creates a transactional queue at the start.
    pub fn transactional_queue(self, name: &str) -> Self {
        self.queue(Queue::new(name).transactional())
    }

    /// Listens on this address, in place of 127.0.0.1.
    pub fn bind(self, bind: IpAddr) -> Self {
        Self { bind, ..self }
    }

    /// The port of the binary protocol, in place of a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// The port of remote read and management, in place of a free one.
    pub fn rpc_port(mut self, port: u16) -> Self {
        self.rpc.ports.rpc = port;
        self
    }

    /// The port of the endpoint mapper, in place of a free one.
    pub fn epm_port(mut self, port: u16) -> Self {
        self.rpc.ports.mapper = port;
        self
    }

    /// Adds an administrator's account: `DOMAIN\user`, `user@domain` or `user`. The first account
    /// goes into [`MockServer::url`]; with none, one is made up.
    pub fn user(self, name: &str, password: &str) -> Self {
        self.account(name, password, true)
    }

    /// Adds an account that is no administrator, and so may not list queues.
    pub fn limited_user(self, name: &str, password: &str) -> Self {
        self.account(name, password, false)
    }

    fn account(mut self, name: &str, password: &str, administrator: bool) -> Self {
        self.rpc
            .accounts
            .push(Account { credentials: Credentials::new(name, password), administrator });
        self
    }

    /// Takes anonymous, unsealed calls, which stock Windows refuses.
    pub fn allow_anonymous(mut self) -> Self {
        self.rpc.allow_anonymous = true;
        self
    }

    /// How long a receiver may hold a message before it is taken back, in place of five minutes.
    pub fn hold_time(self, hold_time: Duration) -> Self {
        Self { hold_time, ..self }
    }

    /// Plays another reading of the specifications.
    pub fn reading(mut self, reading: Reading) -> Self {
        self.readings.add(reading);
        self
    }

    /// What the server calls itself, in place of `localhost`. It answers to this name and to its
    /// own address, and discards messages to any other.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Lets the mock dial `to` for messages to `computer`, a name or an IP address.
    pub fn route(mut self, computer: impl Into<String>, to: SocketAddr) -> Self {
        self.routes.push((computer.into(), to));
        self
    }

    /// Closes the connection of any message that would bring all queues above `bytes`.
    pub fn quota(self, bytes: usize) -> Self {
        Self { quota: Some(bytes), ..self }
    }

    /// Acknowledges promptly, or as late as the specification allows.
    pub fn ack_timing(mut self, timing: AckTiming) -> Self {
        self.config.timing = timing;
        self
    }

    /// How many messages a sender may have unacknowledged, in place of 64.
    pub fn window(mut self, messages: u16) -> Self {
        self.config.window = messages.max(1);
        self
    }

    /// Sees every client at `address`, as behind NAT. An acknowledgment to a client's own address
    /// is then stranded, unless there is a route.
    pub fn clients_behind_nat(mut self, address: IpAddr) -> Self {
        self.behaviour.nat = Some(address);
        self
    }

    /// Never sends an acknowledgment message on the client's connection, but dials a route.
    pub fn dial_back(mut self) -> Self {
        self.behaviour.dial_back = true;
        self
    }

    /// Tells senders of a missing queue or a missing right, as Windows does only with
    /// `PermitInsecureNacks`.
    pub fn insecure_nacks(mut self) -> Self {
        self.behaviour.insecure_nacks = true;
        self
    }

    /// Plays the quietest reading of the specification: a discarded message is never reported
    /// stored, and no FinalAck tells of a missing queue or right.
    pub fn silent_discards(mut self) -> Self {
        (self.behaviour.silent_final_acks, self.config.report_discards) = (true, false);
        self
    }

    /// How long the `wait_…` calls wait before they fail, in place of 30 seconds.
    pub fn wait_limit(self, wait_limit: Duration) -> Self {
        Self { wait_limit, ..self }
    }

    /// Starts the server, on a thread of its own.
    pub async fn start(mut self) -> Result<MockServer, Error> {
        if self.rpc.accounts.is_empty() {
            self = self.user("tester", &uuid::Uuid::new_v4().simple().to_string());
        }
        let ip = if self.bind.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { self.bind };
        let config = Config { guid: uuid::Uuid::new_v4(), ..self.config };
        let mut manager = Manager {
            name: self.name,
            engine: Engine::new(config.guid, self.quota),
            binary: Binary {
                behaviour: self.behaviour,
                own_ip: ip,
                discards: Default::default(),
                ack_destinations: Default::default(),
            },
            outgoing: Outgoing::default(),
            remote: Remote::new(self.readings, self.hold_time),
            changes: Default::default(),
            watched: false,
        };
        manager.address("queue")?;
        self.queues.into_iter().try_for_each(|queue| manager.create(queue))?;
        self.routes.iter().for_each(|(computer, to)| manager.outgoing.add_route(computer, *to));

        // Its own runtime serves whatever executor the test has, and ends every task when it ends.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::Start)?;
        let handle = runtime.handle().clone();
        let ((stop, stop_wanted), (has_stopped, stopped)) =
            (oneshot::channel(), oneshot::channel());
        std::thread::Builder::new()
            .name("msmq-mock-server".to_owned())
            .spawn(move || {
                let _dropped: Result<(), _> = runtime.block_on(stop_wanted);
                drop(runtime);
                has_stopped.send(())
            })
            .map_err(Error::Start)?;

        let node = Node::start(config, manager, handle.clone());
        let address = SocketAddr::new(self.bind, self.port);
        let port = node.listen(address).map_err(|source| Error::Listen { address, source })?.port();
        let user = self.rpc.accounts[0].credentials.clone();
        let ports = remote::listen(&node, self.bind, self.rpc)?;
        handle.spawn(tick(node.clone()));
        Ok(MockServer { node, ip, port, ports, user, wait_limit: self.wait_limit, stop, stopped })
    }
}

async fn tick(node: Node<Manager>) {
    loop {
        tokio::time::sleep(TICK).await;
        node.with(|endpoint| {
            endpoint.host.end_holds(std::time::Instant::now());
            endpoint.host.expire(node.clock());
        });
    }
}
