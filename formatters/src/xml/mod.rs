//! `XmlMessageFormatter`: XML in the shape that .NET's `XmlSerializer` reads and writes.
//!
//! A struct is an element with a child for each field. Marks on a field's name, given with
//! `#[serde(rename)]`, do what .NET's attributes do. Every decoder and encoder understands them.
//!
//! | Name | In .NET |
//! | --- | --- |
//! | `@number` | `[XmlAttribute("number")]` |
//! | `#text` | `[XmlText]` |
//! | `amount*` | `[XmlElement("amount")]` on a list |
//! | `tags/tag` | `[XmlArray("tags"), XmlArrayItem("tag")]` |
//! | `@xmlns` | the namespace of this element and its children |

mod document;
mod node;
mod untyped;
mod write;

use msmq_proto::Body;
use serde::Serialize;

pub(crate) use self::document::{Document, Element};
pub(crate) use self::write::{Context, escape};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::names;
use crate::ser::to_value;
use crate::value::Value;

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// Writes a value as `XmlMessageFormatter` does, with the root element named after its type.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Body, Error> {
    Encoder::new().encode(value)
}

/// Writes XML for a receiver whose type has an `[XmlRoot]` name or namespace.
///
/// ```
/// let encoder = msmq_formatters::xml::Encoder::new().root("total").namespace("urn:contoso");
/// assert!(encoder.encode(&5)?.bytes().ends_with(br#"<total xmlns="urn:contoso">5</total>"#));
/// # Ok::<(), msmq_formatters::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Encoder {
    root: Option<String>,
    namespace: Option<String>,
}

impl Encoder {
    /// An encoder that names the root after the value's type, in no namespace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the root element.
    #[must_use]
    pub fn root(mut self, name: impl Into<String>) -> Self {
        self.root = Some(name.into());
        self
    }

    /// Puts the root element and its children in a namespace.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Writes a value.
    pub fn encode<T: Serialize + ?Sized>(&self, value: &T) -> Result<Body, Error> {
        let value = to_value(value)?;
        let root = match (&self.root, &value) {
            (Some(root), _) => names::escape(root).into_owned(),
            (None, Value::Null) => {
                crate::rust_type::dotnet_type(std::any::type_name::<T>()).xml_name()
            }
            (None, _) => value.type_name().xml_name(),
        };
        Ok(write::document(&root, self.namespace.as_deref(), &value, usize::MAX)?.into())
    }
}

/// `[XmlElement(DataType = "hexBinary")]`: put `#[serde(with = "xml::hex")]` on a `Vec<u8>`.
pub mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    /// Writes two upper-case digits for each byte.
    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        let digits = std::fmt::from_fn(|f| bytes.iter().try_for_each(|b| write!(f, "{b:02X}")));
        serializer.collect_str(&digits)
    }

    /// Reads two digits for each byte.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
        let text = String::deserialize(deserializer)?;
        let bytes: Option<_> = text.trim_ascii().as_bytes().chunks(2).map(byte).collect();
        bytes.ok_or_else(|| D::Error::custom("expected pairs of hexadecimal digits"))
    }
}

/// Whether text starts as a document does.
pub(crate) fn looks_like_xml(text: &str) -> bool {
    let markup = text.trim_ascii_start().strip_prefix('<').unwrap_or_default();
    markup.starts_with(|next| matches!(next, '?' | '!') || names::is_xml_name_start(next))
}

/// A string as it is, and anything else as a document.
pub(crate) fn text_view(value: Value, budget: &Budget) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        _ => write::document(&value.type_name().xml_name(), None, &value, budget.allowance()),
    }
}
