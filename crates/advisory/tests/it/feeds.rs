//! Reading and merging feeds.

use std::io::{Cursor, Write};

use appsec_gym_advisory::{AdvisoryDatabase, SsvcExploitation, limits};
use serde_json::{Value, json};

use crate::common::{build_cve_record, build_osv_entry, build_osv_record, load_files, load_records};

fn build_npm_record(id: &str, aliases: &[&str]) -> Value {
    build_osv_record(id, aliases, &[build_osv_entry("npm", "a", "introduced 0 fixed 2.0")])
}

fn collect_ids(advisories: &AdvisoryDatabase) -> Vec<&str> {
    advisories.as_slice().iter().map(|advisory| advisory.id.as_str()).collect()
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn build_zip(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap().into_inner()
}

fn build_tar(name: &str, size: u64, bytes: &[u8]) -> Vec<u8> {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(size);
    builder.append_data(&mut header, name, bytes).unwrap();
    builder.into_inner().unwrap()
}

#[test]
fn container_format_does_not_change_records_or_digest() {
    let json = build_npm_record("X-1", &[]).to_string().into_bytes();
    let plain = load_files(&[("a.json", &json), ("README.md", b"hello"), ("._a.json", b"\0")]).unwrap();
    assert_eq!((collect_ids(&plain), plain.problems()), (vec!["X-1"], &[][..]));
    for (name, bytes) in [
        ("a.json.gz", compress_gzip(&json)),
        ("a.ZIP", build_zip("x/a.json", &json)),
        ("a.zip.zip", build_zip("inner.zip", &build_zip("a.json", &json))),
        ("a.tar.gz", compress_gzip(&build_tar("x/a.json", json.len() as u64, &json))),
    ] {
        let packed = load_files(&[(name, &bytes)]).unwrap();
        assert_eq!((collect_ids(&packed), packed.digest()), (vec!["X-1"], plain.digest()), "{name}");
    }
    assert_ne!(load_records(&[build_npm_record("X-2", &[])]).digest(), plain.digest());
}

#[test]
fn loader_reports_invalid_record_and_keeps_others() {
    let list =
        json!([build_npm_record("X-1", &[]), {"id": "X-2", "aliases": 7}, build_npm_record("X-3", &[])])
            .to_string();
    let yaml = b"id: X-4\nmodified: 2024-01-01T00:00:00Z\naffected:\n- package: {ecosystem: PyPI, name: a}\n";
    let feed = load_files(&[("cut.json", b"{\"id\": \"X"), ("list.json", list.as_bytes()), ("x.yaml", yaml)])
        .unwrap();
    assert_eq!(collect_ids(&feed), ["X-1", "X-3", "X-4"]);
    let problems: Vec<_> = feed.problems().iter().map(ToString::to_string).collect();
    assert_eq!(problems.len(), 2);
    assert!(problems[0].contains("cut.json: EOF while parsing"), "{problems:?}");
    assert!(problems[1].contains("list.json, record 2: invalid type: integer `7`"), "{problems:?}");
}

#[test]
fn loader_rejects_unusable_or_oversized_input_with_cause() {
    let json = build_npm_record("X-1", &[]).to_string().into_bytes();
    let archive = compress_gzip(&build_tar("a.json", json.len() as u64, &json));
    let oversized_record = [b"{\"details\": \"", &vec![b'a'; limits::RECORD as usize][..]].concat();
    for (name, bytes, cause) in [
        ("notes.txt", b"hello".to_vec(), "contains no .json, .yaml or .csv file"),
        ("a.json", b"{\"bomFormat\": \"CycloneDX\"}".to_vec(), "an SBOM, not an advisory feed"),
        ("a.json", b"<html>".to_vec(), "not JSON"),
        ("a.json", b"[{}, {}]".to_vec(), "a.json`: not OSV, CVE JSON 5, NVD 2.0, KEV or EPSS"),
        ("a.csv", b"cve,epss,percentile".to_vec(), "a header but no rows"),
        ("a.zip", b"<html>".to_vec(), "a.zip"),
        ("a.tgz", archive[..archive.len() - 4].to_vec(), "a.tgz"),
        (
            "a.tgz",
            compress_gzip(&build_tar("a.json", 1 << 40, b"")),
            "limit of 256 MiB for an archive of its size",
        ),
        ("a.json", oversized_record, "limit of 32 MiB for one record"),
    ] {
        let error = load_files(&[(name, &bytes)]).unwrap_err().to_string();
        assert!(error.contains(cause), "{name}: {error}");
    }
    let sparse = tempfile::NamedTempFile::with_suffix(".zip").unwrap();
    sparse.as_file().set_len(limits::ARCHIVE + 1).unwrap();
    assert!(
        AdvisoryDatabase::load(&[&sparse])
            .unwrap_err()
            .to_string()
            .contains("limit of 4096 MiB for an archive")
    );
    assert!(
        AdvisoryDatabase::load(&["no/such/feed"])
            .unwrap_err()
            .to_string()
            .starts_with("cannot read `no/such/feed`")
    );
}

#[test]
fn merge_joins_aliases_and_keeps_distinct_cves_separate() {
    let feed = load_records(&[
        build_npm_record("GHSA-1", &["CVE-2024-1000"]),
        build_npm_record("PYSEC-1", &["GHSA-1"]),
        build_npm_record("GHSA-2", &["CVE-2024-2000"]),
        build_npm_record("GO-1", &["CVE-2024-1000", "CVE-2024-2000"]),
    ]);
    assert_eq!(collect_ids(&feed), ["CVE-2024-1000", "CVE-2024-2000", "GO-1"]);
    assert_eq!(feed.get("CVE-2024-1000").unwrap().aliases, ["GHSA-1", "PYSEC-1"]);
    assert_eq!(feed.get("GO-1").unwrap().cves, ["CVE-2024-1000", "CVE-2024-2000"]);
}

#[test]
fn merge_keeps_newest_revision_and_drops_withdrawn_records() {
    let with_later_revision = |mut record: Value| {
        record["modified"] = json!("2025-01-01T00:00:00Z");
        record
    };
    let mut withdrawn = with_later_revision(build_npm_record("GHSA-1", &["CVE-2024-1000"]));
    withdrawn["withdrawn"] = json!("2025-01-01T00:00:00Z");
    let mut records = vec![
        withdrawn,
        build_npm_record("GHSA-1", &["CVE-2024-1000"]),
        build_npm_record("GHSA-2", &["CVE-2024-1000"]),
        with_later_revision(build_osv_record(
            "GHSA-2",
            &["CVE-2024-1000"],
            &[build_osv_entry("npm", "a", "introduced 0 fixed 3.0")],
        )),
        json!({"cveMetadata": {"cveId": "CVE-2024-2000", "state": "REJECTED"}}),
        json!({"cve": {"id": "CVE-2024-2000", "vulnStatus": "Analyzed"}}),
    ];
    for _ in 0..2 {
        let feed = load_records(&records);
        assert_eq!(collect_ids(&feed), ["CVE-2024-1000"]);
        let ranges = feed.as_slice()[0].affected.iter().flat_map(|entry| entry.ranges());
        assert_eq!(ranges.map(ToString::to_string).collect::<Vec<_>>(), ["<3.0"]);
        records.reverse();
    }
}

#[test]
fn loader_parses_cvss_and_cwe_from_each_format() {
    let vector = json!({"vectorString": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"});
    let older = json!({"vectorString": "AV:N/AC:L/Au:N/C:P/I:N/A:N"});
    let problem = json!({"descriptions": [{"cweId": "CWE-502"}]});
    let metrics = json!({"cvssMetricV2": [{"cvssData": older}], "cvssMetricV31": [{"cvssData": vector}]});
    let feed = load_records(&[
        build_cve_record(
            "CVE-2024-1000",
            json!({"metrics": [{"cvssV2_0": older}, {"cvssV3_1": vector}], "problemTypes": [problem]}),
        ),
        json!({"cve": {"id": "CVE-2024-2000", "metrics": metrics, "weaknesses": [{"description": [{"value": "CWE-502"}]}]}}),
        json!({"id": "X-1", "summary": "", "severity": [{"score": vector["vectorString"]}], "database_specific": {"cwe_ids": ["CWE-502"]}}),
    ]);
    let actual: Vec<_> = feed
        .as_slice()
        .iter()
        .map(|advisory| (advisory.cvss.map(|cvss| cvss.score().tenths()), &advisory.cwes[..]))
        .collect();
    assert_eq!(actual, [(Some(98), &[502][..]); 3]);
}

#[test]
fn exploitation_data_propagates_to_advisories_covering_cve() {
    let mut erratum = build_osv_record(
        "ALSA-2024:1",
        &[],
        &[build_osv_entry("AlmaLinux:9", "a", "introduced 0 fixed 2-1")],
    );
    erratum["related"] = json!(["CVE-2024-1000", "CVE-2024-2000"]);
    let options = json!([{"Exploitation": "PoC"}, {"Automatable": "no"}]);
    let assessed = build_cve_record(
        "CVE-2024-2000",
        json!({"metrics": [{"other": {"type": "ssvc", "content": {"options": options}}}]}),
    );
    let feed = load_files(&[
        ("feed.json", json!([erratum, assessed]).to_string().as_bytes()),
        ("kev.csv", b"cveID,dateAdded,knownRansomwareCampaignUse\nCVE-2024-1000,2024-02-29,Known\n"),
        ("new.csv", b"#model_version:v1,score_date:2025-02-01T00:00:00Z\ncve,epss,percentile\nCVE-2024-2000,0.25,0.5\n"),
        ("undated.csv", b"CVE-2024-2000;0.9;0.99\nCVE-2024-1000;0,125;0,3\nCVE-2024-3000;7;0.3\n"),
    ])
    .unwrap();
    assert!(
        feed.problems()[0]
            .to_string()
            .ends_with("undated.csv, row 3: `7` is not a number from 0 to 1, such as 0.25")
    );
    let (erratum, assessed) = (feed.get("ALSA-2024:1").unwrap(), feed.get("CVE-2024-2000").unwrap());
    assert_eq!((erratum.exploitation, erratum.epss.unwrap().score), (SsvcExploitation::Active, 0.25));
    assert_eq!(erratum.kev.unwrap().added.unwrap().to_string(), "2024-02-29");
    assert_eq!(
        (assessed.exploitation, assessed.is_automatable(), assessed.kev),
        (SsvcExploitation::Poc, false, None)
    );
}

#[test]
fn loader_reports_unsupported_container_format() {
    let json = build_npm_record("X-1", &[]).to_string();
    let feed =
        load_files(&[("a.json", json.as_bytes()), ("b.json.xz", b"\xfd7zXZ"), ("README.md", b"")]).unwrap();
    let [problem] = feed.problems() else { panic!("expected exactly one problem") };
    assert!(problem.location.ends_with("b.json.xz") && problem.cause.contains("unpack it"));
    assert_eq!(collect_ids(&feed), ["X-1"]);
}
#[test]
fn missing_or_corrupt_input_is_not_a_system_failure() {
    assert!(!AdvisoryDatabase::load(&["no/such/feed"]).unwrap_err().is_system_failure());
    for name in ["a.zip", "a.tgz", "a.tar", "a.json.gz", "a.json"] {
        assert!(!load_files(&[(name, b"<html>")]).unwrap_err().is_system_failure(), "{name}");
    }
}
