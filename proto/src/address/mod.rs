//! Queue addresses (MS-MQMQ 2.1): what they name, and their canonical spelling.

mod error;
mod format;
mod parse;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, SocketAddrV4};
use std::str::FromStr;
use std::sync::Arc;

use uuid::Uuid;

pub use error::AddressError;

/// The name of a queue, or of several.
///
/// It parses from what people paste: path names, format names, `net.msmq` URIs and
/// `queue@machine`. It displays as the canonical format name, and compares without regard to case.
///
/// ```
/// # use msmq_proto::Address;
/// let address: Address = "net.msmq://app01/private/orders".parse()?;
/// assert_eq!(address.to_string(), r"DIRECT=OS:app01\private$\orders");
/// # Ok::<(), msmq_proto::AddressError>(())
/// ```
#[derive(Clone)]
pub struct Address(Arc<Spelled>);

struct Spelled {
    kind: AddressKind,
    folded: String,
    /// Where the first backslash of `folded` ends.
    path_start: usize,
    /// A direct name as packets carry it: UTF-16, without `DIRECT=` (MS-MQQB 4.1.7).
    wire: Vec<u8>,
}

/// What an [`Address`] names.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the parts that each variant's line spells")]
pub enum AddressKind {
    /// `DIRECT=OS:computer\queue` or `DIRECT=TCP:ip\queue` (MS-MQMQ 2.1.2).
    Direct { computer: Computer, queue: QueuePath, suffix: Option<Suffix> },
    /// `DIRECT=HTTP://authority/msmq/queue`, or HTTPS.
    Http { secure: bool, authority: String, queue: QueuePath },
    /// `PUBLIC=guid` (MS-MQMQ 2.1.3).
    Public { guid: Uuid, suffix: Option<Suffix> },
    /// `PRIVATE=machine\number` (MS-MQMQ 2.1.4).
    Private { machine: Uuid, number: u32, suffix: Option<Suffix> },
    /// `MACHINE=machine;queue` (MS-MQMQ 2.1.6).
    Machine { machine: Uuid, queue: SystemQueue },
    /// `DL=guid@domain` (MS-MQMQ 2.1.5).
    DistributionList { guid: Uuid, domain: Option<String> },
    /// `CONNECTOR=guid` (MS-MQMQ 2.1.6).
    Connector(Uuid),
    /// `MULTICAST=ip:port` (MS-MQMQ 2.1.6).
    Multicast(SocketAddrV4),
    /// Several addresses, joined by commas (MS-MQMQ 2.1.7).
    List(Vec<Address>),
    /// A direct name from a received message that follows no grammar known here, kept as it came.
    Foreign(String),
}

/// The protocol and server of a direct name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Computer {
    /// `TCP:`, an address that the server holds.
    Tcp(IpAddr),
    /// `OS:`, the name that the server calls itself.
    Os(String),
}

/// A queue on a given computer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum QueuePath {
    /// `private$\name`.
    Private(String),
    /// A queue that is listed in the directory.
    Public(String),
    /// One of the computer's own queues.
    System(SystemQueue),
}

/// The queues that every computer has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SystemQueue {
    /// Copies of messages sent with the journal flag.
    Journal,
    /// Non-transactional messages that could not be delivered.
    DeadLetter,
    /// Transactional messages that could not be delivered.
    TransactionalDeadLetter,
}

/// A part of a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Suffix {
    /// Copies of the messages that were received from the queue.
    Journal,
    /// A named subqueue.
    Subqueue(String),
}

impl Address {
    /// Builds a direct name from its parts, checking each.
    pub fn direct(computer: Computer, queue: QueuePath) -> Result<Self, AddressError> {
        parse::checked(AddressKind::Direct { computer, queue, suffix: None })
    }

    /// Parses as `str::parse` does, with `home` standing for `.` and for a computer left out.
    pub fn parse_on(text: &str, home: &Computer) -> Result<Self, AddressError> {
        parse::address(text, Some(home))
    }

    /// The journal or a subqueue of the same queue; with `None`, the queue itself.
    pub fn with_suffix(&self, new: Option<Suffix>) -> Result<Self, AddressError> {
        let mut kind = self.kind().clone();
        match &mut kind {
            AddressKind::Direct { suffix, .. }
            | AddressKind::Public { suffix, .. }
            | AddressKind::Private { suffix, .. } => *suffix = new,
            _ if new.is_none() => {}
            _ => return Err(parse::no_suffix(self)),
        }
        parse::checked(kind)
    }

    /// What the address names.
    #[inline]
    pub fn kind(&self) -> &AddressKind {
        &self.0.kind
    }

    /// The journal or subqueue, if the address names one.
    pub fn suffix(&self) -> Option<&Suffix> {
        match self.kind() {
            AddressKind::Direct { suffix, .. }
            | AddressKind::Public { suffix, .. }
            | AddressKind::Private { suffix, .. } => suffix.as_ref(),
            _ => None,
        }
    }

    /// The members of a list, or else this address alone.
    pub fn elements(&self) -> &[Address] {
        match self.kind() {
            AddressKind::List(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }

    /// Whether only the server itself puts messages here: journals, dead letters and subqueues.
    pub fn is_read_only(&self) -> bool {
        self.suffix().is_some()
            || matches!(
                self.kind(),
                AddressKind::Direct { queue: QueuePath::System(_), .. }
                    | AddressKind::Machine { .. }
            )
    }

    /// The canonical format name in lower case, which equal addresses share.
    #[doc(hidden)]
    pub fn folded(&self) -> &str {
        &self.0.folded
    }

    /// What follows the computer in a direct name, in lower case: `private$\orders`.
    #[inline]
    pub fn folded_path(&self) -> Option<&str> {
        let AddressKind::Direct { .. } = self.kind() else { return None };
        self.0.folded.get(self.0.path_start..)
    }

    /// Reads a direct name as packets and calls carry it, without `DIRECT=`.
    pub fn from_wire_name(name: &str) -> Self {
        parse::direct(name, None)
            .ok()
            .and_then(|kind| parse::checked(kind).ok())
            .unwrap_or_else(|| Self::new(AddressKind::Foreign(name.to_owned())))
    }

    /// `PUBLIC=guid`.
    pub fn public(guid: Uuid) -> Self {
        Self::new(AddressKind::Public { guid, suffix: None })
    }

    /// `PRIVATE=machine\number`.
    pub fn private(machine: Uuid, number: u32) -> Self {
        Self::new(AddressKind::Private { machine, number, suffix: None })
    }

    pub(crate) fn wire_name(&self) -> &[u8] {
        &self.0.wire
    }

    pub(crate) fn new(kind: AddressKind) -> Self {
        let text = kind.to_string();
        let mut wire = Vec::new();
        crate::utf16::append(text.strip_prefix("DIRECT=").unwrap_or_default(), &mut wire);
        let folded = text.to_lowercase();
        let path_start = folded.find('\\').map_or(0, |at| at + 1);
        Self(Arc::new(Spelled { kind, folded, path_start, wire }))
    }
}

impl Computer {
    /// `TCP:` for an IP address, with or without brackets, and `OS:` for anything else.
    pub fn new(host: &str) -> Self {
        parse::ip(host).map_or_else(|| Self::Os(host.to_owned()), Self::Tcp)
    }

    /// The name or address alone, to connect to.
    pub fn host(&self) -> String {
        match self {
            Self::Tcp(ip) => ip.to_string(),
            Self::Os(name) => name.clone(),
        }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        parse::address(text, None)
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.folded == other.0.folded
    }
}

impl Eq for Address {}

impl Hash for Address {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.folded.hash(state);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({self})")
    }
}

impl fmt::Display for AddressKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tail = |suffix: &Option<Suffix>| match suffix {
            None => String::new(),
            Some(Suffix::Journal) => ";JOURNAL".to_owned(),
            Some(Suffix::Subqueue(name)) => format!(";{name}"),
        };
        match self {
            Self::Direct { computer, queue, suffix } => {
                write!(f, r"DIRECT={computer}\{queue}{}", tail(suffix))
            }
            Self::Http { secure, authority, queue } => {
                let scheme = if *secure { "HTTPS" } else { "HTTP" };
                let path = queue.to_string().replace('\\', "/");
                write!(f, "DIRECT={scheme}://{authority}/msmq/{path}")
            }
            Self::Public { guid, suffix } => write!(f, "PUBLIC={guid}{}", tail(suffix)),
            Self::Private { machine, number, suffix } => {
                write!(f, r"PRIVATE={machine}\{number:08x}{}", tail(suffix))
            }
            Self::Machine { machine, queue } => write!(f, "MACHINE={machine};{queue}"),
            Self::DistributionList { guid, domain: None } => write!(f, "DL={guid}"),
            Self::DistributionList { guid, domain: Some(name) } => write!(f, "DL={guid}@{name}"),
            Self::Connector(guid) => write!(f, "CONNECTOR={guid}"),
            Self::Multicast(group) => write!(f, "MULTICAST={group}"),
            Self::List(elements) => {
                f.write_str(&elements.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Foreign(name) => write!(f, "DIRECT={name}"),
        }
    }
}

impl fmt::Display for Computer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(ip) => write!(f, "TCP:{ip}"),
            Self::Os(name) => write!(f, "OS:{name}"),
        }
    }
}

impl fmt::Display for QueuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Private(name) => write!(f, r"private$\{name}"),
            Self::Public(name) => f.write_str(name),
            Self::System(queue) => write!(f, "SYSTEM$;{queue}"),
        }
    }
}

impl fmt::Display for SystemQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Journal => "JOURNAL",
            Self::DeadLetter => "DEADLETTER",
            Self::TransactionalDeadLetter => "DEADXACT",
        })
    }
}
