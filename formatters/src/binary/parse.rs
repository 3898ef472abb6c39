//! Reads the records of a stream into a [`Graph`] (MS-NRBF 2.7).
//!
//! Storage grows only as bytes are read, never by a length that a record claims.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};

use super::graph::{Class, Content, Field, Graph, Object, Slot, Type};
use super::layout::Layout;
use super::records::{self, binary_type};
use crate::error::{Error, Result};
use crate::limits::{self, Budget, MAX_TYPED_DEPTH};
use crate::reader::Reader;
use crate::{names, type_name};

/// The most dimensions that a .NET array can have.
const MAX_RANK: usize = 32;

impl<'a> Graph<'a> {
    pub(crate) fn parse(bytes: &'a [u8], budget: &'a Budget) -> Result<Self> {
        let graph = Self {
            classes: Vec::with_capacity(8),
            fields: Vec::with_capacity(32),
            objects: Vec::with_capacity((bytes.len() / 32).min(1 << 16)),
            slots: Vec::with_capacity((bytes.len() / 16).min(1 << 17)),
            root: 0,
            budget,
        };
        let ids = Ids { near: Vec::new(), near_limit: bytes.len(), far: BTreeMap::new() };
        let pending = Vec::with_capacity(32);
        let mut parser = Parser { reader: Reader::new(bytes), graph, ids, pending, depth: 0 };
        match parser.stream() {
            Ok(()) => Ok(parser.graph),
            Err(error) => Err(error.at(parser.reader.offset())),
        }
    }
}

/// Object ids to indexes. .NET counts from 1 and negates some, so a table serves for all of its.
struct Ids {
    /// The index plus one, or 0.
    near: Vec<u32>,
    near_limit: usize,
    far: BTreeMap<i32, u32>,
}

impl Ids {
    #[inline]
    fn place(id: i32) -> usize {
        ((id << 1) ^ (id >> 31)) as u32 as usize
    }

    /// Says whether the id is new.
    #[inline]
    fn insert(&mut self, id: i32, index: u32) -> bool {
        let place = Self::place(id);
        if place >= self.near_limit {
            return self.far.insert(id, index).is_none();
        }
        if place >= self.near.len() {
            self.near.resize(place + 128, 0);
        }
        std::mem::replace(&mut self.near[place], index + 1) == 0
    }

    #[inline]
    fn get(&self, id: i32) -> Option<u32> {
        let near = self.near.get(Self::place(id)).and_then(|entry| entry.checked_sub(1));
        near.or_else(|| self.far.get(&id).copied())
    }
}

struct Parser<'a> {
    reader: Reader<'a>,
    graph: Graph<'a>,
    ids: Ids,
    /// The slots of the objects being read, outermost first.
    pending: Vec<Slot<'a>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn stream(&mut self) -> Result<()> {
        let (tag, root) = (self.reader.u8()?, self.reader.i32()?);
        if tag != records::HEADER || self.reader.array::<12>()?[4..] != records::HEADER_END[4..] {
            return Err(Error::malformed("this is not a BinaryFormatter stream").at(0));
        }
        loop {
            match self.tag()? {
                records::END => break,
                tag => self.object(tag)?,
            };
        }
        // References point forwards as well as back.
        let mut slots = std::mem::take(&mut self.graph.slots);
        for slot in &mut slots {
            if let Slot::Reference(id, offset) = *slot {
                *slot = self.graph.slot_for(self.index_of(id, offset as usize)?);
            }
        }
        self.graph.slots = slots;
        self.graph.root = self.index_of(root, 1)?;
        Ok(())
    }

    #[inline]
    fn index_of(&self, id: i32, offset: usize) -> Result<u32> {
        let missing = || Error::malformed(format_args!("no object has the id {id}")).at(offset);
        self.ids.get(id).ok_or_else(missing)
    }

    /// The type of the next record. Libraries (2.6.2) may come anywhere, and are not needed.
    #[inline]
    fn tag(&mut self) -> Result<u8> {
        loop {
            match self.reader.u8()? {
                records::LIBRARY => (self.reader.i32()?, self.reader.string()?),
                tag => return Ok(tag),
            };
        }
    }

    /// A member or item (2.5).
    #[inline(always)]
    fn slot(&mut self, declared: Type<'a>) -> Result<Slot<'a>> {
        if declared.untagged != 0 {
            return self.primitive(declared.untagged);
        }
        match self.tag()? {
            records::REFERENCE => {
                let offset = self.reader.offset() as u32;
                Ok(Slot::Reference(self.reader.i32()?, offset))
            }
            records::NULL => Ok(Slot::Null),
            records::NULLS_256 => Ok(Slot::Nulls(self.reader.u8()?.into())),
            records::NULLS => Ok(Slot::Nulls(self.reader.count()? as u32)),
            records::PRIMITIVE => self.reader.u8().and_then(|code| self.primitive(code)),
            tag => self.object(tag),
        }
    }

    #[inline(always)]
    fn primitive(&mut self, code: u8) -> Result<Slot<'a>> {
        match code {
            records::DECIMAL => self.reader.string().map(Slot::Decimal),
            _ => records::read_primitive(&mut self.reader, code).map(Slot::Primitive),
        }
    }

    /// A record that has an id.
    fn object(&mut self, tag: u8) -> Result<Slot<'a>> {
        let offset = self.reader.offset() - 1;
        if let Some(error) = refusal(tag) {
            return Err(error.at(offset));
        }
        let id = self.reader.i32()?;
        let index = self.add(offset, Content::Simple(Slot::Null))?;
        // Under FormatterTypeStyle.XsdString, every string has the id -1.
        if !self.ids.insert(id, index) && (tag, id) != (records::STRING, -1) {
            return Err(Error::malformed(format_args!("two objects have the id {id}")).at(offset));
        }
        let content = if tag == records::STRING {
            Content::Simple(Slot::String(self.reader.string()?))
        } else {
            self.depth = limits::deeper(self.depth, MAX_TYPED_DEPTH)?;
            let content = self.composite(tag, index)?;
            self.depth -= 1;
            content
        };
        self.graph.objects[index as usize].content = content;
        Ok(self.graph.slot_for(index))
    }

    #[inline]
    fn add(&mut self, offset: usize, content: Content<'a>) -> Result<u32> {
        let index = limits::next_object(self.graph.objects.len())?;
        self.graph.objects.push(Object { offset: offset as u32, class: None, content });
        Ok(index)
    }

    fn composite(&mut self, tag: u8, index: u32) -> Result<Content<'a>> {
        let class = match tag {
            records::CLASS_WITH_ID => {
                let (offset, id) = (self.reader.offset(), self.reader.i32()?);
                let class = self.graph.objects[self.index_of(id, offset)? as usize].class;
                class.ok_or_else(|| Error::malformed(format_args!("object {id} has no class")))?
            }
            records::SYSTEM_CLASS | records::CLASS => self.class(tag == records::SYSTEM_CLASS)?,
            _ => return self.array(tag),
        };
        self.graph.objects[index as usize].class = Some(class);
        let first = self.pending.len();
        let mut nulls = 0;
        for field in self.graph.classes[class as usize].fields.clone() {
            let slot = match nulls {
                0 => self.slot(self.graph.fields[field].declared)?,
                left => Slot::Nulls(left),
            };
            if let Slot::Nulls(run) = slot {
                self.graph.budget.spend(1, 0)?;
                nulls = run.checked_sub(1).ok_or_else(bad_run)?;
                self.pending.push(Slot::Null);
            } else {
                self.pending.push(slot);
            }
        }
        if nulls > 0 {
            return Err(bad_run());
        }
        if let Some(simple) =
            self.graph.classes[class as usize].layout.fold(&self.pending[first..])?
        {
            self.pending.truncate(first);
            return Ok(Content::Simple(simple));
        }
        Ok(Content::Members(self.commit(first).start))
    }

    /// Moves a finished object's slots to the graph.
    #[inline]
    fn commit(&mut self, first: usize) -> std::ops::Range<u32> {
        let start = self.graph.slots.len() as u32;
        self.graph.slots.extend_from_slice(&self.pending[first..]);
        self.pending.truncate(first);
        start..self.graph.slots.len() as u32
    }

    /// ClassInfo after its id, and MemberTypeInfo (2.3.1.1, 2.3.1.2).
    fn class(&mut self, is_system: bool) -> Result<u32> {
        let name = self.reader.string()?;
        let (first, count) = (self.graph.fields.len(), self.reader.count()?);
        let mut names_len = 0;
        for _ in 0..count {
            let (base, name) = names::split_field(self.reader.string()?);
            names_len += name.len();
            self.graph.fields.push(Field { name, base, is_repeat: false, declared: Type::OBJECT });
        }
        for (field, &kind) in (first..).zip(self.reader.take(count)?) {
            self.graph.fields[field].declared = self.declared_type(kind)?;
        }
        if !is_system {
            let _library = self.reader.i32()?;
        }
        mark_repeats(&mut self.graph.fields[first..]);
        let layout = Layout::of(name, &self.graph.fields[first..]);
        let fields = first..first + count;
        self.graph.classes.push(Class {
            name,
            fields,
            layout,
            names_len,
            parsed_name: OnceCell::new(),
        });
        Ok(self.graph.classes.len() as u32 - 1)
    }

    /// A BinaryTypeEnumeration's additional information (2.3.1.2).
    fn declared_type(&mut self, kind: u8) -> Result<Type<'a>> {
        let array_of = |name| Type { arrays: 1, ..Type::named(name) };
        Ok(match kind {
            binary_type::PRIMITIVE | binary_type::PRIMITIVE_ARRAY => {
                let code = self.reader.u8()?;
                let unknown = || Error::malformed(format_args!("{code} is not a primitive type"));
                let name = records::primitive_name(code).ok_or_else(unknown)?;
                match kind {
                    binary_type::PRIMITIVE => Type { untagged: code, ..Type::named(name) },
                    _ => array_of(name),
                }
            }
            binary_type::STRING => Type::named(type_name::STRING),
            binary_type::OBJECT => Type::OBJECT,
            binary_type::SYSTEM_CLASS => Type::named(self.reader.string()?),
            binary_type::CLASS => {
                let (name, _library) = (self.reader.string()?, self.reader.i32()?);
                Type::named(name)
            }
            binary_type::OBJECT_ARRAY => array_of(type_name::OBJECT),
            binary_type::STRING_ARRAY => array_of(type_name::STRING),
            _ => return Err(Error::malformed(format_args!("{kind} is not a member type"))),
        })
    }

    /// An array record after its id (2.4.3).
    fn array(&mut self, tag: u8) -> Result<Content<'a>> {
        let mut lengths = [0; MAX_RANK];
        let (shape, rank) = match tag {
            records::ARRAY => (self.reader.u8()?, self.reader.count()?),
            _ => (0, 1),
        };
        if shape > 5 || !(1..=MAX_RANK).contains(&rank) {
            return Err(Error::malformed(format_args!("an array of kind {shape} and rank {rank}")));
        }
        for length in &mut lengths[..rank] {
            *length = self.reader.count()? as u32;
        }
        // The last three kinds (2.4.1.1) have lower bounds, which no view keeps.
        if shape >= 3 {
            self.reader.take(4 * rank)?;
        }
        let kind = match tag {
            records::PRIMITIVE_ARRAY => binary_type::PRIMITIVE,
            records::OBJECT_ARRAY => binary_type::OBJECT,
            records::STRING_ARRAY => binary_type::STRING,
            _ => self.reader.u8()?,
        };
        let item_type = self.declared_type(kind)?;
        if rank == 1 && item_type.untagged == records::BYTE {
            return self.reader.take(lengths[0] as usize).map(Content::Bytes);
        }
        let mut nulls = 0;
        let content = self.dimension(item_type, &lengths[..rank], &mut nulls)?;
        if nulls > 0 { Err(bad_run()) } else { Ok(content) }
    }

    /// Reads one dimension as an array of arrays. `nulls` is what is left of a run across rows.
    fn dimension(
        &mut self,
        item: Type<'a>,
        lengths: &[u32],
        nulls: &mut u32,
    ) -> Result<Content<'a>> {
        let (len, inner, first) = (lengths[0], &lengths[1..], self.pending.len());
        let outer_depth = self.depth;
        if !inner.is_empty() {
            // Rows of nothing take no bytes, so the body's length does not bound them.
            self.graph.budget.spend(len as usize * 4, 0)?;
            self.depth = limits::deeper(self.depth, MAX_TYPED_DEPTH)?;
        }
        let mut left = len;
        while left > 0 {
            let slot = if !inner.is_empty() {
                let (offset, row) = (self.reader.offset(), self.dimension(item, inner, nulls)?);
                Slot::Object(self.add(offset, row)?)
            } else if *nulls > 0 {
                Slot::Nulls(*nulls)
            } else {
                self.slot(item)?
            };
            let (slot, covered) = match slot {
                Slot::Nulls(0) => return Err(bad_run()),
                Slot::Nulls(run) => {
                    *nulls = run.saturating_sub(left);
                    (Slot::Nulls(run.min(left)), run.min(left))
                }
                slot => (slot, 1),
            };
            self.pending.push(slot);
            left -= covered;
        }
        self.depth = outer_depth;
        let item_type = Type { arrays: item.arrays + inner.len() as u8, ..item };
        Ok(Content::Array { item_type, slots: self.commit(first), len })
    }
}

/// Why a record of this type cannot start an object, if it cannot.
#[inline]
fn refusal(tag: u8) -> Option<Error> {
    match tag {
        records::CLASS_WITH_ID
        | records::SYSTEM_CLASS..=records::ARRAY
        | records::PRIMITIVE_ARRAY..=records::STRING_ARRAY => None,
        records::SYSTEM_CLASS_WITHOUT_TYPES | records::CLASS_WITHOUT_TYPES => {
            Some(Error::unsupported(
                "the body leaves out its members' types, so only the sender's classes can read it: \
                 have the sender use FormatterTypeStyle.TypesAlways",
            ))
        }
        records::METHOD_CALL | records::METHOD_RETURN => {
            Some(Error::unsupported("the body is a .NET Remoting call and not an object"))
        }
        _ => Some(Error::malformed(format_args!("a record of type {tag} is out of place"))),
    }
}

fn bad_run() -> Error {
    Error::malformed("a run of nulls does not fit its object")
}

fn mark_repeats(fields: &mut [Field<'_>]) {
    // Comparing pairs is quicker than hashing for the size that most classes have.
    if fields.len() <= 24 {
        for at in 1..fields.len() {
            fields[at].is_repeat = fields[..at].iter().any(|other| other.name == fields[at].name);
        }
    } else {
        let mut seen = HashSet::new();
        fields.iter_mut().for_each(|field| field.is_repeat = !seen.insert(field.name));
    }
}
