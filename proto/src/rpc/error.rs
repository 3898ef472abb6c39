//! Why a connection cannot go on.

use std::fmt;

use super::ndr::DecodeError;
use super::{AuthError, Fault, Interface};

/// Why a connection cannot go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The first bytes of a PDU are something else.
    #[error("the peer does not speak little-endian DCE/RPC 5; check the port")]
    NotRpc,
    /// A PDU could not be decoded.
    #[error("the peer sent a malformed PDU: {0}")]
    Malformed(#[from] DecodeError),
    /// A PDU came where it may not.
    #[error("the peer broke the RPC protocol: {0}")]
    Violation(&'static str),
    /// A call's fragments add up to more than is allowed.
    #[error("a call of {size} bytes or more exceeds the limit of {limit}")]
    TooLarge {
        /// What was announced or had arrived.
        size: usize,
        /// What is allowed.
        limit: usize,
    },
    /// The bind was answered with a `bind_nak`.
    #[error("the server refused the connection: {0}")]
    BindRejected(BindRejection),
    /// The server is there, but the interface is not.
    #[error("the server does not offer interface {0} on this port; check the port")]
    InterfaceRejected(Interface),
    /// The association group to be joined has ended, and its context handles with it.
    #[error(
        "the server does not know the association group: it has restarted, or this connection \
         comes from another IP address than the group's first"
    )]
    GroupGone,
    /// This side's security provider gave up.
    #[error(transparent)]
    Auth(#[from] AuthError),
    /// The server did not accept the log-on. With NTLM this shows at the first call.
    #[error(
        "the server refused the log-on ({0:?}); check the user, domain and password, and that the \
         server accepts this kind of authentication"
    )]
    LogonRefused(Fault),
    /// A PDU was not protected as agreed, or was changed on its way.
    #[error("a PDU's signature is missing or wrong; something on the network may alter traffic")]
    BadSignature,
    /// The server sent a `shutdown` PDU (MS-RPCE 3.3.3.4.2).
    #[error("the server asked for the connection to be closed")]
    Shutdown,
    /// Windows lets call ids neither pass 2³¹ nor wrap (MS-RPCE 3.3.3.5.2).
    #[error("the connection has used up its call ids; open another")]
    CallIdsExhausted,
}

/// The reason in a `bind_nak` (MS-RPCE 2.2.2.5).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BindRejection(pub u16);

impl BindRejection {
    /// No reason is given.
    pub const UNSPECIFIED: Self = Self(0);
    /// The server lacks resources.
    pub const LIMIT_EXCEEDED: Self = Self(2);
    /// The bind broke the protocol.
    pub const PROTOCOL_ERROR: Self = Self(4);
    /// The server does not know the kind of authentication.
    pub const UNKNOWN_AUTH_TYPE: Self = Self(8);
    /// The security provider rejected the token.
    pub const INVALID_CHECKSUM: Self = Self(9);
}

impl fmt::Display for BindRejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UNSPECIFIED => f.write_str(
                "it gave no reason; with Kerberos, check that the service name is this server's \
                 and that its clock is right",
            ),
            Self(1) | Self::LIMIT_EXCEEDED => f.write_str("it is too busy; try again later"),
            Self::PROTOCOL_ERROR => f.write_str("it saw a protocol error"),
            Self::UNKNOWN_AUTH_TYPE => f.write_str("it does not offer this kind of log-on"),
            Self::INVALID_CHECKSUM => {
                f.write_str("it rejected the log-on; check the credentials and the service name")
            }
            Self(other) => write!(f, "reason {other}"),
        }
    }
}
