//! .NET type names, and the element names that XmlSerializer makes of them.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Arc;

use crate::names;

pub(crate) const ARRAY: &str = "[]";
pub(crate) const LIST: &str = "System.Collections.Generic.List`1";
pub(crate) const DICTIONARY: &str = "System.Collections.Generic.Dictionary`2";
pub(crate) const PAIR: &str = "System.Collections.Generic.KeyValuePair`2";
pub(crate) const NULLABLE: &str = "System.Nullable`1";
pub(crate) const OBJECT: &str = "System.Object";
pub(crate) const STRING: &str = "System.String";
pub(crate) const BYTE: &str = "System.Byte";

/// A type that every format knows without being told, by its name in each language.
pub(crate) struct Builtin {
    pub dotnet: &'static str,
    pub csharp: &'static str,
    pub xml: &'static str,
    pub rust: &'static str,
}

pub(crate) const BUILTINS: &[Builtin] = {
    const fn named([dotnet, csharp, xml, rust]: [&'static str; 4]) -> Builtin {
        Builtin { dotnet, csharp, xml, rust }
    }
    &[
        named([STRING, "string", "string", "String"]),
        named(["System.Int32", "int", "int", "i32"]),
        named(["System.Boolean", "bool", "boolean", "bool"]),
        named(["System.Char", "char", "char", "char"]),
        named(["System.SByte", "sbyte", "byte", "i8"]),
        named([BYTE, "byte", "unsignedByte", "u8"]),
        named(["System.Int16", "short", "short", "i16"]),
        named(["System.UInt16", "ushort", "unsignedShort", "u16"]),
        named(["System.UInt32", "uint", "unsignedInt", "u32"]),
        named(["System.Int64", "long", "long", "i64"]),
        named(["System.UInt64", "ulong", "unsignedLong", "u64"]),
        named(["System.Single", "float", "float", "f32"]),
        named(["System.Double", "double", "double", "f64"]),
        named(["System.Decimal", "decimal", "decimal", "Decimal"]),
        named(["System.DateTime", "DateTime", "dateTime", "Timestamp"]),
        // In XML, .NET Framework reads a time with an offset only as a DateTime.
        named(["System.DateTimeOffset", "DateTimeOffset", "dateTime", "Zoned"]),
        named(["System.TimeSpan", "TimeSpan", "TimeSpan", "SignedDuration"]),
        named(["System.Guid", "Guid", "guid", "Uuid"]),
        named([OBJECT, "object", "anyType", "()"]),
    ]
};

/// The name of a .NET type, without assemblies. `Display` writes it as C# would.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypeName {
    pub(crate) name: Cow<'static, str>,
    pub(crate) arguments: Vec<Arc<TypeName>>,
}

impl TypeName {
    /// The full name without generic arguments, or `[]` for an array.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The generic arguments, or an array's element type.
    pub fn arguments(&self) -> &[Arc<TypeName>] {
        &self.arguments
    }

    pub(crate) fn plain(name: impl Into<Cow<'static, str>>) -> Arc<Self> {
        Self::generic(name, [])
    }

    pub(crate) fn generic(
        name: impl Into<Cow<'static, str>>,
        arguments: impl Into<Vec<Arc<Self>>>,
    ) -> Arc<Self> {
        Arc::new(Self { name: name.into(), arguments: arguments.into() })
    }

    /// Reads ``List`1[[System.Int32, mscorlib]][]``, and C#'s `List<int>[]` too.
    pub(crate) fn parse(text: &str) -> Arc<Self> {
        // Arguments nested deeper than any real type's stay part of the name.
        Self::parse_within(text, 16)
    }

    fn parse_within(text: &str, levels: usize) -> Arc<Self> {
        let text = text.trim();
        let Some((name, inside)) = split_brackets(text).filter(|_| levels > 0) else {
            let builtin = BUILTINS.iter().find(|builtin| builtin.csharp == text);
            return builtin.map_or_else(|| Self::plain(text.to_owned()), |b| Self::plain(b.dotnet));
        };
        if inside.bytes().all(|byte| matches!(byte, b',' | b'*')) {
            return Self::generic(ARRAY, [Self::parse_within(name, levels - 1)]);
        }
        let arguments = split_commas(inside).map(|argument| {
            let qualified = argument.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let name = qualified.and_then(|qualified| split_commas(qualified).next());
            Self::parse_within(name.unwrap_or(argument), levels - 1)
        });
        Self::generic(name.to_owned(), arguments.collect::<Vec<_>>())
    }

    pub(crate) fn builtin(&self) -> Option<&'static Builtin> {
        BUILTINS.iter().find(|builtin| builtin.dotnet == self.name)
    }

    /// The name without its count of generic arguments.
    fn stem(&self) -> &str {
        self.name
            .rsplit_once('`')
            .filter(|(_, count)| !count.contains('+'))
            .map_or(&self.name, |s| s.0)
    }

    /// The name without namespace, enclosing class or count of generic arguments.
    pub(crate) fn short(&self) -> &str {
        self.stem().rsplit(['.', '+']).next().unwrap_or_default()
    }

    pub(crate) fn is_bytes(&self) -> bool {
        self.name == ARRAY && self.arguments.iter().all(|item| item.name == BYTE)
    }

    /// The element that XmlSerializer writes for a value of this type.
    pub(crate) fn xml_name(&self) -> String {
        let capitalized = |argument: &Arc<Self>| {
            let mut name = argument.xml_name();
            name.get_mut(..1).map(str::make_ascii_uppercase);
            if argument.name == NULLABLE { format!("NullableOf{name}") } else { name }
        };
        let arguments = || self.arguments.iter().map(capitalized).collect::<String>();
        match (self.builtin(), self.short(), self.arguments.as_slice()) {
            (Some(builtin), ..) => builtin.xml.to_owned(),
            _ if self.is_bytes() => "base64Binary".to_owned(),
            (_, "Nullable", [inner]) => inner.xml_name(),
            (_, ARRAY | "List", [_]) => format!("ArrayOf{}", arguments()),
            (_, name, []) => names::escape(name).into_owned(),
            (_, name, _) => format!("{}Of{}", names::escape(name), arguments()),
        }
    }

    /// Whether this name, which may leave out namespaces and generic arguments, means `sent`.
    pub(crate) fn describes(&self, sent: &Self) -> bool {
        let same_name = self.stem() == sent.stem() || self.stem() == sent.short();
        let mut arguments = self.arguments.iter().zip(&sent.arguments);
        same_name
            && (self.arguments.is_empty() || self.arguments.len() == sent.arguments.len())
            && arguments.all(|(ours, theirs)| ours.describes(theirs))
    }
}

impl Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arguments.as_slice() {
            [] => f.write_str(&self.name),
            [item] if self.name == ARRAY => write!(f, "{item}[]"),
            [first, rest @ ..] => {
                write!(f, "{}<{first}", self.stem())?;
                rest.iter().try_for_each(|argument| write!(f, ", {argument}"))?;
                f.write_str(">")
            }
        }
    }
}

/// How far a byte goes into brackets of any shape.
fn nesting(byte: u8) -> isize {
    isize::from(b"[<(".contains(&byte)) - isize::from(b"]>)".contains(&byte))
}

/// Splits `name<inside>` or `name[inside]` at the bracket that the last one closes.
pub(crate) fn split_brackets(text: &str) -> Option<(&str, &str)> {
    let open = text.strip_suffix([']', '>'])?;
    let mut depth = -1;
    let at = open.bytes().rposition(|byte| {
        depth += nesting(byte);
        depth == 0
    })?;
    Some((&open[..at], &open[at + 1..]))
}

/// Splits at the commas that are outside brackets.
pub(crate) fn split_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let at_comma = move |character: char| {
        depth += u8::try_from(character).map_or(0, nesting);
        character == ',' && depth == 0
    };
    text.split(at_comma).map(str::trim).filter(|part| !part.is_empty())
}
