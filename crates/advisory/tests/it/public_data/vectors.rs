//! Published test vectors for CVSS, version orders, purls and SSVC.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::io::Read;

use appsec_gym_advisory::{
    CvssScore, CvssVector, InventoryAsset, SsvcCriticality, SsvcExposure, SsvcPriority, Version,
    VersionScheme,
};
use itertools::Itertools;
use serde_json::Value;

use super::{assert_expected_failures, get_data_directory, list_files, read_text};

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn cvss_scores_match_published_vectors() {
    let (mut case_count, mut failures) = (0, BTreeSet::new());
    for file in list_files(&get_data_directory().join("cvss-vectors")) {
        for line in read_text(&file).lines() {
            let (vector, expected) = match line.strip_prefix("{'vector': '") {
                Some(rest) => {
                    let (vector, rest) = rest.split_once("', 'score': ").unwrap();
                    let (score, severity) = rest.split_once(", 'severity': '").unwrap();
                    assert_eq!(
                        Ok(CvssScore::new(score.parse().unwrap()).severity()),
                        severity.replace("'}", "").parse()
                    );
                    (vector, score)
                }
                None if file.ends_with("LICENSE-RedHat-cvss") || line.is_empty() => continue,
                None => line.split_once(" - ").unwrap(),
            };
            case_count += 1;
            let expected = expected.split(['(', ',', ')']).map(str::trim).filter(|score| !score.is_empty());
            // The 3.1 file expects an environmental score for every vector, so a metric of weight 1 is
            // appended.
            let neutral = if file.ends_with("vectors_simple31") { "/CR:M" } else { "" };
            let cvss = CvssVector::parse(&format!("{vector}{neutral}")).unwrap();
            let (temporal, environmental) = cvss.compute_adjusted_scores();
            let actual = [
                cvss.score(),
                temporal.unwrap_or(cvss.score()),
                environmental.or(temporal).unwrap_or(cvss.score()),
            ];
            if expected
                .zip(actual)
                .any(|(expected, actual)| expected.parse().is_ok_and(|score| CvssScore::new(score) != actual))
            {
                failures.insert(format!("{line} gives {}", actual.iter().join(" ")));
            }
        }
    }
    assert_eq!(case_count, 6334);
    assert_expected_failures("cvss", failures);
}

/// Compares `left` and `right` in both directions. Returns a failure description if either does not parse or
/// `is_expected_order` rejects the result.
fn check_version_order(
    scheme: VersionScheme,
    left: &str,
    right: &str,
    is_expected_order: impl Fn(Ordering) -> bool,
) -> Option<String> {
    match (Version::parse(scheme, left), Version::parse(scheme, right)) {
        (Err(_), _) => Some(format!("{scheme} refuses {left}")),
        (_, Err(_)) => Some(format!("{scheme} refuses {right}")),
        (Ok(a), Ok(b)) if is_expected_order(a.cmp(&b)) && is_expected_order(b.cmp(&a).reverse()) => None,
        (Ok(a), Ok(b)) => Some(format!("{scheme} has {left} {:?} {right}", a.cmp(&b))),
    }
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn version_order_matches_published_vectors() {
    let (directory, mut case_count, mut failures) =
        (get_data_directory().join("version-vectors"), 0, BTreeSet::new());
    for file in list_files(&directory.join("osv-scalibr")) {
        let scheme = match file.file_name().unwrap().to_str().unwrap().split('-').next().unwrap() {
            "cran" | "hackage" | "pub" => continue,
            "redhat" => VersionScheme::Rpm,
            name => name.parse().unwrap(),
        };
        let is_case =
            |line: &&str| !line.trim().is_empty() && !line.starts_with('#') && !line.starts_with("//");
        for line in read_text(&file).lines().filter(is_case) {
            let (left, sign, right) = line.split(' ').collect_tuple().unwrap();
            let expected = ["<", "=", ">"].iter().position(|symbol| *symbol == sign).unwrap().cmp(&1);
            case_count += 1;
            failures.extend(check_version_order(scheme, left, right, |order| order == expected));
        }
    }
    let schemes = [
        ("alpine", VersionScheme::Alpine),
        ("maven", VersionScheme::Maven),
        ("nuget", VersionScheme::NuGet),
        ("openssl", VersionScheme::Generic),
    ];
    for (name, scheme) in schemes {
        let file: Value = serde_json::from_str(&read_text(
            &directory.join(format!("vers-spec/{name}_version_cmp_test.json")),
        ))
        .unwrap();
        for case in file["tests"].as_array().unwrap() {
            let expected = &case["expected_output"];
            let pair = if expected.is_array() { expected } else { &case["input"]["versions"] };
            let is_expected_order = |order: Ordering| {
                expected.as_bool().map_or(order.is_lt() || pair[0] == pair[1], |equal| order.is_eq() == equal)
            };
            case_count += 1;
            failures.extend(check_version_order(
                scheme,
                pair[0].as_str().unwrap(),
                pair[1].as_str().unwrap(),
                is_expected_order,
            ));
        }
    }
    println!("{case_count} comparisons");
    assert!(case_count > 58_000, "only {case_count} comparisons were read");
    assert_expected_failures("versions", failures);
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn purl_parser_extracts_name_and_version_for_supported_ecosystems() {
    let file = std::fs::File::open(get_data_directory().join("purl-vectors/purl-spec-tests.tar.gz")).unwrap();
    let (mut case_count, mut failures) = (0, BTreeSet::new());
    for member in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries().unwrap() {
        let mut json = String::new();
        member.unwrap().read_to_string(&mut json).unwrap();
        let file: Value = serde_json::from_str(&json).unwrap_or_default();
        for case in file["tests"].as_array().into_iter().flatten().filter(|case| case["test_type"] == "parse")
        {
            let (purl, expected) = (case["input"].as_str().unwrap(), &case["expected_output"]);
            let get_field = |name: &str| expected[name].as_str().unwrap_or_default().to_lowercase();
            let supported_types = "npm pypi maven golang gem cargo nuget composer hex bitnami deb rpm apk";
            if !supported_types.split(' ').contains(&get_field("type").as_str()) {
                continue;
            }
            case_count += 1;
            let mut asset = InventoryAsset::default();
            let is_parsed = asset.set_purl(purl).is_ok();
            if !is_parsed
                || !asset.package.name.to_lowercase().ends_with(&get_field("name"))
                || !asset.version.to_lowercase().ends_with(&get_field("version"))
            {
                failures.insert(purl.to_owned());
            }
        }
    }
    assert!(case_count > 50, "only {case_count} purls were read");
    assert_eq!(failures, BTreeSet::new());
}

#[test]
#[ignore = "needs APPSEC_GYM_TEST_DATA"]
fn ssvc_priority_matches_published_deployer_table() {
    let table = read_text(&get_data_directory().join("ssvc/deployer_patch_application_priority_1_0_0.csv"));
    let rows = table.lines().skip(1).collect_vec();
    assert_eq!(rows.len(), 72);
    for row in rows {
        let (_, exploitation, exposure, automatable, impact, expected) =
            row.split(',').collect_tuple().unwrap();
        let priority = SsvcPriority::from_decision_points(
            exploitation.trim_start_matches("public ").parse().unwrap(),
            SsvcExposure::parse_label(exposure).unwrap(),
            automatable == "yes",
            SsvcCriticality::parse_label(impact).unwrap(),
        );
        assert_eq!(priority.to_string(), expected.replace('-', "_"), "{row}");
    }
}
