//! Turns users' own types into a [`Value`] with .NET's types, which every encoder starts from.

use std::any::type_name as rust_name;
use std::fmt::Display;
use std::sync::Arc;

use serde::ser::{self, Serialize};

use crate::error::{Error, Result};
use crate::json::key_text;
use crate::limits::{MAX_TYPED_DEPTH, deeper};
use crate::names;
use crate::primitive::{Primitive, parse};
use crate::rust_type::{self, Known, dotnet_type};
use crate::time::{self, DateTime};
use crate::type_name::{self, TypeName};
use crate::value::{Declared, Enum, List, Map, Member, Value};

pub(crate) fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value> {
    Ok(convert(value, 0)?.value)
}

fn convert<T: Serialize + ?Sized>(value: &T, depth: usize) -> Result<Converted> {
    let depth = deeper(depth, MAX_TYPED_DEPTH)?;
    value.serialize(Converter { rust: rust_type::peel(rust_name::<T>()), depth })
}

struct Converted {
    value: Value,
    /// The Rust enum that the value is a variant of, which stands for its base class.
    base: Option<&'static str>,
}

fn done(value: impl Into<Value>) -> Result<Converted> {
    Ok(Converted { value: value.into(), base: None })
}

#[derive(Clone, Copy)]
struct Converter {
    /// The name of the Rust type being serialized.
    rust: &'static str,
    depth: usize,
}

impl Converter {
    /// The class for a type that serde calls `name`. Renamed, it has no generic arguments.
    fn class(self, name: &'static str) -> Arc<TypeName> {
        match rust_type::parts(self.rust) {
            (identifier, inside) if identifier == name && !inside.is_empty() => {
                dotnet_type(self.rust)
            }
            _ => TypeName::plain(name),
        }
    }

    fn sequence(self, base: Option<&'static str>) -> Sequence {
        let bytes = (Known::named(self.rust) == Known::Bytes).then(Vec::new);
        Sequence { of: self, base, items: Column::default(), bytes }
    }

    fn members(self, class: Arc<TypeName>, base: Option<&'static str>) -> Members {
        Members { class, base, members: Vec::new(), depth: self.depth }
    }
}

/// The value that a type's text stands for.
fn from_text(known: Known, text: &str) -> Result<Value> {
    let date_time = || text.parse::<DateTime>()?.for_dotnet();
    Ok(Value::Primitive(match known {
        Known::Decimal => Primitive::decimal(parse(text, "a decimal")?),
        Known::Uuid => Primitive::Guid(parse(text, "a GUID")?),
        Known::CivilDate => Primitive::Date(date_time()?.clock.date()),
        Known::SignedDuration | Known::Span => {
            let duration = time::parse_duration(text).map_err(|_| {
                Error::unencodable("a TimeSpan has no weeks, months or years: give it in days")
            })?;
            Primitive::TimeSpan(time::from_ticks(time::to_ticks(duration)?))
        }
        Known::Bytes | Known::Other => return Ok(Value::String(text.to_owned())),
        _ => Primitive::DateTime(date_time()?),
    }))
}

macro_rules! primitives {
    ($($method:ident($rust:ty) $variant:ident),*) => {$(
        fn $method(self, value: $rust) -> Result<Converted> {
            done(Primitive::$variant(value))
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for Converter {
    type Ok = Converted;
    type Error = Error;
    type SerializeSeq = Sequence;
    type SerializeTuple = Sequence;
    type SerializeTupleStruct = Sequence;
    type SerializeTupleVariant = Sequence;
    type SerializeMap = Entries;
    type SerializeStruct = Members;
    type SerializeStructVariant = Members;

    primitives! {
        serialize_bool(bool) Bool, serialize_f32(f32) F32, serialize_f64(f64) F64,
        serialize_i8(i8) I8, serialize_i16(i16) I16, serialize_i32(i32) I32, serialize_i64(i64) I64,
        serialize_u8(u8) U8, serialize_u16(u16) U16, serialize_u32(u32) U32, serialize_u64(u64) U64
    }

    fn serialize_char(self, value: char) -> Result<Converted> {
        if value.len_utf16() > 1 {
            return Err(Error::unencodable(format_args!(
                "{value:?} does not fit a .NET char: send it as a string"
            )));
        }
        done(Primitive::Char(value))
    }

    fn serialize_str(self, text: &str) -> Result<Converted> {
        done(from_text(Known::named(self.rust), text)?)
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<Converted> {
        let known = Known::of::<T>();
        let text = if known == Known::DateTime { format!("{value:#}") } else { value.to_string() };
        done(from_text(known, &text)?)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Converted> {
        done(Value::Bytes(bytes.to_vec()))
    }

    fn serialize_none(self) -> Result<Converted> {
        done(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Converted> {
        convert(value, self.depth - 1)
    }

    fn serialize_unit(self) -> Result<Converted> {
        done(Value::Null)
    }

    fn serialize_unit_struct(self, name: Name) -> Result<Converted> {
        done(Value::object(self.class(name), Vec::new()))
    }

    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Result<Converted> {
        let (type_name, number) = (TypeName::plain(name), Primitive::I32(index as i32));
        done(Value::Enum(Box::new(Enum { type_name, number, name: Some(variant) })))
    }

    fn serialize_newtype_struct<T>(self, _: Name, value: &T) -> Result<Converted>
    where
        T: Serialize + ?Sized,
    {
        convert(value, self.depth)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Converted> {
        let mut value = convert(value, self.depth)?.value;
        if let Value::Object(object) = &mut value {
            object.type_name = TypeName::plain(variant);
        }
        Ok(Converted { value, base: Some(name) })
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Sequence> {
        Ok(self.sequence(None))
    }

    fn serialize_tuple(self, _: usize) -> Result<Sequence> {
        Ok(self.sequence(None))
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Sequence> {
        Ok(self.sequence(None))
    }

    fn serialize_tuple_variant(self, name: Name, _: u32, _: Name, _: usize) -> Result<Sequence> {
        Ok(self.sequence(Some(name)))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Entries> {
        Ok(Entries {
            of: self,
            keys: Column::default(),
            values: Column::default(),
            are_fields: Vec::new(),
        })
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<Members> {
        Ok(self.members(self.class(name), None))
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Members> {
        Ok(self.members(TypeName::plain(variant), Some(name)))
    }
}

/// A list's items, or a dictionary's keys or values.
#[derive(Default)]
struct Column {
    values: Vec<Value>,
    bases: Vec<Option<Name>>,
}

impl Column {
    fn push(&mut self, item: Converted) {
        self.values.push(item.value);
        self.bases.push(item.base);
    }

    /// The type to declare. The values know of serde's renames, which the Rust type's name does not.
    fn declared(&self, from_rust: Option<&Arc<TypeName>>) -> Arc<TypeName> {
        let any = || TypeName::plain(type_name::OBJECT);
        let from_rust = from_rust.cloned().unwrap_or_else(any);
        if let Some(base) = self.bases.iter().flatten().next() {
            let are_objects =
                self.values.iter().all(|v| matches!(v, Value::Object(_) | Value::Null));
            return if are_objects { TypeName::plain(*base) } else { any() };
        }
        let is_telling =
            |v: &&Value| **v != Value::Null && !v.as_list().is_some_and(<[_]>::is_empty);
        let mut types = self.values.iter().filter(is_telling).map(Value::type_name);
        let Some(first) = types.next() else { return from_rust };
        if !types.all(|other| other == first) {
            return any();
        }
        let is_value = |value: &Value| matches!(value, Value::Primitive(_) | Value::Enum(_));
        let needs_null = self.values.contains(&Value::Null) && self.values.iter().any(is_value);
        match needs_null || from_rust.name == type_name::NULLABLE {
            true => TypeName::generic(type_name::NULLABLE, [first]),
            false => first,
        }
    }
}

struct Sequence {
    of: Converter,
    base: Option<Name>,
    items: Column,
    /// Takes the place of `items` for a `byte[]`.
    bytes: Option<Vec<u8>>,
}

impl Sequence {
    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
        let item = match self.bytes {
            Some(_) => item.serialize(self.of),
            None => convert(item, self.of.depth),
        };
        match (&mut self.bytes, item.map_err(|e| e.in_item(self.items.values.len()))?) {
            (Some(bytes), Converted { value: Value::Primitive(Primitive::U8(byte)), .. }) => {
                bytes.push(byte);
            }
            (_, item) => self.items.push(item),
        }
        Ok(())
    }

    fn finish(self) -> Result<Converted> {
        if let Some(bytes) = self.bytes {
            return done(Value::Bytes(bytes));
        }
        let from_rust = dotnet_type(self.of.rust);
        let item_type = self.items.declared(from_rust.arguments.first());
        let is_array = from_rust.name == type_name::ARRAY;
        let list = List { item_type, items: self.items.values, is_array };
        Ok(Converted { value: Value::List(Box::new(list)), base: self.base })
    }
}

macro_rules! sequences {
    ($($kind:ident::$method:ident),*) => {$(
        impl ser::$kind for Sequence {
            type Ok = Converted;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.push(item)
            }

            fn end(self) -> Result<Converted> {
                self.finish()
            }
        }
    )*};
}
sequences! {
    SerializeSeq::serialize_element, SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field
}

struct Entries {
    of: Converter,
    keys: Column,
    values: Column,
    /// Which keys are the names of flattened fields.
    are_fields: Vec<bool>,
}

impl ser::SerializeMap for Entries {
    type Ok = Converted;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.keys.push(convert(key, self.of.depth)?);
        self.are_fields.push(rust_name::<T>() == "str");
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let key = self.keys.values.last().unwrap_or(&Value::Null);
        self.values.push(convert(value, self.of.depth).map_err(|e| e.in_item(key_text(key)))?);
        Ok(())
    }

    /// A struct with `#[serde(flatten)]` and a JSON object come this way too, and are objects.
    fn end(self) -> Result<Converted> {
        let Self { of, keys, values, are_fields } = self;
        let class = dotnet_type(of.rust);
        if class.name != type_name::DICTIONARY && keys.values.iter().all(|k| k.as_str().is_some()) {
            let entries = keys.values.iter().zip(values.values).zip(values.bases);
            let members = entries.zip(are_fields).map(|(((key, value), base), is_field)| {
                let name = key_text(key);
                let declared = if base.is_some() { Declared::Base } else { Declared::Same };
                // JSON has these two marks from the untyped view of XML.
                let has_marks = is_field || name.starts_with('@') || name == names::TEXT;
                Member { name: name.into(), value, declared, has_marks }
            });
            return done(Value::object(class, members.collect()));
        }
        let types =
            [keys.declared(class.arguments.first()), values.declared(class.arguments.get(1))];
        let entries = keys.values.into_iter().zip(values.values).collect();
        done(Value::Map(Box::new(Map { entries, types })))
    }
}

struct Members {
    class: Arc<TypeName>,
    base: Option<Name>,
    members: Vec<Member>,
    depth: usize,
}

macro_rules! structs {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Members {
            type Ok = Converted;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
                self.push(name, value)
            }

            fn end(self) -> Result<Converted> {
                Ok(Converted { value: Value::object(self.class, self.members), base: self.base })
            }
        }
    )*};
}
structs!(SerializeStruct, SerializeStructVariant);

impl Members {
    fn push<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
        let Converted { value, base } =
            convert(value, self.depth).map_err(|e| e.in_member(name))?;
        let declared = match value {
            Value::Null if dotnet_type(rust_name::<T>()).name == type_name::NULLABLE => {
                Declared::Nullable
            }
            _ if base.is_some() => Declared::Base,
            _ => Declared::Same,
        };
        self.members.push(Member { name: name.into(), value, declared, has_marks: true });
        Ok(())
    }
}
