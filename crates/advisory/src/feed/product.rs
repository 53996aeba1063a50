//! Logic shared by CVE and NVD records: imprecise vendor versions and platform conditions.

use std::ops::Bound;

use foldhash::HashMap;

use crate::package::normalize_name;
use crate::{AffectedPackage, CompactString, VersionRange, VersionScheme, VersionStatus};

/// Adds `range` to `entry` as affected. An inclusive bound such as 9.7 may or may not include 9.7p1, so its
/// lettered patches are marked ambiguous.
pub(super) fn add_affected_range(entry: &mut AffectedPackage, range: VersionRange) {
    if let Some(last) = range.last_affected().filter(|_| entry.scheme == VersionScheme::Generic)
        && last.as_str().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && let Some(end) = last.to_patch_upper_bound()
    {
        entry.add_statement(
            VersionRange { lower: Bound::Excluded(last.clone()), upper: Bound::Included(end) },
            VersionStatus::Ambiguous,
        );
    }
    entry.add_statement(range, VersionStatus::Affected);
}

/// Returns the canonical name of the operating system in `platform`, or `None` if it is not one.
pub(crate) fn parse_operating_system(platform: &str) -> Option<&'static str> {
    match normalize_name(platform).as_str() {
        "windows" => Some("windows"),
        "linux" | "linux_kernel" => Some("linux"),
        "macos" | "mac_os" | "mac_os_x" | "mac" => Some("macos"),
        "android" => Some("android"),
        "ios" | "iphone_os" => Some("ios"),
        _ => None,
    }
}

/// Returns the normalized `platforms`, any one of which satisfies the condition. The result is empty if they
/// include all three desktop systems.
pub(super) fn build_platform_condition<'a>(
    platforms: impl IntoIterator<Item = &'a CompactString>,
) -> Box<[CompactString]> {
    let mut names: Vec<CompactString> = platforms
        .into_iter()
        .map(|name| parse_operating_system(name).map_or_else(|| normalize_name(name), CompactString::from))
        .collect();
    names.sort_unstable();
    names.dedup();
    let covers_all_desktops =
        ["windows", "linux", "macos"].iter().all(|system| names.iter().any(|name| name == system));
    if covers_all_desktops { Box::default() } else { names.into() }
}

/// Uses `merge` to combine one author's `entries` for the same software, which are only complete together.
pub(super) fn merge_entries(
    entries: Vec<AffectedPackage>,
    merge: impl Fn(&mut AffectedPackage, AffectedPackage),
) -> Vec<AffectedPackage> {
    let (mut merged, mut indices) = (Vec::new(), HashMap::default());
    for entry in entries {
        let key = (entry.package.to_canonical(), entry.scheme, entry.required_platforms.clone());
        let index = *indices.entry(key).or_insert(merged.len());
        match merged.get_mut(index) {
            Some(first) => merge(first, entry),
            None => merged.push(entry),
        }
    }
    merged
}
