//! No input makes a parser panic, and every order is total.

use std::cmp::Ordering;

use appsec_gym_advisory::{CalendarDate, CvssVector, FindingsReport, InventoryAsset, Version, VersionScheme};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::common::{
    build_cve_record, build_nvd_record, build_osv_entry, build_osv_record, load_files, load_inventory,
};

const VERSION_PATTERN: &str =
    "v?[0-2]([.~^_+:!-]?([0-2]|00|10|99999999999999999999|a|b|rc|p|dev|post|final|sp|r)){0,5}[.-]?";
const PURL_PATTERN: &str =
    "pkg:(npm|pypi|deb|rpm|maven|golang|é)/([a-z%@/?=&#:.é0-9]|debian/|epoch=|upstream=|distro=){0,12}";
const VECTOR_PATTERN: &str =
    "(CVSS:[234]\\.[01]/)?((AV|AC|AT|Au|PR|UI|S|C|I|A|VC|VI|VA|SC|SI|SA|E|MSI|é):[NLHPUCSX]{0,2}/){0,14}";

fn build_valid_records() -> Value {
    let versions = json!([
        {"version": "1.0", "lessThan": "2.*", "status": "affected", "changes": [{"at": "1.5", "status": "unaffected"}]},
        {"version": "3.0", "lessThanOrEqual": "*", "status": "unaffected"},
        {"version": ">= 0.1, < 0.5", "status": "affected"},
    ]);
    let product = json!({"vendor": "v", "product": "a", "defaultStatus": "affected", "versions": versions});
    let cpe = json!({"vulnerable": true, "criteria": "cpe:2.3:a:v:a:*", "versionEndIncluding": "1.0"});
    json!([
        build_osv_record("X-1", &["CVE-2024-1000"], &[build_osv_entry("Debian:12", "a", "introduced 0 fixed 1.0 introduced 2 last_affected 3")]),
        build_cve_record("CVE-2024-1000", json!({"affected": [product]})),
        build_nvd_record("CVE-2024-1000", json!({"operator": "AND", "nodes": [{"cpeMatch": [cpe]}]})),
        {"cveID": "CVE-2024-1000", "product": "a", "dateAdded": "2024-01-01"},
    ])
}

fn collect_json_pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (format!("{prefix}/{index}"), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, item)| (format!("{prefix}/{key}"), item)).collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(path, child)| collect_json_pointers(child, &path).into_iter().chain([path]))
        .collect()
}

fn generate_replacement_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        4 => VERSION_PATTERN.prop_map(Value::from),
        2 => "\\PC{0,12}".prop_map(Value::from),
        1 => select(vec![json!(null), json!(-1), json!(true), json!([]), json!({}), json!("*"), json!("")]),
    ]
}

proptest! {
    #[test]
    fn version_order_is_total(scheme in select(VersionScheme::VARIANTS), texts in prop::collection::vec(VERSION_PATTERN, 6)) {
        let versions: Vec<_> = texts.iter().filter_map(|text| Version::parse(scheme, text).ok()).collect();
        for (a, b, c) in itertools::iproduct!(&versions, &versions, &versions) {
            prop_assert_eq!(a.cmp(b), b.cmp(a).reverse());
            prop_assert_eq!(a == b, a.cmp(b) == Ordering::Equal);
            prop_assert!(!(a <= b && b <= c) || a <= c);
        }
    }

    #[test]
    fn pypi_order_matches_pep440_rs(texts in prop::collection::vec("([12]!)?[01](\\.[01]){0,2}((a|b|rc)[01])?(\\.post[01])?(\\.dev[01])?(\\+[a1](\\.[b2])?)?", 6)) {
        for [a, b] in texts.iter().array_combinations() {
            let [actual_a, actual_b] = [a, b].map(|text| Version::parse(VersionScheme::PyPi, text).unwrap());
            let [expected_a, expected_b] = [a, b].map(|text| text.parse::<pep440_rs::Version>().unwrap());
            prop_assert_eq!(actual_a.cmp(&actual_b), expected_a.cmp(&expected_b), "{} against {}", a, b);
        }
    }

    #[test]
    fn parsed_values_round_trip_through_display(text in prop_oneof!["\\PC{0,20}", VERSION_PATTERN, PURL_PATTERN, VECTOR_PATTERN, "[0-9]{4}-[01][0-9]-[0-3][0-9]"]) {
        for version in VersionScheme::VARIANTS.iter().filter_map(|scheme| Version::parse(*scheme, &text).ok()) {
            prop_assert_eq!(Version::parse(version.scheme(), &version.to_string()), Ok(version));
        }
        if let Ok(cvss) = CvssVector::parse(&text) {
            prop_assert_eq!(CvssVector::parse(&cvss.to_string()), Ok(cvss));
        }
        if let Ok(date) = text.parse::<CalendarDate>() {
            prop_assert_eq!(date.to_string().parse(), Ok(date));
        }
        let mut asset = InventoryAsset::default();
        prop_assert_eq!(asset.set_purl(&text).is_ok(), asset.purl.is_some());
    }

    #[test]
    fn mutated_record_is_loaded_or_reported(edits in prop::collection::vec((any::<Index>(), generate_replacement_value()), 1..5), version in VERSION_PATTERN) {
        let mut records = build_valid_records();
        for (index, value) in edits {
            let pointer = index.get(&collect_json_pointers(&records, "")).clone();
            *records.pointer_mut(&pointer).unwrap() = value;
        }
        records.as_array_mut().unwrap().push(build_osv_record("X-2", &[], &[]));
        let feed = load_files(&[("feed.json", records.to_string().as_bytes())]).unwrap();
        prop_assert_eq!(feed.record_count() + feed.problems().len(), 5);
        let assets = load_inventory(format!("product,version,ecosystem\na,{version},\na,{version},Debian\n")).unwrap();
        let mut json = Vec::new();
        FindingsReport::new(&feed, &assets).write_json(&mut json).unwrap();
        prop_assert!(serde_json::from_slice::<Value>(&json).is_ok());
    }

    #[test]
    fn arbitrary_csv_rows_are_loaded_or_rejected(rows in "([a1,;\"\\r\\n é]|pkg:npm/|cpe:/a:){0,30}") {
        match load_inventory(format!("product,version,purl,cpe\n{rows}")) {
            Ok(inventory) => prop_assert!(inventory.assets.iter().all(|asset| !asset.id.is_empty())),
            Err(error) => prop_assert!(error.to_string().starts_with("cannot read")),
        }
    }
}
