//! The result codes of MSMQ's remote calls.

use std::fmt;

/// The result of a remote call: an MSMQ code (MS-MQMQ 2.4), or one of the `NTSTATUS` values that
/// MS-MQRR also returns. Any number is carried.
///
/// ```
/// use msmq_proto::Hresult;
///
/// let code = Hresult(0xC00E_0003);
/// assert_eq!(code, Hresult::QUEUE_NOT_FOUND);
/// assert!(code.to_string().starts_with("0xC00E0003 MQ_ERROR_QUEUE_NOT_FOUND: "));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Hresult(pub u32);

macro_rules! codes {
    ($($constant:ident = $code:literal, $name:literal, $help:literal;)*) => {
        impl Hresult {
            $(
                #[doc = concat!("`", $name, "`: ", $help, ".")]
                pub const $constant: Self = Self($code);
            )*

            fn name_and_help(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($code => Some(($name, $help)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    OK = 0, "MQ_OK", "the call succeeded";
    ERROR = 0xC00E_0001, "MQ_ERROR",
        "the server gave no reason; its Application event log may hold one";
    PROPERTY = 0xC00E_0002, "MQ_ERROR_PROPERTY", "the server rejected a property of the call";
    QUEUE_NOT_FOUND = 0xC00E_0003, "MQ_ERROR_QUEUE_NOT_FOUND",
        "the server has no such queue, or hides it from this user; check the name, or create the \
         queue on the server";
    QUEUE_NOT_ACTIVE = 0xC00E_0004, "MQ_ERROR_QUEUE_NOT_ACTIVE",
        "the queue is empty and open nowhere, or does not exist";
    QUEUE_EXISTS = 0xC00E_0005, "MQ_ERROR_QUEUE_EXISTS", "a queue already has that path name";
    INVALID_PARAMETER = 0xC00E_0006, "MQ_ERROR_INVALID_PARAMETER",
        "the server rejected an argument; after an acknowledgment, it no longer held the message";
    INVALID_HANDLE = 0xC00E_0007, "MQ_ERROR_INVALID_HANDLE",
        "the server no longer knows the open queue or the held message; open or receive again";
    OPERATION_CANCELLED = 0xC00E_0008, "MQ_ERROR_OPERATION_CANCELLED",
        "the wait was cancelled, or its queue was closed";
    SHARING_VIOLATION = 0xC00E_0009, "MQ_ERROR_SHARING_VIOLATION",
        "exclusive access clashes with another receiver; stop it, or have both share the queue";
    SERVICE_NOT_AVAILABLE = 0xC00E_000B, "MQ_ERROR_SERVICE_NOT_AVAILABLE",
        "the Message Queuing service is not running; start it on the server";
    MACHINE_NOT_FOUND = 0xC00E_000D, "MQ_ERROR_MACHINE_NOT_FOUND",
        "the server does not know the computer in the address; check its name";
    NO_DS = 0xC00E_0013, "MQ_ERROR_NO_DS",
        "the server cannot reach Active Directory; use a DIRECT= name, which needs none";
    ILLEGAL_QUEUE_PATHNAME = 0xC00E_0014, "MQ_ERROR_ILLEGAL_QUEUE_PATHNAME",
        "the server cannot read the path name; a private queue's is host\\private$\\name";
    ILLEGAL_PROPERTY_VALUE = 0xC00E_0018, "MQ_ERROR_ILLEGAL_PROPERTY_VALUE",
        "a property's value is out of range";
    ILLEGAL_PROPERTY_VT = 0xC00E_0019, "MQ_ERROR_ILLEGAL_PROPERTY_VT",
        "a property's value has the wrong type";
    IO_TIMEOUT = 0xC00E_001B, "MQ_ERROR_IO_TIMEOUT", "no message arrived in time";
    ILLEGAL_CURSOR_ACTION = 0xC00E_001C, "MQ_ERROR_ILLEGAL_CURSOR_ACTION",
        "the cursor is on no message yet; peek at the current one before the next";
    MESSAGE_ALREADY_RECEIVED = 0xC00E_001D, "MQ_ERROR_MESSAGE_ALREADY_RECEIVED",
        "the message at the cursor has left the queue; move on to the next";
    ILLEGAL_FORMATNAME = 0xC00E_001E, "MQ_ERROR_ILLEGAL_FORMATNAME",
        "the server cannot read the format name; check its spelling";
    UNSUPPORTED_FORMATNAME_OPERATION = 0xC00E_0020, "MQ_ERROR_UNSUPPORTED_FORMATNAME_OPERATION",
        "this kind of address does not allow the operation; try a DIRECT=OS: or DIRECT=TCP: name";
    CANNOT_IMPERSONATE_CLIENT = 0xC00E_0024, "MQ_ERROR_CANNOT_IMPERSONATE_CLIENT",
        "the server cannot act as this user; log on with an account that it knows";
    ACCESS_DENIED = 0xC00E_0025, "MQ_ERROR_ACCESS_DENIED",
        "this user lacks the right; grant Receive Message or Peek Message on the queue, or, for \
         management, use an administrator";
    PRIVILEGE_NOT_HELD = 0xC00E_0026, "MQ_ERROR_PRIVILEGE_NOT_HELD",
        "this user lacks a privilege on the server; use an administrator";
    INSUFFICIENT_RESOURCES = 0xC00E_0027, "MQ_ERROR_INSUFFICIENT_RESOURCES",
        "the server is short of memory, disk or quota; drain its queues, or raise the quota";
    ILLEGAL_PROPID = 0xC00E_0039, "MQ_ERROR_ILLEGAL_PROPID",
        "the server does not know a property that was asked for; it may be too old";
    UNSUPPORTED_ACCESS_MODE = 0xC00E_0045, "MQ_ERROR_UNSUPPORTED_ACCESS_MODE",
        "the queue cannot be opened with that access and share mode";
    QUEUE_NOT_AVAILABLE = 0xC00E_004B, "MQ_ERROR_QUEUE_NOT_AVAILABLE",
        "the server cannot read the queue at present; open it again";
    TRANSACTION_USAGE = 0xC00E_0050, "MQ_ERROR_TRANSACTION_USAGE",
        "the operation needs a transaction and has none, or the reverse; check the queue's kind";
    TRANSACTION_SEQUENCE = 0xC00E_0051, "MQ_ERROR_TRANSACTION_SEQUENCE",
        "the server does not know the transaction, or it has ended";
    STALE_HANDLE = 0xC00E_0056, "MQ_ERROR_STALE_HANDLE",
        "the service has restarted since the queue was opened; open it again";
    QUEUE_DELETED = 0xC00E_005A, "MQ_ERROR_QUEUE_DELETED",
        "the queue was deleted while open; create it on the server, and open it again";
    DEPEND_WKS_LICENSE_OVERFLOW = 0xC00E_0067, "MQ_ERROR_DEPEND_WKS_LICENSE_OVERFLOW",
        "the server takes no more clients; close some";
    REMOTE_MACHINE_NOT_AVAILABLE = 0xC00E_0069, "MQ_ERROR_REMOTE_MACHINE_NOT_AVAILABLE",
        "the server cannot reach the computer in the address; connect to the queue's own host";
    UNSUPPORTED_OPERATION = 0xC00E_006A, "MQ_ERROR_UNSUPPORTED_OPERATION",
        "the server is in workgroup mode; use a private queue and a DIRECT= name";
    MESSAGE_NOT_FOUND = 0xC00E_0088, "MQ_ERROR_MESSAGE_NOT_FOUND",
        "the queue holds no such message; it may have expired or gone to another receiver";
    OPERATION_NOT_SUPPORTED_BY_REMOTE_COMPUTER = 0xC00E_008B,
        "MQ_ERROR_OPERATION_NOT_SUPPORTED_BY_REMOTE_COMPUTER",
        "the server's version of MSMQ lacks this operation";
    MESSAGE_LOCKED_UNDER_TRANSACTION = 0xC00E_009C, "MQ_ERROR_MESSAGE_LOCKED_UNDER_TRANSACTION",
        "a transaction holds the message; try again when it has ended";
    STATUS_INVALID_HANDLE = 0xC000_0008, "STATUS_INVALID_HANDLE",
        "the server does not know the cursor; create another";
    STATUS_INVALID_PARAMETER = 0xC000_000D, "STATUS_INVALID_PARAMETER",
        "the server rejected an argument; a move must stay among one queue and its subqueues";
    STATUS_ACCESS_DENIED = 0xC000_0022, "STATUS_ACCESS_DENIED",
        "the queue is not open for this operation; open it for receiving";
    STATUS_NOT_FOUND = 0xC000_0225, "STATUS_NOT_FOUND",
        "no such request is waiting; it may have just been answered";
}

impl Hresult {
    /// Whether the top bit is set. Informational codes are not failures.
    pub const fn is_failure(self) -> bool {
        self.0 >> 31 == 1
    }

    /// `Err(self)` for a failure.
    pub const fn ok(self) -> Result<(), Self> {
        if self.is_failure() { Err(self) } else { Ok(()) }
    }

    /// The name in Microsoft's documentation, such as `MQ_ERROR_QUEUE_NOT_FOUND`.
    pub fn name(self) -> Option<&'static str> {
        self.name_and_help().map(|(name, _)| name)
    }
}

impl fmt::Debug for Hresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:08X}", self.0)?;
        self.name().map_or(Ok(()), |name| write!(f, " {name}"))
    }
}

impl fmt::Display for Hresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown = "look this code up in MS-MQMQ 2.4 or MS-ERREF";
        write!(f, "{self:?}: {}", self.name_and_help().map_or(unknown, |(_, help)| help))
    }
}

impl std::error::Error for Hresult {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_bit_decides_failure_for_unknown_codes_too() {
        assert_eq!(Hresult(0x400E_0001).ok(), Ok(()));
        let unknown = Hresult(0x8007_000E).ok().unwrap_err();
        assert_eq!(unknown.name(), None);
        assert!(unknown.to_string().starts_with("0x8007000E: "));
    }
}
