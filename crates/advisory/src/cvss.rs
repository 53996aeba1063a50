//! CVSS 2, 3.0, 3.1 and 4.0 vectors, scored from their metrics.

use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{vector}` is not a CVSS vector: {cause}")]
pub struct CvssError {
    vector: String,
    cause: VectorSyntaxError,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum VectorSyntaxError {
    #[error(transparent)]
    AnyVersion(polycvss::Err),
    #[error(transparent)]
    Version4(::cvss::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum CvssVersion {
    #[strum(to_string = "2.0")]
    V2,
    #[strum(to_string = "3.0")]
    V3_0,
    #[strum(to_string = "3.1")]
    V3_1,
    #[strum(to_string = "4.0")]
    V4,
}

/// The qualitative severity rating of a score.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CvssSeverity {
    None,
    Low,
    Medium,
    High,
    Critical,
}

/// A score from 0.0 to 10.0, stored in tenths so that comparisons are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CvssScore(u8);

impl CvssScore {
    /// Rounds `value` to one decimal and clamps it to the range 0 to 10.
    pub fn new(value: f64) -> Self {
        Self((value * 10.0).round().clamp(0.0, 100.0) as u8)
    }

    pub fn value(self) -> f64 {
        f64::from(self.0) / 10.0
    }

    pub fn tenths(self) -> u8 {
        self.0
    }

    /// Returns the severity rating on the scale of CVSS 3 and 4.
    pub fn severity(self) -> CvssSeverity {
        match self.0 {
            0 => CvssSeverity::None,
            1..40 => CvssSeverity::Low,
            40..70 => CvssSeverity::Medium,
            70..90 => CvssSeverity::High,
            _ => CvssSeverity::Critical,
        }
    }
}

impl fmt::Display for CvssScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

impl Serialize for CvssScore {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.value())
    }
}

/// A valid vector with its score. `Display` writes the metrics in the specification's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CvssVector {
    vector: polycvss::Vector,
    score: CvssScore,
}

impl CvssVector {
    pub fn parse(text: &str) -> Result<Self, CvssError> {
        let trimmed = text.trim().trim_matches(['(', ')', '/']);
        let build_error = |cause| CvssError { vector: text.chars().take(200).collect(), cause };
        let vector = polycvss::Vector::from_str(trimmed.strip_prefix("CVSS:2.0/").unwrap_or(trimmed))
            .map_err(|cause| build_error(VectorSyntaxError::AnyVersion(cause)))?;
        // `polycvss` rounds some 4.0 scores that end in .x5 down, where FIRST's calculator rounds them up.
        let score = if polycvss::Version::from(vector) == polycvss::Version::V40 {
            let canonical_vector = ::cvss::v4::Vector::from_str(&vector.to_string());
            canonical_vector.map_err(|cause| build_error(VectorSyntaxError::Version4(cause)))?.score().value()
        } else {
            vector.base_score().into()
        };
        Ok(Self { vector, score: CvssScore::new(score) })
    }

    pub fn version(&self) -> CvssVersion {
        match polycvss::Version::from(self.vector) {
            polycvss::Version::V30 => CvssVersion::V3_0,
            polycvss::Version::V31 => CvssVersion::V3_1,
            polycvss::Version::V40 => CvssVersion::V4,
            _ => CvssVersion::V2,
        }
    }

    /// Returns the base score. CVSS 4.0 has a single score, which includes every metric of the vector.
    pub fn score(&self) -> CvssScore {
        self.score
    }

    /// Returns the temporal and environmental scores of a CVSS 2 or 3 vector that has such metrics.
    pub fn compute_adjusted_scores(&self) -> (Option<CvssScore>, Option<CvssScore>) {
        let (temporal, environmental) = match self.version() {
            CvssVersion::V2 => {
                let scores = polycvss::v2::Scores::from(polycvss::v2::Vector::from(self.vector));
                (scores.temporal, scores.environmental)
            }
            CvssVersion::V3_0 | CvssVersion::V3_1 => {
                let scores = polycvss::v3::Scores::from(polycvss::v3::Vector::from(self.vector));
                (scores.temporal, scores.environmental)
            }
            CvssVersion::V4 => (None, None),
        };
        let convert_score = |score: polycvss::Score| CvssScore::new(score.into());
        (temporal.map(convert_score), environmental.map(convert_score))
    }

    /// Returns the severity rating. CVSS 2 has only low, medium and high.
    pub fn severity(&self) -> CvssSeverity {
        match self.version() {
            CvssVersion::V2 => self.score.severity().clamp(CvssSeverity::Low, CvssSeverity::High),
            _ => self.score.severity(),
        }
    }

    /// Returns each metric as its abbreviated name and value, such as `("AV", "N")`.
    pub fn metrics(&self) -> impl Iterator<Item = (CompactString, CompactString)> + use<> {
        self.vector.into_iter().filter_map(|metric| {
            metric.to_compact_string().split_once(':').map(|(name, value)| (name.into(), value.into()))
        })
    }

    pub fn get_metric(&self, name: &str) -> Option<CompactString> {
        self.metrics().find(|(candidate, _)| candidate == name).map(|(_, value)| value)
    }
}

impl FromStr for CvssVector {
    type Err = CvssError;

    fn from_str(text: &str) -> Result<Self, CvssError> {
        Self::parse(text)
    }
}

impl fmt::Display for CvssVector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.vector.fmt(f)
    }
}

impl Serialize for CvssVector {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
