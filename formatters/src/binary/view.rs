//! Looks at a slot as the scalar, list, dictionary or object that it stands for.

use std::borrow::Cow;

use uuid::Uuid;

use super::graph::{Class, Content, Field, Graph, Slot, Type};
use super::layout::Layout;
use super::records;
use crate::de::Scalar;
use crate::error::{Error, Result};
use crate::limits;
use crate::primitive::Primitive;
use crate::time::{self, DateTime};
use crate::type_name;

/// How many collections may wrap one another, as a read-only one wraps a list.
const MAX_WRAPPERS: usize = 16;

pub(super) enum View<'a> {
    Scalar(Scalar<'a>),
    List(Items<'a>),
    Map(Vec<(Slot, Slot)>),
    Object(Instance<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub class: &'a Class<'a>,
    fields: &'a [Field<'a>],
    pub slots: &'a [Slot],
}

impl<'a> Instance<'a> {
    #[inline]
    pub(super) fn members(self) -> impl Iterator<Item = (&'a Field<'a>, &'a Slot)> {
        self.fields.iter().zip(self.slots).filter(|(field, _)| !field.is_repeat)
    }

    pub(super) fn get(self, name: &str) -> Option<Slot> {
        self.members().find(|(field, _)| field.name == name).map(|(_, slot)| *slot)
    }
}

/// An array's items, with runs of nulls expanded one at a time.
pub(super) struct Items<'a> {
    pub item_type: Type<'a>,
    slots: Cow<'a, [Slot]>,
    next: usize,
    nulls: u32,
    left: usize,
}

impl<'a> Items<'a> {
    fn new(item_type: Type<'a>, slots: impl Into<Cow<'a, [Slot]>>, len: usize) -> Self {
        Self { item_type, slots: slots.into(), next: 0, nulls: 0, left: len }
    }

    /// From slots that hold no runs.
    pub(super) fn of(item_type: Type<'a>, slots: impl Into<Cow<'a, [Slot]>>) -> Self {
        let slots = slots.into();
        let len = slots.len();
        Self::new(item_type, slots, len)
    }

    fn rearranged(mut self, rearrange: impl FnOnce(&mut Vec<Slot>)) -> Self {
        let mut slots: Vec<_> = self.by_ref().collect();
        rearrange(&mut slots);
        Self::of(self.item_type, slots)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Slot;

    #[inline]
    fn next(&mut self) -> Option<Slot> {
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
    /// The object in a slot, whatever it stands for.
    #[inline(always)]
    pub(super) fn instance(&'a self, slot: Slot) -> Option<Instance<'a>> {
        let Slot::Object(index) = slot else { return None };
        let Content::Instance { class, first_slot } = self.objects[index as usize].content else {
            return None;
        };
        let class = &self.classes[class as usize];
        let slots = &self.slots[first_slot as usize..][..class.fields.len()];
        Some(Instance { class, fields: &self.fields[class.fields.clone()], slots })
    }

    /// The first `size` items of an array, or all of them, paid for.
    #[inline]
    pub(super) fn array(&'a self, slot: Slot, size: Option<usize>) -> Result<Items<'a>> {
        let Slot::Object(index) = slot else { return Err(corrupt()) };
        let take = |len: usize| {
            let size = Some(size.unwrap_or(len)).filter(|&size| size <= len).ok_or_else(corrupt)?;
            self.budget.spend(size, 0).map(|()| size)
        };
        match self.objects[index as usize].content {
            Content::Array { item_type, ref slots, len } => {
                let slots = &self.slots[slots.start as usize..slots.end as usize];
                let item_type = self.item_types[item_type as usize];
                self.budget.spend(0, item_type.name.len())?;
                Ok(Items::new(item_type, slots, take(len as usize)?))
            }
            Content::Bytes(ref bytes) => {
                let offsets = bytes.clone().take(take(bytes.len())?);
                let slots: Vec<_> = offsets.map(|at| Slot::Scalar(records::BYTE, at)).collect();
                Ok(Items::of(Type::named(type_name::BYTE), slots))
            }
            _ => Err(corrupt()),
        }
    }

    /// Pays for all that the view holds, so that no caller can be made to do more.
    #[inline(always)]
    pub(super) fn view(&'a self, slot: Slot, wrappers: usize) -> Result<View<'a>> {
        let scalar = match slot {
            Slot::Scalar(code, offset) => self.scalar(code, offset)?,
            Slot::Bit(bit) => Scalar::Primitive(Primitive::Bool(bit)),
            Slot::Object(_) if let Some(instance) = self.instance(slot) => {
                self.budget.spend(instance.slots.len(), instance.class.names_len)?;
                return match instance.class.layout {
                    Layout::Plain => Ok(View::Object(instance)),
                    _ => self.framework_view(instance, limits::deeper(wrappers, MAX_WRAPPERS)?),
                };
            }
            Slot::Object(index) => match &self.objects[index as usize].content {
                Content::Bytes(bytes) => {
                    self.budget.spend(0, bytes.len())?;
                    Scalar::Bytes(&self.bytes[bytes.start as usize..bytes.end as usize])
                }
                _ => return self.array(slot, None).map(View::List),
            },
            Slot::Null | Slot::Nulls(_) | Slot::Reference(_) => Scalar::Null,
        };
        Ok(View::Scalar(scalar))
    }

    #[inline(always)]
    pub(super) fn scalar(&self, code: u8, offset: u32) -> Result<Scalar<'a>> {
        let mut reader = self.reader_at(offset);
        let scalar = match code {
            // A decimal stays text, which is how `Decimal` takes it from serde.
            records::TEXT | records::DECIMAL => {
                let text = reader.string()?;
                self.budget.spend(0, text.len()).map(|()| Scalar::Text(text.into()))
            }
            _ => records::read_primitive(&mut reader, code).map(Scalar::Primitive),
        };
        scalar.map_err(|error| error.at(offset as usize))
    }

    /// The primitive that a class of one of those layouts stands for.
    fn unbox(&self, this: Instance<'a>) -> Result<Option<Primitive>> {
        use Primitive::{I16, I32, I64, U64};
        if let (Layout::Guid, &[Slot::Scalar(_, offset), ..]) = (this.class.layout, this.slots) {
            return Ok(Some(Primitive::Guid(Uuid::from_bytes_le(self.reader_at(offset).array()?))));
        }
        let members = [0, 1, 2, 3].map(|at| self.primitive(*this.slots.get(at)?));
        Ok(Some(match (this.class.layout, members) {
            (Layout::Decimal, [Some(I32(flags)), Some(I32(hi)), Some(I32(lo)), Some(I32(mid))]) => {
                Primitive::from_decimal_words([flags, hi, lo, mid].map(i32::cast_unsigned))?
            }
            (Layout::TimeSpan, [Some(I64(ticks)), ..]) => {
                Primitive::TimeSpan(time::from_ticks(ticks))
            }
            (Layout::DateTime, [_, Some(U64(bits)), ..]) => {
                Primitive::DateTime(DateTime::from_bits(bits)?)
            }
            (Layout::DateTimeOffset, [Some(Primitive::DateTime(utc)), Some(I16(minutes)), ..]) => {
                Primitive::DateTime(DateTime::from_utc(utc.clock, minutes)?)
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn is_db_null(&self, this: Instance<'a>) -> bool {
        /// The UnityType of `DBNull.Value`.
        const DB_NULL: Primitive = Primitive::I32(2);
        matches!(this.class.layout, Layout::Unity { kind } if self.primitive(this.slots[kind]) == Some(DB_NULL))
    }

    fn framework_view(&'a self, this: Instance<'a>, wrappers: usize) -> Result<View<'a>> {
        let count = |field: usize| match self.primitive(this.slots[field]) {
            Some(Primitive::I32(count @ 0..)) => Ok(count as usize),
            _ => Err(corrupt()),
        };
        let size = |field: Option<usize>| field.map(count).transpose();
        let array = |field: usize, len: Option<usize>| self.array(this.slots[field], size(len)?);
        let empty = || Items::of(Type::OBJECT, Vec::new());
        Ok(match this.class.layout {
            Layout::Enum | Layout::Boxed => self.view(this.slots[0], wrappers)?,
            Layout::Unity { .. } if self.is_db_null(this) => View::Scalar(Scalar::Null),
            Layout::Version(fields) => {
                let parts = fields.iter().map_while(|&field| count(field).ok());
                let parts: Vec<_> = parts.map(|part| part.to_string()).collect();
                View::Scalar(Scalar::Text(parts.join(".").into()))
            }
            Layout::Wrapper(first, second) => match (this.slots[first], this.slots[second]) {
                (Slot::Null, Slot::Null) if this.fields[first].name.ends_with("hashtable") => {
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
                let (ring, head, size) = (array(items, None)?, count(head)?, count(size)?);
                if head.max(size) > ring.left {
                    return Err(corrupt());
                }
                View::List(ring.rearranged(|slots| {
                    slots.rotate_left(head);
                    slots.truncate(size);
                }))
            }
            Layout::Bits { array: words, len } => {
                View::List(self.bits(array(words, None)?, count(len)?)?)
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
            _ => self
                .unbox(this)?
                .map_or(View::Object(this), |value| View::Scalar(Scalar::Primitive(value))),
        })
    }

    fn bits(&self, words: Items<'a>, len: usize) -> Result<Items<'a>> {
        self.budget.spend(len, 0)?;
        let mut bits = Vec::new();
        for word in words.take(len.div_ceil(32)) {
            let Some(Primitive::I32(word)) = self.primitive(word) else { return Err(corrupt()) };
            bits.extend((0..32).map(|bit| Slot::Bit(word >> bit & 1 == 1)));
        }
        if bits.len() < len {
            return Err(corrupt());
        }
        Ok(Items::new(Type::named("System.Boolean"), bits, len))
    }

    fn pairs(&'a self, pairs: Items<'a>) -> Result<Vec<(Slot, Slot)>> {
        self.budget.spend(pairs.left, 0)?;
        let halves = |pair| match self.instance(pair).map(|pair| pair.slots) {
            Some(&[key, value]) => Ok((key, value)),
            _ => Err(corrupt()),
        };
        pairs.map(halves).collect()
    }

    fn chain(&'a self, mut next: Slot) -> Result<Vec<(Slot, Slot)>> {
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
