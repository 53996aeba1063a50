//! The `versions` list of a CVE record. Its values are free-form, so only unambiguous ones produce a definite
//! status.

use std::ops::Bound;

use serde::Deserialize;

use super::product::add_affected_range;
use super::record::NullableList;
use crate::input::filter_placeholder;
use crate::{
    AffectedPackage, CompactString, Ecosystem, VerdictBasis, Version, VersionRange, VersionScheme,
    VersionStatus,
};

/// The maximum number of fixed versions that are checked for overlap with an entry's other ranges.
const MAX_COMPARED_FIXES: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VersionItem {
    version: Option<CompactString>,
    status: Option<CompactString>,
    pub version_type: Option<CompactString>,
    less_than: Option<CompactString>,
    less_than_or_equal: Option<CompactString>,
    changes: NullableList<StatusChange>,
}

#[derive(Deserialize)]
struct StatusChange {
    at: CompactString,
    status: Option<CompactString>,
}

fn parse_status(text: Option<&str>) -> VersionStatus {
    match text {
        Some("affected") => VersionStatus::Affected,
        Some("unaffected") => VersionStatus::Unaffected,
        _ => VersionStatus::Unknown,
    }
}

pub(super) fn add_version_statements(
    items: &[VersionItem],
    default_status: Option<&str>,
    entry: &mut AffectedPackage,
) {
    let mut is_complete = true;
    for item in items {
        is_complete &= add_item_statements(item, entry).is_some();
    }
    let is_red_hat = entry.package.ecosystem == Some(Ecosystem::RedHat);
    let has_unbounded_fix =
        entry.ranges_with_status(VersionStatus::Unaffected).any(|range| range.upper == Bound::Unbounded);
    entry.default_basis = match parse_status(default_status) {
        VersionStatus::Unaffected if is_complete => VerdictBasis::OutsideRanges,
        // Without an unbounded unaffected range, a default of `affected` would also apply to fixed versions.
        VersionStatus::Affected if is_complete && (has_unbounded_fix || (is_red_hat && items.is_empty())) => {
            find_uncovered_ranges(entry)
                .into_iter()
                .for_each(|gap| entry.add_statement(gap, VersionStatus::Affected));
            VerdictBasis::Unlisted
        }
        _ if entry.statements.is_empty() => VerdictBasis::NoVersions,
        _ => VerdictBasis::Unlisted,
    };
}

/// Returns whether any status in `items`, or `default_status`, is other than `unaffected`.
pub(super) fn may_be_affected(items: &[VersionItem], default_status: Option<&str>) -> bool {
    let changes = items.iter().flat_map(|item| item.changes.iter()).map(|change| change.status.as_deref());
    let mut statuses = items.iter().map(|item| item.status.as_deref()).chain(changes).chain([default_status]);
    statuses.any(|text| parse_status(text) != VersionStatus::Unaffected)
}

/// Lowers the default basis of `entry` to `Unlisted` if it has only unaffected versions. Such an entry lists
/// its fixes, regardless of its default status.
pub(super) fn downgrade_fix_only_default(entry: &mut AffectedPackage) {
    if !entry.statements.is_empty()
        && entry.statements.iter().all(|statement| statement.status == VersionStatus::Unaffected)
    {
        entry.default_basis = entry.default_basis.min(VerdictBasis::Unlisted);
    }
}

/// Adds the statements of `item` to `entry`. Returns `None` if `item` may cover versions beyond those added.
fn add_item_statements(item: &VersionItem, entry: &mut AffectedPackage) -> Option<()> {
    // A `patch` bound is a build number within the release that `version` names.
    if matches!(item.version_type.as_deref(), Some("git" | "patch")) {
        return None;
    }
    let (scheme, status) = (entry.scheme, parse_status(item.status.as_deref()));
    let first = item.version.as_deref()?.trim();
    let upper = match (&item.less_than, &item.less_than_or_equal) {
        (Some(text), _) => parse_upper_bound(scheme, text, Bound::Excluded)?,
        (None, Some(text)) => parse_upper_bound(scheme, text, Bound::Included)?,
        (None, None) if first.starts_with(['<', '>', '=']) => {
            return add_split_range(parse_comparisons(scheme, first)?, status, item, entry);
        }
        (None, None) => {
            return add_single_version(
                Version::parse(scheme, filter_placeholder(first).filter(|text| *text != "0")?).ok()?,
                status,
                entry,
            );
        }
    };
    let lower = match first {
        "0" | "*" => Bound::Unbounded,
        _ if filter_placeholder(first).is_none() && status == VersionStatus::Affected => {
            // The lower bound is missing, so only the upper bound is known to be affected.
            let range = VersionRange { lower: Bound::Unbounded, upper };
            let last = range.last_affected().filter(|last| !last.as_str().ends_with('*')).cloned();
            last.into_iter().for_each(|last| add_affected_range(entry, VersionRange::from_version(last)));
            entry.add_statement(range, VersionStatus::Ambiguous);
            return Some(());
        }
        _ => Bound::Included(Version::parse(scheme, strip_branch_wildcard(first).unwrap_or(first)).ok()?),
    };
    let range = VersionRange { lower, upper };
    // Some authors write "from 9.1R18 to 9.1R18" to mean "up to 9.1R18".
    let is_point = range.introduced().is_some() && range.introduced() == range.last_affected();
    add_split_range(range, status, item, entry).filter(|()| !is_point)
}

/// Adds one listed `version`. A value such as `9.1` may denote its whole branch, which is marked ambiguous.
fn add_single_version(version: Version, status: VersionStatus, entry: &mut AffectedPackage) -> Option<()> {
    if status == VersionStatus::Affected && entry.scheme != VersionScheme::Rpm {
        parse_dashed_range(&version)
            .into_iter()
            .for_each(|range| entry.add_statement(range, VersionStatus::Ambiguous));
    }
    if status == VersionStatus::Affected && entry.scheme == VersionScheme::Generic {
        let end = Version::from_branch_end(entry.scheme, version.as_str())?;
        entry.add_statement(
            VersionRange { lower: Bound::Excluded(version.clone()), upper: Bound::Included(end) },
            VersionStatus::Ambiguous,
        );
    }
    entry.add_statement(VersionRange::from_version(version), status);
    Some(())
}

/// Parses `version` as a range such as `4.0.0-4.2.7`. Returns `None` for a build such as `13.1-49.15`, whose
/// bounds would descend.
fn parse_dashed_range(version: &Version) -> Option<VersionRange> {
    let parse_bound = |text: &str| {
        text.contains('.').then(|| Version::parse(version.scheme(), text).ok().map(Bound::Included))?
    };
    let (first, last) = version.as_str().split_once(['-', '~'])?;
    Some(VersionRange { lower: parse_bound(first)?, upper: parse_bound(last)? })
        .filter(|range| !range.is_empty())
}

/// Adds `remaining` to `entry`, split at each status change of `item`.
fn add_split_range(
    mut remaining: VersionRange,
    mut status: VersionStatus,
    item: &VersionItem,
    entry: &mut AffectedPackage,
) -> Option<()> {
    let parse_change = |change: &StatusChange| {
        Some((Version::parse(entry.scheme, &change.at).ok()?, parse_status(change.status.as_deref())))
    };
    let mut changes = item.changes.iter().map(parse_change).collect::<Option<Vec<_>>>()?;
    changes.sort_by(|(left, _), (right, _)| left.cmp(right));
    if remaining.is_empty() {
        return None;
    }
    let mut add_range = |range: VersionRange, status| match status {
        _ if range.is_empty() => {}
        VersionStatus::Affected => add_affected_range(entry, range),
        _ => entry.add_statement(range, status),
    };
    let mut is_after_fix = false;
    for (change_version, next_status) in changes {
        if !remaining.contains(&change_version) {
            // A fix outside the range still identifies one unaffected version.
            if next_status == VersionStatus::Unaffected {
                add_range(VersionRange::from_version(change_version), next_status);
            }
            continue;
        }
        // A second fix with no regression before it belongs to another branch, whose lower bound is not
        // given.
        let preceding_status = if is_after_fix && next_status == VersionStatus::Unaffected {
            VersionStatus::Ambiguous
        } else {
            status
        };
        if let Some(fix) = remaining.introduced().filter(|_| preceding_status == VersionStatus::Ambiguous) {
            add_range(VersionRange::from_version(fix.clone()), VersionStatus::Unaffected);
        }
        let lower = std::mem::replace(&mut remaining.lower, Bound::Included(change_version.clone()));
        add_range(VersionRange { lower, upper: Bound::Excluded(change_version) }, preceding_status);
        (status, is_after_fix) = (next_status, next_status == VersionStatus::Unaffected);
    }
    add_range(remaining, status);
    Some(())
}

/// Returns `5.10` for `5.10.*` or `5.10.x`, and `None` if `text` has no wildcard suffix.
fn strip_branch_wildcard(text: &str) -> Option<&str> {
    text.strip_suffix(".*").or_else(|| text.strip_suffix(".x"))
}

fn parse_upper_bound(
    scheme: VersionScheme,
    text: &str,
    bound: fn(Version) -> Bound<Version>,
) -> Option<Bound<Version>> {
    let text = text.trim();
    match strip_branch_wildcard(text) {
        Some(branch) => Version::from_branch_end(scheme, branch).map(Bound::Included),
        // Some authors prefix the unbounded marker `*` with the package name.
        None if text.ends_with('*')
            && !text.starts_with(|c: char| c.is_ascii_digit())
            && !text.contains('.') =>
        {
            Some(Bound::Unbounded)
        }
        None => Version::parse(scheme, text).ok().map(bound),
    }
}

/// Parses comparisons such as `>= 1.0, < 1.4`, `<= 2.1` or `= 3.0`.
fn parse_comparisons(scheme: VersionScheme, text: &str) -> Option<VersionRange> {
    let mut range = VersionRange::ALL;
    for comparison in text.split(',').map(str::trim) {
        let operand = comparison.trim_start_matches(['<', '>', '=']);
        let version = Version::parse(scheme, operand).ok()?;
        match (comparison.strip_suffix(operand)?, &range.lower, &range.upper) {
            ("=", Bound::Unbounded, Bound::Unbounded) => range = VersionRange::from_version(version),
            (">=", Bound::Unbounded, _) => range.lower = Bound::Included(version),
            (">", Bound::Unbounded, _) => range.lower = Bound::Excluded(version),
            ("<=", _, Bound::Unbounded) => range.upper = Bound::Included(version),
            ("<", _, Bound::Unbounded) => range.upper = Bound::Excluded(version),
            _ => return None,
        }
    }
    Some(range)
}

/// Returns the ranges that no `unaffected` or `unknown` statement of `entry` covers.
fn find_uncovered_ranges(entry: &AffectedPackage) -> Vec<VersionRange> {
    let invert_bound = |bound: &Bound<Version>| match bound {
        Bound::Included(version) => Some(Bound::Excluded(version.clone())),
        Bound::Excluded(version) => Some(Bound::Included(version.clone())),
        Bound::Unbounded => None,
    };
    let mut covered: Vec<&VersionRange> = entry
        .ranges_with_status(VersionStatus::Unaffected)
        .chain(entry.ranges_with_status(VersionStatus::Unknown))
        .collect();
    covered.sort_by_key(|range| to_lower_bound_key(&range.lower));
    let (mut gaps, mut lower) = (Vec::new(), Bound::Unbounded);
    for range in covered {
        gaps.extend(
            invert_bound(&range.lower)
                .map(|upper| VersionRange { lower: lower.clone(), upper })
                .filter(|gap| !gap.is_empty()),
        );
        match invert_bound(&range.upper) {
            None => return gaps,
            Some(after) if to_lower_bound_key(&after) > to_lower_bound_key(&lower) => lower = after,
            Some(_) => {}
        }
    }
    gaps.push(VersionRange { lower, upper: Bound::Unbounded });
    gaps
}

/// Returns a sort key for the lower bound `bound`.
fn to_lower_bound_key(bound: &Bound<Version>) -> Option<(&Version, bool)> {
    match bound {
        Bound::Unbounded => None,
        Bound::Included(version) => Some((version, false)),
        Bound::Excluded(version) => Some((version, true)),
    }
}

/// Marks the rest of a fix's branch as unknown if another range contains that fix. "Before 6.4.9" with
/// "before 7.0.5" describes two branches, although the second range contains 6.4.9.
pub(super) fn mark_overlapping_fixes_unknown(entry: &mut AffectedPackage) {
    let mut unknown_ranges = Vec::new();
    for fix in entry.ranges().filter_map(VersionRange::fixed).take(MAX_COMPARED_FIXES) {
        if entry.ranges().any(|range| range.contains(fix) && range.introduced() != Some(fix)) {
            let branch = fix.as_str().rsplit_once('.').map_or(fix.as_str(), |(branch, _)| branch);
            let end = Version::from_branch_end(entry.scheme, branch).unwrap_or_else(|| fix.clone());
            unknown_ranges
                .push(VersionRange { lower: Bound::Included(fix.clone()), upper: Bound::Included(end) });
        }
    }
    unknown_ranges.into_iter().for_each(|range| entry.add_statement(range, VersionStatus::Unknown));
}
