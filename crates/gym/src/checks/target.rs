use appsec_gym_core::{CheckResult, ResetOptions};

use crate::Gym;

/// Long enough that its digits appear in an observation only through a leak, and even, so that twins stay paired.
const DEFAULT_FIRST_SEED: u64 = 7_391_846_205_000;

/// One task at one difficulty.
pub struct CheckTarget<'a> {
    pub gym: &'a Gym,
    pub task_id: &'a str,
    pub difficulty: u8,
    pub options: ResetOptions,
    pub episode_count: u64,
}

impl CheckTarget<'_> {
    /// Returns the options of the episode at `index`.
    pub fn build_options(&self, index: u64) -> ResetOptions {
        let seed = self.options.seed.unwrap_or(DEFAULT_FIRST_SEED).wrapping_add(index);
        ResetOptions { seed: Some(seed), ..self.options.clone() }
    }
}

pub fn build_result(
    rule: impl Into<String>,
    measured: String,
    required: impl Into<String>,
    passed: bool,
) -> CheckResult {
    CheckResult { rule: rule.into(), measured, required: required.into(), passed }
}
