//! Bytes to text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::events::Event;

use crate::error::{Error, ErrorKind, Result};

pub(crate) type Charset = &'static Encoding;

pub(crate) fn by_name(name: &str) -> Result<Charset> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        let hint = "use a name such as utf-8, utf-16le or windows-1252";
        Error::new(ErrorKind::UnknownName, format_args!("no charset is called {name:?}: {hint}"))
    })
}

/// A raw body's text.
pub(crate) struct RawText<'a> {
    pub text: Cow<'a, str>,
    /// It declares UTF-16 in ASCII: a string that held XML, which .NET does not read as XML.
    pub is_misdeclared: bool,
}

/// Decodes by the BOM or the XML declaration, else by the charset named, else as UTF-8.
pub(crate) fn raw_text(bytes: &[u8], named: Option<Charset>) -> Result<RawText<'_>> {
    let (stated, bom_len) = match Encoding::for_bom(bytes) {
        Some((charset, len)) => (Some(charset), len),
        None => (stated_by_xml(bytes)?, 0),
    };
    let is_misdeclared =
        bytes.starts_with(b"<?") && stated.is_some_and(|c| !c.is_ascii_compatible());
    let charset = stated.filter(|_| !is_misdeclared).or(named).unwrap_or(UTF_8);
    let text = decode(&bytes[bom_len..], charset)?;
    match text.find('\0') {
        Some(at) => {
            Err(not_text(format_args!("holds NULs when read as {}", charset.name())).at(at))
        }
        None => Ok(RawText { text, is_misdeclared }),
    }
}

/// XML 1.0 appendix F: the first `<` gives the width of a character, and the declaration the rest.
fn stated_by_xml(bytes: &[u8]) -> Result<Option<Charset>> {
    match bytes {
        [b'<', 0, ..] => Ok(Some(UTF_16LE)),
        [0, b'<', ..] => Ok(Some(UTF_16BE)),
        _ => declared(bytes),
    }
}

/// The charset in a declaration that is written in ASCII.
fn declared(bytes: &[u8]) -> Result<Option<Charset>> {
    if !bytes.starts_with(b"<?") {
        return Ok(None);
    }
    let mut reader = quick_xml::Reader::from_reader(bytes);
    let Ok(Event::Decl(declaration)) = reader.read_event() else { return Ok(None) };
    let Some(Ok(name)) = declaration.encoding() else { return Ok(None) };
    by_name(&name).map(Some)
}

pub(crate) fn decode(bytes: &[u8], charset: Charset) -> Result<Cow<'_, str>> {
    charset.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        let error = not_text(format_args!("is not valid {}", charset.name()));
        if charset == UTF_8 { error.at(Encoding::utf8_valid_up_to(bytes)) } else { error }
    })
}

fn not_text(cause: std::fmt::Arguments<'_>) -> Error {
    Error::new(
        ErrorKind::NotText,
        format_args!("the body {cause}: if it is text, name its charset"),
    )
}
