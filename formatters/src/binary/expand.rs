//! Unfolds a graph into a [`Value`]: shared objects are repeated, and cycles become pointers.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use super::graph::{Field, Graph, Slot};
use super::layout::Layout;
use super::view::{Instance, Items, Place, View};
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
        let string = |(field, slot): (&Field<'a>, &Slot<'a>)| match *slot {
            Slot::String(text) => Some((field.name, text)),
            _ => None,
        };
        members.filter_map(string).collect()
    }
}

impl Place<'_> {
    pub(super) fn expand(self) -> Result<Value> {
        let mut expander = Expander {
            graph: self.graph,
            path: Vec::new(),
            open: HashMap::new(),
            names: HashMap::new(),
            item_types: HashMap::new(),
        };
        expander.value(self.slot)
    }
}

enum Step<'a> {
    Member(&'a str),
    Key(String),
    Index(usize),
}

struct Expander<'a> {
    graph: &'a Graph<'a>,
    path: Vec<Step<'a>>,
    /// The enclosing objects, each with the length of its path.
    open: HashMap<u32, usize>,
    /// The names of each class's members, shared by its instances. The key is its first field.
    names: HashMap<usize, Arc<[Arc<str>]>>,
    item_types: HashMap<(&'a str, u8), Arc<TypeName>>,
}

impl<'a> Expander<'a> {
    fn value(&mut self, slot: Slot<'a>) -> Result<Value> {
        let place = self.graph.place(slot);
        let Slot::Object(index) = slot else { return scalar(place) };
        if let Some(&len) = self.open.get(&index) {
            return self.pointer(len).map_err(|error| place.locate(error));
        }
        self.open.insert(index, self.path.len());
        let value = match limits::deeper(self.path.len(), MAX_DEPTH).and_then(|_| place.view()) {
            Ok(View::Scalar(scalar)) => Ok(from_scalar(place, scalar)),
            Ok(View::List(items)) => self.list(place, items),
            Ok(View::Map(entries)) => self.map(place, entries),
            Ok(View::Object(instance)) => self.object(instance),
            Err(error) => Err(error),
        };
        self.open.remove(&index);
        value.map_err(|error| place.locate(error))
    }

    fn inside(&mut self, step: Step<'a>, slot: Slot<'a>) -> Result<Value> {
        self.path.push(step);
        let value = self.value(slot);
        match (value, self.path.pop()) {
            (Err(error), Some(Step::Member(name))) => Err(error.in_member(name)),
            (Err(error), Some(Step::Key(key))) => Err(error.in_item(key)),
            (Err(error), Some(Step::Index(index))) => Err(error.in_item(index)),
            (value, _) => value,
        }
    }

    /// A JSON Pointer (RFC 6901) to the enclosing value whose path has `len` steps.
    fn pointer(&self, len: usize) -> Result<Value> {
        let escape = |name: &str| name.replace('~', "~0").replace('/', "~1");
        let mut pointer = "#".to_owned();
        for step in &self.path[..len] {
            let _ = match step {
                Step::Member(name) => write!(pointer, "/{}", escape(name)),
                Step::Key(key) => write!(pointer, "/{}", escape(key)),
                Step::Index(index) => write!(pointer, "/{index}"),
            };
        }
        self.graph.budget.spend(len, pointer.len())?;
        Ok(Value::Cycle(pointer))
    }

    fn list(&mut self, place: Place<'a>, items: Items<'a>) -> Result<Value> {
        let declared = items.item_type;
        self.graph.budget.spend(1, declared.name.len())?;
        let known = self.item_types.entry((declared.name, declared.arrays));
        let mut item_type = known.or_insert_with(|| declared.type_name()).clone();
        let mut values = Vec::with_capacity(items.size_hint().0);
        if item_type.name == type_name::OBJECT
            && let Some([argument]) = self.generic_arguments(place)
        {
            item_type = argument.clone();
        }
        for (index, slot) in items.enumerate() {
            values.push(self.inside(Step::Index(index), slot)?);
        }
        Ok(Value::array(item_type, values))
    }

    fn generic_arguments(&self, place: Place<'a>) -> Option<&'a [Arc<TypeName>]> {
        Some(self.graph.instance(place.slot)?.class.type_name().arguments())
    }

    fn map(&mut self, place: Place<'a>, slots: Vec<(Slot<'a>, Slot<'a>)>) -> Result<Value> {
        let mut entries = Vec::with_capacity(slots.len());
        for (index, &(key, _)) in slots.iter().enumerate() {
            self.path.push(Step::Index(index));
            entries.push((self.inside(Step::Index(0), key)?, Value::Null));
            self.path.pop();
        }
        // Pointers follow the JSON view, which has pairs if any key has parts.
        let as_pairs = entries.iter().any(|(key, _)| key.is_composite());
        for (index, ((key, value), (_, slot))) in entries.iter_mut().zip(slots).enumerate() {
            if as_pairs {
                self.path.push(Step::Index(index));
                *value = self.inside(Step::Index(1), slot)?;
                self.path.pop();
            } else {
                *value = self.inside(Step::Key(key_text(key).into_owned()), slot)?;
            }
        }
        let types = match self.generic_arguments(place) {
            Some([key, value]) => [key.clone(), value.clone()],
            _ => [(); 2].map(|()| TypeName::plain(type_name::OBJECT)),
        };
        Ok(Value::Map(Box::new(Map { entries, types })))
    }

    fn object(&mut self, instance: Instance<'a>) -> Result<Value> {
        let class = instance.class;
        let names = match instance.slots {
            [] => Arc::default(),
            _ => {
                let names = || instance.members().map(|(field, _)| field.name.into()).collect();
                self.names.entry(class.fields.start).or_insert_with(names).clone()
            }
        };
        let mut members = Vec::with_capacity(names.len());
        for ((field, slot), name) in instance.members().zip(names.iter()) {
            let value = self.inside(Step::Member(field.name), *slot)?;
            members.push(Member {
                name: name.clone(),
                declared: self.declared(field, *slot),
                value,
            });
        }
        match class.layout {
            Layout::Data => dataset::from_members(&members, self.graph.budget),
            _ => Ok(Value::object(class.type_name().clone(), members)),
        }
    }

    fn declared(&self, field: &Field<'_>, slot: Slot<'a>) -> Declared {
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

fn scalar(place: Place<'_>) -> Result<Value> {
    match (place.slot, place.view()?) {
        (Slot::Decimal(text), _) => {
            let invalid = |_| Error::malformed("a decimal is not a number");
            Ok(Primitive::decimal(text.parse().map_err(invalid)?).into())
        }
        (_, View::Scalar(scalar)) => Ok(from_scalar(place, scalar)),
        _ => Ok(Value::Null),
    }
}

fn from_scalar(place: Place<'_>, scalar: Scalar<'_>) -> Value {
    match scalar {
        Scalar::Null => Value::Null,
        Scalar::Primitive(number) if matches!(place.layout(), Layout::Enum) => {
            Value::Enum(Box::new(Enum { type_name: place.type_name(), number, name: None }))
        }
        Scalar::Primitive(primitive) => primitive.into(),
        Scalar::Text(text) | Scalar::Xml(text) => Value::String(text.into_owned()),
        Scalar::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
    }
}
