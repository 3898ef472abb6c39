//! The running mock, as a test sees it.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use msmq_proto::mqqb::{Discard, Endpoint};
use msmq_proto::{Address, Class, Computer, Message, MessageId, Mode, ReceivedMessage};
use msmq_transport::mqqb::Node;
use tokio::sync::oneshot;

use crate::engine::{Contents, Stored};
use crate::manager::Manager;
use crate::remote::Ports;
use crate::{Builder, Discarded, Error, Queue, Refusal, outgoing};
use msmq_proto::rpc::Credentials;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// A queue manager on free ports. Dropping it stops it.
#[derive(Debug)]
pub struct MockServer {
    pub(crate) node: Node<Manager>,
    pub(crate) ip: IpAddr,
    pub(crate) port: u16,
    pub(crate) ports: Ports,
    pub(crate) user: Credentials,
    pub(crate) wait_limit: Duration,
    pub(crate) stop: oneshot::Sender<()>,
    pub(crate) stopped: oneshot::Receiver<()>,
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

    /// Stops the server, and waits until its ports are free.
    pub async fn stop(self) {
        drop(self.stop);
        let _ended = self.stopped.await;
    }

    /// What to configure a client with: the ports, and the first account with its password.
    pub fn url(&self) -> String {
        let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let name = self.user.name().to_string();
        let user = name.split('\\').map(escaped).collect::<Vec<_>>().join(";");
        let (password, host) =
            (escaped(self.user.expose_password()), SocketAddr::new(self.ip, self.port));
        let Ports { rpc, mapper } = self.ports;
        format!("msmq://{user}:{password}@{host}?rpc_port={rpc}&epm_port={mapper}")
    }

    /// The port of remote read and management.
    pub fn rpc_port(&self) -> u16 {
        self.ports.rpc
    }

    /// The port of the endpoint mapper.
    pub fn epm_port(&self) -> u16 {
        self.ports.mapper
    }

    /// The port of the binary protocol.
    pub fn port(&self) -> u16 {
        self.port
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
            endpoint.host.engine.push(queue, stored).map_err(|(_, why)| Error::Refused(why))?;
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

    /// Waits until a queue has at least `count` messages, and returns them all.
    pub async fn wait_for(&self, queue: &str, count: usize) -> Result<Vec<ReceivedMessage>, Error> {
        let enough = |contents: &Contents| (contents.len() >= count).then(|| contents.messages());
        let wanted = || format!("{count} messages in `{queue}`");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, enough)).await
    }

    /// Waits until a queue is empty.
    pub async fn wait_until_empty(&self, queue: &str) -> Result<(), Error> {
        let empty = |contents: &Contents| (contents.len() == 0).then_some(());
        let wanted = || format!("`{queue}` to be empty");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, empty)).await
    }

    /// Waits until receivers hold exactly `count` of a queue's messages.
    pub async fn wait_for_held(&self, queue: &str, count: usize) -> Result<(), Error> {
        let exact = |contents: &Contents| (contents.held.len() == count).then_some(());
        let wanted = || format!("{count} held messages in `{queue}`");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, exact)).await
    }

    /// Waits until exactly `count` calls are waiting for a message of a queue.
    pub async fn wait_for_receivers(&self, queue: &str, count: usize) -> Result<(), Error> {
        let exact = |endpoint: &mut Endpoint<Manager>| {
            let id = endpoint.host.queue(queue)?;
            Ok((endpoint.host.remote.waiting(id) == count).then_some(()))
        };
        self.wait(|| format!("{count} calls waiting on `{queue}`"), Some(queue), exact).await
    }

    /// Waits until at least `count` messages have been discarded, and returns the record.
    pub async fn wait_for_discards(&self, count: usize) -> Result<Vec<Discarded>, Error> {
        let enough =
            |e: &mut Endpoint<Manager>| Ok((e.host.binary.discards.total >= count).then_some(()));
        self.wait(|| format!("{count} discards"), None, enough).await?;
        Ok(self.discards())
    }

    /// Waits until the other side has stored everything that was forwarded.
    pub async fn wait_until_forwarded(&self) -> Result<(), Error> {
        let empty = |endpoint: &mut _| Ok((outgoing_count(endpoint) == 0).then_some(()));
        self.wait(|| "the outgoing queues to be empty".to_owned(), None, empty).await
    }

    fn with<R>(&self, act: impl FnOnce(&mut Endpoint<Manager>) -> R) -> R {
        self.node.with(|endpoint| {
            endpoint.host.expire(self.node.clock());
            act(endpoint)
        })
    }

    /// Tries `check` after every change, until it gives a value or the wait limit is reached.
    async fn wait<T>(
        &self,
        wanted: impl FnOnce() -> String,
        queue: Option<&str>,
        mut check: impl FnMut(&mut Endpoint<Manager>) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        if let Some(found) = self.with(&mut check)? {
            return Ok(found);
        }
        let changes = self.with(|endpoint| endpoint.host.changes.clone());
        // The timer is the server's, so that the caller needs no particular executor.
        let mut limit = std::pin::pin!({
            let _runtime = self.node.runtime().enter();
            tokio::time::sleep(self.wait_limit)
        });
        loop {
            let changed = changes.notified();
            let found = self.with(|endpoint| {
                endpoint.host.watched = true;
                check(endpoint)
            });
            if let Some(found) = found? {
                return Ok(found);
            }
            tokio::select! {
                () = changed => {}
                () = &mut limit => break,
            }
        }
        Err(Error::Timeout {
            waited: self.wait_limit,
            wanted: wanted(),
            seen: self.describe(queue),
        })
    }

    /// What a failed wait shows.
    fn describe(&self, queue: Option<&str>) -> String {
        fn list(text: &mut String, title: &str, lines: Vec<String>) {
            const SHOWN: usize = 10;
            let _infallible = write!(text, "\n{title}: {}", lines.len());
            lines.iter().take(SHOWN).for_each(|line| text.extend(["\n  ", line]));
        }
        let debug =
            |messages: Vec<ReceivedMessage>| messages.iter().map(|m| format!("{m:?}")).collect();
        let mut text = String::new();
        if let Some(messages) = queue.and_then(|queue| self.messages(queue).ok()) {
            list(&mut text, "in the queue", debug(messages));
        }
        list(&mut text, "discarded", self.discards().iter().map(Discarded::to_string).collect());
        list(&mut text, "acknowledgments with no way back", debug(self.stranded_acks()));
        list(
            &mut text,
            "refused calls",
            self.refusals().iter().map(|r| format!("{r:?}")).collect(),
        );
        text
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
