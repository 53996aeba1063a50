//! What an environment declares before it is constructed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use crate::{Environment, Error, OptionSpec};

/// An environment's entry in the registry. Command-line flags, variables and Python keywords derive from it.
#[derive(Clone, Copy)]
pub struct EnvironmentDefinition {
    /// Equal to [`Environment::name`].
    pub name: &'static str,
    pub options: &'static [OptionSpec],
    pub settings: &'static [SettingSpec],
    /// Must be fast when no setting is given, since every command constructs every environment.
    pub create: fn(&SettingValues) -> Result<Arc<dyn Environment>, Error>,
}

/// A process-wide setting that only the operator controls, such as a data file.
///
/// The setting `test_after` is the flag `--test-after`, the variable `APPSEC_GYM_TEST_AFTER` and the Python keyword
/// `test_after`. The environment records a digest of its value in [`Environment::provenance`] under the same
/// name, and reports pair only episodes with equal digests.
#[derive(Debug, Clone, Copy)]
pub struct SettingSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// The placeholder in `--help`, such as `FILE`.
    pub value_name: &'static str,
    pub is_list: bool,
}

/// The values of the settings that the operator set, by name.
#[derive(Debug, Clone, Default)]
pub struct SettingValues(BTreeMap<&'static str, Vec<OsString>>);

impl SettingValues {
    pub fn insert(&mut self, setting: &SettingSpec, values: Vec<OsString>) {
        self.0.insert(setting.name, values);
    }

    /// Returns the values of `setting`, which are empty if it is unset.
    pub fn get_all(&self, setting: &SettingSpec) -> &[OsString] {
        self.0.get(setting.name).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, setting: &SettingSpec) -> Option<&OsString> {
        self.get_all(setting).first()
    }
}
