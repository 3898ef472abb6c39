//! Unfolds a graph into a [`Value`]: shared objects are repeated, and cycles become pointers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::graph::{Field, Graph, Slot, Type};
use super::layout::Layout;
use super::place::Place;
use super::records;
use super::view::{Instance, Items, View};
use crate::dataset;
use crate::de::Scalar;
use crate::error::{Error, Result};
use crate::json::key_text;
use crate::limits::{self, MAX_DEPTH};
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};
use crate::value::{Declared, Enum, Map, Member, Value};

impl<'a> Graph<'a> {
    pub(crate) fn value(&'a self) -> Result<Value> {
        self.root().expand()
    }

    /// The root object's members that are strings.
    pub(crate) fn root_strings(&'a self) -> HashMap<&'a str, &'a str> {
        let members = self.instance(self.root().slot).into_iter().flat_map(Instance::members);
        let string =
            |(field, slot): (&Field<'a>, &Slot)| Some((field.name, self.string(*slot).ok()??));
        members.filter_map(string).collect()
    }
}

impl Place<'_> {
    /// Keeps a stack of its own, so that a long chain of references cannot overflow the thread's.
    pub(super) fn expand(self) -> Result<Value> {
        let mut expander = Expander {
            graph: self.graph,
            stack: Vec::new(),
            depths: HashMap::new(),
            names: HashMap::new(),
            item_types: HashMap::new(),
        };
        expander.run(self).map_err(|error| expander.stack.iter().rfold(error, Frame::locate))
    }
}

/// A list, dictionary or object whose parts are being expanded.
struct Frame<'a> {
    place: Place<'a>,
    shape: Shape<'a>,
    /// The parts to come. A dictionary has all its keys, and then all its values.
    slots: Items<'a>,
    values: Vec<Value>,
}

enum Shape<'a> {
    List,
    /// The JSON view has pairs if any key has parts, and pointers follow it.
    Map {
        len: usize,
        as_pairs: bool,
    },
    Object(Instance<'a>, Arc<[Arc<str>]>),
}

impl Frame<'_> {
    /// The way to the part in hand, as in a JSON Pointer (RFC 6901).
    fn step(&self) -> String {
        let escape = |name: &str| name.replace('~', "~0").replace('/', "~1");
        let at = self.values.len();
        match self.shape {
            Shape::List => at.to_string(),
            Shape::Map { len, .. } if at < len => format!("{at}/0"),
            Shape::Map { len, as_pairs: true } => format!("{}/1", at - len),
            Shape::Map { len, .. } => escape(&key_text(&self.values[at - len])),
            Shape::Object(_, ref names) => escape(&names[at]),
        }
    }

    fn locate(error: Error, frame: &Self) -> Error {
        match (frame.place.locate(error), &frame.shape) {
            (error, Shape::Object(..)) => error.in_member(frame.step()),
            (error, _) => error.in_item(frame.step()),
        }
    }

    fn push(&mut self, value: Value) {
        if let Shape::Map { len, as_pairs } = &mut self.shape {
            *as_pairs |= self.values.len() < *len && value.is_composite();
        }
        self.values.push(value);
    }
}

struct Expander<'a> {
    graph: &'a Graph<'a>,
    stack: Vec<Frame<'a>>,
    /// Where each enclosing object is in `stack`.
    depths: HashMap<u32, usize>,
    /// The names of each class's members, shared by its instances. The key is its fields.
    names: HashMap<Range<usize>, Arc<[Arc<str>]>>,
    item_types: HashMap<(&'a str, u8), Arc<TypeName>>,
}

impl<'a> Expander<'a> {
    fn run(&mut self, root: Place<'a>) -> Result<Value> {
        let mut finished = self.enter(root)?;
        while let Some(frame) = self.stack.last_mut() {
            finished.take().into_iter().for_each(|value| frame.push(value));
            finished = match frame.slots.next() {
                Some(slot) => self.enter(self.graph.place(slot))?,
                None => self.stack.pop().map(|frame| self.leave(frame)).transpose()?,
            };
        }
        Ok(finished.unwrap_or(Value::Null))
    }

    /// The value if it has no parts. Otherwise it goes on the stack.
    fn enter(&mut self, place: Place<'a>) -> Result<Option<Value>> {
        if let Slot::Object(index) = place.slot
            && let Some(&depth) = self.depths.get(&index)
        {
            let steps = self.stack[..depth].iter().map(|frame| format!("/{}", frame.step()));
            let pointer = format!("#{}", steps.collect::<String>());
            self.graph.budget.spend(depth, pointer.len())?;
            return Ok(Some(Value::Cycle(pointer)));
        }
        let (shape, slots) = match place.view()? {
            View::Scalar(scalar) => return from_scalar(place, scalar).map(Some),
            View::List(items) => (Shape::List, items),
            View::Map(entries) => {
                let (mut keys, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
                let shape = Shape::Map { len: keys.len(), as_pairs: false };
                keys.extend(values);
                (shape, Items::of(Type::OBJECT, keys))
            }
            View::Object(instance) => {
                let names = || instance.members().map(|(field, _)| field.name.into()).collect();
                let names = self.names.entry(instance.class.fields.clone()).or_insert_with(names);
                let slots: Vec<_> = instance.members().map(|(_, slot)| *slot).collect();
                (Shape::Object(instance, names.clone()), Items::of(Type::OBJECT, slots))
            }
        };
        limits::deeper(self.stack.len(), MAX_DEPTH)?;
        if let Slot::Object(index) = place.slot {
            self.depths.insert(index, self.stack.len());
        }
        let values = Vec::with_capacity(slots.size_hint().0);
        self.stack.push(Frame { place, shape, slots, values });
        Ok(None)
    }

    fn leave(&mut self, Frame { place, shape, slots, mut values }: Frame<'a>) -> Result<Value> {
        if let Slot::Object(index) = place.slot {
            self.depths.remove(&index);
        }
        let class = self.graph.instance(place.slot).map(|instance| instance.class.type_name());
        let arguments = class.map_or(&[][..], |class| class.arguments());
        match shape {
            Shape::List => {
                let item_type = match (slots.item_type, arguments) {
                    (Type { name: type_name::OBJECT, arrays: 0, .. }, [argument]) => argument,
                    (declared, _) => {
                        let known = self.item_types.entry((declared.name, declared.arrays));
                        known.or_insert_with(|| declared.type_name())
                    }
                };
                Ok(Value::array(item_type.clone(), values))
            }
            Shape::Map { len, .. } => {
                let types = match arguments {
                    [key, value] => [key.clone(), value.clone()],
                    _ => [(); 2].map(|()| TypeName::plain(type_name::OBJECT)),
                };
                let second_half = values.split_off(len);
                let entries = values.into_iter().zip(second_half).collect();
                Ok(Value::Map(Box::new(Map { entries, types })))
            }
            Shape::Object(instance, names) => {
                let members = instance.members().zip(names.iter()).zip(values);
                let members: Vec<_> = members
                    .map(|(((field, slot), name), value)| Member {
                        declared: self.declared(field, *slot),
                        ..Member::new(name.clone(), value)
                    })
                    .collect();
                match instance.class.layout {
                    Layout::Data => dataset::from_members(&members, self.graph.budget)
                        .map_err(|error| place.locate(error)),
                    _ => Ok(Value::object(instance.class.type_name().clone(), members)),
                }
            }
        }
    }

    fn declared(&self, field: &Field<'_>, slot: Slot) -> Declared {
        let declared = field.declared.name;
        let is_subclass = |instance: Instance<'_>| {
            matches!(instance.class.layout, Layout::Plain) && instance.class.name != declared
        };
        if declared.starts_with(type_name::NULLABLE) {
            Declared::Nullable
        } else if declared == type_name::OBJECT && field.declared.arrays == 0
            || self.graph.instance(slot).is_some_and(is_subclass)
        {
            Declared::Base
        } else {
            Declared::Same
        }
    }
}

fn from_scalar(place: Place<'_>, scalar: Scalar<'_>) -> Result<Value> {
    Ok(match scalar {
        Scalar::Null => Value::Null,
        Scalar::Primitive(number) if matches!(place.layout(), Layout::Enum) => {
            Value::Enum(Box::new(Enum { type_name: place.type_name(), number, name: None }))
        }
        Scalar::Primitive(primitive) => primitive.into(),
        Scalar::Text(text) if matches!(place.slot, Slot::Scalar(records::DECIMAL, _)) => {
            let invalid = |_| place.locate(Error::malformed("a decimal is not a number"));
            Primitive::decimal(text.parse().map_err(invalid)?).into()
        }
        Scalar::Text(text) | Scalar::Xml(text) => Value::String(text.into_owned()),
        Scalar::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
    })
}
