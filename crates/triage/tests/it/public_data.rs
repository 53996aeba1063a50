//! Tests that read public feeds from the directory `APPSEC_GYM_TEST_DATA`.

use std::path::PathBuf;

use appsec_gym_advisory::{AdvisoryDatabase, CalendarDate, CvssVector, Ecosystem, MergedAdvisory, Version};
use appsec_gym_triage::TriageSources;
use itertools::Itertools;

use crate::agents::assert_agent_bounds;
use crate::catalogue::iter_catalogue_rows;
use crate::user_data::create_fixture;

/// The facts in which the catalogue differs from the loaded records, each with the reason: it follows another
/// public source or its own interpretation.
const KNOWN_DIFFERENCES: &[(&str, &str)] = &[
    (
        "CVE-2020-17519 vector, CVE-2022-24834 vector, CVE-2023-7028 vector, CVE-2023-22515 vector, \
         CVE-2024-7348 vector, CVE-2024-7971 vector, CVE-2024-42005 vector",
        "the records hold two vectors, and merging keeps the other one",
    ),
    ("CVE-2020-13956 CWE", "GitHub classifies a URI parsing vulnerability as cross-site scripting"),
    ("CVE-2020-28949 fixed in 1.4.11", "the records give ranges only for Drupal, which bundles the library"),
    ("CVE-2021-45046 fixed in 2.3.1", "GitHub's range includes 2.3.1, the fixed release for Java 6"),
    ("CVE-2023-5869 fixed in 16.1", "Bitnami writes PostgreSQL 16.1 as 16.0.1"),
    ("CVE-2023-48795 fixed in 9.6p1", "the only record is about the Go library"),
];

/// Joins each of `relative_paths` to `APPSEC_GYM_TEST_DATA`. Panics if the variable is unset or empty.
fn resolve_data_paths(relative_paths: &[&str]) -> Vec<PathBuf> {
    let directory = PathBuf::from(std::env::var_os("APPSEC_GYM_TEST_DATA").unwrap_or_default());
    assert!(
        !directory.as_os_str().is_empty(),
        "APPSEC_GYM_TEST_DATA must name the directory of public feeds"
    );
    relative_paths.iter().map(|path| directory.join(path)).collect()
}

/// Returns the name of each fact that both `row` and `record` have, and whether the two agree on it.
fn compare_facts(row: &[&str], record: &MergedAdvisory) -> Vec<(String, bool)> {
    // A CVE record is published within weeks of disclosure. A package database may add the vulnerability years
    // later.
    let has_cve_record =
        record.affected.iter().any(|entry| entry.package.ecosystem.is_none() && !entry.statements.is_empty());
    let is_date_consistent = |date: CalendarDate| {
        let [recorded, listed] = [date, row[1].parse().unwrap()].map(CalendarDate::days_since_1970);
        recorded.abs_diff(listed) <= 31 || (listed < recorded && !has_cve_record)
    };
    let list_base_metrics = |cvss: CvssVector| cvss.metrics().take(8).collect_vec();
    let listed = CvssVector::parse(&format!("CVSS:3.1/{}", row[2])).unwrap();
    let facts = [
        ("exploitation", Some(record.kev.is_some() == (row[4] == "active"))),
        ("date", record.published.map(is_date_consistent)),
        (
            "vector",
            record
                .cvss
                .filter(|cvss| cvss.get_metric("S").is_some())
                .map(|cvss| list_base_metrics(cvss) == list_base_metrics(listed)),
        ),
        (
            "CWE",
            (!record.cwes.is_empty()).then(|| record.cwes.iter().any(|cwe| format!("CWE-{cwe}") == row[3])),
        ),
    ];
    let mut facts =
        facts.into_iter().filter_map(|(name, agrees)| Some((name.to_owned(), agrees?))).collect_vec();

    for entry in row[6].split("; ") {
        let (product, ranges) = entry.split_once(" (").unwrap();
        let release = product.strip_suffix(']').and_then(|product| product.rsplit(' ').next());
        let entries = record.affected.iter().filter(|entry| entry.package.release.as_deref() == release);
        let entries = entries.filter(|entry| {
            release.is_some() || !entry.package.ecosystem.is_some_and(Ecosystem::is_distribution)
        });
        let entries = entries.filter(|entry| entry.ranges().next().is_some()).collect_vec();
        for fixed in
            ranges.split(' ').filter_map(|bound| bound.strip_prefix('<')).filter(|_| !entries.is_empty())
        {
            let is_upper_bound = entries.iter().any(|entry| {
                let Ok(fixed) = Version::parse(entry.scheme, fixed) else { return false };
                let precedes_fix =
                    |last: &Version| *last < fixed && get_release_line(last) == get_release_line(&fixed);
                entry.ranges().any(|range| {
                    range.fixed() == Some(&fixed) || range.last_affected().is_some_and(precedes_fix)
                })
            });
            facts.push((format!("fixed in {fixed}"), is_upper_bound));
        }
    }
    facts
}

fn get_release_line(version: &Version) -> Option<&str> {
    version.as_str().rsplit_once('.').map(|(line, _)| line)
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn catalogue_matches_public_records() {
    let feeds = resolve_data_paths(&["kev", "cve5/cves.tar.gz", "nvd", "osv"]);
    let records = AdvisoryDatabase::load(&feeds).unwrap();
    let (mut record_count, mut fact_count, mut differences) = (0, 0, Vec::new());
    for row in iter_catalogue_rows() {
        let Some(record) = records.get(row[0]) else { continue };
        let facts = compare_facts(&row, record);
        record_count += 1;
        fact_count += facts.len();
        differences.extend(
            facts.into_iter().filter(|(_, agrees)| !agrees).map(|(fact, _)| format!("{} {fact}", row[0])),
        );
    }
    println!("{record_count} advisories, {fact_count} facts, {} differences", differences.len());
    assert!(record_count >= 120 && fact_count >= 600);
    let expected = KNOWN_DIFFERENCES.iter().flat_map(|(facts, _reason)| facts.split(", "));
    assert_eq!(differences.iter().sorted().collect_vec(), expected.sorted().collect_vec());
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn agent_scores_stay_within_bounds_on_public_feeds() {
    let advisories = resolve_data_paths(&["osv", "cve5/cves.tar.gz", "nvd", "kev"]);
    assert_agent_bounds(
        &create_fixture(&TriageSources { advisories, ..TriageSources::default() }),
        [60, 60, 15, 6],
    );
}
