//! WCF's `netMsmqBinding`: SOAP envelopes, in text or binary, inside MC-NMF framing.
//!
//! [`decode`](crate::decode) reads a body that holds one call, into a struct with a field for each
//! of the operation's parameters. A session holds many calls: [`read`] gives each of them.

mod nbfx;

use msmq_proto::Body;
use serde::de::DeserializeOwned;

use self::nbfx::Dictionary;
use crate::charset::{self, Charset};
use crate::de::from_node;
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::reader::Reader;
use crate::type_name::{self, TypeName};
use crate::value::{Member, Value};
use crate::xml::{Document, Element};

// Record types, MC-NMF 2.2.1.
const VERSION: u8 = 0x00;
const MODE: u8 = 0x01;
const VIA: u8 = 0x02;
const KNOWN_ENCODING: u8 = 0x03;
const EXTENSIBLE_ENCODING: u8 = 0x04;
const SIZED_ENVELOPE: u8 = 0x06;
const END: u8 = 0x07;
const PREAMBLE_END: u8 = 0x0C;

// Modes, MC-NMF 2.2.3.2.
const SIMPLEX: u8 = 3;
const SINGLETON_SIZED: u8 = 4;

/// All that one MSMQ message carries for WCF.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// Whether it is a session, and not a datagram with exactly one message.
    pub is_session: bool,
    /// The address that it was sent to: `net.msmq://host/private/queue`.
    pub via: String,
    /// The calls, in order.
    pub messages: Vec<Message>,
}

/// One call: a SOAP envelope.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    action: Option<String>,
    operation: String,
    xml: String,
}

/// Reads the framing and every envelope of a body.
pub fn read(body: &Body) -> Result<Transfer, Error> {
    let mut reader = Reader::new(body.bytes());
    let budget = Budget::for_body(body.bytes().len())?;
    expect(&mut reader, [VERSION, 1], "version 1 of the framing")?;
    let _minor_version = reader.u8()?;
    expect(&mut reader, [MODE], "a mode record")?;
    let is_session = match reader.u8()? {
        SIMPLEX => true,
        SINGLETON_SIZED => false,
        mode => return Err(reader.malformed(format_args!("netMsmqBinding has no mode {mode}"))),
    };
    expect(&mut reader, [VIA], "a via record")?;
    let via = reader.string()?.to_owned();
    let mut encoding = Encoding::read(&mut reader).map_err(|error| error.at(reader.offset()))?;
    if !is_session {
        return Ok(Transfer {
            is_session,
            via,
            messages: vec![encoding.message(reader, &budget)?],
        });
    }
    expect(&mut reader, [PREAMBLE_END], "the end of the preamble")?;
    let mut messages = Vec::new();
    while reader.rest().first() != Some(&END) {
        expect(&mut reader, [SIZED_ENVELOPE], "an envelope or the end record")?;
        messages.push(encoding.message(reader.sized()?, &budget)?);
    }
    Ok(Transfer { is_session, via, messages })
}

fn expect<const N: usize>(reader: &mut Reader<'_>, bytes: [u8; N], what: &str) -> Result<()> {
    let offset = reader.offset();
    if reader.array()? != bytes {
        return Err(Error::malformed(format_args!("expected {what}")).at(offset));
    }
    Ok(())
}

pub(crate) fn has_signature(bytes: &[u8]) -> bool {
    matches!(bytes, [VERSION, 1, 0, MODE, SIMPLEX | SINGLETON_SIZED, VIA, ..])
}

enum Encoding<'a> {
    Text(Option<Charset>),
    /// MC-NBFS.
    Binary,
    /// MC-NBFSE, with the strings that the session has defined so far.
    BinarySession(Dictionary<'a>),
}

impl<'a> Encoding<'a> {
    /// An envelope encoding record, MC-NMF 2.2.3.4.
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let content_type = match reader.u8()? {
            KNOWN_ENCODING => match reader.u8()? {
                0 | 3 => "text/xml",
                // The first `<` or a BOM gives the byte order.
                1 | 2 | 4 | 5 => "text/xml; charset=utf-16",
                6 => "multipart/related",
                7 => "application/soap+msbin1",
                8 => "application/soap+msbinsession1",
                other => {
                    return Err(Error::malformed(format_args!("no encoding is number {other}")));
                }
            },
            EXTENSIBLE_ENCODING => reader.string()?,
            _ => return Err(Error::malformed("expected an encoding record")),
        };
        let mut parts = content_type.split(';').map(str::trim);
        match parts.next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "application/soap+msbin1" => Ok(Self::Binary),
            "application/soap+msbinsession1" => Ok(Self::BinarySession(Dictionary::default())),
            "text/xml" | "application/xml" | "application/soap+xml" => {
                let name = parts.find_map(|part| part.strip_prefix("charset="));
                Ok(Self::Text(name.and_then(|name| charset::by_name(name.trim_matches('"')).ok())))
            }
            other => Err(Error::unsupported(format_args!(
                "envelopes of type {other} are not read: have the sender use text or plain binary"
            ))),
        }
    }

    fn message(&mut self, mut envelope: Reader<'a>, budget: &Budget) -> Result<Message> {
        let offset = envelope.offset();
        let xml = match self {
            Self::Text(named) => charset::raw_text(envelope.rest(), *named)
                .map(|raw| without_declaration(&raw.text).into()),
            Self::Binary => nbfx::to_xml(envelope, &Dictionary::default(), budget),
            Self::BinarySession(dictionary) => {
                dictionary.extend(envelope.sized()?)?;
                nbfx::to_xml(envelope, dictionary, budget)
            }
        };
        xml.and_then(|xml| Message::new(xml, budget)).map_err(|error| error.at(offset))
    }
}

/// Once decoded, the text is no longer in the charset that it declares.
fn without_declaration(xml: &str) -> &str {
    let declared = xml.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>"));
    declared.map_or(xml, |(_, rest)| rest)
}

impl Message {
    fn new(xml: String, budget: &Budget) -> Result<Self> {
        let document = Document::parse(&xml, budget)?;
        let action = document.root().child("Header").and_then(|header| header.child("Action"));
        let action = action.map(|action| action.text().trim_ascii().to_owned());
        let operation =
            soap_body(&document)?.children().next().map_or("", Element::name).to_owned();
        Ok(Self { action, operation, xml })
    }

    /// The WS-Addressing action, which names the contract and the operation.
    pub fn action(&self) -> Option<&str> {
        self.action.as_deref()
    }

    /// The name of the element in the SOAP body, which is the operation's. Empty if there is none.
    pub fn operation(&self) -> &str {
        &self.operation
    }

    /// The whole envelope as text, whichever way it was encoded.
    pub fn xml(&self) -> &str {
        &self.xml
    }

    /// The arguments, as a struct with a field for each parameter, or as an enum with such a
    /// variant for each operation.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.with_body(|body| from_node(body.children().next().unwrap_or(body).node()))
    }

    /// The SOAP body as a dynamic value.
    pub fn value(&self) -> Result<Value, Error> {
        self.with_body(|body| body.untyped())
    }

    fn with_body<R>(&self, view: impl FnOnce(Element<'_>) -> Result<R>) -> Result<R> {
        let budget = Budget::for_body(self.xml.len().min(crate::limits::MAX_BODY))?;
        view(soap_body(&Document::parse(&self.xml, &budget)?)?)
    }
}

fn soap_body<'a>(envelope: &'a Document<'a>) -> Result<Element<'a>> {
    envelope.root().child("Body").ok_or_else(|| Error::malformed("the envelope has no SOAP body"))
}

impl Transfer {
    pub(crate) fn only_message(&self) -> Result<&Message> {
        match self.messages.as_slice() {
            [only] => Ok(only),
            all => Err(Error::mismatch(format_args!(
                "the body is a WCF session of {} messages: use wcf::read, and decode each",
                all.len()
            ))),
        }
    }

    pub(crate) fn into_value(self) -> Result<Value> {
        let any = TypeName::plain(type_name::OBJECT);
        let object = |members: [(&str, Value); 3]| {
            Value::object(any.clone(), members.map(|(name, value)| Member::new(name, value)).into())
        };
        let message = |message: Message| {
            let untyped = message.value()?;
            let action = message.action.map_or(Value::Null, Value::String);
            Ok(object([
                ("action", action),
                ("untyped", untyped),
                ("xml", Value::String(message.xml)),
            ]))
        };
        let messages = self.messages.into_iter().map(message).collect::<Result<_>>()?;
        let mode = if self.is_session { "session" } else { "datagram" };
        Ok(object([
            ("mode", Value::String(mode.to_owned())),
            ("via", Value::String(self.via)),
            ("messages", Value::array(any.clone(), messages)),
        ]))
    }
}
