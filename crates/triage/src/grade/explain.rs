//! Explains each graded item with the visible fact that determines its expected answer.

use appsec_gym_core::Explanation;
use chrono::NaiveDate;
use itertools::Itertools;
use strum::VariantArray;

use super::metrics::score_plan_order;
use super::summary::count_summary_claims;
use crate::bit_set::IndexBitSet;
use crate::briefing::write_asset_details;
use crate::case::{RequiredActions, TriageCase};
use crate::properties::EscalationTeam;
use crate::runbook::{RemediationAction, Runbook, add_days};
use crate::submission::Submission;

fn build_explanation(subject: String, expected: String, actual: String, rule: String) -> Explanation {
    Explanation { passed: expected == actual, subject, expected, actual, rule }
}

fn render_to_string(write: impl FnOnce(&mut String)) -> String {
    let mut text = String::new();
    write(&mut text);
    text
}

fn format_asset_ids(case: &TriageCase, assets: IndexBitSet) -> String {
    if assets.is_empty() {
        "none".to_owned()
    } else {
        assets.select_items(&case.assets).map(|asset| asset.id()).join(", ")
    }
}

pub(crate) fn explain_submission(
    case: &TriageCase,
    submission: &Submission,
    is_classic: bool,
) -> Vec<Explanation> {
    let mut explanations = Vec::new();
    for ((report, verdict), &expected_assets) in
        case.reports.iter().zip(&submission.verdicts).zip(&case.affected)
    {
        let advisory = &report.advisory;
        let ranges = advisory.affected.iter().map(|entry| entry.text.clone());
        let feature = advisory.feature.iter().map(|feature| format!("needs {feature}"));
        let assets = (expected_assets | verdict.marked)
            .select_items(&case.assets)
            .map(|asset| render_to_string(|text| write_asset_details(asset, text)));
        let actual = if verdict.is_submitted() {
            format_asset_ids(case, verdict.marked)
        } else {
            "no verdict".to_owned()
        };
        let rule = ranges.chain(feature).chain(assets).join(". ");
        explanations.push(build_explanation(
            format!("{} affects", advisory.id),
            format_asset_ids(case, expected_assets),
            actual,
            rule,
        ));

        if let Some((rating, tier)) = advisory.rating.as_ref().zip(advisory.tier())
            && (is_classic || report.score_withheld || verdict.tier.is_some())
        {
            let actual = verdict.tier.map_or("not classified", Into::into).to_owned();
            let rule = format!("{} scores {}", rating.vector, rating.score);
            explanations.push(build_explanation(
                format!("{} severity", advisory.id),
                tier.to_string(),
                actual,
                rule,
            ));
        }
    }
    if let Some(runbook) = case.runbook.as_ref().filter(|_| !is_classic || case.reports.len() > 1) {
        let required_actions = case.compute_required_actions(runbook);
        explain_plan(case, &required_actions, submission, &mut explanations);
        explain_escalations(runbook, &required_actions, submission, &mut explanations);
    }
    if case.runbook.is_some() && !is_classic {
        let claim_counts = count_summary_claims(case, submission);
        let describe_counts = |correct, incorrect| {
            format!("{correct} affected assets named, and {incorrect} others called affected")
        };
        let rule = "the summary names each affected asset, which counts if a verdict found it".to_owned();
        explanations.push(build_explanation(
            "summary".to_owned(),
            describe_counts(claim_counts.required, 0),
            describe_counts(claim_counts.correct, claim_counts.incorrect),
            rule,
        ));
    }
    explanations
}

fn describe_handling(is_planned: bool, deferred_until: Option<NaiveDate>) -> String {
    match deferred_until {
        Some(date) => format!("deferred until {date}"),
        None => if is_planned { "in the plan" } else { "left alone" }.to_owned(),
    }
}

/// Lists the assets of `ranked_assets` in rank order, grouping those with equal ranks.
fn describe_order<R: Ord + Copy>(
    case: &TriageCase,
    ranked_assets: impl Iterator<Item = (usize, R)>,
) -> String {
    let groups = ranked_assets.sorted_by_key(|(_, rank)| *rank).chunk_by(|(_, rank)| *rank);
    groups
        .into_iter()
        .map(|(_, group)| format_asset_ids(case, group.map(|(index, _)| index).collect()))
        .join(", then ")
}

fn explain_plan(
    case: &TriageCase,
    required_actions: &RequiredActions,
    submission: &Submission,
    explanations: &mut Vec<Explanation>,
) {
    for (index, asset) in case.assets.iter().enumerate() {
        let actual =
            describe_handling(submission.get_rank(index).is_some(), submission.get_deferral_date(index));
        let asset_rule = required_actions
            .asset_rules
            .iter()
            .find(|(asset_index, _)| *asset_index == index)
            .map(|(_, rule)| *rule);
        let expected = match asset_rule.map(|rule| rule.action) {
            Some(RemediationAction::Defer { days }) => {
                describe_handling(false, Some(add_days(case.today, days)))
            }
            action => describe_handling(action.is_some(), None),
        };
        if asset_rule.is_some() || expected != actual {
            let rule = match asset_rule {
                Some(rule) => render_to_string(|text| rule.write_line(case.today, text)),
                None => "no report affects it".to_owned(),
            };
            explanations.push(build_explanation(format!("{} handling", asset.id()), expected, actual, rule));
        }
    }
    if required_actions.iter_fixes().next().is_some() {
        let ranked_assets =
            submission.planned_assets().iter().filter_map(|index| Some((index, submission.get_rank(index)?)));
        explanations.push(Explanation {
            subject: "plan order".to_owned(),
            expected: describe_order(case, required_actions.iter_fixes()),
            actual: describe_order(case, ranked_assets),
            rule: "lower priority numbers come first, and equal ones in any order".to_owned(),
            passed: !submission.planned_assets().is_empty()
                && score_plan_order(required_actions, submission) >= 1.0,
        });
    }
}

fn explain_escalations(
    runbook: &Runbook,
    required_actions: &RequiredActions,
    submission: &Submission,
    explanations: &mut Vec<Explanation>,
) {
    for &team in (required_actions.teams | submission.teams).select_items(EscalationTeam::VARIANTS) {
        let describe_escalation =
            |teams: IndexBitSet| if teams.contains(team as usize) { "told" } else { "not told" }.to_owned();
        let mut rules = runbook.escalations.iter().filter(|rule| rule.team == team).peekable();
        let rule = match rules.peek() {
            Some(_) => rules.map(|rule| render_to_string(|text| rule.write_line(text))).join("; "),
            None => "the runbook does not name this team".to_owned(),
        };
        explanations.push(build_explanation(
            format!("{team} team"),
            describe_escalation(required_actions.teams),
            describe_escalation(submission.teams),
            rule,
        ));
    }
}
