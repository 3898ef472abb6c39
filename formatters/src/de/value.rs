//! Reads a [`Value`] as a body, for the formats and parts that are decoded to one first.

use std::borrow::Cow;

use super::{Either, Entry, Key, Node, Scalar, Struct, Want};
use crate::error::Result;
use crate::json::REF;
use crate::value::{Member, Value};

impl<'a> Node<'a> for &'a Value {
    fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    fn scalar(self) -> Result<Option<Scalar<'a>>> {
        Ok(match self {
            Value::Null => Some(Scalar::Null),
            Value::Primitive(primitive) => Some(Scalar::Primitive(*primitive)),
            Value::String(text) => Some(Scalar::Text(text.into())),
            Value::Bytes(bytes) => Some(Scalar::Bytes(bytes)),
            Value::Enum(value) => Some(Scalar::Primitive(value.number)),
            _ => None,
        })
    }

    fn items(self) -> Result<Option<impl Iterator<Item = Self>>> {
        Ok(self.as_list().map(<[Value]>::iter))
    }

    fn entries(self, _: Option<Struct>) -> Result<Option<impl Iterator<Item = Entry<'a, Self>>>> {
        let member = |member: &'a Member| (Key::Name(Cow::Borrowed(&member.name)), &member.value);
        Ok(match self {
            Value::Object(object) => Some(Either::Left(object.members.iter().map(member))),
            Value::Map(map) => {
                Some(Either::Right(map.entries.iter().map(|(key, value)| (Key::Node(key), value))))
            }
            _ => None,
        })
    }

    fn variant(self) -> Option<Cow<'a, str>> {
        Some(self.type_name().xml_name().into())
    }

    fn substitute(self, _: Want) -> Result<Option<Value>> {
        let Value::Cycle(pointer) = self else { return Ok(None) };
        let member = Member::new(REF, Value::String(pointer.clone()));
        Ok(Some(Value::object(self.type_name(), vec![member])))
    }

    fn describe(self) -> String {
        self.type_name().to_string()
    }

    fn offset(self) -> Option<usize> {
        None
    }
}
