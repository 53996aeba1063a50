//! Converts the advisory crate's records to the representation that briefings render.

use std::ops::Bound;

use appsec_gym_advisory::{self as records, CalendarDate, Package, VersionRange, VersionScheme};
use chrono::{Days, NaiveDate};
use compact_str::{CompactString, format_compact};

use crate::advisory::{AffectedProduct, TriageAdvisory};
use crate::properties::ExploitationLevel;
use crate::rating::CvssRating;

/// The maximum number of ranges per entry. More ranges add tokens but no training signal.
const MAX_RANGES: usize = 8;
const MAX_TITLE_CHARS: usize = 70;
const MAX_NAME_CHARS: usize = 90;

pub(super) fn convert_date(date: CalendarDate) -> Option<NaiveDate> {
    NaiveDate::default().checked_add_days(Days::new(date.days_since_1970().into()))
}

/// Removes the cell and row separators of a briefing from untrusted `text`. Text beyond `max_chars` is truncated,
/// at a word boundary where possible.
pub(super) fn sanitize_text(text: &str, max_chars: usize) -> CompactString {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control() || "|;[]".contains(c))
        .filter(|word| !word.is_empty());
    let mut sanitized = CompactString::default();
    for word in words {
        let remaining_chars = max_chars.saturating_sub(sanitized.chars().count());
        if sanitized.is_empty() {
            sanitized.extend(word.chars().take(remaining_chars));
        } else if word.chars().count() < remaining_chars {
            sanitized.extend([" ", word]);
        } else {
            return sanitized + "...";
        }
    }
    sanitized
}

pub(super) fn format_product_name(package: &Package) -> CompactString {
    let name = sanitize_text(&package.name, MAX_NAME_CHARS);
    match (package.ecosystem, &package.release, &package.vendor) {
        (Some(ecosystem), Some(release), _) => {
            format_compact!("{name} [{ecosystem} {}]", sanitize_text(release, MAX_NAME_CHARS))
        }
        (Some(ecosystem), None, _) => format_compact!("{name} [{ecosystem}]"),
        (None, _, Some(vendor)) => format_compact!("{name} [{}]", sanitize_text(vendor, MAX_NAME_CHARS)),
        (None, _, None) => name,
    }
}

/// Returns the merged affected ranges of `package` in `record`. Returns `None` if there are none, if there are more
/// than `MAX_RANGES`, or if their rendered text does not round-trip.
pub(super) fn convert_entry(
    record: &records::MergedAdvisory,
    package: &Package,
    scheme: VersionScheme,
    product: CompactString,
) -> Option<AffectedProduct> {
    let entries = record.affected.iter().filter(|entry| entry.package == *package && entry.scheme == scheme);
    let mut ranges: Vec<&VersionRange> =
        entries.flat_map(records::AffectedPackage::ranges).filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| match &range.lower {
        Bound::Unbounded => None,
        Bound::Included(version) => Some((version, false)),
        Bound::Excluded(version) => Some((version, true)),
    });
    // Merge overlapping ranges: records of one vulnerability repeat its ranges and enumerate the versions in them.
    let mut merged: Vec<VersionRange> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if upper_bound_key(range) <= upper_bound_key(last) => {}
            Some(last)
                if range.lower == last.lower
                    || range.introduced().is_some_and(|start| last.contains(start)) =>
            {
                last.upper = range.upper.clone();
            }
            _ => merged.push(range.clone()),
        }
    }
    let entry =
        (1..=MAX_RANGES).contains(&merged.len()).then(|| AffectedProduct::new(product, scheme, merged))?;
    // Some bounds, such as wildcards, do not parse back as versions.
    let round_trips =
        matches!(AffectedProduct::parse(&entry.text)?.as_slice(), [parsed] if parsed.ranges == entry.ranges);
    round_trips.then_some(entry)
}

/// Returns a key that orders ranges by their upper bound.
fn upper_bound_key(range: &VersionRange) -> impl Ord {
    (
        range.upper == Bound::Unbounded,
        range.fixed().or(range.last_affected()),
        range.last_affected().is_some(),
    )
}

pub(super) fn convert_advisory(
    record: &records::MergedAdvisory,
    affected: Vec<AffectedProduct>,
) -> TriageAdvisory {
    let title = sanitize_text(&record.summary, MAX_TITLE_CHARS);
    TriageAdvisory {
        id: sanitize_text(&record.id, MAX_NAME_CHARS),
        title: if title.is_empty() { "Untitled".to_owned() } else { title.into() },
        cwe: record.cwes.first().copied(),
        published: record.published.and_then(convert_date),
        rating: record.cvss.as_ref().map(CvssRating::new),
        exploitation: match record.exploitation {
            records::SsvcExploitation::None => ExploitationLevel::None,
            records::SsvcExploitation::Poc => ExploitationLevel::Poc,
            records::SsvcExploitation::Active => ExploitationLevel::Active,
        },
        patch_available: record
            .affected
            .iter()
            .flat_map(records::AffectedPackage::ranges)
            .any(|range| range.fixed().is_some()),
        affected,
        feature: None,
    }
}
