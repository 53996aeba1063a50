//! ArmorFlo's three fixed tasks.

mod grading;
mod state;
mod tasks;

pub(crate) use grading::{explain_classic_summary, grade_classic_submission};
pub(crate) use state::ClassicState;
pub(crate) use tasks::{CLASSIC_TASKS, ClassicTask};
