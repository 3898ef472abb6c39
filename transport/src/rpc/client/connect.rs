//! From an address to a bound connection.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::BytesMut;
use msmq_proto::rpc::{
    Binding, ClientLimits, Credentials, GroupId, Handshake, Initiator, Interface, NtlmInitiator,
};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, ToSocketAddrs};

use super::{Client, driver};
use crate::rpc::{Error, read};

/// How to log on. Any log-on seals every call, and none falls back to another.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Auth {
    /// Anonymous and in the clear, which stock Windows refuses for remote read.
    #[default]
    None,
    /// NTLMv2.
    Ntlm(Credentials),
    /// Kerberos, through SPNEGO.
    #[cfg(feature = "kerberos")]
    Kerberos(crate::rpc::Kerberos),
}

impl Auth {
    async fn initiator(&self) -> Result<Option<Box<dyn Initiator>>, Error> {
        Ok(match self {
            Self::None => None,
            #[cfg(feature = "kerberos")]
            Self::Kerberos(kerberos) => Some(kerberos.initiator().await?),
            Self::Ntlm(user) => Some(Box::new(NtlmInitiator::new(user.clone(), SystemTime::now()))),
        })
    }
}

/// The settings of a [`Client`].
#[derive(Debug, Clone)]
pub struct ConnectOptions {
    /// How to log on.
    pub auth: Auth,
    /// An association group to join, so as to use its context handles: see [`Client::group`].
    pub group: Option<GroupId>,
    /// Whether to ask for concurrent multiplexing. The default is to ask.
    pub multiplex: bool,
    /// The time for connecting, binding and logging on. The default is 15 s.
    pub timeout: Duration,
    /// How long the server may be silent in the middle of a PDU. The default is 30 s.
    pub stall_timeout: Duration,
    /// How long an answer may take once all earlier calls have theirs, beyond any wait that the call
    /// asks for. The connection is then closed. The default is 30 s.
    pub call_timeout: Duration,
    /// Bounds on memory.
    pub limits: ClientLimits,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            auth: Auth::None,
            group: None,
            multiplex: true,
            timeout: Duration::from_secs(15),
            stall_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(30),
            limits: ClientLimits::default(),
        }
    }
}

impl Client {
    /// Connects, binds `interface` and logs on, and spawns the task that reads the answers.
    ///
    /// A wrong NTLM password shows only at the first call, as
    /// [`CallError::LogonRefused`](crate::rpc::CallError::LogonRefused).
    pub async fn connect(
        address: impl ToSocketAddrs,
        interface: Interface,
        options: &ConnectOptions,
    ) -> Result<Self, Error> {
        let connect = async {
            let initiator = options.auth.initiator().await?;
            let mut stream =
                TcpStream::connect(address).await.map_err(|e| Error::Connect(Arc::new(e)))?;
            stream.set_nodelay(true)?;
            let binding = Binding { interface, group: options.group, multiplex: options.multiplex };
            let mut handshake = Handshake::new(binding, initiator)?;
            let (mut input, mut over) = (BytesMut::new(), false);
            loop {
                let output = handshake.output();
                stream.write_all(output.bytes()).await?;
                output.handle_written(output.bytes().len());
                if over {
                    let connection = handshake.finish(options.limits).ok_or(Error::Closed)?;
                    return driver::spawn(stream, input, connection, options);
                }
                read(&mut stream, &mut input).await?;
                over = handshake.handle_input(&mut input)?;
            }
        };
        tokio::time::timeout(options.timeout, connect)
            .await
            .or(Err(Error::HandshakeTimeout(options.timeout)))?
    }
}
