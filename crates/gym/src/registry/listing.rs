use appsec_gym_core::{AgentSpec, Error, TaskSpec};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Gym, list_declared_options, list_environment_options};

/// A task as every interface lists it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TaskListing {
    #[serde(flatten)]
    pub task: TaskSpec,
    pub environment: &'static str,
    pub agents: Vec<AgentSpec>,
    /// The valid values of each environment-specific option, keyed by its plural name. They are empty for an
    /// option that this task lacks.
    #[serde(flatten)]
    pub option_values: IndexMap<&'static str, Vec<&'static str>>,
}

impl Gym {
    pub fn describe_task(&self, task_id: &str) -> Result<TaskListing, Error> {
        let (environment, task) = self.find_task(Some(task_id))?;
        let mut option_values: IndexMap<_, _> =
            list_declared_options().map(|option| (option.plural_name, Vec::new())).collect();
        for option in list_environment_options(environment.name()) {
            option_values.insert(option.plural_name, (option.list_values)());
        }
        let agents = self.list_agents(task_id)?;
        Ok(TaskListing { task: task.clone(), environment: environment.name(), agents, option_values })
    }
}
