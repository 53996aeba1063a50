//! Verifies the rules that every generated task must obey, by running it.

mod agents;
mod generator;
mod plan;
mod rollouts;
mod target;

pub use plan::{CheckPlan, CheckSection};
