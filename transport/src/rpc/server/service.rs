//! What a service sees of its calls.

use std::marker::PhantomData;
use std::net::SocketAddr;

use msmq_proto::rpc::ndr::Ndr;
use msmq_proto::rpc::{
    AuthLevel, Call, CallId, Credentials, Fault, GroupId, Interface, Request, ServerConnection,
    UserName,
};
use tokio::sync::mpsc;

use crate::rpc::Error;

/// The methods behind a [`Server`](super::Server). Each runs on its connection's task, and must
/// not block.
pub trait Service: Send + Sync + 'static {
    /// The interfaces that clients may bind.
    fn interfaces(&self) -> &[Interface];

    /// Handles a call. Whether its caller and level suffice is for the service to say.
    fn call(&self, call: Incoming<'_>) -> Handled;

    /// The account that a client means by `name`: see [`UserName::matches`].
    fn account(&self, _name: &UserName) -> Option<Credentials> {
        None
    }

    /// A client is about to be cut off for a failed log-on or a breach of the protocol.
    fn refused(&self, _peer: SocketAddr, _error: &msmq_proto::rpc::Error) {}

    /// A connection that made calls has ended, and its [`Reply`]s are closed.
    fn disconnected(&self, _caller: &Caller) {}

    /// A group's last connection has ended, so its context handles are to be run down
    /// (MS-RPCE 3.3.3.7.1). It follows [`disconnected`](Self::disconnected).
    fn rundown(&self, _group: GroupId) {}
}

/// Who is calling. It is the same for all the calls of a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// The account, as [`Service::account`] named it, or `None` for an anonymous caller.
    pub user: Option<UserName>,
    /// How the calls are protected.
    pub level: AuthLevel,
    /// The association group, which owns the context handles.
    pub group: GroupId,
    /// Tells a server's connections apart.
    pub connection: u64,
    /// The client's address.
    pub peer: SocketAddr,
    /// The address that it connected to.
    pub local: SocketAddr,
}

/// Shows that an [`Incoming`] was dealt with.
#[derive(Debug)]
#[must_use = "return this from `Service::call`"]
pub struct Handled(pub(super) Result<(), Error>);

pub(super) enum Deferred {
    Answer(CallId, Result<Box<dyn Ndr + Send>, Fault>),
    Disconnect,
}

/// A call that awaits its answer.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub(super) request: Request,
    pub(super) caller: &'a Caller,
    pub(super) connection: &'a mut ServerConnection,
    pub(super) deferred: &'a mpsc::Sender<Deferred>,
}

impl<'a> Incoming<'a> {
    /// Who is calling.
    pub fn caller(&self) -> &'a Caller {
        self.caller
    }

    /// The interface.
    pub fn interface(&self) -> Interface {
        self.request.interface()
    }

    /// The method, to match against [`Call::OPNUM`].
    pub fn opnum(&self) -> u16 {
        self.request.opnum()
    }

    /// The arguments, or the fault to answer with if this is not a well-formed `C`.
    pub fn decode<C: Call>(&self) -> Result<C, Fault> {
        self.request.decode()
    }

    /// Decodes the arguments, and answers at once with what `method` makes of them.
    pub fn run<C: Call>(self, method: impl FnOnce(C) -> Result<C::Response, Fault>) -> Handled {
        match self.decode().and_then(method) {
            Ok(response) => self.answer::<C>(&response),
            Err(fault) => self.fault(fault),
        }
    }

    /// Answers at once.
    pub fn answer<C: Call>(self, response: &C::Response) -> Handled {
        self.finish(Ok(response))
    }

    /// Answers at once with a fault.
    pub fn fault(self, fault: impl Into<Fault>) -> Handled {
        self.finish(Err(fault.into()))
    }

    /// Leaves the answer for later. The connection's other calls go on meanwhile.
    pub fn defer<C: Call>(self) -> (Reply<C>, Handled) {
        let (id, deferred) = (Some(self.request.id()), self.deferred.clone());
        (Reply { id, deferred, call: PhantomData }, Handled(Ok(())))
    }

    /// Cuts the connection in place of an answer. Earlier answers go out; later calls do not run.
    pub fn disconnect(self) -> Handled {
        Handled(Err(Error::Closed))
    }

    fn finish(self, answer: Result<&dyn Ndr, Fault>) -> Handled {
        Handled(self.connection.answer(self.request.id(), answer).map_err(Error::from))
    }
}

/// Answers a call later, from any thread and without blocking. If it is dropped, the call fails
/// with [`Fault::CANCELLED`].
#[derive(Debug)]
pub struct Reply<C> {
    id: Option<CallId>,
    deferred: mpsc::Sender<Deferred>,
    call: PhantomData<fn(C)>,
}

impl<C: Call> Reply<C> {
    /// Answers. `false` means that the connection had ended; `true` does not promise arrival.
    pub fn answer(mut self, response: C::Response) -> bool {
        self.finish(|id| Deferred::Answer(id, Ok(Box::new(response))))
    }
}

impl<C> Reply<C> {
    /// Answers with a fault, and returns as [`answer`](Self::answer) does.
    pub fn fault(mut self, fault: impl Into<Fault>) -> bool {
        self.finish(|id| Deferred::Answer(id, Err(fault.into())))
    }

    /// Cuts the connection in place of an answer.
    pub fn disconnect(mut self) {
        self.finish(|_| Deferred::Disconnect);
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        self.deferred.is_closed()
    }

    /// Waits for the connection to end. Cancel-safe.
    pub async fn closed(&self) {
        self.deferred.closed().await;
    }

    /// The channel has a place for every call that may be pending, so it is never full.
    fn finish(&mut self, message: impl FnOnce(CallId) -> Deferred) -> bool {
        self.id.take().is_some_and(|id| self.deferred.try_send(message(id)).is_ok())
    }
}

impl<C> Drop for Reply<C> {
    fn drop(&mut self) {
        self.finish(|id| Deferred::Answer(id, Err(Fault::CANCELLED)));
    }
}
