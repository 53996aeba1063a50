use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::{
    Agent, AgentSpec, AnyScenario, EnvironmentError, EpisodeOptions, Error, ScenarioConfig, TaskSpec,
    ToolSpec,
};

/// One row of the `check` command's table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckResult {
    pub rule: String,
    pub measured: String,
    /// Empty for a row that is informational.
    pub required: String,
    pub passed: bool,
}

/// A set of tasks that share tools and a grader.
pub trait Environment: Send + Sync {
    fn name(&self) -> &'static str;

    fn description(&self) -> &'static str;

    fn tasks(&self) -> &[TaskSpec];

    /// Returns the available tools. They may depend only on the task and the difficulty in `options`.
    fn tools(&self, options: &EpisodeOptions) -> &[ToolSpec];

    /// See [`generate_observation_schema`](crate::generate_observation_schema).
    fn observation_schema(&self) -> Value;

    /// Generates a scenario. It must be fast and must not block.
    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error>;

    /// Returns the built-in agents of `task_id`. The registry adds `no-op` and `replay-other`.
    fn agents(&self, task_id: &str) -> &[AgentSpec];

    /// Constructs one of [`agents`](Self::agents) for one episode.
    fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error>;

    /// Returns `true` if steps wait on other processes, so that async callers must run them on a worker thread.
    fn is_blocking(&self) -> bool {
        false
    }

    /// Returns what results depend on besides the task version: runtime versions and digests of settings.
    fn provenance(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Runs environment-specific checks on `configs`, which share a task, split and difficulty.
    fn run_checks(&self, _configs: &[ScenarioConfig]) -> Result<Vec<CheckResult>, EnvironmentError> {
        Ok(Vec::new())
    }

    fn exporter(&self) -> Option<&dyn Exporter> {
        None
    }
}

/// Converts between a scenario and a project directory that an editor or a coding agent can change.
pub trait Exporter {
    /// Writes `directory/app`, and `directory/solution` if `with_solution` is set.
    fn export(&self, config: &ScenarioConfig, directory: &Path, with_solution: bool) -> Result<(), Error>;

    /// Returns the actions that apply the changes found in `app_directory`, followed by the submit action.
    fn import(&self, config: &ScenarioConfig, app_directory: &Path) -> Result<Vec<Value>, Error>;
}
