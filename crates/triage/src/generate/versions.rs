//! Samples versions near the bounds of a range, where incorrect version comparisons give wrong answers.

use std::ops::Bound;

use appsec_gym_advisory::{Version, VersionScheme};
use appsec_gym_core::Rng;
use compact_str::{CompactString, ToCompactString, format_compact};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::advisory::AffectedProduct;

const MAX_ATTEMPTS: usize = 24;

/// Samples a version that is inside the ranges of `entry` if `in_range`, and outside them otherwise. Each candidate
/// is checked against the ranges. Returns `None` after `MAX_ATTEMPTS` candidates.
pub(super) fn sample_version_near_bound(
    entry: &AffectedProduct,
    in_range: bool,
    allows_pre_releases: bool,
    rng: &mut Rng,
) -> Option<Version> {
    (0..MAX_ATTEMPTS).find_map(|_| {
        let range = entry.ranges.choose(rng)?;
        let (lower, upper) = (get_bound_version(&range.lower), get_bound_version(&range.upper));
        let bound = if rng.random_ratio(3, 4) { upper.or(lower) } else { lower.or(upper) };
        let text = bound.map_or("1.4.2", Version::as_str);
        let candidate = match rng.random_range(0..10) {
            0..3 => text.into(),
            // Only the fixed version gets pre-releases: one of the first affected version would be ambiguous.
            3 | 4 if allows_pre_releases => sample_pre_release(range.fixed()?.as_str(), entry.scheme, rng)?,
            _ if entry.is_distribution_build() => perturb_revision(text, rng)?,
            _ => perturb_release(text, rng)?,
        };
        Version::parse(entry.scheme, &candidate).ok().filter(|version| entry.contains(version) == in_range)
    })
}

fn get_bound_version(bound: &Bound<Version>) -> Option<&Version> {
    match bound {
        Bound::Included(version) | Bound::Excluded(version) => Some(version),
        Bound::Unbounded => None,
    }
}

fn is_release_char(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

fn sample_pre_release(text: &str, scheme: VersionScheme, rng: &mut Rng) -> Option<CompactString> {
    let labels = match scheme {
        VersionScheme::SemVer | VersionScheme::Go | VersionScheme::NuGet => ["-rc.", "-beta."],
        VersionScheme::PyPi => ["rc", "b"],
        VersionScheme::RubyGems => [".rc", ".beta"],
        VersionScheme::Maven | VersionScheme::Packagist | VersionScheme::Generic => ["-rc", "-beta"],
        VersionScheme::Debian | VersionScheme::Rpm | VersionScheme::Alpine => return None,
    };
    let label = labels.choose(rng)?;
    text.chars().all(is_release_char).then(|| format_compact!("{text}{label}{}", rng.random_range(1..4)))
}

/// Changes one numeric component of the version `text`, usually the last.
fn perturb_release(text: &str, rng: &mut Rng) -> Option<CompactString> {
    let suffix = text.trim_start_matches(is_release_char);
    let release = text.strip_suffix(suffix)?;
    // A suffix such as OpenSSH's `p1` is on every release; `-beta9` and `.Final` are specific to this one.
    let keeps_suffix = !release.ends_with('.') && suffix.starts_with(|c: char| c.is_ascii_alphabetic());
    let components = release.split_terminator('.');
    let last_index = components.clone().count().checked_sub(1)?;
    let changed_index = if rng.random_ratio(3, 5) { last_index } else { rng.random_range(0..=last_index) };
    let mut version = CompactString::default();
    for (index, number) in components.enumerate() {
        version.push_str(if index == 0 { "" } else { "." });
        version.push_str(&match index.cmp(&changed_index) {
            std::cmp::Ordering::Less => number.into(),
            std::cmp::Ordering::Equal => {
                perturb_number(number, if index == last_index { 9 } else { 1 }, rng)?
            }
            std::cmp::Ordering::Greater => rng.random_range(0..12_u8).to_compact_string(),
        });
    }
    version.push_str(if keeps_suffix { suffix } else { "" });
    Some(version)
}

/// Changes the trailing build number of the distribution version `text`, and keeps its upstream version.
fn perturb_revision(text: &str, rng: &mut Rng) -> Option<CompactString> {
    let prefix = text.trim_end_matches(|c: char| c.is_ascii_digit());
    Some(CompactString::from(prefix) + &perturb_number(text.strip_prefix(prefix)?, 9, rng)?)
}

fn perturb_number(number: &str, max_distance: i64, rng: &mut Rng) -> Option<CompactString> {
    let distance = if rng.random() { 1 } else { rng.random_range(1..=max_distance) };
    let shift = if rng.random() { distance } else { -distance };
    Some(number.parse::<u64>().ok()?.checked_add_signed(shift)?.to_compact_string())
}
