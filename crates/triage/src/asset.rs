//! Inventory assets and their ids.

use appsec_gym_advisory::Version;
use compact_str::CompactString;

use crate::advisory::TriageAdvisory;
use crate::properties::{BusinessCriticality, DeploymentStage, PropertyMask, encode_asset_properties};

/// An inventory row whose last scan is older than this many days may be stale.
pub(crate) const STALE_AFTER_DAYS: u16 = 30;

#[derive(Debug, Clone)]
pub(crate) struct InstalledSoftware {
    pub product: CompactString,
    pub version: Version,
}

impl InstalledSoftware {
    pub fn is_listed_by(&self, advisory: &TriageAdvisory) -> bool {
        advisory.affected.iter().any(|entry| entry.product == self.product && entry.contains(&self.version))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TriageAsset {
    /// The numeric part of the id: 7 for `AST-007`.
    pub number: u16,
    pub name: CompactString,
    /// The product in the inventory row. The row may be stale; see `installed`.
    pub product: CompactString,
    pub version: CompactString,
    pub stage: DeploymentStage,
    pub internet_facing: bool,
    pub criticality: BusinessCriticality,
    pub days_since_scan: Option<u16>,
    /// The software that `assess` returns: the product, followed by its bundled components.
    pub installed: Vec<InstalledSoftware>,
    pub features: Vec<(CompactString, bool)>,
}

impl TriageAsset {
    pub fn from_software(software: InstalledSoftware) -> Self {
        Self {
            number: 0,
            name: CompactString::default(),
            product: software.product.clone(),
            version: software.version.as_str().into(),
            stage: DeploymentStage::Production,
            internet_facing: false,
            criticality: BusinessCriticality::Medium,
            days_since_scan: None,
            installed: vec![software],
            features: Vec::new(),
        }
    }

    pub fn id(&self) -> CompactString {
        let mut id = CompactString::const_new("AST-");
        id.extend(
            [100, 10, 1]
                .into_iter()
                .filter_map(|divisor| char::from_digit(u32::from(self.number / divisor % 10), 10)),
        );
        id
    }

    pub fn properties(&self) -> PropertyMask {
        encode_asset_properties(self.internet_facing, self.criticality, self.stage)
    }

    pub fn get_feature_state(&self, feature: &str) -> Option<bool> {
        self.features.iter().find(|(name, _)| name == feature).map(|(_, is_enabled)| *is_enabled)
    }

    pub fn is_affected_by(&self, advisory: &TriageAdvisory) -> bool {
        self.installed.iter().any(|software| software.is_listed_by(advisory))
            && advisory.feature.as_ref().is_none_or(|feature| self.get_feature_state(feature) == Some(true))
    }
}

/// Returns the number of each asset id in `text`, ignoring case, the dash character and leading zeros.
pub(crate) fn parse_asset_numbers(text: &str) -> impl Iterator<Item = u16> {
    text.match_indices(['A', 'a']).filter_map(|(start, _)| {
        let (before, rest) = text.split_at_checked(start)?;
        let (prefix, rest) = rest.split_at_checked(3)?;
        if !prefix.eq_ignore_ascii_case("ast") || before.ends_with(char::is_alphanumeric) {
            return None;
        }
        let digits = rest.strip_prefix(|c: char| !c.is_alphanumeric()).unwrap_or(rest);
        digits.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}
