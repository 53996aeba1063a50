//! Detects a document's format and dispatches its records to that format's parser.

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::files::FeedDocument;
use super::record::{FeedFormat, NullableList, PackageFilter, ParsedRecords, SourceRecord};
use super::{cve, exploitation, nvd, osv};
use crate::error::FeedError;
use crate::input::{SizeLimitError, decode_text};
use crate::{CompactString, InputProblem, limits};

#[derive(Clone, Copy)]
enum DocumentKind {
    SingleRecord(FeedFormat),
    /// NVD's `{"cve": record}`.
    WrappedNvdRecord,
    RecordList,
    Sbom,
    /// NVD 1.1 or CVE JSON 4.
    Retired,
}

pub(super) fn parse_document(
    document: &FeedDocument,
    package_filter: &PackageFilter,
    parsed: &mut ParsedRecords,
) {
    let location = &document.location;
    let bytes = match &document.bytes {
        Ok(bytes) => bytes,
        Err(cause) => return parsed.problems.push(InputProblem::new(location, cause)),
    };
    match decode_text(bytes)
        .map_err(FeedError::from)
        .and_then(|text| parse_text(&text, location, package_filter, parsed))
    {
        Ok(()) => parsed.hashes.push(blake3::hash(bytes).into()),
        Err(cause) => parsed.problems.push(InputProblem::new(location, cause)),
    }
}

fn parse_text(
    text: &str,
    location: &str,
    package_filter: &PackageFilter,
    parsed: &mut ParsedRecords,
) -> Result<(), FeedError> {
    let name = location.trim_end_matches(".gz").to_ascii_lowercase();
    let items = match text.trim_start().bytes().next() {
        None => return Err(FeedError::EmptyFile),
        _ if name.ends_with(".yaml") || name.ends_with(".yml") => {
            let value: serde_json::Value = serde_norway::from_str(text)?;
            parsed.add_record(Ok(parse_record(&value.to_string(), package_filter)?), location);
            return Ok(());
        }
        Some(b'[') => parse_json::<Vec<&RawValue>>(text)?,
        Some(b'{') => match detect_kind(text)? {
            DocumentKind::RecordList => parse_json::<RecordPage>(text)?.vulnerabilities.0,
            kind => {
                parsed.add_record(Ok(parse_record_as(kind, text, package_filter)?), location);
                return Ok(());
            }
        },
        Some(_) if name.ends_with(".json") => return Err(FeedError::NotJson),
        Some(_) => return exploitation::parse_csv(text, location, package_filter, parsed),
    };
    // A list of non-records, such as the CVE list's change log, is reported once rather than per item.
    if !items.is_empty() && items.iter().all(|item| detect_kind(item.get()).is_err()) {
        return Err(FeedError::UnknownFormat);
    }
    for (record_number, item) in (1_u64..).zip(items) {
        parsed.add_record(
            parse_record(item.get(), package_filter),
            format_args!("{location}, record {record_number}"),
        );
    }
    Ok(())
}

#[derive(Deserialize)]
struct RecordPage<'a> {
    #[serde(borrow, alias = "cve_items", alias = "vulns")]
    vulnerabilities: NullableList<&'a RawValue>,
}

#[derive(Deserialize)]
struct NvdWrapper {
    cve: nvd::NvdDocument,
}

fn parse_record(json: &str, package_filter: &PackageFilter) -> Result<SourceRecord, FeedError> {
    parse_record_as(detect_kind(json)?, json, package_filter)
}

fn parse_record_as(
    kind: DocumentKind,
    json: &str,
    package_filter: &PackageFilter,
) -> Result<SourceRecord, FeedError> {
    if json.len() as u64 > limits::RECORD {
        return Err(SizeLimitError::new("one record", limits::RECORD).into());
    }
    match kind {
        DocumentKind::SingleRecord(FeedFormat::Osv) => osv::convert_record(parse_json(json)?, package_filter),
        DocumentKind::SingleRecord(FeedFormat::Cve) => cve::convert_record(parse_json(json)?, package_filter),
        DocumentKind::SingleRecord(FeedFormat::Nvd) => nvd::convert_record(parse_json(json)?, package_filter),
        DocumentKind::SingleRecord(FeedFormat::Kev) => {
            exploitation::convert_kev_entry(parse_json(json)?, package_filter)
        }
        DocumentKind::WrappedNvdRecord => {
            nvd::convert_record(parse_json::<NvdWrapper>(json)?.cve, package_filter)
        }
        DocumentKind::RecordList => Err(FeedError::UnknownFormat),
        DocumentKind::Sbom => Err(FeedError::UnexpectedSbom),
        DocumentKind::Retired => Err(FeedError::RetiredFormat),
    }
}

fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, FeedError> {
    Ok(serde_json::from_str(json)?)
}

/// Reads the top-level keys of `json` until one identifies the format, which is usually the first or second.
fn detect_kind(json: &str) -> Result<DocumentKind, FeedError> {
    let mut detected = None;
    let result = serde_json::Deserializer::from_str(json).deserialize_map(FormatDetector(&mut detected));
    match (detected, result) {
        (Some(kind), _) => Ok(kind),
        (None, Ok(())) => Err(FeedError::UnknownFormat),
        (None, Err(cause)) => Err(cause.into()),
    }
}

struct FormatDetector<'a>(&'a mut Option<DocumentKind>);

impl<'de> Visitor<'de> for FormatDetector<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an advisory")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<CompactString>()? {
            let kind = match key.as_str() {
                "schema_version" | "modified" | "aliases" | "summary" | "details" => {
                    DocumentKind::SingleRecord(FeedFormat::Osv)
                }
                "dataType" | "cveMetadata" | "containers" => DocumentKind::SingleRecord(FeedFormat::Cve),
                "sourceIdentifier" | "vulnStatus" | "lastModified" | "configurations" => {
                    DocumentKind::SingleRecord(FeedFormat::Nvd)
                }
                "cveID" => DocumentKind::SingleRecord(FeedFormat::Kev),
                "cve" => DocumentKind::WrappedNvdRecord,
                "vulnerabilities" | "cve_items" | "vulns" => DocumentKind::RecordList,
                "bomFormat" | "spdxVersion" => DocumentKind::Sbom,
                "CVE_data_type" | "CVE_data_meta" => DocumentKind::Retired,
                _ => {
                    // A record with only `id` and `affected` is OSV, unless a later key identifies another
                    // format.
                    if key == "affected" {
                        *self.0 = Some(DocumentKind::SingleRecord(FeedFormat::Osv));
                    }
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            *self.0 = Some(kind);
            break;
        }
        Ok(())
    }
}
