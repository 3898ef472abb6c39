//! The loop of one served connection.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::SystemTime;

use bytes::BytesMut;
use msmq_proto::rpc::{
    BindRejection, Credentials, GroupId, Host, Interface, Request, ServerConnection, UserName,
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::service::Deferred;
use super::{Caller, Incoming, Service, Shared};
use crate::rpc::{Error, read};

/// Answers gather until the input runs out or they reach this size. The client can then work on
/// some while we seal the rest.
const WRITE_AT: usize = 16 << 10;
/// How many calls are shuffled together at most.
const MAX_BATCH: usize = 256;

/// The connection's place in the server. Dropping it tells the service.
struct Member<'a, S: Service> {
    server: &'a Shared<S>,
    peer: SocketAddr,
    group: Option<GroupId>,
    caller: Option<Caller>,
}

impl<S: Service> Host for Member<'_, S> {
    fn interfaces(&self) -> &[Interface] {
        self.server.service.interfaces()
    }

    fn join(&mut self, wanted: Option<GroupId>) -> Result<GroupId, BindRejection> {
        let group = self.server.groups.lock().join(wanted, self.peer.ip().to_canonical())?;
        Ok(*self.group.insert(group))
    }

    fn account(&self, name: &UserName) -> Option<Credentials> {
        self.server.service.account(name)
    }
}

impl<S: Service> Drop for Member<'_, S> {
    fn drop(&mut self) {
        if let Some(caller) = &self.caller {
            self.server.service.disconnected(caller);
        }
        if let Some(group) = self.group.filter(|&group| self.server.groups.lock().leave(group)) {
            self.server.service.rundown(group);
        }
    }
}

pub struct Session<'a, S: Service> {
    /// Before `member`, so that the replies are closed when the service hears of the end.
    replies: mpsc::Receiver<Deferred>,
    deferred: mpsc::Sender<Deferred>,
    member: Member<'a, S>,
    connection: ServerConnection,
    id: u64,
    local: SocketAddr,
    input: BytesMut,
    batch: Vec<Request>,
    shuffle: Option<fastrand::Rng>,
}

impl<'a, S: Service> Session<'a, S> {
    pub fn new(server: &'a Shared<S>, id: u64, peer: SocketAddr, local: SocketAddr) -> Self {
        let config = server.options.protocol.clone();
        let (deferred, replies) = mpsc::channel(config.max_pending.clamp(1, 1 << 24));
        Self {
            replies,
            deferred,
            member: Member { server, peer, group: None, caller: None },
            connection: ServerConnection::new(config, local.port(), SystemTime::now()),
            id,
            local,
            input: BytesMut::new(),
            batch: Vec::new(),
            shuffle: server.options.shuffle.map(fastrand::Rng::with_seed),
        }
    }

    pub async fn run(mut self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Error {
        let Err(error) = self.serve(stream).await;
        if let Error::Protocol(error) = &error {
            self.member.server.service.refused(self.member.peer, error);
        }
        if let Error::Closed | Error::Protocol(_) = error {
            self.replies.close();
            _ = self.write(stream).await;
        }
        error
    }

    async fn serve(
        &mut self,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    ) -> Result<Infallible, Error> {
        let (options, accepted) = (&self.member.server.options, Instant::now());
        loop {
            let limit = if !self.connection.is_established() {
                let left = options.handshake_timeout.saturating_sub(accepted.elapsed());
                Some((left, Error::HandshakeTimeout(options.handshake_timeout)))
            } else if !self.input.is_empty() || self.connection.is_mid_request() {
                Some((options.stall_timeout, Error::Stalled(options.stall_timeout)))
            } else {
                None
            };
            let input = async {
                match limit {
                    None => read(stream, &mut self.input).await,
                    Some((time, late)) => {
                        timeout(time, read(stream, &mut self.input)).await.or(Err(late))?
                    }
                }
            };
            tokio::select! {
                biased;
                result = input => result?,
                Some(reply) = self.replies.recv() => self.handle_deferred(reply)?,
            }

            while self.gather()? {
                while let Some(request) = self.batch.pop() {
                    self.dispatch(request)?;
                    self.write_if_full(stream).await?;
                }
            }
            while let Ok(reply) = self.replies.try_recv() {
                self.handle_deferred(reply)?;
                self.write_if_full(stream).await?;
            }
            self.write(stream).await?;
        }
    }

    /// Fills the batch from the input, and tells whether there is anything to run.
    fn gather(&mut self) -> Result<bool, Error> {
        let protocol = &self.member.server.options.protocol;
        let size = if self.shuffle.is_some() { MAX_BATCH.min(protocol.max_pending) } else { 1 };
        while self.batch.len() < size.max(1)
            && let Some(request) =
                self.connection.handle_input(&mut self.input, &mut self.member)?
        {
            self.batch.push(request);
        }
        if let Some(random) = &mut self.shuffle {
            random.shuffle(&mut self.batch);
        }
        Ok(!self.batch.is_empty())
    }

    fn dispatch(&mut self, request: Request) -> Result<(), Error> {
        let Self { member, connection, deferred, .. } = self;
        let group = member.group.ok_or(Error::Closed)?;
        let caller = member.caller.get_or_insert_with(|| Caller {
            user: connection.user().cloned(),
            level: connection.auth_level(),
            group,
            connection: self.id,
            peer: member.peer,
            local: self.local,
        });
        member.server.service.call(Incoming { request, caller, connection, deferred }).0
    }

    fn handle_deferred(&mut self, reply: Deferred) -> Result<(), Error> {
        match reply {
            Deferred::Answer(id, Ok(response)) => Ok(self.connection.answer(id, Ok(&*response))?),
            Deferred::Answer(id, Err(fault)) => Ok(self.connection.answer(id, Err(fault))?),
            Deferred::Disconnect => Err(Error::Closed),
        }
    }

    async fn write_if_full(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        if self.connection.output().bytes().len() < WRITE_AT {
            Ok(())
        } else {
            self.write(stream).await
        }
    }

    /// Nothing is read meanwhile, which pushes back on a client that does not read.
    async fn write(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        let (output, patience) =
            (self.connection.output(), self.member.server.options.stall_timeout);
        while !output.bytes().is_empty() {
            let written = timeout(patience, stream.write(output.bytes())).await;
            match written.or(Err(Error::Stalled(patience)))?? {
                0 => return Err(Error::ClosedByPeer),
                len => output.handle_written(len),
            }
        }
        Ok(())
    }
}
