//! A contiguous interval of versions.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use crate::{Version, VersionError, VersionScheme};

/// An interval of affected versions. An excluded upper bound is the fixed version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VersionRange {
    pub lower: Bound<Version>,
    pub upper: Bound<Version>,
}

impl VersionRange {
    pub const ALL: Self = Self { lower: Bound::Unbounded, upper: Bound::Unbounded };

    /// Parses OSV's three events. An `introduced` of `None` or `0` is unbounded; `fixed` takes precedence
    /// over `last_affected`.
    pub fn parse(
        scheme: VersionScheme,
        introduced: Option<&str>,
        fixed: Option<&str>,
        last_affected: Option<&str>,
    ) -> Result<Self, VersionError> {
        let lower = match introduced {
            None | Some("0") => Bound::Unbounded,
            Some(text) => Bound::Included(Version::parse(scheme, text)?),
        };
        let upper = match (fixed, last_affected) {
            (Some(text), _) => Bound::Excluded(Version::parse(scheme, text)?),
            (None, Some(text)) => Bound::Included(Version::parse(scheme, text)?),
            (None, None) => Bound::Unbounded,
        };
        Ok(Self { lower, upper })
    }

    pub fn from_version(version: Version) -> Self {
        Self { lower: Bound::Included(version.clone()), upper: Bound::Included(version) }
    }

    pub fn contains(&self, version: &Version) -> bool {
        (self.lower.as_ref(), self.upper.as_ref()).contains(version)
    }

    /// Returns whether the bounds exclude every version.
    pub fn is_empty(&self) -> bool {
        match (&self.lower, &self.upper) {
            (Bound::Unbounded, _) | (_, Bound::Unbounded) => false,
            (Bound::Included(lower), Bound::Included(upper)) => lower > upper,
            (
                Bound::Included(lower) | Bound::Excluded(lower),
                Bound::Included(upper) | Bound::Excluded(upper),
            ) => lower >= upper,
        }
    }

    /// Excludes `limit` and all later versions from the range.
    pub(crate) fn truncate_before(&mut self, limit: &Version) {
        if (Bound::Unbounded, self.upper.as_ref()).contains(limit) {
            self.upper = Bound::Excluded(limit.clone());
        }
    }

    pub fn introduced(&self) -> Option<&Version> {
        if let Bound::Included(version) = &self.lower { Some(version) } else { None }
    }

    pub fn fixed(&self) -> Option<&Version> {
        if let Bound::Excluded(version) = &self.upper { Some(version) } else { None }
    }

    pub fn last_affected(&self) -> Option<&Version> {
        if let Bound::Included(version) = &self.upper { Some(version) } else { None }
    }
}

/// Writes `>=2.0, <2.15.0`, `<=9.7p1`, `=1.2` or `all versions`.
impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = match (&self.lower, &self.upper) {
            (Bound::Unbounded, Bound::Unbounded) => return f.write_str("all versions"),
            (Bound::Included(lower), Bound::Included(upper)) if lower == upper => {
                return write!(f, "={lower}");
            }
            (Bound::Unbounded, _) => "",
            (Bound::Included(lower), _) => write!(f, ">={lower}").map(|()| ", ")?,
            (Bound::Excluded(lower), _) => write!(f, ">{lower}").map(|()| ", ")?,
        };
        match &self.upper {
            Bound::Unbounded => Ok(()),
            Bound::Included(upper) => write!(f, "{separator}<={upper}"),
            Bound::Excluded(upper) => write!(f, "{separator}<{upper}"),
        }
    }
}
