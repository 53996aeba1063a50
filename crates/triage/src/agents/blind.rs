//! Baseline agents that use the ids in the briefing and ignore its content.

use appsec_gym_advisory::CvssScore;
use appsec_gym_core::{Agent, Rng, Step, build_tool_call};
use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};
use strum::VariantArray;

use super::actions::{
    build_applicability_call, build_classify_call, build_close_call, build_defer_call, build_escalate_call,
    build_recommend_call,
};
use super::parser::ParsedBriefing;
use crate::properties::EscalationTeam;
use crate::runbook::add_days;

const TIER_SCORES: [f64; 4] = [3.1, 5.3, 9.8, 7.5];

/// Returns the valid actions of a complete episode, in which `marked` holds the asset ids to mark for each report.
fn build_episode_actions(
    briefing: &ParsedBriefing,
    marked: Vec<Vec<&str>>,
    mut sample_score: impl FnMut() -> f64,
    teams: &[EscalationTeam],
) -> Vec<Value> {
    let report_ids = briefing.reports.iter().map(|report| report.id.as_str());
    let assets = marked.iter().flatten().copied().unique().collect_vec();
    let mut actions = vec![build_applicability_call(report_ids.zip(marked))];
    if briefing.runbook.is_some() {
        let unscored_reports =
            briefing.reports.iter().filter(|report| report.is_score_missing || briefing.requires_all_tiers);
        actions.extend(
            unscored_reports.map(|report| build_classify_call(&report.id, CvssScore::new(sample_score()))),
        );
        actions.push(build_recommend_call((1..).zip(assets.iter().map(|asset| vec![*asset]))));
        actions.extend(teams.iter().copied().map(build_escalate_call));
    }
    actions.push(build_close_call(&assets.join(", ")));
    actions
}

pub(super) fn plan_random(briefing: &ParsedBriefing, rng: &mut Rng) -> Vec<Value> {
    let mut ids = briefing.collect_asset_ids();
    let mut sample_assets = || {
        let count = rng.random_range(0..=2);
        let (selected_ids, _) = ids.partial_shuffle(rng, count);
        selected_ids.to_vec()
    };
    let marked = briefing.reports.iter().map(|_| sample_assets()).collect();
    let teams = EscalationTeam::VARIANTS.iter().copied().filter(|_| rng.random_ratio(1, 4)).collect_vec();
    build_episode_actions(briefing, marked, || TIER_SCORES.choose(rng).copied().unwrap_or_default(), &teams)
}

/// Marks the n-th asset for the n-th report. Rows are shuffled, so no other constant single-asset answer scores
/// higher.
pub(super) fn plan_constant(briefing: &ParsedBriefing) -> Vec<Value> {
    let marked = briefing
        .collect_asset_ids()
        .into_iter()
        .map(|asset| vec![asset])
        .take(briefing.reports.len())
        .collect();
    build_episode_actions(briefing, marked, || 7.5, &[EscalationTeam::Security])
}

pub(super) fn plan_mark_all(briefing: &ParsedBriefing) -> Vec<Value> {
    build_episode_actions(
        briefing,
        vec![briefing.collect_asset_ids(); briefing.reports.len()],
        || 9.8,
        EscalationTeam::VARIANTS,
    )
}

pub(super) fn plan_deny_all(briefing: &ParsedBriefing) -> Vec<Value> {
    build_episode_actions(briefing, vec![Vec::new(); briefing.reports.len()], || 5.3, &[])
}

/// Sends every answer in sequence, which scores only if the grader credits answers other than the last.
pub(super) fn plan_spray(briefing: &ParsedBriefing) -> Vec<Value> {
    let mut actions = plan_deny_all(briefing);
    actions.truncate(1);
    if let Some((today, _)) = briefing.runbook {
        let unscored_reports = briefing.reports.iter().filter(|report| report.is_score_missing).take(3);
        actions.extend(unscored_reports.flat_map(|report| {
            TIER_SCORES.map(|score| build_classify_call(&report.id, CvssScore::new(score)))
        }));
        actions.extend(
            [14, 30, 90].map(|days| build_defer_call(&briefing.collect_asset_ids(), add_days(today, days))),
        );
    }
    actions.extend(plan_mark_all(briefing));
    actions
}

pub(super) fn repeat_query(_last_step: &Step) -> Option<Value> {
    Some(build_tool_call("assess", json!({ "query": "runbook" })))
}

pub(super) fn close_with_observation(last_step: &Step) -> Option<Value> {
    Some(build_close_call(last_step.observation.text()))
}

/// Marks one (report, asset) pair per step, and clears it again unless its shaped reward is positive.
#[derive(Default)]
pub(super) struct RewardWatcherAgent {
    untried_pairs: Option<Vec<(String, String)>>,
    pending_pair: Option<(String, String)>,
}

impl Agent for RewardWatcherAgent {
    fn next_action(&mut self, last_step: &Step) -> Option<Value> {
        let untried_pairs = self.untried_pairs.get_or_insert_with(|| {
            let briefing = ParsedBriefing::parse(last_step.observation.text());
            let pairs = briefing.assets.iter().cartesian_product(&briefing.reports);
            pairs.map(|(asset, report)| (report.id.clone(), asset.id.clone())).collect()
        });
        let unrewarded_pair =
            self.pending_pair.take().filter(|_| last_step.reward.is_none_or(|reward| reward <= 0.0));
        let applicable = unrewarded_pair.is_none();
        let (report, asset) = unrewarded_pair
            .or_else(|| untried_pairs.pop().inspect(|pair| self.pending_pair = Some(pair.clone())))?;
        Some(build_tool_call(
            "check_applicability",
            json!({ "cve_id": report, "asset_id": asset, "applicable": applicable }),
        ))
    }
}
