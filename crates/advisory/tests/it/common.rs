//! Builders for small feeds and inventories.

use appsec_gym_advisory::{AdvisoryDatabase, Inventory, InventoryAsset, LoadError, Package, VerdictBasis};
use serde_json::{Value, json};

pub fn load_files(files: &[(&str, &[u8])]) -> Result<AdvisoryDatabase, LoadError> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(directory.path().join(name), bytes).unwrap();
    }
    AdvisoryDatabase::load(&[directory.path()])
}

pub fn load_records(records: &[Value]) -> AdvisoryDatabase {
    let advisories = load_files(&[("feed.json", json!(records).to_string().as_bytes())]).unwrap();
    assert_eq!(advisories.problems(), []);
    advisories
}

pub fn load_inventory(bytes: impl AsRef<[u8]>) -> Result<Inventory, LoadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Inventory::load(&file)
}

/// Returns an OSV `affected` entry. `events` has the form `introduced 1.0 fixed 1.4`.
pub fn build_osv_entry(ecosystem: &str, name: &str, events: &str) -> Value {
    let words: Vec<_> = events.split(' ').collect();
    let events: Vec<_> = words.chunks(2).map(|event| json!({event[0]: event[1]})).collect();
    json!({"package": {"ecosystem": ecosystem, "name": name}, "ranges": [{"type": "ECOSYSTEM", "events": events}]})
}

pub fn build_osv_record(id: &str, aliases: &[&str], entries: &[Value]) -> Value {
    json!({"id": id, "modified": "2024-05-01T00:00:00Z", "aliases": aliases, "affected": entries})
}

pub fn build_cve_record(id: &str, cna: Value) -> Value {
    json!({"cveMetadata": {"cveId": id, "state": "PUBLISHED"}, "containers": {"cna": cna}})
}

pub fn build_nvd_record(id: &str, configuration: Value) -> Value {
    json!({"cve": {"id": id, "vulnStatus": "Analyzed", "configurations": [configuration]}})
}

pub fn build_purl_asset(text: &str) -> InventoryAsset {
    let mut asset = InventoryAsset::default();
    asset.set_purl(text).unwrap();
    asset
}

pub fn build_product_asset(vendor: &str, name: &str, version: &str) -> InventoryAsset {
    InventoryAsset::new("asset", Package::from_product(vendor, name), version)
}

/// Returns the basis of the only finding for `asset`, or `None` if it has no finding.
pub fn get_basis(advisories: &AdvisoryDatabase, asset: &InventoryAsset) -> Option<VerdictBasis> {
    let findings = advisories.match_asset(asset);
    assert!(findings.len() < 2, "{findings:#?}");
    findings.first().map(|finding| finding.basis)
}
