//! Tries each step on the way to a queue, and says what to change for the one that fails.

use std::fmt;
use std::time::Duration;

use bytes::BytesMut;
use msmq_proto::mqqb::packet::{EstablishConnection, Packet};
use msmq_proto::mqqb::{ConnectionError, Frames, Server};
use msmq_proto::rpc::remote_read::{self, GetServerPort};
use msmq_proto::{Address, Hresult};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use uuid::Uuid;

use crate::{Client, Error, rpc};

const STEP_TIMEOUT: Duration = Duration::from_secs(5);

/// One step of [`Client::diagnose`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Check {
    /// What was tried.
    pub step: Step,
    /// How it went.
    pub finding: Finding,
}

/// The steps on the way to a queue, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Reading the directory, and finding the queue's server there. Only if the client has one.
    Directory,
    /// Resolving the server's name.
    Name,
    /// The handshake of the binary protocol, which sending needs.
    BinaryPort,
    /// Asking the endpoint mapper for the port of remote read.
    EndpointMapper,
    /// Logging on to that port.
    LogOn,
    /// Opening the queue.
    OpenQueue,
}

/// How a [`Step`] went.
#[derive(Debug, Clone)]
pub enum Finding {
    /// It works; with what was found.
    Passed(String),
    /// It does not; with the cause and what to change.
    Failed(String),
    /// It was not tried; with why.
    Skipped(String),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Directory => "directory",
            Self::Name => "name",
            Self::BinaryPort => "port",
            Self::EndpointMapper => "endpoint mapper",
            Self::LogOn => "log-on",
            Self::OpenQueue => "open queue",
        })
    }
}

/// Diagnosis.
impl Client {
    /// Tries each step on the way to `queue`, or to the home server, without touching a message.
    pub async fn diagnose(&self, queue: Option<&Address>) -> Result<Vec<Check>, Error> {
        #[cfg(feature = "directory")]
        if let Some(directory) = self.directory() {
            let check = |finding| vec![Check { step: Step::Directory, finding }];
            let (finding, others) = tokio::join!(directory.diagnose(), self.diagnose_server(queue));
            return match others {
                Ok(others) => Ok([check(finding), others].concat()),
                // Without the directory's answer, there is no server to try.
                Err(Error::Directory(error)) => Ok(check(Finding::Failed(error.to_string()))),
                Err(Error::NoHome) => Ok(check(finding)),
                Err(error) => Err(error),
            };
        }
        self.diagnose_server(queue).await
    }

    async fn diagnose_server(&self, queue: Option<&Address>) -> Result<Vec<Check>, Error> {
        let (binary, remote) = match queue {
            Some(queue) => (self.locate(queue).await?.0, self.rpc_route(queue).await?.0),
            None => (self.home_server()?, self.home_rpc()?.0),
        };
        let remote = rpc::Server { timeout: remote.timeout.min(STEP_TIMEOUT), ..remote };
        let skipped = |why: &str| Finding::Skipped(why.to_owned());
        let name = resolve(&binary).await;
        let (port, mapper, log_on) = if let Finding::Passed(_) = name {
            tokio::join!(shake_hands(&binary), ask_mapper(&remote), log_on(&remote))
        } else {
            let unresolved = || skipped("the name does not resolve");
            (unresolved(), unresolved(), unresolved())
        };
        let open = match (queue, &log_on) {
            (None, _) => skipped("no queue was named"),
            (Some(queue), Finding::Passed(_)) => self.try_opening(queue).await,
            _ => skipped("there is no log-on"),
        };
        let steps =
            [Step::Name, Step::BinaryPort, Step::EndpointMapper, Step::LogOn, Step::OpenQueue];
        let checks = steps.into_iter().zip([name, port, mapper, log_on, open]);
        Ok(checks.map(|(step, finding)| Check { step, finding }).collect())
    }

    async fn try_opening(&self, queue: &Address) -> Finding {
        let error = match self.receiver(queue).await {
            Ok(receiver) => {
                receiver.close().await;
                return Finding::Passed(format!("{queue} is there, and we may receive from it"));
            }
            Err(error) => error,
        };
        match error.hresult() {
            Some(Hresult::SHARING_VIOLATION) => Finding::Passed(format!(
                "{queue} is there, and another receiver has it exclusively"
            )),
            Some(Hresult::ACCESS_DENIED) if self.receiver(queue).peek_only().await.is_ok() => {
                Finding::Failed(format!(
                    "we may peek at {queue}, but not receive; grant the account Receive Message on it"
                ))
            }
            Some(Hresult::QUEUE_NOT_FOUND) => Finding::Failed(format!(
                "{error}. If the server is reached by an alias or through NAT, set `name` to what it calls itself"
            )),
            _ => Finding::Failed(error.to_string()),
        }
    }
}

async fn resolve(server: &Server) -> Finding {
    let found = timeout(STEP_TIMEOUT, lookup_host((server.host.as_str(), server.port))).await;
    match found.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(addresses) => {
            let addresses: Vec<_> = addresses.map(|address| address.ip().to_string()).collect();
            Finding::Passed(format!("{} is {}", server.host, addresses.join(", ")))
        }
        Err(error) => Finding::Failed(format!(
            "{} does not resolve ({error}); use its full name, or its IP address with `name` set to what it calls itself",
            server.host
        )),
    }
}

/// The first half of a handshake, which shows that MSMQ is what listens.
async fn shake_hands(server: &Server) -> Finding {
    let handshake = async {
        let mut stream = TcpStream::connect((server.host.as_str(), server.port)).await?;
        let (mut request, mut frames) = (BytesMut::new(), Frames::default());
        Packet::Establish(EstablishConnection::request(Uuid::new_v4(), Uuid::nil(), 0))
            .encode(&mut request);
        stream.write_all(&request).await?;
        loop {
            if let Some(frame) = frames.peek()? {
                return match Packet::decode(frame.bytes)? {
                    Packet::Establish(answer) if !answer.refused => Ok(answer.server),
                    _ => Err(ConnectionError::Refused),
                };
            }
            if stream.read_buf(frames.buffer()).await? == 0 {
                return Err(ConnectionError::ClosedByPeer);
            }
        }
    };
    match timeout(STEP_TIMEOUT, handshake)
        .await
        .unwrap_or(Err(ConnectionError::HandshakeTimeout(STEP_TIMEOUT)))
    {
        Ok(guid) => Finding::Passed(format!("{server} answers as the queue manager {guid}")),
        Err(error) => Finding::Failed(format!(
            "{server}: {error}. Sending needs this port: start Message Queuing, open the port in the firewall, and turn hardened mode off"
        )),
    }
}

async fn ask_mapper(server: &rpc::Server) -> Finding {
    if let (Some(port), None) = (server.port, server.mapper_port) {
        return Finding::Skipped(format!("`rpc_port` is set to {port}"));
    }
    match (server.map(remote_read::INTERFACE).await, server.port) {
        (Ok(port), _) => Finding::Passed(format!("remote read is on port {port}")),
        (Err(error), Some(_)) => Finding::Skipped(format!("`rpc_port` makes it needless; {error}")),
        (Err(error), None) => Finding::Failed(format!(
            "{error}. Open the endpoint mapper's port, or set `rpc_port`, which is usually 2103"
        )),
    }
}

async fn log_on(server: &rpc::Server) -> Finding {
    // NTLM gives its verdict only with the first call.
    let first_call = async {
        server.call(&server.connect(remote_read::INTERFACE).await?, &GetServerPort {}).await
    };
    match first_call.await {
        Err(Error::Rpc(error)) if !error.is_fault() || error.is_logon_refused() => {
            Finding::Failed(error.to_string())
        }
        _ => Finding::Passed("the server takes our calls".to_owned()),
    }
}
