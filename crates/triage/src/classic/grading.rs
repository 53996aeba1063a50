//! The scoring formula of the classic tasks.

use appsec_gym_core::{Explanation, Grade, StepContext};
use itertools::Itertools;

use super::state::ClassicState;
use super::tasks::{ClassicTask, KeywordPrecondition};
use crate::case::{TriageCase, VulnerabilityReport};
use crate::grade::{
    ApplicabilityCounts, ClaimCounts, compute_fraction, compute_measures, count_plan_claims,
    discard_copied_observation, score_plan_order,
};
use crate::submission::{ReportVerdict, Submission};

/// Grades `submission` with the weights of `state.task`, then applies the efficiency bonus and the penalties.
pub(crate) fn grade_classic_submission(
    state: &ClassicState,
    case: &TriageCase,
    submission: &Submission,
    context: StepContext<'_>,
) -> Grade {
    let (task, weights) = (state.task, state.task.weights);
    let required_actions =
        case.runbook.as_ref().map(|runbook| case.compute_required_actions(runbook)).unwrap_or_default();
    let compute_mean = |score_report: fn(&VulnerabilityReport, &ReportVerdict) -> Option<f64>| {
        let credits = case
            .reports
            .iter()
            .zip(&submission.verdicts)
            .filter_map(|(report, verdict)| score_report(report, verdict));
        credits.sum::<f64>() / case.reports.len() as f64
    };
    let verdicts = ApplicabilityCounts::new(case, submission);
    let f1 = 2.0 * verdicts.weighted_correct_count()
        / (verdicts.weighted_correct_count() + verdicts.required_count() + verdicts.incorrect_count());
    let remediation = count_plan_claims(&required_actions, submission).jaccard_index()
        * (0.6 + 0.4 * score_plan_order(&required_actions, submission));
    let keyword_count = task.keywords.len() - find_missing_keywords(task, case, submission).len();
    let components = [
        ("severity_score", weights.severity, compute_mean(score_tier)),
        ("cvss_score_accuracy", weights.cvss, compute_mean(score_estimate)),
        ("applicability_score", weights.applicability, f1),
        ("remediation_score", weights.remediation, remediation),
        (
            "escalation_score",
            weights.escalation,
            ClaimCounts::from_sets(submission.teams, required_actions.teams).jaccard_index(),
        ),
        ("summary_quality", weights.summary, compute_fraction(keyword_count, task.keywords.len())),
    ];
    let weighted_sum: f64 = components.iter().map(|(_, weight, credit)| weight * credit).sum();

    let remaining_steps = context.max_steps.saturating_sub(context.step) as usize;
    let step_efficiency = if context.step <= task.par_steps {
        1.0
    } else {
        compute_fraction(remaining_steps, context.max_steps.saturating_sub(task.par_steps) as usize)
    };
    let efficiency = weights.efficiency * step_efficiency * weighted_sum / (1.0 - weights.efficiency);
    let loop_penalty = (0.03 * f64::from(state.repeated_query_count)).min(0.15);
    let cleared_counts = submission
        .verdicts
        .iter()
        .zip(&case.affected)
        .map(|(verdict, expected_assets)| (verdict.cleared & *expected_assets).len());
    let false_negative_penalty = (0.05 * cleared_counts.sum::<usize>() as f64).min(0.20);

    let adjustments = [
        ("efficiency_bonus", efficiency),
        ("loop_penalty", loop_penalty),
        // The key is ArmorFlo's name for this penalty.
        ("false_positive_penalty", false_negative_penalty),
    ];
    Grade {
        score: (weighted_sum + efficiency - loop_penalty - false_negative_penalty).clamp(0.0, 1.0),
        success: components
            .iter()
            .all(|&(name, weight, credit)| weight == 0.0 || credit >= 1.0 || name == "summary_quality"),
        breakdown: components
            .into_iter()
            .map(|(name, _, credit)| (name, credit))
            .chain(adjustments)
            .collect(),
        measures: compute_measures(case, submission),
    }
}

/// Returns the keywords of `task` that the summary lacks or whose precondition is not satisfied.
fn find_missing_keywords(
    task: &ClassicTask,
    case: &TriageCase,
    submission: &Submission,
) -> Vec<&'static str> {
    let summary = discard_copied_observation(case, &submission.summary).to_lowercase();
    let true_positives = submission.find_true_positives(case);
    let get_verdict = |index: Option<usize>| submission.verdicts.get(index?);
    let is_satisfied = |precondition| match precondition {
        KeywordPrecondition::AnyFinding => !true_positives.is_empty(),
        KeywordPrecondition::Found(number) => {
            case.find_asset_index(number).is_some_and(|asset| true_positives.contains(asset))
        }
        KeywordPrecondition::Dismissed(id) => {
            !true_positives.is_empty()
                && get_verdict(case.find_report_index(id)).is_some_and(ReportVerdict::is_dismissal)
        }
        KeywordPrecondition::NoFalsePositive => {
            !true_positives.is_empty() && ApplicabilityCounts::new(case, submission).pairs.incorrect == 0
        }
        KeywordPrecondition::Classified => case
            .reports
            .iter()
            .zip(&submission.verdicts)
            .all(|(report, verdict)| score_tier(report, verdict) == Some(1.0)),
    };
    let missing = task
        .keywords
        .iter()
        .filter(|(keyword, precondition)| !(summary.contains(keyword) && is_satisfied(*precondition)));
    missing.map(|(keyword, _)| *keyword).collect()
}

pub(crate) fn explain_classic_summary(
    task: &ClassicTask,
    case: &TriageCase,
    submission: &Submission,
) -> Explanation {
    let missing = find_missing_keywords(task, case, submission);
    Explanation {
        subject: "summary".to_owned(),
        expected: task.keywords.iter().map(|(keyword, _)| keyword).join(", "),
        actual: if missing.is_empty() {
            "all of them".to_owned()
        } else {
            format!("lacks {}", missing.join(", "))
        },
        rule: "a keyword counts if the decision that it reports was made".to_owned(),
        passed: missing.is_empty(),
    }
}

/// Returns 1.0 for the correct tier, 0.5 for an adjacent tier and 0.0 otherwise, or `None` if either tier is absent.
fn score_tier(report: &VulnerabilityReport, verdict: &ReportVerdict) -> Option<f64> {
    let distance = (verdict.tier? as u8).abs_diff(report.advisory.tier()? as u8);
    Some((1.0 - 0.5 * f64::from(distance)).max(0.0))
}

/// Returns 1.0 for a CVSS estimate within 0.5 of the score, falling linearly to 0.0 at a distance of 3.
fn score_estimate(report: &VulnerabilityReport, verdict: &ReportVerdict) -> Option<f64> {
    let distance = (verdict.score_estimate? - report.advisory.rating.as_ref()?.score.value()).abs();
    Some((1.0 - (distance - 0.5) / 2.5).clamp(0.0, 1.0))
}
