//! Writes a [`Value`] as a stream (MS-NRBF 2.7).
//!
//! Classes are written where they are used. Arrays may not be, so they follow the root.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::Encoder;
use super::layout::GUID_FIELDS;
use super::records::{self, binary_type, primitive_code, write_primitive, write_string};
use crate::error::{Error, Result};
use crate::names;
use crate::primitive::Primitive;
use crate::time::{self, DateTime, Zone};
use crate::type_name::{self, TypeName};
use crate::value::{Declared, Enum, List, Map, Object, Value};

const MSCORLIB: &str =
    "mscorlib, Version=4.0.0.0, Culture=neutral, PublicKeyToken=b77a5c561934e089";
/// Compares with `Equals`, as a dictionary's default comparer does, and takes keys of any type.
const COMPARER: &str = "System.Collections.Generic.ObjectEqualityComparer`1";
const ROOT_ID: i32 = 1;

pub(super) fn stream(encoder: &Encoder, root: &Value) -> Result<Vec<u8>> {
    let mut writer = Writer {
        encoder,
        out: vec![records::HEADER],
        last_id: 0,
        libraries: HashMap::new(),
        layouts: HashMap::new(),
        arrays: VecDeque::new(),
    };
    writer.out.extend(ROOT_ID.to_le_bytes());
    writer.out.extend(records::HEADER_END);
    match (root, Array::of(root)) {
        (Value::Null, _) => return Err(Error::unencodable("a binary body cannot be null")),
        (Value::Primitive(primitive), _) => writer.primitive_class(*primitive)?,
        (_, Some(array)) => _ = writer.defer(array),
        _ => writer.value(root)?,
    }
    while let Some((id, array)) = writer.arrays.pop_front() {
        writer.array(id, array)?;
    }
    writer.out.push(records::END);
    Ok(writer.out)
}

#[derive(Clone, Copy)]
enum Array<'a> {
    Bytes(&'a [u8]),
    Items(&'a List),
    Pairs(&'a Map),
}

impl<'a> Array<'a> {
    fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Bytes(bytes) => Some(Self::Bytes(bytes)),
            Value::List(list) if list.is_array => Some(Self::Items(list)),
            _ => None,
        }
    }

    fn item_type(self) -> Arc<TypeName> {
        match self {
            Self::Bytes(_) => TypeName::plain(type_name::BYTE),
            Self::Items(list) => list.item_type.clone(),
            Self::Pairs(map) => TypeName::generic(type_name::PAIR, map.types.clone()),
        }
    }
}

/// What a class's field holds.
enum Field<'a> {
    Primitive(Primitive),
    /// A value, in a field of its own type.
    Value(&'a Value),
    /// A value, in a field of type `object`.
    Boxed(&'a Value),
    Array(Array<'a>),
    /// An instance of a class that has no fields.
    Empty(Arc<TypeName>),
}

impl<'a> Field<'a> {
    fn new(value: &'a Value, is_boxed: bool) -> Self {
        match value {
            Value::Primitive(p) if !is_boxed && primitive_code(p.dotnet_name()).is_some() => {
                Self::Primitive(*p)
            }
            _ if is_boxed => Self::Boxed(value),
            _ => Self::Value(value),
        }
    }

    fn declared(&self) -> Arc<TypeName> {
        match self {
            Self::Primitive(primitive) => TypeName::plain(primitive.dotnet_name()),
            Self::Value(value) => value.type_name(),
            Self::Boxed(_) => TypeName::plain(type_name::OBJECT),
            Self::Array(array) => TypeName::generic(type_name::ARRAY, [array.item_type()]),
            Self::Empty(class) => class.clone(),
        }
    }
}

fn primitive<'a>(value: impl Into<Primitive>) -> Field<'a> {
    Field::Primitive(value.into())
}

fn count(len: usize) -> Result<i32> {
    len.try_into().map_err(|_| Error::unencodable("more items than a .NET array holds"))
}

struct Writer<'a> {
    encoder: &'a Encoder,
    out: Vec<u8>,
    last_id: i32,
    libraries: HashMap<&'a str, i32>,
    /// The id of the first object with each class record, which later ones refer to.
    layouts: HashMap<Vec<u8>, i32>,
    arrays: VecDeque<(i32, Array<'a>)>,
}

impl<'a> Writer<'a> {
    fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    fn record(&mut self, tag: u8, id: i32) {
        self.out.push(tag);
        self.out.extend(id.to_le_bytes());
    }

    fn defer(&mut self, array: Array<'a>) -> i32 {
        let id = self.next_id();
        self.arrays.push_back((id, array));
        id
    }

    fn refer_to(&mut self, array: Array<'a>) {
        let id = self.defer(array);
        self.record(records::REFERENCE, id);
    }

    /// The receiver's name for a type, and its assembly unless that is mscorlib.
    fn resolve(&self, class: &TypeName) -> Result<(String, Option<&'a str>)> {
        let (encoder, name) = (self.encoder, class.name());
        if let (type_name::ARRAY, [item]) = (name, class.arguments()) {
            return self.resolve(item).map(|(item, assembly)| (item + "[]", assembly));
        }
        let given = encoder.classes.get(name);
        let (mut full, assembly) = match (given, &encoder.namespace) {
            (Some(given), _) => (given.name.clone(), given.assembly.as_ref()),
            _ if name.starts_with("System.") => (name.to_owned(), None),
            (_, Some(namespace)) if !name.contains('.') => (format!("{namespace}.{name}"), None),
            _ => (name.to_owned(), None),
        };
        let assembly = match assembly.or(encoder.assembly.as_ref()) {
            _ if assembly.is_none() && full.starts_with("System.") => None,
            Some(assembly) => Some(assembly.as_str()),
            None => {
                return Err(Error::unencodable(format_args!(
                    "{name} needs the name of its assembly: use binary::Encoder"
                )));
            }
        };
        if !class.arguments.is_empty() && !full.contains('[') {
            let qualified = |argument: &Arc<TypeName>| {
                let (name, assembly) = self.resolve(argument)?;
                Ok(format!("[{name}, {}]", assembly.unwrap_or(MSCORLIB)))
            };
            let arguments = class.arguments.iter().map(qualified).collect::<Result<Vec<_>>>()?;
            if !full.contains('`') {
                full += &format!("`{}", arguments.len());
            }
            full += &format!("[{}]", arguments.join(","));
        }
        Ok((full, assembly))
    }

    /// The id of an assembly, whose BinaryLibrary record (2.6.2) comes before its first use.
    fn library(&mut self, assembly: &'a str) -> i32 {
        if let Some(&id) = self.libraries.get(assembly) {
            return id;
        }
        let id = self.next_id();
        self.libraries.insert(assembly, id);
        self.record(records::LIBRARY, id);
        write_string(&mut self.out, assembly);
        id
    }

    /// A type's BinaryTypeEnumeration. Its additional information (2.3.1.2) goes to `info`.
    fn binary_type(&mut self, declared: &TypeName, info: &mut Vec<u8>) -> Result<u8> {
        let (name, is_array) = match (declared.name(), declared.arguments()) {
            (type_name::ARRAY, [item]) => (item.name(), true),
            (name, _) => (name, false),
        };
        let (single, array) = match (name, primitive_code(name)) {
            (_, Some(code)) => {
                info.push(code);
                (binary_type::PRIMITIVE, binary_type::PRIMITIVE_ARRAY)
            }
            (type_name::STRING, _) => (binary_type::STRING, binary_type::STRING_ARRAY),
            (type_name::OBJECT, _) => (binary_type::OBJECT, binary_type::OBJECT_ARRAY),
            _ => {
                let (name, assembly) = self.resolve(declared)?;
                write_string(info, &name);
                let Some(assembly) = assembly else { return Ok(binary_type::SYSTEM_CLASS) };
                info.extend(self.library(assembly).to_le_bytes());
                return Ok(binary_type::CLASS);
            }
        };
        Ok(if is_array { array } else { single })
    }

    /// A class record (2.3.2) and its members.
    fn class(&mut self, class: &TypeName, fields: &[(impl AsRef<str>, Field<'a>)]) -> Result<()> {
        let id = self.next_id();
        let (name, assembly) = self.resolve(class)?;
        let (mut layout, mut info) = (Vec::new(), Vec::new());
        write_string(&mut layout, &name);
        layout.extend(count(fields.len())?.to_le_bytes());
        fields.iter().for_each(|(name, _)| write_string(&mut layout, name.as_ref()));
        for (_, field) in fields {
            layout.push(self.binary_type(&field.declared(), &mut info)?);
        }
        layout.append(&mut info);
        layout.extend(assembly.into_iter().flat_map(|name| self.library(name).to_le_bytes()));
        if let Some(&first) = self.layouts.get(&layout) {
            self.record(records::CLASS_WITH_ID, id);
            self.out.extend(first.to_le_bytes());
        } else {
            self.record(
                if assembly.is_some() { records::CLASS } else { records::SYSTEM_CLASS },
                id,
            );
            self.out.extend(&layout);
            self.layouts.insert(layout, id);
        }
        for (name, field) in fields {
            self.field(field).map_err(|error| error.in_member(names::bare(name.as_ref())))?;
        }
        Ok(())
    }

    fn field(&mut self, field: &Field<'a>) -> Result<()> {
        match field {
            Field::Primitive(primitive) => write_primitive(&mut self.out, *primitive)?,
            Field::Value(value) | Field::Boxed(value) => self.value(value)?,
            Field::Array(array) => self.refer_to(*array),
            Field::Empty(class) => self.class(class, &[] as &[(&str, _)])?,
        }
        Ok(())
    }

    /// A member or item that has a record of its own (2.5).
    fn value(&mut self, value: &'a Value) -> Result<()> {
        match value {
            Value::Null | Value::Cycle(_) => self.out.push(records::NULL),
            Value::Primitive(primitive) => match primitive_code(primitive.dotnet_name()) {
                Some(code) => {
                    self.out.extend([records::PRIMITIVE, code]);
                    write_primitive(&mut self.out, *primitive)?;
                }
                None => self.primitive_class(*primitive)?,
            },
            Value::String(text) => {
                let id = self.next_id();
                self.record(records::STRING, id);
                write_string(&mut self.out, text);
            }
            Value::Bytes(bytes) => self.refer_to(Array::Bytes(bytes)),
            Value::List(list) if list.is_array => self.refer_to(Array::Items(list)),
            Value::List(list) => {
                let fields = [
                    ("_items", Field::Array(Array::Items(list))),
                    ("_size", primitive(count(list.items.len())?)),
                    ("_version", primitive(0)),
                ];
                self.class(&value.type_name(), &fields)?;
            }
            Value::Map(map) => {
                let fields = [
                    ("Version", primitive(0)),
                    ("Comparer", Field::Empty(TypeName::generic(COMPARER, [map.types[0].clone()]))),
                    ("HashSize", primitive(count(map.entries.len() + 1)?)),
                    ("KeyValuePairs", Field::Array(Array::Pairs(map))),
                ];
                self.class(&value.type_name(), &fields)?;
            }
            Value::Enum(value) => {
                self.class(&value.type_name, &[("value__", primitive(self.number(value)?))])?;
            }
            Value::Object(object) => self.object(object)?,
        }
        Ok(())
    }

    fn number(&self, value: &Enum) -> Result<Primitive> {
        let (Some(class), Some(variant)) =
            (self.encoder.classes.get(value.type_name.name()), value.name)
        else {
            return Ok(value.number);
        };
        match class.variants.get(variant) {
            Some(number) if number.as_integer().is_some() => Ok(*number),
            None if class.variants.values().all(|other| matches!(other, Primitive::I32(_))) => {
                Ok(value.number)
            }
            _ => Err(Error::unencodable(format_args!(
                "{variant} needs a number of the enum's integer type: give it with Class::variant"
            ))),
        }
    }

    fn object(&mut self, object: &'a Object) -> Result<()> {
        let class = self.encoder.classes.get(object.type_name.name());
        let as_properties =
            class.and_then(|c| c.auto_properties).unwrap_or(self.encoder.auto_properties);
        let fields = object.members.iter().map(|member| {
            let name = member.unmarked().0;
            let is_exact = names::split_field(name).1 != name;
            let name: Cow<'_, str> = if as_properties && !is_exact {
                names::backing_field(name).into()
            } else {
                name.into()
            };
            (name, Field::new(&member.value, member.declared == Declared::Base))
        });
        self.class(&object.type_name, &fields.collect::<Vec<_>>())
    }

    /// A primitive as a class: Guid and DateTimeOffset anywhere, and the others at the root.
    fn primitive_class(&mut self, value: Primitive) -> Result<()> {
        let fields = match (value, value.as_date_time()) {
            (Primitive::Guid(guid), _) => {
                let (a, b, c, rest) = guid.as_fields();
                let first = [primitive(a as i32), primitive(b as i16), primitive(c as i16)];
                GUID_FIELDS.into_iter().zip(first.into_iter().chain(rest.map(primitive))).collect()
            }
            (Primitive::Decimal(decimal), _) => {
                let parts = decimal.unpack();
                let flags = u32::from(parts.negative) << 31 | parts.scale << 16;
                let words =
                    [flags, parts.hi, parts.lo, parts.mid].map(|word| primitive(word as i32));
                ["flags", "hi", "lo", "mid"].into_iter().zip(words).collect()
            }
            (Primitive::TimeSpan(span), _) => vec![("_ticks", primitive(time::to_ticks(span)?))],
            (_, Some(time @ DateTime { zone: Zone::Offset(offset), .. })) => vec![
                ("DateTime", primitive(Primitive::DateTime(DateTime::from_bits(time.ticks()?)?))),
                ("OffsetMinutes", primitive((offset.seconds() / 60) as i16)),
            ],
            (_, Some(time)) => {
                vec![
                    ("ticks", primitive(time.ticks()? as i64)),
                    ("dateData", primitive(time.to_bits()?)),
                ]
            }
            _ => vec![("m_value", primitive(value))],
        };
        self.class(&TypeName::plain(value.dotnet_name()), &fields)
    }

    /// An array record (2.4.3) and its items.
    fn array(&mut self, id: i32, array: Array<'a>) -> Result<()> {
        let len = count(match array {
            Array::Bytes(bytes) => bytes.len(),
            Array::Items(list) => list.items.len(),
            Array::Pairs(map) => map.entries.len(),
        })?;
        let (item_type, mut info) = (array.item_type(), Vec::new());
        let kind = self.binary_type(&item_type, &mut info)?;
        let tag = match kind {
            binary_type::PRIMITIVE => records::PRIMITIVE_ARRAY,
            binary_type::STRING => records::STRING_ARRAY,
            binary_type::OBJECT => records::OBJECT_ARRAY,
            _ => records::ARRAY,
        };
        self.record(tag, id);
        if tag == records::ARRAY {
            // Single or Jagged (2.4.1.1), of rank 1.
            self.out.push((item_type.name == type_name::ARRAY).into());
            self.out.extend(1i32.to_le_bytes());
            info.insert(0, kind);
        }
        self.out.extend(len.to_le_bytes());
        self.out.append(&mut info);
        match array {
            Array::Bytes(bytes) => self.out.extend(bytes),
            Array::Items(list) => {
                for item in &list.items {
                    self.field(&Field::new(item, kind != binary_type::PRIMITIVE))?;
                }
            }
            Array::Pairs(map) => {
                let [keys, values] = map.types.each_ref().map(|t| t.name == type_name::OBJECT);
                for (key, value) in &map.entries {
                    let pair =
                        [("key", Field::new(key, keys)), ("value", Field::new(value, values))];
                    self.class(&item_type, &pair)?;
                }
            }
        }
        Ok(())
    }
}
