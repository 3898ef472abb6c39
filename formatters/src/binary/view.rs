//! Looks at a slot as the scalar, list, dictionary or object that it stands for.

use std::borrow::Cow;
use std::sync::Arc;

use super::graph::{Class, Content, Field, Graph, Slot, Type};
use super::layout::Layout;
use crate::de::{Either, Entry, Key, Node, Scalar, Struct, Want};
use crate::error::{Error, Result};
use crate::limits;
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};
use crate::value::Value;

/// How many collections may wrap one another, as a read-only one wraps a list.
const MAX_WRAPPERS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(super) graph: &'a Graph<'a>,
    pub(super) slot: Slot<'a>,
}

pub(super) enum View<'a> {
    Scalar(Scalar<'a>),
    List(Items<'a>),
    Map(Vec<(Slot<'a>, Slot<'a>)>),
    Object(Instance<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub class: &'a Class<'a>,
    fields: &'a [Field<'a>],
    pub slots: &'a [Slot<'a>],
}

impl<'a> Instance<'a> {
    #[inline]
    pub(super) fn members(self) -> impl Iterator<Item = (&'a Field<'a>, &'a Slot<'a>)> {
        self.fields.iter().zip(self.slots).filter(|(field, _)| !field.is_repeat)
    }

    pub(super) fn get(self, name: &str) -> Option<Slot<'a>> {
        self.members().find(|(field, _)| field.name == name).map(|(_, slot)| *slot)
    }

    fn count(self, field: usize) -> Result<usize> {
        match self.slots[field] {
            Slot::Primitive(Primitive::I32(count @ 0..)) => Ok(count as usize),
            _ => Err(corrupt()),
        }
    }
}

/// An array's items, with runs of nulls expanded one at a time.
pub(super) struct Items<'a> {
    pub item_type: Type<'a>,
    slots: Cow<'a, [Slot<'a>]>,
    next: usize,
    nulls: u32,
    left: usize,
}

impl<'a> Items<'a> {
    fn new(item_type: Type<'a>, slots: impl Into<Cow<'a, [Slot<'a>]>>, len: usize) -> Self {
        Self { item_type, slots: slots.into(), next: 0, nulls: 0, left: len }
    }

    /// From slots that hold no runs.
    pub(super) fn of(item_type: Type<'a>, slots: impl Into<Cow<'a, [Slot<'a>]>>) -> Self {
        let slots = slots.into();
        let len = slots.len();
        Self::new(item_type, slots, len)
    }

    fn rearranged(mut self, rearrange: impl FnOnce(&mut Vec<Slot<'a>>)) -> Self {
        let mut slots: Vec<_> = self.by_ref().collect();
        rearrange(&mut slots);
        Self::of(self.item_type, slots)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Slot<'a>;

    #[inline]
    fn next(&mut self) -> Option<Slot<'a>> {
        self.left = self.left.checked_sub(1)?;
        if self.nulls == 0 {
            self.next += 1;
            match *self.slots.get(self.next - 1)? {
                Slot::Nulls(run) => self.nulls = run,
                slot => return Some(slot),
            }
        }
        self.nulls -= 1;
        Some(Slot::Null)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

fn corrupt() -> Error {
    Error::malformed("a collection's fields do not agree with one another")
}

impl<'a> Graph<'a> {
    pub(crate) fn root(&'a self) -> Place<'a> {
        self.place(self.slot_for(self.root))
    }

    #[inline]
    pub(super) fn place(&'a self, slot: Slot<'a>) -> Place<'a> {
        Place { graph: self, slot }
    }

    /// The object in a slot, whatever it stands for.
    #[inline]
    pub(super) fn instance(&'a self, slot: Slot<'a>) -> Option<Instance<'a>> {
        let Slot::Object(index) = slot else { return None };
        let object = &self.objects[index as usize];
        let (Some(class), Content::Members(first)) = (object.class, &object.content) else {
            return None;
        };
        let class = &self.classes[class as usize];
        let slots = &self.slots[*first as usize..][..class.fields.len()];
        Some(Instance { class, fields: &self.fields[class.fields.clone()], slots })
    }

    /// The first `size` items of an array, or all of them, paid for.
    #[inline]
    fn array(&'a self, slot: Slot<'a>, size: Option<usize>) -> Result<Items<'a>> {
        let Slot::Object(index) = slot else { return Err(corrupt()) };
        let take = |len: usize| {
            let size = Some(size.unwrap_or(len)).filter(|&size| size <= len).ok_or_else(corrupt)?;
            self.budget.spend(size, 0).map(|()| size)
        };
        match self.objects[index as usize].content {
            Content::Array { item_type, ref slots, len } => {
                let slots = &self.slots[slots.start as usize..slots.end as usize];
                Ok(Items::new(item_type, slots, take(len as usize)?))
            }
            Content::Bytes(bytes) => {
                let bytes = &bytes[..take(bytes.len())?];
                let slots: Vec<_> =
                    bytes.iter().map(|&byte| Slot::Primitive(byte.into())).collect();
                Ok(Items::of(Type::named(type_name::BYTE), slots))
            }
            _ => Err(corrupt()),
        }
    }

    /// Pays for all that the view holds, so that no caller can be made to do more.
    #[inline]
    fn view(&'a self, slot: Slot<'a>, wrappers: usize) -> Result<View<'a>> {
        let scalar = match slot {
            Slot::Primitive(primitive) => Scalar::Primitive(primitive),
            Slot::Decimal(text) | Slot::String(text) => {
                self.budget.spend(0, text.len())?;
                Scalar::Text(text.into())
            }
            Slot::Object(index) => {
                match (self.instance(slot), &self.objects[index as usize].content) {
                    (Some(instance), _) => {
                        self.budget.spend(instance.slots.len(), instance.class.names_len)?;
                        return match instance.class.layout {
                            Layout::Plain => Ok(View::Object(instance)),
                            _ => self
                                .framework_view(instance, limits::deeper(wrappers, MAX_WRAPPERS)?),
                        };
                    }
                    (_, Content::Bytes(bytes)) => {
                        self.budget.spend(0, bytes.len())?;
                        Scalar::Bytes(bytes)
                    }
                    _ => return self.array(slot, None).map(View::List),
                }
            }
            Slot::Null | Slot::Nulls(_) | Slot::Reference(..) => Scalar::Null,
        };
        Ok(View::Scalar(scalar))
    }

    fn framework_view(&'a self, this: Instance<'a>, wrappers: usize) -> Result<View<'a>> {
        let size = |field: Option<usize>| field.map(|field| this.count(field)).transpose();
        let array = |field: usize, len: Option<usize>| self.array(this.slots[field], size(len)?);
        let empty = || Items::of(Type::OBJECT, Vec::new());
        Ok(match this.class.layout {
            Layout::Enum => self.view(this.slots[0], wrappers)?,
            Layout::Version(fields) => {
                let parts = fields.iter().map_while(|&field| this.count(field).ok());
                let parts: Vec<_> = parts.map(|part| part.to_string()).collect();
                View::Scalar(Scalar::Text(parts.join(".").into()))
            }
            Layout::Wrapper(first, second) => match (this.slots[first], this.slots[second]) {
                (Slot::Null, Slot::Null) if this.fields[first].name == "hashtable" => {
                    View::Map(Vec::new())
                }
                (Slot::Null, Slot::Null) => View::List(empty()),
                (Slot::Null, inner) | (inner, _) => match self.view(inner, wrappers)? {
                    View::Scalar(Scalar::Bytes(_)) => View::List(self.array(inner, None)?),
                    view => view,
                },
            },
            Layout::Items { array: None, .. } => View::List(empty()),
            Layout::Items { array: Some(items), size } => View::List(array(items, size)?),
            Layout::Stack { array: items, size } => {
                View::List(array(items, Some(size))?.rearranged(|slots| slots.reverse()))
            }
            Layout::Queue { array: items, head, size } => {
                let (ring, head, size) =
                    (array(items, None)?, this.count(head)?, this.count(size)?);
                if head.max(size) > ring.left {
                    return Err(corrupt());
                }
                View::List(ring.rearranged(|slots| {
                    slots.rotate_left(head);
                    slots.truncate(size);
                }))
            }
            Layout::Bits { array: words, len } => {
                View::List(self.bits(array(words, None)?, this.count(len)?)?)
            }
            Layout::Pairs(None) => View::Map(Vec::new()),
            Layout::Pairs(Some(pairs)) => match self.view(this.slots[pairs], wrappers)? {
                View::List(pairs) => View::Map(self.pairs(pairs)?),
                _ => return Err(corrupt()),
            },
            Layout::Columns { keys, values, size } => {
                let (keys, values) = (array(keys, size)?, array(values, size)?);
                if keys.left != values.left {
                    return Err(corrupt());
                }
                View::Map(keys.zip(values).collect())
            }
            Layout::Chain { head } => View::Map(self.chain(this.slots[head])?),
            _ => View::Object(this),
        })
    }

    fn bits(&self, words: Items<'a>, len: usize) -> Result<Items<'a>> {
        self.budget.spend(len, 0)?;
        let mut bits = Vec::new();
        for word in words.take(len.div_ceil(32)) {
            let Slot::Primitive(Primitive::I32(word)) = word else { return Err(corrupt()) };
            bits.extend((0..32).map(|bit| Slot::Primitive(Primitive::Bool(word >> bit & 1 == 1))));
        }
        if bits.len() < len {
            return Err(corrupt());
        }
        Ok(Items::new(Type::named("System.Boolean"), bits, len))
    }

    fn pairs(&'a self, pairs: Items<'a>) -> Result<Vec<(Slot<'a>, Slot<'a>)>> {
        self.budget.spend(pairs.left, 0)?;
        let halves = |pair| match self.instance(pair).map(|pair| pair.slots) {
            Some(&[key, value]) => Ok((key, value)),
            _ => Err(corrupt()),
        };
        pairs.map(halves).collect()
    }

    fn chain(&'a self, mut next: Slot<'a>) -> Result<Vec<(Slot<'a>, Slot<'a>)>> {
        let mut entries = Vec::new();
        while let Some(node) = self.instance(next) {
            self.budget.spend(node.slots.len(), 0)?;
            let member = |name| node.get(name).ok_or_else(corrupt);
            entries.push((member("key")?, member("value")?));
            next = member("next")?;
        }
        Ok(entries)
    }
}

impl<'a> Place<'a> {
    #[inline]
    pub(super) fn view(self) -> Result<View<'a>> {
        self.graph.view(self.slot, 0).map_err(|error| self.locate(error))
    }

    #[cold]
    pub(super) fn locate(self, error: Error) -> Error {
        self.offset().into_iter().fold(error, Error::at)
    }

    #[inline]
    pub(super) fn layout(self) -> Layout {
        self.graph.instance(self.slot).map_or(Layout::Plain, |instance| instance.class.layout)
    }

    pub(crate) fn type_name(self) -> Arc<TypeName> {
        let array_of = |item: Type<'_>| TypeName::generic(type_name::ARRAY, [item.type_name()]);
        match self.slot {
            Slot::Primitive(primitive) => TypeName::plain(primitive.dotnet_name()),
            Slot::Decimal(_) => TypeName::plain("System.Decimal"),
            Slot::String(_) => TypeName::plain(type_name::STRING),
            _ if let Some(instance) = self.graph.instance(self.slot) => {
                instance.class.type_name().clone()
            }
            Slot::Object(index) => match self.graph.objects[index as usize].content {
                Content::Array { item_type, .. } => array_of(item_type),
                _ => array_of(Type::named(type_name::BYTE)),
            },
            _ => TypeName::plain(type_name::OBJECT),
        }
    }
}

impl<'a> Node<'a> for Place<'a> {
    #[inline]
    fn is_null(self) -> bool {
        matches!(self.slot, Slot::Null)
    }

    #[inline]
    fn scalar(self) -> Result<Option<Scalar<'a>>> {
        Ok(if let View::Scalar(scalar) = self.view()? { Some(scalar) } else { None })
    }

    #[inline]
    fn items(self) -> Result<Option<impl Iterator<Item = Self>>> {
        let items = match (self.view()?, self.layout()) {
            (View::List(items), _) => items,
            (View::Scalar(Scalar::Bytes(_)), _) => self.graph.array(self.slot, None)?,
            (View::Object(tuple), Layout::Tuple) => Items::of(Type::OBJECT, tuple.slots),
            _ => return Ok(None),
        };
        Ok(Some(items.map(move |slot| self.graph.place(slot))))
    }

    #[inline]
    fn entries(self, _: Option<Struct>) -> Result<Option<impl Iterator<Item = Entry<'a, Self>>>> {
        let graph = self.graph;
        Ok(Some(match self.view()? {
            View::Object(instance) => Either::Left(
                instance
                    .members()
                    .map(move |(field, slot)| (Key::Name(field.name.into()), graph.place(*slot))),
            ),
            View::Map(entries) => Either::Right(
                entries
                    .into_iter()
                    .map(move |(key, value)| (Key::Node(graph.place(key)), graph.place(value))),
            ),
            _ => return Ok(None),
        }))
    }

    fn variant(self) -> Option<Cow<'a, str>> {
        Some(self.type_name().xml_name().into())
    }

    #[inline]
    fn substitute(self, want: Want) -> Result<Option<Value>> {
        let is_dynamic = want == Want::Anything && matches!(self.slot, Slot::Object(_));
        (is_dynamic || matches!(self.layout(), Layout::Data)).then(|| self.expand()).transpose()
    }

    fn describe(self) -> String {
        self.type_name().to_string()
    }

    fn offset(self) -> Option<usize> {
        let Slot::Object(index) = self.slot else { return None };
        Some(self.graph.objects[index as usize].offset as usize)
    }
}
