//! Configures a mock server and starts it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use msmq_proto::mqqb::{AckTiming, Config};
use msmq_proto::rpc::Credentials;

use crate::binary::Behaviour;
use crate::reading::Readings;
use crate::remote::{Account, Settings};
use crate::{Fault, Message, Queue, Reading};

/// The settings of a [`MockServer`](crate::MockServer). The defaults are stock Windows', but for prompt acknowledgments.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    pub(crate) bind: IpAddr,
    pub(crate) port: u16,
    pub(crate) rpc_port: u16,
    pub(crate) epm_port: u16,
    pub(crate) name: String,
    pub(crate) queues: Vec<Queue>,
    pub(crate) routes: Vec<(String, SocketAddr)>,
    pub(crate) messages: Vec<(String, Message)>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) quota: usize,
    pub(crate) config: Config,
    pub(crate) behaviour: Behaviour,
    pub(crate) rpc: Settings,
    pub(crate) readings: Readings,
    pub(crate) hold_time: Duration,
    pub(crate) wait_limit: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            rpc_port: 0,
            epm_port: 0,
            name: "localhost".to_owned(),
            queues: Vec::new(),
            routes: Vec::new(),
            messages: Vec::new(),
            faults: Vec::new(),
            quota: 2 << 30,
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
        self.rpc_port = port;
        self
    }

    /// The port of the endpoint mapper, in place of a free one.
    pub fn epm_port(mut self, port: u16) -> Self {
        self.epm_port = port;
        self
    }

    /// Adds an administrator's account: `DOMAIN\user`, `user@domain` or `user`. The first account
    /// goes into [`url`](crate::MockServer::url); with none, one is made up.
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

    /// Closes the connection of any message that would bring all queues above `bytes`, in place of
    /// 2 GiB. Its sender keeps it, and tries again.
    pub fn quota(self, bytes: usize) -> Self {
        Self { quota: bytes, ..self }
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

    /// Plays a fault from the start.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Puts a message in a queue at the start, before any client can connect.
    pub fn message(mut self, queue: &str, message: impl Into<Message>) -> Self {
        self.messages.push((queue.to_owned(), message.into()));
        self
    }
}
