//! Starts a mock server.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::mqqb::Config;
use msmq_transport::mqqb::Node;
use tokio::sync::oneshot;

use crate::binary::Binary;
use crate::engine::Engine;
use crate::faults::{Network, Port};
use crate::manager::Manager;
use crate::outgoing::Outgoing;
use crate::remote::{self, Remote};
use crate::server::Ports;
use crate::{Builder, Error, MockServer};

/// How often lifetimes and holds are looked at when nothing else happens.
const TICK: Duration = Duration::from_millis(100);

impl Builder {
    /// Starts the server, on a thread of its own.
    pub async fn start(mut self) -> Result<MockServer, Error> {
        if self.rpc.accounts.is_empty() {
            self = self.user("tester", &uuid::Uuid::new_v4().simple().to_string());
        }
        let ip = if self.bind.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { self.bind };
        let config = Config { guid: uuid::Uuid::new_v4(), ..self.config };
        let network = Arc::new(Network::default());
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
            faults: Default::default(),
            network: Arc::clone(&network),
            lost: 0,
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

        let ports = {
            let _runtime = handle.enter();
            let bind = |port| Port::bind(SocketAddr::new(self.bind, port));
            Ports {
                binary: bind(self.port)?,
                rpc: bind(self.rpc_port)?,
                mapper: bind(self.epm_port)?,
            }
        };
        let server = MockServer {
            window: config.window,
            node: Node::start(config, manager, handle.clone()),
            network,
            ip,
            ports,
            user: self.rpc.accounts[0].credentials.clone(),
            wait_limit: self.wait_limit,
            stop,
            stopped,
        };
        for (queue, message) in self.messages {
            server.put(&queue, message)?;
        }
        self.faults.into_iter().for_each(|fault| server.inject(fault));
        remote::serve(&server.node, &server.ports, self.rpc);
        handle.spawn(accept(server.node.clone(), server.ports.binary.clone()));
        handle.spawn(tick(server.node.clone()));
        Ok(server)
    }
}

async fn accept(node: Node<Manager>, port: Arc<Port>) {
    loop {
        let (stream, peer) = port.accept().await;
        node.serve(stream, peer);
    }
}

async fn tick(node: Node<Manager>) {
    loop {
        tokio::time::sleep(TICK).await;
        node.with(|endpoint| endpoint.host.catch_up(node.clock()));
    }
}
