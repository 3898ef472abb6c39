//! A parsed stream: objects that refer to one another by index, so that nothing nests.
//!
//! Strings and primitives stay in the body until they are looked at.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use super::layout::Layout;
use super::records;
use crate::error::Result;
use crate::limits::Budget;
use crate::primitive::Primitive;
use crate::reader::Reader;
use crate::type_name::{self, TypeName};

pub(crate) struct Graph<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) classes: Vec<Class<'a>>,
    pub(super) fields: Vec<Field<'a>>,
    pub(super) item_types: Vec<Type<'a>>,
    pub(super) objects: Vec<Object>,
    /// The members and items of all objects, each object's together.
    pub(super) slots: Vec<Slot>,
    pub(super) root: Slot,
    pub(super) budget: &'a Budget,
}

/// What a member or an array's item holds. It is small, since there is one for every few bytes.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Null,
    /// A run of nulls, which is never expanded in memory.
    Nulls(u32),
    /// The number of a primitive type or of String (MS-NRBF 2.1.2.3), and the value's offset.
    Scalar(u8, u32),
    /// One of a BitArray's.
    Bit(bool),
    /// An index into `objects`.
    Object(u32),
    /// The offset of an object's id. None is left once the stream is parsed.
    Reference(u32),
}

pub(super) struct Object {
    pub offset: u32,
    pub content: Content,
}

/// The numbers are indexes into the graph's tables.
pub(super) enum Content {
    Instance { class: u32, first_slot: u32 },
    Array { item_type: u32, slots: Range<u32>, len: u32 },
    Bytes(Range<u32>),
}

pub(super) struct Class<'a> {
    pub name: &'a str,
    pub fields: Range<usize>,
    pub layout: Layout,
    /// The total length of its name and its fields', which each instance repeats when written out.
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
    pub(crate) fn root_class(&'a self) -> Option<&'a str> {
        self.instance(self.root)?.class.name.split('[').next()
    }

    pub(crate) fn root_string(&self) -> Result<Option<&'a str>> {
        self.string(self.root)
    }

    #[inline(always)]
    pub(super) fn reader_at(&self, offset: u32) -> Reader<'a> {
        Reader::starting_at(self.bytes, offset as usize)
    }

    pub(super) fn string(&self, slot: Slot) -> Result<Option<&'a str>> {
        let Slot::Scalar(records::TEXT, offset) = slot else { return Ok(None) };
        self.reader_at(offset).string().map(Some)
    }

    /// The value in a slot, if it is a valid primitive other than a decimal.
    #[inline]
    pub(super) fn primitive(&self, slot: Slot) -> Option<Primitive> {
        let Slot::Scalar(code, offset) = slot else { return None };
        records::read_primitive(&mut self.reader_at(offset), code).ok()
    }
}
