//! The tool declarations. Doc comments on tools and their arguments are agent-facing schema text.

use std::str::FromStr;
use std::sync::LazyLock;

use appsec_gym_core::{JsonObject, ToolSpec, derive_tool_specs};
use compact_str::CompactString;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::json;
use strum::VariantNames;

use crate::properties::{EscalationTeam, SeverityTier};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(dead_code, reason = "free-text arguments are recorded but not graded")]
pub(crate) enum TriageTool {
    /// Look up what assets really run and which features are on.
    Assess {
        /// Asset or report ids, product names, or one of: cvss, runbook, reports, assets.
        query: String,
    },
    /// Rate a report's severity.
    Classify {
        #[serde(default)]
        cve_id: String,
        #[serde(deserialize_with = "deserialize_keyword")]
        severity_tier: SeverityTier,
        cvss_score_estimate: Option<f64>,
        #[serde(default)]
        affected_components: Vec<String>,
    },
    /// Record which assets a report affects; empty asset_ids means none. The latest verdict on a pair counts.
    CheckApplicability {
        #[serde(default)]
        cve_id: String,
        #[schemars(with = "Option<Vec<String>>")]
        asset_ids: Option<Vec<CompactString>>,
        #[schemars(with = "Option<String>")]
        asset_id: Option<CompactString>,
        /// False clears the assets named, or all if none is.
        applicable: Option<bool>,
        #[serde(default)]
        inapplicability_reason: String,
        /// Several verdicts at once.
        #[serde(default)]
        decisions: Vec<Decision>,
    },
    /// Submit the whole remediation plan, replacing any earlier one. Priority 1 comes first.
    Recommend { remediation_plan: Vec<PlanStep> },
    /// Tell a team.
    Escalate {
        #[serde(deserialize_with = "deserialize_keyword")]
        team: EscalationTeam,
        #[serde(default)]
        justification: String,
        withdraw: Option<bool>,
    },
    /// Put off the work on assets, which takes them out of the plan.
    Defer {
        #[serde(default)]
        asset_ids: Vec<String>,
        /// YYYY-MM-DD
        #[serde(default)]
        defer_until: String,
        #[serde(default)]
        defer_reason: String,
        withdraw: Option<bool>,
    },
    /// End the episode.
    CloseReport {
        #[serde(default)]
        resolution_summary: String,
    },
}

// Serde prints the identifiers `Decision` and `PlanStep` in agent-facing errors, even with `#[serde(rename)]`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    pub cve_id: String,
    #[schemars(with = "Option<Vec<String>>")]
    pub asset_ids: Option<Vec<CompactString>>,
    pub applicable: Option<bool>,
    // These two are accepted as in a single verdict, and omitted from the schema to save tokens.
    #[schemars(skip)]
    pub asset_id: Option<CompactString>,
    #[serde(default)]
    #[schemars(skip)]
    pub inapplicability_reason: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "free-text arguments are recorded but not graded")]
pub(crate) struct PlanStep {
    pub priority: i64,
    pub target_asset_ids: Vec<String>,
    #[serde(default)]
    action: String,
    #[serde(default)]
    rationale: String,
}

/// Deserializes a variant name of `T`, ignoring case and surrounding whitespace.
fn deserialize_keyword<'de, D: Deserializer<'de>, T: FromStr + VariantNames>(
    deserializer: D,
) -> Result<T, D::Error> {
    let keyword = CompactString::deserialize(deserializer)?;
    keyword.trim().parse().map_err(|_| D::Error::unknown_variant(&keyword, T::VARIANTS))
}

pub(crate) static TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(derive_tool_specs::<TriageTool>);

/// The tools of difficulty 0, restricted to the arguments that an applicability answer needs.
pub(crate) static MINIMAL_TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let restrict_tool = |name: &str, description: &str, arguments: &[&str]| {
        let all_properties = TOOLS.iter().find(|tool| tool.name == name)?.input_schema.get("properties")?;
        let retained: JsonObject = arguments
            .iter()
            .filter_map(|&key| Some((key.to_owned(), all_properties.get(key)?.clone())))
            .collect();
        let input_schema = json!({ "type": "object", "properties": retained });
        Some(ToolSpec { name: name.to_owned(), description: description.to_owned(), input_schema })
    };
    let applicability_tool =
        restrict_tool("check_applicability", "List the affected assets.", &["asset_ids"]);
    applicability_tool.into_iter().chain(restrict_tool("close_report", "Finish.", &[])).collect()
});
