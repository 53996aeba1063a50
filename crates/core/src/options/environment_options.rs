//! The reset options that individual environments declare.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reset option of one environment, whose value is one of a fixed list of strings.
#[derive(Debug, Clone, Copy)]
pub struct OptionSpec {
    /// The option's name, and its command-line flag.
    pub name: &'static str,
    /// The key under which task listings give the valid values.
    pub plural_name: &'static str,
    pub description: &'static str,
    /// Setting the option reduces the variety of scenarios, so `check` does not enforce its diversity rules.
    pub narrows_scenarios: bool,
    pub list_values: fn() -> Vec<&'static str>,
}

/// The values of environment-specific options, by name.
///
/// An unset option is serialized as null. Comparison ignores it, so stored episodes still match after a new option
/// is declared.
#[derive(Debug, Clone, Default, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct EnvironmentOptions(BTreeMap<Cow<'static, str>, Option<String>>);

impl EnvironmentOptions {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    pub fn insert(&mut self, name: impl Into<Cow<'static, str>>, value: Option<String>) {
        self.0.insert(name.into(), value);
    }

    /// Iterates over the names and values of the options that are set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_ref(), value.as_deref()?)))
    }

    /// Fills the unset options from `defaults`.
    pub(crate) fn with_defaults(mut self, defaults: &Self) -> Self {
        for (name, value) in defaults.0.iter().filter(|(_, value)| value.is_some()) {
            if self.get(name).is_none() {
                self.0.insert(name.clone(), value.clone());
            }
        }
        self
    }
}

impl<'a> FromIterator<(&'static str, &'a str)> for EnvironmentOptions {
    fn from_iter<I: IntoIterator<Item = (&'static str, &'a str)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, value)| (name.into(), Some(value.to_owned()))).collect())
    }
}

impl PartialEq for EnvironmentOptions {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Hash for EnvironmentOptions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|entry| entry.hash(state));
    }
}
