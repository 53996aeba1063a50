//! The user's advisory feeds, as a source of reports for generated inventories.

use std::collections::HashMap;

use appsec_gym_advisory::{
    self as records, AdvisoryDatabase, MatchVerdict, Package, VerdictBasis, VersionStatus,
};
use chrono::NaiveDate;
use compact_str::CompactString;
use itertools::Itertools;

use super::convert::{convert_advisory, convert_entry, format_product_name};
use crate::asset::{InstalledSoftware, TriageAsset};
use crate::case::VulnerabilityReport;
use crate::library::AdvisoryLibrary;

const MAX_PRODUCTS: usize = 3;

pub(crate) struct FeedSource {
    pub library: AdvisoryLibrary,
    records: AdvisoryDatabase,
    /// The package of each product name that a report can contain.
    packages: HashMap<CompactString, Package>,
}

impl FeedSource {
    pub fn new(records: AdvisoryDatabase, test_after: Option<NaiveDate>) -> Option<Self> {
        let mut packages = HashMap::new();
        let usable_advisories = records.as_slice().iter().filter_map(|record| {
            let complete_entries =
                record.affected.iter().filter(|entry| is_complete(entry)).unique_by(|entry| &entry.package);
            let converted = complete_entries.filter_map(|entry| {
                let converted =
                    convert_entry(record, &entry.package, entry.scheme, format_product_name(&entry.package))?;
                packages.entry(converted.product.clone()).or_insert_with(|| entry.package.clone());
                Some(converted)
            });
            let advisory = convert_advisory(record, converted.take(MAX_PRODUCTS).collect());
            (!advisory.affected.is_empty() && advisory.id == record.id).then_some(advisory)
        });
        let usable_advisories = usable_advisories.collect_vec();
        (!usable_advisories.is_empty()).then(|| Self {
            library: AdvisoryLibrary::new(usable_advisories, test_after),
            records,
            packages,
        })
    }

    /// Returns whether the full records and the abridged `reports` give the same verdicts for `asset`.
    pub fn is_consistent(&self, asset: &TriageAsset, reports: &[VulnerabilityReport]) -> bool {
        let has_same_verdict =
            |software: &InstalledSoftware, VulnerabilityReport { advisory, .. }: &VulnerabilityReport| {
                let (Some(package), Some(record)) =
                    (self.packages.get(&software.product), self.records.get(&advisory.id))
                else {
                    return true;
                };
                if !record.affected.iter().any(|entry| entry.package.name.eq_ignore_ascii_case(&package.name))
                {
                    return true;
                }
                let installed = records::InventoryAsset::new("", package.clone(), software.version.as_str());
                let verdict = record
                    .match_asset(&installed)
                    .map_or(MatchVerdict::NotAffected, |finding| finding.verdict());
                let converted = advisory.affected.iter().find(|entry| entry.product == software.product);
                verdict
                    == if software.is_listed_by(advisory) {
                        MatchVerdict::Affected
                    } else {
                        MatchVerdict::NotAffected
                    }
                    && converted.is_none_or(|entry| entry.scheme == software.version.scheme())
            };
        asset
            .installed
            .iter()
            .cartesian_product(reports)
            .all(|(software, report)| has_same_verdict(software, report))
    }
}

/// Returns whether `entry` classifies every version as affected or unaffected, with no further condition.
fn is_complete(entry: &records::AffectedPackage) -> bool {
    matches!(entry.default_basis, VerdictBasis::OutsideRanges | VerdictBasis::DeclaredUnaffected)
        && entry.required_platforms.is_empty()
        && entry
            .statements
            .iter()
            .all(|statement| matches!(statement.status, VersionStatus::Affected | VersionStatus::Unaffected))
}
