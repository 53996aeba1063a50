//! Counts an agent's claims and converts the counts to credit.

use crate::bit_set::IndexBitSet;

/// Returns `count / total`, or 0.0 if `total` is 0.
pub(crate) fn compute_fraction(count: usize, total: usize) -> f64 {
    if total == 0 { 0.0 } else { count as f64 / total as f64 }
}

/// The numbers of correct claims, incorrect claims and required items.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ClaimCounts {
    pub correct: usize,
    pub incorrect: usize,
    pub required: usize,
}

impl ClaimCounts {
    pub fn from_sets(claimed: IndexBitSet, required: IndexBitSet) -> Self {
        Self {
            correct: (claimed & required).len(),
            incorrect: (claimed - required).len(),
            required: required.len(),
        }
    }

    /// Returns the Jaccard index of the claimed and the required items.
    pub fn jaccard_index(self) -> f64 {
        compute_fraction(self.correct, self.required + self.incorrect)
    }

    /// Returns the Jaccard index, rescaled so that claiming all `choice_count` items gives 0. Returns `None` if
    /// nothing was required or claimed, in which case the component is not scored.
    pub(super) fn compute_credit(self, choice_count: usize) -> Option<f64> {
        (self.required + self.incorrect > 0).then(|| {
            rescale_above_baseline(self.jaccard_index(), compute_fraction(self.required, choice_count))
        })
    }
}

/// Rescales `score` so that `baseline` maps to 0 and 1 maps to 1. A `baseline` of 1 leaves it unchanged.
pub(super) fn rescale_above_baseline(score: f64, baseline: f64) -> f64 {
    if baseline < 1.0 { ((score - baseline) / (1.0 - baseline)).max(0.0) } else { score }
}
