//! OpenVEX 0.2.0 output.

use std::io::{self, Write};
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::{FindingsReport, write_json_array};
use crate::error::OpenVexError;
use crate::{AdvisoryFinding, InventoryAsset, MatchVerdict};

/// Characters that are accepted in a purl but invalid in an IRI.
const IRI_ESCAPE_SET: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}')
    .add(b'[')
    .add(b']');
const NAME_ESCAPE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl FindingsReport<'_> {
    /// Writes an OpenVEX document by `author`, dated `time`. Returns an error and writes nothing if there are
    /// no findings, because the format requires at least one statement.
    pub fn write_openvex(&self, writer: &mut impl Write, author: &str, time: SystemTime) -> io::Result<()> {
        if self.findings.is_empty() {
            return Err(io::Error::other(OpenVexError::NoFindings));
        }
        let timestamp = DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Secs, true);
        let id =
            blake3::hash([self.advisories.digest(), &self.inventory.digest, &timestamp].concat().as_bytes());
        let header_fields = [
            ("@context", json!("https://openvex.dev/ns/v0.2.0")),
            ("@id", json!(format!("urn:appsec-gym:vex:{}", id.to_hex()))),
            ("author", json!(author)),
            ("timestamp", json!(timestamp)),
            ("version", json!(1)),
            ("tooling", json!(concat!("appsec-gym ", env!("CARGO_PKG_VERSION")))),
        ];
        writer.write_all(b"{")?;
        for (key, value) in header_fields {
            writeln!(writer, "\"{key}\":{value},")?;
        }
        writer.write_all(b"\"statements\":")?;
        // Findings are sorted by verdict, so each product keeps its most severe one, however many assets run
        // it.
        let unique_findings =
            self.findings.iter().unique_by(|finding| (&finding.advisory.id, build_product_id(finding.asset)));
        write_json_array(writer, unique_findings.map(build_statement))?;
        writer.write_all(b"}\n")
    }
}

fn build_product_id(asset: &InventoryAsset) -> String {
    let encode_name = |text| utf8_percent_encode(text, NAME_ESCAPE_SET);
    match &asset.purl {
        // A purl without a version would apply the statement to every version.
        Some(purl) if purl.parse::<packageurl::PackageUrl>().is_ok_and(|purl| purl.version().is_some()) => {
            utf8_percent_encode(purl, IRI_ESCAPE_SET).to_string()
        }
        _ => format!(
            "urn:appsec-gym:asset:{}:{}:{}",
            encode_name(&asset.id),
            encode_name(&asset.package.name),
            encode_name(&asset.version)
        ),
    }
}

fn build_statement(finding: &AdvisoryFinding<'_>) -> Value {
    let AdvisoryFinding { asset, advisory, .. } = finding;
    let id = build_product_id(asset);
    let mut identifiers = Map::new();
    identifiers.extend(id.starts_with("pkg:").then(|| ("purl".into(), json!(id))));
    if let Some(cpe) = asset.cpes.first().filter(|cpe| cpe.contains(asset.version.as_str())) {
        identifiers.insert(if cpe.starts_with("cpe:2.3:") { "cpe23" } else { "cpe22" }.into(), json!(cpe));
    }
    let product = if identifiers.is_empty() {
        json!({"@id": id})
    } else {
        json!({"@id": id, "identifiers": identifiers})
    };
    let reason = finding.format_reason().to_string();
    let (status, key, detail) = match (finding.verdict(), finding.fixed) {
        (MatchVerdict::Affected, Some(fixed)) => {
            ("affected", "action_statement", format!("Upgrade to {fixed}: {reason}"))
        }
        (MatchVerdict::Affected, None) => {
            ("affected", "action_statement", format!("No fixed version is listed: {reason}"))
        }
        (MatchVerdict::NotAffected, _) => ("not_affected", "impact_statement", reason),
        (MatchVerdict::Unknown, _) => ("under_investigation", "status_notes", reason),
    };
    json!({
        "vulnerability": {"name": advisory.id, "aliases": advisory.aliases},
        "products": [product],
        "status": status,
        key: detail,
    })
}
