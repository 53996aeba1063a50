//! Parses observation text for the built-in agents, without access to the scenario or the catalogue.

use appsec_gym_advisory::{CvssScore, CvssVector, Version};
use chrono::NaiveDate;
use itertools::Itertools;

use crate::advisory::AffectedProduct;
use crate::asset::STALE_AFTER_DAYS;
use crate::briefing::CELL_SEPARATOR;
use crate::properties::{PropertyMask, SeverityTier, encode_asset_properties, encode_report_properties};
use crate::runbook::Runbook;

#[derive(Default)]
pub(super) struct ParsedBriefing {
    pub reports: Vec<ParsedReport>,
    pub assets: Vec<ParsedAsset>,
    pub runbook: Option<(NaiveDate, Runbook)>,
    pub requires_all_tiers: bool,
}

pub(super) struct ParsedReport {
    pub id: String,
    pub title: String,
    pub affected: Vec<AffectedProduct>,
    pub feature: Option<String>,
    pub score: Option<CvssScore>,
    pub is_score_missing: bool,
    pub properties: PropertyMask,
}

pub(super) struct ParsedAsset {
    pub id: String,
    pub name: String,
    /// (product, version) pairs.
    pub software: Vec<(String, String)>,
    pub enabled_features: Vec<String>,
    /// Whether the row is stale or omits bundled components.
    pub is_incomplete: bool,
    pub properties: PropertyMask,
}

impl ParsedBriefing {
    pub fn parse(briefing: &str) -> Self {
        let find_section = |heading: &'static str| {
            let rows = briefing.lines().skip_while(move |line| !line.starts_with(heading)).skip(1);
            rows.take_while(|line| !line.starts_with("Assets") && !line.starts_with("Runbook"))
        };
        let runbook = briefing.split_once("\nRunbook for ").and_then(|(_, rest)| {
            let (date, _instructions, rules) = rest.splitn(3, '\n').collect_tuple()?;
            Some((date.strip_suffix(':')?.parse().ok()?, Runbook::parse(rules).ok()?))
        });
        Self {
            reports: find_section("Reports").filter_map(ParsedReport::parse).collect(),
            assets: find_section("Assets").filter_map(ParsedAsset::parse).collect(),
            runbook,
            requires_all_tiers: briefing.contains("\n1. classify"),
        }
    }

    /// Updates the software and features of the assets that the `assess` result `result` describes.
    pub fn apply_assess_result(&mut self, result: &str) {
        for (id, details) in result.lines().filter_map(|line| line.split_once(" | runs ")) {
            let Some(asset) = self.assets.iter_mut().find(|asset| asset.id == id) else { continue };
            let mut cells = details.split(CELL_SEPARATOR);
            let installed =
                cells.next().unwrap_or_default().split("; ").filter_map(|item| item.rsplit_once(' '));
            asset.software =
                installed.map(|(product, version)| (product.to_owned(), version.to_owned())).collect();
            asset.enabled_features =
                cells.filter_map(|cell| cell.strip_suffix(" on")).map(str::to_owned).collect();
        }
    }

    pub fn collect_asset_ids(&self) -> Vec<&str> {
        self.assets.iter().map(|asset| asset.id.as_str()).collect()
    }
}

impl ParsedReport {
    fn parse(line: &str) -> Option<Self> {
        let cells = line.split(CELL_SEPARATOR).collect_vec();
        let (id, affected) = cells.iter().next_tuple()?;
        let (title, details) = cells.get(2..)?.split_last().unwrap_or((&"", &[]));
        let find_detail = |label: &str| details.iter().find_map(|cell| cell.strip_prefix(label));
        let vector = find_detail("score missing: ");
        let score = match vector {
            Some(vector) => Some(CvssVector::parse(vector).ok()?.score()),
            None => find_detail("CVSS ").and_then(|score| score.parse().ok()).map(CvssScore::new),
        };
        let exploitation = find_detail("exploitation ").unwrap_or("none").parse().ok()?;
        let (has_patch, needs_interaction) =
            (find_detail("patch available").is_some(), find_detail("interaction required").is_some());
        Some(Self {
            id: (*id).to_owned(),
            title: (*title).to_owned(),
            affected: AffectedProduct::parse(affected)?,
            feature: find_detail("needs ").map(str::to_owned),
            score,
            is_score_missing: vector.is_some(),
            properties: encode_report_properties(
                exploitation,
                score.map(SeverityTier::from_score),
                has_patch,
                needs_interaction,
            ),
        })
    }

    pub fn matches_product(&self, asset: &ParsedAsset) -> bool {
        self.affected
            .iter()
            .cartesian_product(&asset.software)
            .any(|(entry, (product, _))| entry.product == product)
    }

    pub fn matches_version(&self, asset: &ParsedAsset) -> bool {
        self.affected.iter().cartesian_product(&asset.software).any(|(entry, (product, version))| {
            entry.product == product
                && Version::parse(entry.scheme, version).is_ok_and(|version| entry.contains(&version))
        })
    }

    pub fn affects_asset(&self, asset: &ParsedAsset) -> bool {
        self.matches_version(asset)
            && self.feature.as_ref().is_none_or(|feature| asset.enabled_features.contains(feature))
    }
}

impl ParsedAsset {
    fn parse(line: &str) -> Option<Self> {
        let mut cells = line.split(CELL_SEPARATOR);
        let (id, product, version) = cells.next_tuple()?;
        let (name, stage, exposure, criticality) =
            cells.next_tuple().unwrap_or(("", "production", "", "low"));
        Some(Self {
            id: id.to_owned(),
            name: name.to_owned(),
            software: vec![(product.to_owned(), version.to_owned())],
            enabled_features: Vec::new(),
            is_incomplete: cells
                .any(|cell| cell.parse().ok().is_none_or(|days: u16| days > STALE_AFTER_DAYS)),
            properties: encode_asset_properties(
                exposure == "internet",
                criticality.parse().ok()?,
                stage.parse().ok()?,
            ),
        })
    }
}
