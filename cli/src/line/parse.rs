//! From a message line back to a message: a copy, with an id and a confirmation of its own.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use msmq::formatters::{self, Decoder, Format};
use msmq::{Address, Body, BodyType, Class, Client, Message, Mode, xml};
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::body::{self, Formatter, Viewing};
use crate::exit::{Failure, Outcome};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"body\": \"text\"}")]
struct Line<'a> {
    label: Option<String>,
    priority: Option<Whole<u8>>,
    delivery: Option<String>,
    class: Option<Whole<u16>>,
    correlation_id: Option<String>,
    body_type: Option<Whole<u32>>,
    body_length: Option<Whole<usize>>,
    body_format: Option<String>,
    root_type: Option<String>,
    charset: Option<String>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
    #[serde(borrow)]
    body_base64: Option<Borrowed<'a>>,
    encrypted: bool,
    extension_base64: Option<String>,
    application_tag: Option<Whole<u32>>,
    response_queue: Option<String>,
    journal: Option<bool>,
    dead_letter: Option<bool>,
    time_to_reach_queue: Option<Whole<u64>>,
    time_to_be_received: Option<Whole<u64>>,
    connector_type: Option<String>,
    // The rest describes the original, and is not a copy's to state.
    id: Option<IgnoredAny>,
    class_name: IgnoredAny,
    destination: IgnoredAny,
    body_error: IgnoredAny,
    admin_queue: IgnoredAny,
    acks: IgnoredAny,
    sent_time: IgnoredAny,
    arrived_time: IgnoredAny,
    lookup_id: IgnoredAny,
    transaction: IgnoredAny,
    sender_sid: IgnoredAny,
    unverified_signature_base64: IgnoredAny,
}

/// A whole number, also as `5.0` or `"5"`, which is what a spreadsheet's export makes of it.
#[derive(Clone, Copy)]
struct Whole<T>(T);

impl<'de, T: FromStr> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let digits = text.trim_matches('"').trim();
        let number = digits.strip_suffix(".0").unwrap_or(digits).parse().map(Self);
        number.map_err(|_| {
            D::Error::custom(format_args!("{text:.40} is not a whole number in range"))
        })
    }
}

fn whole<T>(number: Option<Whole<T>>) -> Option<T> {
    number.map(|Whole(number)| number)
}

/// Serde borrows a `Cow` only where it is a field by itself.
#[derive(Deserialize)]
#[serde(transparent)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads one line. `format` is the `--format` flag, and `client` completes a response queue's name.
pub fn parse(text: &str, format: Option<Formatter>, client: &Client) -> Outcome<Message> {
    if !text.trim_start().starts_with('{') {
        return Err(Failure::usage(r#"a line must be one JSON object, such as {"body": "text"}"#));
    }
    let line: Line<'_> = serde_json::from_str(text).map_err(|error| {
        let error = error.to_string().replace(" at line 1 column ", " at column ");
        Failure::usage(
            error.replace("trailing characters", "more follows the object, with no line feed,"),
        )
    })?;
    let mut message = Message::new(line.body(format)?);
    message.label = line.label.unwrap_or_default();
    if line.id.is_some() {
        // As in any copy: a NUL can be received, but not sent.
        message.label.retain(|c| c != '\0');
    }
    message.priority = whole(line.priority).unwrap_or(message.priority);
    if let Some(name) = &line.delivery {
        let modes = [Mode::Express, Mode::Recoverable, Mode::Transactional];
        let mode = modes.into_iter().find(|mode| mode.to_string().eq_ignore_ascii_case(name));
        message.mode =
            mode.ok_or_else(|| wrong("delivery", "use express, recoverable or transactional"))?;
    }
    message.class = whole(line.class).map_or(Class::NORMAL, Class);
    message.correlation_id = parsed("correlation_id", &line.correlation_id)?;
    let extension = line.extension_base64.unwrap_or_default();
    message.extension = base64("extension_base64", &extension)?.into();
    message.application_tag = whole(line.application_tag).unwrap_or_default();
    if let Some(queue) = line.response_queue.filter(|queue| !queue.is_empty()) {
        // A received message may hold a direct name that follows no known grammar.
        let as_received = queue.strip_prefix("DIRECT=").filter(|_| line.id.is_some());
        let address = as_received.map(Address::from_wire_name);
        let address = address.map_or_else(|| client.address(&queue), Ok);
        message.response_queue = Some(address.map_err(|error| wrong("response_queue", error))?);
    }
    message.journal = line.journal.unwrap_or_default();
    message.dead_letter = line.dead_letter.unwrap_or_default();
    message.time_to_reach_queue = whole(line.time_to_reach_queue).map(Duration::from_secs);
    message.time_to_be_received = whole(line.time_to_be_received).map(Duration::from_secs);
    message.connector_type = parsed("connector_type", &line.connector_type)?;
    Ok(message)
}

impl Line<'_> {
    fn body(&self, format: Option<Formatter>) -> Outcome<Body> {
        let body_type = BodyType(whole(self.body_type).unwrap_or_default());
        match (&self.body_base64, self.body) {
            _ if self.encrypted => Err(Failure::usage("an encrypted body cannot be copied")),
            (Some(Borrowed(bytes)), shown) => {
                let body = Body::new(base64("body_base64", bytes)?, body_type);
                let viewing = Viewing::with_charset(self.charset.as_deref());
                let viewing = viewing.map_err(|error| wrong("charset", error))?;
                if shown.is_some_and(|shown| !is_view_of(shown, &body, &viewing.decoder())) {
                    return Err(Failure::usage(
                        "`body` does not match `body_base64`; remove `body_base64` to send the edited `body`, or `body` to send the bytes",
                    ));
                }
                convert(body, format, &viewing)
            }
            (None, Some(_)) if self.charset.is_some() => {
                Err(wrong("charset", "a `body` alone is not written in it; remove it"))
            }
            (None, Some(value)) => {
                let value = serde_json::from_str(value.get()).map_err(|e| wrong("body", e))?;
                match format {
                    Some(format) => format.value(&value, Some(body_type)),
                    None => self.encode_as_stated(&value),
                }
            }
            (None, None) if whole(self.body_length).is_some_and(|length| length > 0) => Err(
                Failure::usage("the line has a `body_length` but no body; peek without --no-body"),
            ),
            (None, None) => Ok(Body::new(Vec::new(), body_type)),
        }
    }

    /// Encodes a `body` that stands alone, as the kind of body that the line says it is.
    fn encode_as_stated(&self, value: &Json) -> Outcome<Body> {
        let body_type = whole(self.body_type).map(BodyType);
        let formatter = match (parsed::<Format>("body_format", &self.body_format)?, body_type) {
            (Some(format), _) => Formatter::of(format)
                .ok_or_else(|| wrong("body_format", format_args!("{format} cannot be written")))?,
            (None, Some(BodyType::BINARY)) => Formatter::Binary,
            (None, Some(other)) if other != BodyType::NONE => Formatter::Activex,
            _ if body::has_object(value) && self.root_type.is_none() => Formatter::Raw,
            _ => Formatter::Xml,
        };
        let root = self.root_type.as_deref();
        let body = match (formatter, value, root.filter(|root| *root != "string")) {
            // A whole document, as `--as xml` shows it.
            (Formatter::Xml, Json::String(text), Some(_)) if text.trim_start().starts_with('<') => {
                let body = Body::from(text.as_str());
                if formatters::text(&body).map_err(|error| wrong("body", error))? != *text {
                    return Err(wrong("body", "it goes as UTF-8; remove its XML declaration"));
                }
                body
            }
            (Formatter::Xml, Json::String(text), Some(root)) => {
                xml::Encoder::new().root(root).encode(text).map_err(|error| wrong("body", error))?
            }
            _ => formatter.value(value, body_type)?,
        };
        if formatter == Formatter::Raw {
            return Ok(Body::new(body.bytes().clone(), body_type.unwrap_or_default()));
        }
        let written_root = || formatters::inspect(&body).ok().and_then(|read| read.root_type);
        if body_type.is_some_and(|stated| stated != body.body_type())
            || root.is_some_and(|root| written_root().as_deref() != Some(root))
        {
            return Err(Failure::usage(
                "`body` cannot be written as its `body_type` and `root_type` say; give `body_base64`, or choose a --format",
            ));
        }
        Ok(body)
    }
}

/// The same value as another formatter writes it. Raw, or its own format, keeps the bytes.
fn convert(body: Body, format: Option<Formatter>, viewing: &Viewing) -> Outcome<Body> {
    let Some(format) = format.filter(|format| *format != Formatter::Raw) else { return Ok(body) };
    let shown = viewing.show(&body);
    if shown.body_format.and_then(Formatter::of) == Some(format) {
        return Ok(body);
    }
    let value =
        shown.body.ok_or_else(|| wrong("body_base64", shown.body_error.unwrap_or_default()));
    format.value(&serde_json::to_value(value?).map_err(Failure::usage)?, None)
}

/// Whether `shown` is what `--as json` or `--as xml` shows of `body`.
fn is_view_of(shown: &RawValue, body: &Body, decoder: &Decoder) -> bool {
    let json = decoder.inspect(body).ok().and_then(|d| serde_json::to_string(&d.value).ok());
    if json.as_deref() == Some(shown.get()) {
        return true;
    }
    // Another program may have written the line again, in its own order and spelling.
    let Ok(shown) = serde_json::from_str::<Json>(shown.get()) else { return false };
    json.and_then(|json| serde_json::from_str(&json).ok()).is_some_and(|json| same(&json, &shown))
        || shown.as_str().is_some_and(|text| decoder.text(body).is_ok_and(|ours| ours == text))
}

/// Equality, except that `1.0` is `1`.
fn same(one: &Json, other: &Json) -> bool {
    match (one, other) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => one == other,
    }
}

fn base64(field: &str, text: &str) -> Outcome<Vec<u8>> {
    STANDARD.decode(text).map_err(|e| wrong(field, format_args!("not base64: {e}")))
}

fn parsed<T: FromStr<Err: Display>>(field: &str, text: &Option<String>) -> Outcome<Option<T>> {
    let text = text.as_deref().filter(|text| !text.is_empty());
    text.map(str::parse).transpose().map_err(|error| wrong(field, error))
}

fn wrong(field: &str, why: impl Display) -> Failure {
    Failure::usage(format_args!("`{field}`: {why}"))
}
