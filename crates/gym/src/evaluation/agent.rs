use std::path::Path;

use appsec_gym_core::Error;
use appsec_gym_core::trajectory::TrajectoryHeader;
use itertools::Itertools;
use serde_json::json;

use super::CommandAgent;
use super::command_agent::CommandRunner;
use super::model_agent::ModelAgent;
use crate::Gym;
use crate::model_client::ModelSettings;
use crate::run_store::RunManifest;

/// Selects the agent to evaluate.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a run has one value")]
pub enum AgentConfig {
    BuiltIn(String),
    Model(ModelSettings),
    Command(CommandAgent),
}

/// A validated [`AgentConfig`].
pub(super) enum PreparedAgent<'a> {
    BuiltIn(&'a str),
    Model(Box<ModelAgent>),
    Command(Box<CommandRunner<'a>>),
}

impl<'a> PreparedAgent<'a> {
    /// Verifies that the agent can run the task of every entry in `headers`.
    pub fn new(
        gym: &Gym,
        headers: &[TrajectoryHeader],
        config: &'a AgentConfig,
        output_directory: Option<&'a Path>,
    ) -> Result<Self, Error> {
        let mut task_ids = headers.iter().map(|header| header.options.task_id.as_str()).unique();
        match config {
            AgentConfig::BuiltIn(name) => {
                let specs: Vec<_> = task_ids.map(|task_id| gym.find_agent(task_id, name)).try_collect()?;
                Ok(Self::BuiltIn(specs.first().map_or(name.as_str(), |spec| spec.name)))
            }
            AgentConfig::Model(settings) => Ok(Self::Model(Box::new(ModelAgent::new(settings)?))),
            AgentConfig::Command(command) => {
                task_ids.try_for_each(|task_id| gym.find_exporter(task_id).map(drop))?;
                Ok(Self::Command(Box::new(CommandRunner::new(command, headers, output_directory)?)))
            }
        }
    }

    /// With `agent_name`, the default name moves to the conditions, so that it still identifies the agent.
    pub fn build_manifest(&self, agent_name: Option<&str>) -> RunManifest {
        let mut manifest = match self {
            Self::BuiltIn(name) => RunManifest::new(name, json!({})),
            Self::Model(agent) => agent.build_manifest(),
            Self::Command(agent) => agent.build_manifest(),
        };
        if let (Some(agent_name), Some(conditions)) = (agent_name, manifest.conditions.as_object_mut()) {
            let default_name = std::mem::replace(&mut manifest.agent, agent_name.to_owned());
            conditions.insert("agent".to_owned(), default_name.into());
        }
        manifest
    }
}
