//! Reads and writes the MSMQ message bodies that .NET and COM applications use.
//!
//! ```
//! use msmq_formatters::{binary, decode, xml};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! #[serde(rename_all = "PascalCase")]
//! struct Order {
//!     number: i32,
//!     total: rust_decimal::Decimal,
//! }
//!
//! let order = Order { number: 7, total: "19.90".parse()? };
//! let as_xml = xml::encode(&order)?;
//! let as_binary = binary::Encoder::new("Contoso").namespace("Contoso.Orders").encode(&order)?;
//!
//! assert_eq!(decode::<Order>(&as_xml)?, order);
//! assert_eq!(decode::<Order>(&as_binary)?, order);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Any body has three views: your own type ([`decode`]), a dynamic [`Value`] that serializes as
//! JSON ([`inspect`]), and [`text`]. A [`Decoder`] gives the same with options. [`xml`], [`binary`]
//! and [`activex`] write bodies, and raw text or bytes become one with `Body::from`.
//!
//! Decoding needs none of the sender's assemblies, runs no code, and keeps within [`limits`].

#![forbid(unsafe_code)]

pub mod activex;
pub mod binary;
pub mod limits;
pub mod wcf;
pub mod xml;

mod charset;
mod dataset;
mod de;
mod decoder;
mod error;
mod format;
mod json;
mod names;
mod primitive;
mod reader;
mod rust_type;
mod ser;
mod time;
mod type_name;
mod value;

pub use decoder::{Decoded, Decoder};
pub use error::{Error, ErrorKind};
pub use format::Format;
pub use msmq_proto::{Body, BodyType};
pub use primitive::Primitive;
pub use time::{DateTime, Zone};
pub use type_name::TypeName;
pub use value::{Enum, List, Map, Member, Object, Value};

/// Reads a body of any format as your own type.
pub fn decode<T: serde::de::DeserializeOwned>(body: &Body) -> Result<T, Error> {
    Decoder::new().decode(body)
}

/// Reads a body of any format and type as a dynamic value.
pub fn inspect(body: &Body) -> Result<Decoded, Error> {
    Decoder::new().inspect(body)
}

/// Reads a body as text: a string as it is, and any object as XML in XmlSerializer's shape.
pub fn text(body: &Body) -> Result<String, Error> {
    Decoder::new().text(body)
}
