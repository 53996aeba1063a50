//! The conditions of runbook rules.

use super::error::RuleError;
use crate::properties::{FindingProperty, PROPERTIES, PropertyMask};

const OTHERWISE: &str = "otherwise";

/// A predicate that matches a finding with none of the `excluded` property values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RuleCondition {
    excluded: PropertyMask,
}

impl RuleCondition {
    pub const ALWAYS: Self = Self { excluded: 0 };

    /// Returns the condition that the value of `property` is in `values[first..=last]`.
    pub const fn from_range(property: FindingProperty, first: usize, last: usize) -> Self {
        Self { excluded: property.full_mask() & !property.range_mask(first, last) }
    }

    pub const fn and(self, other: Self) -> Self {
        Self { excluded: self.excluded | other.excluded }
    }

    pub fn matches_finding(self, finding: PropertyMask) -> bool {
        finding & self.excluded == 0
    }

    /// Returns whether `other` matches every finding that `self` matches.
    pub fn implies(self, other: Self) -> bool {
        other.excluded & !self.excluded == 0
    }

    pub(super) fn uses_property(self, property: FindingProperty) -> bool {
        self.excluded & property.full_mask() != 0
    }

    pub(super) fn parse(text: &str) -> Result<Self, RuleError> {
        let words: Vec<&str> = text
            .split(|c: char| c.is_whitespace() || "=/,".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        if words == [OTHERWISE] || words == ["always"] {
            return Ok(Self::ALWAYS);
        }
        let mut condition = Self::ALWAYS;
        for clause in words.split(|word| *word == "and") {
            let (name, values) = clause.split_first().ok_or(RuleError::MissingCondition)?;
            let property =
                PROPERTIES.into_iter().find(|property| property.name == *name).ok_or_else(|| {
                    RuleError::unknown_value("property", name, &PROPERTIES.map(|property| property.name))
                })?;
            let mut allowed = 0;
            for value in values.iter().filter(|word| !matches!(**word, "is" | "or")) {
                allowed |= property
                    .parse_value(value)
                    .ok_or_else(|| RuleError::unknown_value(property.name, value, property.values))?;
            }
            condition.excluded |= property.full_mask() & !allowed;
            if condition.excluded & property.full_mask() == property.full_mask() {
                return Err(RuleError::Unsatisfiable {
                    property: property.name,
                    valid_values: property.values,
                });
            }
        }
        Ok(condition)
    }

    pub(super) fn write_clauses(self, text: &mut String) {
        if self == Self::ALWAYS {
            text.push_str(OTHERWISE);
        }
        for (index, property) in
            PROPERTIES.into_iter().filter(|&property| self.uses_property(property)).enumerate()
        {
            text.extend([if index == 0 { "" } else { " and " }, property.name]);
            let allowed = property
                .values
                .iter()
                .enumerate()
                .filter(|(value_index, _)| self.matches_finding(property.value_mask(*value_index)));
            for (position, (_, value)) in allowed.enumerate() {
                text.extend([if position == 0 { " is " } else { " or " }, value]);
            }
        }
    }
}
