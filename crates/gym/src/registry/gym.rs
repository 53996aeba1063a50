use std::sync::Arc;

use appsec_gym_core::trajectory::TrajectoryHeader;
use appsec_gym_core::{
    Environment, EnvironmentOptions, Episode, EpisodeOptions, Error, EvalKey, RequestError, ResetOptions,
    ScenarioConfig, Step, TaskSpec, ToolSpec, generate_random_id,
};
use itertools::Itertools;
use serde_json::Value;

use super::environments::{REGISTRATIONS, list_declared_options, list_environment_options};
use super::{ScenarioSource, SecretStore, Settings};

/// The constructed environments, and the entry point for starting an episode. Cloning is cheap.
#[derive(Clone)]
pub struct Gym {
    environments: Arc<[Arc<dyn Environment>]>,
    key: Option<EvalKey>,
    /// Derived from the user's stored secret. It applies to every generated scenario that `key` does not.
    stored_key: Option<EvalKey>,
}

impl Gym {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let environments =
            REGISTRATIONS.iter().map(|registration| (registration.definition.create)(&settings.values));
        let gym =
            Self::with_environments(environments.try_collect()?, settings.read_eval_secret().as_deref());
        let stored_key = match settings.scenarios {
            ScenarioSource::Public => None,
            ScenarioSource::Secret => Some(SecretStore::locate()?.read_or_create_key()?),
        };
        Ok(Self { stored_key, ..gym })
    }

    pub fn with_environments(environments: Vec<Arc<dyn Environment>>, eval_secret: Option<&str>) -> Self {
        Self { environments: environments.into(), key: eval_secret.map(EvalKey::new), stored_key: None }
    }

    /// Returns a gym that generates the scenario of `stored`: with the user's stored secret if the episode was
    /// played with it, and otherwise without. Its episodes are private, as on a private `test` split.
    pub fn select_scenario_source(&self, stored: &TrajectoryHeader) -> Result<Self, Error> {
        let public_gym = Self { stored_key: None, ..self.clone() };
        let is_match = |key: &EvalKey| Some(key.fingerprint()) == stored.key_fingerprint;
        if stored.key_fingerprint.is_none() || self.key.as_ref().is_some_and(is_match) {
            return Ok(public_gym);
        }
        // A user without a data directory has no secret.
        let stored_key = SecretStore::locate().map_or(Ok(None), |store| store.read_key())?;
        Ok(match stored_key.filter(is_match) {
            Some(stored_key) => Self { key: None, stored_key: Some(stored_key), ..public_gym },
            None => public_gym,
        })
    }

    pub(crate) fn uses_stored_secret(&self) -> bool {
        self.stored_key.is_some()
    }

    pub fn environments(&self) -> &[Arc<dyn Environment>] {
        &self.environments
    }

    pub fn find_environment(&self, name: &str) -> Result<&Arc<dyn Environment>, Error> {
        self.environments.iter().find(|environment| environment.name().eq_ignore_ascii_case(name)).ok_or_else(
            || Error::unknown_value("environment", name, self.environments.iter().map(|other| other.name())),
        )
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&Arc<dyn Environment>, &TaskSpec)> {
        self.environments
            .iter()
            .flat_map(|environment| environment.tasks().iter().map(move |task| (environment, task)))
    }

    /// Returns the task `task_id`, or the first environment's generated task if `task_id` is `None`.
    pub fn find_task(&self, task_id: Option<&str>) -> Result<(&Arc<dyn Environment>, &TaskSpec), Error> {
        self.tasks()
            .find(|(_, task)| task_id.map_or(task.is_generated(), |id| id == task.task_id))
            .ok_or_else(|| {
                Error::unknown_value(
                    "task",
                    task_id.unwrap_or_default(),
                    self.tasks().map(|(_, task)| task.task_id),
                )
            })
    }

    /// Returns `true` if the `test` split derives from the operator's secret.
    pub fn has_eval_key(&self) -> bool {
        self.key.is_some()
    }

    /// Validates `options` and applies their defaults, including a random seed.
    pub fn resolve_options(
        &self,
        mut options: ResetOptions,
    ) -> Result<(&Arc<dyn Environment>, ScenarioConfig), Error> {
        let (environment, task) = self.find_task(options.task_id.as_deref())?;
        validate_environment_options(environment.name(), task, &options.environment_options)?;
        // The wire and stored formats list every option, with null for an unset one.
        for option in list_declared_options() {
            if options.environment_options.get(option.name).is_none() {
                options.environment_options.insert(option.name, None);
            }
        }
        let config = ScenarioConfig::new(EpisodeOptions::resolve(options, task)?, self.key);
        Ok((environment, config.with_fallback_key(self.stored_key.filter(|_| task.is_generated()))))
    }

    /// Returns the header that the options of `stored` produce in this process.
    pub fn build_current_header(&self, stored: &TrajectoryHeader) -> Result<TrajectoryHeader, Error> {
        let (environment, config) = self.resolve_options(stored.options.clone().into())?;
        Ok(TrajectoryHeader::new(environment.as_ref(), &config, &stored.agent))
    }

    /// Returns the tools of an episode with these `options`.
    pub fn list_tools(&self, options: ResetOptions) -> Result<&[ToolSpec], Error> {
        let (environment, config) = self.resolve_options(options)?;
        Ok(environment.tools(&config.options))
    }

    pub fn reset(&self, options: ResetOptions) -> Result<(Episode, Step), Error> {
        self.start_episode(options, false)
    }

    /// Like [`reset`](Self::reset), but the episode records its steps for a trajectory.
    pub fn reset_recorded(&self, options: ResetOptions) -> Result<(Episode, Step), Error> {
        self.start_episode(options, true)
    }

    fn start_episode(&self, mut options: ResetOptions, is_recorded: bool) -> Result<(Episode, Step), Error> {
        let episode_id =
            options.episode_id.take().unwrap_or_else(|| format!("{:014x}", generate_random_id()));
        let (environment, config) = self.resolve_options(options)?;
        Episode::start(Arc::clone(environment), config, episode_id, is_recorded)
    }

    /// Executes `actions` and returns the ended, recorded episode. Actions after its end are ignored.
    pub fn run_actions(&self, options: ResetOptions, actions: &[Value]) -> Result<Episode, Error> {
        let (mut episode, _) = self.reset_recorded(options)?;
        for action in actions {
            if episode.step_with_retries(action)?.done {
                return Ok(episode);
            }
        }
        episode.finish_with_retries()?;
        Ok(episode)
    }
}

fn validate_environment_options(
    environment_name: &str,
    task: &TaskSpec,
    options: &EnvironmentOptions,
) -> Result<(), RequestError> {
    for (name, value) in options.iter() {
        let option =
            list_environment_options(environment_name).iter().find(|option| option.name == name).ok_or_else(
                || RequestError::UnsupportedOption { task_id: task.task_id, name: name.to_owned() },
            )?;
        let valid_values = (option.list_values)();
        if !valid_values.contains(&value) {
            return Err(RequestError::unknown_value(option.name, value, valid_values));
        }
    }
    Ok(())
}
