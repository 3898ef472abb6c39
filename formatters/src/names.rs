//! Member names: what compilers, serializers and `#[serde(rename)]` add to them.

use std::borrow::Cow;
use std::fmt::Write;

/// The member that stands for an element's text.
pub(crate) const TEXT: &str = "#text";
/// The member that stands for an element's `xsi:type`.
pub(crate) const TYPE: &str = "$type";
const BACKING_FIELD: &str = ">k__BackingField";

/// Splits `Base+<Name>k__BackingField` into the base class, if any, and `Name`.
#[inline]
pub(crate) fn split_field(field: &str) -> (Option<&str>, &str) {
    let plus = if field.starts_with('<') { None } else { field.bytes().rposition(|b| b == b'+') };
    let (base, name) = plus.map_or((None, field), |at| (Some(&field[..at]), &field[at + 1..]));
    let property = name.strip_prefix('<').and_then(|name| name.strip_suffix(BACKING_FIELD));
    (base, property.unwrap_or(name))
}

/// The field that the C# compiler makes for an auto-property.
pub(crate) fn backing_field(property: &str) -> String {
    format!("<{property}{BACKING_FIELD}")
}

/// Where XML puts a member, as the marks on its name say.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement<'a> {
    Element,
    /// `@name`: `[XmlAttribute]`.
    Attribute,
    /// `#text`: `[XmlText]`.
    Text,
    /// `name*`: a list under `[XmlElement]`, with no element around it.
    Repeated,
    /// `name/item`: a list under `[XmlArrayItem("item")]`.
    Items(&'a str),
}

/// A member's name without its XML marks, and what they said.
pub(crate) fn unmark(name: &str) -> (&str, Placement<'_>) {
    if name == TEXT {
        (name, Placement::Text)
    } else if let Some(name) = name.strip_prefix('@') {
        (name, Placement::Attribute)
    } else if let Some(name) = name.strip_suffix('*') {
        (name, Placement::Repeated)
    } else if let Some((name, item)) = name.split_once('/') {
        (name, Placement::Items(item))
    } else {
        (name, Placement::Element)
    }
}

/// A member's name as the C# source has it.
pub(crate) fn bare(name: &str) -> &str {
    split_field(unmark(name).0).1
}

pub(crate) fn is_xml_name_start(character: char) -> bool {
    character == '_' || character.is_alphabetic()
}

pub(crate) fn is_xml_name_part(character: char) -> bool {
    is_xml_name_start(character) || matches!(character, '0'..='9' | '-' | '.')
}

/// Makes any name an XML name, with `_xHHHH_` as .NET's `XmlConvert.EncodeLocalName` does.
pub(crate) fn escape(name: &str) -> Cow<'_, str> {
    let is_plain = |(at, character): (usize, char)| match character {
        '_' => escape_at(&name[at..]).is_none(),
        // Letters to Unicode, but not to XML.
        'ª' | 'µ' | 'º' | '\u{10000}'.. => false,
        _ if at == 0 => is_xml_name_start(character),
        _ => is_xml_name_part(character),
    };
    if name.is_empty() {
        return "_".into();
    }
    if name.char_indices().all(is_plain) {
        return name.into();
    }
    let mut escaped = String::new();
    for (at, character) in name.char_indices() {
        if is_plain((at, character)) {
            escaped.push(character);
        } else {
            let width = character.len_utf16() * 4;
            let _ = write!(escaped, "_x{:0width$X}_", u32::from(character));
        }
    }
    escaped.into()
}

/// Undoes [`escape`].
pub(crate) fn unescape(name: &str) -> Cow<'_, str> {
    if !name.contains("_x") {
        return name.into();
    }
    let mut plain = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let (character, len) = escape_at(rest).unwrap_or((first, first.len_utf8()));
        plain.push(character);
        rest = &rest[len..];
    }
    plain.into()
}

/// The character that `text` starts by escaping, and the length of the escape.
fn escape_at(text: &str) -> Option<(char, usize)> {
    let digits = text.strip_prefix("_x")?;
    let len = digits.bytes().take(8).take_while(u8::is_ascii_hexdigit).count();
    if !matches!(len, 4 | 8) || !digits[len..].starts_with('_') {
        return None;
    }
    Some((char::from_u32(u32::from_str_radix(&digits[..len], 16).ok()?)?, len + "_x_".len()))
}
