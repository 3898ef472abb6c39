//! What a Rust type's name says that serde's data model leaves out.
//!
//! Decimals, times and GUIDs all reach a serializer as strings, and an empty list does not say of
//! what. .NET needs to know. Going by [`std::any::type_name`] lets users' structs hold those types
//! with no attribute, whichever version of their crates they use. The tests pin the names.

use std::any::type_name;
use std::sync::Arc;

use crate::type_name::{self, BUILTINS, TypeName, split_brackets, split_commas};

/// The types that need more than serde tells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Known {
    Decimal,
    Uuid,
    Timestamp,
    Zoned,
    CivilDateTime,
    CivilDate,
    /// This crate's own.
    DateTime,
    SignedDuration,
    Span,
    Bytes,
    Other,
}

impl Known {
    /// Inlined so that the comparisons are made at compile time.
    #[inline(always)]
    pub(crate) fn of<T: ?Sized>() -> Self {
        Self::named(type_name::<T>())
    }

    /// What `T` holds, if it is an `Option`.
    #[inline(always)]
    pub(crate) fn inside_option<T>() -> Self {
        let inner = type_name::<T>().strip_prefix("core::option::Option<");
        inner.and_then(|inner| inner.strip_suffix('>')).map_or(Self::Other, Self::named)
    }

    #[inline(always)]
    pub(crate) fn named(name: &str) -> Self {
        let jiff = name.starts_with("jiff::");
        match () {
            () if jiff && name.ends_with("::Timestamp") => Self::Timestamp,
            // jiff 1 renamed it.
            () if jiff && (name.ends_with("::Zoned") || name.ends_with("::ZonedDateTime")) => {
                Self::Zoned
            }
            () if jiff && name.ends_with("::DateTime") => Self::CivilDateTime,
            () if jiff && name.ends_with("::Date") => Self::CivilDate,
            () if jiff && name.ends_with("::SignedDuration") => Self::SignedDuration,
            () if jiff && name.ends_with("::Span") => Self::Span,
            () if name.starts_with("rust_decimal::") && name.ends_with("::Decimal") => {
                Self::Decimal
            }
            () if name.starts_with("uuid::") && name.ends_with("::Uuid") => Self::Uuid,
            () if name == type_name::<crate::DateTime>() => Self::DateTime,
            () if name == type_name::<Vec<u8>>() || name == "[u8]" => Self::Bytes,
            () if name.starts_with("[u8;") => Self::Bytes,
            () => Self::Other,
        }
    }

    pub(crate) fn is_time(self) -> bool {
        !matches!(self, Self::Decimal | Self::Uuid | Self::Bytes | Self::Other)
    }
}

/// The name without references and pointers, which serde looks through.
pub(crate) fn peel(mut name: &str) -> &str {
    loop {
        name = match (name.strip_prefix('&'), parts(name)) {
            (Some(inner), _) => inner.strip_prefix("mut ").unwrap_or(inner),
            (_, ("Box" | "Rc" | "Arc" | "Cow", inside)) if name.starts_with("alloc::") => {
                arguments(inside).next().unwrap_or_default()
            }
            _ => return name,
        };
    }
}

/// The type's own identifier, and what is between its brackets. A slice has no identifier.
pub(crate) fn parts(name: &str) -> (&str, &str) {
    let (path, inside) = split_brackets(name).unwrap_or((name, ""));
    (path.rsplit(':').next().unwrap_or(path), inside)
}

fn arguments(inside: &str) -> impl Iterator<Item = &str> {
    split_commas(inside).filter(|argument| !argument.starts_with('\''))
}

/// The .NET type that values of a Rust type are written as, going by its name alone.
pub(crate) fn dotnet_type(name: &str) -> Arc<TypeName> {
    let name = peel(name);
    let (identifier, inside) = parts(name);
    let argument = |index| dotnet_type(arguments(inside).nth(index).unwrap_or("()"));
    let known = Known::named(name);
    let builtin = match (known, identifier) {
        (Known::Bytes, _) => return TypeName::generic(type_name::ARRAY, [dotnet_type("u8")]),
        (Known::CivilDateTime | Known::CivilDate | Known::DateTime, _) => "Timestamp",
        (Known::Zoned, _) => "Zoned",
        (Known::Span, _) => "SignedDuration",
        (_, "str") => "String",
        (_, "isize") => "i64",
        (_, "usize") => "u64",
        (Known::Other, "Decimal" | "Uuid" | "Timestamp" | "Zoned" | "SignedDuration") => "",
        _ if name.starts_with("serde_json::") => "()",
        _ => identifier,
    };
    if let Some(builtin) = BUILTINS.iter().find(|candidate| candidate.rust == builtin) {
        return TypeName::plain(builtin.dotnet);
    }
    match identifier {
        _ if name.starts_with('(') => TypeName::generic(type_name::ARRAY, [dotnet_type("()")]),
        "" => {
            let item = inside.rsplit_once("; ").filter(|_| !inside.ends_with([']', '>']));
            TypeName::generic(type_name::ARRAY, [dotnet_type(item.map_or(inside, |split| split.0))])
        }
        "Option" => nullable(argument(0)),
        "Vec" | "VecDeque" | "LinkedList" | "HashSet" | "BTreeSet" | "IndexSet" => {
            TypeName::generic(type_name::LIST, [argument(0)])
        }
        "HashMap" | "BTreeMap" | "IndexMap" => {
            TypeName::generic(type_name::DICTIONARY, [argument(0), argument(1)])
        }
        _ => {
            let arguments: Vec<_> = arguments(inside).map(dotnet_type).collect();
            TypeName::generic(identifier.to_owned(), arguments)
        }
    }
}

/// `T?`, if `T` is known to be a value type.
fn nullable(inner: Arc<TypeName>) -> Arc<TypeName> {
    match inner.builtin().map(|builtin| builtin.dotnet) {
        None | Some(type_name::STRING | type_name::OBJECT) => inner,
        Some(_) => TypeName::generic(type_name::NULLABLE, [inner]),
    }
}
