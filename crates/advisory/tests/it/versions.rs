use appsec_gym_advisory::{CvssSeverity, CvssVector, Version, VersionRange, VersionScheme};
use itertools::Itertools;

/// Each chain is in ascending order, with `=` between equal spellings.
#[rustfmt::skip]
const ORDERED_VERSIONS: [(VersionScheme, &str); 11] = [
    (VersionScheme::SemVer, "0.9.9 1.0.0-0 1.0.0-alpha 1.0.0-alpha.2 1.0.0-alpha.10 1.0.0-alpha.b 1.0.0=v1.0=1.0.0+b7 1.0.10"),
    (VersionScheme::Go, "v0.0.0-20190101000000-aaaaaaaaaaaa v0.1.0 go1.21rc2 go1.21.0=1.21 v2.0.0+incompatible=v2.0.0"),
    (VersionScheme::NuGet, "1.0.0-alpha 1.0.0-BETA=1.0.0-beta 1.0=1.0.0.0 1.0.0.1"),
    (VersionScheme::PyPi, "0.9-old 0.1 1.0.dev1 1.0a1.dev1 1.0a1 1.0rc1=1.0c1 1.0=1.0.0 1.0+a 1.0+1 1.0.post1=1.0-1 1.300 1!0.1"),
    (VersionScheme::Maven, "1-alpha-1=1a1 1.0.M2 1.0.RC1=1-cr-1 1-SNAPSHOT 1=1.0.Final=1.0.0.RELEASE 1-sp1 1-jre 1-1 1.0.1"),
    (VersionScheme::RubyGems, "1.0.a=1.a 1.0.a.1 1.0.beta2 1.0.beta10 1.0-rc=1.0.pre.rc 1.0.pre 1=1.0.0 1.0.0.1"),
    (VersionScheme::Packagist, "1.0-dev 1.0-alpha1 1.0.0-BETA1=1.0b1 1.0RC1 v1.0=1.0.0 1.0.0-p1 1.0.1"),
    (VersionScheme::Debian, "1.0~~ 1.0~rc1 1.0=0:1.0-0 1.0-1~deb11u1 1.0-1 1.0-1+deb11u2 1.0a-1 1.0+dfsg-1 9.0 1:0.1"),
    (VersionScheme::Rpm, "1.0~rc1-1 1.0 1.0-1.el8 1.0-1.el8_6 1.0-1.1.el8 1.0^git1-1 1.0a-1 1.0.1-1=0:1.0.01-1 2:0.1-1"),
    (VersionScheme::Alpine, "1.0_alpha1 1.0_rc2 1.0=1.0-r0 1.0-r2 1.0-r10 1.0_p1 1.0a 1.0.1 1.02 1.1"),
    (VersionScheme::Generic, "1.0.1 1.0.1f 1.0.1za 2.0.0.M1 2.0-rc1 2.0=2.0.0 9.1R2 9.1R14 9.1R14.4 9.3 9.3p1=9.3-p1 9.3.1 15.2(2)E6"),
];

#[test]
fn versions_sort_in_scheme_order() {
    for (scheme, chain) in ORDERED_VERSIONS {
        let ranked = chain
            .split(' ')
            .enumerate()
            .flat_map(|(rank, equal_versions)| equal_versions.split('=').map(move |text| (rank, text)));
        for ((left_rank, left), (right_rank, right)) in ranked.clone().cartesian_product(ranked) {
            let order = Version::parse(scheme, left).unwrap().cmp(&Version::parse(scheme, right).unwrap());
            assert_eq!(order, left_rank.cmp(&right_rank), "{scheme}: {left} against {right}");
        }
    }
}

#[test]
fn parser_rejects_text_that_is_not_single_version() {
    let too_long = "1.".repeat(100);
    for (scheme, _) in ORDERED_VERSIONS {
        for text in [
            "",
            "latest",
            "*",
            "^1.2",
            "~1.2",
            ">=1",
            "1.x",
            "1.0 or later",
            "1,2",
            "1da177e4c3f4",
            &too_long,
        ] {
            assert!(Version::parse(scheme, text).is_err(), "{scheme} accepted `{text}`");
        }
    }
    assert_eq!(
        Version::parse(VersionScheme::PyPi, "latest").unwrap_err().to_string(),
        "`latest` is not a pypi version"
    );
}

#[test]
fn range_includes_introduced_and_last_affected_but_excludes_fixed() {
    let contains_version =
        |range: &VersionRange, text| range.contains(&Version::parse(VersionScheme::SemVer, text).unwrap());
    let fixed = VersionRange::parse(VersionScheme::SemVer, Some("1.0.0"), Some("2.0.0"), None).unwrap();
    assert_eq!(
        ["1.0.0-rc.1", "1.0.0", "2.0.0-rc.1", "2.0.0"].map(|text| contains_version(&fixed, text)),
        [false, true, true, false]
    );
    let last = VersionRange::parse(VersionScheme::SemVer, Some("0"), None, Some("2.0.0")).unwrap();
    assert_eq!(["0.0.0-0", "2.0.0", "2.0.1"].map(|text| contains_version(&last, text)), [true, true, false]);
    assert_eq!(
        [fixed, last, VersionRange::ALL].map(|range| range.to_string()),
        [">=1.0.0, <2.0.0", "<=2.0.0", "all versions"]
    );
}

#[test]
fn cvss_parser_scores_each_specification_version() {
    for (vector, score, severity) in [
        ("AV:N/AC:L/Au:N/C:C/I:C/A:C", 10.0, CvssSeverity::High),
        ("CVSS:3.0/AV:N/AC:H/PR:N/UI:N/S:U/C:H/I:N/A:N", 5.9, CvssSeverity::Medium),
        ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H/E:U/RL:O", 9.8, CvssSeverity::Critical),
        ("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N", 9.3, CvssSeverity::Critical),
    ] {
        let cvss = CvssVector::parse(vector).unwrap();
        assert_eq!((cvss.score().value(), cvss.severity()), (score, severity), "{vector}");
        assert_eq!((cvss.to_string().as_str(), cvss.get_metric("AV").unwrap().as_str()), (vector, "N"));
    }
    assert!(CvssVector::parse("CVSS:3.1/AV:N/AC:L").is_err());
}
