//! Message bodies. The fixtures were written by .NET's own serializers, on Mono and .NET 8 or 10.

mod bad_input;
mod contoso;
mod dotnet;
mod reading;
mod round_trips;
mod vectors;
mod writing;

use msmq_formatters::{Body, BodyType};

/// A file in `fixtures`, with the body type that its extension stands for.
fn fixture(name: &str) -> Body {
    let body_type = match name.rsplit('.').next() {
        Some("nrbf") => BodyType::BINARY,
        Some("nmf") => BodyType::BYTES,
        _ => BodyType::NONE,
    };
    let path = format!("{}/formatters/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    Body::new(std::fs::read(path).unwrap(), body_type)
}

/// By way of text, as a reader of the JSON gets it: a float is then as short as it was written.
fn to_json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn json_of(body: &Body) -> serde_json::Value {
    to_json(&msmq_formatters::inspect(body).unwrap().value)
}
