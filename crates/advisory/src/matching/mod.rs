//! Matches assets against advisories.

mod finding;
mod query;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

pub use finding::AdvisoryFinding;
pub(crate) use query::AssetQuery;
use query::MatchQuality;

use crate::advisory::is_cve;
use crate::{
    AffectedPackage, CompactString, Ecosystem, InventoryAsset, MatchVerdict, MergedAdvisory, VerdictBasis,
    Version, VersionRange,
};

/// Maps each package key to the advisory entries that have it.
#[derive(Debug)]
pub(crate) struct NameIndex(HashMap<CompactString, NameOccurrences>);

#[derive(Debug, Default)]
struct NameOccurrences {
    /// Pairs of an advisory index and an index into that advisory's `affected`.
    entries: Vec<(usize, usize)>,
    first_vendor: Option<CompactString>,
    has_several_vendors: bool,
}

/// An entry whose package matches one of the asset's lookup keys.
struct EntryMatch<'a> {
    advisory_index: usize,
    entry_index: usize,
    quality: MatchQuality,
    entry: &'a AffectedPackage,
}

impl NameIndex {
    pub fn new(advisories: &[MergedAdvisory]) -> Self {
        let mut index: HashMap<CompactString, NameOccurrences> = HashMap::default();
        for (advisory_index, advisory) in advisories.iter().enumerate() {
            for (entry_index, entry) in advisory.affected.iter().enumerate() {
                let occurrences = index.entry(entry.package.to_index_key()).or_default();
                occurrences.entries.push((advisory_index, entry_index));
                if let Some(vendor) = entry.package.to_vendor_key() {
                    occurrences.has_several_vendors |=
                        *occurrences.first_vendor.get_or_insert_with(|| vendor.clone()) != vendor;
                }
            }
        }
        Self(index)
    }

    pub fn match_asset<'a>(
        &self,
        advisories: &'a [MergedAdvisory],
        asset: &'a InventoryAsset,
    ) -> Vec<AdvisoryFinding<'a>> {
        let query = AssetQuery::new(asset);
        let mut matches = Vec::new();
        for lookup_key in &query.lookup_keys {
            let Some(occurrences) = self.0.get(&lookup_key.key) else { continue };
            matches.extend(occurrences.entries.iter().filter_map(|&(advisory_index, entry_index)| {
                let entry = advisories.get(advisory_index)?.affected.get(entry_index)?;
                let quality = lookup_key.match_package(&entry.package, occurrences.has_several_vendors)?;
                Some(EntryMatch { advisory_index, entry_index, quality, entry })
            }));
        }
        matches.sort_by_key(|matched| (matched.advisory_index, matched.entry_index));
        let build_group_finding = |group: &[EntryMatch<'a>]| {
            let advisory = advisories.get(group.first()?.advisory_index)?;
            build_finding(&query, advisory, group.iter().map(|matched| (matched.quality, matched.entry)))
        };
        matches
            .chunk_by(|left, right| left.advisory_index == right.advisory_index)
            .filter_map(build_group_finding)
            .collect()
    }
}

impl MergedAdvisory {
    /// Returns this advisory's finding for `asset`, or `None` if it does not name the asset's software.
    ///
    /// Unlike [`crate::AdvisoryDatabase::match_asset`], this cannot detect that other advisories use the
    /// same name for another vendor's product.
    pub fn match_asset<'a>(&'a self, asset: &'a InventoryAsset) -> Option<AdvisoryFinding<'a>> {
        let query = AssetQuery::new(asset);
        let match_entry = |entry: &'a AffectedPackage| {
            let key = entry.package.to_index_key();
            let lookup_keys = query.lookup_keys.iter().filter(|lookup_key| lookup_key.key == key);
            Some((
                lookup_keys.filter_map(|lookup_key| lookup_key.match_package(&entry.package, false)).max()?,
                entry,
            ))
        };
        build_finding(
            &query,
            self,
            self.affected.iter().filter_map(match_entry).collect::<SmallVec<_, 8>>().iter().copied(),
        )
    }
}

/// The verdict of one entry for the asset.
#[derive(Clone, Copy)]
struct EntryVerdict<'a> {
    basis: VerdictBasis,
    entry: &'a AffectedPackage,
    range: Option<&'a VersionRange>,
}

impl EntryVerdict<'_> {
    /// Returns whether this verdict contradicts `other`, which lists the version as affected. OSV entries
    /// only add affected versions, whereas a vendor and NVD each give a complete list.
    fn contradicts(&self, other: &AffectedPackage) -> bool {
        let is_complete_list = |entry: &AffectedPackage| {
            entry.package.ecosystem.is_none() && entry.required_platforms.is_empty()
        };
        self.basis == VerdictBasis::DeclaredUnaffected
            || (self.basis == VerdictBasis::OutsideRanges
                && is_complete_list(self.entry)
                && is_complete_list(other))
    }
}

/// Combines the entries in `matches` that have the highest match quality into one finding.
fn build_finding<'a>(
    query: &AssetQuery<'a>,
    advisory: &'a MergedAdvisory,
    matches: impl Iterator<Item = (MatchQuality, &'a AffectedPackage)> + Clone,
) -> Option<AdvisoryFinding<'a>> {
    let quality = matches.clone().map(|(quality, _)| quality).max()?;
    let entries = matches.filter(|(entry_quality, _)| *entry_quality == quality).map(|(_, entry)| entry);
    let applies_to_release = |entry: &AffectedPackage, release: &CompactString| {
        entry.package.release.as_ref().is_none_or(|entry_release| entry_release == release)
    };
    let release =
        query.releases.iter().find(|release| entries.clone().any(|entry| applies_to_release(entry, release)));

    let mut entry_verdicts: SmallVec<EntryVerdict, 8> = SmallVec::new();
    if release.is_none() && !query.releases.is_empty() {
        // An erratum applies only to its own releases, but a CVE may affect a release that its record omits.
        let entry = entries.clone().find(|entry| is_cve(&entry.source) || entry.source.contains("-CVE-"))?;
        entry_verdicts.push(EntryVerdict { basis: VerdictBasis::OtherRelease, entry, range: None });
    } else {
        let entries =
            entries.filter(|entry| release.is_none_or(|release| applies_to_release(entry, release)));
        entry_verdicts.extend(entries.map(|entry| evaluate_entry(query, quality, entry)));
    }

    let mut best = *entry_verdicts.iter().rev().max_by_key(|entry_verdict| entry_verdict.basis)?;
    let sources =
        entry_verdicts.iter().filter(|entry_verdict| entry_verdict.basis.verdict() == best.basis.verdict());
    let mut ids: Vec<&str> = sources.map(|entry_verdict| entry_verdict.entry.source.as_str()).collect();
    if release.is_none() && has_conflicting_releases(&entry_verdicts) {
        best.basis = VerdictBasis::UnstatedRelease;
    } else if best.basis.verdict() == MatchVerdict::NotAffected
        && quality == MatchQuality::Product
        && is_tracked_downstream(query, advisory)
    {
        (best.basis, best.range) = (VerdictBasis::MaybeBackported, None);
    } else if best.basis == VerdictBasis::InRange
        && let Some(contradiction) =
            entry_verdicts.iter().find(|entry_verdict| entry_verdict.contradicts(best.entry))
    {
        best.basis = VerdictBasis::Conflict;
        ids.push(&contradiction.entry.source);
    }
    ids.sort_unstable();
    ids.dedup();
    let fixed = (best.basis == VerdictBasis::InRange)
        .then(|| find_lowest_fix(query, quality, best.entry, &entry_verdicts))
        .flatten();
    Some(AdvisoryFinding {
        asset: query.asset,
        advisory,
        basis: best.basis,
        entry: best.entry,
        range: best.range,
        fixed,
        ids,
    })
}

fn evaluate_entry<'a>(
    query: &AssetQuery<'_>,
    quality: MatchQuality,
    entry: &'a AffectedPackage,
) -> EntryVerdict<'a> {
    let (basis, range) = query.with_version(quality, entry.scheme, |version| match version {
        _ if quality == MatchQuality::NameOnly => (VerdictBasis::AmbiguousName, None),
        Some(version) => entry.evaluate_version(version),
        None if entry.unordered_versions.contains(&query.asset.version) => (VerdictBasis::InRange, None),
        None if entry.ranges().next().is_none() && entry.default_basis != VerdictBasis::OutsideRanges => {
            (entry.default_basis, None)
        }
        // Some packages, such as malicious ones, are affected in every version.
        None => match entry.ranges().find(|range| **range == VersionRange::ALL) {
            Some(range) if entry.statements.len() == 1 => (VerdictBasis::InRange, Some(range)),
            _ => (VerdictBasis::UnreadableVersion, None),
        },
    });
    let basis = match basis {
        VerdictBasis::InRange if quality == MatchQuality::Product && query.upstream_version.is_some() => {
            VerdictBasis::MaybeBackported
        }
        VerdictBasis::InRange if !query.matches_any_platform(&entry.required_platforms) => {
            VerdictBasis::OnlyOnPlatform
        }
        other => other,
    };
    EntryVerdict { basis, entry, range }
}

/// Returns whether the asset is a distribution build that `advisory` tracks separately. Distributions also
/// backport vulnerable code, so an upstream range cannot show that such a build is unaffected.
fn is_tracked_downstream(query: &AssetQuery<'_>, advisory: &MergedAdvisory) -> bool {
    let is_downstream = |entry: &AffectedPackage| {
        entry.package.ecosystem.is_some_and(Ecosystem::is_distribution)
            && query.lookup_keys.iter().any(|lookup_key| lookup_key.key == entry.package.to_index_key())
    };
    query.upstream_version.is_some() && advisory.affected.iter().any(is_downstream)
}

fn has_conflicting_releases(entry_verdicts: &[EntryVerdict<'_>]) -> bool {
    if entry_verdicts.iter().all(|entry_verdict| entry_verdict.entry.package.release.is_none()) {
        return false;
    }
    let by_release = entry_verdicts
        .iter()
        .map(|entry_verdict| (&entry_verdict.entry.package.release, entry_verdict.basis))
        .into_grouping_map()
        .max();
    !by_release.values().map(|basis| basis.verdict()).all_equal()
}

/// Returns the lowest later version that one entry lists as fixed and no entry lists as affected.
fn find_lowest_fix<'a>(
    query: &AssetQuery<'_>,
    quality: MatchQuality,
    best: &AffectedPackage,
    entry_verdicts: &[EntryVerdict<'a>],
) -> Option<&'a Version> {
    let entries = entry_verdicts.iter().map(|entry_verdict| entry_verdict.entry);
    let entries =
        entries.filter(|entry| entry.scheme == best.scheme && entry.package.release == best.package.release);
    query.with_version(quality, best.scheme, |installed| {
        let fixes = entries.clone().flat_map(AffectedPackage::ranges).filter_map(VersionRange::fixed);
        let mut fixes: SmallVec<&Version, 8> = fixes.filter(|fix| Some(*fix) > installed).collect();
        fixes.sort();
        fixes.into_iter().find(|fix| {
            entries.clone().all(|entry| !matches!(entry.evaluate_version(fix), (VerdictBasis::InRange, _)))
        })
    })
}
