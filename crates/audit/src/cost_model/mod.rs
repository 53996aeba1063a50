//! Executes regex matches and SQL queries, and counts their work. Latency is computed from these counts, so an
//! episode never depends on a clock.

mod cache;
pub mod database;
mod latency;
pub mod matcher;

pub use latency::{UnitCosts, WorkCounts, sample_latency_ms};
