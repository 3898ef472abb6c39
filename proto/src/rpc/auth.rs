//! The seam between RPC and a security provider (MS-RPCE 3.3.1.5.2).

use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;

use super::ndr::{DecodeError, ndr_as};
use super::{Error, UserName};
use crate::shown::shown;

/// A security provider's number (MS-RPCE 2.2.1.1.7).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AuthType(pub u8);

ndr_as!(AuthType, u8);

impl AuthType {
    /// SPNEGO.
    pub const NEGOTIATE: Self = Self(9);
    /// NTLM.
    pub const NTLM: Self = Self(10);
}

/// How well calls are protected (MS-RPCE 2.2.1.1.8). Our client uses the lowest or the highest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuthLevel(pub u8);

ndr_as!(AuthLevel, u8);

impl AuthLevel {
    /// The caller is anonymous.
    pub const NONE: Self = Self(1);
    /// The caller has logged on, but its calls are not protected.
    pub const CONNECT: Self = Self(2);
    /// Calls are signed.
    pub const INTEGRITY: Self = Self(5);
    /// Calls are signed and encrypted: "sealed".
    pub const PRIVACY: Self = Self(6);
}

/// The client's half of one log-on.
pub trait Initiator: Debug + Send {
    /// The provider's number.
    fn auth_type(&self) -> AuthType;

    /// Takes the server's token, which is empty the first time.
    fn step(&mut self, token: &[u8]) -> Result<Step, AuthError>;
}

/// What an [`Initiator`] does next.
#[derive(Debug)]
pub enum Step {
    /// Send this token, and expect another.
    Continue(Vec<u8>),
    /// The log-on is complete on this side.
    Done {
        /// A token that gets no answer.
        last: Option<Vec<u8>>,
        /// Protects the calls from now on.
        sealer: Box<dyn Sealer>,
    },
}

/// Protects the PDUs of one connection, each in place and in the order of the wire.
///
/// `pdu` runs from the header through the `sec_trailer`, and is signed whole. The part
/// `secret` of it is encrypted.
pub trait Sealer: Debug + Send {
    /// The size of the tokens that [`seal`](Self::seal) writes, for bodies padded to 16 bytes.
    fn token_len(&self) -> usize;

    /// Protects an outgoing PDU, and fills in its token.
    fn seal(&mut self, pdu: &mut [u8], secret: Range<usize>, token: &mut [u8])
    -> Result<(), Error>;

    /// Decrypts and verifies an incoming PDU.
    fn unseal(&mut self, pdu: &mut [u8], secret: Range<usize>, token: &[u8]) -> Result<(), Error>;
}

/// Why a security provider ended a log-on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// A token could not be decoded.
    #[error("a log-on token is malformed: {0}")]
    Malformed(#[from] DecodeError),
    /// The peer offers less protection than we accept.
    #[error("the peer does not agree to {0}, and weaker authentication is never used")]
    TooWeak(&'static str),
    /// There is no such account.
    #[error("there is no user {}; check the name and the domain", shown(&.0.to_string()))]
    UnknownUser(UserName),
    /// The client's proof does not fit the account's password.
    #[error("the password for {} is wrong", shown(&.0.to_string()))]
    WrongPassword(UserName),
    /// The message integrity code does not fit the tokens exchanged.
    #[error("the log-on was altered on its way")]
    Tampered,
    /// Kerberos found two clocks too far apart.
    #[error(
        "the clocks of this machine, the domain controller and the server differ by more than \
         Kerberos allows, usually five minutes; synchronize them"
    )]
    ClockSkew,
    /// The domain has no account with this service principal name.
    #[error(
        "the domain does not know the service name {0}; use the server's full DNS name, or set a \
         name that `setspn -L SERVER` lists"
    )]
    UnknownService(String),
    /// No Kerberos key distribution center answered.
    #[error("cannot reach the KDC at {address} ({cause}); set the address of a domain controller")]
    KdcUnreachable {
        /// Its host and port.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// A keytab cannot be read, or lacks the account's current key.
    #[error("the keytab {} {problem}", path.display())]
    Keytab {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and the remedy.
        problem: String,
    },
    /// The provider failed for a reason of its own.
    #[error("the log-on failed: {0}")]
    Provider(String),
}
