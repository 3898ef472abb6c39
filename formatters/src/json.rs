//! The JSON view: how a [`Value`] serializes.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::primitive::{Primitive, base64};
use crate::value::{Map, Value};

/// The one member of the object that stands for a [`Value::Cycle`].
pub(crate) const REF: &str = "$ref";

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Primitive(primitive) => primitive.serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.collect_str(&base64(bytes)),
            Self::Enum(value) => value.number.serialize(serializer),
            Self::List(list) => serializer.collect_seq(&list.items),
            Self::Map(map) => serialize_map(map, serializer),
            Self::Object(object) => {
                let mut members = serializer.serialize_map(Some(object.members.len()))?;
                for member in &object.members {
                    members.serialize_entry(&*member.name, &member.value)?;
                }
                members.end()
            }
            Self::Cycle(pointer) => serializer.collect_map([(REF, pointer)]),
        }
    }
}

fn serialize_map<S: Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
    if map.entries.iter().any(|(key, _)| key.is_composite()) {
        return serializer.collect_seq(&map.entries);
    }
    // A Hashtable can hold both 1 and "1". The first stays.
    let mut seen = HashSet::new();
    let mut entries = serializer.serialize_map(None)?;
    for (key, value) in &map.entries {
        let key = key_text(key);
        if seen.insert(key.clone()) {
            entries.serialize_entry(&key, value)?;
        }
    }
    entries.end()
}

/// A dictionary key that is not composite, as the name of a JSON member.
pub(crate) fn key_text(key: &Value) -> Cow<'_, str> {
    match key {
        Value::String(text) => text.into(),
        Value::Primitive(primitive) => primitive.to_string().into(),
        Value::Enum(value) => value.number.to_string().into(),
        Value::Bytes(bytes) => base64(bytes).to_string().into(),
        _ => "null".into(),
    }
}

impl Serialize for Primitive {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (*self, self.as_integer().map(i64::try_from)) {
            (Self::Bool(value), _) => serializer.serialize_bool(value),
            (Self::F32(value), _) if value.is_finite() => serializer.serialize_f32(value),
            (Self::F64(value), _) if value.is_finite() => serializer.serialize_f64(value),
            (Self::U64(value), _) => serializer.serialize_u64(value),
            (_, Some(Ok(value))) => serializer.serialize_i64(value),
            _ => serializer.collect_str(self),
        }
    }
}
