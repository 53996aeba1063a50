//! The reference triage of an inventory, and its output formats.

mod json_csv;
mod openvex;
mod table;

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use crate::{AdvisoryDatabase, AdvisoryFinding, InputProblem, Inventory, InventoryAsset, MatchVerdict};

/// Every finding for an inventory, sorted by verdict (affected, unknown, not affected) and then by urgency.
pub struct FindingsReport<'a> {
    pub findings: Vec<AdvisoryFinding<'a>>,
    pub summary: FindingsSummary,
    /// The assets that no loaded advisory names.
    unmatched_assets: Vec<&'a InventoryAsset>,
    advisories: &'a AdvisoryDatabase,
    inventory: &'a Inventory,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FindingsSummary {
    pub assets: usize,
    /// The number of assets that no loaded advisory names. Such assets may still be vulnerable.
    pub assets_not_named: usize,
    pub records: usize,
    pub records_withdrawn: usize,
    pub affected: usize,
    pub not_affected: usize,
    pub unknown: usize,
    pub problems: usize,
}

impl<'a> FindingsReport<'a> {
    pub fn new(advisories: &'a AdvisoryDatabase, inventory: &'a Inventory) -> Self {
        let (mut findings, mut unmatched_assets) = (Vec::new(), Vec::new());
        for asset in &inventory.assets {
            let asset_findings = advisories.match_asset(asset);
            unmatched_assets.extend(asset_findings.is_empty().then_some(asset));
            findings.extend(asset_findings);
        }
        findings.sort_by_cached_key(|finding| {
            let AdvisoryFinding { asset, advisory, .. } = finding;
            let verdict = finding.verdict();
            let urgency = (verdict != MatchVerdict::NotAffected).then(|| {
                let epss = advisory.epss.map(|epss| epss.score.abs().to_bits());
                let cvss = advisory.cvss.map(|cvss| cvss.score());
                (finding.compute_priority(), advisory.kev.is_some(), epss, asset.assumed_exposure(), cvss)
            });
            Reverse((verdict, urgency))
        });
        let count_findings = |verdict| findings.iter().filter(|finding| finding.verdict() == verdict).count();
        let summary = FindingsSummary {
            assets: inventory.assets.len(),
            assets_not_named: unmatched_assets.len(),
            records: advisories.record_count(),
            records_withdrawn: advisories.withdrawn_count(),
            affected: count_findings(MatchVerdict::Affected),
            not_affected: count_findings(MatchVerdict::NotAffected),
            unknown: count_findings(MatchVerdict::Unknown),
            problems: inventory.problems.len() + advisories.problems().len(),
        };
        Self { findings, summary, unmatched_assets, advisories, inventory }
    }

    /// Returns the input problems of the inventory, then those of the feeds.
    pub fn problems(&self) -> impl Iterator<Item = &'a InputProblem> + use<'a> {
        self.inventory.problems.iter().chain(self.advisories.problems())
    }
}

impl fmt::Display for FindingsSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            assets,
            assets_not_named,
            records,
            records_withdrawn,
            affected,
            not_affected,
            unknown,
            problems,
        } = *self;
        let unknown_percent = 100.0 * unknown as f64 / (affected + not_affected + unknown).max(1) as f64;
        writeln!(
            f,
            "Findings: {affected} affected, {not_affected} not affected, {unknown} unknown ({unknown_percent:.1}%)."
        )?;
        writeln!(f, "Assets: {assets}, of which {assets_not_named} match no loaded advisory.")?;
        write!(
            f,
            "Records: {records} read, {records_withdrawn} withdrawn or rejected. Input problems: {problems}."
        )
    }
}

/// Serializes a value through its `Display`, without building the string first.
struct DisplayValue<T>(T);

impl<T: fmt::Display> Serialize for DisplayValue<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Streams `items` as a JSON array with one item per line, so that a large report is not buffered in memory.
fn write_json_array(
    writer: &mut impl std::io::Write,
    items: impl Iterator<Item = impl Serialize>,
) -> std::io::Result<()> {
    writer.write_all(b"[")?;
    for (index, item) in items.enumerate() {
        writer.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *writer, &item)?;
    }
    writer.write_all(b"\n]")
}
