//! Executes tool calls against a case, and grades the resulting submission.

use std::borrow::Cow;

use appsec_gym_core::{
    EnvironmentError, Explanation, Grade, Scenario, ScenarioMetadata, StepContext, ToolError, ToolResult,
};
use itertools::Itertools;
use serde::Serialize;

use crate::action_error::TriageActionError;
use crate::assess::execute_query;
use crate::bit_set::IndexBitSet;
use crate::briefing::render_briefing;
use crate::case::TriageCase;
use crate::classic::{ClassicState, ClassicTask, explain_classic_summary, grade_classic_submission};
use crate::fields::{AssetFields, ReportFields, TriageFields};
use crate::generate::SYNTHETIC_ID_PREFIX;
use crate::grade::{compute_fraction, explain_submission, grade_generated_submission};
use crate::id_resolution::{resolve_asset_ids, resolve_decision, resolve_report_id};
use crate::submission::Submission;
use crate::tools::{Decision, TriageTool};
use crate::words::split_words;

const END_CLOSED: &str = "closed";
/// Tool results echo no ids, so copying them into a summary earns no credit.
const RECORDED_MESSAGE: &str = "Recorded.";

pub(crate) struct TriageScenario {
    case: Cow<'static, TriageCase>,
    submission: Submission,
    /// `Some` only for a classic task.
    classic_state: Option<ClassicState>,
    max_steps: u32,
}

impl TriageScenario {
    pub fn from_generated_case(case: TriageCase, max_steps: u32) -> Self {
        Self { submission: Submission::new(&case), case: Cow::Owned(case), classic_state: None, max_steps }
    }

    pub fn from_classic_task(task: &'static ClassicTask, max_steps: u32) -> Result<Self, EnvironmentError> {
        let case = task.load_case()?;
        Ok(Self {
            submission: Submission::new(case),
            case: Cow::Borrowed(case),
            classic_state: Some(ClassicState::new(task)),
            max_steps,
        })
    }

    fn execute_tool(&mut self, tool: TriageTool, step: u32) -> Result<ToolResult, TriageActionError> {
        let Self { case, submission, classic_state, .. } = self;
        match tool {
            TriageTool::Assess { query } => {
                let result = execute_query(case, &query)?;
                return Ok(ToolResult::new(match classic_state {
                    Some(state) => state.record_query(&query, result, step),
                    None => result,
                }));
            }
            TriageTool::Classify { cve_id, severity_tier, cvss_score_estimate, affected_components } => {
                if cvss_score_estimate.is_some_and(|score| !(0.0..=10.0).contains(&score)) {
                    return Err(TriageActionError::ScoreEstimateOutOfRange);
                }
                let mut words = affected_components.iter().flat_map(|text| split_words(text));
                let fallback_id =
                    words.find(|word| cve_id.is_empty() && case.find_report_index(word).is_some());
                let report_index = resolve_report_id(case, fallback_id.unwrap_or(&cve_id))?;
                if let Some(verdict) = submission.verdicts.get_mut(report_index) {
                    (verdict.tier, verdict.score_estimate) = (Some(severity_tier), cvss_score_estimate);
                }
            }
            TriageTool::CheckApplicability {
                cve_id,
                asset_ids,
                asset_id,
                applicable,
                inapplicability_reason,
                decisions,
            } => {
                let top_level = Decision { cve_id, asset_ids, applicable, asset_id, inapplicability_reason };
                self.record_decisions(top_level, decisions)?;
            }
            TriageTool::Recommend { remediation_plan } => {
                let retained_step_count =
                    classic_state.as_mut().map(|state| state.append_plan_steps(remediation_plan.len()));
                submission.record_plan(case, &remediation_plan, retained_step_count)?;
            }
            TriageTool::Escalate { team, withdraw, .. } => {
                submission
                    .teams
                    .set_membership(IndexBitSet::from_index(team as usize), withdraw != Some(true));
            }
            // The classic tasks do not score deferrals.
            TriageTool::Defer { .. } if classic_state.is_some() => {}
            TriageTool::Defer { asset_ids, defer_until, withdraw, .. } => {
                let assets = resolve_asset_ids(case, &asset_ids)?;
                if assets.is_empty() {
                    return Err(TriageActionError::MissingDeferredAssets);
                }
                let until = (withdraw != Some(true)).then(|| defer_until.trim().parse()).transpose();
                submission.record_deferral(
                    assets,
                    until.map_err(|_| TriageActionError::InvalidDeferralDate(defer_until))?,
                );
            }
            TriageTool::CloseReport { resolution_summary } => {
                submission.summary = resolution_summary;
                return Ok(ToolResult::terminal(END_CLOSED, "Closed."));
            }
        }
        Ok(ToolResult::new(RECORDED_MESSAGE))
    }

    /// Records the decisions of one `check_applicability` call, or none of them if any is invalid. `top_level` holds
    /// the call's other arguments, and its `applicable` is the default for `decisions`.
    fn record_decisions(
        &mut self,
        mut top_level: Decision,
        mut decisions: Vec<Decision>,
    ) -> Result<(), TriageActionError> {
        // Some models send every field of the schema, with empty values in the unused ones.
        top_level.asset_id.take_if(|id| id.is_empty());
        let Decision { cve_id, asset_ids, asset_id, applicable, .. } = &top_level;
        for decision in &mut decisions {
            decision.applicable = decision.applicable.or(*applicable);
        }
        let has_assets = asset_id.is_some() || asset_ids.as_ref().is_some_and(|ids| !ids.is_empty());
        let is_dismissal = !cve_id.is_empty() && (asset_ids.is_some() || *applicable == Some(false));
        let includes_top_level = decisions.is_empty() || has_assets || is_dismissal;
        let decisions = includes_top_level.then_some(&top_level).into_iter().chain(&decisions);
        let resolved_decisions: Vec<_> =
            decisions.clone().map(|decision| resolve_decision(&self.case, decision)).try_collect()?;
        for (resolved, decision) in resolved_decisions.into_iter().zip(decisions) {
            self.submission.record_decision(resolved);
            if let Some(state) = &mut self.classic_state {
                state.record_decision(&self.case, resolved, &decision.inapplicability_reason);
            }
        }
        Ok(())
    }

    fn compute_grade(&self, context: StepContext<'_>) -> Grade {
        match &self.classic_state {
            Some(state) => grade_classic_submission(state, &self.case, &self.submission, context),
            None => grade_generated_submission(&self.case, &self.submission),
        }
    }
}

impl Scenario for TriageScenario {
    type Tool = TriageTool;

    fn render_briefing(&self) -> String {
        render_briefing(&self.case, self.max_steps, self.classic_state.as_ref().map(ClassicState::par_steps))
    }

    fn call_tool(&mut self, tool: TriageTool, context: StepContext<'_>) -> Result<ToolResult, ToolError> {
        self.execute_tool(tool, context.step).map_err(|error| ToolError::InvalidAction(error.to_string()))
    }

    fn observation_fields(&self, context: StepContext<'_>) -> impl Serialize {
        let includes_listings =
            self.classic_state.is_some() || (context.step == 0 && context.end_reason.is_none());
        TriageFields {
            reports: includes_listings
                .then(|| self.case.reports.iter().map(ReportFields::from_report).collect()),
            assets: includes_listings.then(|| self.case.assets.iter().map(AssetFields::from_asset).collect()),
            classic: self
                .classic_state
                .as_ref()
                .map(|classic_state| classic_state.build_fields(context.step)),
        }
    }

    fn grade(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        Ok(self.compute_grade(context))
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        let mut explanations = explain_submission(&self.case, &self.submission, self.classic_state.is_some());
        explanations.extend(
            self.classic_state.as_ref().map(|classic_state| {
                explain_classic_summary(classic_state.task, &self.case, &self.submission)
            }),
        );
        explanations
    }

    fn metadata(&self) -> ScenarioMetadata {
        let TriageCase { reports, affected, runbook, .. } = self.case.as_ref();
        let withheld_scores = reports.iter().filter(|report| report.score_withheld).filter_map(|report| {
            Some(format!(
                r#""{}","cvss_score":{}"#,
                report.advisory.id,
                report.advisory.rating.as_ref()?.score
            ))
        });
        let real_ids = reports
            .iter()
            .map(|report| &report.advisory.id)
            .filter(|id| !id.starts_with(SYNTHETIC_ID_PREFIX));
        let report_structures = reports.iter().zip(affected).map(|(report, assets)| {
            let range_count: usize = report.advisory.affected.iter().map(|entry| entry.ranges.len()).sum();
            (assets.len(), range_count, report.advisory.feature.is_some(), report.score_withheld)
        });
        ScenarioMetadata {
            secrets: withheld_scores.collect(),
            kinds: real_ids.map(|id| ("advisory", id.to_string())).collect(),
            structure: format!("{:?} {runbook:?}", report_structures.sorted().as_slice()),
            nothing_to_find: self.case.affected_assets().is_empty(),
        }
    }

    fn progress(&self) -> f64 {
        let verdicts = &self.submission.verdicts;
        compute_fraction(verdicts.iter().filter(|verdict| verdict.is_submitted()).count(), verdicts.len())
    }

    fn compute_step_reward(&mut self, context: StepContext<'_>) -> f64 {
        self.classic_state.as_ref().map_or(0.0, |_| (self.compute_grade(context).score * 1e4).round() / 1e4)
    }
}
