use std::ffi::OsString;
use std::path::PathBuf;

use appsec_gym_core::{Error, JsonObject, RequestError, SettingSpec, SettingValues};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use serde::Deserialize;
use serde_json::Value;

use super::environments::list_declared_settings;

const EVAL_KEY_SETTING: &str = "eval_key";
const EVAL_KEY_VARIABLE: &str = "APPSEC_GYM_EVAL_KEY";
const SCENARIOS_SETTING: &str = "scenarios";

/// What generated scenarios derive from. An evaluation key takes precedence on the `test` split.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ScenarioSource {
    /// The seed alone, so anyone can generate them and their solutions
    #[default]
    Public,
    /// The seed and a secret that is stored for this user
    Secret,
}

/// The operator's process-wide settings. They never come from a request.
#[derive(Clone, Default)]
pub struct Settings {
    /// Read from `APPSEC_GYM_EVAL_KEY` if unset. It has no flag, which would show it in process listings.
    pub eval_key: Option<String>,
    /// It has no variable, and only some commands have its flag, so that a server never generates secret scenarios.
    pub scenarios: ScenarioSource,
    pub values: SettingValues,
}

impl Settings {
    /// Reads the `APPSEC_GYM_*` variables, then applies `overrides`. A null override unsets a setting.
    pub fn from_variables(overrides: &JsonObject) -> Result<Self, Error> {
        let matches = Self::augment_args(Command::new("appsec-gym")).try_get_matches_from(["appsec-gym"]);
        let mut settings =
            matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(Error::rejected)?;
        for (name, value) in overrides {
            settings.apply_override(name, value)?;
        }
        Ok(settings)
    }

    /// Returns the name of every setting.
    pub fn list_names() -> impl Iterator<Item = &'static str> {
        [EVAL_KEY_SETTING, SCENARIOS_SETTING]
            .into_iter()
            .chain(list_declared_settings().map(|setting| setting.name))
    }

    fn apply_override(&mut self, name: &str, value: &Value) -> Result<(), RequestError> {
        if name == EVAL_KEY_SETTING {
            // The error omits the value, which is a secret.
            self.eval_key = serde_json::from_value(value.clone())
                .map_err(|_| RequestError::invalid_value(name, "a string", &"another type".into()))?;
            return Ok(());
        }
        if name == SCENARIOS_SETTING {
            self.scenarios = Option::deserialize(value)
                .map_err(|_| RequestError::invalid_value(name, "`public` or `secret`", value))?
                .unwrap_or_default();
            return Ok(());
        }
        let setting = list_declared_settings()
            .find(|setting| setting.name == name)
            .ok_or_else(|| RequestError::unknown_value("setting", name, Self::list_names()))?;
        let items = match value {
            Value::Null => &[],
            Value::Array(items) if setting.is_list => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let expected = if setting.is_list { "a path or a list of paths" } else { "a string or a path" };
        let values: Option<_> = items.iter().map(|item| item.as_str().map(OsString::from)).collect();
        self.values
            .insert(setting, values.ok_or_else(|| RequestError::invalid_value(name, expected, value))?);
        Ok(())
    }

    pub(super) fn read_eval_secret(&self) -> Option<String> {
        self.eval_key
            .clone()
            .or_else(|| std::env::var(EVAL_KEY_VARIABLE).ok())
            .filter(|secret| !secret.is_empty())
    }
}

fn build_flag(setting: &SettingSpec) -> Arg {
    let flag = Arg::new(setting.name)
        .long(setting.name.replace('_', "-"))
        .env(format!("APPSEC_GYM_{}", setting.name.to_ascii_uppercase()))
        .value_name(setting.value_name)
        .value_parser(clap::value_parser!(PathBuf))
        .help(setting.description);
    if setting.is_list { flag.action(ArgAction::Append).num_args(1..) } else { flag }
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(list_declared_settings().map(build_flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Self::default();
        settings.update_from_arg_matches(matches)?;
        Ok(settings)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in list_declared_settings() {
            if let Some(values) = matches.get_raw(setting.name) {
                self.values.insert(setting, values.map(OsString::from).collect());
            }
        }
        Ok(())
    }
}
