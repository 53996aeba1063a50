//! Generates the cases of the `triage` task.

mod case;
mod difficulty;
mod inventory;
mod runbook;
mod synthetic;
mod versions;

pub(crate) use case::generate_case;
pub(crate) use difficulty::MAX_STEPS;
pub(crate) use synthetic::SYNTHETIC_ID_PREFIX;
