//! The list of environments, and the options and settings that they declare.

use appsec_gym_classic::ClassicApi;
use appsec_gym_core::{
    EnvironmentDefinition, JsonObject, OptionSpec, RequestError, ResetOptions, SettingSpec,
};
use serde_json::Value;

pub(super) struct Registration {
    pub definition: EnvironmentDefinition,
    classic_api: Option<ClassicApi>,
}

/// One line per environment. The first is the default.
pub(super) static REGISTRATIONS: &[Registration] = &[
    Registration {
        definition: appsec_gym_triage::DEFINITION,
        classic_api: Some(appsec_gym_triage::CLASSIC_API),
    },
    Registration {
        definition: appsec_gym_audit::DEFINITION,
        classic_api: Some(appsec_gym_audit::CLASSIC_API),
    },
    Registration { definition: appsec_gym_repair::DEFINITION, classic_api: None },
];

fn find_registration(environment_name: &str) -> Option<&'static Registration> {
    REGISTRATIONS.iter().find(|registration| registration.definition.name == environment_name)
}

pub fn find_classic_api(environment_name: &str) -> Option<ClassicApi> {
    find_registration(environment_name)?.classic_api
}

/// Returns the reset options that the environment `environment_name` declares.
pub fn list_environment_options(environment_name: &str) -> &'static [OptionSpec] {
    find_registration(environment_name).map_or(&[], |registration| registration.definition.options)
}

/// Returns the reset options that any environment declares.
pub fn list_declared_options() -> impl Iterator<Item = &'static OptionSpec> + Clone {
    REGISTRATIONS.iter().flat_map(|registration| registration.definition.options)
}

/// Returns the settings that any environment declares.
pub fn list_declared_settings() -> impl Iterator<Item = &'static SettingSpec> + Clone {
    REGISTRATIONS.iter().flat_map(|registration| registration.definition.settings)
}

/// Parses reset options from a JSON object or null.
pub fn parse_reset_options(options: &Value) -> Result<ResetOptions, RequestError> {
    ResetOptions::from_json(options, list_declared_options())
}

pub fn parse_reset_object(options: &JsonObject) -> Result<ResetOptions, RequestError> {
    ResetOptions::from_object(options, list_declared_options())
}
