//! A program's arguments: literal text, with properties in braces.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use msmq::Error;
use msmq::triggers::Firing;

type Property = fn(&Firing) -> Result<String, Error>;

/// By their names in a message line. One that a message lacks is empty.
const PROPERTIES: &[(&str, Property)] = &[
    ("id", |m| Ok(m.id().to_string())),
    ("label", |m| Ok(m.label())),
    ("priority", |m| Ok(m.priority().to_string())),
    ("delivery", |m| Ok(m.mode().to_string())),
    ("class", |m| Ok(m.class().0.to_string())),
    ("destination", |m| optional(m.destination())),
    ("correlation_id", |m| optional(m.correlation_id())),
    ("body", |m| m.text()),
    ("body_base64", |m| Ok(STANDARD.encode(m.raw_body()))),
    ("body_type", |m| Ok(m.body_type().0.to_string())),
    ("body_length", |m| Ok(m.body_len().to_string())),
    ("extension_base64", |m| Ok(STANDARD.encode(m.extension()))),
    ("application_tag", |m| Ok(m.application_tag().to_string())),
    ("response_queue", |m| optional(m.response_queue())),
    ("admin_queue", |m| optional(m.admin_queue())),
    ("acks", |m| Ok(crate::line::ack_names(m.acks()).join(","))),
    ("journal", |m| Ok(m.journal().to_string())),
    ("dead_letter", |m| Ok(m.dead_letter().to_string())),
    ("time_to_reach_queue", |m| seconds(m.time_to_reach_queue())),
    ("time_to_be_received", |m| seconds(m.time_to_be_received())),
    ("sent_time", |m| time(m.sent_time())),
    ("arrived_time", |m| time(m.arrived_time())),
    ("lookup_id", |m| optional(m.lookup_id())),
    ("transaction", |m| optional(m.transaction().map(|transaction| transaction.id))),
    ("connector_type", |m| optional(m.connector_type())),
    ("sender_sid", |m| optional(m.sender_sid())),
    ("source_machine", |m| Ok(m.id().source.to_string())),
    ("queue", |m| Ok(m.queue().to_string())),
    ("trigger", |m| Ok(m.trigger().to_owned())),
    ("rule", |m| Ok(m.rule().to_owned())),
    ("attempt", |m| Ok(m.attempt().to_string())),
];

fn optional(value: Option<impl ToString>) -> Result<String, Error> {
    Ok(value.map(|value| value.to_string()).unwrap_or_default())
}

fn seconds(time: Option<Duration>) -> Result<String, Error> {
    optional(time.map(|time| time.as_secs()))
}

fn time(time: SystemTime) -> Result<String, Error> {
    optional(Timestamp::try_from(time).ok())
}

enum Part {
    Literal(char),
    Property(Property),
}

/// One argument. Whatever a property holds, it stays one argument and is not read again.
pub struct Template(Vec<Part>);

impl Template {
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some(first) = text.chars().next() {
            let doubled = text.starts_with("{{") || text.starts_with("}}");
            if first != '{' || doubled {
                parts.push(Part::Literal(first));
                text = &text[first.len_utf8() + usize::from(doubled)..];
                continue;
            }
            let closed = text[1..].split_once('}');
            let (name, rest) = closed.ok_or("a { is not closed; write {{ for a brace itself")?;
            let Some((_, property)) = PROPERTIES.iter().find(|(known, _)| *known == name) else {
                let known: Vec<_> = PROPERTIES.iter().map(|(known, _)| *known).collect();
                let known = known.join(", ");
                return Err(format!(
                    "{{{name}}} is no property; write {{{{ for a brace itself, or one of {known}"
                ));
            };
            parts.push(Part::Property(*property));
            text = rest;
        }
        Ok(Self(parts))
    }

    /// Its text, if no property is in it.
    pub fn literal(&self) -> Option<String> {
        let literal = |part: &Part| match part {
            Part::Literal(c) => Some(*c),
            Part::Property(_) => None,
        };
        self.0.iter().map(literal).collect()
    }

    pub fn render(&self, firing: &Firing) -> Result<String, Error> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Literal(c) => text.push(*c),
                Part::Property(property) => text += &property(firing)?,
            }
        }
        // No system passes one on.
        Ok(text.replace('\0', "\u{fffd}"))
    }
}
