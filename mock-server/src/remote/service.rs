//! The RPC ports: who may call, and which method each call runs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::Hresult;
use msmq_proto::rpc::management::{self, GetInfo};
use msmq_proto::rpc::remote_read::{
    self, CancelReceive, CloseCursor, CloseQueue, CloseQueueResponse, CreateCursor,
    CreateCursorResponse, EndReceive, GetServerPort, MoveMessage, OpenQueue, OpenQueueForMove,
    OpenQueueForMoveResponse, PurgeQueue, StartReceive,
};
use msmq_proto::rpc::{
    AuthLevel, Call, ContextHandle, Credentials, Fault, GroupId, Interface, UserName,
};
use msmq_transport::mqqb::Node;
use msmq_transport::rpc::{EndpointMapper, Handled, Incoming, Server, ServerOptions, Service};
use tokio::sync::Semaphore;

use super::faults;
use super::read::{Timer, Waiter, takes};
use crate::faults::{CallFault, Network, Port};
use crate::manager::Manager;
use crate::server::Ports;
use crate::{Protocol, Reading};

/// On each port. Further clients wait to be accepted.
const MOST_CONNECTIONS: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct Account {
    pub(crate) credentials: Credentials,
    pub(crate) administrator: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub(crate) accounts: Vec<Account>,
    pub(crate) allow_anonymous: bool,
}

struct Methods {
    node: Node<Manager>,
    settings: Settings,
    network: Arc<Network>,
    port: u16,
}

/// Serves both interfaces on one port, and the endpoint mapper on another.
pub(crate) fn serve(node: &Node<Manager>, ports: &Ports, settings: Settings) {
    let (rpc, network) = (ports.rpc.address.port(), node.with(|e| Arc::clone(&e.host.network)));
    let (readings, name) = node.with(|e| (e.host.remote.readings, e.host.name.clone()));
    let mut options = ServerOptions::default();
    options.protocol.name = name;
    // No method takes more than a queue's name.
    options.protocol.max_request = 64 * 1024;
    options.protocol.multiplex = !readings.has(Reading::NoMultiplexing);
    options.shuffle = readings.has(Reading::CallsOutOfOrder).then_some(1801);
    let table = EndpointMapper::new([(remote_read::INTERFACE, rpc), (management::INTERFACE, rpc)]);
    let methods = Methods { node: node.clone(), settings, network: network.clone(), port: rpc };
    let mapper = Server::new(table, options.clone());
    node.runtime().spawn(accept(ports.mapper.clone(), network.clone(), mapper));
    node.runtime().spawn(accept(ports.rpc.clone(), network, Server::new(methods, options)));
}

async fn accept(port: Arc<Port>, network: Arc<Network>, server: Server<impl Service>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&room).acquire_owned().await {
        let ((stream, peer), server) = (port.accept().await, server.clone());
        let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) else {
            continue;
        };
        let wire = network.wire(Protocol::Rpc, stream);
        tokio::spawn(async move { (server.serve_stream(wire, peer, local).await, drop(permit)) });
    }
}

impl Service for Methods {
    fn interfaces(&self) -> &[Interface] {
        &[remote_read::INTERFACE, management::INTERFACE]
    }

    fn account(&self, name: &UserName) -> Option<Credentials> {
        self.find_account(name).map(|account| account.credentials.clone())
    }

    fn refused(&self, _peer: SocketAddr, error: &msmq_proto::rpc::Error) {
        self.node.with(|endpoint| endpoint.host.remote.refuse(None, error.to_string()));
    }

    fn rundown(&self, group: GroupId) {
        self.node.with(|endpoint| endpoint.host.run_down(group));
    }

    fn call(&self, call: Incoming<'_>) -> Handled {
        let caller = call.caller();
        // MS-MQRR note 19
        let anonymous = caller.user.is_none() && self.settings.allow_anonymous;
        if caller.level != AuthLevel::PRIVACY && !anonymous {
            let reason = "the call is not sealed: log on, or let the mock allow anonymous callers";
            self.node.with(|e| e.host.remote.refuse(caller.user.as_ref(), reason.to_owned()));
            return call.fault(Fault::ACCESS_DENIED);
        }
        if self.network.has_call_faults()
            && let Some(kind) = faults::kind(&call)
        {
            match self.network.call_fault(kind, (caller.peer, caller.local)) {
                Some(CallFault::Fail(code)) => return faults::fail(call, kind, code),
                Some(CallFault::LoseCall) => return call.disconnect(),
                Some(CallFault::LoseAnswer) | None => {}
            }
        }
        if call.interface() == management::INTERFACE {
            let account = caller.user.as_ref().and_then(|user| self.find_account(user));
            let administrator = anonymous || account.is_some_and(|account| account.administrator);
            return self.run(call, |m, call: GetInfo| Ok(m.get_info(&call, caller, administrator)));
        }
        match call.opnum() {
            StartReceive::OPNUM => self.start_receive(call),
            EndReceive::OPNUM => self.run(call, |m, call: EndReceive| {
                m.handle(&call.handle, caller)?;
                Ok(m.end_receive(&call))
            }),
            CancelReceive::OPNUM => self.run(call, |m, CancelReceive { handle, request_id }| {
                // The id is matched across all handles of the queue (MS-MQDMPR 3.1.7.1.17).
                let queue = m.handle(&handle, caller)?.queue;
                let spares_peeks = m.remote.readings.has(crate::Reading::PeeksCannotBeCancelled);
                let ended = m.end_waits(queue, Hresult::OPERATION_CANCELLED, |w| {
                    w.call.request_id == request_id
                        && (!spares_peeks || takes(&w.call) == Some(true))
                });
                Ok(if ended { Hresult::OK } else { Hresult::STATUS_NOT_FOUND })
            }),
            OpenQueue::OPNUM => {
                self.run(call, |m, call: OpenQueue| Ok(m.open(&call, false, caller)?.0))
            }
            OpenQueueForMove::OPNUM => self.run(call, |m, OpenQueueForMove { open }| {
                let (handle, move_context) = m.open(&open, true, caller)?;
                Ok(OpenQueueForMoveResponse { move_context, handle })
            }),
            CloseQueue::OPNUM => self.run(call, |m, CloseQueue { handle }| {
                m.handle(&handle, caller)?;
                m.close(&handle, false);
                Ok(CloseQueueResponse { handle: ContextHandle::NULL, result: Hresult::OK })
            }),
            CreateCursor::OPNUM => self.run(call, |m, CreateCursor { handle }| {
                let cursor = m.create_cursor(&handle, caller)?;
                let result = cursor.map_or(Hresult::INSUFFICIENT_RESOURCES, |_| Hresult::OK);
                Ok(CreateCursorResponse { cursor: cursor.unwrap_or(0), result })
            }),
            CloseCursor::OPNUM => self.run(call, |m, CloseCursor { handle, cursor }| {
                let closed = m.handle(&handle, caller)?.cursors.remove(&cursor);
                Ok(closed.map_or(Hresult::STATUS_INVALID_HANDLE, |_| Hresult::OK))
            }),
            PurgeQueue::OPNUM => {
                self.run(call, |m, PurgeQueue { handle }| m.purge(&handle, caller))
            }
            MoveMessage::OPNUM => {
                self.run(call, |m, call: MoveMessage| m.move_message(&call, caller))
            }
            GetServerPort::OPNUM => call.run(|GetServerPort {}| Ok(self.port.into())),
            _ => call.fault(Fault::UNKNOWN_METHOD),
        }
    }
}

impl Methods {
    fn find_account(&self, name: &UserName) -> Option<&Account> {
        let accounts = || self.settings.accounts.iter();
        let exact = accounts().find(|account| account.credentials.name() == name);
        exact.or_else(|| accounts().find(|account| account.credentials.name().matches(name)))
    }

    fn with<R>(&self, act: impl FnOnce(&mut Manager) -> R) -> R {
        self.node.with(|endpoint| {
            endpoint.host.expire(self.node.clock());
            act(&mut endpoint.host)
        })
    }

    /// Runs a method under the lock, and encodes its answer outside it.
    fn run<C: Call>(
        &self,
        call: Incoming<'_>,
        method: impl FnOnce(&mut Manager, C) -> Result<C::Response, Fault>,
    ) -> Handled {
        call.run(|arguments| self.with(|manager| method(manager, arguments)))
    }

    fn start_receive(&self, incoming: Incoming<'_>) -> Handled {
        let caller = incoming.caller();
        let call: StartReceive = match incoming.decode() {
            Ok(call) => call,
            Err(fault) => return incoming.fault(fault),
        };
        let at_once: Result<_, Fault> = self.with(|manager| {
            let queue = manager.handle(&call.handle, caller)?.queue;
            let asked = manager.remote.now();
            Ok(match manager.try_read(&call, asked) {
                Ok(None) if call.timeout_ms > 0 => Err((queue, asked)),
                Ok(found) => Ok(found.unwrap_or_else(|| manager.empty().into())),
                Err(code) => Ok(code.into()),
            })
        });
        let (queue, asked) = match at_once {
            Ok(Ok(response)) => return incoming.answer::<StartReceive>(&response),
            Err(fault) => return incoming.fault(fault),
            Ok(Err(wait)) => wait,
        };
        let ((reply, handled), node) = (incoming.defer(), self.node.clone());
        let StartReceive { handle, request_id, timeout_ms, .. } = call;
        let timer = tokio::spawn(async move {
            if timeout_ms != u32::MAX {
                tokio::time::sleep(Duration::from_millis(timeout_ms.into())).await;
                let this = |w: &Waiter| (w.call.handle, w.call.request_id) == (handle, request_id);
                node.with(|endpoint| endpoint.host.end_waits(queue, Hresult::IO_TIMEOUT, this));
            }
        });
        self.with(|manager| {
            let waiter = Waiter { call, asked, reply, _timer: Timer(timer.abort_handle()) };
            let waiters = manager.remote.waiters.entry(queue).or_default();
            // Each connection has a limit on its calls, but calls outlast their connections.
            if waiters.len() == waiters.capacity() && waiters.len() >= 1024 {
                waiters.retain(|waiter| !waiter.reply.is_closed());
            }
            waiters.push_back(waiter);
            // A message may have come since the first look.
            manager.engine.changed = true;
        });
        handled
    }
}
