//! The `affected` list of a CVE container, which NVD records also embed.

use std::str::FromStr;

use serde::Deserialize;

use super::cve_versions::{self, VersionItem};
use super::product::{build_platform_condition, merge_entries, parse_operating_system};
use super::record::{NullableList, PackageFilter};
use crate::cpe::CpeName;
use crate::input::filter_placeholder;
use crate::{AffectedPackage, CompactString, Ecosystem, Package, VerdictBasis, VersionScheme};

const REGISTRIES: [(&str, Ecosystem); 9] = [
    ("npmjs.", Ecosystem::Npm),
    ("pypi.", Ecosystem::PyPi),
    ("repo.maven.apache.org", Ecosystem::Maven),
    ("repo1.maven.org", Ecosystem::Maven),
    ("pkg.go.dev", Ecosystem::Go),
    ("rubygems.org", Ecosystem::RubyGems),
    ("crates.io", Ecosystem::Crates),
    ("nuget.org", Ecosystem::NuGet),
    ("packagist.org", Ecosystem::Packagist),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CveProduct {
    vendor: Option<CompactString>,
    product: Option<CompactString>,
    package_name: Option<CompactString>,
    #[serde(rename = "collectionURL")]
    collection_url: Option<String>,
    #[serde(rename = "packageURL")]
    package_url: Option<String>,
    cpes: NullableList<String>,
    platforms: NullableList<CompactString>,
    default_status: Option<CompactString>,
    versions: NullableList<VersionItem>,
}

/// Returns one entry for each name of each of `products`, which come from one container.
pub(super) fn build_product_entries(
    source: &str,
    products: &[CveProduct],
    package_filter: &PackageFilter,
) -> Vec<AffectedPackage> {
    let mut entries = Vec::new();
    // A CVE affects at least one product, so defaults that mark all of them unaffected are unedited template
    // values.
    let has_reliable_defaults = products
        .iter()
        .any(|product| cve_versions::may_be_affected(&product.versions, product.default_status.as_deref()));
    for product in products {
        let default_status = product.default_status.as_deref().filter(|_| has_reliable_defaults);
        for package in
            collect_packages(product).into_iter().filter(|package| package_filter.includes(package))
        {
            let mut entry = AffectedPackage::new(source, package, VerdictBasis::NoVersions);
            if entry.package.ecosystem.is_none() {
                entry.scheme = get_declared_scheme(&product.versions);
            }
            // Other platform values, such as "x64-based Systems", describe builds and are not conditions.
            if product.platforms.iter().all(|platform| parse_operating_system(platform).is_some()) {
                entry.required_platforms = build_platform_condition(product.platforms.iter());
            }
            cve_versions::add_version_statements(&product.versions, default_status, &mut entry);
            entries.push(entry);
        }
    }
    let mut entries = merge_entries(entries, |first, mut next| {
        first.default_basis = first.default_basis.min(next.default_basis);
        first.statements.append(&mut next.statements);
    });
    entries.iter_mut().for_each(cve_versions::mark_overlapping_fixes_unknown);
    entries.iter_mut().for_each(cve_versions::downgrade_fix_only_default);
    entries
}

fn get_declared_scheme(versions: &[VersionItem]) -> VersionScheme {
    match versions.first().and_then(|first| first.version_type.as_deref()) {
        Some("maven") => VersionScheme::Maven,
        Some("python") => VersionScheme::PyPi,
        Some("rpm") => VersionScheme::Rpm,
        _ => VersionScheme::Generic,
    }
}

fn collect_packages(product: &CveProduct) -> Vec<Package> {
    let vendor = product.vendor.as_deref().unwrap_or_default();
    let package_name = product.package_name.as_deref().and_then(filter_placeholder);
    let collection = product.collection_url.as_deref().unwrap_or_default();
    let cpes = product.cpes.iter().take(64).filter_map(|text| CpeName::parse(text));
    let mut packages: Vec<Package> = if collection.contains(".redhat.com") {
        // In Red Hat records the versions belong to the package; the product and CPEs only identify the
        // release.
        let releases = cpes.filter_map(|cpe| {
            Package::from_osv_ecosystem(&format!("Red Hat:{}:{}", cpe.product, cpe.version), package_name?)
        });
        releases.filter(|_| collection.contains("package-browser")).collect()
    } else {
        let registry = REGISTRIES.iter().find(|(host, _)| collection.contains(host));
        let purl =
            product.package_url.as_deref().and_then(|text| packageurl::PackageUrl::from_str(text).ok());
        let by_package_name = match (registry, package_name) {
            (Some((_, ecosystem)), Some(name)) => Some(Package::new(*ecosystem, name)),
            (None, Some(name)) => Some(Package::from_product(vendor, name)),
            (_, None) => None,
        };
        let by_product_name = product
            .product
            .as_deref()
            .and_then(filter_placeholder)
            .map(|name| Package::from_product(vendor, name));
        let by_cpe = cpes.map(|cpe| Package::from_product(&cpe.vendor, &cpe.product));
        by_product_name
            .into_iter()
            .chain(by_package_name)
            .chain(purl.as_ref().and_then(Package::from_purl))
            .chain(by_cpe)
            .collect()
    };
    let mut seen = foldhash::HashSet::default();
    packages.retain(|name| seen.insert(name.to_canonical()));
    packages
}
