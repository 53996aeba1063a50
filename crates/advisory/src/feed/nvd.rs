//! Records of the National Vulnerability Database's 2.0 API and feeds.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::Deserialize;

use super::cve_products::{CveProduct, build_product_entries};
use super::product::{add_affected_range, build_platform_condition, merge_entries, parse_operating_system};
use super::record::{
    CvssData, FeedFormat, LocalizedText, NullableList, PackageFilter, SourceRecord, parse_date,
    select_english_text,
};
use crate::cpe::CpeName;
use crate::error::FeedError;
use crate::input::filter_placeholder;
use crate::{
    AffectedPackage, CompactString, KevListing, Package, VerdictBasis, Version, VersionRange, VersionScheme,
    VersionStatus,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NvdDocument {
    id: CompactString,
    published: Option<CompactString>,
    last_modified: Option<CompactString>,
    vuln_status: Option<CompactString>,
    descriptions: NullableList<LocalizedText>,
    metrics: Option<BTreeMap<CompactString, NullableList<NvdMetric>>>,
    weaknesses: NullableList<NvdWeakness>,
    configurations: NullableList<CpeConfiguration>,
    affected: NullableList<EmbeddedProducts>,
    cisa_exploit_add: Option<CompactString>,
    cisa_action_due: Option<CompactString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NvdMetric {
    #[serde(rename = "type")]
    kind: Option<CompactString>,
    cvss_data: Option<CvssData>,
}

#[derive(Deserialize)]
struct NvdWeakness {
    description: NullableList<LocalizedText>,
}

/// A copy of a CVE record's `affected` list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EmbeddedProducts {
    affected_data: NullableList<CveProduct>,
}

#[derive(Deserialize)]
pub(super) struct CpeConfiguration {
    operator: Option<CompactString>,
    negate: Option<bool>,
    nodes: NullableList<CpeNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CpeNode {
    operator: Option<CompactString>,
    negate: Option<bool>,
    cpe_match: NullableList<CpeMatch>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CpeMatch {
    vulnerable: bool,
    criteria: String,
    version_start_including: Option<CompactString>,
    version_start_excluding: Option<CompactString>,
    version_end_including: Option<CompactString>,
    version_end_excluding: Option<CompactString>,
}

pub(super) fn convert_record(
    nvd: NvdDocument,
    package_filter: &PackageFilter,
) -> Result<SourceRecord, FeedError> {
    let mut record =
        SourceRecord::new(FeedFormat::Nvd, &nvd.id, nvd.published.as_deref(), nvd.last_modified.as_deref())?;
    record.withdrawn = nvd.vuln_status.is_some_and(|status| status.eq_ignore_ascii_case("rejected"));
    record.set_summary_if_empty(select_english_text(&nvd.descriptions));
    let mut metrics: Vec<&NvdMetric> =
        nvd.metrics.iter().flatten().flat_map(|(_, list)| list.iter()).collect();
    metrics.sort_by_key(|metric| metric.kind.as_deref() != Some("Primary"));
    for vector in metrics.iter().filter_map(|metric| metric.cvss_data.as_ref()?.vector_string.as_deref()) {
        record.add_cvss_vector(vector);
    }
    for weakness in nvd.weaknesses.iter().flat_map(|weakness| weakness.description.iter()) {
        record.add_cwe(weakness.value.as_deref().unwrap_or_default());
    }
    let due = parse_date(nvd.cisa_action_due.as_deref());
    record.advisory.kev = nvd.cisa_exploit_add.map(|added| KevListing {
        added: parse_date(Some(&added)),
        due,
        ransomware: false,
    });
    let mut affected = build_cpe_entries(&record.advisory.id, &nvd.configurations, package_filter);
    for embedded in nvd.affected.iter() {
        affected.extend(build_product_entries(&record.advisory.id, &embedded.affected_data, package_filter));
    }
    record.advisory.affected = affected;
    Ok(record)
}

pub(super) fn build_cpe_entries(
    source: &str,
    configurations: &[CpeConfiguration],
    package_filter: &PackageFilter,
) -> Vec<AffectedPackage> {
    let mut entries = Vec::new();
    for configuration in configurations {
        let is_and_operator = |operator: &Option<CompactString>| operator.as_deref() == Some("AND");
        let is_conjunction = is_and_operator(&configuration.operator)
            || configuration.nodes.iter().any(|node| is_and_operator(&node.operator));
        let is_negated = configuration.negate == Some(true)
            || configuration.nodes.iter().any(|node| node.negate == Some(true));
        let parse_matches = || {
            let matches = configuration.nodes.iter().flat_map(|node| node.cpe_match.iter());
            matches.filter_map(|cpe_match| Some((cpe_match, CpeName::parse(&cpe_match.criteria)?)))
        };
        let platforms: Vec<CompactString> = parse_matches()
            .filter(|(cpe_match, _)| is_conjunction && !cpe_match.vulnerable)
            .map(|(_, cpe)| cpe.product)
            .collect();
        let platforms = build_platform_condition(&platforms);
        for (cpe_match, cpe) in parse_matches().filter(|(cpe_match, _)| cpe_match.vulnerable) {
            let package = Package::from_product(&cpe.vendor, &cpe.product);
            if !package_filter.includes(&package) {
                continue;
            }
            let mut entry = AffectedPackage::new(source, package, VerdictBasis::NoVersions);
            if !is_negated {
                add_cpe_versions(cpe_match, &cpe, &mut entry);
            }
            // Firmware implies its paired device, so the device is not a condition.
            entry.required_platforms = if !platforms.is_empty() && !cpe.product.ends_with("_firmware") {
                platforms.iter().take(64).cloned().collect()
            } else if parse_operating_system(&cpe.target).is_some() {
                build_platform_condition([&cpe.target])
            } else {
                build_platform_condition(filter_placeholder(&cpe.edition).map(|_| &cpe.edition))
            };
            entries.push(entry);
        }
    }
    merge_entries(entries, |first, mut next| {
        first.default_basis = first.default_basis.max(next.default_basis);
        first.statements.append(&mut next.statements);
    })
}

/// Adds the versions of `cpe_match` to `entry`. A bounded range is treated as complete, because an analyst
/// determined it. A list of single versions often has only the tested ones.
fn add_cpe_versions(cpe_match: &CpeMatch, cpe: &CpeName, entry: &mut AffectedPackage) {
    let parse_version = |text: &str| Version::parse(VersionScheme::Generic, text).ok();
    let parse_bound =
        |including: &Option<CompactString>, excluding: &Option<CompactString>| match (including, excluding) {
            (_, Some(text)) => parse_version(text).map(Bound::Excluded),
            (Some(text), None) => parse_version(text).map(Bound::Included),
            (None, None) => Some(Bound::Unbounded),
        };
    let lower = parse_bound(&cpe_match.version_start_including, &cpe_match.version_start_excluding);
    let upper = parse_bound(&cpe_match.version_end_including, &cpe_match.version_end_excluding);
    match lower
        .zip(upper)
        .map(|(lower, upper)| VersionRange { lower, upper })
        .filter(|range| !range.is_empty())
    {
        None => entry.default_basis = VerdictBasis::UnreadableRange,
        Some(range) if range != VersionRange::ALL => {
            entry.default_basis = VerdictBasis::OutsideRanges;
            add_affected_range(entry, range);
        }
        Some(_) => match parse_version(&cpe.format_full_version()).map(VersionRange::from_version) {
            Some(range) => {
                entry.default_basis = VerdictBasis::Unlisted;
                if cpe.update.is_empty() {
                    add_affected_range(entry, range)
                } else {
                    entry.add_statement(range, VersionStatus::Affected)
                }
            }
            // `*` meant every version at the time of analysis, and is rarely updated after a fix is released.
            None => entry.add_statement(VersionRange::ALL, VersionStatus::Ambiguous),
        },
    }
}
