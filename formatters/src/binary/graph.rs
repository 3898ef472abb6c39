//! A parsed stream: objects that refer to one another by index, so that nothing nests.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use super::layout::Layout;
use crate::limits::Budget;
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};

pub(crate) struct Graph<'a> {
    pub(super) classes: Vec<Class<'a>>,
    pub(super) fields: Vec<Field<'a>>,
    pub(super) objects: Vec<Object<'a>>,
    /// The members and items of all objects, each object's together.
    pub(super) slots: Vec<Slot<'a>>,
    /// An index into `objects`.
    pub(super) root: u32,
    pub(super) budget: &'a Budget,
}

/// What a member or an array's item holds.
#[derive(Clone, Copy)]
pub(super) enum Slot<'a> {
    Null,
    /// A run of nulls, which is never expanded in memory.
    Nulls(u32),
    Primitive(Primitive),
    /// Kept as text, which is how `Decimal` takes it from serde.
    Decimal(&'a str),
    String(&'a str),
    /// An index into `objects`.
    Object(u32),
    /// An object's id and the offset of the reference. None is left once the stream is parsed.
    Reference(i32, u32),
}

pub(super) struct Object<'a> {
    pub offset: u32,
    /// An index into `classes`, if a class record made the object.
    pub class: Option<u32>,
    pub content: Content<'a>,
}

pub(super) enum Content<'a> {
    /// The index of the first slot. The class says how many there are.
    Members(u32),
    Array {
        item_type: Type<'a>,
        slots: Range<u32>,
        len: u32,
    },
    Bytes(&'a [u8]),
    /// A string, or a class that stands for a primitive.
    Simple(Slot<'a>),
}

pub(super) struct Class<'a> {
    pub name: &'a str,
    pub fields: Range<usize>,
    pub layout: Layout,
    /// The total length of the fields' names.
    pub names_len: usize,
    pub parsed_name: OnceCell<Arc<TypeName>>,
}

impl Class<'_> {
    pub(super) fn type_name(&self) -> &Arc<TypeName> {
        self.parsed_name.get_or_init(|| TypeName::parse(self.name))
    }
}

pub(super) struct Field<'a> {
    /// As the source code has it.
    pub name: &'a str,
    /// The base class that the stream named before it.
    pub base: Option<&'a str>,
    /// An inherited field comes once for each class that can see it. The first stays.
    pub is_repeat: bool,
    pub declared: Type<'a>,
}

/// The declared type of a field or an array's items (MS-NRBF 2.3.1.2).
#[derive(Clone, Copy)]
pub(super) struct Type<'a> {
    pub name: &'a str,
    /// How many times `[]` follows the name.
    pub arrays: u8,
    /// The primitive's number, if values have no record of their own. Otherwise 0.
    pub untagged: u8,
}

impl Type<'_> {
    pub(super) const OBJECT: Self = Self::named(type_name::OBJECT);

    pub(super) const fn named(name: &str) -> Type<'_> {
        Type { name, arrays: 0, untagged: 0 }
    }

    pub(super) fn type_name(self) -> Arc<TypeName> {
        let array_of = |item, _| TypeName::generic(type_name::ARRAY, [item]);
        (0..self.arrays).fold(TypeName::parse(self.name), array_of)
    }
}

impl<'a> Graph<'a> {
    /// The root's class, without generic arguments.
    pub(crate) fn root_class(&self) -> Option<&'a str> {
        let class = &self.classes[self.objects[self.root as usize].class? as usize];
        class.name.split('[').next()
    }

    pub(crate) fn root_string(&self) -> Option<&'a str> {
        if let Slot::String(text) = self.slot_for(self.root) { Some(text) } else { None }
    }

    /// What a reference to the object stands for.
    #[inline]
    pub(super) fn slot_for(&self, index: u32) -> Slot<'a> {
        match self.objects[index as usize].content {
            Content::Simple(slot) => slot,
            _ => Slot::Object(index),
        }
    }
}
