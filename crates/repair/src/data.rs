//! An app's stored rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use appsec_gym_core::JsonObject;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

pub(crate) type Id = i64;
pub(crate) type Row = JsonObject;

/// Rows by table and id. Copies share the rows that neither has changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Data {
    tables: BTreeMap<String, Arc<IndexMap<Id, Arc<Row>>>>,
}

/// A row as a request leaves it; `None` if deleted.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Effect {
    pub table: String,
    pub id: Id,
    pub row: Option<Row>,
}

impl Data {
    pub fn add_table(&mut self, table: String) {
        self.tables.entry(table).or_default();
    }

    pub fn get(&self, table: &str, id: Id) -> Option<&Arc<Row>> {
        self.tables.get(table)?.get(&id)
    }

    pub fn rows(&self, table: &str) -> impl Iterator<Item = &Arc<Row>> + use<'_> {
        self.tables.get(table).into_iter().flat_map(|rows| rows.values())
    }

    pub fn next_id(&self, table: &str) -> Id {
        self.tables.get(table).and_then(|rows| rows.keys().max()).map_or(1, |highest| highest + 1)
    }

    pub fn put(&mut self, table: &str, row: Row) {
        if let Some(rows) = self.tables.get_mut(table) {
            Arc::make_mut(rows).insert(id_of(&row), Arc::new(row));
        }
    }

    pub fn remove(&mut self, table: &str, id: Id) {
        if let Some(rows) = self.tables.get_mut(table) {
            Arc::make_mut(rows).shift_remove(&id);
        }
    }

    pub fn apply(&mut self, effects: &[Effect]) {
        for Effect { table, id, row } in effects {
            match row {
                Some(row) => self.put(table, row.clone()),
                None => self.remove(table, *id),
            }
        }
    }

    /// JSON with one row a line, so that a search of it shows whole rows.
    pub fn to_seed(&self) -> String {
        let table = |(name, rows): (&String, &Arc<IndexMap<Id, Arc<Row>>>)| {
            let rows = rows.values().filter_map(|row| serde_json::to_string(row).ok()).join(",\n");
            format!("\"{name}\": [\n{rows}\n]")
        };
        format!("{{\n{}\n}}\n", self.tables.iter().map(table).join(",\n"))
    }
}

pub(crate) fn number(row: &Row, column: &str) -> Option<Id> {
    row.get(column)?.as_i64()
}

pub(crate) fn id_of(row: &Row) -> Id {
    number(row, "id").unwrap_or_default()
}

pub(crate) fn text<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).and_then(Value::as_str).unwrap_or_default()
}

/// The named columns that the row has.
pub(crate) fn picked(row: &Row, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Row {
    let entry = |column: &str| Some((column.to_owned(), row.get(column)?.clone()));
    columns.into_iter().filter_map(|column| entry(column.as_ref())).collect()
}

pub(crate) fn row_of<const N: usize>(entries: [(&str, Value); N]) -> Row {
    entries.into_iter().map(|(column, value)| (column.to_owned(), value)).collect()
}
