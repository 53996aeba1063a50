//! CVE JSON 5, with the containers that CISA and other authorised publishers add.

use serde::Deserialize;
use serde_json::Value;

use super::cve_products::{CveProduct, build_product_entries};
use super::nvd::{CpeConfiguration, build_cpe_entries};
use super::record::{
    CvssData, FeedFormat, LocalizedText, NullableList, PackageFilter, SourceRecord, parse_date,
    select_english_text,
};
use crate::error::FeedError;
use crate::{CompactString, KevListing};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CveDocument {
    cve_metadata: CveMetadata,
    containers: Option<CveContainers>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CveMetadata {
    cve_id: CompactString,
    state: Option<CompactString>,
    date_published: Option<CompactString>,
    date_updated: Option<CompactString>,
}

#[derive(Deserialize)]
struct CveContainers {
    cna: CveContainer,
    adp: NullableList<CveContainer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CveContainer {
    title: Option<String>,
    descriptions: NullableList<LocalizedText>,
    affected: NullableList<CveProduct>,
    cpe_applicability: NullableList<CpeConfiguration>,
    metrics: NullableList<CveMetric>,
    problem_types: NullableList<ProblemType>,
}

#[derive(Deserialize)]
struct CveMetric {
    #[serde(rename = "cvssV4_0")]
    cvss_v4_0: Option<CvssData>,
    #[serde(rename = "cvssV3_1")]
    cvss_v3_1: Option<CvssData>,
    #[serde(rename = "cvssV3_0")]
    cvss_v3_0: Option<CvssData>,
    #[serde(rename = "cvssV2_0")]
    cvss_v2_0: Option<CvssData>,
    other: Option<Value>,
}

#[derive(Deserialize)]
struct ProblemType {
    descriptions: NullableList<CweReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CweReference {
    cwe_id: Option<CompactString>,
}

pub(super) fn convert_record(
    cve: CveDocument,
    package_filter: &PackageFilter,
) -> Result<SourceRecord, FeedError> {
    let CveMetadata { cve_id, state, date_published, date_updated } = cve.cve_metadata;
    let mut record =
        SourceRecord::new(FeedFormat::Cve, &cve_id, date_published.as_deref(), date_updated.as_deref())?;
    record.withdrawn = state.is_some_and(|state| state.eq_ignore_ascii_case("rejected"));
    let Some(CveContainers { cna, adp }) = cve.containers else {
        return if record.withdrawn { Ok(record) } else { Err(FeedError::MissingContainers { cve_id }) };
    };
    record.set_summary_if_empty(cna.title.as_deref().unwrap_or_default());
    record.set_summary_if_empty(select_english_text(&cna.descriptions));
    for container in std::iter::once(&cna).chain(adp.iter()) {
        for metric in container.metrics.iter() {
            let vectors = [&metric.cvss_v3_1, &metric.cvss_v3_0, &metric.cvss_v4_0, &metric.cvss_v2_0];
            for vector in vectors.into_iter().filter_map(|vector| vector.as_ref()?.vector_string.as_deref()) {
                record.add_cvss_vector(vector);
            }
            metric.other.iter().for_each(|other| apply_cisa_assessment(other, &mut record));
        }
        let weaknesses = container.problem_types.iter().flat_map(|problem| problem.descriptions.iter());
        weaknesses.filter_map(|weakness| weakness.cwe_id.as_deref()).for_each(|id| record.add_cwe(id));
        let advisory = &mut record.advisory;
        advisory.affected.extend(build_product_entries(&advisory.id, &container.affected, package_filter));
        advisory.affected.extend(build_cpe_entries(
            &advisory.id,
            &container.cpe_applicability,
            package_filter,
        ));
    }
    Ok(record)
}

/// Applies CISA's `ssvc` or `kev` metric in `other` to `record`.
fn apply_cisa_assessment(other: &Value, record: &mut SourceRecord) {
    let advisory = &mut record.advisory;
    match other.get("type").and_then(Value::as_str) {
        Some("kev") => {
            let added = parse_date(other.pointer("/content/dateAdded").and_then(Value::as_str));
            advisory.kev = Some(KevListing { added, ..KevListing::default() });
        }
        Some("ssvc") => {
            for option in other.pointer("/content/options").and_then(Value::as_array).into_iter().flatten() {
                let get_value = |key| option.get(key).and_then(Value::as_str);
                if let Some(Ok(exploitation)) = get_value("Exploitation").map(str::parse) {
                    advisory.exploitation = advisory.exploitation.max(exploitation);
                }
                let automatable = get_value("Automatable").map(|value| value.eq_ignore_ascii_case("yes"));
                advisory.automatable = advisory.automatable.max(automatable);
            }
        }
        _ => {}
    }
}
