//! Generates an inventory for a set of reports, with affected assets and a larger number of near misses.

use appsec_gym_advisory::{Version, VersionScheme};
use appsec_gym_core::{Rng, Split};
use compact_str::{CompactString, format_compact};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use strum::VariantArray;

use super::difficulty::DifficultyProfile;
use super::synthetic::generate_product_name;
use super::versions::sample_version_near_bound;
use crate::advisory::{AffectedProduct, TriageAdvisory};
use crate::asset::{InstalledSoftware, STALE_AFTER_DAYS, TriageAsset};
use crate::bit_set::IndexBitSet;
use crate::case::VulnerabilityReport;
use crate::library::find_lookalike;
use crate::properties::{BusinessCriticality, DeploymentStage};

const NAME_PREFIXES: &[&str] =
    &["billing", "search", "orders", "hr", "media", "partner", "support", "data", "build", "shop"];
const NAME_SUFFIXES: &[&str] = &["-api", "-web", "-worker", "-edge", "-batch", "-portal", "-store", "-sync"];
const LOOKALIKE_SUFFIXES: &[&str] = &[" Exporter", " Lint", " Docs", " Mock"];

pub(super) struct InventoryGenerator<'a> {
    pub profile: &'a DifficultyProfile,
    pub split: Split,
    pub reports: &'a [VulnerabilityReport],
    pub rng: &'a mut Rng,
}

impl InventoryGenerator<'_> {
    pub fn generate_assets(mut self, asset_count: usize) -> Option<Vec<TriageAsset>> {
        let mut assets = Vec::with_capacity(asset_count);
        let reports = self.reports;
        if self.profile.is_minimal() {
            // Each asset is affected with probability 1/2, so the four answers are equally likely.
            for _ in 0..asset_count {
                let is_affected = self.rng.random();
                assets.push(self.generate_asset(&reports.first()?.advisory, is_affected)?);
            }
        } else {
            let forced_index = self.rng.random_range(0..reports.len().max(1));
            let affecting_reports = IndexBitSet::from_predicate(0..reports.len(), |index| {
                index == forced_index || self.rng.random_ratio(7, 10)
            });
            for (index, report) in reports.iter().enumerate() {
                if affecting_reports.contains(index) || self.rng.random_ratio(4, 5) {
                    assets.push(self.generate_asset(&report.advisory, affecting_reports.contains(index))?);
                }
            }
            while assets.len() < asset_count {
                let index = self.rng.random_range(0..reports.len());
                let is_affected = affecting_reports.contains(index) && self.rng.random_ratio(3, 10);
                assets.push(self.generate_asset(&reports.get(index)?.advisory, is_affected)?);
            }
        }
        for asset in &mut assets {
            self.assign_attributes(asset)?;
        }
        Some(assets)
    }

    /// Generates an asset that is intended to match `is_affected`. The expected answers do not rely on that intent:
    /// `TriageCase::new` recomputes them.
    fn generate_asset(&mut self, advisory: &TriageAdvisory, is_affected: bool) -> Option<TriageAsset> {
        let entry = self.choose_entry(advisory)?;
        let is_feature_disabled = !is_affected && advisory.feature.is_some() && self.rng.random();
        let in_range = is_affected || is_feature_disabled;
        let is_lookalike = !in_range && self.rng.random_ratio(1, 6);
        let version = if is_lookalike { None } else { self.sample_version(entry, in_range) };
        let Some(version) = version else { return self.generate_lookalike(entry) };

        let software = InstalledSoftware { product: entry.product.clone(), version };
        let is_library = entry.scheme != VersionScheme::Generic && !entry.is_distribution_build();
        let mut asset = match self.rng.random_range(0..8) {
            0 if self.profile.has_edge_cases && is_library => self.generate_bundle(software)?,
            1 if self.profile.has_edge_cases => self.generate_stale_asset(software, entry, in_range),
            _ => TriageAsset::from_software(software),
        };
        asset
            .features
            .extend(advisory.feature.clone().filter(|_| in_range).map(|feature| (feature, is_affected)));
        Some(asset)
    }

    fn choose_entry<'b>(&mut self, advisory: &'b TriageAdvisory) -> Option<&'b AffectedProduct> {
        let main_entry = advisory.affected.first();
        if !self.profile.has_edge_cases {
            return main_entry;
        }
        // A report that lists only the upstream product would be ambiguous for a distribution build.
        let is_unambiguous = |entry: &&AffectedProduct| {
            let mut advisories = self.reports.iter().map(|report| &report.advisory);
            advisories.all(|advisory| {
                advisory.lists_product(&entry.product)
                    || advisory.affected.iter().all(|listed| listed.upstream_name() != entry.upstream_name())
            })
        };
        advisory.affected.iter().choose(self.rng).filter(is_unambiguous).or(main_entry)
    }

    fn sample_version(&mut self, entry: &AffectedProduct, in_range: bool) -> Option<Version> {
        sample_version_near_bound(entry, in_range, self.profile.has_edge_cases, self.rng)
    }

    fn generate_lookalike(&mut self, entry: &AffectedProduct) -> Option<TriageAsset> {
        let is_reported = |name: &&str| self.reports.iter().any(|report| report.advisory.lists_product(name));
        let product = match find_lookalike(&entry.product).filter(|name| !is_reported(name)) {
            Some(name) => CompactString::const_new(name),
            None => {
                let qualifier = entry.product.strip_prefix(entry.upstream_name())?;
                [entry.upstream_name(), LOOKALIKE_SUFFIXES.choose(self.rng)?, qualifier].into_iter().collect()
            }
        };
        let version = self.sample_version(entry, true).or_else(|| self.sample_generic_version())?;
        Some(TriageAsset::from_software(InstalledSoftware { product, version }))
    }

    fn sample_generic_version(&mut self) -> Option<Version> {
        let [major, minor, patch] = [9, 12, 9].map(|limit| self.rng.random_range(1..=limit));
        Version::parse(VersionScheme::Generic, &format_compact!("{major}.{minor}.{patch}")).ok()
    }

    fn generate_bundle(&mut self, component: InstalledSoftware) -> Option<TriageAsset> {
        let product = generate_product_name(self.split, self.rng)? + " Suite";
        let mut asset = TriageAsset::from_software(InstalledSoftware {
            product,
            version: self.sample_generic_version()?,
        });
        asset.installed.push(component);
        Some(asset)
    }

    /// Returns an asset with a stale row. With probability 1/2 the listed version is on the opposite side of the
    /// range from the installed one, so it does not reveal `in_range`.
    fn generate_stale_asset(
        &mut self,
        software: InstalledSoftware,
        entry: &AffectedProduct,
        in_range: bool,
    ) -> TriageAsset {
        let mut asset = TriageAsset::from_software(software);
        asset.days_since_scan = Some(self.rng.random_range(STALE_AFTER_DAYS + 1..200));
        if self.rng.random()
            && let Some(listed) = self.sample_version(entry, !in_range)
        {
            asset.version = listed.as_str().into();
        }
        asset
    }

    /// Samples the name, deployment attributes and remaining features of `asset`, independently of whether it is
    /// affected.
    fn assign_attributes(&mut self, asset: &mut TriageAsset) -> Option<()> {
        let rng = &mut *self.rng;
        asset.name = [*NAME_PREFIXES.choose(rng)?, NAME_SUFFIXES.choose(rng)?].into_iter().collect();
        asset.stage = *[
            DeploymentStage::Production,
            DeploymentStage::Production,
            DeploymentStage::Staging,
            DeploymentStage::Development,
        ]
        .choose(rng)?;
        asset.internet_facing = rng.random_ratio(2, 5);
        asset.criticality = *BusinessCriticality::VARIANTS.choose(rng)?;
        if self.profile.has_edge_cases {
            asset.days_since_scan.get_or_insert_with(|| rng.random_range(0..=STALE_AFTER_DAYS));
        }
        for VulnerabilityReport { advisory, .. } in self.reports {
            if let Some(feature) = &advisory.feature
                && asset.get_feature_state(feature).is_none()
                && asset.installed.iter().any(|software| advisory.lists_product(&software.product))
            {
                asset.features.push((feature.clone(), rng.random()));
            }
        }
        asset.features.sort();
        Some(())
    }
}
