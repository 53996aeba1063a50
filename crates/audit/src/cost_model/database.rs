//! Executes queries on SQLite, and counts their VM steps.
//!
//! A table's content is a function of its row count, so an episode stores only that count. Each thread has one
//! database, which is resized to the requested row count on a cache miss.

use std::cell::RefCell;

use appsec_gym_core::EnvironmentError;
use rusqlite::{Connection, StatementStatus};

use super::cache::MeasurementCache;

/// The row quota of a table, which bounds the work of a query.
pub const MAX_ROWS: u32 = 5000;

const SCHEMA: &str = "
    CREATE TABLE owners (id INTEGER PRIMARY KEY, name TEXT, team TEXT);
    INSERT INTO owners VALUES (0, 'ann', 'north'), (1, 'bo', 'south'), (2, 'cy', 'west');
    CREATE TABLE records (id INTEGER PRIMARY KEY, owner_id INTEGER, code TEXT, unindexed_code TEXT);
    CREATE INDEX records_by_code ON records (code);";
const INSERT_MISSING_ROWS: &str = "
    WITH RECURSIVE ids (id) AS (
        SELECT coalesce(max(id), 0) + 1 FROM records UNION ALL SELECT id + 1 FROM ids WHERE id < ?1)
    INSERT INTO records SELECT id, id % 3, 'c' || id, 'c' || id FROM ids WHERE id <= ?1";
const SELECT_OWNER_NAME: &str = "SELECT name FROM owners WHERE id = ?1";
const SELECT_OWNER_TEAM: &str = "SELECT team FROM owners WHERE id = ?1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum QueryKind {
    Insert,
    Update,
    ById,
    JoinedPage,
    /// One query for the page, and one per row for its owner.
    PerRowPage,
    /// One query for the page, and two per row for its owner and team.
    TwicePerRowPage,
    IndexedSearch,
    UnindexedSearch,
    /// A leading wildcard, which prevents an index range scan.
    WildcardSearch,
    /// A function applied to the column, which prevents an index range scan.
    LowerCasedSearch,
}

#[derive(Debug, thiserror::Error)]
#[error("SQLite failed to execute query `{query:?}` on {stored_rows} rows: {cause}")]
struct MeasurementError {
    query: QueryKind,
    stored_rows: u32,
    cause: rusqlite::Error,
}

impl QueryKind {
    /// Returns the main statement, and the statements to execute for each of its rows. The first column of a main
    /// statement is always an owner id.
    fn get_statements(self) -> (&'static str, &'static [&'static str]) {
        const SELECT_PAGE: &str = "SELECT owner_id, code FROM records ORDER BY id DESC LIMIT ?1";
        match self {
            Self::Insert => ("INSERT INTO records VALUES (NULL, 0, 'new', 'new')", &[]),
            Self::Update => ("UPDATE records SET owner_id = 1 WHERE id = 1", &[]),
            Self::ById => ("SELECT owner_id, code FROM records WHERE id = 1", &[]),
            Self::JoinedPage => (
                "SELECT owner_id, name FROM records CROSS JOIN owners ON owners.id = owner_id
                 ORDER BY records.id DESC LIMIT ?1",
                &[],
            ),
            Self::PerRowPage => (SELECT_PAGE, &[SELECT_OWNER_NAME]),
            Self::TwicePerRowPage => (SELECT_PAGE, &[SELECT_OWNER_NAME, SELECT_OWNER_TEAM]),
            Self::IndexedSearch => ("SELECT owner_id FROM records WHERE code = 'c1'", &[]),
            Self::UnindexedSearch => ("SELECT owner_id FROM records WHERE unindexed_code = 'c1'", &[]),
            Self::WildcardSearch => ("SELECT owner_id FROM records WHERE code LIKE '%c1'", &[]),
            Self::LowerCasedSearch => ("SELECT owner_id FROM records WHERE lower(code) = 'c1'", &[]),
        }
    }

    /// Returns the cached cost of this query on a table of `stored_rows` rows. Only page queries use `limit`.
    pub fn get_cost(self, stored_rows: u32, limit: u32) -> Result<QueryCost, EnvironmentError> {
        static COST_CACHE: MeasurementCache<(QueryKind, u32, u32), QueryCost> = MeasurementCache::new();
        COST_CACHE.get_or_measure((self, stored_rows, limit), || self.measure_cost(stored_rows, limit))
    }

    /// Measures what [`get_cost`](Self::get_cost) returns, bypassing the cache.
    pub fn measure_cost(self, stored_rows: u32, limit: u32) -> Result<QueryCost, EnvironmentError> {
        thread_local! {
            static DATABASE: RefCell<Option<Connection>> = const { RefCell::new(None) };
        }
        DATABASE
            .with_borrow_mut(|slot| {
                let database = slot.take().map_or_else(open_database, Ok)?;
                database.prepare_cached("DELETE FROM records WHERE id > ?1")?.execute([stored_rows])?;
                database.prepare_cached(INSERT_MISSING_ROWS)?.execute([stored_rows])?;
                let cost = self.execute_statements(&database, limit)?;
                // Deletes the row of an `Insert`, so that it cannot affect the next measurement.
                database.execute("DELETE FROM records WHERE code = 'new'", [])?;
                *slot = Some(database);
                Ok(cost)
            })
            .map_err(|cause| EnvironmentError::new(MeasurementError { query: self, stored_rows, cause }))
    }

    fn execute_statements(self, database: &Connection, limit: u32) -> rusqlite::Result<QueryCost> {
        let (main_statement, per_row_statements) = self.get_statements();
        let mut main_statement = database.prepare(main_statement)?;
        let limit = (main_statement.parameter_count() == 1).then_some(limit);
        let owner_ids = main_statement.query_map(rusqlite::params_from_iter(limit), |row| row.get(0))?;
        let owner_ids = owner_ids.collect::<rusqlite::Result<Vec<u32>>>()?;
        let vm_steps = main_statement.get_status(StatementStatus::VmStep).unsigned_abs();
        let mut cost = QueryCost { vm_steps, query_count: 1, row_count: owner_ids.len() as u32 };
        for per_row_statement in per_row_statements {
            let mut per_row_statement = database.prepare(per_row_statement)?;
            for owner_id in &owner_ids {
                per_row_statement.query_row([owner_id], |_| Ok(()))?;
                cost.query_count += 1;
            }
            cost.vm_steps += per_row_statement.get_status(StatementStatus::VmStep).unsigned_abs();
        }
        Ok(cost)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct QueryCost {
    pub vm_steps: u32,
    pub query_count: u32,
    /// The number of rows that the main statement returned.
    pub row_count: u32,
}

fn open_database() -> rusqlite::Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(SCHEMA)?;
    Ok(database)
}
