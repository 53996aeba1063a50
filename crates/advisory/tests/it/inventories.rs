use appsec_gym_advisory::{Ecosystem, SourcePackage, SsvcCriticality, SsvcExposure};
use serde_json::json;

use crate::common::load_inventory;

const CANONICAL_CSV: &str =
    "asset_id,product,version,internet_facing,criticality\nweb,nginx,1.10,yes,high\ndb,Café,2.0,no,low\n";

#[test]
fn csv_dialects_parse_to_identical_assets() {
    let expected_assets = load_inventory(CANONICAL_CSV).unwrap().assets;
    assert_eq!(
        (expected_assets[0].version.as_str(), expected_assets[0].exposure),
        ("1.10", Some(SsvcExposure::Open))
    );
    assert_eq!(
        (expected_assets[1].exposure, expected_assets[1].criticality),
        (Some(SsvcExposure::Controlled), Some(SsvcCriticality::Low))
    );
    let utf16 = format!("\u{feff}{}", CANONICAL_CSV.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        format!("\u{feff}{}", CANONICAL_CSV.replace(',', ";").replace('\n', "\r\n")),
        format!("sep=;\n{}", CANONICAL_CSV.replace(',', " ; ")),
        format!("Assets, by product and version\n\n{}", CANONICAL_CSV.replace('\n', "\n,,,,\n\n")),
        CANONICAL_CSV
            .replace("asset_id,product", "Asset ID,PRODUCT")
            .replace("internet_facing", "Internet-facing?"),
        CANONICAL_CSV
            .replace("internet_facing", "Internet facing (Y/N)")
            .replace("criticality", "Criticality [BIA]"),
        CANONICAL_CSV.replace("product", "[Product]"),
        CANONICAL_CSV.replace("yes", "TRUE").replace(",no,", ",0,").replace("high", "High"),
        CANONICAL_CSV.replace("asset_id", "name").replace('\n', ",\n"),
    ];
    for bytes in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        let inventory = load_inventory(&bytes).unwrap();
        assert_eq!(
            (inventory.assets, inventory.problems),
            (expected_assets.clone(), vec![]),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn csv_parser_reports_invalid_row_with_number_and_cause() {
    let text = "product,version,purl,exposure\n\na,1.0,,maybe\nb,1,0,,,yes\n,1.0,,\nc,2.0,pkg:npm/c@1.0,\nd,1.0,npm/d,\n";
    let inventory = load_inventory(text).unwrap();
    let problems: Vec<_> = inventory.problems.iter().map(ToString::to_string).collect();
    let expected = [
        "row 3: exposure `maybe` is not",
        "row 4: skipped, as it has 6 cells and the header has 4",
        "row 5: skipped, as it has no name",
        "row 6: the version `2.0` differs from the purl's `1.0`",
        "row 7: `npm/d` is not a purl",
    ];
    assert_eq!(problems.len(), expected.len(), "{problems:?}");
    problems.iter().zip(expected).for_each(|(problem, part)| assert!(problem.contains(part), "{problem}"));
    assert_eq!(
        inventory.assets.iter().map(|asset| asset.id.as_str()).collect::<Vec<_>>(),
        ["a@1.0", "pkg:npm/c@1.0", "d@1.0"]
    );
    assert_eq!(inventory.assets[1].version, "");
}

#[test]
fn loader_rejects_unusable_inventory_with_cause() {
    for (bytes, cause) in [
        (&b""[..], "the file is empty"),
        (b"host,owner\nweb,ops\n", "no header row names"),
        (b"product,version\n", "lists no assets"),
        (b"product,version,Version\na,1,2\n", "more than one `version` column"),
        (b"product,version\nCaf\xe9,1\n", "line 2 is not UTF-8"),
        (b"product,version,notes\na,1,\"open\nb,2,\n", "row 2 has a quote that is never closed"),
        (b"<bom/>", "the file is XML"),
        (b"PK\x03\x04", "save the assets as CSV"),
        (b"{\"name\": \"app\"}", "neither CycloneDX"),
    ] {
        let error = load_inventory(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn sbom_parser_reads_nested_components_subject_and_source_packages() {
    let inner = json!({"name": "inner", "purl": "pkg:maven/org.acme/inner@1.0", "properties": [{"name": "appsec-gym:exposure", "value": "small"}]});
    let cyclonedx = json!({
        "bomFormat": "CycloneDX",
        "metadata": {"component": {"name": "app", "purl": "pkg:npm/app@2.0"}},
        "components": [{"name": 7}, {"type": "file", "name": "/etc/motd"}, {"name": "outer", "components": [inner]}],
    });
    let inventory = load_inventory(cyclonedx.to_string()).unwrap();
    let names: Vec<_> = inventory.assets.iter().map(|asset| asset.package.name.as_str()).collect();
    assert_eq!(
        (names, inventory.assets[1].exposure),
        (vec!["outer", "org.acme:inner", "app"], Some(SsvcExposure::Small))
    );
    assert!(inventory.problems[0].location.ends_with("component 1"));

    let reference = json!({"referenceType": "purl", "referenceLocator": "pkg:deb/debian/libc6@2.36-9?distro=debian-12.4"});
    let package = json!({"SPDXID": "SPDXRef-1", "name": "libc6", "sourceInfo": "built package from: glibc 2.36-9", "externalRefs": [reference]});
    let asset = &load_inventory(json!({"spdxVersion": "SPDX-2.3", "packages": [package]}).to_string())
        .unwrap()
        .assets[0];
    assert_eq!(
        (asset.package.ecosystem, asset.package.release.as_deref()),
        (Some(Ecosystem::Debian), Some("12"))
    );
    assert_eq!(asset.source, Some(SourcePackage::new("glibc", Some("2.36-9"))));
}

#[test]
fn csv_parser_reports_conflicting_name_columns() {
    let inventory =
        load_inventory("Product,Component,Version,Installed version\nShop,nginx,1.27,1.10\n").unwrap();
    assert_eq!(inventory.assets[0].version, "1.10");
    assert!(inventory.problems[0].cause.contains("from `product`, not `component`"));
}
