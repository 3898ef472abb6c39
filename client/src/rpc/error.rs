//! A remote call that got no answer from the queue manager.

use std::fmt;

use msmq_proto::Hresult;
use msmq_proto::mqqb::Server;
use msmq_proto::rpc::{self as proto, BindRejection, Fault};
use msmq_transport::rpc::{self, CallError};

/// Connecting, logging on or calling failed below MSMQ itself.
#[derive(Debug, Clone)]
pub struct RpcError(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    server: Server,
    cause: CallError,
    anonymous: bool,
}

impl RpcError {
    pub(super) fn new(server: Server, cause: CallError, anonymous: bool) -> Self {
        Self(Box::new(Details { server, cause, anonymous }))
    }

    /// Whether the server refused the credentials, or the lack of any.
    pub fn is_logon_refused(&self) -> bool {
        matches!(self.0.cause, CallError::LogonRefused(_) | CallError::Fault(Fault::ACCESS_DENIED))
            || matches!(
                self.protocol_error(),
                Some(proto::Error::Auth(_) | proto::Error::LogonRefused(_))
            )
    }

    /// Whether trying again may help, as after a restart of the server.
    pub fn is_transient(&self) -> bool {
        match &self.0.cause {
            CallError::Busy => true,
            CallError::Fault(fault) => {
                [Fault::CONTEXT_MISMATCH, Fault::TOO_BUSY, Fault::CANCELLED].contains(fault)
            }
            CallError::LogonRefused(_) | CallError::Malformed(_) => false,
            CallError::NotSent(_) | CallError::Lost(_) => {
                self.protocol_error().is_none_or(|error| {
                    use proto::Error::{BindRejected, CallIdsExhausted, GroupGone, Shutdown};
                    matches!(
                        error,
                        GroupGone
                            | Shutdown
                            | CallIdsExhausted
                            | BindRejected(BindRejection(0..=2))
                    )
                })
            }
        }
    }

    /// Whether the server may have run the call.
    pub(crate) fn may_have_run(&self) -> bool {
        matches!(self.0.cause, CallError::Lost(_) | CallError::Malformed(_))
    }

    pub(crate) fn is_lost_handle(&self) -> bool {
        matches!(self.0.cause, CallError::Fault(Fault::CONTEXT_MISMATCH))
    }

    /// R_OpenQueue fails with a fault that holds the code (MS-MQRR 3.1.4.2).
    pub(crate) fn hresult(&self) -> Option<Hresult> {
        match self.0.cause {
            CallError::Fault(fault) => fault.hresult(),
            _ => None,
        }
    }

    pub(crate) fn is_fault(&self) -> bool {
        matches!(self.0.cause, CallError::Fault(_))
    }

    pub(super) fn lacks_interface(&self) -> bool {
        matches!(self.protocol_error(), Some(proto::Error::InterfaceRejected(_)))
    }

    fn protocol_error(&self) -> Option<&proto::Error> {
        match &self.0.cause {
            CallError::NotSent(rpc::Error::Protocol(error))
            | CallError::Lost(rpc::Error::Protocol(error)) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { server, cause, anonymous } = &*self.0;
        match cause {
            _ if *anonymous && self.is_logon_refused() => write!(
                f,
                "{server} refuses anonymous calls (access denied); put a user and a password in the URL of a client for that server, as credentials go to the home server only"
            ),
            CallError::NotSent(error) => write!(f, "{server}: {error}"),
            _ => write!(f, "{server}: {cause}"),
        }
    }
}

impl std::error::Error for RpcError {}
