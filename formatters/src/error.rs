//! The crate's one error.

use std::fmt::{self, Display};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The body is truncated or corrupt, or is not in the format named.
    Malformed,
    /// The body or value is past one of the [`limits`](crate::limits).
    Limit,
    /// The body is valid, but uses something that cannot be read here.
    Unsupported,
    /// The body is not text in the charset that applies.
    NotText,
    /// The body does not fit the Rust type asked for.
    Mismatch,
    /// The body's type is not one that the decoder accepts.
    NotAccepted,
    /// The format cannot carry the value.
    Unencodable,
    /// A format or charset of that name does not exist.
    UnknownName,
}

/// Why a body could not be read or written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<usize>,
    /// Innermost first, the order in which they become known.
    steps: Vec<String>,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where reading stopped, in bytes. For XML it counts in the document's text as UTF-8.
    pub fn offset(&self) -> Option<usize> {
        self.0.offset
    }

    /// The member concerned, such as `Lines[2].Quantity`. Empty for the body as a whole.
    pub fn path(&self) -> String {
        join(&self.0.steps)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, offset: None, steps: Vec::new() }))
    }

    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn mismatch(message: impl Display) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn unencodable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unencodable, message)
    }

    /// Adds an offset, unless a more exact one is already there.
    pub(crate) fn at(mut self, offset: usize) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(crate) fn in_member(mut self, name: impl Display) -> Self {
        self.0.steps.push(format!(".{name}"));
        self
    }

    pub(crate) fn in_item(mut self, index: impl Display) -> Self {
        self.0.steps.push(format!("[{index}]"));
        self
    }
}

fn join(steps: &[String]) -> String {
    let path: String = steps.iter().rev().map(String::as_str).collect();
    path.strip_prefix('.').unwrap_or(&path).to_owned()
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        // Both the path and the message quote the body.
        let shown = |text: &str| msmq_proto::shown_up_to(1000, text);
        match self.0.steps.len() {
            0 => {}
            1..=SHOWN => write!(f, "{}: ", shown(&self.path()))?,
            all => write!(f, "{}…: ", shown(&join(&self.0.steps[all - SHOWN..])))?,
        }
        f.write_str(&shown(&self.0.message))?;
        self.0.offset.map_or(Ok(()), |offset| write!(f, " (at offset {offset})"))
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::mismatch(message)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::mismatch(
            "the body has no such member: check its spelling and case, \
             or make it an Option if it can be null",
        )
        .in_member(field)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::unencodable(message)
    }
}
