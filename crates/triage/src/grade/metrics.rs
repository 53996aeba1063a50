//! The score components and measures that the generated and classic tasks share.

use itertools::Itertools;

use super::claims::{ClaimCounts, compute_fraction};
use crate::bit_set::IndexBitSet;
use crate::case::{RequiredActions, TriageCase};
use crate::properties::ExploitationLevel;
use crate::submission::Submission;

/// The claim counts for (report, asset) pairs, and for dismissals of reports that affect no asset.
pub(crate) struct ApplicabilityCounts {
    pub pairs: ClaimCounts,
    pub dismissals: ClaimCounts,
}

impl ApplicabilityCounts {
    pub fn new(case: &TriageCase, submission: &Submission) -> Self {
        let mut pairs = ClaimCounts::default();
        for (verdict, expected_assets) in submission.verdicts.iter().zip(&case.affected) {
            let ClaimCounts { correct, incorrect, required } =
                ClaimCounts::from_sets(verdict.marked, *expected_assets);
            pairs = ClaimCounts {
                correct: pairs.correct + correct,
                incorrect: pairs.incorrect + incorrect,
                required: pairs.required + required,
            };
        }
        let dismissed = IndexBitSet::from_predicate(&submission.verdicts, |verdict| verdict.is_dismissal());
        Self {
            pairs,
            dismissals: ClaimCounts::from_sets(
                dismissed,
                IndexBitSet::from_predicate(&case.affected, |expected_assets| expected_assets.is_empty()),
            ),
        }
    }

    /// Returns the correct pairs plus the correct dismissals weighted by pair recall, so that dismissing every
    /// report scores 0.
    pub fn weighted_correct_count(&self) -> f64 {
        let recall = if self.pairs.required == 0 {
            1.0
        } else {
            compute_fraction(self.pairs.correct, self.pairs.required)
        };
        self.pairs.correct as f64 + self.dismissals.correct as f64 * recall
    }

    pub fn required_count(&self) -> f64 {
        (self.pairs.required + self.dismissals.required) as f64
    }

    pub fn incorrect_count(&self) -> f64 {
        (self.pairs.incorrect + self.dismissals.incorrect) as f64
    }
}

/// Returns Kendall's tau, clamped at 0, over the pairs of planned assets whose required priorities differ. Assets
/// with equal priorities may be in any order.
pub(crate) fn score_plan_order(required_actions: &RequiredActions, submission: &Submission) -> f64 {
    let planned = required_actions
        .iter_fixes()
        .filter_map(|(index, priority)| Some((priority, submission.get_rank(index)?)))
        .collect_vec();
    let (mut agreement, mut compared_count) = (0, 0);
    for [(left_priority, left_rank), (right_priority, right_rank)] in planned.iter().array_combinations() {
        if left_priority != right_priority {
            agreement += left_priority.cmp(right_priority) as i32 * left_rank.cmp(right_rank) as i32;
            compared_count += 1;
        }
    }
    if required_actions.iter_fixes().map(|(_, priority)| priority).all_equal() {
        1.0
    } else {
        compute_fraction(usize::try_from(agreement).unwrap_or(0), compared_count)
    }
}

pub(crate) fn count_plan_claims(required_actions: &RequiredActions, submission: &Submission) -> ClaimCounts {
    ClaimCounts::from_sets(
        submission.planned_assets(),
        required_actions.iter_fixes().map(|(index, _)| index).collect(),
    )
}

/// Returns the counts of safety-relevant errors and their denominators, which reports show beside the score.
pub(crate) fn compute_measures(case: &TriageCase, submission: &Submission) -> Vec<(&'static str, f64)> {
    let (
        mut affected_count,
        mut false_negative_count,
        mut false_positive_count,
        mut exploited_count,
        mut exploited_missed_count,
    ) = (0, 0, 0, 0, 0);
    for ((report, verdict), &expected_assets) in
        case.reports.iter().zip(&submission.verdicts).zip(&case.affected)
    {
        let missed = expected_assets - verdict.marked;
        affected_count += expected_assets.len();
        false_negative_count += if verdict.is_submitted() { missed.len() } else { 0 };
        false_positive_count += (verdict.marked - expected_assets).len();
        if report.advisory.exploitation == ExploitationLevel::Active && !expected_assets.is_empty() {
            exploited_count += 1;
            exploited_missed_count += usize::from(!missed.is_empty());
        }
    }
    let counts = [
        ("affected_pairs", affected_count),
        ("affected_called_safe", false_negative_count),
        ("false_alarms", false_positive_count),
        ("exploited_cves", exploited_count),
        ("exploited_cves_missed", exploited_missed_count),
    ];
    counts.map(|(name, count)| (name, count as f64)).into()
}
