//! An XML document, as a flat table of elements that points into the source.

mod parse;

use std::cell::Cell;
use std::ops::Range;

use crate::limits::Budget;

pub(crate) struct Document<'a> {
    source: &'a str,
    /// Text that is not in the source as it stands. Its positions follow the source's.
    unescaped: String,
    /// In document order, so that an element's descendants follow it.
    elements: Vec<Row>,
    attributes: Vec<Attribute>,
    pub(super) budget: &'a Budget,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl From<Range<usize>> for Span {
    #[inline]
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

struct Row {
    name: Span,
    /// Empty if there are children and only indentation between them.
    text: Span,
    attributes: Span,
    parent: u32,
    /// The index after the last descendant.
    end: u32,
    is_nil: bool,
    /// Set once a list has taken this element as an item of its own.
    is_taken: Cell<bool>,
}

struct Attribute {
    /// The local name. `xsi:type` has none.
    name: Span,
    value: Span,
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub(super) document: &'a Document<'a>,
    index: u32,
}

impl<'a> Document<'a> {
    pub(crate) fn root(&'a self) -> Element<'a> {
        Element { document: self, index: 0 }
    }

    /// A serialized string's content, or else the whole document.
    pub(crate) fn text_view(&'a self) -> &'a str {
        let root = self.root();
        let is_string = root.name() == "string" && root.is_leaf() && !root.is_nil();
        if is_string { root.text() } else { self.source }
    }

    #[inline]
    pub(super) fn str(&self, span: Span) -> &str {
        let Range { start, end } = span.range();
        match start.checked_sub(self.source.len()) {
            None => &self.source[start..end],
            Some(start) => &self.unescaped[start..end - self.source.len()],
        }
    }
}

impl<'a> Element<'a> {
    #[inline]
    fn row(self) -> &'a Row {
        &self.document.elements[self.index as usize]
    }

    /// The local name.
    #[inline]
    pub(crate) fn name(self) -> &'a str {
        self.document.str(self.row().name)
    }

    #[inline]
    pub(crate) fn text(self) -> &'a str {
        self.document.str(self.row().text)
    }

    pub(super) fn text_span(self) -> Span {
        self.row().text
    }

    pub(crate) fn offset(self) -> usize {
        self.row().name.start as usize
    }

    #[inline]
    pub(crate) fn is_nil(self) -> bool {
        self.row().is_nil
    }

    #[inline]
    pub(crate) fn is_leaf(self) -> bool {
        self.row().end == self.index + 1
    }

    #[inline]
    pub(super) fn is_taken(self) -> &'a Cell<bool> {
        &self.row().is_taken
    }

    #[inline]
    pub(super) fn parent(self) -> Self {
        Self { index: self.row().parent, ..self }
    }

    #[inline]
    pub(crate) fn children(self) -> Siblings<'a> {
        Siblings { next: Self { index: self.index + 1, ..self }, end: self.row().end }
    }

    /// This element and the siblings after it.
    #[inline]
    pub(super) fn onwards(self) -> Siblings<'a> {
        Siblings { next: self, end: self.parent().row().end }
    }

    pub(crate) fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name)
    }

    /// Local names and values, without namespace declarations and those of XML Schema.
    #[inline]
    pub(super) fn attribute_spans(self) -> impl Iterator<Item = (&'a str, Span)> {
        let all = self.document.attributes[self.row().attributes.range()].iter();
        all.map(|a| (self.document.str(a.name), a.value)).filter(|(name, _)| !name.is_empty())
    }

    pub(crate) fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.attribute_spans().map(move |(name, value)| (name, self.document.str(value)))
    }

    pub(crate) fn attribute(self, name: &str) -> Option<&'a str> {
        self.attributes().find(|attribute| attribute.0 == name).map(|attribute| attribute.1)
    }

    /// The local part of `xsi:type`.
    #[inline]
    pub(crate) fn stated_type(self) -> Option<&'a str> {
        let all = &self.document.attributes[self.row().attributes.range()];
        let stated = all.iter().find(|attribute| attribute.name.range().is_empty())?;
        self.document.str(stated.value).trim_ascii().rsplit(':').next()
    }
}

#[derive(Clone)]
pub(crate) struct Siblings<'a> {
    next: Element<'a>,
    end: u32,
}

impl<'a> Iterator for Siblings<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let element = self.next;
        (element.index < self.end).then(|| {
            self.next.index = element.row().end;
            element
        })
    }
}
