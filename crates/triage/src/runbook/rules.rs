//! Parses, evaluates and renders runbooks. Runbook files and briefings use the same syntax.

use std::fmt::Write;

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use strum::VariantNames;

use super::condition::RuleCondition;
use super::error::{RuleError, RunbookError};
use crate::bit_set::IndexBitSet;
use crate::properties::{EscalationTeam, FindingProperty, PropertyMask};

/// Every briefing contains all rules, so this limit bounds the briefing's length.
const MAX_RULES: usize = 100;
const MAX_DEFERRAL_DAYS: u16 = 3650;
const MAX_PRIORITY: u8 = 99;

/// The action that a rule requires for a finding. More urgent actions sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RemediationAction {
    Fix { priority: u8 },
    Defer { days: u16 },
}

/// A `priority` or `defer` line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RemediationRule {
    pub condition: RuleCondition,
    pub action: RemediationAction,
}

impl RemediationRule {
    /// Appends the rule to `text`. A deferral shows its end date, counted from `today`.
    pub fn write_line(self, today: NaiveDate, text: &mut String) {
        let _ = match self.action {
            RemediationAction::Fix { priority } => write!(text, "priority {priority}: "),
            RemediationAction::Defer { days } => {
                write!(text, "defer {days} days (until {}): ", add_days(today, days))
            }
        };
        self.condition.write_clauses(text);
    }
}

/// An `escalate` line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EscalationRule {
    pub condition: RuleCondition,
    pub team: EscalationTeam,
}

impl EscalationRule {
    pub fn write_line(self, text: &mut String) {
        text.extend(["escalate to ", self.team.into(), ": "]);
        if self.condition == RuleCondition::ALWAYS {
            text.push_str("always")
        } else {
            self.condition.write_clauses(text)
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Runbook {
    /// The first matching rule applies. The last rule matches every finding.
    pub rules: Vec<RemediationRule>,
    pub escalations: Vec<EscalationRule>,
}

impl Runbook {
    /// Parses lines of the form `priority 1: ...`, `defer 30 days: ...` and `escalate to security: ...`.
    pub fn parse(text: &str) -> Result<Self, RunbookError> {
        let mut runbook = Self::default();
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let rule = line.split('#').next().unwrap_or_default().trim().to_lowercase();
            if !rule.is_empty() {
                runbook
                    .add_rule(&rule)
                    .map_err(|cause| RunbookError::InvalidRule { line_number: index + 1, cause })?;
            }
        }
        match runbook.rules.last() {
            Some(rule) if rule.condition == RuleCondition::ALWAYS => Ok(runbook),
            _ => Err(RunbookError::MissingFallback),
        }
    }

    fn add_rule(&mut self, rule: &str) -> Result<(), RuleError> {
        if self.rules.len() + self.escalations.len() == MAX_RULES {
            return Err(RuleError::TooManyRules { max_count: MAX_RULES });
        }
        let (prefix, condition) = rule.split_once(':').ok_or(RuleError::InvalidPrefix)?;
        let condition = RuleCondition::parse(condition.trim_end_matches('.'));
        let action = match prefix.split_whitespace().collect_vec().as_slice() {
            ["escalate", "to", team] | ["escalate", team] => {
                let team = team
                    .parse()
                    .map_err(|_| RuleError::unknown_value("team", team, EscalationTeam::VARIANTS))?;
                self.escalations.push(EscalationRule { condition: condition?, team });
                return Ok(());
            }
            ["priority", number] => {
                RemediationAction::Fix { priority: parse_bounded_integer(number, MAX_PRIORITY)? }
            }
            ["defer", number, "days" | "day"] | ["defer", number, "days" | "day", "(until", _] => {
                RemediationAction::Defer { days: parse_bounded_integer(number, MAX_DEFERRAL_DAYS)? }
            }
            _ => return Err(RuleError::InvalidPrefix),
        };
        let condition = condition?;
        if self.is_shadowed(condition) {
            return Err(RuleError::Unreachable);
        }
        self.rules.push(RemediationRule { condition, action });
        Ok(())
    }

    /// Returns whether an existing rule matches every finding that `condition` matches.
    pub fn is_shadowed(&self, condition: RuleCondition) -> bool {
        self.rules.iter().any(|rule| condition.implies(rule.condition))
    }

    /// Returns the rule for the most urgent of an asset's `findings`, or `None` if there are no findings.
    pub fn find_remediation_rule(
        &self,
        findings: impl Iterator<Item = PropertyMask>,
    ) -> Option<RemediationRule> {
        findings
            .filter_map(|finding| {
                self.rules.iter().copied().find(|rule| rule.condition.matches_finding(finding))
            })
            .min_by_key(|rule| rule.action)
    }

    /// Returns the teams whose escalation rules match `finding`.
    pub fn find_escalation_teams(&self, finding: PropertyMask) -> IndexBitSet {
        let matching_rules = self.escalations.iter().filter(|rule| rule.condition.matches_finding(finding));
        matching_rules.map(|rule| rule.team as usize).collect()
    }

    pub fn uses_property(&self, property: FindingProperty) -> bool {
        self.rules.iter().any(|rule| rule.condition.uses_property(property))
            || self.escalations.iter().any(|rule| rule.condition.uses_property(property))
    }

    /// Appends one line per rule to `text`, in the syntax that [`Self::parse`] accepts.
    pub fn write_rules(&self, today: NaiveDate, text: &mut String) {
        for rule in &self.rules {
            rule.write_line(today, text);
            text.push('\n');
        }
        for rule in &self.escalations {
            rule.write_line(text);
            text.push('\n');
        }
    }
}

/// Parses `number` as an integer in `1..=max`.
fn parse_bounded_integer<T>(number: &str, max: T) -> Result<T, RuleError>
where
    T: std::str::FromStr + PartialOrd + From<u8> + Into<u16> + Copy,
{
    let parsed = number.parse().ok().filter(|parsed| *parsed >= T::from(1) && *parsed <= max);
    parsed.ok_or_else(|| RuleError::InvalidNumber { value: number.to_owned(), max: max.into() })
}

/// Returns `date` plus `days`, saturating at the maximum date.
pub(crate) fn add_days(date: NaiveDate, days: u16) -> NaiveDate {
    date.checked_add_days(Days::new(days.into())).unwrap_or(NaiveDate::MAX)
}
