//! Message lines: a message with every property, as one line of JSON or one row of a table.

mod parse;

use std::fmt::Display;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use msmq::formatters::Value;
use msmq::{Acks, Address, BodyError, LookupId, MessageId, Mode, ReceivedMessage, Sid, Uuid};
use serde::{Serialize, Serializer};

use crate::body::{Shown, Viewing};
use crate::exit::{Failure, Outcome};
use crate::output::Output;

pub use parse::parse;

/// A message id's column: a GUID, a backslash and most numbers.
pub const ID_WIDTH: usize = 43;

const ACKS: [(Acks, &str); 4] = [
    (Acks::REACHED, "reached"),
    (Acks::NOT_REACHED, "not_reached"),
    (Acks::RECEIVED, "received"),
    (Acks::NOT_RECEIVED, "not_received"),
];

pub fn ack_names(acks: Acks) -> Vec<&'static str> {
    ACKS.iter().filter(|(ack, _)| acks.contains(*ack)).map(|(_, name)| *name).collect()
}

/// Serializes as the string that it displays as.
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_string())
    }
}

#[derive(Serialize)]
struct Line {
    id: Text<MessageId>,
    label: String,
    priority: u8,
    delivery: Text<Mode>,
    class: u16,
    class_name: String,
    destination: Option<Text<Address>>,
    correlation_id: Option<Text<MessageId>>,
    body_type: u32,
    body_length: usize,
    #[serde(flatten)]
    shown: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    encrypted: bool,
    extension_base64: String,
    application_tag: u32,
    response_queue: Option<Text<Address>>,
    admin_queue: Option<Text<Address>>,
    acks: Vec<&'static str>,
    journal: bool,
    dead_letter: bool,
    time_to_reach_queue: Option<u64>,
    time_to_be_received: Option<u64>,
    sent_time: Option<Timestamp>,
    arrived_time: Option<Timestamp>,
    /// A string, since many readers of JSON round numbers this large.
    lookup_id: Option<Text<LookupId>>,
    transaction: Option<Transaction>,
    connector_type: Option<Text<Uuid>>,
    sender_sid: Option<Text<Sid>>,
    unverified_signature_base64: Option<String>,
}

#[derive(Serialize)]
struct Transaction {
    id: u32,
    first: bool,
    last: bool,
}

/// Prints a message. A body that cannot be decoded is shown as its bytes, with the reason.
pub fn print(message: &ReceivedMessage, viewing: &Viewing, out: &mut Output) -> Outcome {
    let body = message.body();
    let shown = match &body {
        Ok(body) => Some(viewing.show(body)),
        Err(BodyError::NotFetched) => None,
        Err(error) => Some(Shown { body_error: Some(error.to_string()), ..Shown::default() }),
    };
    if out.is_table() {
        return print_row(message, shown, out);
    }
    let time = |time: SystemTime| Timestamp::try_from(time).ok();
    let (acks, class) = (message.acks(), message.class());
    let transaction = message.transaction();
    out.json(&Line {
        id: Text(message.id()),
        label: message.label(),
        priority: message.priority(),
        delivery: Text(message.mode()),
        class: class.0,
        class_name: format!("{class:?}"),
        destination: message.destination().map(Text),
        correlation_id: message.correlation_id().map(Text),
        body_type: message.body_type().0,
        body_length: message.body_len(),
        body_base64: shown.is_some().then(|| STANDARD.encode(message.raw_body())),
        shown,
        encrypted: body == Err(BodyError::Encrypted),
        extension_base64: STANDARD.encode(message.extension()),
        application_tag: message.application_tag(),
        response_queue: message.response_queue().map(Text),
        admin_queue: message.admin_queue().map(Text),
        acks: ack_names(acks),
        journal: message.journal(),
        dead_letter: message.dead_letter(),
        time_to_reach_queue: message.time_to_reach_queue().map(|time| time.as_secs()),
        time_to_be_received: message.time_to_be_received().map(|time| time.as_secs()),
        sent_time: time(message.sent_time()),
        arrived_time: time(message.arrived_time()),
        lookup_id: message.lookup_id().map(Text),
        transaction: transaction.map(|t| Transaction { id: t.id, first: t.first, last: t.last }),
        connector_type: message.connector_type().map(Text),
        sender_sid: message.sender_sid().map(Text),
        unverified_signature_base64: message.unverified_signature().map(|s| STANDARD.encode(s)),
    })
}

/// The body is never cut short, as the row may be all that is left of the message.
fn print_row(message: &ReceivedMessage, shown: Option<Shown>, out: &mut Output) -> Outcome {
    let mut body = match &shown {
        None => format!("({} bytes)", message.body_len()),
        Some(Shown { body: Some(Value::String(text)), .. }) => text.clone(),
        Some(Shown { body: Some(value), .. }) => {
            serde_json::to_string(value).map_err(Failure::new)?
        }
        Some(Shown { body_error, .. }) => {
            let why = body_error.as_deref().unwrap_or_default();
            format!("({why}) base64:{}", STANDARD.encode(message.raw_body()))
        }
    };
    if message.class() != msmq::Class::NORMAL {
        body.insert_str(0, &format!("[{:?}] ", message.class()));
    }
    let columns = [("ID", ID_WIDTH), ("PRI", 3), ("LABEL", 16), ("BODY", 0)];
    let (id, priority) = (message.id().to_string(), message.priority().to_string());
    out.row(columns, [id, priority, message.label(), body]);
    Ok(())
}
