//! Runbooks: an organization's rules for priority, deferral and escalation.

mod condition;
mod error;
mod rules;

pub(crate) use condition::RuleCondition;
pub use error::{RuleError, RunbookError};
pub(crate) use rules::{EscalationRule, RemediationAction, RemediationRule, Runbook, add_days};
