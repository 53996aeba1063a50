//! The errors of parsing a runbook.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RunbookError {
    #[error("line {line_number}: {cause}")]
    InvalidRule { line_number: usize, cause: RuleError },
    #[error("the runbook has no fallback rule; end it with one such as `priority 4: otherwise`")]
    MissingFallback,
}

/// The reason that one line of a runbook is invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error(
        "invalid rule prefix; a line starts with `priority 1:`, `defer 30 days:` or `escalate to security:`"
    )]
    InvalidPrefix,
    #[error("expected a condition such as `severity is high` after `:` and after each `and`")]
    MissingCondition,
    #[error("unknown {kind} `{value:.40}`; valid: {}", valid_values.join(", "))]
    UnknownValue { kind: &'static str, value: String, valid_values: Vec<&'static str> },
    #[error("no {property} can match; write `{property} is {}`", valid_values.join(" or "))]
    Unsatisfiable { property: &'static str, valid_values: &'static [&'static str] },
    #[error("`{value:.40}` is not an integer from 1 to {max}")]
    InvalidNumber { value: String, max: u16 },
    #[error("an earlier line already takes every finding that this rule matches, so the rule is unreachable")]
    Unreachable,
    #[error("a runbook can have at most {max_count} rules")]
    TooManyRules { max_count: usize },
}

impl RuleError {
    pub(super) fn unknown_value(kind: &'static str, value: &str, valid_values: &[&'static str]) -> Self {
        Self::UnknownValue { kind, value: value.to_owned(), valid_values: valid_values.to_vec() }
    }
}
