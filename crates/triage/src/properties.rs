//! The properties of a finding that runbook conditions test.

use appsec_gym_advisory::{CvssScore, CvssSeverity};
use schemars::JsonSchema;
use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

/// Declares an enum of keywords, which are parsed case-insensitively.
macro_rules! declare_keywords {
    ($name:ident in $case:literal: $($keyword:ident),+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
        #[derive(Display, EnumString, IntoStaticStr, VariantArray, VariantNames)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case, ascii_case_insensitive)]
        pub(crate) enum $name { $($keyword),+ }
    };
}

declare_keywords!(ExploitationLevel in "lowercase": None, Poc, Active);
declare_keywords!(SeverityTier in "UPPERCASE": Low, Medium, High, Critical);
declare_keywords!(DeploymentStage in "lowercase": Development, Staging, Production);
declare_keywords!(BusinessCriticality in "lowercase": Low, Medium, High, Critical);
declare_keywords!(EscalationTeam in "lowercase": Security, Platform, Network, Development, Management);

impl SeverityTier {
    pub fn from_score(score: CvssScore) -> Self {
        match score.severity() {
            CvssSeverity::None | CvssSeverity::Low => Self::Low,
            CvssSeverity::Medium => Self::Medium,
            CvssSeverity::High => Self::High,
            CvssSeverity::Critical => Self::Critical,
        }
    }
}

/// One property of a finding. Each of its values has its own bit in a [`PropertyMask`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct FindingProperty {
    pub name: &'static str,
    pub values: &'static [&'static str],
    first_bit: u32,
}

pub(crate) const EXPLOITATION: FindingProperty =
    FindingProperty::new("exploitation", 0, <ExploitationLevel as VariantNames>::VARIANTS);
pub(crate) const SEVERITY: FindingProperty =
    FindingProperty::new("severity", 3, &["low", "medium", "high", "critical", "unrated"]);
pub(crate) const PATCH: FindingProperty = FindingProperty::new("patch", 8, &["missing", "available"]);
pub(crate) const INTERACTION: FindingProperty =
    FindingProperty::new("interaction", 10, &["none", "required"]);
pub(crate) const EXPOSURE: FindingProperty = FindingProperty::new("exposure", 12, &["internal", "internet"]);
pub(crate) const CRITICALITY: FindingProperty =
    FindingProperty::new("criticality", 14, <BusinessCriticality as VariantNames>::VARIANTS);
pub(crate) const ENVIRONMENT: FindingProperty =
    FindingProperty::new("environment", 18, <DeploymentStage as VariantNames>::VARIANTS);
pub(crate) const PROPERTIES: [FindingProperty; 7] =
    [EXPLOITATION, SEVERITY, PATCH, INTERACTION, EXPOSURE, CRITICALITY, ENVIRONMENT];

/// A bit mask of property values. A finding has exactly one value of each property.
pub(crate) type PropertyMask = u32;

impl FindingProperty {
    const fn new(name: &'static str, first_bit: u32, values: &'static [&'static str]) -> Self {
        Self { name, values, first_bit }
    }

    /// Returns the mask of `values[index]`.
    pub const fn value_mask(self, index: usize) -> PropertyMask {
        1 << (self.first_bit + index as u32)
    }

    /// Returns the mask of `values[first..=last]`.
    pub const fn range_mask(self, first: usize, last: usize) -> PropertyMask {
        (self.value_mask(last) << 1) - self.value_mask(first)
    }

    pub const fn full_mask(self) -> PropertyMask {
        self.range_mask(0, self.values.len() - 1)
    }

    pub fn parse_value(self, keyword: &str) -> Option<PropertyMask> {
        self.values
            .iter()
            .position(|value| value.eq_ignore_ascii_case(keyword))
            .map(|index| self.value_mask(index))
    }
}

pub(crate) fn encode_report_properties(
    exploitation: ExploitationLevel,
    tier: Option<SeverityTier>,
    patch_available: bool,
    needs_interaction: bool,
) -> PropertyMask {
    EXPLOITATION.value_mask(exploitation as usize)
        | SEVERITY.value_mask(tier.map_or(SEVERITY.values.len() - 1, |tier| tier as usize))
        | PATCH.value_mask(patch_available.into())
        | INTERACTION.value_mask(needs_interaction.into())
}

pub(crate) fn encode_asset_properties(
    internet_facing: bool,
    criticality: BusinessCriticality,
    stage: DeploymentStage,
) -> PropertyMask {
    EXPOSURE.value_mask(internet_facing.into())
        | CRITICALITY.value_mask(criticality as usize)
        | ENVIRONMENT.value_mask(stage as usize)
}
