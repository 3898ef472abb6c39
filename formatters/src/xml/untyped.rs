//! What can be known of an element without its schema.

use std::collections::HashMap;
use std::sync::Arc;

use super::Element;
use crate::error::Result;
use crate::names;
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};
use crate::value::{Member, Value};

impl Element<'_> {
    /// Null, text, or an object of `@attributes`, `$type`, children and `#text`.
    pub(crate) fn untyped(self) -> Result<Value> {
        untyped(self, &TypeName::plain(type_name::OBJECT))
    }

    /// The same, but a primitive that states its type, as an `object` member does, has that type.
    pub(super) fn loosely_typed(self) -> Result<Value> {
        match self.stated_type().filter(|_| self.is_leaf() && !self.is_nil()) {
            Some("string" | "base64Binary") => Ok(Value::String(self.text().to_owned())),
            Some(stated) if let Some(primitive) = Primitive::from_xml(stated, self.text())? => {
                Ok(primitive.into())
            }
            _ => self.untyped(),
        }
    }
}

fn untyped(element: Element<'_>, any: &Arc<TypeName>) -> Result<Value> {
    if element.is_nil() {
        return Ok(Value::Null);
    }
    let mut members = attributes(element);
    for (name, first, repeats) in children_by_name(element) {
        let mut value = untyped(first, any)?;
        if !repeats.is_empty() {
            let mut items = Vec::with_capacity(1 + repeats.len());
            items.push(value);
            for repeat in repeats {
                items.push(untyped(repeat, any)?);
            }
            value = Value::array(any.clone(), items);
        }
        members.push(Member::new(name, value));
    }
    let text = Value::String(element.text().to_owned());
    if members.is_empty() {
        return Ok(text);
    }
    if !element.text().is_empty() {
        members.push(Member::new(names::TEXT, text));
    }
    Ok(Value::object(any.clone(), members))
}

/// Of attributes that differ only in their namespace, the first stays.
fn attributes(element: Element<'_>) -> Vec<Member> {
    let mut seen = std::collections::HashSet::new();
    let ordinary = element.attributes().filter(|(name, _)| seen.insert(*name));
    let stated = element.stated_type().map(|stated| (names::TYPE.to_owned(), stated));
    let all = stated.into_iter().chain(ordinary.map(|(name, value)| (format!("@{name}"), value)));
    all.map(|(name, value)| Member::new(name, Value::String(value.to_owned()))).collect()
}

/// Each name among the children, with its first element and any others.
pub(super) fn children_by_name(element: Element<'_>) -> Vec<(&str, Element<'_>, Vec<Element<'_>>)> {
    let mut groups: Vec<(_, _, Vec<_>)> = Vec::new();
    let mut places = HashMap::new();
    for child in element.children() {
        let place = *places.entry(child.name()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.2.push(child),
            None => groups.push((child.name(), child, Vec::new())),
        }
    }
    groups
}
