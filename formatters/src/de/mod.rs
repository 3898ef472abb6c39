//! Fills users' own types from a body of any format.

mod scalar;
mod value;

use std::borrow::Cow;

use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Visitor};

pub(crate) use self::scalar::Scalar;
use crate::error::{Error, Result};
use crate::limits::{MAX_TYPED_DEPTH, deeper};
use crate::names::{self, Placement};
use crate::rust_type::Known;
use crate::value::Value;

/// A place in a parsed body. The target type says which way it is to be read, since XML cannot.
pub(crate) trait Node<'a>: Copy {
    fn is_null(self) -> bool;

    /// Whether this is an XML element with nothing in it.
    fn is_empty_element(self) -> bool {
        false
    }

    /// The value, if it has no parts.
    fn scalar(self) -> Result<Option<Scalar<'a>>>;

    /// The items, if this can be read as a sequence.
    fn items(self) -> Result<Option<impl Iterator<Item = Self>>>;

    /// The members or entries, if it has them. `target` is the struct that they are for, if any.
    fn entries(
        self,
        target: Option<Struct>,
    ) -> Result<Option<impl Iterator<Item = Entry<'a, Self>>>>;

    /// The name of the value's own type, where the body states it.
    fn variant(self) -> Option<Cow<'a, str>>;

    /// A value to be read in place of this node.
    fn substitute(self, want: Want) -> Result<Option<Value>>;

    /// The same node, known to be the first item of a list with nothing around it.
    fn repeated(self) -> Self {
        self
    }

    /// What is here, for an error message.
    fn describe(self) -> String;

    fn offset(self) -> Option<usize>;
}

pub(crate) type Entry<'a, N> = (Key<'a, N>, N);

pub(crate) enum Key<'a, N> {
    Name(Cow<'a, str>),
    Node(N),
}

#[derive(Clone, Copy)]
pub(crate) struct Struct {
    pub name: &'static str,
    pub fields: &'static [&'static str],
}

impl Struct {
    /// The field that takes a member whose name is not exactly a field's.
    pub(crate) fn field_for(self, member: &str) -> Option<&'static str> {
        let member = names::unescape(member);
        let member = names::bare(&member);
        self.fields.iter().copied().find(|field| names::bare(field) == member)
    }
}

/// What the target type asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    Anything,
    Map,
    StructOrSequence,
}

/// One of two iterators, for a [`Node`] that has two ways to list its parts.
pub(crate) enum Either<A, B> {
    Left(A),
    Right(B),
}

impl<A: Iterator, B: Iterator<Item = A::Item>> Iterator for Either<A, B> {
    type Item = A::Item;

    #[inline]
    fn next(&mut self) -> Option<A::Item> {
        match self {
            Self::Left(items) => items.next(),
            Self::Right(items) => items.next(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Left(items) => items.size_hint(),
            Self::Right(items) => items.size_hint(),
        }
    }
}

pub(crate) fn from_node<'a, T: DeserializeOwned>(node: impl Node<'a>) -> Result<T> {
    T::deserialize(Typed { node, depth: 0 })
}

#[derive(Clone, Copy)]
struct Typed<N> {
    node: N,
    depth: usize,
}

impl<'a, N: Node<'a>> Typed<N> {
    #[cold]
    fn mismatch(self, expected: &dyn Expected) -> Error {
        let found = if self.node.is_null() { scalar::NULL.into() } else { self.node.describe() };
        Error::mismatch(format_args!("expected {expected}, found {found}"))
    }

    #[inline(always)]
    fn scalar(self, expected: &dyn Expected) -> Result<Scalar<'a>> {
        self.node.scalar()?.ok_or_else(|| self.mismatch(expected))
    }

    #[inline]
    fn inner_depth(self) -> Result<usize> {
        deeper(self.depth, MAX_TYPED_DEPTH)
            .map_err(|error| self.node.offset().into_iter().fold(error, Error::at))
    }

    fn with<M>(self, node: M) -> Typed<M> {
        Typed { node, depth: self.depth }
    }

    fn visit_seq<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Some(value) = self.node.substitute(Want::StructOrSequence)? {
            return self.with(&value).visit_seq(visitor);
        }
        if Known::of::<V::Value>() == Known::Bytes
            && let Some(scalar) = self.node.scalar()?
        {
            let bytes = scalar.into_bytes(&visitor)?;
            return SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor);
        }
        let items = self.node.items()?.ok_or_else(|| self.mismatch(&visitor))?;
        let mut access = Items { items, index: 0, depth: self.inner_depth()? };
        let sequence = visitor.visit_seq(&mut access)?;
        match access.items.next() {
            None => Ok(sequence),
            Some(_) => Err(Error::mismatch(format_args!("more than {} items", access.index))),
        }
    }

    fn visit_map<'de, V: Visitor<'de>>(
        self,
        target: Option<Struct>,
        visitor: V,
    ) -> Result<V::Value> {
        let want = if target.is_some() { Want::StructOrSequence } else { Want::Map };
        if let Some(value) = self.node.substitute(want)? {
            return self.with(&value).visit_map(target, visitor);
        }
        let entries = self.node.entries(target)?.ok_or_else(|| self.mismatch(&visitor))?;
        let depth = self.inner_depth()?;
        visitor.visit_map(Entries { entries, target, current: None, next_field: 0, depth })
    }
}

macro_rules! forward_to_scalar {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.scalar(&visitor)?.$method(visitor)
        }
    )*};
}

impl<'de, 'a, N: Node<'a>> Deserializer<'de> for Typed<N> {
    type Error = Error;

    forward_to_scalar! {
        deserialize_bool deserialize_char deserialize_f32 deserialize_f64 deserialize_identifier
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if Known::of::<V::Value>() == Known::Decimal {
            return self.deserialize_str(visitor);
        }
        if let Some(value) = self.node.substitute(Want::Anything)? {
            return self.with(&value).deserialize_any(visitor);
        }
        match self.node.scalar()? {
            Some(scalar) => scalar.deserialize_any(visitor),
            None if self.node.items()?.is_some() => self.visit_seq(visitor),
            None => self.visit_map(None, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // .NET Framework's XmlSerializer writes TimeSpan and DateTimeOffset as empty elements.
        let lost = Known::inside_option::<V::Value>().is_time() && self.node.is_empty_element();
        if lost || self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(Self { depth: self.inner_depth()?, ..self })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_seq(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.visit_seq(visitor)
    }

    fn deserialize_tuple_struct<V>(self, _: &str, _: usize, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.visit_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_map(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.visit_map(Some(Struct { name, fields }), visitor)
    }

    /// A variant is chosen by the value's type if one is named after it, or else by the value.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let sent = self.node.variant();
        let named = |sent: &str| variants.iter().find(|variant| variant.eq_ignore_ascii_case(sent));
        let variant = match (sent.as_deref().and_then(named), self.node.scalar()?) {
            (Some(variant), _) => variant,
            (None, Some(scalar)) => return scalar.deserialize_enum(name, variants, visitor),
            (None, None) => sent.as_deref().ok_or_else(|| self.mismatch(&visitor))?,
        };
        visitor.visit_enum(Variant(variant, Self { depth: self.inner_depth()?, ..self }))
    }
}

struct Items<I> {
    items: I,
    index: usize,
    depth: usize,
}

impl<'de, 'a, I: Iterator<Item: Node<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(node) = self.items.next() else { return Ok(None) };
        self.index += 1;
        let item = seed.deserialize(Typed { node, depth: self.depth });
        item.map(Some).map_err(|error| error.in_item(self.index - 1))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.size_hint().0)
    }
}

struct Entries<'a, I, N> {
    entries: I,
    target: Option<Struct>,
    current: Option<Entry<'a, N>>,
    /// Members mostly come in the order of the fields, which saves a search.
    next_field: usize,
    depth: usize,
}

impl<'de, 'a, N: Node<'a>, I: Iterator<Item = Entry<'a, N>>> de::MapAccess<'de>
    for Entries<'a, I, N>
{
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current = self.entries.next();
        let key = match (&mut self.current, self.target) {
            (None, _) => return Ok(None),
            (Some((Key::Node(node), _)), _) => {
                seed.deserialize(Typed { node: *node, depth: self.depth })
            }
            (Some((Key::Name(name), _)), None) => {
                seed.deserialize(Scalar::Text(Cow::Borrowed(name)))
            }
            (Some((Key::Name(name), node)), Some(target)) => {
                let mut name: &str = name;
                let in_order = target.fields.get(self.next_field) == Some(&name);
                self.next_field += 1;
                if !in_order && !target.fields.contains(&name) {
                    name = target.field_for(name).unwrap_or(name);
                    if names::unmark(name).1 == Placement::Repeated {
                        *node = node.repeated();
                    }
                }
                seed.deserialize(StrDeserializer::new(name))
            }
        };
        key.map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let Some((key, node)) = &self.current else {
            return Err(Error::mismatch("a value was asked for before its key"));
        };
        seed.deserialize(Typed { node: *node, depth: self.depth }).map_err(|e| key.locate(e))
    }
}

impl<'a, N: Node<'a>> Key<'a, N> {
    #[cold]
    fn locate(&self, error: Error) -> Error {
        match self {
            Self::Name(name) => error.in_member(name),
            Self::Node(node) => match node.scalar() {
                Ok(Some(Scalar::Text(key) | Scalar::Xml(key))) => error.in_item(key),
                Ok(Some(Scalar::Primitive(key))) => error.in_item(key),
                _ => error.in_item(node.describe()),
            },
        }
    }
}

struct Variant<'n, N>(&'n str, Typed<N>);

impl<'de, 'a, N: Node<'a>> de::EnumAccess<'de> for Variant<'_, N> {
    type Error = Error;
    type Variant = Typed<N>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Typed<N>)> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.0))?, self.1))
    }
}

impl<'de, 'a, N: Node<'a>> de::VariantAccess<'de> for Typed<N> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.visit_seq(visitor)
    }

    fn struct_variant<V>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.deserialize_struct("", fields, visitor)
    }
}
