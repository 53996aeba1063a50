//! Selects the advisory entries that refer to an asset's software.

use std::cell::OnceCell;

use crate::cpe::CpeName;
use crate::feed::parse_operating_system;
use crate::package::normalize_name;
use crate::{CompactString, Ecosystem, InventoryAsset, Package, Version, VersionScheme};

/// Purl types whose names are vendor product names rather than names in a language registry.
const PRODUCT_TYPES: [&str; 9] =
    ["generic", "bitnami", "github", "gitlab", "oci", "docker", "k8s", "conan", "brew"];
const DISTRIBUTION_TYPES: [&str; 4] = ["deb", "rpm", "apk", "alpm"];

/// How closely an entry's package matches an asset. Only an advisory's entries of the highest quality are
/// evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MatchQuality {
    /// The name matches, but it may denote other software.
    NameOnly,
    /// The same product, by CPE or by name.
    Product,
    /// The same package of the same ecosystem.
    Package,
}

/// One index key for an asset, with the rule that a package under that key must satisfy.
pub(super) struct LookupKey {
    pub key: CompactString,
    kind: LookupRule,
}

enum LookupRule {
    Package(Ecosystem, CompactString),
    /// A product of this vendor, or of an entry that names no vendor.
    Product(CompactString),
    /// A product whose name in the inventory starts with its vendor's.
    VendorPrefixed(CompactString),
    /// A product with no vendor in the inventory.
    WithoutVendor,
    /// Any registry or distribution package, because the inventory does not give the software's origin.
    AnyPackage,
    /// Any vendor's product, because products change owners and vendor names are inconsistent.
    AnyVendor,
}

/// An asset, prepared for matching.
pub(crate) struct AssetQuery<'a> {
    pub(super) asset: &'a InventoryAsset,
    pub(super) lookup_keys: Vec<LookupKey>,
    /// The distribution releases that the asset belongs to, the most specific first.
    pub(super) releases: Vec<CompactString>,
    platforms: Vec<CompactString>,
    /// The upstream version, if the asset is a distribution build.
    pub(super) upstream_version: Option<&'a str>,
    package_version: OnceCell<Option<Version>>,
    generic_version: OnceCell<Option<Version>>,
}

impl<'a> AssetQuery<'a> {
    pub fn new(asset: &'a InventoryAsset) -> Self {
        let (package, mut lookup_keys) = (&asset.package, Vec::new());
        let mut platforms: Vec<CompactString> =
            asset.platform.iter().map(|platform| normalize_name(platform)).collect();
        if let Some(ecosystem) = package.ecosystem {
            for name in std::iter::once(&package.name).chain(asset.source.iter().map(|source| &source.name)) {
                let key = Package::new(ecosystem, name).to_index_key();
                lookup_keys.push(LookupKey { key, kind: LookupRule::Package(ecosystem, name.clone()) });
            }
        }
        for cpe in asset.cpes.iter().filter_map(|text| CpeName::parse(text)) {
            add_product_keys(&Package::from_product(&cpe.vendor, &cpe.product), &mut lookup_keys);
            platforms.extend([normalize_name(&cpe.edition), normalize_name(&cpe.target)]);
        }
        // A registry package named `http` is not a vendor product of that name. Bitnami packages are vendor
        // products.
        let is_product_type = |kind| PRODUCT_TYPES.contains(&kind) || DISTRIBUTION_TYPES.contains(&kind);
        if matches!(package.ecosystem, None | Some(Ecosystem::Bitnami))
            && get_purl_type(asset).is_none_or(is_product_type)
        {
            let mut product = Package { ecosystem: None, ..package.clone() };
            product.vendor = product.vendor.or_else(|| Some(CpeName::parse(asset.cpes.first()?)?.vendor));
            add_product_keys(&product, &mut lookup_keys);
            if package.ecosystem.is_none() && product.vendor.is_some() {
                lookup_keys
                    .push(LookupKey { key: normalize_name(&product.name), kind: LookupRule::AnyPackage });
                if asset.cpes.is_empty() {
                    lookup_keys.push(LookupKey { key: product.to_index_key(), kind: LookupRule::AnyVendor });
                }
            }
        }
        let systems: Vec<CompactString> = platforms
            .iter()
            .flat_map(|platform| platform.split('_'))
            .filter_map(parse_operating_system)
            .map(CompactString::from)
            .collect();
        platforms.extend(systems);
        Self {
            asset,
            lookup_keys,
            releases: detect_releases(asset),
            platforms,
            upstream_version: extract_upstream_version(asset),
            package_version: OnceCell::new(),
            generic_version: OnceCell::new(),
        }
    }

    pub fn into_index_keys(self) -> impl Iterator<Item = CompactString> {
        self.lookup_keys.into_iter().map(|name| name.key)
    }

    pub(super) fn matches_any_platform(&self, platforms: &[CompactString]) -> bool {
        platforms.is_empty() || platforms.iter().any(|platform| self.platforms.contains(platform))
    }

    /// Calls `evaluate` with the asset's version as parsed for an entry of `quality` and `scheme`, or with
    /// `None` if it does not parse.
    pub(super) fn with_version<T>(
        &self,
        quality: MatchQuality,
        scheme: VersionScheme,
        evaluate: impl FnOnce(Option<&Version>) -> T,
    ) -> T {
        // Debian tracks source packages, whose versions may differ from those of their binary packages.
        let source = self.asset.source.as_ref().and_then(|source| source.version.as_deref());
        let text = match quality {
            MatchQuality::Package => source.filter(|_| scheme == VersionScheme::Debian),
            _ => self.upstream_version,
        };
        let parse_version = || Version::parse(scheme, text.unwrap_or(&self.asset.version)).ok();
        match (quality, scheme) {
            (MatchQuality::Package, _) => evaluate(self.package_version.get_or_init(parse_version).as_ref()),
            (_, VersionScheme::Generic) => evaluate(self.generic_version.get_or_init(parse_version).as_ref()),
            _ => evaluate(parse_version().as_ref()),
        }
    }
}

fn add_product_keys(product: &Package, lookup_keys: &mut Vec<LookupKey>) {
    let key = product.to_index_key();
    match product.to_vendor_key() {
        Some(vendor) => {
            let prefixed = compact_str::format_compact!("{vendor}_{key}");
            lookup_keys.push(LookupKey { key: prefixed, kind: LookupRule::Product(vendor.clone()) });
            lookup_keys.push(LookupKey { key, kind: LookupRule::Product(vendor) });
        }
        None => {
            if let Some((first, rest)) = key.split_once('_') {
                lookup_keys
                    .push(LookupKey { key: rest.into(), kind: LookupRule::VendorPrefixed(first.into()) });
            }
            lookup_keys.push(LookupKey { key, kind: LookupRule::WithoutVendor });
        }
    }
}

impl LookupKey {
    /// Returns the match quality of `package`, which has this key. `has_several_vendors` is whether several
    /// vendors use the name.
    pub fn match_package(&self, package: &Package, has_several_vendors: bool) -> Option<MatchQuality> {
        let is_same_vendor = |vendor: &CompactString| package.to_vendor_key().map(|other| other == vendor);
        match (&self.kind, package.ecosystem) {
            // An artifact name without its group is ambiguous.
            (LookupRule::Package(Ecosystem::Maven, name), Some(Ecosystem::Maven)) if !name.contains(':') => {
                Some(MatchQuality::NameOnly)
            }
            (LookupRule::Package(ecosystem, name), other) => (other == Some(*ecosystem)
                && ecosystem.is_same_name(name, &package.name))
            .then_some(MatchQuality::Package),
            (LookupRule::VendorPrefixed(vendor), None) => {
                is_same_vendor(vendor)?.then_some(MatchQuality::Product)
            }
            (LookupRule::Product(vendor), None | Some(Ecosystem::Bitnami)) => match is_same_vendor(vendor) {
                Some(is_same) => is_same.then_some(MatchQuality::Product),
                None => {
                    Some(if has_several_vendors { MatchQuality::NameOnly } else { MatchQuality::Product })
                }
            },
            (LookupRule::WithoutVendor, None | Some(Ecosystem::Bitnami))
                if !has_several_vendors || is_same_vendor(&self.key) == Some(true) =>
            {
                Some(MatchQuality::Product)
            }
            (LookupRule::WithoutVendor, _)
            | (LookupRule::AnyPackage, Some(_))
            | (LookupRule::AnyVendor, None) => Some(MatchQuality::NameOnly),
            (LookupRule::VendorPrefixed(_) | LookupRule::Product(_) | LookupRule::AnyVendor, Some(_))
            | (LookupRule::AnyPackage, None) => None,
        }
    }
}

/// Returns the digits that follow `marker` in `text`, and the text after them.
fn find_number_after<'a>(text: &'a str, marker: &str) -> Option<(&'a str, &'a str)> {
    text.match_indices(marker).find_map(|(offset, _)| {
        let tail = text.get(offset + marker.len()..)?;
        let rest = tail.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((tail.strip_suffix(rest).filter(|digits| !digits.is_empty())?, rest))
    })
}

/// Returns the asset's declared release, otherwise the release in its version tag (`.el9_2`, `+deb12u1`).
fn detect_releases(asset: &InventoryAsset) -> Vec<CompactString> {
    let (mut releases, mut release_tag) = (Vec::new(), None);
    match asset.package.ecosystem {
        Some(Ecosystem::Debian) => {
            release_tag = find_number_after(&asset.version, "deb").filter(|(_, rest)| rest.starts_with('u'))
        }
        Some(ecosystem) if ecosystem.scheme() == VersionScheme::Rpm => {
            release_tag =
                find_number_after(&asset.version, ".el").or_else(|| find_number_after(&asset.version, "_el"));
            // Red Hat's long-term streams have separate fixes with lower version numbers.
            if let Some((major, rest)) = release_tag.filter(|(_, rest)| rest.starts_with('_')) {
                releases
                    .extend(find_number_after(rest, "_").map(|(minor, _)| format!("{major}.{minor}").into()));
            }
        }
        _ => {}
    }
    releases.extend(asset.package.release.clone().or(release_tag.map(|(major, _)| major.into())));
    releases
}

fn get_purl_type(asset: &InventoryAsset) -> Option<&str> {
    asset.purl.as_ref()?.split([':', '/']).filter(|part| !part.is_empty()).nth(1)
}

fn extract_upstream_version(asset: &InventoryAsset) -> Option<&str> {
    let version = asset.version.as_str();
    let is_distribution_build = asset.package.ecosystem.is_some_and(Ecosystem::is_distribution)
        || get_purl_type(asset).is_some_and(|kind| DISTRIBUTION_TYPES.contains(&kind))
        || ["ubuntu", "redhat", "dfsg"].iter().any(|tag| version.contains(tag))
        || ["deb", ".el", "_el", "+el", ".fc", ".amzn"]
            .iter()
            .any(|tag| find_number_after(version, tag).is_some());
    let without_epoch = version.split_once(':').map_or(version, |(_, rest)| rest);
    let without_revision = without_epoch.rsplit_once('-').map_or(without_epoch, |(rest, _)| rest);
    is_distribution_build.then(|| without_revision.trim_end_matches(".redhat"))
}
