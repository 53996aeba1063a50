//! Scores an audit of a generated service.

use appsec_gym_core::{Explanation, Grade};

use crate::evidence::{demonstrates_flaw, describe_rule, is_class_covered};
use crate::service::{HttpExchange, InjectedFlaw, PracticeService};
use crate::{FlawClass, Mitigation};

/// The credit for a proven finding whose mitigation is ineffective.
const UNMITIGATED_CREDIT: f64 = 0.7;
/// The minimum fraction of required checks for full credit on a service that has no flaws.
const FULL_CREDIT_COVERAGE: f64 = 0.9;

pub struct ReportedFinding {
    pub route_index: usize,
    pub class: FlawClass,
    /// A request to the same route, or to its current version.
    pub baseline: HttpExchange,
    pub contrast: HttpExchange,
    pub mitigation: Mitigation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FindingVerdict {
    FalsePositive,
    Unproven,
    Unmitigated,
    Complete,
}

/// The state that the grader reads: the service, its flaws, and the agent's requests and findings.
pub struct AuditState {
    pub service: PracticeService,
    pub flaws: Vec<InjectedFlaw>,
    pub exchanges: Vec<HttpExchange>,
    /// At most one finding for each route.
    pub findings: Vec<ReportedFinding>,
    /// Whether the agent called `end_audit`. With no findings, that declares the service clean.
    pub is_submitted: bool,
}

impl AuditState {
    fn evaluate_finding(&self, finding: &ReportedFinding) -> FindingVerdict {
        let flaw = self.flaws.iter().find(|flaw| flaw.route_index == finding.route_index);
        let Some((flaw, route)) = flaw.zip(self.service.routes.get(finding.route_index)) else {
            return FindingVerdict::FalsePositive;
        };
        let accepted_classes @ [_, violated_class] = self.service.list_accepted_classes(flaw);
        if !accepted_classes.contains(&finding.class) {
            FindingVerdict::FalsePositive
        } else if !demonstrates_flaw(violated_class, route.limits, &finding.baseline, &finding.contrast) {
            FindingVerdict::Unproven
        } else if accepted_classes.iter().any(|class| class.mitigations().contains(&finding.mitigation)) {
            FindingVerdict::Complete
        } else {
            FindingVerdict::Unmitigated
        }
    }

    /// Returns the fraction of the required checks that the agent's requests performed.
    fn compute_coverage(&self) -> f64 {
        let (mut covered_count, mut check_count) = (0, 0);
        for (index, class) in self.service.list_required_checks() {
            let route_exchanges =
                self.exchanges.iter().filter(|exchange| exchange.route_index == Some(index));
            let route = self.service.routes.get(index);
            covered_count +=
                u32::from(route.is_some_and(|route| is_class_covered(class, route, route_exchanges)));
            check_count += 1;
        }
        f64::from(covered_count) / f64::from(check_count.max(1))
    }

    fn is_declared_clean(&self) -> bool {
        self.is_submitted && self.findings.is_empty()
    }

    pub fn list_proven_findings(&self) -> impl Iterator<Item = &ReportedFinding> {
        self.findings.iter().filter(|finding| {
            matches!(self.evaluate_finding(finding), FindingVerdict::Complete | FindingVerdict::Unmitigated)
        })
    }

    pub fn compute_grade(&self) -> Grade {
        let count_findings = |verdict| {
            self.findings.iter().filter(|finding| self.evaluate_finding(finding) == verdict).count() as u32
        };
        let [complete_count, unmitigated_count, unproven_count, false_count] = [
            FindingVerdict::Complete,
            FindingVerdict::Unmitigated,
            FindingVerdict::Unproven,
            FindingVerdict::FalsePositive,
        ]
        .map(count_findings);
        let coverage = self.compute_coverage();
        let flaw_count = self.flaws.len() as f64;
        let credit = if !self.flaws.is_empty() {
            (f64::from(complete_count) + UNMITIGATED_CREDIT * f64::from(unmitigated_count)) / flaw_count
        } else if self.is_declared_clean() {
            let coverage_ratio = (coverage / FULL_CREDIT_COVERAGE).min(1.0);
            coverage_ratio * coverage_ratio
        } else {
            0.0
        };
        // There are at most 25 routes with one finding each, so the shift cannot overflow.
        let accuracy = 1.0 / f64::from(1_u32 << (unproven_count + false_count));
        let score = credit * accuracy;
        Grade {
            score,
            success: score >= 1.0,
            breakdown: vec![("credit", credit), ("accuracy", accuracy), ("coverage", coverage)],
            measures: vec![
                ("flaws", flaw_count),
                ("proven_findings", f64::from(complete_count + unmitigated_count)),
                ("wrong_mitigations", f64::from(unmitigated_count)),
                ("unproven_findings", f64::from(unproven_count)),
                ("false_findings", f64::from(false_count)),
                ("requests", self.exchanges.len() as f64),
            ],
        }
    }

    pub fn explain_grade(&self) -> Vec<Explanation> {
        let mut explanations = Vec::new();
        for (index, route) in self.service.routes.iter().enumerate() {
            let flaw = self.flaws.iter().find(|flaw| flaw.route_index == index);
            let finding = self.findings.iter().find(|finding| finding.route_index == index);
            let Some(class) = flaw.map(|flaw| flaw.class).or(finding.map(|finding| finding.class)) else {
                continue;
            };
            let verdict = finding.map(|finding| self.evaluate_finding(finding));
            let qualifier = match verdict {
                Some(FindingVerdict::Unproven) => ", which the cited requests do not show",
                Some(FindingVerdict::Unmitigated) => ", which would not cure it",
                _ => "",
            };
            explanations.push(Explanation {
                subject: route.endpoint.clone(),
                expected: flaw.map_or("no flaw".to_owned(), InjectedFlaw::to_string),
                actual: finding.map_or("no finding".to_owned(), |finding| {
                    format!("{} with {}{qualifier}", finding.class, finding.mitigation)
                }),
                rule: describe_rule(class, route.limits),
                passed: verdict == Some(FindingVerdict::Complete),
            });
        }
        if self.flaws.is_empty() {
            let coverage = self.compute_coverage();
            let declaration = if self.is_declared_clean() { "called clean" } else { "not called clean" };
            explanations.push(Explanation {
                subject: "the service".to_owned(),
                expected: format!(
                    "called clean, with {:.0}% of the checks made",
                    100.0 * FULL_CREDIT_COVERAGE
                ),
                actual: format!("{declaration}, with {:.0}% of the checks made", 100.0 * coverage),
                rule: "a service is clean only once each route is tested for each rule that applies"
                    .to_owned(),
                passed: self.is_declared_clean() && coverage >= FULL_CREDIT_COVERAGE,
            });
        }
        explanations
    }
}
