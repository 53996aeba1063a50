use std::time::UNIX_EPOCH;

use appsec_gym_advisory::FindingsReport;
use serde_json::{Value, json};

use crate::common::{build_osv_entry, build_osv_record, load_inventory, load_records};

fn render_report(write: impl Fn(&FindingsReport<'_>, &mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut unexploited =
        build_osv_record("GHSA-1", &[], &[build_osv_entry("npm", "a", "introduced 0 fixed 1.10")]);
    unexploited["summary"] = json!("=HYPERLINK(\"x\")");
    let exploited =
        build_osv_record("GHSA-2", &["CVE-2024-1000"], &[build_osv_entry("npm", "b", "introduced 0")]);
    let feed = load_records(&[unexploited, exploited, json!({"cveID": "CVE-2024-1000"})]);
    let assets = "id,purl,exposure,criticality\nsafe,pkg:npm/a@2.0.0,,\nvague,pkg:npm/a@next,,\n\
        +lab\u{1b}[2J,pkg:npm/a@1.0.0,small,low\nweb,pkg:npm/b@1.0.0,open,critical\nother,pkg:npm/c@1.0.0,,\n";
    let mut output = Vec::new();
    write(&FindingsReport::new(&feed, &load_inventory(assets).unwrap()), &mut output).unwrap();
    String::from_utf8(output).unwrap()
}

#[test]
fn json_sorts_findings_by_priority_and_counts_unknown() {
    let report: Value =
        serde_json::from_str(&render_report(|report, output| report.write_json(output))).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let rows: Value = findings
        .map(|finding| {
            json!([finding["ids"], finding["verdict"], finding["priority"], finding["fixed_version"]])
        })
        .collect();
    let expected = json!([
        [["GHSA-2"], "affected", "immediate", null],
        [["GHSA-1"], "affected", "defer", "1.10"],
        [["GHSA-1"], "unknown", null, null],
        [["GHSA-1"], "not_affected", null, null],
    ]);
    assert_eq!(rows, expected);
    assert_eq!(report["assets_not_named"][0]["asset_id"], "other");
    assert_eq!(
        (&report["summary"]["unknown"], &report["summary"]["assets_not_named"]),
        (&json!(1), &json!(1))
    );
}

#[test]
fn table_omits_not_affected_and_strips_control_characters() {
    let table = render_report(|report, output| report.write_table(output, false));
    assert!(table.contains("vague") && !table.contains("safe") && !table.contains('\u{1b}'), "{table}");
    assert!(table.contains("2 affected, 1 not affected, 1 unknown (25.0%)"), "{table}");
    assert!(render_report(|report, output| report.write_table(output, true)).contains("safe"));
}

#[test]
fn csv_escapes_formulas_and_numeric_versions() {
    let text = render_report(|report, output| report.write_csv(output));
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])), "{text}");
    assert_eq!([&rows[1][3], &rows[1][8], &rows[1][16]], ["1.0.0", "'1.10", "'=HYPERLINK(\"x\")"]);
}

#[test]
fn openvex_maps_unknown_to_under_investigation() {
    let vex: Value = serde_json::from_str(&render_report(|report, output| {
        report.write_openvex(output, "team", UNIX_EPOCH)
    }))
    .unwrap();
    let statuses: Value =
        vex["statements"].as_array().unwrap().iter().map(|statement| statement["status"].clone()).collect();
    assert_eq!(statuses, json!(["affected", "affected", "under_investigation", "not_affected"]));
    assert_eq!(vex["timestamp"], "1970-01-01T00:00:00Z");
    assert_eq!(vex["statements"][2]["products"][0]["@id"], "pkg:npm/a@next");
}
