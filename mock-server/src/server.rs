//! The running mock, as a test sees it.

mod control;
mod wait;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::mqqb::{Discard, Endpoint};
use msmq_proto::rpc::Credentials;
use msmq_proto::{Address, Class, Computer, Message, MessageId, Mode, ReceivedMessage};
use msmq_transport::mqqb::Node;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::oneshot;

use crate::engine::{Contents, Stored};
use crate::faults::{Network, Port};
use crate::manager::Manager;
use crate::{Builder, Discarded, Error, Protocol, Queue, Refusal, outgoing};

/// A queue manager on free ports. Dropping it ends it.
#[derive(Debug)]
pub struct MockServer {
    pub(crate) node: Node<Manager>,
    pub(crate) ip: IpAddr,
    pub(crate) network: Arc<Network>,
    /// The window when no fault has shrunk it.
    pub(crate) window: u16,
    pub(crate) ports: Ports,
    pub(crate) user: Credentials,
    pub(crate) wait_limit: Duration,
    pub(crate) stop: oneshot::Sender<()>,
    pub(crate) stopped: oneshot::Receiver<()>,
}

#[derive(Debug)]
pub(crate) struct Ports {
    pub(crate) binary: Arc<Port>,
    pub(crate) rpc: Arc<Port>,
    pub(crate) mapper: Arc<Port>,
}

impl Ports {
    fn each(&self) -> impl Iterator<Item = (Protocol, &Arc<Port>)> {
        [
            (Protocol::Binary, &self.binary),
            (Protocol::Rpc, &self.rpc),
            (Protocol::Rpc, &self.mapper),
        ]
        .into_iter()
    }
}

impl MockServer {
    /// Starts a server with no queues.
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Settings for a server.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Ends the server for good, as dropping it does, and waits until its ports are free.
    pub async fn shut_down(self) {
        drop((self.stop, self.ports));
        let _ended = self.stopped.await;
    }

    /// What to configure a client with: the ports, and the first account with its password.
    pub fn url(&self) -> String {
        let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let name = self.user.name().to_string();
        let user = name.split('\\').map(escaped).collect::<Vec<_>>().join(";");
        let (password, host) =
            (escaped(self.user.expose_password()), SocketAddr::new(self.ip, self.port()));
        let (rpc, mapper) = (self.rpc_port(), self.epm_port());
        format!("msmq://{user}:{password}@{host}?rpc_port={rpc}&epm_port={mapper}")
    }

    /// The port of remote read and management.
    pub fn rpc_port(&self) -> u16 {
        self.ports.rpc.address.port()
    }

    /// The port of the endpoint mapper.
    pub fn epm_port(&self) -> u16 {
        self.ports.mapper.address.port()
    }

    /// The port of the binary protocol.
    pub fn port(&self) -> u16 {
        self.ports.binary.address.port()
    }

    /// A queue's direct name, by the server's IP address.
    pub fn address(&self, queue: &str) -> Result<Address, Error> {
        Ok(Address::parse_on(queue, &Computer::Tcp(self.ip))?)
    }

    /// A queue's `PUBLIC=` or `PRIVATE=` format name.
    pub fn format_name(&self, queue: &str) -> Result<Address, Error> {
        self.with(|endpoint| {
            let id = endpoint.host.queue(queue)?;
            endpoint
                .host
                .engine
                .format_name(id)
                .ok_or_else(|| Error::NotAnOrdinaryQueue(queue.to_owned()))
        })
    }

    /// Creates a queue.
    pub fn create_queue(&self, queue: impl Into<Queue>) -> Result<(), Error> {
        self.with(|endpoint| endpoint.host.create(queue.into()))
    }

    /// Deletes a queue, with its messages, journal and subqueues.
    pub fn delete_queue(&self, queue: &str) -> Result<(), Error> {
        self.with(|endpoint| {
            endpoint.host.ordinary_path(queue)?;
            endpoint.host.queue(queue).map(|id| endpoint.host.engine.delete(id))
        })
    }

    /// Removes a queue's messages, and returns how many there were.
    pub fn purge(&self, queue: &str) -> Result<usize, Error> {
        self.with(|endpoint| {
            let id = endpoint.host.queue(queue)?;
            Ok(endpoint.host.engine.clear(id, Class::NACK_Q_PURGED))
        })
    }

    /// Sends a message to a local queue, as an application on the server would.
    pub fn put(&self, queue: &str, message: impl Into<Message>) -> Result<MessageId, Error> {
        self.put_as(queue, &message.into(), false)
    }

    /// Puts a message in a queue as if it had come over HTTP, so that remote read returns its body
    /// inside the request that carried it.
    pub fn put_over_http(
        &self,
        queue: &str,
        message: impl Into<Message>,
    ) -> Result<MessageId, Error> {
        self.put_as(queue, &message.into(), true)
    }

    fn put_as(&self, queue: &str, message: &Message, over_http: bool) -> Result<MessageId, Error> {
        let (to, now) = (self.address(queue)?, self.node.clock().now());
        self.with(|endpoint| {
            let (queue, id) = (endpoint.host.queue(queue)?, endpoint.new_id());
            let transactional =
                endpoint.host.engine.get(queue).is_some_and(|c| c.settings.transactional);
            match (transactional, message.mode == Mode::Transactional) {
                (true, false) => return Err(Error::Refused(Discard::NotTransactionalMessage)),
                (false, true) => return Err(Error::Refused(Discard::NotTransactionalQueue)),
                _ => {}
            }
            let message = ReceivedMessage::sent_locally(message, &to, id, now.unix)?;
            let mut stored = Stored::new(message.clone(), None);
            stored.over_http = over_http;
            endpoint
                .host
                .engine
                .push(queue, stored.clone())
                .map_err(|(_, why)| Error::Refused(why))?;
            endpoint.host.duplicate(queue, &stored);
            endpoint.acknowledge(&message, self.ip, Class::ACK_REACH_QUEUE, now);
            Ok(id)
        })
    }

    /// Receives a queue's first message, as an application on the server would.
    pub fn take(&self, queue: &str) -> Result<Option<ReceivedMessage>, Error> {
        self.with(|endpoint| {
            let (queue, engine) = (endpoint.host.queue(queue)?, &mut endpoint.host.engine);
            let first =
                engine.get(queue).and_then(|contents| contents.ready.keys().next().copied());
            Ok(first.and_then(|place| engine.remove(queue, place, Class::ACK_RECEIVE)))
        })
    }

    /// A queue's messages, in order, held ones included. They stay.
    pub fn messages(&self, queue: &str) -> Result<Vec<ReceivedMessage>, Error> {
        self.with(|endpoint| look(endpoint, queue, Contents::messages))
    }

    /// How many messages a queue has.
    pub fn count(&self, queue: &str) -> Result<usize, Error> {
        self.with(|endpoint| look(endpoint, queue, Contents::len))
    }

    /// How many of a queue's messages receivers hold.
    pub fn held_count(&self, queue: &str) -> Result<usize, Error> {
        self.with(|endpoint| look(endpoint, queue, |contents| contents.held.len()))
    }

    /// The newest 10,000 log-ons and calls that were refused, oldest first.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.with(|endpoint| endpoint.host.remote.refusals.iter().cloned().collect())
    }

    /// The newest 10,000 messages that were read and put in no queue, oldest first.
    pub fn discards(&self) -> Vec<Discarded> {
        self.with(|endpoint| endpoint.host.binary.discards.iter().cloned().collect())
    }

    /// The newest 10,000 acknowledgments that had no way back to their sender.
    pub fn stranded_acks(&self) -> Vec<ReceivedMessage> {
        self.with(|endpoint| endpoint.host.outgoing.stranded.iter().cloned().collect())
    }

    /// Lets the mock dial `to` for messages to `computer`, a name or an IP address.
    pub fn route(&self, computer: &str, to: SocketAddr) {
        self.with(|endpoint| endpoint.host.outgoing.add_route(computer, to));
    }

    /// Sends a message to another computer through an outgoing queue, as an application on the
    /// server would. The queue keeps it, and resends it, until the other side has stored it.
    pub async fn forward(
        &self,
        to: &Address,
        message: impl Into<Message>,
    ) -> Result<MessageId, Error> {
        let message = message.into();
        let send = |endpoint: &mut _| outgoing::send(endpoint, to, &message, self.node.clock());
        self.wait(|| "room in the outgoing queue".to_owned(), None, send).await
    }

    /// How many messages the outgoing queues hold.
    pub fn outgoing_count(&self) -> usize {
        self.with(|endpoint| outgoing_count(endpoint))
    }

    fn with<R>(&self, act: impl FnOnce(&mut Endpoint<Manager>) -> R) -> R {
        self.node.with(|endpoint| {
            endpoint.host.expire(self.node.clock());
            act(endpoint)
        })
    }
}

fn look<T>(
    endpoint: &mut Endpoint<Manager>,
    queue: &str,
    at: impl Fn(&Contents) -> T,
) -> Result<T, Error> {
    let id = endpoint.host.queue(queue)?;
    endpoint.host.engine.get(id).map(at).ok_or_else(|| Error::NoSuchQueue(queue.to_owned()))
}

fn outgoing_count(endpoint: &Endpoint<Manager>) -> usize {
    endpoint.lanes().map(|lane| endpoint.backlog(lane).messages).sum()
}
