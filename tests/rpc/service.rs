//! A service that has no queues, and does what a call's arguments tell it to.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use bytes::Bytes;
use msmq_proto::Hresult;
use msmq_proto::rpc::management::{self, GetInfo, GetInfoResponse, Object, Variant};
use msmq_proto::rpc::remote_read::{self, *};
use msmq_proto::rpc::{
    self as proto, AuthLevel, Call, ContextHandle, Credentials, Fault, GroupId, Interface, QueueId,
    UserName,
};
use msmq_transport::rpc::{
    Caller, Error, Handled, Incoming, Reply, Server, ServerOptions, Service,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub const USER: &str = r"LAB\alice";
pub const PASSWORD: &str = "pässword 1";

#[derive(Debug)]
pub enum Event {
    /// `CloseCursor` ran with this cursor.
    Ran(u32),
    /// A `StartReceive` with a timeout waits for the test to answer it.
    Deferred(Reply<StartReceive>),
    Refused(proto::Error),
    Disconnected(Caller),
    Rundown(GroupId),
}

pub struct Puppet {
    level: AuthLevel,
    handles: Mutex<HashMap<ContextHandle, GroupId>>,
    events: UnboundedSender<Event>,
}

/// `len` bytes that show any shift or swap.
pub fn pattern(len: u32) -> Bytes {
    (0..len).map(|index| (index % 251) as u8).collect()
}

pub fn message(len: u32) -> StartReceiveResponse {
    let section = Section { kind: SectionType::FULL_PACKET, full_size: len, data: pattern(len) };
    StartReceiveResponse { sections: vec![section], ..Default::default() }
}

impl Puppet {
    fn report(&self, event: Event) {
        _ = self.events.send(event);
    }

    fn remote_read(&self, call: Incoming<'_>) -> Handled {
        let group = call.caller().group;
        match call.opnum() {
            OpenQueue::OPNUM => call.run(|open: OpenQueue| {
                if open.queue.id == QueueId::Direct("missing".into()) {
                    return Err(Hresult::QUEUE_NOT_FOUND.into());
                }
                let handle = ContextHandle::random();
                self.handles.lock().unwrap().insert(handle, group);
                Ok(handle)
            }),
            CreateCursor::OPNUM => call.run(|CreateCursor { handle }| {
                let owned = self.handles.lock().unwrap().get(&handle) == Some(&group);
                let cursor = CreateCursorResponse { cursor: 11, result: Hresult::OK };
                owned.then_some(cursor).ok_or(Fault::CONTEXT_MISMATCH)
            }),
            CloseCursor::OPNUM => call.run(|CloseCursor { cursor, .. }| {
                self.report(Event::Ran(cursor));
                Ok(Hresult(cursor))
            }),
            PurgeQueue::OPNUM => call.disconnect(),
            _ => match call.decode::<StartReceive>() {
                Ok(receive) if receive.timeout_ms == 0 => {
                    call.answer::<StartReceive>(&message(receive.max_body_size))
                }
                Ok(_) => {
                    let (reply, handled) = call.defer();
                    self.report(Event::Deferred(reply));
                    handled
                }
                Err(fault) => call.fault(fault),
            },
        }
    }
}

impl Service for Puppet {
    fn interfaces(&self) -> &[Interface] {
        &[remote_read::INTERFACE, management::INTERFACE]
    }

    /// `GetInfo` echoes the queue's name, then gives the caller's name and level.
    fn call(&self, call: Incoming<'_>) -> Handled {
        let caller = call.caller();
        if caller.level < self.level {
            return call.fault(Fault::ACCESS_DENIED);
        }
        if call.interface() == remote_read::INTERFACE {
            return self.remote_read(call);
        }
        call.run(|GetInfo { object, .. }| {
            let Object::Queue(proto::QueueFormat { id: QueueId::Direct(name), .. }) = object else {
                return Err(Hresult::INVALID_PARAMETER.into());
            };
            let user = caller
                .user
                .as_ref()
                .map_or(Variant::Null, |user| Variant::String(user.to_string()));
            let values = vec![Variant::String(name), user, Variant::U8(caller.level.0)];
            Ok(GetInfoResponse { values, ..Default::default() })
        })
    }

    fn account(&self, name: &UserName) -> Option<Credentials> {
        Some(Credentials::new(USER, PASSWORD)).filter(|account| account.name().matches(name))
    }

    fn refused(&self, _peer: SocketAddr, error: &proto::Error) {
        self.report(Event::Refused(error.clone()));
    }

    fn disconnected(&self, caller: &Caller) {
        self.report(Event::Disconnected(caller.clone()));
    }

    fn rundown(&self, group: GroupId) {
        self.report(Event::Rundown(group));
    }
}

/// Serves on a free loopback port, and reports how each connection ends.
pub async fn listen(
    service: impl Service,
    options: ServerOptions,
) -> (SocketAddr, UnboundedReceiver<Result<(), Error>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, server) = (listener.local_addr().unwrap(), Server::new(service, options));
    let (ended, endings) = unbounded_channel();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (server, ended) = (server.clone(), ended.clone());
            tokio::spawn(async move { ended.send(server.serve(stream).await) });
        }
    });
    (address, endings)
}

pub struct Running {
    pub address: SocketAddr,
    pub events: UnboundedReceiver<Event>,
    pub endings: UnboundedReceiver<Result<(), Error>>,
}

impl Running {
    /// Starts a [`Puppet`] that refuses calls below `level`.
    pub async fn start(level: AuthLevel, options: ServerOptions) -> Self {
        let (sender, events) = unbounded_channel();
        let puppet = Puppet { level, handles: Mutex::default(), events: sender };
        let (address, endings) = listen(puppet, options).await;
        Self { address, events, endings }
    }

    pub async fn event(&mut self) -> Event {
        self.events.recv().await.unwrap()
    }

    pub async fn deferred(&mut self) -> Reply<StartReceive> {
        match self.event().await {
            Event::Deferred(reply) => reply,
            other => panic!("{other:?}"),
        }
    }
}
