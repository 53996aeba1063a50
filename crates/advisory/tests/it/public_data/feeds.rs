//! Real feeds and SBOMs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use appsec_gym_advisory::MatchVerdict::{Affected, NotAffected, Unknown};
use appsec_gym_advisory::{
    AdvisoryDatabase, FindingsReport, Inventory, InventoryAsset, MatchVerdict, MergedAdvisory, Package,
    SsvcExploitation,
};
use itertools::Itertools;
use serde_json::Value;

use super::{assert_expected_failures, get_data_directory, list_files, read_text};

fn load_all_feeds(data_directory: &Path) -> &'static AdvisoryDatabase {
    static DATABASE: OnceLock<AdvisoryDatabase> = OnceLock::new();
    DATABASE.get_or_init(|| {
        AdvisoryDatabase::load(&["osv", "cve5", "nvd", "kev", "epss"].map(|name| data_directory.join(name)))
            .unwrap()
    })
}

fn list_sboms(data_directory: &Path) -> Vec<PathBuf> {
    [list_files(&data_directory.join("sbom/cyclonedx")), list_files(&data_directory.join("sbom/spdx"))]
        .concat()
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn feed_record_counts_match_published_counts() {
    let data_directory = get_data_directory();
    for (path, records, withdrawn) in [
        ("cve5/cves.tar.gz", 1376, 15),
        ("nvd/nvdcve-2.0-sample.json.gz", 500, 3),
        ("nvd/examples", 21, 0),
        ("kev/known_exploited_vulnerabilities.json", 1404, 0),
        ("kev/known_exploited_vulnerabilities.csv", 1404, 0),
        ("osv/AlmaLinux.zip", 145, 0),
    ] {
        let advisories = AdvisoryDatabase::load(&[data_directory.join(path)]).unwrap();
        assert_eq!(advisories.problems(), [], "{path}");
        assert_eq!((advisories.record_count(), advisories.withdrawn_count()), (records, withdrawn), "{path}");
        assert_eq!(advisories.as_slice().len(), records - withdrawn, "{path}");
    }
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn feed_samples_yield_expected_scores_and_assessments() {
    let data_directory = get_data_directory();
    let load_feed = |path: &str| AdvisoryDatabase::load(&[data_directory.join(path)]).unwrap();
    let count_advisories = |feed: &AdvisoryDatabase, predicate: fn(&MergedAdvisory) -> bool| {
        feed.as_slice().iter().filter(|advisory| predicate(advisory)).count()
    };
    let (cves, nvd) = (load_feed("cve5/cves.tar.gz"), load_feed("nvd/nvdcve-2.0-sample.json.gz"));
    assert_eq!(count_advisories(&cves, |advisory| advisory.cvss.is_none()), 218);
    assert_eq!(count_advisories(&cves, |advisory| advisory.automatable.is_some()), 1339);
    assert_eq!(count_advisories(&cves, |advisory| advisory.kev.is_some()), 267);
    assert_eq!(count_advisories(&cves, |advisory| advisory.published.is_none()), 3);
    assert_eq!(count_advisories(&nvd, |advisory| advisory.cvss.is_none()), 1);
    assert_eq!(count_advisories(&nvd, |advisory| advisory.kev.is_some()), 73);
    assert_eq!(count_advisories(&load_feed("osv/Bitnami.zip"), |advisory| advisory.cvss.is_none()), 0);
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn all_feeds_load_together_and_merge() {
    let database = load_all_feeds(&get_data_directory());
    let problems: Vec<_> =
        database.problems().iter().map(|problem| problem.location.rsplit('/').next().unwrap()).collect();
    assert_eq!(problems, ["known_exploited_vulnerabilities_schema.json"]);
    let osv = 3477 + 191 + 11;
    assert_eq!(database.record_count(), osv + (1376 + 14) + (500 + 101 + 21) + (1404 * 2 + 1542));

    let log4shell = database.get("CVE-2021-44228").unwrap();
    assert!(log4shell.aliases.iter().any(|id| id == "GHSA-jfh8-c2jp-5v3q"));
    assert_eq!(log4shell.cvss.unwrap().score().value(), 10.0);
    assert_eq!(log4shell.published.unwrap().to_string(), "2021-12-10");
    assert_eq!(log4shell.exploitation, SsvcExploitation::Active);
    assert!(log4shell.kev.unwrap().ransomware && log4shell.epss.unwrap().score > 0.9);
    assert!(log4shell.cwes.contains(&502));
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn findings_match_osv_scanner_except_listed_cases() {
    let data_directory = get_data_directory();
    let inventory = Inventory::load(data_directory.join("osv-expected/boundaries.cdx.json")).unwrap();
    let (mut actual, mut evaluated) = (BTreeSet::new(), BTreeSet::new());
    // osv-scanner looks a package up only in its own ecosystem's archive.
    for ecosystem in ["PyPI", "npm", "Maven", "RubyGems", "Go", "crates.io"] {
        let advisories = AdvisoryDatabase::load_for_inventory(
            &[data_directory.join(format!("osv/{ecosystem}.zip"))],
            &inventory,
        )
        .unwrap();
        let assets =
            inventory.assets.iter().filter(|asset| asset.package.ecosystem == ecosystem.parse().ok());
        for finding in assets.flat_map(|asset| advisories.match_asset(asset)) {
            let format_pair = |id: &str| format!("{}\t{id}", finding.asset.purl.as_ref().unwrap());
            let matching_entries =
                finding.advisory.affected.iter().filter(|entry| entry.package == finding.entry.package);
            evaluated.extend(matching_entries.map(|entry| format_pair(&entry.source)));
            actual.extend(
                finding.ids.iter().filter(|_| finding.verdict() == Affected).map(|id| format_pair(id)),
            );
        }
    }
    let expected: BTreeSet<_> = read_text(&data_directory.join("osv-expected/osv-scanner-2.2.2.tsv"))
        .lines()
        .map(String::from)
        .collect();
    let differences = actual.symmetric_difference(&expected).count();
    let (reported, evaluated) = (actual.union(&expected).count(), evaluated.union(&expected).count());
    println!("{differences} differences in {reported} reported pairs, of {evaluated} judged");

    // One line per package and record, with the number of versions on which the two tools differ.
    let sides = actual
        .difference(&expected)
        .map(|pair| ("we", pair))
        .chain(expected.difference(&actual).map(|pair| ("they", pair)));
    let counts = sides.counts_by(|(side, pair)| {
        format!(
            "only {side} report {} for {}",
            pair.rsplit('\t').next().unwrap(),
            pair.split('@').next().unwrap()
        )
    });
    assert_expected_failures(
        "osv-scanner",
        counts.iter().map(|(line, count)| format!("{line} ({count})")).collect(),
    );
}

/// The CVE id, vendor, product, version, expected verdict from the CVE record alone, and model-labelled true
/// verdict.
type VerdictCase =
    (&'static str, &'static str, &'static str, &'static str, Option<MatchVerdict>, MatchVerdict);

#[rustfmt::skip]
const IRREGULAR_CVE_CASES: &[VerdictCase] = &[
    ("CVE-2021-44228", "Apache", "Log4j2", "2.14.1", Some(Affected), Affected),
    ("CVE-2021-44228", "", "Apache Log4j2", "2.0-beta9", Some(Affected), Affected),
    ("CVE-2021-44228", "Apache", "Log4j2", "2.12.2", Some(NotAffected), NotAffected),
    ("CVE-2021-44228", "Apache", "Log4j2", "2.17.1", Some(NotAffected), NotAffected),
    ("CVE-2021-44228", "Apache", "Log4j2", "2.0-beta8", Some(Unknown), NotAffected),
    ("CVE-2023-38408", "OpenBSD", "OpenSSH", "9.3p1", None, Affected),
    ("CVE-2023-38408", "OpenBSD", "OpenSSH", "9.3p2", None, NotAffected),
    ("CVE-2023-44487", "F5", "nginx", "1.25.2", None, Affected),
    ("CVE-2024-0204", "Fortra", "GoAnywhere MFT", "7.4.0", Some(Affected), Affected),
    ("CVE-2024-0204", "Fortra", "GoAnywhere MFT", "7.4.1", Some(Unknown), NotAffected),
    ("CVE-2024-21626", "opencontainers", "runc", "1.1.11", Some(Affected), Affected),
    ("CVE-2024-21626", "opencontainers", "runc", "1.1.12", Some(Unknown), NotAffected),
    ("CVE-2024-21887", "Ivanti", "ICS", "9.1R18", Some(Affected), Affected),
    ("CVE-2024-21887", "Ivanti", "ICS", "9.1R14", Some(Unknown), Affected),
    ("CVE-2023-46805", "Ivanti", "ICS", "22.4R1", Some(Unknown), Affected),
    ("CVE-2023-4911", "GNU", "glibc", "2.37", Some(Affected), Affected),
    ("CVE-2023-4911", "GNU", "glibc", "2.39", Some(NotAffected), NotAffected),
    ("CVE-2023-4911", "", "glibc", "2.34-60.el9_2.7", Some(Unknown), NotAffected),
    ("CVE-2023-4911", "", "glibc", "2.28-225.el8", Some(Unknown), Affected),
    ("CVE-2023-4911", "", "pkg:rpm/redhat/glibc@2.28-225.el8", "", Some(Affected), Affected),
    ("CVE-2023-4911", "", "pkg:rpm/redhat/glibc@2.28-225.el8_8.6", "", Some(NotAffected), NotAffected),
    ("CVE-2023-4911", "", "pkg:rpm/redhat/glibc@2.28-189.6.el8_6", "", Some(NotAffected), NotAffected),
    ("CVE-2024-21413", "Microsoft", "Office 2019", "19.0.1", Some(Unknown), Affected),
    ("CVE-2023-36884", "Microsoft", "Windows Server 2019", "10.0.17763.4645", Some(Affected), Affected),
    ("CVE-2023-36884", "Microsoft", "Windows Server 2019", "10.0.17763.4737", Some(Unknown), NotAffected),
    ("CVE-2023-20198", "Cisco", "IOS XE Software", "16.3.1a", Some(Affected), Affected),
    ("CVE-2023-20198", "Cisco", "IOS XE Software", "17.9.4a", Some(Unknown), NotAffected),
    ("CVE-2023-20198", "Cisco", "IOS XE", "16.3.1a", Some(Affected), Affected),
    ("CVE-2024-6387", "", "OpenSSH", "9.7p1", Some(Affected), Affected),
    ("CVE-2024-6387", "", "OpenSSH", "9.8p1", Some(NotAffected), NotAffected),
    ("CVE-2024-6387", "", "OpenSSH", "8.4p1", Some(NotAffected), NotAffected),
    ("CVE-2024-3094", "", "xz", "5.6.1", Some(Affected), Affected),
    ("CVE-2024-3094", "", "xz", "5.4.6", Some(NotAffected), NotAffected),
    ("CVE-2024-1709", "ConnectWise", "ScreenConnect", "23.9.7", Some(Affected), Affected),
    ("CVE-2024-1709", "ConnectWise", "ScreenConnect", "23.9.8", Some(NotAffected), NotAffected),
];

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn irregular_cves_yield_correct_or_unknown_verdict() {
    let data_directory = get_data_directory();
    let cves = AdvisoryDatabase::load(&[data_directory.join("cve5/examples")]).unwrap();
    let mut mismatches = Vec::new();
    for &(id, vendor, product, version, expected, true_verdict) in IRREGULAR_CVE_CASES {
        let mut asset = InventoryAsset::new("asset", Package::from_product(vendor, product), version);
        if product.starts_with("pkg:") {
            asset.set_purl(product).unwrap();
        }
        let get_verdict = |advisories: &AdvisoryDatabase| {
            advisories
                .match_asset(&asset)
                .iter()
                .find(|finding| finding.advisory.id == id)
                .map(|finding| finding.verdict())
        };
        let (cve_only, merged) = (get_verdict(&cves), get_verdict(load_all_feeds(&data_directory)));
        if cve_only != expected
            || [cve_only, merged]
                .into_iter()
                .flatten()
                .any(|verdict| verdict != true_verdict && verdict != Unknown)
        {
            mismatches
                .push(format!("{id} {product} {version}: {cve_only:?} alone, {merged:?} with all feeds"));
        }
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn incomplete_cves_do_not_mark_affected_versions_unaffected() {
    let database = load_all_feeds(&get_data_directory());
    for (id, product, version) in [
        ("CVE-2022-4361", "keycloak", "20.0.0"),
        ("CVE-2023-4918", "keycloak", "22.0.2"),
        ("CVE-2023-23752", "Joomla! CMS", "4.2.6"),
    ] {
        let asset = InventoryAsset::new("asset", Package::from_product("", product), version);
        assert_ne!(database.get(id).unwrap().match_asset(&asset).unwrap().verdict(), NotAffected, "{id}");
    }
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn sboms_load_and_openvex_output_validates_against_schema() {
    let data_directory = get_data_directory();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    let schema = compiler
        .compile(data_directory.join("schemas/openvex_json_schema.json").to_str().unwrap(), &mut schemas)
        .unwrap();
    let mut statuses = BTreeSet::new();
    assert_eq!(list_sboms(&data_directory).len(), 17);
    for path in list_sboms(&data_directory) {
        let inventory = Inventory::load(&path).unwrap();
        assert_eq!(inventory.problems, []);
        let (report, mut vex) =
            (FindingsReport::new(load_all_feeds(&data_directory), &inventory), Vec::new());
        if report.write_openvex(&mut vex, "tests", SystemTime::now()).is_err() {
            assert!(report.findings.is_empty() && vex.is_empty());
            continue;
        }
        let vex: Value = serde_json::from_slice(&vex).unwrap();
        schemas.validate(&vex, schema).unwrap_or_else(|error| panic!("{}: {error:#}", path.display()));
        statuses.extend(
            vex["statements"].as_array().unwrap().iter().map(|statement| statement["status"].to_string()),
        );
    }
    assert_eq!(statuses.len(), 3, "{statuses:?}");
}
