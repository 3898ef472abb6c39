//! Picks a body's formatter, and gives the three views of it.

use std::sync::Arc;

use msmq_proto::{Body, BodyType};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::binary::{self, Graph};
use crate::charset::{self, Charset, RawText};
use crate::de::from_node;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Format;
use crate::limits::Budget;
use crate::rust_type::Known;
use crate::type_name::{self, TypeName};
use crate::value::Value;
use crate::xml::{self, Document};
use crate::{activex, wcf};

/// Reads bodies, with options. Without any, use [`decode`](crate::decode) and its fellows.
///
/// ```
/// use msmq_formatters::{Decoder, xml};
///
/// let decoder = Decoder::new().accept("Contoso.Order, string");
/// let body = xml::encode("hello")?;
/// assert_eq!(decoder.type_of(&body)?, "string");
/// assert_eq!(decoder.decode::<String>(&body)?, "hello");
/// assert!(decoder.decode::<String>(&xml::encode(&42)?).is_err());
/// # Ok::<(), msmq_formatters::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Decoder {
    format: Option<Format>,
    charset: Option<Charset>,
    /// Each as the caller wrote it, and parsed.
    accepted: Vec<(String, Arc<TypeName>)>,
}

/// A body of unknown type, decoded. It serializes as `{"format", "value", "root_type"}`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Decoded {
    /// The formatter that read it.
    pub format: Format,
    /// The content.
    pub value: Value,
    /// A binary body's class without generic arguments, unless it is a string or an array.
    /// For XML, the name of the root element.
    pub root_type: Option<String>,
}

/// A body, parsed as far as every view needs.
enum Content<'a> {
    Xml(&'a Document<'a>),
    Binary(&'a Graph<'a>),
    ActiveX(Value),
    Wcf(wcf::Transfer),
    Text(&'a str),
    /// With the reason why it is not text, if that was tried.
    Bytes(Option<Error>),
}

impl Decoder {
    /// A decoder that recognises the formatter and accepts any type.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads every body in this format, whatever it looks like.
    #[must_use]
    pub fn format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// Names the charset of text that has no BOM and declares none, in place of UTF-8.
    pub fn charset(mut self, name: &str) -> Result<Self, Error> {
        self.charset = Some(charset::by_name(name)?);
        Ok(self)
    }

    /// Refuses bodies of any type but these, given as in C# and separated by commas:
    /// `"Contoso.Order, List<Order>, string"`. Each call adds to the list.
    ///
    /// A name without a namespace matches in any. XML holds no .NET namespace, so there the root
    /// element must be the one that the type would have. For WCF, name the operations.
    #[must_use]
    pub fn accept(mut self, type_names: &str) -> Self {
        let parsed = |name: &str| (name.to_owned(), TypeName::parse(name));
        self.accepted.extend(type_name::split_commas(type_names).map(parsed));
        self
    }

    /// Which type arrived: the [accepted](Self::accept) name that it matched, as you wrote it.
    /// With no such list, it is the name that the body gives.
    pub fn type_of(&self, body: &Body) -> Result<String, Error> {
        self.open(body, |content, _| self.identify(&content))
    }

    /// The body as your own type.
    pub fn decode<T: DeserializeOwned>(&self, body: &Body) -> Result<T, Error> {
        let bytes = || from_node(&Value::Bytes(body.bytes().to_vec()));
        // COM and hand-written senders put whole documents in strings and byte arrays.
        let or_document = |error: Error, text: &str, budget: &Budget| {
            let text = text.trim_start_matches('\u{FEFF}').trim_end_matches('\0');
            if self.format.is_some() || !xml::looks_like_xml(text) {
                return Err(error);
            }
            from_node(Document::parse(text, budget)?.root().node())
        };
        let from_string = |text: &str, budget: &Budget| {
            from_node(&Value::String(text.into())).or_else(|error| or_document(error, text, budget))
        };
        self.open(body, |content, budget| match content {
            Content::Xml(document) => from_node(document.root().node()),
            Content::Binary(graph) => match graph.root_string()? {
                Some(text) => from_string(text, budget),
                None => from_node(graph.root()),
            },
            Content::ActiveX(Value::String(text)) => from_string(&text, budget),
            Content::ActiveX(value @ Value::Bytes(_)) => from_node(&value).or_else(|error| {
                match charset::raw_text(body.bytes(), self.charset) {
                    Ok(raw) => or_document(error, &raw.text, budget),
                    Err(_) => Err(error),
                }
            }),
            Content::ActiveX(value) => from_node(&value),
            Content::Wcf(transfer) => transfer.only_message()?.decode(),
            Content::Text(_) if Known::of::<T>() == Known::Bytes => bytes(),
            Content::Text(text) => from_string(text, budget),
            Content::Bytes(None) if body.bytes().is_empty() => bytes()
                .or_else(|_| from_string("", budget))
                .map_err(|_| Error::mismatch("the body is empty")),
            Content::Bytes(cause) => bytes().map_err(|error| cause.unwrap_or(error)),
        })
    }

    /// The body as a dynamic value, for when its type is not known.
    pub fn inspect(&self, body: &Body) -> Result<Decoded, Error> {
        self.open(body, |content, _| {
            let (format, root_type, value) = match content {
                Content::Xml(document) => {
                    (Format::Xml, Some(document.root().name()), document.root().untyped()?)
                }
                Content::Binary(graph) => (Format::Binary, graph.root_class(), graph.value()?),
                Content::ActiveX(value) => (Format::ActiveX, None, value),
                Content::Wcf(transfer) => (Format::Wcf, None, transfer.into_value()?),
                Content::Text(text) => (Format::Text, None, Value::String(text.to_owned())),
                Content::Bytes(_) => (Format::Bytes, None, Value::Bytes(body.bytes().to_vec())),
            };
            Ok(Decoded { format, value, root_type: root_type.map(str::to_owned) })
        })
    }

    /// The body as text: a string as it is, and any object as XML in XmlSerializer's shape.
    pub fn text(&self, body: &Body) -> Result<String, Error> {
        self.open(body, |content, budget| match content {
            Content::Xml(document) => Ok(document.text_view().to_owned()),
            Content::Binary(graph) => xml::text_view(graph.value()?, budget),
            Content::ActiveX(value) => xml::text_view(value, budget),
            Content::Wcf(transfer) => {
                Ok(transfer.messages.iter().map(wcf::Message::xml).collect::<Vec<_>>().join("\n"))
            }
            Content::Text(text) => Ok(text.to_owned()),
            Content::Bytes(_) => {
                charset::raw_text(body.bytes(), self.charset).map(|raw| raw.text.into_owned())
            }
        })
    }

    /// The format that was named, or that the body type or a signature gives.
    fn stated_format(&self, body: &Body) -> Option<Format> {
        let (bytes, body_type) = (body.bytes(), body.body_type());
        let is_com = activex::is_body_type(body_type);
        match body_type {
            _ if self.format.is_some() => self.format,
            BodyType::BINARY => Some(Format::Binary),
            _ if (body_type == BodyType::BYTES || !is_com) && wcf::has_signature(bytes) => {
                Some(Format::Wcf)
            }
            _ if is_com => Some(Format::ActiveX),
            _ if binary::has_signature(bytes) => Some(Format::Binary),
            _ => bytes.is_empty().then_some(Format::Bytes),
        }
    }

    fn open<R>(
        &self,
        body: &Body,
        view: impl FnOnce(Content<'_>, &Budget) -> Result<R>,
    ) -> Result<R> {
        let bytes = body.bytes();
        let budget = Budget::for_body(bytes.len())?;
        let (graph, document, text);
        let content = match self.stated_format(body) {
            Some(Format::Binary) => {
                graph = Graph::parse(bytes, &budget)?;
                Content::Binary(&graph)
            }
            Some(Format::ActiveX) => Content::ActiveX(activex::read(body, self.charset)?),
            Some(Format::Wcf) => Content::Wcf(wcf::read(body)?),
            Some(Format::Bytes) => Content::Bytes(None),
            stated => {
                text = match body.body_type() {
                    activex::BSTR | activex::LPWSTR => {
                        charset::decode(bytes, encoding_rs::UTF_16LE)
                            .map(|text| RawText { text, is_misdeclared: false })
                    }
                    _ => charset::raw_text(bytes, self.charset),
                };
                match (&text, stated) {
                    (Err(cause), None) => Content::Bytes(Some(cause.clone())),
                    (Err(cause), _) => return Err(cause.clone()),
                    (Ok(raw), Some(Format::Text)) => Content::Text(&raw.text),
                    (Ok(raw), None) if raw.is_misdeclared || !xml::looks_like_xml(&raw.text) => {
                        Content::Text(&raw.text)
                    }
                    (Ok(raw), _) => {
                        document = Document::parse(&raw.text, &budget)?;
                        Content::Xml(&document)
                    }
                }
            }
        };
        if !self.accepted.is_empty() {
            self.identify(&content)?;
        }
        view(content, &budget)
    }

    fn identify(&self, content: &Content<'_>) -> Result<String> {
        let sent = match content {
            Content::Xml(document) => return self.identify_element(document.root().name()),
            Content::Wcf(transfer) => {
                let names = transfer.messages.iter().map(|m| self.identify_element(m.operation()));
                return Ok(names
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .next()
                    .unwrap_or_default());
            }
            Content::Binary(graph) => graph.root().type_name(),
            Content::ActiveX(value) => value.type_name(),
            Content::Text(_) => TypeName::plain(type_name::STRING),
            Content::Bytes(_) => Value::Bytes(Vec::new()).type_name(),
        };
        self.find_accepted(sent.to_string(), |accepted| accepted.describes(&sent))
    }

    fn identify_element(&self, name: &str) -> Result<String> {
        self.find_accepted(name.to_owned(), |accepted| accepted.xml_name() == name)
    }

    fn find_accepted(&self, sent: String, matches: impl Fn(&TypeName) -> bool) -> Result<String> {
        match self.accepted.iter().find(|(_, accepted)| matches(accepted)) {
            Some((name, _)) => Ok(name.clone()),
            None if self.accepted.is_empty() => Ok(sent),
            None => {
                let names: Vec<_> = self.accepted.iter().map(|(name, _)| name.as_str()).collect();
                let message = format!("the body is of type {sent}, not {}", names.join(" or "));
                Err(Error::new(ErrorKind::NotAccepted, message))
            }
        }
    }
}
