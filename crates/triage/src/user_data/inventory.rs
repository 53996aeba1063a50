//! Samples reports and assets from the user's inventory, without synthetic data.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use appsec_gym_advisory::{
    self as records, AdvisoryDatabase, Inventory, MatchVerdict, SsvcExposure, Version, VersionScheme,
};
use appsec_gym_core::{Rng, Split};
use chrono::NaiveDate;
use compact_str::CompactString;
use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::convert::{convert_advisory, convert_entry, format_product_name, sanitize_text};
use crate::advisory::{AffectedProduct, TriageAdvisory};
use crate::asset::{InstalledSoftware, TriageAsset};
use crate::library::assign_split;
use crate::properties::BusinessCriticality;

const MAX_NAME_CHARS: usize = 40;
const ATTEMPTS_PER_ITEM: usize = 8;

/// An advisory that lists a product of the inventory, with its verdicts.
struct MatchedAdvisory {
    /// Has one entry per inventory product for which the verdict is known.
    advisory: TriageAdvisory,
    /// The matcher's verdicts, keyed by row index.
    verdicts: BTreeMap<usize, MatchVerdict>,
    affected_rows: Vec<usize>,
    unaffected_rows: Vec<usize>,
}

impl MatchedAdvisory {
    /// Returns whether the rendered advisory implies the matcher's verdict for `asset`, which is at `row_index`. It
    /// is always false for an unknown verdict.
    fn is_consistent(&self, row_index: usize, asset: &TriageAsset) -> bool {
        let implied_verdict = if asset.is_affected_by(&self.advisory) {
            MatchVerdict::Affected
        } else {
            MatchVerdict::NotAffected
        };
        implied_verdict == self.verdicts.get(&row_index).copied().unwrap_or(MatchVerdict::NotAffected)
    }
}

/// The advisories of one split, partitioned by whether they affect any row.
#[derive(Default)]
struct MatchPool {
    affecting: Vec<MatchedAdvisory>,
    non_affecting: Vec<MatchedAdvisory>,
}

pub(crate) struct InventorySource {
    rows: Vec<TriageAsset>,
    pools: HashMap<Split, MatchPool>,
}

impl InventorySource {
    pub fn new(
        inventory: &Inventory,
        advisories: &AdvisoryDatabase,
        test_after: Option<NaiveDate>,
    ) -> Option<Self> {
        let mut rows = Vec::new();
        let mut matches: BTreeMap<&str, MatchedAdvisory> = BTreeMap::new();
        for asset in &inventory.assets {
            let findings = advisories.match_asset(asset);
            let scheme =
                asset.package.ecosystem.map_or(VersionScheme::Generic, |ecosystem| ecosystem.scheme());
            let Some(converted) = convert_asset(asset, scheme) else { continue };
            for finding in findings {
                let matched = matches.entry(&finding.advisory.id).or_insert_with(|| MatchedAdvisory {
                    advisory: convert_advisory(finding.advisory, Vec::new()),
                    verdicts: BTreeMap::new(),
                    affected_rows: Vec::new(),
                    unaffected_rows: Vec::new(),
                });
                matched.verdicts.insert(rows.len(), finding.verdict());
                if finding.verdict() != MatchVerdict::Unknown
                    && !matched.advisory.lists_product(&converted.product)
                {
                    // The report uses the inventory's spelling of the product, because names must match exactly.
                    let entry = convert_entry(
                        finding.advisory,
                        &finding.entry.package,
                        finding.entry.scheme,
                        converted.product.clone(),
                    );
                    matched.advisory.affected.extend(entry.and_then(|entry| convert_scheme(&entry, scheme)));
                }
            }
            rows.push(converted);
        }

        let mut pools: HashMap<Split, MatchPool> = HashMap::new();
        for mut matched in matches.into_values() {
            let matched_rows =
                matched.verdicts.keys().filter_map(|&row_index| Some((row_index, rows.get(row_index)?)));
            let consistent_rows = matched_rows.filter(|&(row_index, asset)| {
                matched.advisory.lists_product(&asset.product) && matched.is_consistent(row_index, asset)
            });
            (matched.affected_rows, matched.unaffected_rows) = consistent_rows
                .map(|(row_index, _)| row_index)
                .partition(|row_index| matched.verdicts.get(row_index) == Some(&MatchVerdict::Affected));
            let pool = pools.entry(assign_split(&matched.advisory, test_after)).or_default();
            if !matched.affected_rows.is_empty() {
                pool.affecting.push(matched);
            } else if !matched.unaffected_rows.is_empty() {
                pool.non_affecting.push(matched);
            }
        }
        pools.retain(|_, pool| !pool.affecting.is_empty());
        (!pools.is_empty()).then_some(Self { rows, pools })
    }

    pub fn has_split(&self, split: Split) -> bool {
        self.pools.contains_key(&split)
    }

    /// Samples at most `max_report_count` advisories and `max_asset_count` assets of `split`, such that no pair has
    /// an unknown verdict.
    pub fn sample_subset(
        &self,
        split: Split,
        max_report_count: usize,
        max_asset_count: usize,
        rng: &mut Rng,
    ) -> Option<(Vec<Arc<TriageAdvisory>>, Vec<TriageAsset>)> {
        let pool = self.pools.get(&split)?;
        let mut sample = InventorySample { source: self, matches: Vec::new(), row_indices: Vec::new() };
        for _ in 0..max_report_count * ATTEMPTS_PER_ITEM {
            let candidates = if pool.non_affecting.is_empty() || rng.random() {
                &pool.affecting
            } else {
                &pool.non_affecting
            };
            let matched = candidates.choose(rng)?;
            let row_index =
                *matched.affected_rows.choose(rng).or_else(|| matched.unaffected_rows.choose(rng))?;
            if sample.matches.len() < max_report_count {
                sample.add_advisory(matched, row_index);
            }
        }
        for _ in 0..max_asset_count * ATTEMPTS_PER_ITEM {
            let matched = sample.matches.choose(rng)?;
            let related_row = match rng.random_range(0..4) {
                0 => matched.affected_rows.choose(rng),
                1 | 2 => matched.unaffected_rows.choose(rng),
                _ => None,
            };
            if sample.row_indices.len() < max_asset_count {
                sample.add_row(related_row.copied().unwrap_or_else(|| rng.random_range(0..self.rows.len())));
            }
        }

        let assets = sample
            .row_indices
            .iter()
            .filter_map(|&row_index| self.rows.get(row_index))
            .cloned()
            .collect_vec();
        let restrict_advisory = |MatchedAdvisory { advisory, .. }: &MatchedAdvisory| {
            let mut advisory = advisory.clone();
            advisory.affected.retain(|entry| assets.iter().any(|asset| asset.product == entry.product));
            Arc::new(advisory)
        };
        Some((sample.matches.into_iter().map(restrict_advisory).collect(), assets))
    }
}

struct InventorySample<'a> {
    source: &'a InventorySource,
    matches: Vec<&'a MatchedAdvisory>,
    row_indices: Vec<usize>,
}

impl<'a> InventorySample<'a> {
    fn is_consistent(&self, matched: &MatchedAdvisory, row_index: usize) -> bool {
        self.source.rows.get(row_index).is_some_and(|asset| matched.is_consistent(row_index, asset))
    }

    /// Adds `row_index` if it is consistent with every sampled advisory. Returns whether the sample then contains
    /// it.
    fn add_row(&mut self, row_index: usize) -> bool {
        let is_consistent = self.matches.iter().all(|matched| self.is_consistent(matched, row_index));
        if is_consistent && !self.row_indices.contains(&row_index) {
            self.row_indices.push(row_index);
        }
        is_consistent
    }

    fn add_advisory(&mut self, matched: &'a MatchedAdvisory, row_index: usize) {
        let is_new = self.matches.iter().all(|existing| existing.advisory.id != matched.advisory.id);
        if is_new
            && self.row_indices.iter().all(|&row_index| self.is_consistent(matched, row_index))
            && self.add_row(row_index)
        {
            self.matches.push(matched);
        }
    }
}

/// Reparses the ranges of `entry` in `scheme`, because a record's version scheme may differ from that of the
/// inventory's ecosystem.
fn convert_scheme(entry: &AffectedProduct, scheme: VersionScheme) -> Option<AffectedProduct> {
    let (_, ranges) = entry.text.rsplit_once(") ")?;
    AffectedProduct::parse(&format!("{} ({scheme}) {ranges}", entry.product))?.pop()
}

/// Converts `asset` to a row. Returns `None` if its version does not parse, since all its verdicts are then
/// unknown.
fn convert_asset(asset: &records::InventoryAsset, scheme: VersionScheme) -> Option<TriageAsset> {
    let software = InstalledSoftware {
        product: format_product_name(&asset.package),
        version: Version::parse(scheme, &asset.version).ok()?,
    };
    // An SBOM id only repeats the package name and version, so it is not used as the asset name.
    let is_named = !asset.id.starts_with("pkg:") && !asset.id.contains(asset.version.as_str());
    let name = sanitize_text(if is_named { &asset.id } else { "" }, MAX_NAME_CHARS);
    Some(TriageAsset {
        name: if name.is_empty() { CompactString::const_new("-") } else { name },
        internet_facing: asset.assumed_exposure() == SsvcExposure::Open,
        criticality: match asset.assumed_criticality() {
            records::SsvcCriticality::Low => BusinessCriticality::Low,
            records::SsvcCriticality::Medium => BusinessCriticality::Medium,
            records::SsvcCriticality::High => BusinessCriticality::High,
            records::SsvcCriticality::VeryHigh => BusinessCriticality::Critical,
        },
        ..TriageAsset::from_software(software)
    })
}
