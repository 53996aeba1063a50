//! Resolves the report and asset ids in tool arguments to indices.

use itertools::Itertools;

use crate::action_error::TriageActionError;
use crate::asset::parse_asset_numbers;
use crate::bit_set::IndexBitSet;
use crate::case::TriageCase;
use crate::tools::Decision;

/// A [`Decision`] with its ids resolved to indices.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ResolvedDecision {
    pub report_index: usize,
    pub assets: IndexBitSet,
    pub applicable: bool,
}

pub(crate) fn resolve_decision(
    case: &TriageCase,
    decision: &Decision,
) -> Result<ResolvedDecision, TriageActionError> {
    let report_index = resolve_report_id(case, &decision.cve_id)?;
    let assets = resolve_asset_ids(case, decision.asset_ids.iter().flatten().chain(&decision.asset_id))?;
    let applicable = decision.applicable.unwrap_or(true);
    if !assets.is_empty() {
        Ok(ResolvedDecision { report_index, assets, applicable })
    } else if applicable && decision.asset_ids.is_none() {
        Err(TriageActionError::MissingAssetIds)
    } else {
        Ok(ResolvedDecision {
            report_index,
            assets: IndexBitSet::from_range_to(case.assets.len()),
            applicable: false,
        })
    }
}

/// Returns the index of the report `id`. An empty `id` is valid if `case` has exactly one report.
pub(crate) fn resolve_report_id(case: &TriageCase, id: &str) -> Result<usize, TriageActionError> {
    case.find_report_index(id).or((id.is_empty() && case.reports.len() == 1).then_some(0)).ok_or_else(|| {
        let valid_ids = case.reports.iter().map(|report| &report.advisory.id).join(", ");
        if id.is_empty() {
            TriageActionError::MissingReportId { valid_ids }
        } else {
            TriageActionError::UnknownReport { id: id.to_owned(), valid_ids }
        }
    })
}

pub(crate) fn resolve_asset_ids(
    case: &TriageCase,
    ids: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<IndexBitSet, TriageActionError> {
    let resolve_id = |id: &str| {
        let index =
            parse_asset_numbers(id).exactly_one().ok().and_then(|number| case.find_asset_index(number));
        index.ok_or_else(|| build_unknown_asset_error(case, id))
    };
    ids.into_iter().map(|id| resolve_id(id.as_ref())).collect()
}

pub(crate) fn build_unknown_asset_error(case: &TriageCase, id: &str) -> TriageActionError {
    let valid_range =
        case.assets.first().into_iter().chain(case.assets.last()).map(|asset| asset.id()).join(" to ");
    TriageActionError::UnknownAsset { id: id.to_owned(), valid_range }
}
