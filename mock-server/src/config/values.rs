//! The file's values that are checked as they are read, so that an error has their line.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub const BACKSLASH: &str =
    r"in double quotes a backslash starts an escape, so use single quotes, as in 'private$\orders'";

/// Text without control characters. `"CORP\bob"` and `".\new"` are good TOML, and each has one.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.contains(char::is_control) {
            true => Err(format!("the text holds a control character; {BACKSLASH}")),
            false => Ok(Self(text)),
        }
    }
}

/// Its errors do not repeat it, as serde's own would.
pub struct Password(pub String);

impl<'de> Deserialize<'de> for Password {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)
            .map_err(|_| D::Error::custom("put the password in quotes"))?;
        Name::try_from(text).map(|name| Self(name.0)).map_err(D::Error::custom)
    }
}

pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Name::deserialize(from)?.0.trim().parse().map(Self).map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy)]
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let time = String::deserialize(from).ok().and_then(|text| {
            let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        });
        let wanted = r#"give a number and its unit in quotes, as in "500ms", "30s" or "5m""#;
        time.map(Self).ok_or_else(|| D::Error::custom(wanted))
    }
}
