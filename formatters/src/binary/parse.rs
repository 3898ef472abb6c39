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
            bytes,
            classes: Vec::with_capacity(8),
            fields: Vec::with_capacity(32),
            item_types: Vec::new(),
            objects: Vec::with_capacity(bytes.len() / 40),
            slots: Vec::with_capacity(bytes.len() / 8),
            root: Slot::Null,
            budget,
        };
        let mut parser = Parser {
            reader: Reader::new(bytes),
            graph,
            ids: Ids { near: Vec::new(), near_limit: bytes.len() / 4, far: BTreeMap::new() },
            class_ids: BTreeMap::new(),
            pending: Vec::with_capacity(32),
            depth: 0,
        };
        match parser.stream() {
            Ok(()) => Ok(parser.graph),
            Err(error) => Err(error.at(parser.reader.offset())),
        }
    }
}

/// Objects by id. .NET counts from 1, so a table serves for all of its ids.
struct Ids {
    near: Vec<Slot>,
    near_limit: usize,
    far: BTreeMap<usize, Slot>,
}

impl Ids {
    /// An object whose id is negative cannot be referred to (2.3.1.1), and is not kept.
    #[inline]
    fn insert(&mut self, id: i32, slot: Slot) -> Result<()> {
        let Ok(place) = usize::try_from(id) else { return Ok(()) };
        let entry = if place < self.near_limit {
            if place >= self.near.len() {
                self.near.resize(place + 64, Slot::Null);
            }
            &mut self.near[place]
        } else {
            self.far.entry(place).or_insert(Slot::Null)
        };
        match std::mem::replace(entry, slot) {
            Slot::Null => Ok(()),
            _ => Err(Error::malformed(format_args!("two objects have the id {id}"))),
        }
    }

    /// The object whose id `reader` is at.
    #[inline]
    fn follow(&self, mut reader: Reader<'_>) -> Result<Slot> {
        let (offset, id) = (reader.offset(), reader.count()?);
        match if id < self.near_limit { self.near.get(id) } else { self.far.get(&id) } {
            None | Some(Slot::Null) => {
                Err(Error::malformed(format_args!("no object has the id {id}")).at(offset))
            }
            Some(slot) => Ok(*slot),
        }
    }
}

struct Parser<'a> {
    reader: Reader<'a>,
    graph: Graph<'a>,
    ids: Ids,
    /// Classes by the id of the object that defined them.
    class_ids: BTreeMap<i32, u32>,
    /// The slots of the objects being read, outermost first.
    pending: Vec<Slot>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn stream(&mut self) -> Result<()> {
        let header = self.reader.array::<17>()?;
        if header[0] != records::HEADER || header[9..] != records::HEADER_END[4..] {
            return Err(Error::malformed("this is not a BinaryFormatter stream").at(0));
        }
        loop {
            match self.tag()? {
                records::END => break,
                tag => self.object(tag)?,
            };
        }
        // References point forwards as well as back.
        let follow = |offset| self.ids.follow(Reader::starting_at(self.graph.bytes, offset));
        for slot in &mut self.graph.slots {
            if let Slot::Reference(offset) = *slot {
                *slot = follow(offset as usize)?;
            }
        }
        // The header's RootId (2.6.1).
        self.graph.root = follow(1)?;
        Ok(())
    }

    /// The type of the next record. Libraries (2.6.2) may come anywhere, and are not needed.
    #[inline(always)]
    fn tag(&mut self) -> Result<u8> {
        loop {
            match self.reader.u8()? {
                records::LIBRARY => (self.reader.i32()?, self.reader.string()?),
                tag => return Ok(tag),
            };
        }
    }

    /// A member or item (2.5). `untagged` is its primitive type, if it has no record of its own.
    #[inline(always)]
    fn slot(&mut self, untagged: u8) -> Result<Slot> {
        if untagged != 0 {
            return self.scalar(untagged);
        }
        match self.tag()? {
            records::REFERENCE => {
                let offset = self.reader.offset() as u32;
                self.reader.i32().map(|_| Slot::Reference(offset))
            }
            records::NULL => Ok(Slot::Null),
            records::NULLS_256 => Ok(Slot::Nulls(self.reader.u8()?.into())),
            records::NULLS => Ok(Slot::Nulls(self.reader.count()? as u32)),
            records::PRIMITIVE => self.reader.u8().and_then(|code| self.scalar(code)),
            tag => self.object(tag),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, code: u8) -> Result<Slot> {
        let offset = self.reader.offset() as u32;
        records::skip_scalar(&mut self.reader, code).map(|()| Slot::Scalar(code, offset))
    }

    /// A record that has an id.
    #[inline(always)]
    fn object(&mut self, tag: u8) -> Result<Slot> {
        let offset = self.reader.offset() - 1;
        if let Some(error) = refusal(tag) {
            return Err(error.at(offset));
        }
        let id = self.reader.i32()?;
        let slot = match tag {
            records::STRING => self.scalar(records::TEXT)?,
            _ => self.composite(tag, id, offset)?,
        };
        self.ids.insert(id, slot).map(|()| slot).map_err(|error| error.at(offset))
    }

    #[inline]
    fn add(&mut self, offset: usize, content: Content) -> Result<Slot> {
        let index = limits::next_object(self.graph.objects.len())?;
        self.graph.objects.push(Object { offset: offset as u32, content });
        Ok(Slot::Object(index))
    }

    fn composite(&mut self, tag: u8, id: i32, offset: usize) -> Result<Slot> {
        self.depth = limits::deeper(self.depth, MAX_TYPED_DEPTH)?;
        let class = match tag {
            records::CLASS_WITH_ID => {
                let id = self.reader.i32()?;
                let missing = || Error::malformed(format_args!("no class has the id {id}"));
                Some(*self.class_ids.get(&id).ok_or_else(missing)?)
            }
            records::SYSTEM_CLASS | records::CLASS => Some(self.class(tag, id)?),
            _ => None,
        };
        let content = match class {
            Some(class) => Content::Instance { class, first_slot: self.members(class)? },
            None => self.array(tag)?,
        };
        self.depth -= 1;
        self.add(offset, content)
    }

    #[inline(always)]
    fn members(&mut self, class: u32) -> Result<u32> {
        let first = self.pending.len();
        let mut fields = self.graph.classes[class as usize].fields.clone();
        while let Some(field) = fields.next() {
            match self.slot(self.graph.fields[field].declared.untagged)? {
                Slot::Nulls(run) => {
                    let more = (run as usize).checked_sub(1).filter(|&more| more <= fields.len());
                    fields.start += more.ok_or_else(bad_run)?;
                    self.graph.budget.spend(run as usize, 0)?;
                    self.pending.extend((0..run).map(|_| Slot::Null));
                }
                slot => self.pending.push(slot),
            }
        }
        Ok(self.commit(first).start)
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
    fn class(&mut self, tag: u8, id: i32) -> Result<u32> {
        let name = self.reader.string()?;
        let (first, count) = (self.graph.fields.len(), self.reader.count()?);
        let mut names_len = name.len();
        for _ in 0..count {
            let (base, name) = names::split_field(self.reader.string()?);
            names_len += name.len();
            self.graph.fields.push(Field { name, base, is_repeat: false, declared: Type::OBJECT });
        }
        for (field, &kind) in (first..).zip(self.reader.take(count)?) {
            self.graph.fields[field].declared = self.declared_type(kind)?;
        }
        if tag == records::CLASS {
            let _library = self.reader.i32()?;
        }
        mark_repeats(&mut self.graph.fields[first..]);
        let layout = Layout::of(name, &self.graph.fields[first..]);
        let fields = first..first + count;
        let index = self.graph.classes.len() as u32;
        self.class_ids.insert(id, index);
        self.graph.classes.push(Class {
            name,
            fields,
            layout,
            names_len,
            parsed_name: OnceCell::new(),
        });
        Ok(index)
    }

    /// A BinaryTypeEnumeration's additional information (2.3.1.2).
    fn declared_type(&mut self, kind: u8) -> Result<Type<'a>> {
        let array_of = |name| Type { arrays: 1, ..Type::named(name) };
        Ok(match kind {
            binary_type::PRIMITIVE | binary_type::PRIMITIVE_ARRAY => {
                let code = self.reader.u8()?;

                let name =
                    records::primitive_name(code).ok_or_else(|| records::not_primitive(code))?;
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
    fn array(&mut self, tag: u8) -> Result<Content> {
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
        if rank == 1 && shape < 3 && item_type.untagged == records::BYTE {
            let start = self.reader.offset() as u32;
            return self
                .reader
                .take(lengths[0] as usize)
                .map(|_| Content::Bytes(start..start + lengths[0]));
        }
        let mut nulls = 0;
        let content = self.dimension(item_type, &lengths[..rank], &mut nulls)?;
        if nulls > 0 { Err(bad_run()) } else { Ok(content) }
    }

    /// Reads one dimension as an array of arrays. `nulls` is what is left of a run across rows.
    fn dimension(&mut self, item: Type<'a>, lengths: &[u32], nulls: &mut u32) -> Result<Content> {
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
                self.add(offset, row)?
            } else if *nulls > 0 {
                Slot::Nulls(*nulls)
            } else {
                self.slot(item.untagged)?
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
        let item_type = self.graph.item_types.len() as u32;
        self.graph.item_types.push(Type { arrays: item.arrays + inner.len() as u8, ..item });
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
    // In a small class, the names' lengths and ends nearly always show that they all differ.
    let mut seen = [false; 256];
    let fingerprint = |name: &str| {
        let (first, last) = (name.bytes().next().unwrap_or(0), name.bytes().last().unwrap_or(0));
        (name.len() * 37 + usize::from(first) * 11 + usize::from(last)) % 256
    };
    if fields.iter().any(|field| std::mem::replace(&mut seen[fingerprint(field.name)], true)) {
        let mut seen = HashSet::new();
        fields.iter_mut().for_each(|field| field.is_repeat = !seen.insert(field.name));
    }
}
