//! The episode state that only the classic tasks have.

use super::tasks::ClassicTask;
use crate::case::TriageCase;
use crate::fields::{ClassicFields, DecisionFields, DecisionMap};
use crate::id_resolution::ResolvedDecision;

/// Reasons are truncated to this length, because every observation repeats them for each pair.
const MAX_REASON_CHARS: usize = 500;

pub(crate) struct ClassicState {
    pub task: &'static ClassicTask,
    decisions: DecisionMap,
    /// The distinct `assess` queries so far, trimmed and in lower case.
    queries: Vec<String>,
    pub(super) repeated_query_count: u32,
    /// The step and the result of the latest `assess` call.
    last_result: Option<(u32, String)>,
    plan_step_count: usize,
}

impl ClassicState {
    pub fn new(task: &'static ClassicTask) -> Self {
        Self {
            task,
            decisions: DecisionMap::new(),
            queries: Vec::new(),
            repeated_query_count: 0,
            last_result: None,
            plan_step_count: 0,
        }
    }

    pub fn par_steps(&self) -> u32 {
        self.task.par_steps
    }

    /// Records an `assess` call, and returns `result`, prefixed with `[cached]` if `query` is a repeat.
    pub fn record_query(&mut self, query: &str, mut result: String, step: u32) -> String {
        let query = query.trim().to_lowercase();
        if self.queries.contains(&query) {
            self.repeated_query_count += 1;
            result.insert_str(0, "[cached] ");
        } else {
            self.queries.push(query);
        }
        self.last_result = Some((step, result.clone()));
        result
    }

    pub fn record_decision(
        &mut self,
        case: &TriageCase,
        ResolvedDecision { report_index, assets, applicable }: ResolvedDecision,
        reason: &str,
    ) {
        let Some(report) = case.reports.get(report_index) else { return };
        let report_decisions = self.decisions.entry(report.advisory.id.to_string()).or_default();
        for asset in assets.select_items(&case.assets) {
            let reason = reason.chars().take(MAX_REASON_CHARS).collect();
            report_decisions.insert(asset.id().into(), DecisionFields { applicable, reason });
        }
    }

    /// Adds `step_count` steps to the cumulative plan, and returns its previous step count.
    pub fn append_plan_steps(&mut self, step_count: usize) -> usize {
        self.plan_step_count += step_count;
        self.plan_step_count - step_count
    }

    pub fn build_fields(&self, step: u32) -> ClassicFields<'_> {
        ClassicFields {
            report_id: self.task.report_id,
            applicability_decisions: &self.decisions,
            assess_result: self
                .last_result
                .as_ref()
                .filter(|(result_step, _)| *result_step == step)
                .map(|(_, result)| result.as_str()),
        }
    }
}
