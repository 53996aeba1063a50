use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A grader's result for an episode.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Grade {
    /// In [0, 1]. Any other value is an environment error.
    pub score: f64,
    pub success: bool,
    /// The components of the score, which the last observation shows as `score_breakdown`.
    pub breakdown: Vec<(&'static str, f64)>,
    /// Counts and rates, which evaluation reports aggregate as mean, median and total.
    pub measures: Vec<(&'static str, f64)>,
}

/// The result of one graded item. It is available only after the episode ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub subject: String,
    pub expected: String,
    pub actual: String,
    /// The rule, visible to the agent, from which `expected` follows.
    pub rule: String,
    pub passed: bool,
}

/// Rounds `value` to six decimal digits, the precision of all scores and rewards.
pub(crate) fn round_score(value: f64) -> f64 {
    // Adding zero normalizes a negative zero.
    (value * 1e6).round() / 1e6 + 0.0
}
