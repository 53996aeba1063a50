//! The common representation of a source record in any feed format.

use foldhash::HashSet;
use serde::{Deserialize, Deserializer};

use crate::error::FeedError;
use crate::{
    CalendarDate, CompactString, CvssVector, CvssVersion, EpssScore, InputProblem, MergedAdvisory, Package,
};

const MAX_SUMMARY_CHARS: usize = 300;

/// If records differ in title or CVSS vector, the format declared first takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FeedFormat {
    Cve,
    Osv,
    Kev,
    Nvd,
}

pub(super) struct SourceRecord {
    pub format: FeedFormat,
    /// The modification timestamp, in a form whose lexicographic order is chronological.
    pub revision: CompactString,
    pub withdrawn: bool,
    pub advisory: MergedAdvisory,
}

impl SourceRecord {
    pub fn new(
        format: FeedFormat,
        id: &str,
        published: Option<&str>,
        modified: Option<&str>,
    ) -> Result<Self, FeedError> {
        let id = id.trim();
        if id.is_empty() || id.len() > 128 || !id.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(FeedError::InvalidAdvisoryId(id.into()));
        }
        let advisory = MergedAdvisory {
            id: id.into(),
            published: parse_date(published),
            modified: parse_date(modified),
            ..MergedAdvisory::default()
        };
        let revision = modified.unwrap_or_default().chars().take("2024-12-31T23:59:59".len()).collect();
        Ok(Self { format, revision, withdrawn: false, advisory })
    }

    /// Sets the summary to the leading words of `text`, unless a summary is already set.
    pub fn set_summary_if_empty(&mut self, text: &str) {
        if !self.advisory.summary.is_empty() {
            return;
        }
        let mut summary = String::new();
        for word in text.split_whitespace() {
            if summary.len() + word.len() >= MAX_SUMMARY_CHARS {
                summary.push('…');
                break;
            }
            summary.extend([if summary.is_empty() { "" } else { " " }, word]);
        }
        self.advisory.summary = summary.into();
    }

    pub fn add_cvss_vector(&mut self, vector: &str) {
        self.advisory.cvss = select_preferred_cvss(self.advisory.cvss, CvssVector::parse(vector).ok());
    }

    pub fn add_cwe(&mut self, id: &str) {
        self.advisory
            .cwes
            .extend(id.trim().strip_prefix("CWE-").and_then(|number| number.parse::<u32>().ok()));
    }
}

/// Prefers CVSS 3.1, which most records have, so that scores are comparable; then 3.0, 4.0 and 2. Returns
/// `first` on a tie.
pub(super) fn select_preferred_cvss(
    first: Option<CvssVector>,
    second: Option<CvssVector>,
) -> Option<CvssVector> {
    first.into_iter().chain(second).min_by_key(|cvss| match cvss.version() {
        CvssVersion::V3_1 => 0,
        CvssVersion::V3_0 => 1,
        CvssVersion::V4 => 2,
        CvssVersion::V2 => 3,
    })
}

pub(super) fn parse_date(text: Option<&str>) -> Option<CalendarDate> {
    text?.parse().ok()
}

/// A JSON list that may be `null`.
pub(crate) struct NullableList<T>(pub Vec<T>);

impl<T> Default for NullableList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for NullableList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

// Deserializing through `Option` also allows the key to be absent.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for NullableList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// Text in one language, in the format of CVE and NVD records.
#[derive(Deserialize)]
pub(super) struct LocalizedText {
    lang: Option<CompactString>,
    pub value: Option<String>,
}

/// A CVSS metric in a CVE or NVD record.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CvssData {
    pub vector_string: Option<String>,
}

pub(super) fn select_english_text(descriptions: &[LocalizedText]) -> &str {
    let in_english = descriptions
        .iter()
        .find(|description| description.lang.as_ref().is_some_and(|lang| lang.starts_with("en")));
    in_english
        .or(descriptions.first())
        .and_then(|description| description.value.as_deref())
        .unwrap_or_default()
}

/// Selects the packages whose version ranges are parsed.
pub(super) enum PackageFilter {
    All,
    Only(HashSet<CompactString>),
}

impl PackageFilter {
    pub fn includes(&self, package: &Package) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.contains(&package.to_index_key()),
        }
    }
}

pub(super) struct DatedEpss {
    pub cve: CompactString,
    pub date: Option<CalendarDate>,
    pub epss: EpssScore,
}

/// The records, scores and problems parsed from a set of documents, in unspecified order.
#[derive(Default)]
pub(super) struct ParsedRecords {
    pub records: Vec<SourceRecord>,
    pub scores: Vec<DatedEpss>,
    pub problems: Vec<InputProblem>,
    pub hashes: Vec<[u8; 32]>,
}

impl ParsedRecords {
    pub fn merge(mut self, mut other: Self) -> Self {
        if self.records.len() < other.records.len() {
            std::mem::swap(&mut self, &mut other);
        }
        self.records.append(&mut other.records);
        self.scores.append(&mut other.scores);
        self.problems.append(&mut other.problems);
        self.hashes.append(&mut other.hashes);
        self
    }

    pub fn add_record(&mut self, record: Result<SourceRecord, FeedError>, location: impl std::fmt::Display) {
        match record {
            Ok(mut record) => {
                record.advisory.affected.iter_mut().for_each(|entry| entry.statements.shrink_to_fit());
                record.advisory.affected.shrink_to_fit();
                self.records.push(record);
            }
            Err(cause) => self.problems.push(InputProblem::new(location, cause)),
        }
    }
}
