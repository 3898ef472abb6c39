//! Bodies on the command line: `--as` to show them, and `--format` to write them.

use clap::ValueEnum;
use msmq::formatters::{self, Decoder, Format, Value};
use msmq::{Body, BodyType, activex, binary, xml};
use serde::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::exit::{Failure, Outcome};

#[derive(clap::Args, Clone, Default)]
pub struct Viewing {
    /// How to show a decoded body
    #[arg(long = "as", value_name = "VIEW", default_value = "json", ignore_case = true)]
    view: View,
    /// The charset of text that declares none, in place of UTF-8
    #[arg(long, value_name = "NAME", value_parser = charset)]
    charset: Option<(String, Decoder)>,
}

#[derive(ValueEnum, Clone, Copy, Default, PartialEq)]
enum View {
    /// As a JSON value
    #[default]
    Json,
    /// A string as it is, and an object as XML
    Xml,
}

fn charset(name: &str) -> Result<(String, Decoder), formatters::Error> {
    Ok((name.to_owned(), Decoder::new().charset(name)?))
}

/// What could be made of a body.
#[derive(Serialize, Default)]
pub struct Shown {
    pub body_format: Option<Format>,
    pub root_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_error: Option<String>,
    /// What `--charset` said, without which `body` could not be checked against its bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
}

impl Viewing {
    pub fn with_charset(name: Option<&str>) -> Result<Self, formatters::Error> {
        Ok(Self { charset: name.map(charset).transpose()?, view: View::Json })
    }

    pub fn decoder(&self) -> Decoder {
        self.charset.as_ref().map(|(_, decoder)| decoder.clone()).unwrap_or_default()
    }

    pub fn as_xml(&self) -> bool {
        self.view == View::Xml
    }

    pub fn show(&self, body: &Body) -> Shown {
        let charset = self.charset.as_ref().map(|(name, _)| name.clone());
        let (decoder, mut shown) = (self.decoder(), Shown { charset, ..Shown::default() });
        let value = decoder.inspect(body).and_then(|decoded| {
            (shown.body_format, shown.root_type) = (Some(decoded.format), decoded.root_type);
            // Asking bytes for their text gives the reason why they are none.
            match self.as_xml() || decoded.format == Format::Bytes {
                true => decoder.text(body).map(Value::String),
                false => Ok(decoded.value),
            }
        });
        match value {
            Ok(value) => Shown { body: Some(value), ..shown },
            Err(error) => Shown { body_error: Some(error.to_string()), ..shown },
        }
    }
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Formatter {
    /// As XmlMessageFormatter writes it
    Xml,
    /// As BinaryMessageFormatter writes it
    Binary,
    /// As ActiveXMessageFormatter writes it
    Activex,
    /// With no formatter; text as UTF-8
    Raw,
}

impl Formatter {
    pub fn of(format: Format) -> Option<Self> {
        match format {
            Format::Xml => Some(Self::Xml),
            Format::Binary => Some(Self::Binary),
            Format::ActiveX => Some(Self::Activex),
            Format::Text | Format::Bytes => Some(Self::Raw),
            _ => None,
        }
    }

    pub fn text(self, text: String) -> Outcome<Body> {
        self.value(&Json::String(text), None)
    }

    /// `body_type` chooses among the ways in which ActiveX writes one value.
    pub fn value(self, value: &Json, body_type: Option<BodyType>) -> Outcome<Body> {
        let fits = |body: &Result<Body, formatters::Error>| {
            body.as_ref().is_ok_and(|body| Some(body.body_type()) == body_type)
        };
        let body = match (self, value) {
            (Self::Raw, Json::String(text)) => Ok(text.as_str().into()),
            (Self::Raw, _) => Ok(value.to_string().into()),
            _ if has_object(value) => {
                return Err(Failure::usage(
                    "a JSON object does not say which .NET type it is; give its XML as a string, or send it as JSON text, either with --format raw",
                ));
            }
            (Self::Xml, _) => xml::encode(&Typed(value)),
            (Self::Binary, _) => binary::encode(&Typed(value)),
            (Self::Activex, _) => {
                let ascii = value.as_str().map(activex::encode_ascii);
                let mut others = ascii.into_iter().chain([activex::encode_com(&Typed(value))]);
                others.find(fits).unwrap_or_else(|| activex::encode(&Typed(value)))
            }
        };
        body.map_err(Failure::usage)
    }
}

pub fn has_object(value: &Json) -> bool {
    value.is_object() || value.as_array().is_some_and(|items| items.iter().any(has_object))
}

/// A JSON value with the types that C# gives its literals: a whole number is an `int` if it fits.
struct Typed<'a>(&'a Json);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.0.as_i64()) {
            (Json::Array(items), _) => serializer.collect_seq(items.iter().map(Typed)),
            (_, Some(long)) => match i32::try_from(long) {
                Ok(int) => serializer.serialize_i32(int),
                Err(_) => serializer.serialize_i64(long),
            },
            (other, None) => other.serialize(serializer),
        }
    }
}
