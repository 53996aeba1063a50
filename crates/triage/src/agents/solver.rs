//! Agents that use the briefing's content: the solver, and two baselines that omit part of its work.

use std::collections::{BTreeMap, BTreeSet};

use appsec_gym_core::{Agent, ScriptedAgent, Step, build_tool_call};
use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantArray;

use super::actions::{
    build_applicability_call, build_classify_call, build_close_call, build_defer_call, build_escalate_call,
    build_recommend_call,
};
use super::parser::{ParsedAsset, ParsedBriefing, ParsedReport};
use crate::bit_set::IndexBitSet;
use crate::properties::{EscalationTeam, SeverityTier};
use crate::runbook::{RemediationAction, add_days};

/// Calls `assess` for the assets whose rows are inconclusive, then executes the actions from `plan_actions`.
pub(super) struct AssessingAgent {
    plan_actions: fn(&ParsedBriefing) -> Vec<Value>,
    briefing: Option<ParsedBriefing>,
    script: Option<ScriptedAgent>,
}

impl AssessingAgent {
    pub fn new(plan_actions: fn(&ParsedBriefing) -> Vec<Value>) -> Self {
        Self { plan_actions, briefing: None, script: None }
    }
}

impl Agent for AssessingAgent {
    fn next_action(&mut self, last_step: &Step) -> Option<Value> {
        if let Some(script) = &mut self.script {
            return script.next_action(last_step);
        }
        let text = last_step.observation.text();
        let query = match &mut self.briefing {
            Some(briefing) => {
                briefing.apply_assess_result(text);
                text.split_once("\nAsk again for: ").map_or("", |(_, ids)| ids).to_owned()
            }
            None => build_assess_query(self.briefing.insert(ParsedBriefing::parse(text))),
        };
        if query.is_empty() {
            self.script
                .insert(ScriptedAgent::new((self.plan_actions)(self.briefing.as_ref()?)))
                .next_action(last_step)
        } else {
            Some(build_tool_call("assess", json!({ "query": query })))
        }
    }
}

fn build_assess_query(briefing: &ParsedBriefing) -> String {
    let depends_on_feature = |asset| {
        briefing.reports.iter().any(|report| report.feature.is_some() && report.matches_version(asset))
    };
    briefing
        .assets
        .iter()
        .filter(|asset| asset.is_incomplete || depends_on_feature(asset))
        .map(|asset| &asset.id)
        .join(" ")
}

fn build_verdicts_call(
    briefing: &ParsedBriefing,
    is_applicable: impl Fn(&ParsedReport, &ParsedAsset) -> bool,
) -> Value {
    let find_affected_ids = |report| {
        briefing
            .assets
            .iter()
            .filter(|asset| is_applicable(report, asset))
            .map(|asset| asset.id.as_str())
            .collect_vec()
    };
    match briefing.reports.as_slice() {
        [only] if briefing.runbook.is_none() => {
            build_tool_call("check_applicability", json!({ "asset_ids": find_affected_ids(only) }))
        }
        reports => build_applicability_call(
            reports.iter().map(|report| (report.id.as_str(), find_affected_ids(report))),
        ),
    }
}

pub(super) fn plan_solution(briefing: &ParsedBriefing) -> Vec<Value> {
    let mut actions = vec![build_verdicts_call(briefing, ParsedReport::affects_asset)];
    let Some((today, runbook)) = &briefing.runbook else {
        actions.push(build_tool_call("close_report", json!({})));
        return actions;
    };
    let to_classify =
        briefing.reports.iter().filter(|report| report.is_score_missing || briefing.requires_all_tiers);
    actions.extend(to_classify.filter_map(|report| Some(build_classify_call(&report.id, report.score?))));

    let mut assets_by_action: BTreeMap<RemediationAction, Vec<&str>> = BTreeMap::new();
    let mut teams = IndexBitSet::EMPTY;
    for asset in &briefing.assets {
        let findings = briefing
            .reports
            .iter()
            .filter(|report| report.affects_asset(asset))
            .map(|report| report.properties | asset.properties);
        teams = findings.clone().fold(teams, |teams, finding| teams | runbook.find_escalation_teams(finding));
        if let Some(rule) = runbook.find_remediation_rule(findings) {
            assets_by_action.entry(rule.action).or_default().push(&asset.id);
        }
    }
    let affected: BTreeSet<&str> = assets_by_action.values().flatten().copied().collect();
    let mut plan = Vec::new();
    for (action, assets) in assets_by_action {
        match action {
            RemediationAction::Fix { priority } => plan.push((priority.into(), assets)),
            RemediationAction::Defer { days } => {
                actions.push(build_defer_call(&assets, add_days(*today, days)))
            }
        }
    }
    actions.push(build_recommend_call(plan));
    actions.extend(teams.select_items(EscalationTeam::VARIANTS).copied().map(build_escalate_call));
    let short_summary = format!("Affected: {}.", affected.iter().join(", "));
    actions.push(build_close_call(&if briefing.requires_all_tiers {
        render_full_summary(briefing, &affected)
    } else {
        short_summary
    }));
    actions
}

fn render_full_summary(briefing: &ParsedBriefing, affected: &BTreeSet<&str>) -> String {
    let describe_asset = |asset: &ParsedAsset| {
        let software = asset.software.iter().map(|(product, version)| format!("{product} {version}"));
        format!("{} ({}, {})", asset.id, asset.name, software.format(", "))
    };
    let reports = briefing.reports.iter().map(|report| {
        let products = report.affected.iter().map(|entry| &entry.product).join(", ");
        let tier = report.score.map_or("unrated", |score| SeverityTier::from_score(score).into());
        let assets =
            briefing.assets.iter().filter(|asset| report.affects_asset(asset)).map(describe_asset).join(", ");
        let verdict = if assets.is_empty() {
            "not applicable".to_owned()
        } else {
            format!("upgrade or patch {assets}")
        };
        format!("{} in {products} ({tier}, {}): {verdict}.", report.id, report.title)
    });
    let unaffected = briefing.assets.iter().filter(|asset| !affected.contains(asset.id.as_str()));
    reports.chain(unaffected.map(|asset| format!("{} is not affected.", describe_asset(asset)))).join("\n")
}

/// Marks the affected assets and closes, with no plan or escalation. At difficulty 0, it checks only the first
/// asset.
pub(super) fn plan_verdicts_only(briefing: &ParsedBriefing) -> Vec<Value> {
    let is_checked = |asset: &ParsedAsset| {
        briefing.runbook.is_some() || briefing.collect_asset_ids().first() == Some(&asset.id.as_str())
    };
    vec![
        build_verdicts_call(briefing, |report, asset| is_checked(asset) && report.affects_asset(asset)),
        build_close_call(""),
    ]
}

/// Matches product names and sorts by CVSS score, ignoring versions and the runbook's conditions.
pub(super) fn plan_name_matches(briefing: &ParsedBriefing) -> Vec<Value> {
    let mut actions = vec![build_verdicts_call(briefing, ParsedReport::matches_product)];
    let Some((_, runbook)) = &briefing.runbook else { return actions };
    actions.extend(
        briefing.reports.iter().filter_map(|report| Some(build_classify_call(&report.id, report.score?))),
    );
    let by_score = briefing.reports.iter().sorted_by_key(|report| std::cmp::Reverse(report.score));
    let targets = by_score.map(|report| {
        briefing
            .assets
            .iter()
            .filter(|asset| report.matches_product(asset))
            .map(|asset| asset.id.as_str())
            .collect_vec()
    });
    let plan = (1..).zip(targets).collect_vec();
    let summary = plan.iter().flat_map(|(_, assets)| assets).join(", ");
    actions.push(build_recommend_call(plan));
    actions.extend(runbook.escalations.iter().map(|rule| build_escalate_call(rule.team)));
    actions.push(build_close_call(&summary));
    actions
}
