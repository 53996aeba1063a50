//! Package identity: ecosystems and their name rules, distribution releases, vendors and products.

use std::fmt;

use crate::input::filter_placeholder;
use crate::{CompactString, VersionScheme};

/// A package registry or Linux distribution. `Display` writes its OSV name; parsing also accepts common
/// aliases.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Ecosystem {
    #[strum(to_string = "npm", serialize = "node")]
    Npm,
    #[strum(to_string = "PyPI", serialize = "pip", serialize = "python")]
    PyPi,
    Maven,
    #[strum(to_string = "Go", serialize = "golang")]
    Go,
    #[strum(to_string = "RubyGems", serialize = "gem")]
    RubyGems,
    #[strum(to_string = "crates.io", serialize = "cargo", serialize = "crates")]
    Crates,
    NuGet,
    #[strum(to_string = "Packagist", serialize = "composer")]
    Packagist,
    Hex,
    Bitnami,
    Debian,
    Ubuntu,
    Alpine,
    Wolfi,
    Chainguard,
    #[strum(to_string = "AlmaLinux", serialize = "alma")]
    AlmaLinux,
    #[strum(to_string = "Rocky Linux", serialize = "rocky", serialize = "rocky-linux")]
    Rocky,
    #[strum(to_string = "Red Hat", serialize = "redhat", serialize = "rhel")]
    RedHat,
}

impl Ecosystem {
    pub fn scheme(self) -> VersionScheme {
        match self {
            Self::Npm | Self::Crates | Self::Hex => VersionScheme::SemVer,
            Self::PyPi => VersionScheme::PyPi,
            Self::Maven => VersionScheme::Maven,
            Self::Go => VersionScheme::Go,
            Self::RubyGems => VersionScheme::RubyGems,
            Self::NuGet => VersionScheme::NuGet,
            Self::Packagist => VersionScheme::Packagist,
            // Bitnami's `-3` is a later build, which SemVer would order as a pre-release.
            Self::Bitnami => VersionScheme::Generic,
            Self::Debian | Self::Ubuntu => VersionScheme::Debian,
            Self::Alpine | Self::Wolfi | Self::Chainguard => VersionScheme::Alpine,
            Self::AlmaLinux | Self::Rocky | Self::RedHat => VersionScheme::Rpm,
        }
    }

    pub fn is_distribution(self) -> bool {
        matches!(self.scheme(), VersionScheme::Debian | VersionScheme::Alpine | VersionScheme::Rpm)
    }

    /// Returns whether the registry treats `left` and `right` as the same package name.
    pub(crate) fn is_same_name(self, left: &str, right: &str) -> bool {
        match self {
            Self::PyPi | Self::Crates => normalize_name(left) == normalize_name(right),
            Self::Maven | Self::RubyGems => left == right,
            // npm and Go names are case-sensitive, but their purls are lowercase.
            _ => left.eq_ignore_ascii_case(right),
        }
    }

    /// Returns the release number in `text`, such as `v3.17`, `debian-12.4`, `bookworm` or
    /// `enterprise_linux:9::baseos`.
    pub(crate) fn parse_release(self, text: &str) -> Option<CompactString> {
        #[rustfmt::skip]
        const CODE_NAMES: [(&str, &str); 14] = [
            ("wheezy", "7"), ("jessie", "8"), ("stretch", "9"), ("buster", "10"), ("bullseye", "11"),
            ("bookworm", "12"), ("trixie", "13"), ("forky", "14"), ("trusty", "14.04"), ("xenial", "16.04"),
            ("bionic", "18.04"), ("focal", "20.04"), ("jammy", "22.04"), ("noble", "24.04"),
        ];
        let text = filter_placeholder(text)?.to_ascii_lowercase();
        let is_long_term_stream = ["rhel_eus:", "rhel_aus:", "rhel_e4s:", "rhel_tus:"]
            .iter()
            .any(|stream| text.starts_with(stream));
        let component_count = match self {
            Self::Alpine | Self::Ubuntu => 2,
            Self::RedHat if is_long_term_stream => 2,
            Self::Debian | Self::AlmaLinux | Self::Rocky | Self::RedHat => 1,
            _ => return None,
        };
        if let Some((_, number)) = CODE_NAMES.iter().find(|(name, _)| text.contains(name)) {
            return Some((*number).into());
        }
        // Derived products (FIPS builds, OpenShift) have separate version numbers.
        let (prefix, rest) = text.split_once(':').unwrap_or(("", &text));
        let is_base_distribution = is_long_term_stream
            || matches!(prefix, "" | "enterprise_linux")
            || prefix.starts_with(|c: char| c.is_ascii_digit())
            || (prefix == "pro" && rest.starts_with(|c: char| c.is_ascii_digit()));
        let digits =
            if is_long_term_stream { rest } else { &text }.trim_start_matches(|c: char| !c.is_ascii_digit());
        if !is_base_distribution || digits.is_empty() {
            return Some(text.into());
        }
        let mut parts = digits.split(|c: char| !c.is_ascii_digit()).take(component_count);
        Some(itertools::Itertools::join(&mut parts, ".").into())
    }
}

/// Software named by an advisory or an inventory: a package in an ecosystem, or a vendor's product.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Package {
    pub ecosystem: Option<Ecosystem>,
    /// The distribution's release, such as `12` or `3.19`.
    pub release: Option<CompactString>,
    pub vendor: Option<CompactString>,
    /// The name in the ecosystem's format (`group:artifact`, `@scope/name`), or the product name.
    pub name: CompactString,
}

impl Package {
    pub fn new(ecosystem: Ecosystem, name: &str) -> Self {
        Self { ecosystem: Some(ecosystem), name: name.trim().into(), ..Self::default() }
    }

    pub fn from_product(vendor: &str, name: &str) -> Self {
        Self {
            vendor: filter_placeholder(vendor).map(CompactString::from),
            name: name.trim().into(),
            ..Self::default()
        }
    }

    /// Parses `ecosystem` in OSV's format, such as `Debian:12`. Returns `None` if it is unsupported.
    pub(crate) fn from_osv_ecosystem(ecosystem: &str, name: &str) -> Option<Self> {
        let (ecosystem, release) = ecosystem.split_once(':').unwrap_or((ecosystem, ""));
        let ecosystem: Ecosystem = ecosystem.trim().parse().ok()?;
        Some(Self { release: ecosystem.parse_release(release), ..Self::new(ecosystem, name) })
    }

    pub(crate) fn from_purl(purl: &packageurl::PackageUrl<'_>) -> Option<Self> {
        let distro = purl.qualifiers().get("distro").map_or("", |distro| distro);
        let (ecosystem, name) = match (purl.ty(), purl.namespace()) {
            ("deb" | "rpm" | "apk", namespace) => (namespace?, purl.name().to_owned()),
            (purl_type @ "maven", Some(group)) => (purl_type, format!("{group}:{}", purl.name())),
            (purl_type, Some(namespace)) => (purl_type, format!("{namespace}/{}", purl.name())),
            (purl_type, None) => (purl_type, purl.name().to_owned()),
        };
        let ecosystem: Ecosystem = ecosystem.parse().ok()?;
        Some(Self { release: ecosystem.parse_release(distro), ..Self::new(ecosystem, &name) })
    }

    /// Returns the first word of the normalized vendor: `Apache Software Foundation` becomes `apache`.
    pub(crate) fn to_vendor_key(&self) -> Option<CompactString> {
        let vendor = normalize_name(self.vendor.as_ref()?)
            .replace("red_hat", "redhat")
            .replace("palo_alto_", "paloalto");
        vendor.split('_').find(|word| !matches!(*word, "" | "the")).map(CompactString::from)
    }

    /// Returns a value that is equal for all spellings of one product, such as `Acme Gate` and `acme:gate`.
    pub(crate) fn to_canonical(&self) -> Self {
        if self.ecosystem.is_some() {
            return self.clone();
        }
        Self { vendor: self.to_vendor_key(), name: self.to_index_key(), ..Self::default() }
    }

    /// Returns the lookup key: the normalized name without a Maven group or a vendor prefix.
    pub(crate) fn to_index_key(&self) -> CompactString {
        if self.ecosystem == Some(Ecosystem::Maven) {
            return normalize_name(self.name.rsplit(':').next().unwrap_or_default());
        }
        let mut name = normalize_name(&self.name);
        // Cisco's records use `IOS XE Software` where NVD and inventories use `IOS XE`.
        if let Some(stem) = name.strip_suffix("_software").filter(|_| self.ecosystem.is_none()) {
            name = stem.into();
        }
        match name.split_once('_') {
            Some((first, rest)) if self.to_vendor_key().is_some_and(|vendor| vendor == first) => rest.into(),
            _ => name,
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.ecosystem, &self.release, &self.vendor) {
            (Some(ecosystem), Some(release), _) => write!(f, "{} ({ecosystem} {release})", self.name),
            (Some(ecosystem), None, _) => write!(f, "{} ({ecosystem})", self.name),
            (None, _, Some(vendor)) => write!(f, "{} ({vendor})", self.name),
            (None, _, None) => f.write_str(&self.name),
        }
    }
}

/// Returns `name` in lowercase, with each run of separators replaced by one `_`.
pub(crate) fn normalize_name(name: &str) -> CompactString {
    let mut normalized = CompactString::default();
    for word in name.split(|c: char| !c.is_alphanumeric() && !matches!(c, '+' | '#')) {
        if !normalized.is_empty() && !word.is_empty() {
            normalized.push('_');
        }
        normalized.extend(word.chars().map(|c| c.to_ascii_lowercase()));
    }
    normalized
}
