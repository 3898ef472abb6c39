//! Turns .NET's binary XML into text (MC-NBFX).

use std::fmt::{Display, Write};
use std::ops::Range;
use std::sync::LazyLock;

use jiff::tz::Offset;
use uuid::Uuid;

use crate::charset;
use crate::error::{Error, Result};
use crate::limits::{self, Budget, MAX_DEPTH};
use crate::primitive::{Primitive, base64};
use crate::reader::Reader;
use crate::time::{self, DateTime, Zone};
use crate::xml::{Context, escape};

/// The strings with the ids 0, 2, 4 and so on (MC-NBFS 2.1).
static STATIC_STRINGS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("dictionary.txt").lines().collect());

const END_ELEMENT: u8 = 0x01;
const COMMENT: u8 = 0x02;
const ARRAY: u8 = 0x03;
const START_LIST: u8 = 0xA4;
const END_LIST: u8 = 0xA6;
/// The records that an array may hold (2.3.3).
const ARRAY_ITEMS: [u8; 10] = [0xB5, 0x8B, 0x8D, 0x8F, 0x91, 0x93, 0x95, 0x97, 0xAF, 0xB1];

/// The strings with the ids 1, 3, 5 and so on, which a session defines as it goes (MC-NBFSE 2.1).
#[derive(Default)]
pub(super) struct Dictionary<'a>(Vec<&'a str>);

impl<'a> Dictionary<'a> {
    pub(super) fn extend(&mut self, mut table: Reader<'a>) -> Result<()> {
        while !table.rest().is_empty() {
            self.0.push(table.string()?);
        }
        Ok(())
    }
}

pub(super) fn to_xml<'a>(
    reader: Reader<'a>,
    dictionary: &Dictionary<'a>,
    budget: &Budget,
) -> Result<String> {
    let mut decoder = Decoder {
        reader,
        dictionary,
        budget,
        out: String::new(),
        paid: 0,
        open: Vec::new(),
        bytes: Vec::new(),
    };
    match decoder.document() {
        Ok(()) => Ok(decoder.out),
        Err(error) => Err(error.at(decoder.reader.offset())),
    }
}

struct Decoder<'a, 'd> {
    reader: Reader<'a>,
    dictionary: &'d Dictionary<'a>,
    budget: &'d Budget,
    out: String,
    /// How much of `out` has been taken from the budget.
    paid: usize,
    /// Where the name of each open element is in `out`.
    open: Vec<Range<usize>>,
    /// One value may be split over records, and its base64 must not be.
    bytes: Vec<u8>,
}

impl<'a> Decoder<'a, '_> {
    fn document(&mut self) -> Result<()> {
        while !self.reader.rest().is_empty() || !self.open.is_empty() {
            let record = self.reader.u8()?;
            if record < 0x80 {
                self.flush_bytes();
            }
            match record {
                END_ELEMENT => self.end_element()?,
                COMMENT => {
                    let comment = self.reader.string()?;
                    // Nothing can be escaped in a comment.
                    let is_illegal = |c| {
                        matches!(c, '\0'..' ' | '\u{FFFE}' | '\u{FFFF}')
                            && !matches!(c, '\t' | '\n' | '\r')
                    };
                    if comment.contains("--")
                        || comment.ends_with('-')
                        || comment.contains(is_illegal)
                    {
                        return Err(Error::malformed("a comment holds what XML cannot"));
                    }
                    self.out.extend(["<!--", comment, "-->"]);
                }
                ARRAY => self.array()?,
                0x80.. => self.content(record)?,
                _ => self.start_element(record)?,
            }
            self.pay()?;
        }
        Ok(())
    }

    /// A record of a few bytes can repeat a long string, so the text is paid for as it grows.
    fn pay(&mut self) -> Result<()> {
        let paid = std::mem::replace(&mut self.paid, self.out.len());
        self.budget.spend(0, self.out.len() - paid)
    }

    fn put(&mut self, text: impl Display) {
        let _ = write!(self.out, "{text}");
    }

    fn flush_bytes(&mut self) {
        if !self.bytes.is_empty() {
            let bytes = std::mem::take(&mut self.bytes);
            self.put(base64(&bytes));
        }
    }

    /// A String (2.1.3) or a DictionaryString (2.1.4).
    fn string(&mut self, in_dictionary: bool) -> Result<&'a str> {
        if !in_dictionary {
            return self.reader.string();
        }
        let id = self.reader.varint()?;
        let found =
            if id % 2 == 0 { STATIC_STRINGS.get(id / 2) } else { self.dictionary.0.get(id / 2) };
        found.copied().ok_or_else(|| Error::malformed(format_args!("no string has the id {id}")))
    }

    /// Writes a prefix or a local name, which must not be able to pass for markup.
    fn name(&mut self, in_dictionary: bool) -> Result<()> {
        let name = self.string(in_dictionary)?;
        let is_markup =
            |byte: u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"_-.".contains(&byte);
        if name.is_empty() || name.bytes().any(is_markup) {
            return Err(Error::malformed(format_args!("{name:.40?} is not an XML name")));
        }
        self.out.push_str(name);
        Ok(())
    }

    /// Elements and attributes share their forms: four in which `form` has a bit for a prefix and
    /// one for the dictionary, then 26 letters with a dictionary name, then 26 with a plain one.
    fn qualified_name(&mut self, form: u8) -> Result<()> {
        if let Some(letter) = form.checked_sub(4) {
            self.out.extend([char::from(b'a' + letter % 26), ':']);
            return self.name(letter < 26);
        }
        if form & 1 == 1 {
            self.name(false)?;
            self.out.push(':');
        }
        self.name(form & 2 == 2)
    }

    /// An element record (2.2.1) and its attribute records (2.2.2).
    fn start_element(&mut self, record: u8) -> Result<()> {
        if !(0x40..=0x77).contains(&record) {
            return Err(out_of_place(record));
        }
        limits::deeper(self.open.len(), MAX_DEPTH)?;
        self.budget.spend(1, 0)?;
        self.out.push('<');
        let start = self.out.len();
        self.qualified_name(record - 0x40)?;
        self.open.push(start..self.out.len());
        while let Some(0x04..=0x3F) = self.reader.rest().first() {
            self.attribute()?;
            self.pay()?;
        }
        self.out.push('>');
        Ok(())
    }

    fn attribute(&mut self) -> Result<()> {
        self.out.push(' ');
        match self.reader.u8()? {
            record @ 0x08..=0x0B => {
                self.out.push_str("xmlns");
                if record & 1 == 1 {
                    self.out.push(':');
                    self.name(false)?;
                }
                self.out.push_str("=\"");
                escape(self.string(record & 2 == 2)?, Context::Attribute, &mut self.out);
            }
            record => {
                self.qualified_name(if record < 0x08 { record - 0x04 } else { record - 0x08 })?;
                self.out.push_str("=\"");
                let value = self.reader.u8()?;
                self.text(value, Context::Attribute)?;
                self.flush_bytes();
            }
        }
        self.out.push('"');
        Ok(())
    }

    fn end_element(&mut self) -> Result<()> {
        let name = self.open.pop().ok_or_else(|| out_of_place(END_ELEMENT))?;
        self.flush_bytes();
        self.out.push_str("</");
        self.out.extend_from_within(name);
        self.out.push('>');
        Ok(())
    }

    /// An odd text record also ends its element (2.2.3.31).
    fn content(&mut self, record: u8) -> Result<()> {
        self.text(record & !1, Context::WcfContent)?;
        if record & 1 == 1 { self.end_element() } else { Ok(()) }
    }

    /// One element, repeated for each of a run of values (2.3.3).
    fn array(&mut self) -> Result<()> {
        let (start, element) = (self.out.len(), self.reader.u8()?);
        self.start_element(element)?;
        let (tag, name) = (start..self.out.len(), self.open.last().cloned());
        let [end, item] = self.reader.array()?;
        let len = self.reader.varint()?;
        if end != END_ELEMENT || !ARRAY_ITEMS.contains(&item) || len == 0 {
            return Err(Error::malformed("an array record is corrupt"));
        }
        self.content(item)?;
        for _ in 1..len {
            self.out.extend_from_within(tag.clone());
            self.open.extend(name.clone());
            self.content(item)?;
            self.pay()?;
        }
        Ok(())
    }

    /// The length of a record that comes in three sizes, of which `first` is the smallest.
    ///
    /// 2.2.3.29 gives UnicodeChars32Text a MultiByteInt31, but its example in 3 has an INT32.
    fn length(&mut self, record: u8, first: u8) -> Result<usize> {
        match record - first {
            0 => self.reader.u8().map(usize::from),
            2 => self.reader.array().map(|len| u16::from_le_bytes(len).into()),
            _ => self.reader.count(),
        }
    }

    /// A text record (2.2.3).
    fn text(&mut self, record: u8, context: Context) -> Result<()> {
        if let 0x9E | 0xA0 | 0xA2 = record {
            let len = self.length(record, 0x9E)?;
            self.bytes.extend(self.reader.take(len)?);
            return Ok(());
        }
        self.flush_bytes();
        match record {
            0x98 | 0x9A | 0x9C => {
                let len = self.length(record, 0x98)?;
                escape(self.reader.utf8(len)?, context, &mut self.out);
            }
            0xB6 | 0xB8 | 0xBA => {
                let len = self.length(record, 0xB6)?;
                let text = charset::decode(self.reader.take(len)?, encoding_rs::UTF_16LE);
                let text = text.map_err(|_| Error::malformed("a string is not valid UTF-16"))?;
                escape(&text, context, &mut self.out);
            }
            START_LIST => self.list(context)?,
            0xA8 => {}
            0xAA => escape(self.string(true)?, context, &mut self.out),
            0xAC => {
                let id = Uuid::from_bytes_le(self.reader.array()?);
                self.put(id.urn());
            }
            0xBC => match self.reader.u8()? {
                letter @ 0..26 => self.qualified_name(4 + letter)?,
                _ => return Err(Error::malformed("a prefix is not a letter")),
            },
            _ => {
                let value = primitive(&mut self.reader, record)?;
                self.put(value.xml());
            }
        }
        Ok(())
    }

    /// Text records with a space between them (2.2.3.19).
    fn list(&mut self, context: Context) -> Result<()> {
        let mut separator = "";
        loop {
            match self.reader.u8()? {
                END_LIST => return Ok(()),
                START_LIST => return Err(out_of_place(START_LIST)),
                record => {
                    self.out.push_str(std::mem::replace(&mut separator, " "));
                    self.text(record, context)?;
                    self.flush_bytes();
                    self.pay()?;
                }
            }
        }
    }
}

/// Their text is .NET's, which differs from the specification's: a decimal keeps its scale, a
/// time is kept at midnight, and a TimeSpan is an xs:duration.
fn primitive(reader: &mut Reader<'_>, record: u8) -> Result<Primitive> {
    Ok(match record {
        0x80 => 0.into(),
        0x82 => 1.into(),
        0x84 => Primitive::Bool(false),
        0x86 => Primitive::Bool(true),
        0x88 => i8::from_le_bytes(reader.array()?).into(),
        0x8A => i16::from_le_bytes(reader.array()?).into(),
        0x8C => reader.i32()?.into(),
        0x8E => i64::from_le_bytes(reader.array()?).into(),
        0x90 => Primitive::F32(f32::from_le_bytes(reader.array()?)),
        0x92 => Primitive::F64(f64::from_le_bytes(reader.array()?)),
        0x94 => {
            let words = [reader.i32()?, reader.i32()?, reader.i32()?, reader.i32()?];
            Primitive::from_decimal_words(words.map(i32::cast_unsigned))?
        }
        0x96 => {
            let mut time = DateTime::from_bits(u64::from_le_bytes(reader.array()?))?;
            // A local time is sent as UTC, for the reader to show in its own zone. Ours is UTC.
            if time.zone == Zone::Local {
                time.zone = Zone::Offset(Offset::UTC);
            }
            Primitive::DateTime(time)
        }
        0xAE => Primitive::TimeSpan(time::from_ticks(i64::from_le_bytes(reader.array()?))),
        0xB0 => Primitive::Guid(Uuid::from_bytes_le(reader.array()?)),
        0xB2 => u64::from_le_bytes(reader.array()?).into(),
        0xB4 => Primitive::Bool(reader.u8()? != 0),
        _ => return Err(out_of_place(record)),
    })
}

fn out_of_place(record: u8) -> Error {
    Error::malformed(format_args!("a record of type {record:#04X} is out of place"))
}
