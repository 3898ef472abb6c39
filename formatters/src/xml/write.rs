//! Writes a [`Value`] as .NET Framework's XmlSerializer would.

use std::collections::HashSet;
use std::fmt::{Display, Write};

use super::XSI;
use crate::error::{Error, Result};
use crate::limits::over_expanded;
use crate::names::{self, Placement};
use crate::primitive::base64;
use crate::type_name::{self, TypeName};
use crate::value::{Declared, List, Map, Member, Value};

const XSD: &str = "http://www.w3.org/2001/XMLSchema";
/// Where XmlSerializer keeps the primitives that XML Schema lacks.
const WSDL_TYPES: &str = "http://microsoft.com/wsdl/types/";
/// Indentation stops growing here, or its total would be quadratic.
const MAX_INDENT: usize = 32;

/// Where text is going.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Context {
    /// XmlMessageFormatter leaves CR as it is.
    Content,
    /// WCF escapes CR, so that any parser keeps it.
    WcfContent,
    Attribute,
}

pub(crate) fn escape(text: &str, context: Context, out: &mut String) {
    for character in text.chars() {
        match character {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '"' if context == Context::Attribute => out.push_str("&quot;"),
            '\t' | '\n' if context != Context::Attribute => out.push(character),
            '\r' if context == Context::Content => out.push(character),
            '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => {
                let _ = write!(out, "&#x{:X};", u32::from(character));
            }
            _ => out.push(character),
        }
    }
}

pub(super) fn document(
    root: &str,
    namespace: Option<&str>,
    value: &Value,
    limit: usize,
) -> Result<String> {
    let mut writer = Writer { out: r#"<?xml version="1.0"?>"#.to_owned(), depth: 0, limit };
    writer.open(root)?;
    if value.is_composite() || *value == Value::Null {
        writer.attribute("xmlns:xsi", XSI);
        writer.attribute("xmlns:xsd", XSD);
    }
    if let Some(namespace) = namespace {
        if value.get("@xmlns").is_some() {
            return Err(Error::unencodable("both the encoder and the value give a namespace"));
        }
        writer.attribute("xmlns", namespace);
    }
    writer.finish(root, value, None)?;
    Ok(writer.out)
}

struct Writer {
    out: String,
    depth: usize,
    limit: usize,
}

impl Writer {
    fn put(&mut self, text: impl Display) {
        // Writing to a String cannot fail.
        let _ = write!(self.out, "{text}");
    }

    fn new_line(&mut self) {
        self.out.push_str("\r\n");
        self.out.extend(std::iter::repeat_n("  ", self.depth.min(MAX_INDENT)));
    }

    fn open(&mut self, name: &str) -> Result<()> {
        if self.out.len() > self.limit {
            return Err(over_expanded(self.limit));
        }
        self.new_line();
        self.out.extend(["<", name]);
        Ok(())
    }

    fn attribute(&mut self, name: &str, value: &str) {
        self.out.extend([" ", name, "=\""]);
        escape(value, Context::Attribute, &mut self.out);
        self.out.push('"');
    }

    fn element(
        &mut self,
        name: &str,
        value: &Value,
        is_base: bool,
        item: Option<&str>,
    ) -> Result<()> {
        self.open(name)?;
        if is_base && !matches!(value, Value::Null | Value::Cycle(_)) {
            self.state_type(&value.type_name());
        }
        self.finish(name, value, item)
    }

    fn state_type(&mut self, actual: &TypeName) {
        let name = actual.xml_name();
        let (prefix, name) = match name.as_str() {
            "guid" | "char" | "TimeSpan" => {
                self.attribute("xmlns:q1", WSDL_TYPES);
                ("q1:", name)
            }
            _ if actual.builtin().is_some() || actual.is_bytes() => ("xsd:", name),
            _ => ("", name),
        };
        self.attribute("xsi:type", &format!("{prefix}{name}"));
    }

    /// Writes the rest of an element whose start tag is open. `item` names a list's items.
    fn finish(&mut self, name: &str, value: &Value, item: Option<&str>) -> Result<()> {
        self.attributes(value)?;
        self.out.push('>');
        let start = self.out.len();
        self.depth += 1;
        let mut is_indented = true;
        match value {
            Value::Null | Value::Cycle(_) => {}
            Value::List(list) => self.items(list, item)?,
            Value::Map(map) => self.entries(map, item)?,
            Value::Object(object) => is_indented = self.members(&object.members)?,
            scalar => {
                self.text(scalar, Context::Content)?;
                is_indented = false;
            }
        }
        self.depth -= 1;
        if self.out.len() == start {
            self.out.pop();
            self.out.push_str(" />");
            return Ok(());
        }
        if is_indented {
            self.new_line();
        }
        self.out.extend(["</", name, ">"]);
        Ok(())
    }

    fn attributes(&mut self, value: &Value) -> Result<()> {
        let is_blank = |text: &str| !text.is_empty() && text.trim_ascii().is_empty();
        let text = value.get(names::TEXT).unwrap_or(value);
        if text.as_str().is_some_and(is_blank) {
            // Without it, XmlMessageFormatter reads the string as empty.
            self.attribute("xml:space", "preserve");
        }
        match value {
            Value::Object(object) => return self.attribute_members(&object.members),
            Value::Null => self.attribute("xsi:nil", "true"),
            Value::Cycle(pointer) => self.attribute("ref", pointer),
            _ => {}
        }
        Ok(())
    }

    fn attribute_members(&mut self, members: &[Member]) -> Result<()> {
        let mut written = HashSet::new();
        for member in members.iter().filter(|member| member.value != Value::Null) {
            if let (name, Placement::Attribute) = member.unmarked() {
                let name = &*element_name(name, true);
                if !written.insert(name.to_owned()) {
                    return Err(Error::unencodable("the attribute is given twice").in_member(name));
                }
                self.out.extend([" ", name, "=\""]);
                self.text(&member.value, Context::Attribute)
                    .map_err(|error| error.in_member(name))?;
                self.out.push('"');
            }
        }
        Ok(())
    }

    fn text(&mut self, value: &Value, context: Context) -> Result<()> {
        match value {
            Value::Null => {}
            Value::String(text) => escape(text, context, &mut self.out),
            Value::Primitive(primitive) => self.put(primitive.xml()),
            Value::Bytes(bytes) => self.put(base64(bytes)),
            Value::Enum(value) => match value.name {
                Some(name) => escape(name, context, &mut self.out),
                None => self.put(value.number),
            },
            _ => return Err(Error::unencodable("an attribute or #text cannot have parts")),
        }
        Ok(())
    }

    /// Says whether the end tag goes on a line of its own, which it must not after text.
    fn members(&mut self, members: &[Member]) -> Result<bool> {
        let mut is_indented = true;
        for member in members {
            let is_text = member.unmarked().1 == Placement::Text;
            is_indented &= !is_text;
            let written = match is_text {
                true => self.text(&member.value, Context::Content),
                false => self.member(member),
            };
            written.map_err(|error| error.in_member(&member.name))?;
        }
        Ok(is_indented)
    }

    fn member(&mut self, member: &Member) -> Result<()> {
        let (Member { value, declared, .. }, (name, placement)) = (member, member.unmarked());
        let (name, is_base) = (element_name(name, member.has_marks), *declared == Declared::Base);
        match (placement, value) {
            (Placement::Attribute, _) => Ok(()),
            (_, Value::Null) if *declared != Declared::Nullable => Ok(()),
            (Placement::Repeated, Value::List(list)) => self.items(list, Some(&name)),
            (Placement::Items(item), _) => {
                self.element(&name, value, is_base, Some(&element_name(item, false)))
            }
            _ => self.element(&name, value, is_base, None),
        }
    }

    fn items(&mut self, list: &List, name: Option<&str>) -> Result<()> {
        let name = name.map_or_else(|| list.item_type.xml_name(), str::to_owned);
        for (index, item) in list.items.iter().enumerate() {
            let is_base = is_base_of(&list.item_type, item);
            self.element(&name, item, is_base, None).map_err(|error| error.in_item(index))?;
        }
        Ok(())
    }

    /// XmlSerializer refuses dictionaries, so receivers declare a list of a Key and Value class.
    fn entries(&mut self, map: &Map, name: Option<&str>) -> Result<()> {
        let name = name.unwrap_or("Entry");
        for (key, value) in &map.entries {
            self.open(name)?;
            self.out.push('>');
            self.depth += 1;
            self.element("Key", key, is_base_of(&map.types[0], key), None)?;
            self.element("Value", value, is_base_of(&map.types[1], value), None)?;
            self.depth -= 1;
            self.new_line();
            self.out.extend(["</", name, ">"]);
        }
        Ok(())
    }
}

/// A Rust field may have a binary field's exact name, which XML does not use.
fn element_name(member: &str, has_marks: bool) -> std::borrow::Cow<'_, str> {
    names::escape(if has_marks { names::split_field(member).1 } else { member })
}

/// Whether a value is not of the very type that it is declared as.
fn is_base_of(declared: &TypeName, value: &Value) -> bool {
    match value {
        _ if declared.name == type_name::NULLABLE => false,
        Value::Object(object) => object.type_name.name != declared.name,
        Value::Primitive(primitive) => primitive.dotnet_name() != declared.name,
        Value::String(_) => declared.name != type_name::STRING,
        _ => declared.name == type_name::OBJECT,
    }
}
