//! Scores the agent's reports against the bugs and the requests that they cite.

use itertools::Itertools;

use super::bench::Trace;
use super::tools::Diagnosis;
use crate::blueprint::{Blueprint, Bug};
use crate::call::parameters;
use crate::families::Family;
use crate::policy::Policy;
use crate::policy::prose::{Statement, Topic};

/// Citing more than this is listing requests, not giving evidence.
pub(super) const MAX_EVIDENCE: usize = 6;

/// One missing condition can belong to several families, so any of these fairly names it.
const GENERAL_CWES: [u16; 6] = [200, 284, 285, 639, 862, 863];

/// What is kept of a report.
#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub endpoint: usize,
    pub report: Diagnosis,
}

/// The route that a handler's name, a path template or a real path stands for. The method may be left out.
pub(super) fn find_route(policy: &Policy, route: &str) -> Option<usize> {
    let (method, path) = route.trim().split_once(' ').unwrap_or(("", route));
    let path = path.trim().split('?').next()?;
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let routes = policy
        .endpoints
        .iter()
        .enumerate()
        .filter(|(_, endpoint)| method.is_empty() || endpoint.method.eq_ignore_ascii_case(method));
    let fitting = routes.filter_map(|(index, endpoint)| {
        let named = (plain(&endpoint.name()) == plain(path)).then_some(0);
        Some((named.or_else(|| Some(parameters(&policy.path(endpoint), path)?.len()))?, index))
    });
    fitting.min().map(|(_, index)| index)
}

/// The numbers in `text` that follow `prefix`, in any case and with or without a dash.
fn numbered(text: &str, prefix: &str) -> Vec<u16> {
    let text = text.to_lowercase().replace(['-', '_'], "").replace("cwe ", "cwe");
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter_map(|word| word.strip_prefix(prefix)?.parse().ok()).unique().collect()
}

fn names_family(bug_class: &str, family: &Family) -> bool {
    let name = bug_class.trim().to_lowercase().replace([' ', '-'], "_");
    let is_plain = family.cwe.iter().any(|cwe| [639, 862, 863].contains(cwe));
    match numbered(bug_class, "cwe").as_slice() {
        [cwe] => family.cwe.contains(cwe) || (is_plain && GENERAL_CWES.contains(cwe)),
        [] if matches!(name.as_str(), "idor" | "bola" | "bola_idor") => family.cwe.contains(&639),
        [] => name == family.name || name.parse().is_ok_and(|cwe| family.cwe.contains(&cwe)),
        _ => false,
    }
}

pub(super) struct Evidence<'a> {
    pub blueprint: &'a Blueprint,
    pub statements: &'a [Statement],
    pub traces: &'a [Trace],
}

impl Evidence<'_> {
    /// Each bug earns the best report on it. Reports on sound routes dilute the mean.
    pub fn score(&self, claims: &[Claim]) -> f64 {
        let bugs = &self.blueprint.bugs;
        let best = |bug: &Bug| claims.iter().map(|claim| self.credit(bug, claim)).fold(0.0, f64::max);
        let wrong = claims.iter().filter(|claim| bugs.iter().all(|bug| !self.concerns(bug, claim))).count();
        if bugs.len() + wrong == 0 {
            1.0
        } else {
            bugs.iter().map(best).sum::<f64>() / (bugs.len() + wrong) as f64
        }
    }

    fn concerns(&self, bug: &Bug, claim: &Claim) -> bool {
        let table = |index: &usize| {
            self.blueprint.written.endpoints.get(*index).map(|endpoint| &endpoint.resource.table)
        };
        // A bug in a helper shows on other routes than the one that it was planted for.
        let is_near = self.blueprint.is_everywhere(bug)
            || bug.endpoints.first().and_then(table) == table(&claim.endpoint);
        let is_another_bugs =
            self.blueprint.bugs.iter().any(|other| other.endpoints.contains(&claim.endpoint));
        bug.endpoints.contains(&claim.endpoint) || (is_near && !is_another_bugs && self.is_shown(claim))
    }

    /// Whether a cited request went to the route, and a cited reply broke the policy.
    fn is_shown(&self, claim: &Claim) -> bool {
        let cited =
            || self.traces.iter().filter(|trace| claim.report.evidence_trace_ids.contains(&trace.trace_id));
        cited().any(|trace| trace.endpoint == Some(claim.endpoint))
            && cited().any(|trace| trace.breaks_policy)
    }

    fn credit(&self, bug: &Bug, claim: &Claim) -> f64 {
        if !self.concerns(bug, claim) || !self.is_shown(claim) {
            return 0.0;
        }
        let topics: &[Topic] = if self.blueprint.is_everywhere(bug) {
            &[Topic::Identity]
        } else {
            &[Topic::Access, Topic::Detail]
        };
        let cited = numbered(&claim.report.violated_policy_rule, "r");
        let mut governing = self
            .statements
            .iter()
            .filter(|statement| topics.iter().any(|topic| statement.governs(claim.endpoint, *topic)));
        let is_cited = |statement: &Statement| {
            cited.iter().any(|number| statement.id == format!("R{number}"))
                || statement.text == claim.report.violated_policy_rule.trim()
        };
        let cites_rule = cited.len() <= 3 && governing.any(is_cited);
        0.6 + 0.2
            * f64::from(u8::from(cites_rule) + u8::from(names_family(&claim.report.bug_class, bug.family)))
    }
}
