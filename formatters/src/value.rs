//! A body's content when its type is not known beforehand.

use std::sync::Arc;

use crate::names::{self, Placement};
use crate::primitive::Primitive;
use crate::type_name::{self, TypeName};

/// Any body's content. Serializing it gives its JSON view.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `null`, `DBNull` or an empty `Nullable`.
    Null,
    /// A number, date, GUID or the like.
    Primitive(Primitive),
    /// A string. XML without a schema has every value as one.
    String(String),
    /// A `byte[]`.
    Bytes(Vec<u8>),
    /// A value of an enum type.
    Enum(Box<Enum>),
    /// An array, list, set, queue or stack, or the rows of a `DataTable`.
    List(Box<List>),
    /// A dictionary.
    Map(Box<Map>),
    /// An instance of a class or struct, or an XML element.
    Object(Box<Object>),
    /// A reference back to an enclosing value, as a JSON Pointer: `#` is the root.
    Cycle(String),
}

/// A value of an enum type.
#[derive(Debug, Clone, PartialEq)]
pub struct Enum {
    /// The enum.
    pub type_name: Arc<TypeName>,
    /// The number, which is all that a binary body holds.
    pub number: Primitive,
    pub(crate) name: Option<&'static str>,
}

/// A sequence, in the order in which .NET enumerates it.
#[derive(Debug, Clone, PartialEq)]
pub struct List {
    /// The type that the items are declared as.
    pub item_type: Arc<TypeName>,
    /// The items.
    pub items: Vec<Value>,
    pub(crate) is_array: bool,
}

/// A dictionary.
#[derive(Debug, Clone, PartialEq)]
pub struct Map {
    /// The keys and their values.
    pub entries: Vec<(Value, Value)>,
    /// The declared types of keys and values.
    pub(crate) types: [Arc<TypeName>; 2],
}

/// An instance of a class or struct, or an XML element.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// The class. For XML it is `System.Object`.
    pub type_name: Arc<TypeName>,
    /// The members, in the order sent.
    pub members: Vec<Member>,
}

/// A member of an [`Object`].
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The name as the source code has it. XML's attributes are `@name`, and its text `#text`.
    pub name: Arc<str>,
    /// The value.
    pub value: Value,
    pub(crate) declared: Declared,
    /// Whether the name is a Rust field's, in which marks have a meaning, and not just data.
    pub(crate) has_marks: bool,
}

/// How a member's declared type relates to its value's, which XML has to show.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Declared {
    Same,
    /// `T?`: null is written as `xsi:nil` and not left out.
    Nullable,
    /// `object` or a base class: the value's type is written as `xsi:type`.
    Base,
}

impl Member {
    pub(crate) fn new(name: impl Into<Arc<str>>, value: Value) -> Self {
        Self { name: name.into(), value, declared: Declared::Same, has_marks: false }
    }

    /// The name without its marks, and what they said.
    pub(crate) fn unmarked(&self) -> (&str, Placement<'_>) {
        if self.has_marks { names::unmark(&self.name) } else { (&self.name, Placement::Element) }
    }
}

impl Value {
    /// An object's member of that name, or a dictionary's value for that string.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Object(object) => {
                object.members.iter().find(|m| &*m.name == name).map(|m| &m.value)
            }
            Self::Map(map) => map.entries.iter().find(|e| e.0.as_str() == Some(name)).map(|e| &e.1),
            _ => None,
        }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The number, if this is an integer or an enum.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Primitive(primitive) => primitive.as_integer(),
            Self::Enum(value) => value.number.as_integer(),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(list) = self { Some(&list.items) } else { None }
    }

    pub(crate) fn object(type_name: Arc<TypeName>, members: Vec<Member>) -> Self {
        Self::Object(Box::new(Object { type_name, members }))
    }

    pub(crate) fn array(item_type: Arc<TypeName>, items: Vec<Self>) -> Self {
        Self::List(Box::new(List { item_type, items, is_array: true }))
    }

    pub(crate) fn is_composite(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(_) | Self::Object(_) | Self::Cycle(_))
    }

    /// The .NET type that this is written as.
    pub(crate) fn type_name(&self) -> Arc<TypeName> {
        match self {
            Self::Null | Self::Cycle(_) => TypeName::plain(type_name::OBJECT),
            Self::Primitive(primitive) => TypeName::plain(primitive.dotnet_name()),
            Self::String(_) => TypeName::plain(type_name::STRING),
            Self::Bytes(_) => {
                TypeName::generic(type_name::ARRAY, [TypeName::plain(type_name::BYTE)])
            }
            Self::Enum(value) => value.type_name.clone(),
            Self::List(list) => {
                let name = if list.is_array { type_name::ARRAY } else { type_name::LIST };
                TypeName::generic(name, [list.item_type.clone()])
            }
            Self::Map(map) => TypeName::generic(type_name::DICTIONARY, map.types.clone()),
            Self::Object(object) => object.type_name.clone(),
        }
    }
}

impl From<Primitive> for Value {
    fn from(primitive: Primitive) -> Self {
        Self::Primitive(primitive)
    }
}
