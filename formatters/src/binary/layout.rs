//! Recognises the framework's classes by their fields, so that they read as what they stand for.

use super::graph::Field;

/// What a class stands for. The numbers are the places of the fields that matter.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Plain,
    /// Plain, but it can also be read as a Rust tuple.
    Tuple,
    Enum,
    // These stand for one primitive.
    Boxed,
    Guid,
    Decimal,
    TimeSpan,
    DateTime,
    DateTimeOffset,
    /// `DBNull`, among others.
    Unity {
        kind: usize,
    },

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
    ("ReadOnlyDictionary`2", "dictionary"),
    ("CollectionBase", "list"),
    ("ReadOnlyCollectionBase", "list"),
    ("DictionaryBase", "hashtable"),
    ("StringCollection", "data"),
    ("StringDictionary", "contents"),
    ("CookieCollection", "list"),
    ("ConcurrentQueue`1", "serializationArray"),
    ("ConcurrentStack`1", "serializationArray"),
    ("ConcurrentBag`1", "serializationArray"),
    ("StringBuilder", "StringValue"),
];

/// And those that hold it as a sequence of pairs.
const PAIRS: &[(&str, &str)] = &[
    ("SortedDictionary`2", "set"),
    ("OrderedDictionary", "ArrayList"),
    ("ConcurrentDictionary`2", "serializationArray"),
];

pub(super) const GUID_FIELDS: [&str; 11] =
    ["_a", "_b", "_c", "_d", "_e", "_f", "_g", "_h", "_i", "_j", "_k"];

struct Fields<'f, 'a> {
    /// The class's name without namespace or arguments, if it is one of the framework's.
    system: Option<&'a str>,
    fields: &'f [Field<'a>],
}

impl Fields<'_, '_> {
    fn find(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// Whether these come together and in this order.
    fn has(&self, names: &[&str]) -> bool {
        let same = |run: &[Field<'_>]| run.iter().zip(names).all(|(f, name)| f.name == *name);
        self.fields.windows(names.len()).any(same)
    }

    /// A field that one of `owners` declares, be that the class itself or a base class.
    /// Runtimes differ in whether they put `m_` or `_` before its name.
    fn of(&self, owners: &[&str], name: &str) -> Option<usize> {
        self.fields.iter().position(|field| {
            field.name.strip_suffix(name).is_some_and(|prefix| matches!(prefix, "" | "_" | "m_"))
                && field.base.or(self.system).is_some_and(|owner| owners.contains(&owner))
        })
    }

    fn in_table(&self, table: &[(&str, &str)]) -> Option<usize> {
        table.iter().find_map(|(owner, name)| self.of(&[owner], name))
    }

    fn scalar(&self) -> Option<Layout> {
        Some(match self.system? {
            "Guid"
                if self.has(&GUID_FIELDS)
                    && self.fields.iter().all(|f| f.declared.untagged != 0) =>
            {
                Layout::Guid
            }
            "Decimal" if self.has(&["flags", "hi", "lo", "mid"]) => Layout::Decimal,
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
                Layout::Wrapper(self.find("RelativeUri").unwrap_or(absolute), absolute)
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
        // What `Synchronized` and `ReadOnly` return also has its base class's fields, unused.
        let outer = self.system.and_then(|name| name.split_once('+')).map(|(outer, _)| outer);
        let nested = outer.filter(|outer| {
            ["ArrayList", "Queue", "Stack", "SortedList", "Hashtable"].contains(outer)
        });
        let inner = nested.and_then(|_| {
            ["_list", "_q", "_s", "ParentTable"].into_iter().find_map(|name| self.find(name))
        });
        Some(if let Some(inner) = inner {
            Layout::Wrapper(inner, inner)
        } else if let Some(array) = self.of(LISTS, "_items") {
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
        Some(if self.has(&["Version", "Comparer", "HashSize"]) {
            Layout::Pairs(self.find("KeyValuePairs"))
        } else if self.has(&["Version", "Comparer", "Capacity"]) {
            items("Elements")
        } else if self.has(&["Count", "Comparer", "Version"]) {
            items("Items")
        } else if self.system == Some("LinkedList`1") {
            items("Data")
        } else if self.has(&["HashSize", "Keys", "Values"])
            // NameValueCollection.
            || self.has(&["Count", "Keys", "Values", "Version"])
        {
            Layout::Columns { keys: self.find("Keys")?, values: self.find("Values")?, size: None }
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
}
