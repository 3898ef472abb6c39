//! A slot with its graph, which is what users' types are read from.

use std::borrow::Cow;
use std::sync::Arc;

use super::graph::{Content, Graph, Slot, Type};
use super::layout::Layout;
use super::records;
use super::view::{Items, View};
use crate::de::{Either, Entry, Key, Node, Scalar, Struct, Want};
use crate::error::{Error, Result};
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(super) graph: &'a Graph<'a>,
    pub(super) slot: Slot,
}

impl<'a> Graph<'a> {
    pub(crate) fn root(&'a self) -> Place<'a> {
        self.place(self.root)
    }

    #[inline]
    pub(super) fn place(&'a self, slot: Slot) -> Place<'a> {
        Place { graph: self, slot }
    }
}

impl<'a> Place<'a> {
    #[inline(always)]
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
            Slot::Scalar(code, _) => {
                TypeName::plain(records::primitive_name(code).unwrap_or(type_name::STRING))
            }
            Slot::Bit(bit) => TypeName::plain(Primitive::Bool(bit).dotnet_name()),
            _ if let Some(instance) = self.graph.instance(self.slot) => {
                instance.class.type_name().clone()
            }
            Slot::Object(index) => match self.graph.objects[index as usize].content {
                Content::Array { item_type, .. } => {
                    array_of(self.graph.item_types[item_type as usize])
                }
                _ => array_of(Type::named(type_name::BYTE)),
            },
            _ => TypeName::plain(type_name::OBJECT),
        }
    }
}

impl<'a> Node<'a> for Place<'a> {
    #[inline]
    fn is_null(self) -> bool {
        let is_db_null = |instance| self.graph.is_db_null(instance);
        matches!(self.slot, Slot::Null) || self.graph.instance(self.slot).is_some_and(is_db_null)
    }

    #[inline(always)]
    fn scalar(self) -> Result<Option<Scalar<'a>>> {
        if let Slot::Scalar(code, offset) = self.slot {
            return self.graph.scalar(code, offset).map(Some);
        }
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

    #[inline(always)]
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
        match self.slot {
            Slot::Object(index) => Some(self.graph.objects[index as usize].offset as usize),
            Slot::Scalar(_, offset) => Some(offset as usize),
            _ => None,
        }
    }
}
