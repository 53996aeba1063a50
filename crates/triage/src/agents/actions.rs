//! Builds the tool calls that the built-in agents send.

use appsec_gym_advisory::CvssScore;
use appsec_gym_core::build_tool_call;
use chrono::NaiveDate;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::properties::{EscalationTeam, SeverityTier};

pub(super) fn build_applicability_call<'a>(affected: impl Iterator<Item = (&'a str, Vec<&'a str>)>) -> Value {
    let decisions =
        affected.map(|(report_id, assets)| json!({ "cve_id": report_id, "asset_ids": assets })).collect_vec();
    build_tool_call("check_applicability", json!({ "decisions": decisions }))
}

pub(super) fn build_classify_call(report_id: &str, score: CvssScore) -> Value {
    build_tool_call(
        "classify",
        json!({ "cve_id": report_id, "severity_tier": SeverityTier::from_score(score), "cvss_score_estimate": score }),
    )
}

pub(super) fn build_recommend_call<'a>(steps: impl IntoIterator<Item = (u32, Vec<&'a str>)>) -> Value {
    let build_step =
        |(priority, assets)| json!({ "priority": priority, "target_asset_ids": assets, "action": "upgrade" });
    build_tool_call(
        "recommend",
        json!({ "remediation_plan": steps.into_iter().map(build_step).collect_vec() }),
    )
}

pub(super) fn build_defer_call(assets: &[&str], until: NaiveDate) -> Value {
    build_tool_call("defer", json!({ "asset_ids": assets, "defer_until": until }))
}

pub(super) fn build_escalate_call(team: EscalationTeam) -> Value {
    build_tool_call("escalate", json!({ "team": team }))
}

pub(super) fn build_close_call(summary: &str) -> Value {
    build_tool_call("close_report", json!({ "resolution_summary": summary }))
}
