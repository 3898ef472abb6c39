//! The formatters, by name.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind};

/// A way of writing a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `XmlMessageFormatter`, and any other XML.
    Xml,
    /// `BinaryMessageFormatter`.
    Binary,
    /// `ActiveXMessageFormatter` and COM.
    ActiveX,
    /// WCF's `netMsmqBinding`.
    Wcf,
    /// Text with no formatter.
    Text,
    /// Bytes with no formatter.
    Bytes,
}

impl Format {
    const ALL: [Self; 6] =
        [Self::Xml, Self::Binary, Self::ActiveX, Self::Wcf, Self::Text, Self::Bytes];

    fn name(self) -> &'static str {
        match self {
            Self::Xml => "xml",
            Self::Binary => "binary",
            Self::ActiveX => "activex",
            Self::Wcf => "wcf",
            Self::Text => "text",
            Self::Bytes => "bytes",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|f| f.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let all = Self::ALL.map(Self::name).join(", ");
            let message = format_args!("no format is called {name:?}: use one of {all}");
            Error::new(ErrorKind::UnknownName, message)
        })
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
