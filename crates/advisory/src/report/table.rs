//! Plain-text table output for a terminal.

use std::io::{self, Write};

use super::FindingsReport;
use super::json_csv::format_optional;
use crate::input::sanitize_line;
use crate::{AdvisoryFinding, MatchVerdict};

const HEADER: [&str; 9] =
    ["PRIORITY", "ADVISORY", "ASSET", "SOFTWARE", "FIXED IN", "KEV", "EPSS", "CVSS", "REASON"];
/// The maximum column width. A longer cell is written in full but does not widen its column.
const MAX_COLUMN_WIDTH: usize = 44;

fn format_cells(finding: &AdvisoryFinding<'_>) -> [String; 9] {
    let AdvisoryFinding { asset, advisory, .. } = finding;
    let has_generated_id =
        asset.id.starts_with("pkg:") || asset.id == format!("{}@{}", asset.package.name, asset.version);
    [
        match finding.verdict() {
            MatchVerdict::Affected => finding.compute_priority().to_string(),
            other => other.to_string(),
        },
        advisory.id.to_string(),
        format_optional((!has_generated_id).then_some(&asset.id)),
        format!("{} {}", asset.package.name, asset.version),
        format_optional(finding.fixed),
        format_optional(advisory.kev.map(|_| "yes")),
        format_optional(advisory.epss.map(|epss| format!("{:.3}", epss.score))),
        format_optional(advisory.cvss.map(|cvss| cvss.score())),
        finding.format_reason().to_string(),
    ]
    .map(|cell| sanitize_line(&cell))
}

impl FindingsReport<'_> {
    /// Writes the affected and unknown findings, the not-affected ones if `include_not_affected` is set, and
    /// then the summary.
    pub fn write_table(&self, writer: &mut impl Write, include_not_affected: bool) -> io::Result<()> {
        let format_rows = || {
            self.findings
                .iter()
                .filter(|finding| include_not_affected || finding.verdict() != MatchVerdict::NotAffected)
                .map(format_cells)
        };
        // A column whose cells are all empty has width 0 and is omitted.
        let mut widths = [0; HEADER.len()];
        for row in format_rows() {
            for ((width, cell), title) in widths.iter_mut().zip(&row).zip(HEADER) {
                if !cell.is_empty() {
                    *width = cell.chars().count().clamp(title.len(), MAX_COLUMN_WIDTH).max(*width);
                }
            }
        }
        if widths.iter().any(|width| *width > 0) {
            for row in std::iter::once(HEADER.map(String::from)).chain(format_rows()) {
                let columns = row.iter().zip(widths).filter(|(_, width)| *width > 0);
                let line: String = columns.map(|(cell, width)| format!("{cell:width$}  ")).collect();
                writeln!(writer, "{}", line.trim_end())?;
            }
            writeln!(writer)?;
        }
        writeln!(writer, "{}", self.summary)
    }
}
