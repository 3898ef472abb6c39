//! The XML form: a schema that declares the tables, and a DiffGram that holds their rows.

use std::collections::HashMap;

use super::{Table, corrupt, data_set};
use crate::error::Result;
use crate::limits::Budget;
use crate::names::unescape;
use crate::primitive::{Primitive, parse_base64};
use crate::time::{DateTime, Zone};
use crate::value::{Member, Value};
use crate::xml::Element;

/// The schema and the DiffGram, if that is what an element holds.
#[inline]
pub(crate) fn xml_parts(element: Element<'_>) -> Option<(Element<'_>, Element<'_>)> {
    let mut children = element.children();
    let schema = children.next().filter(|first| first.name() == "schema")?;
    Some((schema, children.next().filter(|second| second.name() == "diffgram")?))
}

pub(crate) fn from_xml(
    schema: Element<'_>,
    diffgram: Element<'_>,
    budget: &Budget,
) -> Result<Value> {
    let mut tables = Tables::default();
    tables.declare(schema);
    // The other children hold the rows as they were before, and their errors.
    let current = diffgram.children().find(|child| !matches!(child.name(), "before" | "errors"));
    let mut rows = Vec::new();
    let mut pending: Vec<_> = current.iter().map(|set| set.children()).collect();
    while let Some(siblings) = pending.last_mut() {
        let Some(row) = siblings.next() else {
            pending.pop();
            continue;
        };
        // The rows of a nested relation are inside their parent's, where a column may have the
        // name of a table but never an order.
        let order = row.attribute("rowOrder").and_then(|order| order.parse::<u64>().ok());
        let is_row = order.is_some() || pending.len() == 1;
        if let Some(&table) = tables.by_name.get(row.name()).filter(|_| is_row) {
            rows.push((order, table, row));
            pending.push(row.children());
        }
    }
    rows.sort_by_key(|(order, ..)| *order);
    for (_, table, row) in rows {
        let (table, columns) = &mut tables.all[table];
        let cells = cells(row, table.blank_row(budget)?, columns)?;
        table.push(cells);
    }
    let mut all = tables.all.into_iter().map(|(table, _)| table);
    match schema.children().find_map(|element| element.attribute("MainDataTable")) {
        None => Ok(data_set(all)),
        Some(main) => {
            let main = unescape(main);
            // A namespace comes before the name, and a colon between them.
            let is_main = |table: &Table| {
                main.strip_suffix(&*table.name)
                    .is_some_and(|rest| rest.is_empty() || rest.ends_with(':'))
            };
            all.find(is_main).map(Table::into_value).ok_or_else(|| corrupt("its main table"))
        }
    }
}

/// How to read one column.
struct Column<'a> {
    place: usize,
    is_attribute: bool,
    schema_type: &'a str,
    /// Whether its times mean anything by their offset, which the default mode only adds in transit.
    keeps_offset: bool,
}

/// By element or attribute name. The row's own text has the empty name.
type Columns<'a> = HashMap<&'a str, Column<'a>>;

#[derive(Default)]
struct Tables<'a> {
    all: Vec<(Table, Columns<'a>)>,
    by_name: HashMap<&'a str, usize>,
}

/// The declarations of elements and attributes in a schema or a type, outside one another.
fn declarations(parent: Element<'_>) -> Vec<Element<'_>> {
    let (mut found, mut pending) = (Vec::new(), vec![parent.children()]);
    while let Some(siblings) = pending.last_mut() {
        match siblings.next() {
            None => _ = pending.pop(),
            Some(child) => {
                if matches!(child.name(), "element" | "attribute" | "simpleContent") {
                    found.push(child);
                }
                if !matches!(child.name(), "element" | "attribute" | "annotation") {
                    pending.push(child.children());
                }
            }
        }
    }
    found
}

impl<'a> Tables<'a> {
    fn declare(&mut self, schema: Element<'a>) {
        let mut pending = declarations(schema);
        pending.reverse();
        while let Some(element) = pending.pop() {
            let (Some(name), Some(content)) =
                (element.attribute("name"), element.child("complexType"))
            else {
                continue;
            };
            let is_table =
                |d: &Element<'_>| d.child("complexType").is_some() || d.attribute("ref").is_some();
            let (nested, columns): (Vec<_>, Vec<_>) =
                declarations(content).into_iter().partition(is_table);
            pending.extend(nested.into_iter().rev());
            if element.attribute("IsDataSet") != Some("true") && !self.by_name.contains_key(name) {
                self.by_name.insert(name, self.all.len());
                self.all.push(table(name, &columns));
            }
        }
    }
}

fn table<'a>(name: &str, declarations: &[Element<'a>]) -> (Table, Columns<'a>) {
    let (mut names, mut columns) = (Vec::new(), Columns::new());
    for declaration in declarations {
        let key = declaration.attribute("name").unwrap_or_default();
        let restriction = declaration.child("simpleType").and_then(|t| t.child("restriction"));
        let base = restriction
            .or_else(|| declaration.child("extension"))
            .and_then(|r| r.attribute("base"));
        let declared = declaration.attribute("type").or(base).unwrap_or_default();
        let schema_type = match declaration.attribute("DataType").and_then(|t| t.split(',').next())
        {
            Some("System.Guid") => "guid",
            Some("System.DateTimeOffset") => "dateTimeOffset",
            _ => declared.rsplit(':').next().unwrap_or_default(),
        };
        let keeps_offset =
            schema_type != "dateTime" || declaration.attribute("DateTimeMode") == Some("Local");
        if !columns.contains_key(key) {
            columns.insert(
                key,
                Column {
                    place: names.len(),
                    is_attribute: declaration.name() == "attribute",
                    schema_type,
                    keeps_offset,
                },
            );
            names.push(unescape(declaration.attribute("ColumnName").unwrap_or(key)).into());
        }
    }
    (Table::new(&unescape(name), names), columns)
}

fn cells(row: Element<'_>, mut cells: Vec<Member>, columns: &Columns<'_>) -> Result<Vec<Member>> {
    let attributes = row.attributes().filter_map(|(name, text)| {
        // `diffgr:id` and `msdata:rowOrder` are not columns, but `msdata:hiddenName` is one.
        let column = columns.get(name).or_else(|| columns.get(name.strip_prefix("hidden")?))?;
        column.is_attribute.then_some((column, text, None))
    });
    let children = row.children().filter(|child| !child.is_nil());
    let elements =
        children.filter_map(|c| Some((columns.get(c.name())?, c.text(), c.stated_type())));
    let content =
        columns.get("").filter(|_| !row.is_nil()).map(|column| (column, row.text(), None));
    for (column, text, stated) in attributes.chain(elements).chain(content) {
        let cell = &mut cells[column.place];
        cell.value = column.read(text, stated).map_err(|error| error.in_member(&cell.name))?;
    }
    Ok(cells)
}

impl Column<'_> {
    fn read(&self, text: &str, stated: Option<&str>) -> Result<Value> {
        let schema_type = stated.unwrap_or(self.schema_type);
        Ok(match Primitive::from_xml(schema_type, text)? {
            Some(Primitive::DateTime(DateTime { clock, zone: Zone::Offset(_) }))
                if !self.keeps_offset =>
            {
                Primitive::DateTime(DateTime { clock, zone: Zone::Unspecified }).into()
            }
            Some(primitive) => primitive.into(),
            None if schema_type == "base64Binary" => Value::Bytes(parse_base64(text)?),
            None => Value::String(text.to_owned()),
        })
    }
}
