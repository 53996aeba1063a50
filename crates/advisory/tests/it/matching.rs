//! Verdicts for packages in an ecosystem.

use appsec_gym_advisory::VerdictBasis::*;
use serde_json::json;

use crate::common::{
    build_osv_entry, build_osv_record, build_product_asset, build_purl_asset, get_basis, load_inventory,
    load_records,
};

#[test]
fn matcher_applies_ecosystem_name_rules() {
    for (ecosystem, name, matching_path, other_path) in [
        ("PyPI", "Zope.Interface", "pypi/zope_interface", "pypi/zopeinterface"),
        ("npm", "@acme/core", "npm/%40acme/core", "npm/core"),
        ("npm", "@acme/core", "npm/@acme/core", "npm/acme-core"),
        ("Maven", "org.acme:core", "maven/org.acme/core", "maven/org.other/core"),
        ("Go", "github.com/Acme/tool/v2", "golang/github.com/acme/tool/v2", "golang/github.com/acme/tool"),
        ("RubyGems", "net-acme", "gem/net-acme", "gem/net_acme"),
        ("crates.io", "acme_core", "cargo/acme-core", "npm/acme_core"),
        ("NuGet", "Acme.Core", "nuget/acme.core", "nuget/Acme-Core"),
        ("Packagist", "acme/core", "composer/Acme/Core", "composer/other/core"),
        ("Debian:12", "acme", "deb/debian/acme", "deb/ubuntu/acme"),
        ("Alpine:v3.19", "acme", "apk/alpine/acme", "apk/wolfi/acme"),
        ("AlmaLinux:9", "acme", "rpm/almalinux/acme", "rpm/fedora/acme"),
    ] {
        let feed = load_records(&[build_osv_record(
            "X-1",
            &[],
            &[build_osv_entry(ecosystem, name, "introduced 1.0 fixed 1.10")],
        )]);
        let get_basis_at =
            |path: &str, version: &str| get_basis(&feed, &build_purl_asset(&format!("pkg:{path}@{version}")));
        assert_eq!(
            [get_basis_at(matching_path, "1.9"), get_basis_at(matching_path, "1.10")],
            [Some(InRange), Some(OutsideRanges)],
            "{matching_path}"
        );
        assert_ne!(get_basis_at(other_path, "1.9"), Some(InRange), "{other_path}");
    }
}

#[test]
fn osv_events_are_evaluated_in_version_order() {
    for (events, inside, outside) in [
        ("fixed 3.0 introduced 2.0 fixed 1.5 introduced 0", "0.0.0-0 1.4 2.0", "1.5 1.9 3.0"),
        ("introduced 1.0 last_affected 1.0", "1.0", "0.9 1.0.1"),
        ("introduced 1.0 fixed 2.0 introduced 2.0 fixed 3.0", "2.0", "3.0"),
        ("introduced 1.0 limit 2.0", "1.9", "2.0"),
        ("introduced 1.0 limit *", "99.0", "0.1"),
    ] {
        let feed = load_records(&[build_osv_record("X-1", &[], &[build_osv_entry("npm", "a", events)])]);
        for (versions, expected) in [(inside, InRange), (outside, OutsideRanges)] {
            for version in versions.split(' ') {
                assert_eq!(
                    get_basis(&feed, &build_purl_asset(&format!("pkg:npm/a@{version}"))),
                    Some(expected),
                    "{version}: {events}"
                );
            }
        }
    }
}

#[test]
fn matcher_returns_unknown_for_insufficient_version_data() {
    let mut commits = build_osv_entry("npm", "commits", "introduced 0 fixed 1da177e4c3f4");
    commits["ranges"][0]["type"] = json!("GIT");
    commits["versions"] = json!(["1.0.0", "nightly"]);
    let entries = [
        commits,
        build_osv_entry("npm", "prose", "introduced 0 fixed 1.0"),
        build_osv_entry("npm", "prose", "introduced 2.0 fixed soon"),
        build_osv_entry("npm", "plain", "introduced 0 fixed 2.0"),
        build_osv_entry("npm", "malware", "introduced 0"),
    ];
    let feed = load_records(&[build_osv_record("X-1", &[], &entries)]);
    for (package, expected) in [
        ("commits@1.0.0", InRange),
        ("commits@nightly", InRange),
        ("commits@1.0.1", Unlisted),
        ("prose@2.1", UnreadableRange),
        ("plain@latest", UnreadableVersion),
        ("plain", UnreadableVersion),
        ("malware", InRange),
    ] {
        assert_eq!(
            get_basis(&feed, &build_purl_asset(&format!("pkg:npm/{package}"))),
            Some(expected),
            "{package}"
        );
    }
    assert_eq!(get_basis(&feed, &build_product_asset("", "plain", "1.0")), Some(AmbiguousName));
}

#[test]
fn distribution_packages_match_by_release_epoch_and_source() {
    let debian = [
        build_osv_entry("Debian:11", "ssl", "introduced 0 fixed 1:1.1-1+deb11u2"),
        build_osv_entry("Debian:12", "ssl", "introduced 0 fixed 1:3.0-2"),
    ];
    let alma = [build_osv_entry("AlmaLinux:9", "ssl", "introduced 0 fixed 1:3.0-6.el9_2")];
    let feed = load_records(&[
        build_osv_record("CVE-2024-1000", &[], &debian),
        build_osv_record("ALSA-2024:1", &[], &alma),
    ]);
    for (text, expected) in [
        ("deb/debian/ssl@1:1.1-1+deb11u2?distro=debian-11.9", Some(OutsideRanges)),
        ("deb/debian/ssl@1:1.1-1+deb11u2", Some(OutsideRanges)),
        ("deb/debian/ssl@1:2.0-1?distro=bookworm", Some(InRange)),
        ("deb/debian/ssl@9.0-1?distro=debian-12", Some(InRange)),
        ("deb/debian/libssl3@3.0-1?epoch=1&distro=debian-12&upstream=ssl", Some(InRange)),
        ("deb/debian/libssl3@0.1-1?distro=debian-12&upstream=ssl%401:3.0-2", Some(OutsideRanges)),
        ("deb/debian/ssl@1:2.0-1", Some(UnstatedRelease)),
        ("deb/debian/ssl@1:4.0-1", Some(OutsideRanges)),
        ("deb/debian/ssl@1:1.0-1?distro=debian-10", Some(OtherRelease)),
        ("rpm/almalinux/ssl@3.0-6.el9?epoch=1", Some(InRange)),
        ("rpm/almalinux/ssl@3.0-6.el9_2?epoch=1&distro=almalinux-9.3", Some(OutsideRanges)),
        ("rpm/almalinux/ssl@1.1-1.el8?epoch=1", None),
    ] {
        assert_eq!(get_basis(&feed, &build_purl_asset(&format!("pkg:{text}"))), expected, "{text}");
    }
}

#[test]
fn finding_lists_source_records_and_common_fixed_version() {
    let build_record =
        |id, events| build_osv_record(id, &["CVE-2024-1000"], &[build_osv_entry("PyPI", "a", events)]);
    let feed = load_records(&[
        build_record("GHSA-1", "introduced 0 fixed 1.2"),
        build_record("PYSEC-1", "introduced 1.1 fixed 1.3"),
    ]);
    for (version, ids) in [("1.0", vec!["GHSA-1"]), ("1.1", vec!["GHSA-1", "PYSEC-1"])] {
        let asset = build_purl_asset(&format!("pkg:pypi/a@{version}"));
        let [finding] = &feed.match_asset(&asset)[..] else { panic!("expected exactly one finding") };
        assert_eq!((&finding.ids, finding.fixed.unwrap().as_str()), (&ids, "1.3"));
        assert_eq!(
            finding.format_reason().to_string(),
            format!("{version} is within <1.2, which GHSA-1 lists as affected")
        );
        assert_eq!(feed.as_slice()[0].match_asset(&asset).unwrap().ids, ids);
    }
}

#[test]
fn imprecise_package_name_yields_ambiguous_name_finding() {
    let entries = [("Maven", "org.acme:gate-core"), ("PyPI", "gate")];
    let feed = load_records(&[build_osv_record(
        "X-1",
        &[],
        &entries.map(|(kind, name)| build_osv_entry(kind, name, "introduced 0 fixed 2.0")),
    )]);
    let rows = "vendor,product,version,ecosystem,cpe\n,gate-core,1.0,Maven,\nAcme,gate-core,1.0,,\n\
        Gate Foundation,Gate,1.0,,\n,,,,cpe:/a:acme:gate:1.0\n";
    for asset in load_inventory(rows).unwrap().assets {
        assert_eq!(get_basis(&feed, &asset), Some(AmbiguousName), "{asset:?}");
    }
    let mut from_npm = build_purl_asset("pkg:npm/gate@1.0");
    from_npm.add_cpe("cpe:/a:acme:gate:1.0").unwrap();
    assert_eq!(get_basis(&feed, &from_npm), None);
}
