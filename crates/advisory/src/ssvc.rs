//! The deployer decision table of SSVC (CERT/CC's Stakeholder-Specific Vulnerability Categorization) 1.0.0.

use serde::{Deserialize, Serialize};

use crate::csv_table::normalize_label;

/// A label that is not a value of its decision point.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SsvcLabelError {
    #[error("exposure `{0}` is not open, controlled, small, yes or no")]
    InvalidExposure(String),
    #[error("criticality `{0}` is not low, medium, high or critical")]
    InvalidCriticality(String),
}

macro_rules! decision_point {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name { $($variants)* }
    };
}

decision_point! {
    /// The evidence that a vulnerability is exploited.
    #[derive(Default)]
    SsvcExploitation { #[default] None, Poc, Active }
}

decision_point! {
    /// An asset's network exposure: isolated, behind access controls, or open to the internet.
    SsvcExposure { Small, Controlled, Open }
}

decision_point! {
    /// The impact of an asset's compromise: SSVC's human impact.
    SsvcCriticality { Low, Medium, High, VeryHigh }
}

decision_point! {
    /// The remediation priority, from least to most urgent.
    SsvcPriority { Defer, Scheduled, OutOfCycle, Immediate }
}

impl SsvcExposure {
    /// Parses an exposure label from an inventory, or a boolean from an "internet-facing" column.
    pub fn parse_label(text: &str) -> Result<Self, SsvcLabelError> {
        match normalize_label(text).as_str() {
            "open" | "internet" | "internetfacing" | "public" | "external" | "dmz" => Ok(Self::Open),
            "controlled" | "internal" | "private" | "intranet" | "vpn" => Ok(Self::Controlled),
            "small" | "isolated" | "local" | "airgapped" | "offline" => Ok(Self::Small),
            "yes" | "y" | "true" | "t" | "1" | "x" => Ok(Self::Open),
            "no" | "n" | "false" | "f" | "0" => Ok(Self::Controlled),
            _ => Err(SsvcLabelError::InvalidExposure(text.to_owned())),
        }
    }
}

impl SsvcCriticality {
    /// Parses a criticality label from an inventory. Numbers are rejected, because some scales ascend and
    /// others descend.
    pub fn parse_label(text: &str) -> Result<Self, SsvcLabelError> {
        match normalize_label(text).as_str() {
            "low" => Ok(Self::Low),
            "medium" | "med" | "moderate" | "normal" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "veryhigh" | "critical" | "missioncritical" => Ok(Self::VeryHigh),
            _ => Err(SsvcLabelError::InvalidCriticality(text.to_owned())),
        }
    }
}

impl SsvcPriority {
    /// Returns the outcome of the deployer table's row for these decision point values.
    pub fn from_decision_points(
        exploitation: SsvcExploitation,
        exposure: SsvcExposure,
        automatable: bool,
        criticality: SsvcCriticality,
    ) -> Self {
        use SsvcExploitation::{Active, None, Poc};
        use SsvcExposure::{Controlled, Open, Small};
        use SsvcPriority::{Defer as D, Immediate as I, OutOfCycle as O, Scheduled as S};

        let [low, medium, high, very_high] = match (exploitation, exposure, automatable) {
            (None, Small, false) => [D, D, S, S],
            (None, Small, true) | (None, Controlled | Open, false) | (Poc, Small | Controlled, false) => {
                [D, S, S, S]
            }
            (None, Controlled, true) | (Poc, Small, true) => [S, S, S, S],
            (None, Open, true) | (Poc, Controlled, true) | (Poc, Open, false) => [S, S, S, O],
            (Poc, Open, true) | (Active, Small | Controlled, false) => [S, S, O, O],
            (Active, Small, true) => [S, O, O, O],
            (Active, Controlled, true) => [O, O, O, O],
            (Active, Open, false) => [S, O, O, I],
            (Active, Open, true) => [O, O, I, I],
        };
        match criticality {
            SsvcCriticality::Low => low,
            SsvcCriticality::Medium => medium,
            SsvcCriticality::High => high,
            SsvcCriticality::VeryHigh => very_high,
        }
    }
}
