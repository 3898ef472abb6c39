//! `BinaryMessageFormatter`: the .NET Remoting Binary Format, MS-NRBF.
//!
//! The receiver looks up classes and fields by name, so yours must be the same as its own.
//!
//! | Rust | .NET |
//! | --- | --- |
//! | `Vec<T>`, sets | `List<T>` |
//! | `Box<[T]>`, `&[T]`, `[T; N]` | `T[]` |
//! | `Vec<u8>` | `byte[]` |
//! | `HashMap<K, V>`, `BTreeMap<K, V>` | `Dictionary<K, V>` |
//! | struct | a class or struct |
//! | enum of unit variants | an enum |
//! | enum whose variants hold structs | a base class, and a subclass for each variant |

mod expand;
mod graph;
mod layout;
mod parse;
mod place;
mod records;
mod view;
mod write;

use std::collections::HashMap;

use msmq_proto::{Body, BodyType};
use serde::Serialize;

pub(crate) use self::graph::Graph;
use crate::error::Error;
use crate::primitive::Primitive;
use crate::ser::to_value;

/// Writes a primitive or a string, or an array, list or dictionary of them.
///
/// Your own types need an [`Encoder`], to name their assembly.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Body, Error> {
    Encoder { assembly: None, ..Encoder::new("") }.encode(value)
}

/// Writes your own types under the receiver's names for them.
///
/// ```
/// use msmq_formatters::binary::{Class, Encoder};
///
/// #[derive(serde::Serialize)]
/// #[serde(rename_all = "PascalCase")]
/// struct Job { name: String, priority: Priority }
///
/// #[derive(serde::Serialize)]
/// enum Priority { Low, High }
///
/// let priority = Class::new("Contoso.Priority").variant("Low", 1u8).variant("High", 200u8);
/// let encoder = Encoder::new("Contoso.Jobs")
///     .namespace("Contoso.Jobs")
///     .auto_properties()
///     .class("Priority", priority);
///
/// let body = encoder.encode(&Job { name: "backup".into(), priority: Priority::High })?;
/// let sent = msmq_formatters::inspect(&body)?;
/// assert_eq!(sent.root_type.as_deref(), Some("Contoso.Jobs.Job"));
/// assert_eq!(sent.value.get("Priority").and_then(|value| value.as_integer()), Some(200));
/// # Ok::<(), msmq_formatters::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Encoder {
    assembly: Option<String>,
    namespace: Option<String>,
    auto_properties: bool,
    classes: HashMap<String, Class>,
}

impl Encoder {
    /// An encoder for the types of one assembly: `Contoso.Orders`, or its full name with version.
    pub fn new(assembly: impl Into<String>) -> Self {
        let assembly = Some(assembly.into());
        Self { assembly, namespace: None, auto_properties: false, classes: HashMap::new() }
    }

    /// The namespace of the classes, which are otherwise named as serde names your types.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Says that members are auto-properties, `{ get; set; }`, and not fields.
    ///
    /// A member that is renamed to a field's exact name, such as `<Id>k__BackingField` or
    /// `Entity+revision`, is written under that name either way.
    #[must_use]
    pub fn auto_properties(mut self) -> Self {
        self.auto_properties = true;
        self
    }

    /// Describes the one type that serde calls `name`, where it differs from the rest.
    #[must_use]
    pub fn class(mut self, name: impl Into<String>, class: Class) -> Self {
        self.classes.insert(name.into(), class);
        self
    }

    /// Writes a value.
    pub fn encode<T: Serialize + ?Sized>(&self, value: &T) -> Result<Body, Error> {
        Ok(Body::new(write::stream(self, &to_value(value)?)?, BodyType::BINARY))
    }
}

/// One .NET class, struct or enum, for [`Encoder::class`].
#[derive(Debug, Clone)]
pub struct Class {
    name: String,
    assembly: Option<String>,
    auto_properties: Option<bool>,
    variants: HashMap<String, Primitive>,
}

impl Class {
    /// A type with this full name, such as `Contoso.Orders.Order` or `Contoso.Outer+Inner`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), assembly: None, auto_properties: None, variants: HashMap::new() }
    }

    /// Its assembly, if that is not the encoder's.
    #[must_use]
    pub fn assembly(mut self, assembly: impl Into<String>) -> Self {
        self.assembly = Some(assembly.into());
        self
    }

    /// Whether its members are auto-properties, if that is not as the encoder says.
    #[must_use]
    pub fn auto_properties(mut self, auto_properties: bool) -> Self {
        self.auto_properties = Some(auto_properties);
        self
    }

    /// An enum variant's number, in the enum's underlying type. Otherwise it is the variant's
    /// place as an `int`, counted from 0: serde does not see Rust's discriminants.
    #[must_use]
    pub fn variant(mut self, name: impl Into<String>, number: impl Into<Primitive>) -> Self {
        self.variants.insert(name.into(), number.into());
        self
    }
}

/// Whether the bytes start with a SerializationHeaderRecord (MS-NRBF 2.6.1) as .NET writes it.
pub(crate) fn has_signature(bytes: &[u8]) -> bool {
    bytes.first() == Some(&records::HEADER) && bytes.get(5..17) == Some(&records::HEADER_END)
}
