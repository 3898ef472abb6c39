//! `RemotingFormat.Binary`, which keeps an array of records for each column.

use std::collections::HashMap;

use super::{Table, corrupt, data_set};
use crate::binary::Graph;
use crate::error::Result;
use crate::limits::Budget;
use crate::primitive::Primitive;
use crate::value::Value;

type Members<'a> = HashMap<&'a str, &'a Value>;

const TRUE: Value = Value::Primitive(Primitive::Bool(true));

pub(super) fn read(members: &Members<'_>, budget: &Budget) -> Result<Value> {
    if !members.contains_key("DataSet.RemotingVersion") {
        let table = schema(|name| members.get(name)?.as_str(), budget)?;
        return fill(table, 0, members, budget).map(Table::into_value);
    }
    let mut tables = Vec::new();
    // A set holds each table's schema as a stream of its own.
    while let Some(Value::Bytes(stream)) = members.get(&*format!("DataSet.Tables_{}", tables.len()))
    {
        let graph = Graph::parse(stream, budget)?;
        let strings = graph.root_strings();
        let table = schema(|name| strings.get(name).copied(), budget)?;
        tables.push(fill(table, tables.len(), members, budget)?);
    }
    Ok(data_set(tables))
}

fn schema<'a>(string: impl Fn(&str) -> Option<&'a str>, budget: &Budget) -> Result<Table> {
    let name = string("DataTable.TableName").ok_or_else(|| corrupt("a table's name"))?;
    let names = (0..).map_while(|at| string(&format!("DataTable.DataColumn_{at}.ColumnName")));
    let columns = names.map(|name| budget.spend(1, name.len()).map(|()| name.into()));
    Ok(Table::new(name, columns.collect::<Result<_>>()?))
}

fn fill(mut table: Table, index: usize, members: &Members<'_>, budget: &Budget) -> Result<Table> {
    let list = |part: &str| {
        let name = format!("DataTable_{index}.{part}");
        members.get(&*name).and_then(|value| value.as_list()).ok_or_else(|| corrupt(name))
    };
    let (stores, null_bits) = (list("Records")?, list("NullBits")?);
    let mut record = 0;
    // Three bits a row. The first two: 00 unchanged, 01 added, 10 modified, 11 deleted. A modified
    // row has its original record and then its current one. The third bit adds a proposed one.
    for state in list("RowStates")?.as_chunks::<3>().0 {
        let [first, second, has_proposed] = state.each_ref().map(|bit| *bit == TRUE);
        record += usize::from(first && !second);
        if !(first && second) {
            let mut row = table.blank_row(budget)?;
            for (cell, (store, nulls)) in row.iter_mut().zip(stores.iter().zip(null_bits)) {
                if nulls.as_list().and_then(|bits| bits.get(record)) != Some(&TRUE) {
                    cell.value = stored(store, record)?;
                }
            }
            table.push(row);
        }
        record += 1 + usize::from(has_proposed);
    }
    Ok(table)
}

fn stored(store: &Value, record: usize) -> Result<Value> {
    let value = match store {
        Value::Null => Some(Value::Null),
        Value::Bytes(bytes) => bytes.get(record).map(|&byte| Primitive::U8(byte).into()),
        _ => store.as_list().and_then(|values| values.get(record)).cloned(),
    };
    value.ok_or_else(|| corrupt("a row's values"))
}
