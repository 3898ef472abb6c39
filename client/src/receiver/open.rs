//! The choices in opening a queue.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::Address;
use msmq_proto::rpc::remote_read::{Access, ShareMode};

use super::Receiver;
use super::link::Link;
use super::session::Target;
use crate::{Client, Error};

/// A queue about to be opened. Await it for the [`Receiver`].
#[derive(Debug, Clone)]
#[must_use = "await it to open the queue"]
pub struct OpenReceiver {
    pub(crate) client: Client,
    pub(crate) queue: Result<Address, Error>,
    access: Access,
    share_mode: ShareMode,
    pub(crate) hold_time: Duration,
    pub(crate) peek_bodies: bool,
}

impl OpenReceiver {
    pub(crate) fn new(client: Client, queue: Result<Address, Error>) -> Self {
        // MS-MQRR 3.1.2.2, note 11
        let hold_time = Duration::from_secs(5 * 60);
        Self {
            client,
            queue,
            access: Access::RECEIVE,
            share_mode: ShareMode::SHARED,
            hold_time,
            peek_bodies: true,
        }
    }

    /// Lets nobody else receive while it is open, and fails while somebody else can.
    pub fn exclusive(self) -> Self {
        Self { share_mode: ShareMode::EXCLUSIVE, ..self }
    }

    /// Asks only for the right to peek, which an exclusive receiver leaves to others.
    pub fn peek_only(self) -> Self {
        Self { access: Access::PEEK, ..self }
    }

    /// Peeks fetch every property but the body. Receives always fetch it.
    pub fn peek_without_bodies(self) -> Self {
        Self { peek_bodies: false, ..self }
    }

    /// How long the server lets us hold a message, if its `RpcCancelTimeout` is not five minutes.
    /// The protocol cannot ask.
    pub fn hold_time(self, time: Duration) -> Self {
        Self {
            hold_time: time.clamp(Duration::from_millis(10), Duration::from_secs(u32::MAX.into())),
            ..self
        }
    }
}

impl IntoFuture for OpenReceiver {
    type Output = Result<Receiver, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let Self { client, queue, access, share_mode, hold_time, peek_bodies } = self;
            let (server, queue) = client.rpc_route(&queue?).await?;
            let runtime = client.0.node.runtime().clone();
            let target = Target {
                client: client.clone(),
                server,
                queue,
                access,
                share_mode,
                hold_time,
                runtime,
            };
            Ok(Receiver { link: Arc::new(Link::open(client, target).await?), peek_bodies })
        })
    }
}
