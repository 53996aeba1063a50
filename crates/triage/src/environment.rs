//! The triage environment: its tasks, tools and scenario construction.

use std::collections::BTreeMap;
use std::sync::Arc;

use appsec_gym_classic::accept_classic_actions;
use appsec_gym_core::{
    Agent, AgentSpec, AnyScenario, Environment, EnvironmentDefinition, EpisodeOptions, Error, JsonObject,
    ScenarioConfig, SettingValues, TaskKind, TaskSpec, ToolSpec, generate_observation_schema,
};
use serde_json::Value;

use crate::agents::{AGENTS, create_agent};
use crate::classic::{CLASSIC_TASKS, ClassicTask};
use crate::fields::TriageFields;
use crate::flat_action::convert_flat_action;
use crate::generate::{MAX_STEPS, generate_case};
use crate::scenario::TriageScenario;
use crate::settings::{SETTINGS, parse_sources};
use crate::tools::{MINIMAL_TOOLS, TOOLS};
use crate::user_data::{LoadedSources, SourcesError, TriageSources};

const ENVIRONMENT_NAME: &str = "triage";
const TASK_VERSION: u32 = 1;

const MAX_LOGGED_WARNINGS: usize = 10;

pub const DEFINITION: EnvironmentDefinition = EnvironmentDefinition {
    name: ENVIRONMENT_NAME,
    options: &[],
    settings: &SETTINGS,
    create: create_environment,
};

/// Loads the operator's files, and logs the records that were skipped.
fn create_environment(values: &SettingValues) -> Result<Arc<dyn Environment>, Error> {
    let environment = TriageEnvironment::new(&parse_sources(values)?)?;
    for warning in environment.warnings().iter().take(MAX_LOGGED_WARNINGS) {
        tracing::warn!("{warning}");
    }
    if let Some(remaining_count @ 1..) = environment.warnings().len().checked_sub(MAX_LOGGED_WARNINGS) {
        tracing::warn!("and {remaining_count} more");
    }
    Ok(Arc::new(environment))
}

/// The triage tasks, with the data that their scenarios are generated from.
pub struct TriageEnvironment {
    tasks: Vec<TaskSpec>,
    data: LoadedSources,
}

impl TriageEnvironment {
    /// Loads the files that `sources` names. With no files, the result equals `Self::default()`.
    pub fn new(sources: &TriageSources) -> Result<Self, SourcesError> {
        Ok(Self { data: sources.load()?, ..Self::default() })
    }

    /// Returns one message per record or row that was skipped while loading the files.
    pub fn warnings(&self) -> &[String] {
        &self.data.warnings
    }
}

impl Default for TriageEnvironment {
    fn default() -> Self {
        let generated_task = TaskSpec {
            task_id: ENVIRONMENT_NAME,
            version: TASK_VERSION,
            description: "Triage real and invented advisories against a generated inventory and runbook.",
            kind: TaskKind::Generated { max_steps: MAX_STEPS },
            details: JsonObject::new(),
        };
        let classic_tasks = CLASSIC_TASKS.iter().map(|task| {
            let counts = [
                ("par_steps", task.par_steps as usize),
                ("num_reports", task.reports.len()),
                ("num_assets", task.asset_count()),
            ];
            TaskSpec {
                task_id: task.id,
                version: TASK_VERSION,
                description: task.description,
                kind: TaskKind::Classic { max_steps: task.max_steps, difficulty: task.difficulty },
                details: counts.into_iter().map(|(name, count)| (name.to_owned(), count.into())).collect(),
            }
        });
        Self {
            tasks: std::iter::once(generated_task).chain(classic_tasks).collect(),
            data: LoadedSources::default(),
        }
    }
}

impl Environment for TriageEnvironment {
    fn name(&self) -> &'static str {
        ENVIRONMENT_NAME
    }

    fn description(&self) -> &'static str {
        "Decide which CVEs affect an inventory, what to fix first, and whom to tell."
    }

    fn tasks(&self) -> &[TaskSpec] {
        &self.tasks
    }

    fn tools(&self, options: &EpisodeOptions) -> &[ToolSpec] {
        if options.difficulty == 0 && options.task_id == ENVIRONMENT_NAME { &MINIMAL_TOOLS } else { &TOOLS }
    }

    fn observation_schema(&self) -> Value {
        generate_observation_schema::<TriageFields<'static>>()
    }

    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error> {
        let max_steps = config.options.max_steps;
        let scenario = match ClassicTask::from_id(&config.options.task_id) {
            Some(task) => TriageScenario::from_classic_task(task, max_steps)?,
            None => TriageScenario::from_generated_case(
                generate_case(config, &self.data.source, self.data.runbook.as_ref())?,
                max_steps,
            ),
        };
        Ok(accept_classic_actions(scenario, convert_flat_action))
    }

    fn agents(&self, _task_id: &str) -> &[AgentSpec] {
        AGENTS
    }

    fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        create_agent(name, config)
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        self.data.provenance.clone()
    }
}
