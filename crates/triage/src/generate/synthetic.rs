//! Synthetic advisories for fictional products, which a model cannot answer from memorized CVEs.

use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use appsec_gym_advisory::{CvssVector, Version, VersionRange, VersionScheme};
use appsec_gym_core::{Rng, Split};
use chrono::{Days, NaiveDate};
use compact_str::{CompactString, format_compact};
use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::difficulty::DifficultyProfile;
use crate::advisory::{AffectedProduct, TriageAdvisory};
use crate::properties::{ExploitationLevel, SeverityTier};
use crate::rating::CvssRating;

/// The prefix of synthetic advisory ids. No numbering authority uses it.
pub(crate) const SYNTHETIC_ID_PREFIX: &str = "SIM-";

const TRAIN_STEMS: &[&str] = &[
    "Brel", "Corv", "Dask", "Elm", "Fenr", "Gald", "Harv", "Isk", "Jorn", "Kelv", "Lorn", "Morv", "Nald",
    "Orm", "Pelt", "Quen", "Rusk", "Selv", "Tarn", "Ulm", "Vask", "Wend", "Yarr", "Zelt",
];
const VALIDATION_STEMS: &[&str] = &["Ald", "Drev", "Grin", "Kosp", "Mirl", "Plov", "Stav", "Vorn"];
const TEST_STEMS: &[&str] =
    &["Ansk", "Bolv", "Crad", "Fulm", "Hesk", "Lusk", "Nerv", "Osp", "Rald", "Thov", "Wisk"];
const NAME_ENDINGS: &[&str] = &["adon", "eph", "imo", "ovar", "uth", "yne", "arek", "ixa", "olo", "urin"];
const PRODUCT_KINDS: &[&str] =
    &["", " Server", " Gateway", " Proxy", " DB", " Queue", " Parser", " Auth", " Cache", " Mail"];
const WEAKNESSES: &[(&str, u32)] = &[
    ("Buffer overflow", 787),
    ("Use after free", 416),
    ("Path traversal", 22),
    ("Command injection", 78),
    ("Unsafe deserialization", 502),
    ("Missing authorization", 862),
    ("Race condition", 362),
    ("Weak input validation", 20),
];
const COMPONENTS: &[&str] =
    &["importer", "session store", "admin API", "updater", "plugin loader", "request parser"];
const FEATURES: &[&str] =
    &["remote admin", "legacy API", "debug endpoint", "clustering", "LDAP login", "webhooks"];
const SCHEMES: &[VersionScheme] = &[
    VersionScheme::SemVer,
    VersionScheme::PyPi,
    VersionScheme::Maven,
    VersionScheme::RubyGems,
    VersionScheme::Generic,
];

/// CVSS 3.1 ratings grouped by severity tier. Tiers are sampled uniformly, so no constant guess is favoured.
static RATINGS_BY_TIER: LazyLock<Vec<Vec<Arc<CvssRating>>>> = LazyLock::new(|| {
    let metrics = [("AV", "NAL"), ("AC", "LH"), ("PR", "NLH"), ("UI", "NR"), ("S", "UC")];
    let mut tiers = vec![Vec::new(); 4];
    for base_metrics in metrics
        .map(|(name, values)| values.chars().map(move |value| format!("{name}:{value}")))
        .into_iter()
        .multi_cartesian_product()
    {
        for impact in
            ["H/I:H/A:H", "H/I:H/A:N", "H/I:L/A:N", "H/I:N/A:N", "N/I:N/A:H", "L/I:L/A:N", "L/I:N/A:N"]
        {
            if let Ok(cvss) = CvssVector::parse(&format!("CVSS:3.1/{}/C:{impact}", base_metrics.join("/")))
                && let Some(tier) = tiers.get_mut(SeverityTier::from_score(cvss.score()) as usize)
            {
                tier.push(CvssRating::new(&cvss));
            }
        }
    }
    tiers
});

pub(super) fn generate_product_name(split: Split, rng: &mut Rng) -> Option<CompactString> {
    let stems = match split {
        Split::Train => TRAIN_STEMS,
        Split::Validation => VALIDATION_STEMS,
        Split::Test => TEST_STEMS,
    };
    Some([*stems.choose(rng)?, NAME_ENDINGS.choose(rng)?, PRODUCT_KINDS.choose(rng)?].into_iter().collect())
}

pub(super) fn generate_advisory(
    profile: &DifficultyProfile,
    split: Split,
    today: NaiveDate,
    rng: &mut Rng,
) -> Option<TriageAdvisory> {
    let product = generate_product_name(split, rng)?;
    let scheme = *SCHEMES.choose(rng)?;
    let patch_available = profile.is_minimal() || rng.random_ratio(5, 6);
    let ranges = generate_ranges(scheme, rng.random_range(1..=profile.max_branches), patch_available, rng)?;
    let mut affected = vec![AffectedProduct::new(product, scheme, ranges)];
    if profile.has_edge_cases && patch_available && rng.random_ratio(1, 3) {
        affected.push(generate_backport(affected.first()?, rng)?);
    }
    let (weakness, cwe) = *WEAKNESSES.choose(rng)?;
    let exploitation =
        [ExploitationLevel::None, ExploitationLevel::None, ExploitationLevel::Poc, ExploitationLevel::Active];
    let has_feature = !profile.is_minimal() && rng.random_ratio(1, 4);
    Some(TriageAdvisory {
        id: format_compact!("{SYNTHETIC_ID_PREFIX}{}", rng.random_range(1000..10_000)),
        title: [weakness, " in the ", COMPONENTS.choose(rng)?].concat(),
        cwe: Some(cwe),
        published: today.checked_sub_days(Days::new(rng.random_range(1..60))),
        rating: RATINGS_BY_TIER.choose(rng)?.choose(rng).cloned(),
        exploitation: *exploitation.choose(rng)?,
        patch_available,
        affected,
        feature: FEATURES
            .choose(rng)
            .filter(|_| has_feature)
            .map(|feature| CompactString::const_new(feature)),
    })
}

/// Returns `count` ranges, one per release line, separated by gaps that contain the fixed versions.
fn generate_ranges(
    scheme: VersionScheme,
    count: usize,
    is_fixed: bool,
    rng: &mut Rng,
) -> Option<Vec<VersionRange>> {
    let (mut major, mut minor): (u32, u32) = (rng.random_range(1..10), rng.random_range(0..12));
    let mut ranges = Vec::with_capacity(count);
    for index in 0..count {
        let build_version =
            |minor, patch: u32| Version::parse(scheme, &format_compact!("{major}.{minor}.{patch}")).ok();
        let lower = if index == 0 && rng.random() {
            Bound::Unbounded
        } else {
            Bound::Included(build_version(minor, 0)?)
        };
        minor += rng.random_range(0..3);
        let upper_version = build_version(minor, rng.random_range(1..16))?;
        ranges.push(VersionRange {
            lower,
            upper: if is_fixed { Bound::Excluded(upper_version) } else { Bound::Included(upper_version) },
        });
        (major, minor) = if rng.random() { (major + 1, 0) } else { (major, minor + rng.random_range(1..3)) };
    }
    Some(ranges)
}

/// Returns a distribution's entry that backports the fix to a release that is affected in `upstream`.
fn generate_backport(upstream: &AffectedProduct, rng: &mut Rng) -> Option<AffectedProduct> {
    let (release_line, _) = upstream.ranges.choose(rng)?.fixed()?.as_str().rsplit_once('.')?;
    let (release, build) = (rng.random_range(1..5), rng.random_range(2..13));
    let (distribution, scheme, fixed) = match rng.random_range(0..4) {
        0 => {
            ("Debian 12", VersionScheme::Debian, format_compact!("{release_line}.0-{release}+deb12u{build}"))
        }
        1 => (
            "Ubuntu 24.04",
            VersionScheme::Debian,
            format_compact!("1:{release_line}.0-{release}ubuntu0.{build}"),
        ),
        2 => ("AlmaLinux 9", VersionScheme::Rpm, format_compact!("{release_line}.0-{release}.el9_4.{build}")),
        _ => ("Alpine 3.20", VersionScheme::Alpine, format_compact!("{release_line}.0-r{build}")),
    };
    let range = VersionRange::parse(scheme, None, Some(&fixed), None).ok()?;
    Some(AffectedProduct::new(format_compact!("{} [{distribution}]", upstream.product), scheme, vec![range]))
}
