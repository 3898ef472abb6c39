//! The queue manager: the engine and its adapters, under the one lock of the endpoint.

use std::net::IpAddr;
use std::sync::Arc;

use msmq_proto::mqqb::Endpoint;
use msmq_proto::{Address, AddressKind, Computer, QueuePath};
use msmq_transport::mqqb::{Clock, Program, Socket};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::binary::Binary;
use crate::engine::{Engine, QueueId};
use crate::faults::{MessageFaults, Network};
use crate::outgoing::{self, Outgoing};
use crate::remote::Remote;
use crate::{Error, Protocol, Queue};

#[derive(Debug)]
pub(crate) struct Manager {
    /// What the server calls itself.
    pub(crate) name: String,
    pub(crate) engine: Engine,
    pub(crate) binary: Binary,
    pub(crate) outgoing: Outgoing,
    pub(crate) remote: Remote,
    pub(crate) faults: MessageFaults,
    pub(crate) network: Arc<Network>,
    /// How many express messages the queues have lost in stops.
    pub(crate) lost: usize,
    /// Wakes the tests that wait, if `watched`.
    pub(crate) changes: Arc<Notify>,
    pub(crate) watched: bool,
}

impl Manager {
    /// Whether a direct name means this server, to a peer that reached it at `local`. An alias
    /// does not, unless Windows has been told to ignore names (Microsoft KB 306785).
    pub(crate) fn is_here(&self, address: &Address, local: IpAddr) -> bool {
        match address.kind() {
            AddressKind::Direct { computer: Computer::Os(name), .. } => {
                name.eq_ignore_ascii_case(&self.name)
            }
            AddressKind::Direct { computer: Computer::Tcp(ip), .. } => *ip == local,
            AddressKind::Private { machine, .. } | AddressKind::Machine { machine, .. } => {
                *machine == self.engine.guid
            }
            _ => true,
        }
    }

    /// Removes the messages whose time is over, so that no call sees one.
    #[inline]
    pub(crate) fn expire(&mut self, clock: &Clock) {
        if self.engine.may_expire() {
            self.engine.expire(clock.now().unix);
        }
    }

    /// Does what the time calls for, skipped time included.
    pub(crate) fn catch_up(&mut self, clock: &Clock) {
        self.engine.aged = clock.leapt().as_secs() as u32;
        self.run_timers(clock.leapt());
        self.expire(clock);
    }

    /// Loses what a queue manager keeps only in memory (MS-MQQB 1.3.2.1.1).
    pub(crate) fn lose_memory(&mut self) {
        self.close_all();
        self.lost += self.engine.lose_express();
        self.outgoing.lose_express();
        self.faults.lose_express();
    }

    /// Reads a queue's name as a client of this server would.
    pub(crate) fn address(&self, name: &str) -> Result<Address, Error> {
        Ok(Address::parse_on(name, &Computer::new(&self.name))?)
    }

    pub(crate) fn queue(&mut self, name: &str) -> Result<QueueId, Error> {
        let address = self.address(name)?;
        self.engine.find(&address).ok_or_else(|| Error::NoSuchQueue(name.to_owned()))
    }

    pub(crate) fn ordinary_path(&self, name: &str) -> Result<QueuePath, Error> {
        let address = self.address(name)?;
        match address.kind() {
            AddressKind::Direct { queue, .. } if !address.is_read_only() => Ok(queue.clone()),
            _ => Err(Error::NotAnOrdinaryQueue(name.to_owned())),
        }
    }

    pub(crate) fn create(&mut self, queue: Queue) -> Result<(), Error> {
        let (path, name) = (self.ordinary_path(&queue.name)?, queue.name.clone());
        self.engine.create(path, queue).map(drop).ok_or(Error::QueueExists(name))
    }
}

impl Program for Manager {
    fn socket(&mut self, stream: TcpStream) -> impl Socket + use<> {
        self.network.wire(Protocol::Binary, stream)
    }

    #[inline]
    fn follow_up(endpoint: &mut Endpoint<Self>, clock: &Clock) {
        while let Some((stored, class)) = endpoint.host.engine.departures.pop_front() {
            let peer = stored.peer.unwrap_or(endpoint.host.binary.own_ip);
            endpoint.acknowledge(&stored.message, peer, class, clock.now());
        }
        MessageFaults::send_repeats(endpoint, clock);
        outgoing::dispatch(endpoint, clock);
        let manager = &mut endpoint.host;
        if manager.engine.changed {
            manager.serve_waiters();
            manager.engine.changed = false;
            if std::mem::take(&mut manager.watched) {
                manager.changes.notify_waiters();
            }
        }
    }
}
