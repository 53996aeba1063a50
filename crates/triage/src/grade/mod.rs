//! Grades submissions and explains the grades.

mod claims;
mod explain;
mod generated;
mod metrics;
mod summary;

pub(crate) use claims::{ClaimCounts, compute_fraction};
pub(crate) use explain::explain_submission;
pub(crate) use generated::grade_generated_submission;
pub(crate) use metrics::{ApplicabilityCounts, compute_measures, count_plan_claims, score_plan_order};
pub(crate) use summary::discard_copied_observation;
