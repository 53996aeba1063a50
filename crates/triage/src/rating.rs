//! The CVSS rating of an advisory.

use appsec_gym_advisory::{CvssScore, CvssVector, CvssVersion};
use schemars::JsonSchema;
use serde::Serialize;
use std::sync::Arc;

/// A CVSS vector with its precomputed score and metrics.
#[derive(Debug)]
pub(crate) struct CvssRating {
    pub vector: String,
    pub score: CvssScore,
    pub needs_interaction: bool,
    /// `Some` only for CVSS 3, the only version whose score an agent can compute from the formula in `assess`.
    pub metrics: Option<VectorFields>,
}

impl CvssRating {
    pub fn new(cvss: &CvssVector) -> Arc<Self> {
        let is_version_3 = matches!(cvss.version(), CvssVersion::V3_0 | CvssVersion::V3_1);
        Arc::new(Self {
            vector: cvss.to_string(),
            score: cvss.score(),
            needs_interaction: cvss.get_metric("UI").is_some_and(|value| value != "N"),
            metrics: if is_version_3 { VectorFields::from_cvss(cvss) } else { None },
        })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct VectorFields {
    attack_vector: &'static str,
    attack_complexity: &'static str,
    privileges_required: &'static str,
    user_interaction: &'static str,
    scope: &'static str,
    confidentiality: &'static str,
    integrity: &'static str,
    availability: &'static str,
}

impl VectorFields {
    /// Expands the base metrics of `cvss` to their full names, or returns `None` if one is missing.
    fn from_cvss(cvss: &CvssVector) -> Option<Self> {
        const LEVELS: &[&str] = &["NONE", "LOW", "HIGH"];
        let metrics: Vec<_> = cvss.metrics().collect();
        let expand_metric = |name: &str, value_names: &[&'static str]| {
            let (_, initial) = metrics.iter().find(|(metric, _)| metric == name)?;
            value_names.iter().copied().find(|value_name| value_name.starts_with(initial.as_str()))
        };
        Some(Self {
            attack_vector: expand_metric("AV", &["NETWORK", "ADJACENT", "LOCAL", "PHYSICAL"])?,
            attack_complexity: expand_metric("AC", LEVELS)?,
            privileges_required: expand_metric("PR", LEVELS)?,
            user_interaction: expand_metric("UI", &["NONE", "REQUIRED"])?,
            scope: expand_metric("S", &["UNCHANGED", "CHANGED"])?,
            confidentiality: expand_metric("C", LEVELS)?,
            integrity: expand_metric("I", LEVELS)?,
            availability: expand_metric("A", LEVELS)?,
        })
    }
}
