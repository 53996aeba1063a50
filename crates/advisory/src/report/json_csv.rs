//! JSON and CSV output.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use super::{DisplayValue, FindingsReport, write_json_array};
use crate::{
    AdvisoryFinding, CompactString, CvssScore, MatchVerdict, SsvcCriticality, SsvcExploitation, SsvcExposure,
    SsvcPriority, VerdictBasis, Version, VersionRange,
};

#[derive(Serialize)]
struct FindingRow<'a, R: Display> {
    asset_id: &'a str,
    purl: Option<&'a str>,
    name: &'a str,
    version: &'a str,
    advisory: &'a str,
    ids: &'a [&'a str],
    aliases: &'a [CompactString],
    verdict: MatchVerdict,
    basis: VerdictBasis,
    #[serde(bound = "")]
    reason: DisplayValue<R>,
    range: Option<DisplayValue<&'a VersionRange>>,
    fixed_version: Option<&'a Version>,
    priority: Option<SsvcPriority>,
    exploitation: SsvcExploitation,
    kev: bool,
    epss: Option<f32>,
    cvss: Option<CvssScore>,
    exposure: SsvcExposure,
    criticality: SsvcCriticality,
    summary: &'a str,
}

fn build_finding_row<'a>(finding: &'a AdvisoryFinding<'a>) -> FindingRow<'a, impl Display> {
    let AdvisoryFinding { asset, advisory, .. } = finding;
    FindingRow {
        asset_id: &asset.id,
        purl: asset.purl.as_deref(),
        name: &asset.package.name,
        version: &asset.version,
        advisory: &advisory.id,
        ids: &finding.ids,
        aliases: &advisory.aliases,
        verdict: finding.verdict(),
        basis: finding.basis,
        reason: DisplayValue(finding.format_reason()),
        range: finding.range.map(DisplayValue),
        fixed_version: finding.fixed,
        priority: (finding.verdict() == MatchVerdict::Affected).then(|| finding.compute_priority()),
        exploitation: advisory.exploitation,
        kev: advisory.kev.is_some(),
        epss: advisory.epss.map(|epss| epss.score),
        cvss: advisory.cvss.map(|cvss| cvss.score()),
        exposure: asset.assumed_exposure(),
        criticality: asset.assumed_criticality(),
        summary: &advisory.summary,
    }
}

/// A header name and the function that formats the cell.
type CsvColumn = (&'static str, fn(&AdvisoryFinding<'_>) -> String);

const CSV_COLUMNS: [CsvColumn; 17] = [
    ("asset_id", |finding| finding.asset.id.to_string()),
    ("purl", |finding| format_optional(finding.asset.purl.as_ref())),
    ("name", |finding| finding.asset.package.name.to_string()),
    ("version", |finding| finding.asset.version.to_string()),
    ("advisory", |finding| finding.advisory.id.to_string()),
    ("ids", |finding| finding.ids.join(" ")),
    ("verdict", |finding| finding.verdict().to_string()),
    ("reason", |finding| finding.format_reason().to_string()),
    ("fixed_version", |finding| format_optional(finding.fixed)),
    ("priority", |finding| {
        format_optional((finding.verdict() == MatchVerdict::Affected).then(|| finding.compute_priority()))
    }),
    ("exploitation", |finding| finding.advisory.exploitation.to_string()),
    ("kev", |finding| finding.advisory.kev.is_some().to_string()),
    ("epss", |finding| format_optional(finding.advisory.epss.map(|epss| epss.score))),
    ("cvss", |finding| format_optional(finding.advisory.cvss.map(|cvss| cvss.score()))),
    ("exposure", |finding| finding.asset.assumed_exposure().to_string()),
    ("criticality", |finding| finding.asset.assumed_criticality().to_string()),
    ("summary", |finding| finding.advisory.summary.to_string()),
];

pub(super) fn format_optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Prefixes `cell` with an apostrophe if a spreadsheet would evaluate it as a formula.
fn escape_formula(mut cell: String) -> String {
    if cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.insert(0, '\'');
    }
    cell
}

/// Like `escape_formula`, but also escapes a version that a spreadsheet would convert to another number
/// (`1.10`) or a date (`3-1`).
fn escape_version(cell: String) -> String {
    let is_rewritten = match cell.parse::<f64>() {
        Ok(number) => number.to_string() != cell,
        Err(_) => !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit() || b"-:".contains(&byte)),
    };
    if is_rewritten { format!("'{cell}") } else { escape_formula(cell) }
}

/// Converts `error` and preserves its I/O error kind, so that callers can detect a broken pipe.
fn convert_csv_error(error: csv::Error) -> io::Error {
    let kind = match error.kind() {
        csv::ErrorKind::Io(cause) => cause.kind(),
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl FindingsReport<'_> {
    pub fn write_json(&self, writer: &mut impl Write) -> io::Result<()> {
        writer.write_all(b"{\"summary\":")?;
        serde_json::to_writer(&mut *writer, &self.summary)?;
        write!(writer, ",\n\"advisories_digest\":\"{}\"", self.advisories.digest())?;
        write!(writer, ",\n\"inventory_digest\":\"{}\",\n\"problems\":", self.inventory.digest)?;
        write_json_array(writer, self.problems())?;
        writer.write_all(b",\n\"assets_not_named\":")?;
        let assets = self.unmatched_assets.iter().map(|asset| {
            serde_json::json!({"asset_id": asset.id, "purl": asset.purl, "name": asset.package.name, "version": asset.version})
        });
        write_json_array(writer, assets)?;
        writer.write_all(b",\n\"findings\":")?;
        write_json_array(writer, self.findings.iter().map(build_finding_row))?;
        writer.write_all(b"}\n")
    }

    pub fn write_csv(&self, writer: &mut impl Write) -> io::Result<()> {
        // Quoting every cell prevents a spreadsheet that uses semicolon delimiters from splitting it.
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(writer);

        writer.write_record(CSV_COLUMNS.map(|(name, _)| name)).map_err(convert_csv_error)?;
        for finding in &self.findings {
            let cells = CSV_COLUMNS.map(|(name, format_cell)| {
                let escape_cell = if name.ends_with("version") { escape_version } else { escape_formula };
                escape_cell(format_cell(finding))
            });
            writer.write_record(cells).map_err(convert_csv_error)?;
        }
        writer.flush()
    }
}
