//! The verdict of one advisory for one asset.

use std::fmt;

use itertools::Itertools;

use crate::{
    AffectedPackage, InventoryAsset, MatchVerdict, MergedAdvisory, SsvcPriority, VerdictBasis, Version,
    VersionRange,
};

const MAX_DISPLAYED_ITEMS: usize = 4;

#[derive(Clone, Debug)]
pub struct AdvisoryFinding<'a> {
    pub asset: &'a InventoryAsset,
    pub advisory: &'a MergedAdvisory,
    pub basis: VerdictBasis,
    /// The entry that decided the verdict.
    pub entry: &'a AffectedPackage,
    /// The range of `entry` that contains the asset's version, if any.
    pub range: Option<&'a VersionRange>,
    /// For an affected asset, the lowest later version that is not affected.
    pub fixed: Option<&'a Version>,
    /// The source records that give this verdict, sorted.
    pub ids: Vec<&'a str>,
}

impl AdvisoryFinding<'_> {
    pub fn verdict(&self) -> MatchVerdict {
        self.basis.verdict()
    }

    /// Returns SSVC's deployer decision, assuming that the asset is affected.
    pub fn compute_priority(&self) -> SsvcPriority {
        let Self { asset, advisory, .. } = self;
        let automatable = advisory.is_automatable();
        SsvcPriority::from_decision_points(
            advisory.exploitation,
            asset.assumed_exposure(),
            automatable,
            asset.assumed_criticality(),
        )
    }

    /// Returns a one-sentence explanation of the verdict.
    pub fn format_reason(&self) -> impl fmt::Display {
        ReasonDisplay(self)
    }
}

struct ReasonDisplay<'a>(&'a AdvisoryFinding<'a>);

impl fmt::Display for ReasonDisplay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AdvisoryFinding { asset, entry, basis, range, .. } = self.0;
        let (version, source, package) = (&asset.version, &entry.source, &entry.package);
        let range = RangeListDisplay { entry, range: *range };
        let affected_ranges = RangeListDisplay { entry, range: None };
        let has_name_only =
            asset.package.ecosystem.is_none() && asset.package.vendor.is_none() && asset.cpes.is_empty();
        if *basis == VerdictBasis::InRange && has_name_only && package.vendor.is_some() {
            write!(f, "taking it for {package}, ")?;
        }
        match basis {
            VerdictBasis::InRange if version.is_empty() => {
                write!(f, "{source} lists {range} of {package} as affected")
            }
            VerdictBasis::InRange if self.0.range.is_none() => {
                write!(f, "{source} lists {version} as affected")
            }
            VerdictBasis::InRange => {
                write!(f, "{version} is within {range}, which {source} lists as affected")
            }
            VerdictBasis::OutsideRanges if entry.statements.is_empty() => {
                write!(f, "{source} lists no version of {package} as affected")
            }
            VerdictBasis::OutsideRanges => {
                write!(f, "{version} is outside what {source} lists as affected: {affected_ranges}")
            }
            VerdictBasis::DeclaredUnaffected => {
                write!(f, "{version} is within {range}, which {source} lists as unaffected")
            }
            VerdictBasis::Unlisted if entry.ranges().next().is_some() => {
                write!(f, "{source} lists {affected_ranges} as affected, and does not settle {version}")
            }
            VerdictBasis::NoVersions | VerdictBasis::Unlisted => {
                write!(f, "{source} names {package} without usable affected versions")
            }
            VerdictBasis::OtherRelease => write!(f, "{source} covers {package}, but not this release"),
            VerdictBasis::AmbiguousName => {
                let identifier = if package.ecosystem.is_some() { "a purl" } else { "that vendor or a CPE" };
                write!(
                    f,
                    "{source} names {package}, which may be other software; give {identifier} to confirm it"
                )
            }
            VerdictBasis::UnreadableVersion if version.is_empty() => {
                f.write_str("the inventory gives no version")
            }
            VerdictBasis::UnreadableVersion => {
                write!(f, "`{version}` is not a single {} version", entry.scheme)
            }
            VerdictBasis::UnreadableRange => {
                write!(f, "{source} has a range for {package} whose bounds cannot be ordered")
            }
            VerdictBasis::Undecided => write!(f, "{version} is within {range}, which {source} leaves open"),
            VerdictBasis::UnstatedRelease => {
                write!(f, "{source} differs between releases, and the inventory names none")
            }
            VerdictBasis::MaybeBackported => {
                write!(f, "{source} lists upstream {range} as affected, but {version} may carry backports")
            }
            VerdictBasis::OnlyOnPlatform => {
                let platforms = entry.required_platforms.iter().take(MAX_DISPLAYED_ITEMS).format(" or ");
                let remainder = if entry.required_platforms.len() > MAX_DISPLAYED_ITEMS {
                    " or certain others"
                } else {
                    ""
                };
                write!(
                    f,
                    "{version} is within {range}, which {source} lists as affected only on {platforms}{remainder}"
                )
            }
            VerdictBasis::Conflict => {
                write!(
                    f,
                    "{version} is within {range}, which {source} lists as affected, but another statement clears it"
                )
            }
        }
    }
}

/// Displays `range`, or the first `MAX_DISPLAYED_ITEMS` affected ranges of `entry` if it is `None`.
struct RangeListDisplay<'a> {
    entry: &'a AffectedPackage,
    range: Option<&'a VersionRange>,
}

impl fmt::Display for RangeListDisplay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(range) = self.range {
            return range.fmt(f);
        }
        self.entry.ranges().take(MAX_DISPLAYED_ITEMS).format("; ").fmt(f)?;
        match self.entry.ranges().skip(MAX_DISPLAYED_ITEMS).count() {
            0 => Ok(()),
            remainder => write!(f, " and {remainder} more"),
        }
    }
}
