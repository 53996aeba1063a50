//! The advisory representation that episodes use, for built-in, synthetic and user data.

use std::fmt::Write;
use std::ops::Bound;
use std::sync::Arc;

use appsec_gym_advisory::{Version, VersionRange, VersionScheme};
use chrono::NaiveDate;
use compact_str::CompactString;

use crate::properties::{ExploitationLevel, SeverityTier};
use crate::rating::CvssRating;

#[derive(Debug, Clone)]
pub(crate) struct TriageAdvisory {
    pub id: CompactString,
    pub title: String,
    pub cwe: Option<u32>,
    pub published: Option<NaiveDate>,
    /// `None` if the feed has no CVSS vector for the advisory.
    pub rating: Option<Arc<CvssRating>>,
    pub exploitation: ExploitationLevel,
    pub patch_available: bool,
    /// The upstream product, followed by its distribution builds.
    pub affected: Vec<AffectedProduct>,
    /// A feature that must be enabled for the vulnerability to apply.
    pub feature: Option<CompactString>,
}

impl TriageAdvisory {
    pub fn tier(&self) -> Option<SeverityTier> {
        self.rating.as_ref().map(|rating| SeverityTier::from_score(rating.score))
    }

    pub fn needs_interaction(&self) -> bool {
        self.rating.as_ref().is_some_and(|rating| rating.needs_interaction)
    }

    pub fn lists_product(&self, product: &str) -> bool {
        self.affected.iter().any(|entry| entry.product == product)
    }

    pub fn main_product(&self) -> &str {
        self.affected.first().map_or("", |entry| &entry.product)
    }
}

/// The affected versions of one product.
#[derive(Debug, Clone)]
pub(crate) struct AffectedProduct {
    /// The product name, followed by any distribution or ecosystem in brackets: `OpenSSH [Debian 12]`.
    pub product: CompactString,
    pub scheme: VersionScheme,
    pub ranges: Vec<VersionRange>,
    /// The rendered form `product (scheme) range or range`, which [`AffectedProduct::parse`] accepts.
    pub text: String,
}

impl AffectedProduct {
    pub fn new(product: CompactString, scheme: VersionScheme, ranges: Vec<VersionRange>) -> Self {
        let mut text = String::with_capacity(96);
        text.extend([product.as_str(), " (", scheme.into(), ") "]);
        for (index, range) in ranges.iter().enumerate() {
            let _ = write!(text, "{}{range}", if index == 0 { "" } else { " or " });
        }
        Self { product, scheme, ranges, text }
    }

    /// Parses the `; `-separated entries of `text`, or returns `None` if any is malformed.
    pub fn parse(text: &str) -> Option<Vec<Self>> {
        let parse_entry = |text: &str| {
            let (product, rest) = text.rsplit_once(" (")?;
            let (scheme, ranges) = rest.split_once(") ")?;
            let scheme = scheme.parse().ok()?;
            let ranges =
                ranges.split(" or ").map(|range| parse_range(scheme, range)).collect::<Option<_>>()?;
            Some(Self::new(product.into(), scheme, ranges))
        };
        text.split("; ").map(parse_entry).collect()
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.ranges.iter().any(|range| range.contains(version))
    }

    /// Returns the product name without its distribution or ecosystem.
    pub fn upstream_name(&self) -> &str {
        self.product.split_once('[').map_or(&self.product, |(name, _)| name.trim_end())
    }

    pub fn is_distribution_build(&self) -> bool {
        matches!(self.scheme, VersionScheme::Debian | VersionScheme::Rpm | VersionScheme::Alpine)
    }
}

fn parse_range(scheme: VersionScheme, text: &str) -> Option<VersionRange> {
    let mut range = VersionRange::ALL;
    for bound in text.split([' ', ',']).filter(|bound| !bound.is_empty() && text != "all versions") {
        let version = bound.trim_start_matches(['<', '>', '=']);
        let operator = bound.strip_suffix(version)?;
        let version = Version::parse(scheme, version).ok()?;
        match operator {
            ">=" => range.lower = Bound::Included(version),
            ">" => range.lower = Bound::Excluded(version),
            "<=" => range.upper = Bound::Included(version),
            "<" => range.upper = Bound::Excluded(version),
            "=" => range = VersionRange::from_version(version),
            _ => return None,
        }
    }
    Some(range)
}
