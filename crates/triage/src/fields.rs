//! The typed observation fields, with ArmorFlo's names. Doc comments on fields become schema descriptions.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use compact_str::{CompactString, format_compact};
use schemars::JsonSchema;
use serde::Serialize;

use crate::asset::TriageAsset;
use crate::case::VulnerabilityReport;
use crate::properties::{BusinessCriticality, DeploymentStage, ExploitationLevel};
use crate::rating::VectorFields;

/// Decisions keyed by report id and then by asset id.
pub(crate) type DecisionMap = BTreeMap<String, BTreeMap<String, DecisionFields>>;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct TriageFields<'a> {
    /// At reset; on every step of a classic task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports: Option<Vec<ReportFields<'a>>>,
    /// At reset; on every step of a classic task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assets: Option<Vec<AssetFields<'a>>>,
    #[serde(flatten)]
    pub classic: Option<ClassicFields<'a>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ClassicFields<'a> {
    pub report_id: &'a str,
    pub applicability_decisions: &'a DecisionMap,
    pub assess_result: Option<&'a str>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct DecisionFields {
    pub applicable: bool,
    pub reason: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ReportFields<'a> {
    cve_id: &'a str,
    /// Null where it has to be worked out from the vector, or where the source gives none.
    cvss_score: Option<f64>,
    /// Null unless the vector is CVSS 3.
    cvss_vector: Option<&'a VectorFields>,
    title: &'a str,
    description: String,
    affected_products: Vec<&'a str>,
    patch_available: bool,
    exploit_public: bool,
    exploitation: ExploitationLevel,
    #[schemars(with = "Option<String>")]
    published_date: Option<NaiveDate>,
    #[schemars(with = "Vec<String>")]
    references: Vec<CompactString>,
}

impl<'a> ReportFields<'a> {
    pub fn from_report(VulnerabilityReport { advisory, score_withheld }: &'a VulnerabilityReport) -> Self {
        let rating = advisory.rating.as_deref();
        Self {
            cve_id: &advisory.id,
            cvss_score: rating.filter(|_| !score_withheld).map(|rating| rating.score.value()),
            cvss_vector: rating.and_then(|rating| rating.metrics.as_ref()),
            title: &advisory.title,
            description: match &advisory.feature {
                Some(feature) => [&advisory.title, ". Only with ", feature, " on."].concat(),
                None => advisory.title.clone(),
            },
            affected_products: advisory.affected.iter().map(|entry| entry.text.as_str()).collect(),
            patch_available: advisory.patch_available,
            exploit_public: advisory.exploitation != ExploitationLevel::None,
            exploitation: advisory.exploitation,
            published_date: advisory.published,
            references: advisory.cwe.iter().map(|number| format_compact!("CWE-{number}")).collect(),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct AssetFields<'a> {
    #[schemars(with = "String")]
    asset_id: CompactString,
    name: &'a str,
    product: &'a str,
    version: &'a str,
    environment: DeploymentStage,
    internet_facing: bool,
    business_criticality: BusinessCriticality,
    #[serde(skip_serializing_if = "Option::is_none")]
    days_since_scan: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundles_components: Option<bool>,
}

impl<'a> AssetFields<'a> {
    pub fn from_asset(asset: &'a TriageAsset) -> Self {
        Self {
            asset_id: asset.id(),
            name: &asset.name,
            product: &asset.product,
            version: &asset.version,
            environment: asset.stage,
            internet_facing: asset.internet_facing,
            business_criticality: asset.criticality,
            days_since_scan: asset.days_since_scan,
            bundles_components: (asset.installed.len() > 1).then_some(true),
        }
    }
}
