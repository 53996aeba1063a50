//! Version parsing and ordering for each ecosystem.
//!
//! Parsing encodes a version as a sort key, so a comparison is one `memcmp` and every order is total.

mod distro;
mod key;
mod language;
mod product;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};

use key::SortKey;

/// The rules by which versions are ordered.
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
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum VersionScheme {
    /// Semantic Versioning, as npm and crates.io use it.
    SemVer,
    PyPi,
    Maven,
    Go,
    RubyGems,
    NuGet,
    Packagist,
    Debian,
    Rpm,
    Alpine,
    /// Vendors' product versions, such as `9.3p1`, `1.0.1f`, `2.0-beta9` and `9.1R14.4`.
    Generic,
}

/// Text that is not one version: a placeholder, a range, a wildcard, a commit hash or prose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a {scheme} version")]
pub struct VersionError {
    text: CompactString,
    scheme: VersionScheme,
}

/// A parsed version. Equality follows the order (`1.0` equals `1.0.0` in Maven); `Display` keeps the
/// original text.
///
/// Only versions of one scheme compare meaningfully.
#[derive(Clone)]
pub struct Version {
    text: CompactString,
    key: SortKey,
    scheme: VersionScheme,
}

impl Version {
    /// The longest version accepted, in bytes.
    pub const MAX_LEN: usize = 128;

    pub fn parse(scheme: VersionScheme, text: &str) -> Result<Self, VersionError> {
        let text = text.trim();
        let build_error = || VersionError { text: text.chars().take(Self::MAX_LEN).collect(), scheme };
        if !is_single_version(scheme, text) {
            return Err(build_error());
        }
        let unprefixed = strip_version_prefix(scheme, text);
        let mut key = SortKey::default();
        match scheme {
            VersionScheme::SemVer | VersionScheme::Go => language::encode_semver(unprefixed, &mut key),
            VersionScheme::NuGet => language::encode_semver(&to_ascii_lowercase(unprefixed), &mut key),
            VersionScheme::PyPi => language::encode_pypi(text, &mut key),
            VersionScheme::Maven => language::encode_maven(&to_ascii_lowercase(text), &mut key),
            VersionScheme::RubyGems => language::encode_rubygems(unprefixed, &mut key),
            VersionScheme::Packagist => product::encode_packagist(&to_ascii_lowercase(unprefixed), &mut key),
            VersionScheme::Generic => product::encode_generic(&to_ascii_lowercase(unprefixed), &mut key),
            VersionScheme::Debian => distro::encode_debian(text, &mut key),
            VersionScheme::Rpm => distro::encode_rpm(text, &mut key),
            VersionScheme::Alpine => distro::encode_alpine(unprefixed, &mut key),
        }
        Ok(Self { text: text.into(), key, scheme })
    }

    /// Returns an upper bound for all versions that start with `branch.`, displayed as `branch.*`.
    pub(crate) fn from_branch_end(scheme: VersionScheme, branch: &str) -> Option<Self> {
        let end = Self::parse(scheme, &format_compact!("{branch}.{}", u64::MAX)).ok()?;
        Some(Self { text: format_compact!("{branch}.*"), ..end })
    }

    /// Returns a bound above this product version's lettered patches (`9.7p1`) and below its next numeric
    /// version (`9.7.1`).
    pub(crate) fn to_patch_upper_bound(&self) -> Option<Self> {
        let end = Self::parse(self.scheme, &format_compact!("{self}-zzzz")).ok()?;
        Some(Self { text: format_compact!("{self}*"), ..end })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn scheme(&self) -> VersionScheme {
        self.scheme
    }
}

fn to_ascii_lowercase(text: &str) -> CompactString {
    let mut lower = CompactString::new(text);
    lower.make_ascii_lowercase();
    lower
}

fn strip_version_prefix(scheme: VersionScheme, text: &str) -> &str {
    let go_release = text.strip_prefix("go").filter(|_| scheme == VersionScheme::Go);
    go_release.or_else(|| text.strip_prefix(['v', 'V'])).unwrap_or(text)
}

/// Returns whether `text` denotes exactly one version. Most schemes can order any string, so without this
/// check `latest` or `^1.2` would get a definite verdict.
fn is_single_version(scheme: VersionScheme, text: &str) -> bool {
    let punctuation: &[u8] = if scheme == VersionScheme::Generic { b".-_+~()" } else { b".-_+~^:!" };
    let is_valid_byte = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    if text.len() > Version::MAX_LEN || !text.bytes().all(is_valid_byte) {
        return false;
    }
    let is_commit = text.len() >= 7
        && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        && text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).contains(|c: char| !c.is_ascii_digit());
    let is_wildcard = text.ends_with(".x") || text.ends_with(".X") || text.ends_with(".x-dev");
    let has_valid_start = match scheme {
        // Release trains (`Hoxton.SR1`) and RPM versions may start with a letter.
        VersionScheme::Maven | VersionScheme::Rpm => {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.contains(|c: char| c.is_ascii_digit())
        }
        _ => strip_version_prefix(scheme, text).starts_with(|c: char| c.is_ascii_digit()),
    };
    has_valid_start && !is_commit && !is_wildcard
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Version {}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.as_bytes().cmp(other.key.as_bytes())
    }
}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.as_bytes().hash(state);
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.scheme, self.text)
    }
}

impl Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}
