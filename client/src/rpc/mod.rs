//! Reaching a server's RPC interfaces: which port, as whom, and what went wrong.

mod error;
mod settings;

use std::net::SocketAddr;
use std::time::Duration;

use msmq_proto::rpc::{Call, GroupId, Interface, endpoint_mapper, management, remote_read};
use msmq_transport::rpc::{self, Auth, CallError, ConnectOptions};

use crate::Error;

pub use error::RpcError;
pub use settings::Authentication;
pub(crate) use settings::Settings;

pub(crate) type Connection = rpc::Client;

/// A firewall that drops port 135 must not use up the time for trying the usual port.
const MAPPER_TIMEOUT: Duration = Duration::from_secs(5);

/// A server, and how to log on to it.
#[derive(Debug, Clone)]
pub(crate) struct Server {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) mapper_port: Option<u16>,
    pub(crate) auth: Auth,
    pub(crate) workgroup: bool,
    pub(crate) timeout: Duration,
}

impl Server {
    /// Any server but the home server: it gets no credentials.
    pub(crate) fn foreign(host: String, timeout: Duration) -> Self {
        Self { host, port: None, mapper_port: None, auth: Auth::None, workgroup: true, timeout }
    }

    fn options(&self, group: Option<GroupId>) -> ConnectOptions {
        let defaults = ConnectOptions::default();
        let timeout = defaults.timeout.min(self.timeout);
        ConnectOptions {
            auth: self.auth.clone(),
            group,
            timeout,
            call_timeout: self.timeout,
            ..defaults
        }
    }

    /// Asks the endpoint mapper for an interface's port.
    pub(crate) async fn map(&self, interface: Interface) -> Result<u16, Error> {
        let port = self.mapper_port.unwrap_or(endpoint_mapper::PORT);
        let options =
            ConnectOptions { timeout: MAPPER_TIMEOUT.min(self.timeout), ..Default::default() };
        let mapped = rpc::map_endpoint((self.host.as_str(), port), interface, &options).await;
        mapped.map_err(|error| self.error(port, CallError::NotSent(error)))
    }

    /// Connects to the configured port, or else the mapper's, or else the usual one.
    pub(crate) async fn connect(&self, interface: Interface) -> Result<Connection, Error> {
        let on = async |port| {
            let connected =
                Connection::connect((self.host.as_str(), port), interface, &self.options(None))
                    .await;
            connected.map_err(|error| self.error(port, CallError::NotSent(error)))
        };
        if let Some(port) = self.port {
            match on(port).await {
                // Management has no fixed port, and need not share remote read's (MS-MQMR 2.1).
                Err(Error::Rpc(error))
                    if interface == management::INTERFACE && error.lacks_interface() => {}
                connected => return connected,
            }
        }
        match self.map(interface).await {
            Ok(port) => on(port).await,
            Err(error) if self.mapper_port.is_some() || self.port.is_some() => Err(error),
            Err(error) => on(remote_read::PORT).await.map_err(|last| match &last {
                Error::Rpc(unreachable) if unreachable.is_transient() => error,
                _ => last,
            }),
        }
    }

    /// Opens one more remote-read connection in an association group.
    pub(crate) async fn join(
        &self,
        peer: SocketAddr,
        group: Option<GroupId>,
    ) -> Result<Connection, Error> {
        let joined = Connection::connect(peer, remote_read::INTERFACE, &self.options(group)).await;
        joined.map_err(|error| self.error(peer.port(), CallError::NotSent(error)))
    }

    /// Makes a call that cannot block.
    pub(crate) async fn call<C: Call>(
        &self,
        connection: &Connection,
        call: &C,
    ) -> Result<C::Response, Error> {
        connection.call(call).await.map_err(|error| self.error(connection.peer().port(), error))
    }

    pub(crate) fn error(&self, port: u16, cause: CallError) -> Error {
        let server = msmq_proto::mqqb::Server { host: self.host.clone(), port };
        Error::Rpc(RpcError::new(server, cause, matches!(self.auth, Auth::None)))
    }
}
