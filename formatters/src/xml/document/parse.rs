//! Fills a [`Document`] from XML.
//!
//! It reads as `XmlMessageFormatter` does and not as XML 1.0 says: line ends are kept, and a
//! character reference may be to a control character.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use quick_xml::events::Event;

use super::{Attribute, Document, Row, Span};
use crate::error::{Error, Result};
use crate::limits::{self, Budget, MAX_DEPTH, MAX_XSI_PREFIXES};
use crate::xml::XSI;

impl<'a> Document<'a> {
    pub(crate) fn parse(source: &'a str, budget: &'a Budget) -> Result<Self> {
        let elements = Vec::with_capacity((source.len() / 24).min(1 << 18));
        let document =
            Self { source, unescaped: String::new(), elements, attributes: Vec::new(), budget };
        let (open, pending) = (Vec::with_capacity(16), String::with_capacity(256));
        Parser { document, open, pending, xsi_prefixes: Vec::new() }.run()
    }
}

struct Open<'a> {
    index: u32,
    /// With its prefix.
    name: &'a [u8],
    /// Where this element's text starts in `pending`.
    text_from: usize,
    /// Whether it has more than blanks.
    has_text: bool,
}

struct Parser<'a> {
    document: Document<'a>,
    open: Vec<Open<'a>>,
    /// The text so far of each open element, outermost first.
    pending: String,
    /// Prefixes bound to the `xsi` namespace or away from it again, with the depth that did so.
    xsi_prefixes: Vec<(&'a str, bool, usize)>,
}

impl<'a> Parser<'a> {
    /// Nearly all of a serialized object is indentation, `<name>`, plain text and `</name>`. Those
    /// are stepped over here, in half the time that events take. quick-xml reads all other markup.
    fn run(mut self) -> Result<Document<'a>> {
        let bytes = self.document.source.as_bytes();
        let mut reader = quick_xml::Reader::from_str("");
        // It does not see every tag, so `end` matches them.
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_unmatched_ends = true;
        let mut at = 0;
        loop {
            let text = skip(bytes, at, |byte| byte.is_ascii_whitespace());
            let gap = at..skip(bytes, text, |byte| byte != b'<' && byte != b'&');
            let markup = gap.end;
            if markup > text {
                self.mark_text().map_err(|error| error.at(text))?;
            }
            let step = match &bytes[markup..] {
                [] => return self.finish(),
                [b'<', b'/', rest @ ..] if let Some(len) = self.closes_plainly(rest) => {
                    self.end(gap);
                    Ok(len + "</>".len())
                }
                [b'<', rest @ ..] if let Some(len) = plain_name(rest) => {
                    self.start(gap, len, len).map(|()| len + "<>".len())
                }
                rest => {
                    *reader.get_mut() = rest;
                    let event = reader.read_event().map_err(invalid);
                    let len = rest.len() - reader.get_ref().len();
                    event.and_then(|event| self.event(gap, &event)).map(|()| len)
                }
            };
            at = markup + step.map_err(|error| error.at(markup))?;
        }
    }

    /// The length of the open element's name, if `rest` starts with that and `>`.
    #[inline]
    fn closes_plainly(&self, rest: &[u8]) -> Option<usize> {
        let name = self.open.last()?.name;
        rest.strip_prefix(name)?.starts_with(b">").then_some(name.len())
    }

    /// Markup, and the literal text in the `gap` before it.
    fn event(&mut self, gap: Range<usize>, event: &Event<'_>) -> Result<()> {
        match event {
            Event::Start(tag) => self.start(gap, tag.name().0.len(), tag.len()),
            Event::Empty(tag) => {
                self.start(gap, tag.name().0.len(), tag.len()).map(|()| self.end(0..0))
            }
            Event::End(tag) if self.open.last().is_some_and(|open| open.name == tag.as_bytes()) => {
                self.end(gap);
                Ok(())
            }
            Event::End(tag) => Err(invalid(format_args!("</{:.40}> closes nothing", &**tag))),
            Event::GeneralRef(name) => self.text(gap, resolve(name)?.encode_utf8(&mut [0; 4])),
            Event::CData(data) => self.text(gap, data),
            Event::Comment(_) | Event::PI(_) | Event::Decl(_) => self.text(gap, ""),
            Event::DocType(_) => {
                Err(Error::unsupported("the XML has a DTD, which .NET refuses too: remove it"))
            }
            Event::Text(_) | Event::Eof => Err(invalid("markup is cut short")),
        }
    }

    fn finish(self) -> Result<Document<'a>> {
        let document = self.document;
        let problem = match self.open.last() {
            None if !document.elements.is_empty() => return Ok(document),
            None => "it has no element".to_owned(),
            Some(open) => {
                let name = document.str(document.elements[open.index as usize].name);
                format!("it ends before </{name}>")
            }
        };
        Err(invalid(problem).at(document.source.len()))
    }

    #[inline]
    fn mark_text(&mut self) -> Result<()> {
        self.open.last_mut().ok_or_else(|| invalid("text outside the root"))?.has_text = true;
        Ok(())
    }

    /// Adds the literal text in `gap`, and then `more`, to the open element.
    fn text(&mut self, gap: Range<usize>, more: &str) -> Result<()> {
        if !more.trim_ascii().is_empty() {
            self.mark_text()?;
        }
        self.pending.push_str(&self.document.source[gap]);
        self.pending.push_str(more);
        Ok(())
    }

    /// Opens the element whose tag follows `gap`, and has `tag_len` bytes between its brackets.
    #[inline(always)]
    fn start(&mut self, gap: Range<usize>, name_len: usize, tag_len: usize) -> Result<()> {
        let index = limits::next_object(self.document.elements.len())?;
        limits::deeper(self.open.len(), MAX_DEPTH)?;
        let parent = match self.open.last() {
            Some(open) => open.index,
            None if index == 0 => 0,
            None => return Err(invalid("a second root element")),
        };
        let (source, start) = (self.document.source, gap.end + 1);
        self.pending.push_str(&source[gap]);
        let name = &source.as_bytes()[start..start + name_len];
        self.open.push(Open { index, name, text_from: self.pending.len(), has_text: false });

        let first = self.document.attributes.len();
        let is_nil = tag_len > name_len && self.attributes(start..start + tag_len, name_len)?;
        self.document.elements.push(Row {
            name: self.local(start..start + name_len)?,
            text: Span::default(),
            attributes: (first..self.document.attributes.len()).into(),
            parent,
            end: 0,
            is_nil,
            is_taken: Cell::new(false),
        });
        Ok(())
    }

    #[inline(always)]
    fn end(&mut self, gap: Range<usize>) {
        let Some(Open { index, text_from, has_text, .. }) = self.open.pop() else { return };
        let end = self.document.elements.len() as u32;
        let is_leaf = end == index + 1;
        let text = if is_leaf && self.pending.len() == text_from {
            gap.into()
        } else if is_leaf || has_text {
            self.pending.push_str(&self.document.source[gap]);
            store(&mut self.document, &self.pending[text_from..])
        } else {
            Span::default()
        };
        self.pending.truncate(text_from);
        let row = &mut self.document.elements[index as usize];
        (row.text, row.end) = (text, end);
        while self.xsi_prefixes.pop_if(|binding| binding.2 > self.open.len()).is_some() {}
    }

    /// The part of a name after its prefix.
    #[inline]
    fn local(&self, name: Range<usize>) -> Result<Span> {
        let colon = self.document.source.as_bytes()[name.clone()].iter().position(|&b| b == b':');
        let local = name.start + colon.map_or(0, |colon| colon + 1)..name.end;
        if local.is_empty() { Err(invalid("a name is missing")) } else { Ok(local.into()) }
    }

    /// Where a part of the source is in it.
    fn range_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.document.source.as_ptr().addr();
        start..start + part.len()
    }

    /// Hand-written XML often uses `xsi` without declaring it.
    fn is_xsi(&self, prefix: &str) -> bool {
        let binding = self.xsi_prefixes.iter().rfind(|binding| binding.0 == prefix);
        binding.map_or(prefix == "xsi", |binding| binding.1)
    }

    /// Stores a tag's attributes, and says whether they make it nil.
    fn attributes(&mut self, tag: Range<usize>, name_len: usize) -> Result<bool> {
        let tag = &self.document.source[tag];
        let mut ordinary = Vec::new();
        for attribute in quick_xml::events::attributes::Attributes::new(tag, name_len) {
            let attribute = attribute.map_err(invalid)?;
            let (name, Cow::Borrowed(value)) = (attribute.key.0, attribute.value) else { continue };
            match name.strip_prefix("xmlns:") {
                Some(prefix) if (value == XSI) != self.is_xsi(prefix) => {
                    if self.xsi_prefixes.len() == MAX_XSI_PREFIXES {
                        return Err(limits::exceeded(format_args!(
                            "{MAX_XSI_PREFIXES} xsi prefixes"
                        )));
                    }
                    self.xsi_prefixes.push((prefix, value == XSI, self.open.len()));
                }
                None if name != "xmlns" => ordinary.push((name, value)),
                _ => {}
            }
        }
        let mut is_nil = false;
        for (name, value) in ordinary {
            let name = match name.split_once(':').filter(|(prefix, _)| self.is_xsi(prefix)) {
                None => self.local(self.range_of(name))?,
                Some((_, "type")) => Span::default(),
                Some((_, other)) => {
                    is_nil |= other == "nil" && matches!(value.trim_ascii(), "true" | "1");
                    continue;
                }
            };
            let value = match value.contains('&') {
                true => store(&mut self.document, &unescape(value)?),
                false => self.range_of(value).into(),
            };
            self.document.attributes.push(Attribute { name, value });
        }
        Ok(is_nil)
    }
}

/// The first place from `start` on whose byte is not wanted.
#[inline(always)]
fn skip(bytes: &[u8], start: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
    bytes[start..].iter().position(|&byte| !is_wanted(byte)).map_or(bytes.len(), |len| start + len)
}

/// The length of the name, if `rest` starts with a plain one and `>`.
#[inline(always)]
fn plain_name(rest: &[u8]) -> Option<usize> {
    // Letters, digits, `_` and `:` are in these ranges, and no blank, quote, `/`, `!` or `?` is.
    let len = skip(rest, 0, |byte| byte >= b'A' || matches!(byte, b'0'..=b':'));
    (len > 0 && rest.get(len) == Some(&b'>')).then_some(len)
}

fn store(document: &mut Document<'_>, text: &str) -> Span {
    let start = document.source.len() + document.unescaped.len();
    document.unescaped.push_str(text);
    (start..start + text.len()).into()
}

/// quick-xml's own refuses `&#x0;`, which .NET writes.
fn resolve(reference: &str) -> Result<char> {
    let character = match reference.strip_prefix('#') {
        Some(number) => {
            let (digits, radix) = number.strip_prefix('x').map_or((number, 10), |hex| (hex, 16));
            u32::from_str_radix(digits, radix).ok().and_then(char::from_u32)
        }
        None => quick_xml::escape::resolve_xml_entity(reference).and_then(|s| s.chars().next()),
    };
    character.ok_or_else(|| invalid(format_args!("&{reference:.20}; stands for no character")))
}

fn unescape(value: &str) -> Result<String> {
    let mut pieces = value.split('&');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once(';').ok_or_else(|| invalid("a bare &"))?;
        text.push(resolve(reference)?);
        text.push_str(rest);
    }
    Ok(text)
}

#[cold]
fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::malformed(format_args!("the XML is not well formed: {problem}"))
}
