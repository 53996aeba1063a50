//! The decisions that the agent has submitted. An invalid action leaves them unchanged.

use chrono::NaiveDate;
use itertools::Itertools;

use crate::action_error::TriageActionError;
use crate::bit_set::IndexBitSet;
use crate::case::TriageCase;
use crate::id_resolution::{ResolvedDecision, resolve_asset_ids};
use crate::properties::SeverityTier;
use crate::tools::PlanStep;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ReportVerdict {
    /// The assets that the agent marked as affected.
    pub marked: IndexBitSet,
    /// The assets that the agent marked as unaffected.
    pub cleared: IndexBitSet,
    pub tier: Option<SeverityTier>,
    pub score_estimate: Option<f64>,
}

impl ReportVerdict {
    /// Returns whether the agent marked or cleared at least one asset.
    pub fn is_submitted(&self) -> bool {
        !(self.marked | self.cleared).is_empty()
    }

    /// Returns whether the agent claims that the report affects no asset.
    pub fn is_dismissal(&self) -> bool {
        self.marked.is_empty() && self.is_submitted()
    }
}

/// An asset's sort key in the remediation plan. Lower ranks are fixed first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PlanRank {
    pub priority: i64,
    pub step_index: usize,
}

/// The agent's decision to fix or defer one asset.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RemediationDecision {
    pub rank: Option<PlanRank>,
    pub deferred_until: Option<NaiveDate>,
}

#[derive(Debug, Clone)]
pub(crate) struct Submission {
    /// Indexed like the case's reports.
    pub verdicts: Vec<ReportVerdict>,
    /// Indexed like the case's assets.
    pub remediations: Vec<RemediationDecision>,
    pub teams: IndexBitSet,
    pub summary: String,
}

impl Submission {
    pub fn new(case: &TriageCase) -> Self {
        Self {
            verdicts: vec![ReportVerdict::default(); case.reports.len()],
            remediations: vec![RemediationDecision::default(); case.assets.len()],
            teams: IndexBitSet::EMPTY,
            summary: String::new(),
        }
    }

    pub fn record_decision(
        &mut self,
        ResolvedDecision { report_index, assets, applicable }: ResolvedDecision,
    ) {
        if let Some(verdict) = self.verdicts.get_mut(report_index) {
            verdict.marked.set_membership(assets, applicable);
            verdict.cleared.set_membership(assets, !applicable);
        }
    }

    /// Ranks each asset by the earliest of `steps` that targets it.
    ///
    /// With `retained_step_count` set, `steps` extend the earlier plans, which have that many steps. With `None`, they
    /// replace the earlier plan.
    pub fn record_plan(
        &mut self,
        case: &TriageCase,
        steps: &[PlanStep],
        retained_step_count: Option<usize>,
    ) -> Result<(), TriageActionError> {
        let step_targets: Vec<IndexBitSet> =
            steps.iter().map(|step| resolve_asset_ids(case, &step.target_asset_ids)).try_collect()?;
        let ranks = (retained_step_count.unwrap_or(0)..)
            .zip(steps)
            .map(|(step_index, step)| PlanRank { priority: step.priority, step_index });
        for (asset_index, remediation) in self.remediations.iter_mut().enumerate() {
            let matching_steps =
                ranks.clone().zip(&step_targets).filter(|(_, targets)| targets.contains(asset_index));
            let retained_rank = remediation.rank.filter(|_| retained_step_count.is_some());
            remediation.rank = matching_steps.map(|(rank, _)| rank).min().or(retained_rank);
        }
        Ok(())
    }

    /// Defers `assets` until the date `until`. `None` withdraws their deferral.
    pub fn record_deferral(&mut self, assets: IndexBitSet, until: Option<NaiveDate>) {
        for (_, remediation) in
            self.remediations.iter_mut().enumerate().filter(|(index, _)| assets.contains(*index))
        {
            remediation.deferred_until = until;
        }
    }

    /// Returns the asset's rank in the plan, or `None` if it is unplanned or deferred.
    pub fn get_rank(&self, asset_index: usize) -> Option<PlanRank> {
        self.remediations.get(asset_index).filter(|remediation| remediation.deferred_until.is_none())?.rank
    }

    pub fn get_deferral_date(&self, asset_index: usize) -> Option<NaiveDate> {
        self.remediations.get(asset_index)?.deferred_until
    }

    pub fn planned_assets(&self) -> IndexBitSet {
        IndexBitSet::from_predicate(0..self.remediations.len(), |index| self.get_rank(index).is_some())
    }

    /// Returns the true positives: the assets that are marked for a report that affects them.
    pub fn find_true_positives(&self, case: &TriageCase) -> IndexBitSet {
        self.verdicts
            .iter()
            .zip(&case.affected)
            .fold(IndexBitSet::EMPTY, |union, (verdict, expected_assets)| {
                union | verdict.marked & *expected_assets
            })
    }
}
