//! Match verdicts and the reasons for them.

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MatchVerdict {
    NotAffected,
    Unknown,
    Affected,
}

/// The reason for a verdict. If records differ, the variant declared later takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictBasis {
    /// The record has no usable versions: placeholders, prose or commit hashes.
    NoVersions,
    /// The record lists some affected versions and has no reliable status for the others.
    Unlisted,
    /// The record covers other releases of the distribution.
    OtherRelease,
    /// Only the name matches, and it belongs to a registry's package, another vendor or several vendors.
    AmbiguousName,
    /// The record lists all affected versions, and this is not one.
    OutsideRanges,
    /// The record states that this version is unaffected.
    DeclaredUnaffected,
    /// The asset has no version, or one that is not a single version of the record's scheme.
    UnreadableVersion,
    /// A range that may cover this version has a bound that is not a version.
    UnreadableRange,
    /// The record marks this version as unknown, or is inconsistent about it.
    Undecided,
    /// The verdict depends on the distribution's release, which the inventory does not give.
    UnstatedRelease,
    /// The range is upstream's, and a distribution build may have a backport of the fix or the vulnerability.
    MaybeBackported,
    /// The version is affected only on a platform or edition that the inventory does not confirm.
    OnlyOnPlatform,
    /// One statement marks the version as affected and another as unaffected.
    Conflict,
    /// The record lists this version as affected.
    InRange,
}

impl VerdictBasis {
    pub fn verdict(self) -> MatchVerdict {
        match self {
            Self::InRange => MatchVerdict::Affected,
            Self::OutsideRanges | Self::DeclaredUnaffected => MatchVerdict::NotAffected,
            _ => MatchVerdict::Unknown,
        }
    }
}
