//! Recognises the framework's classes by their fields, so that they read as what they stand for.

use uuid::Uuid;

use super::graph::{Field, Slot};
use crate::error::Result;
use crate::primitive::Primitive;
use crate::time::{self, DateTime};

/// What a class stands for. The numbers are the places of the fields that matter.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Plain,
    /// Plain, but it can also be read as a Rust tuple.
    Tuple,
    Enum,
    // These become a slot as soon as they are read.
    Boxed,
    Guid,
    Decimal,
    TimeSpan,
    DateTime,
    DateTimeOffset,
    Unity {
        kind: usize,
    },
    // These are resolved when they are looked at.
    Version([usize; 4]),
    /// Whichever of the two is not null is the whole value. With neither, a collection is empty.
    Wrapper(usize, usize),
    /// An array of items, cut to a size if there is one. An empty set leaves out the array.
    Items {
        array: Option<usize>,
        size: Option<usize>,
    },
    Stack {
        array: usize,
        size: usize,
    },
    Queue {
        array: usize,
        head: usize,
        size: usize,
    },
    Bits {
        array: usize,
        len: usize,
    },
    /// A sequence of objects that each have a key and then a value.
    Pairs(Option<usize>),
    Columns {
        keys: usize,
        values: usize,
        size: Option<usize>,
    },
    /// A linked list of nodes with `key`, `value` and `next`.
    Chain {
        head: usize,
    },
    /// A DataSet or DataTable.
    Data,
}

/// Framework classes that hold their whole value in one field.
const WRAPPERS: &[(&str, &str)] = &[
    ("Collection`1", "items"),
    ("ReadOnlyCollection`1", "list"),
    ("ReadOnlyDictionary`2", "m_dictionary"),
    ("CollectionBase", "list"),
    ("ReadOnlyCollectionBase", "list"),
    ("DictionaryBase", "hashtable"),
    ("StringCollection", "data"),
    ("StringDictionary", "contents"),
    ("CookieCollection", "m_list"),
    ("ConcurrentQueue`1", "m_serializationArray"),
    ("ConcurrentStack`1", "m_serializationArray"),
    ("ConcurrentBag`1", "m_serializationArray"),
    ("StringBuilder", "m_StringValue"),
];

/// And those that hold it as a sequence of pairs.
const PAIRS: &[(&str, &str)] = &[
    ("SortedDictionary`2", "_set"),
    ("OrderedDictionary", "ArrayList"),
    ("ConcurrentDictionary`2", "m_serializationArray"),
];

pub(super) const GUID_FIELDS: [&str; 11] =
    ["_a", "_b", "_c", "_d", "_e", "_f", "_g", "_h", "_i", "_j", "_k"];

struct Fields<'f, 'a> {
    /// The class's name without namespace or arguments, if it is one of the framework's.
    system: Option<&'a str>,
    fields: &'f [Field<'a>],
}

impl Fields<'_, '_> {
    fn are(&self, names: &[&str]) -> bool {
        self.fields.iter().map(|field| field.name).eq(names.iter().copied())
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.find(name).is_some())
    }

    /// A field that one of `owners` declares, be that the class itself or a base class.
    fn of(&self, owners: &[&str], name: &str) -> Option<usize> {
        self.fields.iter().position(|field| {
            field.name == name && field.base.or(self.system).is_some_and(|o| owners.contains(&o))
        })
    }

    fn in_table(&self, table: &[(&str, &str)]) -> Option<usize> {
        table.iter().find_map(|(owner, name)| self.of(&[owner], name))
    }

    fn scalar(&self) -> Option<Layout> {
        Some(match self.system? {
            "Guid" if self.are(&GUID_FIELDS) => Layout::Guid,
            "Decimal" if self.are(&["flags", "hi", "lo", "mid"]) => Layout::Decimal,
            "TimeSpan" => Layout::TimeSpan,
            "DateTime" => Layout::DateTime,
            "DateTimeOffset" => Layout::DateTimeOffset,
            "UnitySerializationHolder" => Layout::Unity { kind: self.find("UnityType")? },
            "Version" => {
                let [a, b, c, d] =
                    ["_Major", "_Minor", "_Build", "_Revision"].map(|n| self.find(n));
                Layout::Version([a?, b?, c?, d?])
            }
            "Uri" => {
                let absolute = self.find("AbsoluteUri")?;
                Layout::Wrapper(absolute, self.find("RelativeUri").unwrap_or(absolute))
            }
            name if ["Tuple`", "ValueTuple`", "KeyValuePair`"]
                .iter()
                .any(|s| name.starts_with(s)) =>
            {
                Layout::Tuple
            }
            _ => return None,
        })
    }

    /// Collections that are serialized field by field. A subclass has the same fields, prefixed.
    fn collection(&self) -> Option<Layout> {
        const LISTS: &[&str] = &["List`1", "ArrayList"];
        const STACKS: &[&str] = &["Stack`1", "Stack"];
        const QUEUES: &[&str] = &["Queue`1", "Queue"];
        const SORTED: &[&str] = &["SortedList`2", "SortedList"];
        if self.system.is_none() && self.fields.iter().all(|field| field.base.is_none()) {
            return None;
        }
        Some(if let Some(array) = self.of(LISTS, "_items") {
            Layout::Items { array: Some(array), size: Some(self.of(LISTS, "_size")?) }
        } else if let Some(array) = self.of(STACKS, "_array") {
            Layout::Stack { array, size: self.of(STACKS, "_size")? }
        } else if let Some(array) = self.of(QUEUES, "_array") {
            Layout::Queue {
                array,
                head: self.of(QUEUES, "_head")?,
                size: self.of(QUEUES, "_size")?,
            }
        } else if let Some(keys) = self.of(SORTED, "keys") {
            Layout::Columns {
                keys,
                values: self.of(SORTED, "values")?,
                size: self.of(SORTED, "_size"),
            }
        } else if let Some(head) = self.of(&["ListDictionary", "ListDictionaryInternal"], "head") {
            Layout::Chain { head }
        } else if let Some(array) = self.of(&["BitArray"], "m_array") {
            Layout::Bits { array, len: self.find("m_length")? }
        } else if let Some(table) = self.of(&["HybridDictionary"], "hashtable") {
            let list = self.of(&["HybridDictionary"], "list")?;
            Layout::Wrapper(table, list)
        } else if let Some(pairs) = self.in_table(PAIRS) {
            Layout::Pairs(Some(pairs))
        } else {
            let inner = self.in_table(WRAPPERS)?;
            Layout::Wrapper(inner, inner)
        })
    }

    /// `ISerializable` classes, whose subclasses show only by the members that they write.
    fn custom(&self) -> Option<Layout> {
        let items = |name| Layout::Items { array: self.find(name), size: None };
        Some(if self.has(&["Version"]) {
            if self.has(&["HashSize", "LoadFactor"]) {
                Layout::Columns {
                    keys: self.find("Keys")?,
                    values: self.find("Values")?,
                    size: None,
                }
            } else if self.has(&["HashSize", "Comparer"]) {
                Layout::Pairs(self.find("KeyValuePairs"))
            } else if self.has(&["Capacity", "Comparer"]) {
                items("Elements")
            } else if self.has(&["Count", "Comparer"]) {
                items("Items")
            } else if self.system == Some("LinkedList`1") {
                items("Data")
            } else {
                return None;
            }
        } else if self.has(&["DataSet.RemotingVersion"]) || self.has(&["DataTable.RemotingVersion"])
        {
            Layout::Data
        } else {
            return None;
        })
    }
}

impl Layout {
    pub(super) fn of(class: &str, fields: &[Field<'_>]) -> Self {
        let system = class.starts_with("System.").then(|| {
            let plain = &class[..class.bytes().position(|b| b == b'[').unwrap_or(class.len())];
            &plain[plain.bytes().rposition(|b| b == b'.').map_or(0, |dot| dot + 1)..]
        });
        match fields {
            [only] if only.name == "value__" && only.declared.untagged != 0 => Self::Enum,
            [only] if only.name == "m_value" && only.declared.name == class => Self::Boxed,
            _ => {
                let fields = Fields { system, fields };
                let known = fields.scalar().or_else(|| fields.collection());
                known.or_else(|| fields.custom()).unwrap_or(Self::Plain)
            }
        }
    }

    /// The one value that an object with these members stands for, if any.
    #[inline]
    pub(super) fn fold<'a>(self, members: &[Slot<'a>]) -> Result<Option<Slot<'a>>> {
        use Primitive::{I16, I32, I64, U8, U64};
        use Slot::Primitive as P;
        /// The UnityType of `DBNull.Value`.
        const DB_NULL: i32 = 2;
        let primitive = match (self, members) {
            (Self::Boxed, &[P(value)]) => value,
            (Self::Guid, &[P(I32(a)), P(I16(b)), P(I16(c)), ref rest @ ..]) => {
                let mut bytes = [0; 8];
                for (byte, member) in bytes.iter_mut().zip(rest) {
                    let P(U8(value)) = member else { return Ok(None) };
                    *byte = *value;
                }
                Primitive::Guid(Uuid::from_fields(a as u32, b as u16, c as u16, &bytes))
            }
            (Self::Decimal, &[P(I32(flags)), P(I32(hi)), P(I32(lo)), P(I32(mid))]) => {
                Primitive::from_decimal_words([flags, hi, lo, mid].map(i32::cast_unsigned))?
            }
            (Self::TimeSpan, &[P(I64(ticks))]) => Primitive::TimeSpan(time::from_ticks(ticks)),
            (Self::DateTime, &[.., P(U64(bits))]) => {
                Primitive::DateTime(DateTime::from_bits(bits)?)
            }
            (Self::DateTime, &[P(I64(ticks))]) => {
                Primitive::DateTime(DateTime::from_bits(ticks.cast_unsigned())?)
            }
            (Self::DateTimeOffset, &[P(Primitive::DateTime(utc)), P(I16(minutes))]) => {
                Primitive::DateTime(DateTime::from_utc(utc.clock, minutes)?)
            }
            (Self::Unity { kind }, _) if matches!(members[kind], P(I32(DB_NULL))) => {
                return Ok(Some(Slot::Null));
            }
            _ => return Ok(None),
        };
        Ok(Some(P(primitive)))
    }
}
