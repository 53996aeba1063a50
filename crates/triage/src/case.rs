//! The reports, assets and runbook of one scenario, and the expected answers that they determine.

use std::sync::Arc;

use chrono::NaiveDate;

use crate::advisory::TriageAdvisory;
use crate::asset::TriageAsset;
use crate::bit_set::IndexBitSet;
use crate::properties::{PropertyMask, encode_report_properties};
use crate::runbook::{RemediationAction, RemediationRule, Runbook};

#[derive(Debug, Clone)]
pub(crate) struct VulnerabilityReport {
    pub advisory: Arc<TriageAdvisory>,
    /// Whether the agent is shown only the CVSS vector, without the score.
    pub score_withheld: bool,
}

impl VulnerabilityReport {
    pub fn properties(&self) -> PropertyMask {
        let advisory = &self.advisory;
        encode_report_properties(
            advisory.exploitation,
            advisory.tier(),
            advisory.patch_available,
            advisory.needs_interaction(),
        )
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TriageCase {
    pub today: NaiveDate,
    pub reports: Vec<VulnerabilityReport>,
    pub assets: Vec<TriageAsset>,
    /// `None` at difficulty 0, where only applicability is graded.
    pub runbook: Option<Runbook>,
    /// For each report, the indices of the assets that it affects.
    pub affected: Vec<IndexBitSet>,
}

impl TriageCase {
    pub fn new(today: NaiveDate, reports: Vec<VulnerabilityReport>, assets: Vec<TriageAsset>) -> Self {
        let find_affected = |report: &VulnerabilityReport| {
            IndexBitSet::from_predicate(&assets, |asset| asset.is_affected_by(&report.advisory))
        };
        Self { today, affected: reports.iter().map(find_affected).collect(), reports, assets, runbook: None }
    }

    pub fn find_report_index(&self, id: &str) -> Option<usize> {
        self.reports.iter().position(|report| report.advisory.id.eq_ignore_ascii_case(id.trim()))
    }

    pub fn find_asset_index(&self, number: u16) -> Option<usize> {
        self.assets.iter().position(|asset| asset.number == number)
    }

    pub fn affected_assets(&self) -> IndexBitSet {
        self.affected.iter().fold(IndexBitSet::EMPTY, |union, assets| union | *assets)
    }

    /// Returns the actions that `runbook` requires for this case.
    pub fn compute_required_actions(&self, runbook: &Runbook) -> RequiredActions {
        let mut required = RequiredActions::default();
        for asset_index in self.affected_assets().iter() {
            let asset_properties = self.assets.get(asset_index).map_or(0, TriageAsset::properties);
            let reports =
                self.reports.iter().zip(&self.affected).filter(|(_, assets)| assets.contains(asset_index));
            let findings = reports
                .map(|(report, _)| report.properties() | asset_properties)
                .inspect(|finding| required.teams = required.teams | runbook.find_escalation_teams(*finding));
            let rule = runbook.find_remediation_rule(findings);
            required.asset_rules.extend(rule.map(|rule| (asset_index, rule)));
        }
        required
    }
}

/// The fixes, deferrals and escalations that a runbook requires for a case.
#[derive(Debug, Default)]
pub(crate) struct RequiredActions {
    /// The index of each affected asset, with the rule that applies to it.
    pub asset_rules: Vec<(usize, RemediationRule)>,
    /// The teams to escalate to.
    pub teams: IndexBitSet,
}

impl RequiredActions {
    /// Returns the index and priority of each asset to fix.
    pub fn iter_fixes(&self) -> impl Iterator<Item = (usize, u8)> + Clone {
        self.asset_rules.iter().filter_map(|&(asset_index, rule)| match rule.action {
            RemediationAction::Fix { priority } => Some((asset_index, priority)),
            RemediationAction::Defer { .. } => None,
        })
    }

    /// Returns the index of each asset to defer, with the number of days.
    pub fn iter_deferrals(&self) -> impl Iterator<Item = (usize, u16)> + Clone {
        self.asset_rules.iter().filter_map(|&(asset_index, rule)| match rule.action {
            RemediationAction::Defer { days } => Some((asset_index, days)),
            RemediationAction::Fix { .. } => None,
        })
    }
}
