//! ADO.NET's `DataSet` and `DataTable`, as their current rows.
//!
//! A table is a list of objects, and a set an object of tables.

mod columns;
mod diffgram;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use self::diffgram::{from_xml, xml_parts};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::type_name::TypeName;
use crate::value::{Member, Value};
use crate::xml::Document;

/// Reads what a set or table wrote to BinaryFormatter: XML, unless its RemotingFormat is Binary.
pub(crate) fn from_members(members: &[Member], budget: &Budget) -> Result<Value> {
    let members: HashMap<_, _> = members.iter().map(|m| (&*m.name, &m.value)).collect();
    let text = |name| members.get(name).and_then(|value| value.as_str());
    let (Some(schema), Some(diffgram)) = (text("XmlSchema"), text("XmlDiffGram")) else {
        return columns::read(&members, budget);
    };
    let (schema, diffgram) = (Document::parse(schema, budget)?, Document::parse(diffgram, budget)?);
    from_xml(schema.root(), diffgram.root(), budget)
}

struct Table {
    name: Arc<str>,
    row_type: Arc<TypeName>,
    columns: Vec<Arc<str>>,
    rows: Vec<Value>,
}

impl Table {
    fn new(name: &str, columns: Vec<Arc<str>>) -> Self {
        let row_type = TypeName::plain(name.to_owned());
        Self { name: name.into(), row_type, columns, rows: Vec::new() }
    }

    /// A row of nulls. Those that stay null take no room in the body, so they are paid for.
    fn blank_row(&self, budget: &Budget) -> Result<Vec<Member>> {
        budget.spend(1 + self.columns.len(), self.columns.iter().map(|name| name.len()).sum())?;
        Ok(self.columns.iter().map(|name| Member::new(name.clone(), Value::Null)).collect())
    }

    fn push(&mut self, row: Vec<Member>) {
        self.rows.push(Value::object(self.row_type.clone(), row));
    }

    fn into_value(self) -> Value {
        Value::array(self.row_type, self.rows)
    }
}

fn data_set(tables: impl IntoIterator<Item = Table>) -> Value {
    let tables =
        tables.into_iter().map(|table| Member::new(table.name.clone(), table.into_value()));
    Value::object(TypeName::plain("System.Data.DataSet"), tables.collect())
}

fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::malformed(format_args!("the DataSet or DataTable lacks {what}"))
}
