//! A vulnerability, merged from all source records that describe it.

use serde::Serialize;

use crate::{
    CalendarDate, CompactString, CvssVector, Package, SsvcExploitation, VerdictBasis, Version, VersionRange,
    VersionScheme,
};

#[derive(Clone, Debug, Default)]
pub struct MergedAdvisory {
    /// The CVE id if there is exactly one, otherwise the id of a source record.
    pub id: CompactString,
    /// The other ids of the same vulnerability, sorted.
    pub aliases: Vec<CompactString>,
    /// Every CVE that the advisory covers. A distribution's erratum may cover many.
    pub cves: Vec<CompactString>,
    /// One line of at most 300 characters. It may be empty.
    pub summary: Box<str>,
    pub published: Option<CalendarDate>,
    pub modified: Option<CalendarDate>,
    pub cvss: Option<CvssVector>,
    /// CWE numbers, in ascending order.
    pub cwes: Vec<u32>,
    pub kev: Option<KevListing>,
    pub epss: Option<EpssScore>,
    /// `Active` if the advisory is in KEV, otherwise CISA's assessment.
    pub exploitation: SsvcExploitation,
    /// CISA's assessment, if there is one. See [`MergedAdvisory::is_automatable`].
    pub automatable: Option<bool>,
    pub affected: Vec<AffectedPackage>,
}

impl MergedAdvisory {
    /// Returns CISA's assessment if there is one, otherwise whether the CVSS vector is remote, of low
    /// complexity, and requires no precondition, privilege or user interaction. Returns `true` if both are
    /// absent.
    pub fn is_automatable(&self) -> bool {
        let is_automatable_vector = |cvss: CvssVector| {
            cvss.metrics().all(|(name, value)| match name.as_str() {
                "AV" | "AT" | "PR" | "Au" | "UI" => value == "N",
                "AC" => value == "L",
                _ => true,
            })
        };
        self.automatable.unwrap_or_else(|| self.cvss.is_none_or(is_automatable_vector))
    }
}

/// An entry in CISA's catalogue of Known Exploited Vulnerabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KevListing {
    pub added: Option<CalendarDate>,
    pub due: Option<CalendarDate>,
    pub ransomware: bool,
}

/// FIRST's estimated probability of exploitation within 30 days. Both fields are from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EpssScore {
    pub score: f32,
    pub percentile: f32,
}

/// The version statuses that one source record gives for one package or product.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffectedPackage {
    /// The id of the source record.
    pub source: CompactString,
    pub package: Package,
    pub scheme: VersionScheme,
    pub statements: Vec<RangeStatement>,
    /// Affected versions that cannot be ordered, such as `vTEST`, and so match only as text.
    pub unordered_versions: Box<[CompactString]>,
    /// The basis for a version that no statement covers.
    pub default_basis: VerdictBasis,
    /// Platforms or editions, one of which the vulnerability requires. Empty if it is unconditional.
    pub required_platforms: Box<[CompactString]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RangeStatement {
    pub range: VersionRange,
    pub status: VersionStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VersionStatus {
    Affected,
    Unaffected,
    /// The record marks these versions as unknown, or contradicts itself about them.
    Unknown,
    /// One interpretation of the record covers these versions. Any other status takes precedence.
    Ambiguous,
}

impl AffectedPackage {
    pub(crate) fn new(source: &str, package: Package, default_basis: VerdictBasis) -> Self {
        let scheme = package.ecosystem.map_or(VersionScheme::Generic, |ecosystem| ecosystem.scheme());
        Self {
            source: source.into(),
            package,
            scheme,
            statements: Vec::new(),
            unordered_versions: Box::default(),
            default_basis,
            required_platforms: Box::default(),
        }
    }

    pub(crate) fn add_statement(&mut self, range: VersionRange, status: VersionStatus) {
        self.statements.push(RangeStatement { range, status });
    }

    /// Returns the ranges whose status is `Affected`.
    pub fn ranges(&self) -> impl Iterator<Item = &VersionRange> + Clone {
        self.ranges_with_status(VersionStatus::Affected)
    }

    /// Returns this entry's basis for `version`, which must be in `self.scheme`, and the deciding range.
    ///
    /// Ignores `required_platforms` and other entries; [`MergedAdvisory::match_asset`] applies both.
    pub fn evaluate_version(&self, version: &Version) -> (VerdictBasis, Option<&VersionRange>) {
        let find_range = |status| self.ranges_with_status(status).find(|range| range.contains(version));
        match (
            find_range(VersionStatus::Affected),
            find_range(VersionStatus::Unaffected),
            find_range(VersionStatus::Unknown),
        ) {
            (Some(range), Some(_), _) => (VerdictBasis::Conflict, Some(range)),
            (_, None, Some(range)) => (VerdictBasis::Undecided, Some(range)),
            (Some(range), None, None) => (VerdictBasis::InRange, Some(range)),
            (None, Some(range), _) => (VerdictBasis::DeclaredUnaffected, Some(range)),
            (None, None, None) => match find_range(VersionStatus::Ambiguous) {
                Some(range) => (VerdictBasis::Unlisted, Some(range)),
                None => (self.default_basis, None),
            },
        }
    }

    pub(crate) fn ranges_with_status(
        &self,
        status: VersionStatus,
    ) -> impl Iterator<Item = &VersionRange> + Clone {
        self.statements
            .iter()
            .filter(move |statement| statement.status == status)
            .map(|statement| &statement.range)
    }
}

pub(crate) fn is_cve(id: &str) -> bool {
    id.starts_with("CVE-")
}
