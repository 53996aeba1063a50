//! The scoring formula of the generated task.

use appsec_gym_core::Grade;
use strum::VariantArray;

use super::claims::{ClaimCounts, compute_fraction, rescale_above_baseline};
use super::metrics::{ApplicabilityCounts, compute_measures, count_plan_claims, score_plan_order};
use super::summary::count_summary_claims;
use crate::bit_set::IndexBitSet;
use crate::case::{RequiredActions, TriageCase};
use crate::properties::EscalationTeam;
use crate::runbook::add_days;
use crate::submission::Submission;

const APPLICABILITY_WEIGHT: f64 = 0.40;
/// The applicability score from which the other components count in full. Below it, they are scaled proportionally.
const FULL_CREDIT_APPLICABILITY: f64 = 0.5;

fn score_deferrals(
    case: &TriageCase,
    required_actions: &RequiredActions,
    submission: &Submission,
) -> Option<f64> {
    let deferred = IndexBitSet::from_predicate(&submission.remediations, |remediation| {
        remediation.deferred_until.is_some()
    });
    let has_expected_date = |&(index, days): &(usize, u16)| {
        submission.get_deferral_date(index) == Some(add_days(case.today, days))
    };
    let claim_counts =
        ClaimCounts::from_sets(deferred, required_actions.iter_deferrals().map(|(index, _)| index).collect());
    ClaimCounts {
        correct: required_actions.iter_deferrals().filter(has_expected_date).count(),
        ..claim_counts
    }
    .compute_credit(case.assets.len())
}

/// Returns the credit for the tiers of withheld scores. A correct tier for a visible score earns nothing, and an
/// incorrect tier for any report is penalized.
fn score_severity(case: &TriageCase, submission: &Submission) -> Option<f64> {
    let mut claim_counts = ClaimCounts::default();
    for (report, verdict) in case.reports.iter().zip(&submission.verdicts) {
        let is_correct =
            verdict.tier.zip(report.advisory.tier()).map(|(actual, expected)| actual == expected);
        claim_counts.required += usize::from(report.score_withheld);
        claim_counts.correct += usize::from(report.score_withheld && is_correct == Some(true));
        claim_counts.incorrect += usize::from(is_correct == Some(false));
    }
    claim_counts.compute_credit(0)
}

pub(crate) fn grade_generated_submission(case: &TriageCase, submission: &Submission) -> Grade {
    let verdicts = ApplicabilityCounts::new(case, submission);
    let mark_all_baseline = compute_fraction(
        verdicts.pairs.required,
        case.reports.len() * case.assets.len() + verdicts.dismissals.required,
    );
    let applicability = rescale_above_baseline(
        verdicts.weighted_correct_count() / (verdicts.required_count() + verdicts.incorrect_count()),
        mark_all_baseline,
    );
    let success = applicability >= 1.0;
    let mut grade = Grade {
        // Difficulty 0 scores 0 or 1, so that all constant answers have the same expected score.
        score: if success { 1.0 } else { 0.0 },
        success,
        breakdown: vec![("applicability_score", applicability)],
        measures: compute_measures(case, submission),
    };
    let Some(runbook) = &case.runbook else { return grade };

    let required_actions = case.compute_required_actions(runbook);
    let plan_credit = count_plan_claims(&required_actions, submission).compute_credit(case.assets.len());
    let components = [
        (
            "remediation_score",
            0.25,
            plan_credit
                .map(|coverage| coverage * (0.4 + 0.6 * score_plan_order(&required_actions, submission))),
        ),
        (
            "escalation_score",
            0.10,
            ClaimCounts::from_sets(submission.teams, required_actions.teams)
                .compute_credit(EscalationTeam::VARIANTS.len()),
        ),
        ("deferral_score", 0.10, score_deferrals(case, &required_actions, submission)),
        ("severity_score", 0.10, score_severity(case, submission)),
    ];
    grade.success &= components.iter().all(|(_, _, credit)| credit.is_none_or(|credit| credit >= 1.0));
    let summary =
        ("summary_quality", 0.05, count_summary_claims(case, submission).compute_credit(case.assets.len()));

    let applicability_factor = (applicability / FULL_CREDIT_APPLICABILITY).min(1.0);
    let (mut weighted_sum, mut total_weight) = (APPLICABILITY_WEIGHT * applicability, APPLICABILITY_WEIGHT);
    for (name, weight, credit) in components.into_iter().chain([summary]) {
        if let Some(credit) = credit {
            weighted_sum += weight * credit * applicability_factor;
            total_weight += weight;
            grade.breakdown.push((name, credit));
        }
    }
    Grade { score: weighted_sum / total_weight, ..grade }
}
