//! The Open Source Vulnerability format.

use std::ops::Bound;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::product::add_affected_range;
use super::record::{FeedFormat, NullableList, PackageFilter, SourceRecord};
use crate::advisory::is_cve;
use crate::error::FeedError;
use crate::{
    AffectedPackage, CompactString, Package, VerdictBasis, Version, VersionRange, VersionScheme,
    VersionStatus,
};

#[derive(Deserialize)]
pub(super) struct OsvDocument<'a> {
    id: CompactString,
    published: Option<CompactString>,
    modified: Option<CompactString>,
    withdrawn: Option<CompactString>,
    aliases: NullableList<CompactString>,
    upstream: NullableList<CompactString>,
    related: NullableList<CompactString>,
    summary: Option<String>,
    #[serde(borrow)]
    details: Option<&'a RawValue>,
    severity: NullableList<OsvSeverity>,
    affected: NullableList<OsvAffected<'a>>,
    database_specific: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct OsvSeverity {
    score: Option<String>,
}

#[derive(Deserialize)]
struct DatabaseSpecific {
    cwe_ids: NullableList<CompactString>,
}

#[derive(Deserialize)]
struct OsvAffected<'a> {
    package: Option<OsvPackage>,
    severity: NullableList<OsvSeverity>,
    ranges: NullableList<OsvRange>,
    /// Parsed only if the package passes the filter, because these lists are most of a feed's bytes.
    #[serde(borrow)]
    versions: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct OsvPackage {
    ecosystem: Option<CompactString>,
    name: Option<CompactString>,
}

#[derive(Deserialize)]
struct OsvRange {
    #[serde(rename = "type")]
    kind: Option<CompactString>,
    events: NullableList<OsvEvent>,
}

#[derive(Deserialize)]
struct OsvEvent {
    introduced: Option<CompactString>,
    fixed: Option<CompactString>,
    last_affected: Option<CompactString>,
    limit: Option<CompactString>,
}

pub(super) fn convert_record(
    osv: OsvDocument<'_>,
    package_filter: &PackageFilter,
) -> Result<SourceRecord, FeedError> {
    let mut record =
        SourceRecord::new(FeedFormat::Osv, &osv.id, osv.published.as_deref(), osv.modified.as_deref())?;
    record.withdrawn = osv.withdrawn.is_some_and(|time| !time.is_empty());
    record.set_summary_if_empty(osv.summary.as_deref().unwrap_or_default());
    if let Some(details) = osv.details.filter(|_| record.advisory.summary.is_empty()) {
        record.set_summary_if_empty(&serde_json::from_str::<String>(details.get()).unwrap_or_default());
    }
    let severities = osv.severity.iter().chain(osv.affected.iter().flat_map(|entry| entry.severity.iter()));
    severities
        .filter_map(|severity| severity.score.as_deref())
        .for_each(|vector| record.add_cvss_vector(vector));
    // The schema of `database_specific` is unconstrained, so a different structure is not an error.
    if let Some(Ok(DatabaseSpecific { cwe_ids })) =
        osv.database_specific.map(|raw| serde_json::from_str(raw.get()))
    {
        cwe_ids.iter().for_each(|id| record.add_cwe(id));
    }

    let mut is_erratum = false;
    for entry in osv.affected.iter() {
        let Some(OsvPackage { ecosystem: Some(ecosystem), name: Some(name) }) = &entry.package else {
            continue;
        };
        let Some(package) = Package::from_osv_ecosystem(ecosystem, name) else { continue };
        is_erratum |= package.ecosystem.is_some_and(|ecosystem| ecosystem.is_distribution());
        if package_filter.includes(&package) {
            let affected = add_entry_versions(
                entry,
                AffectedPackage::new(&record.advisory.id, package, VerdictBasis::NoVersions),
            );
            record.advisory.affected.push(
                affected
                    .map_err(|cause| FeedError::InvalidVersionList { package_name: name.clone(), cause })?,
            );
        }
    }
    // Before `upstream` existed, distributions listed the CVEs that an erratum fixes under `related`.
    let related = osv.related.0.into_iter().filter(|_| is_erratum && !is_cve(&osv.id));
    record.advisory.cves = osv.upstream.0.into_iter().chain(related).filter(|id| is_cve(id)).collect();
    record.advisory.aliases = osv.aliases.0;
    Ok(record)
}

fn add_entry_versions(
    entry: &OsvAffected<'_>,
    mut affected: AffectedPackage,
) -> serde_json::Result<AffectedPackage> {
    let listed_versions: Vec<CompactString> =
        entry.versions.map_or(Ok(Vec::new()), |raw| serde_json::from_str(raw.get()))?;
    if entry.ranges.is_empty() && !listed_versions.is_empty() {
        affected.default_basis = VerdictBasis::OutsideRanges;
    }
    for osv_range in entry.ranges.iter().filter(|osv_range| osv_range.kind.as_deref() != Some("GIT")) {
        let ranges = evaluate_events(affected.scheme, &osv_range.events);
        let range_default =
            if ranges.is_some() { VerdictBasis::OutsideRanges } else { VerdictBasis::UnreadableRange };
        affected.default_basis = affected.default_basis.max(range_default);
        ranges.into_iter().flatten().for_each(|range| add_affected_range(&mut affected, range));
    }
    // Listed versions nearly always repeat the ranges, so only those outside the ranges are stored.
    let (scheme, range_count) = (affected.scheme, affected.statements.len());
    let mut unordered_versions = Vec::new();
    for text in listed_versions {
        let Ok(version) = Version::parse(scheme, &text) else {
            unordered_versions.push(text);
            continue;
        };
        let mut statements = affected.statements.iter().take(range_count);
        if !statements.any(|statement| {
            statement.status == VersionStatus::Affected && statement.range.contains(&version)
        }) {
            affected.add_statement(VersionRange::from_version(version), VersionStatus::Affected);
            affected.default_basis = affected.default_basis.max(VerdictBasis::Unlisted);
        }
    }
    affected.unordered_versions = unordered_versions.into();
    Ok(affected)
}

#[derive(Clone, Copy)]
enum EventKind {
    Introduced,
    Fixed,
    LastAffected,
}

/// Returns the affected ranges of `events` by the OSV evaluation algorithm, or `None` if a bound is not a
/// version or no `introduced` event exists.
fn evaluate_events(scheme: VersionScheme, events: &[OsvEvent]) -> Option<Vec<VersionRange>> {
    let parse_version = |text: &str| Version::parse(scheme, text).ok();
    let (mut parsed_events, mut limits) = (Vec::new(), Vec::new());
    for event in events {
        match event.introduced.as_deref() {
            Some("0") => parsed_events.push((None, EventKind::Introduced)),
            Some(text) => parsed_events.push((Some(parse_version(text)?), EventKind::Introduced)),
            None => {}
        }
        for (text, event_kind) in
            [(&event.fixed, EventKind::Fixed), (&event.last_affected, EventKind::LastAffected)]
        {
            if let Some(text) = text {
                parsed_events.push((Some(parse_version(text)?), event_kind));
            }
        }
        match event.limit.as_deref() {
            Some("*") => limits.push(None),
            Some(text) => limits.push(Some(parse_version(text)?)),
            None => {}
        }
    }
    parsed_events.iter().find(|(_, event_kind)| matches!(event_kind, EventKind::Introduced))?;
    parsed_events.sort_by(|(left, _), (right, _)| left.cmp(right));

    let (mut ranges, mut open_lower_bound) = (Vec::new(), None);
    for (version, event_kind) in parsed_events {
        let upper = match event_kind {
            EventKind::Introduced => {
                open_lower_bound.get_or_insert(version.map_or(Bound::Unbounded, Bound::Included));
                continue;
            }
            EventKind::Fixed => Bound::Excluded(version?),
            EventKind::LastAffected => Bound::Included(version?),
        };
        ranges.extend(open_lower_bound.take().map(|lower| VersionRange { lower, upper }));
    }
    ranges.extend(open_lower_bound.map(|lower| VersionRange { lower, upper: Bound::Unbounded }));
    if let Some(limit) =
        limits.into_iter().collect::<Option<Vec<_>>>().and_then(|versions| versions.into_iter().max())
    {
        ranges.iter_mut().for_each(|range| range.truncate_before(&limit));
    }
    ranges.retain(|range| !range.is_empty());
    Some(ranges)
}
