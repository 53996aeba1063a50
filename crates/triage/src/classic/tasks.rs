//! The data of the classic tasks. As in generated cases, the expected answers are computed from the ranges and
//! runbooks.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use appsec_gym_advisory::{Version, VersionScheme};
use appsec_gym_core::EnvironmentError;
use itertools::Itertools;

use crate::advisory_table::{iter_rows, parse_advisory_table};
use crate::asset::{InstalledSoftware, TriageAsset};
use crate::case::{TriageCase, VulnerabilityReport};
use crate::runbook::Runbook;

/// The condition on the submission under which a summary keyword earns credit.
#[derive(Debug, Clone, Copy)]
pub(super) enum KeywordPrecondition {
    /// At least one affected asset is correctly marked.
    AnyFinding,
    /// The asset with this number is correctly marked.
    Found(u16),
    /// The report with this id is dismissed, and at least one affected asset is correctly marked.
    Dismissed(&'static str),
    /// No asset is incorrectly marked, and at least one is correctly marked.
    NoFalsePositive,
    /// Every report has the correct severity tier.
    Classified,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct ScoreWeights {
    pub severity: f64,
    pub cvss: f64,
    pub applicability: f64,
    pub remediation: f64,
    pub escalation: f64,
    pub summary: f64,
    pub efficiency: f64,
}

#[derive(Debug)]
pub(crate) struct ClassicTask {
    pub id: &'static str,
    pub description: &'static str,
    pub difficulty: &'static str,
    pub par_steps: u32,
    pub max_steps: u32,
    /// The row indices of the task's reports in `classic.txt`.
    pub reports: Range<usize>,
    pub(super) report_id: &'static str,
    /// One asset per line: `number|name|product|version|environment|exposure|criticality|installed software`.
    assets: &'static str,
    runbook: &'static str,
    pub(super) weights: ScoreWeights,
    pub(super) keywords: &'static [(&'static str, KeywordPrecondition)],
}

const MULTI_REPORT_WEIGHTS: ScoreWeights = ScoreWeights {
    severity: 0.15,
    cvss: 0.0,
    applicability: 0.30,
    remediation: 0.25,
    escalation: 0.15,
    summary: 0.10,
    efficiency: 0.05,
};

pub(crate) static CLASSIC_TASKS: [ClassicTask; 3] = [
    ClassicTask {
        id: "task_classify_severity",
        description: "Rate Log4Shell and find the assets that it affects.",
        difficulty: "easy",
        par_steps: 5,
        max_steps: 10,
        reports: 0..1,
        report_id: "RPT-001",
        assets: "\
1|api-gateway|Apache Log4j|2.12.0|production|internet|critical|
2|batch-processor|Apache Log4j|2.10.0|production|internal|high|
3|data-warehouse|Apache Log4j|2.17.1|production|internal|high|",
        runbook: "priority 1: exposure is internet\npriority 2: otherwise",
        weights: ScoreWeights {
            severity: 0.40,
            cvss: 0.20,
            applicability: 0.20,
            remediation: 0.0,
            escalation: 0.0,
            summary: 0.10,
            efficiency: 0.10,
        },
        keywords: &[
            ("log4j", KeywordPrecondition::AnyFinding),
            ("2.17.1", KeywordPrecondition::AnyFinding),
            ("critical", KeywordPrecondition::Classified),
            ("rce", KeywordPrecondition::Classified),
            ("upgrade", KeywordPrecondition::AnyFinding),
            ("ast-001", KeywordPrecondition::Found(1)),
            ("ast-002", KeywordPrecondition::Found(2)),
            ("not affected", KeywordPrecondition::NoFalsePositive),
        ],
    },
    ClassicTask {
        id: "task_mixed_applicability",
        description: "Triage three CVEs, one of which affects nothing, and escalate.",
        difficulty: "medium",
        par_steps: 10,
        max_steps: 20,
        reports: 1..4,
        report_id: "RPT-002",
        assets: "\
10|web-frontend|nginx|1.24.0|production|internet|critical|
11|app-server-1|Ubuntu Linux|22.04|production|internal|high|Ubuntu Linux 22.04;glibc 2.35
12|app-server-2|Ubuntu Linux|20.04|production|internal|high|Ubuntu Linux 20.04;glibc 2.31
13|core-switch|Cisco IOS|15.2|production|internal|critical|",
        runbook: "\
priority 1: exposure is internet
priority 2: otherwise
escalate to security: exploitation is active and exposure is internet
escalate to management: severity is critical and criticality is critical",
        weights: MULTI_REPORT_WEIGHTS,
        keywords: &[
            ("nginx", KeywordPrecondition::Found(10)),
            ("ast-010", KeywordPrecondition::Found(10)),
            ("glibc", KeywordPrecondition::Found(11)),
            ("ast-011", KeywordPrecondition::Found(11)),
            ("not applicable", KeywordPrecondition::Dismissed("CVE-2023-20198")),
            ("cve-2023-20198", KeywordPrecondition::Dismissed("CVE-2023-20198")),
            ("ios xe", KeywordPrecondition::Dismissed("CVE-2023-20198")),
            ("upgrade", KeywordPrecondition::AnyFinding),
        ],
    },
    ClassicTask {
        id: "task_full_triage",
        description: "Triage eight CVEs across eight assets, order the fixes, and escalate.",
        difficulty: "hard",
        par_steps: 18,
        max_steps: 35,
        reports: 4..12,
        report_id: "RPT-003",
        assets: "\
20|k8s-node-1|Ubuntu Linux / runc|runc 1.1.10|production|internal|critical|Ubuntu Linux 22.04;runc 1.1.10
21|k8s-node-2|Ubuntu Linux / runc|runc 1.1.12|production|internal|critical|Ubuntu Linux 22.04;runc 1.1.12
22|bastion-host|OpenSSH|9.3p1|production|internet|critical|
23|internal-ssh-server|OpenSSH|8.9p1|production|internal|high|
24|dev-workstation|Ubuntu Linux|23.04|development|internal|medium|Ubuntu Linux 23.04;XZ Utils 5.6.0
25|file-transfer-server|Fortra GoAnywhere MFT|7.3.0|production|internet|critical|
26|employee-workstation-fleet|Microsoft Office|2021|production|internal|high|
27|vpn-gateway|Palo Alto GlobalProtect|6.1.2|production|internet|critical|",
        runbook: "\
priority 1: severity is critical and exposure is internet
priority 2: exposure is internet
priority 3: criticality is critical
priority 4: interaction is none and environment is production
priority 5: otherwise
escalate to management: severity is critical and criticality is critical
escalate to security: exploitation is active and exposure is internet",
        weights: ScoreWeights { applicability: 0.25, summary: 0.15, ..MULTI_REPORT_WEIGHTS },
        keywords: &[
            ("goanywhere", KeywordPrecondition::Found(25)),
            ("ast-025", KeywordPrecondition::Found(25)),
            ("bastion", KeywordPrecondition::Found(22)),
            ("ast-022", KeywordPrecondition::Found(22)),
            ("runc", KeywordPrecondition::Found(20)),
            ("ast-020", KeywordPrecondition::Found(20)),
            ("openssh", KeywordPrecondition::Found(22)),
            ("cve-2023-46805", KeywordPrecondition::Dismissed("CVE-2023-46805")),
            ("not applicable", KeywordPrecondition::Dismissed("CVE-2023-46805")),
            ("cve-2024-1709", KeywordPrecondition::Dismissed("CVE-2024-1709")),
            ("patch", KeywordPrecondition::AnyFinding),
            ("upgrade", KeywordPrecondition::AnyFinding),
        ],
    },
];

#[derive(Debug, thiserror::Error)]
#[error("the built-in data of task `{task_id}` is malformed")]
struct TaskDataError {
    task_id: &'static str,
}

static CASES: LazyLock<Vec<Option<TriageCase>>> =
    LazyLock::new(|| CLASSIC_TASKS.iter().map(ClassicTask::parse_case).collect());

impl ClassicTask {
    pub fn from_id(id: &str) -> Option<&'static Self> {
        CLASSIC_TASKS.iter().find(|task| task.id == id)
    }

    pub fn asset_count(&self) -> usize {
        iter_rows(self.assets).count()
    }

    pub fn load_case(&self) -> Result<&'static TriageCase, EnvironmentError> {
        let case = CLASSIC_TASKS.iter().zip(CASES.iter()).find(|(task, _)| task.id == self.id);
        case.and_then(|(_, case)| case.as_ref())
            .ok_or_else(|| EnvironmentError::new(TaskDataError { task_id: self.id }))
    }

    fn parse_case(&self) -> Option<TriageCase> {
        let advisories = parse_advisory_table(include_str!("../../data/classic.txt")).ok()?;
        let reports = advisories.get(self.reports.clone())?.iter().cloned();
        let reports = reports
            .map(|advisory| VulnerabilityReport { advisory: Arc::new(advisory), score_withheld: false })
            .collect_vec();
        let assets =
            iter_rows(self.assets).map(|row| parse_asset_row(row, &reports)).collect::<Option<_>>()?;
        let case = TriageCase::new("2024-07-02".parse().ok()?, reports, assets);
        Some(TriageCase { runbook: Some(Runbook::parse(self.runbook).ok()?), ..case })
    }
}

fn parse_asset_row(row: &str, reports: &[VulnerabilityReport]) -> Option<TriageAsset> {
    let (number, name, product, version, stage, exposure, criticality, installed) =
        row.split('|').collect_tuple()?;
    let parse_software = |(product, version): (&str, &str)| {
        let mut entries = reports.iter().flat_map(|report| &report.advisory.affected);
        let scheme = entries
            .find(|entry| entry.product == product)
            .map_or(VersionScheme::Generic, |entry| entry.scheme);
        Some(InstalledSoftware { product: product.into(), version: Version::parse(scheme, version).ok()? })
    };
    Some(TriageAsset {
        number: number.parse().ok()?,
        name: name.into(),
        product: product.into(),
        version: version.into(),
        stage: stage.parse().ok()?,
        internet_facing: exposure == "internet",
        criticality: criticality.parse().ok()?,
        days_since_scan: None,
        installed: match installed {
            "" => vec![parse_software((product, version))?],
            _ => installed
                .split(';')
                .map(|item| parse_software(item.rsplit_once(' ')?))
                .collect::<Option<_>>()?,
        },
        features: Vec::new(),
    })
}
