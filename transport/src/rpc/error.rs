//! Why a connection or a call failed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use msmq_proto::rpc::ndr::DecodeError;
use msmq_proto::rpc::{self as proto, Fault, Interface};

/// Why a connection could not be made, or has ended.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No TCP connection came about.
    #[error("cannot connect ({0}); check the host, the port and any firewall between")]
    Connect(Arc<io::Error>),
    /// Reading or writing failed.
    #[error("the connection failed: {0}")]
    Io(Arc<io::Error>),
    /// The peer refused something, or broke the protocol.
    #[error(transparent)]
    Protocol(#[from] proto::Error),
    /// Connecting, binding and logging on took too long.
    #[error("the connection was not ready within {0:?}; check the port and any firewall between")]
    HandshakeTimeout(Duration),
    /// The peer stopped in the middle of a PDU or a call, or stopped reading.
    #[error("the peer stalled for {0:?} in the middle of a call")]
    Stalled(Duration),
    /// The peer closed the connection.
    #[error("the peer closed the connection")]
    ClosedByPeer,
    /// This side closed the connection.
    #[error("the connection was closed on this side")]
    Closed,
    /// The endpoint mapper has no TCP port for the interface.
    #[error(
        "the endpoint mapper has no port for interface {interface} (status 0x{status:08X}); check \
         that the Message Queuing service is running"
    )]
    NotRegistered {
        /// What was sought.
        interface: Interface,
        /// The mapper's status.
        status: u32,
    },
    /// The call to the endpoint mapper failed.
    #[error("the endpoint mapper did not answer; give the port instead: {0}")]
    Mapper(Box<CallError>),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<proto::AuthError> for Error {
    fn from(error: proto::AuthError) -> Self {
        Self::Protocol(error.into())
    }
}

/// Why a call has no response. A failing `Hresult` in a response is not an error here.
#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The connection ended before the request was written. The server has not run the call.
    #[error("the call was not sent: {0}")]
    NotSent(Error),
    /// The queue of calls is full. This one was not sent, and the connection goes on.
    #[error("the call was not sent, as too many are waiting; await some of them first")]
    Busy,
    /// The connection ended after the request was written. The server may have run the call.
    #[error("the call's answer was lost: {0}")]
    Lost(Error),
    /// The server answered with a fault.
    #[error(transparent)]
    Fault(Fault),
    /// The server did not accept the log-on, which NTLM shows only at the first call.
    #[error("{}", proto::Error::LogonRefused(*.0))]
    LogonRefused(Fault),
    /// The server ran the call, but its response could not be decoded.
    #[error("the server's response is malformed: {0}")]
    Malformed(DecodeError),
}
