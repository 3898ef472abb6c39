//! Reads elements as whatever the target type asks for.

use std::borrow::Cow;

use super::document::{Element, Span};
use super::untyped::children_by_name;
use crate::dataset;
use crate::de::{Either, Entry, Key, Node, Scalar, Struct, Want};
use crate::error::Result;
use crate::names;
use crate::primitive::{Primitive, parse};
use crate::time::DateTime;
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) struct XmlNode<'a> {
    element: Element<'a>,
    role: Role,
}

#[derive(Clone, Copy)]
enum Role {
    /// The root or a list's item, which is named after its type.
    Item,
    /// A struct's member. As a list, it may enclose the items or be the first of them.
    Member,
    /// A dictionary's key or value, which is alone under its name.
    Entry,
    /// A member that is known to be the first item.
    Repeated,
    /// The first child of a lone member that is read as a list: see [`XmlNode::subject`].
    FirstChild,
    /// The element's text, or one of its attributes.
    Text(Span),
}

impl<'a> Element<'a> {
    pub(crate) fn node(self) -> XmlNode<'a> {
        self.as_role(Role::Item)
    }

    #[inline]
    fn as_role(self, role: Role) -> XmlNode<'a> {
        XmlNode { element: self, role }
    }

    fn has_text(self) -> bool {
        !self.text().trim_ascii().is_empty()
    }

    fn is_repeated(self) -> bool {
        self.onwards().skip(1).any(|sibling| sibling.name() == self.name())
    }

    fn has_member_of(self, target: Struct) -> bool {
        let attributes = self.attributes().map(|(name, _)| name);
        let mut names = attributes.chain(self.children().map(Element::name));
        names.any(|name| target.field_for(name).is_some())
    }

    /// The two halves of a dictionary's entry, as DataContractSerializer and our encoder write it.
    fn as_pair(self) -> Option<(Self, Self)> {
        let mut children = self.children();
        let (key, value) = (children.next()?, children.next()?);
        let is = |child: Self, name| child.name().eq_ignore_ascii_case(name);
        (is(key, "Key") && is(value, "Value") && children.next().is_none()).then_some((key, value))
    }

    fn holds_pairs(self) -> bool {
        self.children().all(|child| child.as_pair().is_some())
    }

    /// DataContractSerializer's DateTimeOffset.
    fn as_date_time_offset(self) -> Result<Option<Scalar<'a>>> {
        let (Some(utc), Some(offset)) = (self.child("DateTime"), self.child("OffsetMinutes"))
        else {
            return Ok(None);
        };
        let utc: DateTime = utc.text().trim_ascii().parse()?;
        let time = DateTime::from_utc(utc.clock, parse(offset.text(), "minutes")?)?;
        Ok(Some(Scalar::Primitive(Primitive::DateTime(time))))
    }
}

impl<'a> XmlNode<'a> {
    /// The element that holds the members of `target`.
    ///
    /// In `<Lines><Line>…</Line></Lines>` that is the child. In a lone `<Line><Sku/>…</Line>` of an
    /// `[XmlElement]` list it is the parent, which only the names of the fields can tell.
    #[inline]
    fn subject(self, target: Option<Struct>) -> Element<'a> {
        let child = self.element;
        let (Role::FirstChild, Some(target)) = (self.role, target) else { return child };
        let parent = child.parent();
        let alike = || parent.children().all(|other| other.name() == child.name());
        if (child.name() == target.name || child.has_member_of(target)) && alike()
            || !parent.has_member_of(target)
        {
            return child;
        }
        parent.is_taken().set(true);
        parent
    }

    /// Whether a member that is read as a list is itself one of the items.
    fn is_first_item(self) -> bool {
        let element = self.element;
        match self.role {
            Role::Repeated => true,
            Role::Member => {
                element.is_repeated()
                    || element.is_leaf()
                        && (element.has_text()
                            || element.attributes().any(|(name, _)| !is_bookkeeping(name)))
            }
            _ => false,
        }
    }
}

/// DataContractSerializer's attributes for object references.
fn is_bookkeeping(attribute: &str) -> bool {
    matches!(attribute, "Id" | "Size")
}

impl<'a> Node<'a> for XmlNode<'a> {
    #[inline]
    fn is_null(self) -> bool {
        self.element.is_nil() && !matches!(self.role, Role::Text(_) | Role::Repeated)
    }

    #[inline]
    fn is_empty_element(self) -> bool {
        !matches!(self.role, Role::Text(_)) && self.element.is_leaf() && !self.element.has_text()
    }

    #[inline]
    fn scalar(self) -> Result<Option<Scalar<'a>>> {
        let element = self.element;
        Ok(Some(match self.role {
            Role::Text(span) => Scalar::Xml(element.document.str(span).into()),
            _ if element.is_nil() => Scalar::Null,
            _ if element.is_leaf() => Scalar::Xml(element.text().into()),
            _ => return element.as_date_time_offset(),
        }))
    }

    fn items(self) -> Result<Option<impl Iterator<Item = Self>>> {
        let element = self.element;
        if self.is_first_item() {
            let same = element.onwards().filter(move |sibling| sibling.name() == element.name());
            let taken = same.inspect(|item| item.is_taken().set(true));
            return Ok(Some(Either::Left(taken.map(Element::node))));
        }
        if matches!(self.role, Role::Text(_)) || element.is_nil() || element.has_text() {
            return Ok(None);
        }
        let is_member = matches!(self.role, Role::Member);
        let mut role = if is_member { Role::FirstChild } else { Role::Item };
        let children =
            element.children().take_while(move |_| !(is_member && element.is_taken().get()));
        let item =
            move |child: Element<'a>| child.as_role(std::mem::replace(&mut role, Role::Item));
        Ok(Some(Either::Right(children.map(item))))
    }

    #[inline]
    fn entries(
        self,
        target: Option<Struct>,
    ) -> Result<Option<impl Iterator<Item = Entry<'a, Self>>>> {
        let element = self.subject(target);
        let wants_text = || target.is_some_and(|target| target.fields.contains(&names::TEXT));
        let is_scalar =
            element.is_leaf() && element.has_text() && element.attributes().next().is_none();
        if matches!(self.role, Role::Text(_)) || element.is_nil() || is_scalar && !wants_text() {
            return Ok(None);
        }
        if target.is_none() && !element.is_leaf() && element.holds_pairs() {
            let pairs = element.children().filter_map(Element::as_pair);
            let entry = |(key, value): (Element<'a>, Element<'a>)| {
                (Key::Node(key.as_role(Role::Entry)), value.as_role(Role::Entry))
            };
            return Ok(Some(Either::Left(pairs.map(entry))));
        }
        let text = move |name, span| (Key::Name(name), element.as_role(Role::Text(span)));
        let attributes = element
            .attribute_spans()
            .map(move |(name, value)| text(format!("@{name}").into(), value));
        let has_content = element.has_text() || element.is_leaf() && wants_text();
        let content = has_content.then(|| text(names::TEXT.into(), element.text_span()));
        let children = element.children().filter(|child| !child.is_taken().get());
        let member = move |child: Element<'a>| match target {
            Some(_) => (Key::Name(child.name().into()), child.as_role(Role::Member)),
            None => (Key::Name(names::unescape(child.name())), child.as_role(Role::Entry)),
        };
        Ok(Some(Either::Right(attributes.chain(content).chain(children.map(member)))))
    }

    fn variant(self) -> Option<Cow<'a, str>> {
        match self.role {
            Role::Text(_) => None,
            Role::Member | Role::Entry | Role::Repeated => {
                self.element.stated_type().map(Cow::Borrowed)
            }
            _ => Some(self.element.stated_type().unwrap_or_else(|| self.element.name()).into()),
        }
    }

    #[inline]
    fn substitute(self, want: Want) -> Result<Option<Value>> {
        let element = self.element;
        if matches!(self.role, Role::Text(_)) {
            return Ok(None);
        }
        if let Some((schema, diffgram)) = dataset::xml_parts(element) {
            return dataset::from_xml(schema, diffgram, element.document.budget).map(Some);
        }
        let has_repeats = || children_by_name(element).iter().any(|group| !group.2.is_empty());
        match want {
            Want::Anything if matches!(self.role, Role::Member) && element.is_repeated() => {
                let items = self.items()?.into_iter().flatten();
                let values =
                    items.map(|item| item.element.loosely_typed()).collect::<Result<_>>()?;
                Ok(Some(Value::array(Value::Null.type_name(), values)))
            }
            Want::Anything => element.loosely_typed().map(Some),
            Want::Map if !element.holds_pairs() && has_repeats() => element.untyped().map(Some),
            _ => Ok(None),
        }
    }

    fn repeated(self) -> Self {
        if matches!(self.role, Role::Member) { self.element.as_role(Role::Repeated) } else { self }
    }

    fn describe(self) -> String {
        let content = if self.element.is_leaf() { "text" } else { "elements" };
        match self.role {
            Role::Text(_) => "text".to_owned(),
            _ => format!("<{}> with {content} in it", self.element.name()),
        }
    }

    fn offset(self) -> Option<usize> {
        Some(self.element.offset())
    }
}
