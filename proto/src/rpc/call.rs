//! What every interface is described with.

use std::fmt;

use uuid::{Uuid, uuid};

use super::ndr::{Ndr, ndr_as, ndr_struct};
use crate::Hresult;

/// The arguments of a remote method.
pub trait Call: Ndr {
    /// The interface that has the method.
    const INTERFACE: Interface;
    /// The method's number there.
    const OPNUM: u16;
    /// A request is padded to a multiple of this, which MS-RPCE 2.2.2.13 allows.
    const PAD_TO: usize = 1;
    /// The output parameters and the return value.
    type Response: Ndr + Send + 'static;
}

/// Implements [`Call`] for each `opnum: Arguments => Response` of an interface.
macro_rules! calls {
    ($interface:expr; $($opnum:literal: $call:ty => $response:ty,)*) => {$(
        impl $crate::rpc::Call for $call {
            const INTERFACE: $crate::rpc::Interface = $interface;
            const OPNUM: u16 = $opnum;
            type Response = $response;
        }
    )*};
}
pub(super) use calls;

ndr_struct! {
    /// An interface or a transfer syntax (`p_syntax_id_t`, MS-RPCE 2.2.2.7).
    #[derive(Copy, Hash)]
    pub struct Interface {
        /// Its identity.
        pub uuid: Uuid,
        /// The major version.
        pub major: u16,
        /// The minor version.
        pub minor: u16,
    }
}

/// The transfer syntax NDR 2.0 (C706 appendix I).
pub(super) const NDR: Interface = Interface::new(uuid!("8a885d04-1ceb-11c9-9fe8-08002b104860"), 2);

impl Interface {
    /// Version `major`.0 of an interface.
    pub const fn new(uuid: Uuid, major: u16) -> Self {
        Self { uuid, major, minor: 0 }
    }

    /// Whether a server of this version can serve a client that asks for `wanted`.
    pub fn serves(&self, wanted: &Self) -> bool {
        (self.uuid, self.major) == (wanted.uuid, wanted.major) && self.minor >= wanted.minor
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} v{}.{}", self.uuid, self.major, self.minor)
    }
}

/// The server's name for state that it keeps for an association group (MS-RPCE 3.3.1.4.1).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ContextHandle(pub [u8; 20]);

ndr_as!(ContextHandle, [u8; 20], 4, |handle| handle.0, Self);

impl ContextHandle {
    /// No handle: what closing one returns.
    pub const NULL: Self = Self([0; 20]);

    /// A fresh handle: no attributes, then a random UUID.
    pub fn random() -> Self {
        let mut handle = Self::NULL;
        handle.0[4..].copy_from_slice(&Uuid::new_v4().to_bytes_le());
        handle
    }
}

/// The status of a fault PDU: the RPC runtime's (C706 appendix E), or the [`Hresult`] of a method
/// with no return value (MS-MQRR 3.1.4.2).
///
/// Servers need not sign faults, so even on a sealed connection one proves nothing about the
/// server. A forged one cannot stand in for a sealed answer unnoticed: the next answer would
/// fail its check.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fault(pub u32);

impl Fault {
    /// The log-on failed, or its level is too low.
    pub const ACCESS_DENIED: Self = Self(5);
    /// The server does not know the kind of authentication (MS-RPCE 3.3.3.5.3).
    pub const UNKNOWN_AUTH_SERVICE: Self = Self(0x6D3);
    /// The arguments could not be decoded (MS-RPCE 3.1.3.5.2).
    pub const BAD_STUB_DATA: Self = Self(0x6F7);
    /// The security provider rejected a token or a signature.
    pub const SECURITY_PACKAGE: Self = Self(0x721);
    /// The call was given up before it had an answer.
    pub const CANCELLED: Self = Self(0x1C00_000D);
    /// The context handle is closed, or belongs to another association group.
    pub const CONTEXT_MISMATCH: Self = Self(0x1C00_001A);
    /// The interface has no such method.
    pub const UNKNOWN_METHOD: Self = Self(0x1C01_0002);
    /// The connection has not bound the interface.
    pub const UNKNOWN_INTERFACE: Self = Self(0x1C01_0003);
    /// A PDU broke the protocol (MS-RPCE 3.3.3.5.7).
    pub const PROTOCOL_ERROR: Self = Self(0x1C01_000B);
    /// Too many calls are in progress.
    pub const TOO_BUSY: Self = Self(0x1C01_0014);

    /// The method's own failure, if that is what this is.
    pub fn hresult(self) -> Option<Hresult> {
        Hresult(self.0).ok().err()
    }
}

impl From<Hresult> for Fault {
    fn from(result: Hresult) -> Self {
        Self(result.0)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RPC fault 0x{:08X}", self.0)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(result) = self.hresult() {
            return result.fmt(f);
        }
        let meaning = match *self {
            Self::ACCESS_DENIED => "access denied; the server wants a user that it accepts",
            Self::UNKNOWN_AUTH_SERVICE => "the server does not offer this kind of log-on",
            Self::BAD_STUB_DATA => "the server could not decode the call",
            Self::SECURITY_PACKAGE => "the server rejected the log-on or a signature",
            Self::CANCELLED => "the server gave the call up",
            Self::CONTEXT_MISMATCH => "the server no longer knows the handle; open the queue again",
            Self::UNKNOWN_METHOD => "the server lacks this method; it may be too old",
            Self::UNKNOWN_INTERFACE => "the server does not offer the interface; check the port",
            Self::PROTOCOL_ERROR => "the server saw a protocol error",
            Self::TOO_BUSY => "the server is too busy; try again later",
            _ => "look this status up in MS-ERREF",
        };
        write!(f, "{self:?}: {meaning}")
    }
}

impl std::error::Error for Fault {}
