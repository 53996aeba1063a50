//! Summary statistics of a run, and the comparison of two runs.

mod baselines;
mod compare;
mod groups;
mod run_report;
mod scenarios;
mod statistics;
mod summary;

pub use baselines::Baseline;
pub use compare::{Comparison, MetricDifference, PairedComparison};
pub use groups::{Groups, list_groups};
pub use run_report::{RunReport, select_current_records};
pub use scenarios::ScenarioKey;
pub use statistics::Interval;
pub use summary::{MeasureSummary, PartialResult, Summary};
pub(crate) use summary::{compute_mean_score, compute_success_rate};
