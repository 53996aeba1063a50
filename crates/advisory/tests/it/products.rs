//! Verdicts for vendors' products, from CVE and NVD records.

use appsec_gym_advisory::MatchVerdict::{Affected, NotAffected, Unknown};
use appsec_gym_advisory::{AdvisoryDatabase, InventoryAsset, VerdictBasis};
use serde_json::{Value, json};

use crate::common::{
    build_cve_record, build_nvd_record, build_product_asset, build_purl_asset, get_basis, load_records,
};

fn build_gate_record(default_status: Option<&str>, versions: Value) -> Value {
    let entry = json!({"vendor": "Acme Inc.", "product": "Acme Gate", "defaultStatus": default_status, "versions": versions});
    build_cve_record("CVE-2024-1000", json!({"affected": [entry]}))
}

/// Asserts the verdicts of three space-separated lists in `versions`: affected, not affected and unknown.
#[track_caller]
fn assert_verdicts(feed: &AdvisoryDatabase, versions: [&str; 3]) {
    for (versions, expected) in versions.into_iter().zip([Affected, NotAffected, Unknown]) {
        for version in versions.split_whitespace() {
            let basis = get_basis(feed, &build_product_asset("acme", "gate", version)).unwrap();
            assert_eq!(basis.verdict(), expected, "{version}: {basis:?}");
        }
    }
}

#[test]
fn default_status_applies_only_when_consistent_with_ranges() {
    let range = json!([{"version": "6.0", "lessThan": "7.4", "status": "affected"}]);
    assert_verdicts(
        &load_records(&[build_gate_record(Some("unaffected"), range.clone())]),
        ["6.0 7.3", "5.9 7.4", ""],
    );
    assert_verdicts(&load_records(&[build_gate_record(None, range.clone())]), ["6.0", "", "5.9 7.4"]);
    assert_verdicts(&load_records(&[build_gate_record(Some("affected"), range)]), ["6.0", "", "5.9 7.4"]);
    let kernel = json!([
        {"version": "0", "lessThan": "5.4", "status": "unaffected"},
        {"version": "5.10.9", "lessThanOrEqual": "5.10.*", "status": "unaffected"},
        {"version": "6.1", "lessThanOrEqual": "*", "status": "unaffected"},
    ]);
    assert_verdicts(
        &load_records(&[build_gate_record(Some("affected"), kernel)]),
        ["5.4 5.10.8 5.11", "5.3 5.10.200 6.1 7.0", ""],
    );
}

#[test]
fn free_form_versions_give_definite_verdict_only_when_unambiguous() {
    let build_changes = |list: &[(&str, &str)]| {
        json!(list.iter().map(|(at, status)| json!({"at": at, "status": status})).collect::<Vec<_>>())
    };
    let regression = build_changes(&[("2.4", "affected"), ("2.3.1", "unaffected"), ("2.15", "unaffected")]);
    let branches = build_changes(&[("2.1.5", "unaffected"), ("2.2.3", "unaffected")]);
    for (mut item, verdicts) in [
        (json!({"version": ">= 1.0, < 1.4"}), ["1.0 1.3", "0.9 1.4", ""]),
        (
            json!({"version": "2.0", "lessThan": "gate*", "changes": regression}),
            ["2.0 2.14", "1.0 2.3.1 2.15", ""],
        ),
        (
            json!({"version": "2.0", "lessThan": "3.0", "changes": branches}),
            ["2.1", "2.1.5 2.2.3 2.5", "2.2.1"],
        ),
        (json!({"version": "9.1"}), ["9.1", "9.0 9.2", "9.1.3 9.1R2"]),
        (json!({"version": "0", "lessThanOrEqual": "9.7"}), ["9.7", "9.7.1", "9.7p1"]),
        (json!({"version": "9.1R18", "lessThanOrEqual": "9.1R18"}), ["9.1R18", "", "9.1R14 9.2"]),
        (json!({"version": "unspecified", "lessThanOrEqual": "2.0"}), ["2.0", "2.1", "1.0"]),
        (json!({"version": "3.0", "lessThan": "3.0"}), ["", "", "2.0 3.0"]),
        (json!({"version": "3.0", "lessThan": "https://example.com/fix"}), ["", "", "3.1"]),
        (json!({"version": "13.1", "lessThan": "49.15", "versionType": "patch"}), ["", "", "13.1-49.15"]),
        (json!({"version": "All versions < V4.3"}), ["", "", "4.0 5.0"]),
        (json!({"version": "4.0.0-4.2.7"}), ["", "3.9 4.2.8", "4.0.0 4.2.6 4.2.7"]),
        (json!({"version": "13.1-49.15"}), ["13.1-49.15", "12.1", ""]),
        (json!({"version": "n/a"}), ["", "", "1.0"]),
    ] {
        item["status"] = json!("affected");

        assert_verdicts(&load_records(&[build_gate_record(Some("unaffected"), json!([item]))]), verdicts);
    }
    let two_branches =
        ["6.4.9", "7.0.5"].map(|fix| json!({"version": "0", "lessThan": fix, "status": "affected"}));
    assert_verdicts(
        &load_records(&[build_gate_record(Some("unaffected"), json!(two_branches))]),
        ["6.4.8 7.0.4", "7.0.5", "6.4.9 6.4.10"],
    );
}

fn build_cpe_match(rest: &str, bounds: Value) -> Value {
    let mut entry = json!({"vulnerable": true, "criteria": format!("cpe:2.3:a:{rest}")});
    entry.as_object_mut().unwrap().extend(bounds.as_object().cloned().unwrap_or_default());
    entry
}

fn build_nvd_or_record(id: &str, matches: &[Value]) -> Value {
    build_nvd_record(id, json!({"nodes": [{"operator": "OR", "cpeMatch": matches}]}))
}

#[test]
fn nvd_ranges_are_exhaustive_and_version_lists_are_not() {
    let range = build_cpe_match(
        "acme:gate:*:*",
        json!({"versionStartExcluding": "8.0", "versionEndExcluding": "9.3"}),
    );
    let update = build_cpe_match("acme:gate:9.3:p1", Value::Null);
    let load_matches = |matches: &[Value]| load_records(&[build_nvd_or_record("CVE-2024-1000", matches)]);
    assert_verdicts(&load_matches(&[range, update.clone()]), ["8.1 9.3p1", "8.0 9.3p2", ""]);
    assert_verdicts(&load_matches(&[update]), ["9.3p1", "", "9.2 9.3p2"]);
    assert_verdicts(&load_matches(&[build_cpe_match("acme:gate:*:*", Value::Null)]), ["", "", "1.0"]);
}

#[test]
fn versioned_record_takes_precedence_and_conflict_is_unknown() {
    let ranged = build_nvd_or_record(
        "CVE-2024-1000",
        &[build_cpe_match("acme:gate:*:*", json!({"versionEndExcluding": "2.0"}))],
    );
    let kev = json!({"cveID": "CVE-2024-1000", "vendorProject": "Acme ", "product": "Gate"});
    assert_verdicts(&load_records(std::slice::from_ref(&kev)), ["", "", "1.0"]);
    let contradiction = build_gate_record(None, json!([{"version": "1.5", "status": "unaffected"}]));
    assert_verdicts(&load_records(&[kev, ranged.clone(), contradiction]), ["1.0", "2.0", "1.5"]);
    let narrower = build_gate_record(
        Some("unaffected"),
        json!([{"version": "1.5", "lessThan": "2.0", "status": "affected"}]),
    );
    assert_verdicts(&load_records(&[ranged, narrower]), ["1.5", "2.0", "1.0"]);
}

#[test]
fn platform_condition_requires_matching_asset_platform() {
    let software = build_cpe_match("acme:gate:*:*", json!({"versionEndExcluding": "2.0"}));
    let windows = build_cpe_match("microsoft:windows:-:*", json!({"vulnerable": false}));
    let nodes = json!([{"cpeMatch": [software]}, {"cpeMatch": [windows]}]);
    let feed = load_records(&[build_nvd_record("CVE-2024-1000", json!({"operator": "AND", "nodes": nodes}))]);
    assert_verdicts(&feed, ["", "2.0", "1.0"]);
    let on_windows = InventoryAsset {
        platform: Some("Windows Server 2022".into()),
        ..build_product_asset("acme", "gate", "1.0")
    };
    assert_eq!(get_basis(&feed, &on_windows), Some(VerdictBasis::InRange));
    assert_eq!(get_basis(&feed, &build_product_asset("microsoft", "windows", "10")), None);
}

#[test]
fn product_name_matches_only_unambiguous_software() {
    let build_match_below_v2 =
        |name: &str| build_cpe_match(&format!("{name}:*:*"), json!({"versionEndExcluding": "2.0"}));
    let feed = load_records(&[
        build_nvd_or_record(
            "CVE-2024-1000",
            &[build_match_below_v2("acme:http_server"), build_match_below_v2("acme:gate")],
        ),
        build_nvd_or_record("CVE-2024-2000", &[build_match_below_v2("other:http_server")]),
    ]);
    let collect_bases = |asset: &InventoryAsset| {
        feed.match_asset(asset).iter().map(|finding| finding.basis).collect::<Vec<_>>()
    };
    assert_eq!(
        collect_bases(&build_product_asset("The Acme Foundation", "HTTP Server", "1.0")),
        [VerdictBasis::InRange, VerdictBasis::AmbiguousName]
    );
    assert_eq!(collect_bases(&build_product_asset("", "Acme HTTP Server", "1.0")), [VerdictBasis::InRange]);
    assert_eq!(
        collect_bases(&build_product_asset("", "HTTP Server", "1.0")),
        [VerdictBasis::AmbiguousName; 2]
    );
    assert_eq!(collect_bases(&build_product_asset("", "Gate", "1.0")), [VerdictBasis::InRange]);
    assert_eq!(
        collect_bases(&build_product_asset("", "Gate", "1:1.0-2+deb12u1")),
        [VerdictBasis::MaybeBackported]
    );
    assert_eq!(
        collect_bases(&build_product_asset("New Owner", "Gate", "1.0")),
        [VerdictBasis::AmbiguousName]
    );
    assert_eq!(collect_bases(&build_product_asset("Acme", "Gate Software", "1.0")), [VerdictBasis::InRange]);
    let without_vendor = build_product_asset("", "Gate", "1.0");
    assert!(
        feed.match_asset(&without_vendor)[0]
            .format_reason()
            .to_string()
            .starts_with("taking it for gate (acme), 1.0 is")
    );
    assert_eq!(collect_bases(&build_product_asset("", "Gateway", "1.0")), []);
    assert_eq!(collect_bases(&build_purl_asset("pkg:npm/gate@1.0")), []);
    assert_eq!(collect_bases(&build_purl_asset("pkg:cran/gate@1.0")), []);
    assert_eq!(collect_bases(&build_purl_asset("pkg:generic/gate@1.0")), [VerdictBasis::InRange]);
    for cpe in ["cpe:2.3:a:acme:http_server:1.0:*:*:*:*:*:*:*", "cpe:/a:acme:http%5fserver:1.0"] {
        let mut asset = InventoryAsset::default();
        asset.add_cpe(cpe).unwrap();
        assert_eq!(collect_bases(&asset), [VerdictBasis::InRange], "{cpe}");
    }
}

#[test]
fn fix_only_record_marks_only_fixed_version_unaffected() {
    let fix = json!([{"version": "21.1.2", "status": "unaffected"}]);
    assert_verdicts(
        &load_records(&[build_gate_record(Some("unaffected"), fix.clone())]),
        ["", "21.1.2", "20.0"],
    );
    assert_verdicts(&load_records(&[build_gate_record(Some("unaffected"), json!([]))]), ["", "", "20.0"]);
    for (versions, verdicts) in [(fix, ["", "21.1.2", "20.0"]), (json!([]), ["", "20.0", ""])] {
        let mut record = build_gate_record(Some("unaffected"), versions);
        let products = record["containers"]["cna"]["affected"].as_array_mut().unwrap();
        products.push(json!({"vendor": "Acme", "product": "Wall", "defaultStatus": "affected"}));
        assert_verdicts(&load_records(&[record]), verdicts);
    }
}
