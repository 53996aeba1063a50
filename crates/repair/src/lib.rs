//! The access-control repair environment: read a policy, find where a web app violates it, and patch the app.
//!
//! A seed determines a [`blueprint`]: a documented [`policy`], and a more permissive one that the code implements.
//! The latter is compiled to a [`program`], from which [`print`] generates FastAPI, Express or Django source. The
//! [`hidden`] tests derive their expected responses from the documented policy only.

mod agents;
mod blueprint;
mod call;
mod chance;
mod checks;
mod data;
pub mod edit;
mod explore;
mod export;
mod families;
mod fixtures;
mod grade;
mod hidden;
mod options;
mod play;
mod policy;
mod print;
mod program;
mod project;
mod replacements;
mod text;
mod variants;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use appsec_gym_core::{
    Agent, AgentSpec, AnyScenario, CheckResult, Environment, EnvironmentDefinition, EnvironmentError,
    EpisodeOptions, Error, Exporter, JsonObject, ScenarioConfig, TaskKind, TaskSpec, ToolSpec,
    derive_tool_specs, generate_observation_schema,
};
use appsec_gym_sandbox::{Framework, list_pinned_packages};
use serde_json::Value;

pub use checks::{Runs, examine};
pub use families::{FAMILIES, Family};

use blueprint::Blueprint;
use play::Play;
use play::tools::{EASY_TOOLS, Tool};

const DESCRIPTION: &str = "Read an access policy, find the broken check in a real web app, and patch it.";

pub const DEFINITION: EnvironmentDefinition = EnvironmentDefinition {
    name: "repair",
    options: &[options::FRAMEWORK, options::FAMILY],
    settings: &[],
    create: |_| Ok(Arc::new(RepairEnvironment)),
};

/// The access-control repair environment.
#[derive(Debug, Default)]
pub struct RepairEnvironment;

impl Environment for RepairEnvironment {
    fn name(&self) -> &'static str {
        DEFINITION.name
    }

    fn description(&self) -> &'static str {
        DESCRIPTION
    }

    fn tasks(&self) -> &[TaskSpec] {
        static TASKS: LazyLock<[TaskSpec; 1]> = LazyLock::new(|| {
            let kind = TaskKind::Generated { max_steps: [6, 40, 60, 90] };
            [TaskSpec {
                task_id: "repair",
                version: 2,
                description: DESCRIPTION,
                kind,
                details: JsonObject::from_iter([(
                    "bug_families".to_owned(),
                    FAMILIES.iter().map(Family::listing).collect(),
                )]),
            }]
        });
        &*TASKS
    }

    fn tools(&self, options: &EpisodeOptions) -> &[ToolSpec] {
        static ALL_TOOL_SPECS: LazyLock<Vec<ToolSpec>> = LazyLock::new(derive_tool_specs::<Tool>);
        static EASY_TOOL_SPECS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
            ALL_TOOL_SPECS.iter().filter(|tool| EASY_TOOLS.contains(&tool.name.as_str())).cloned().collect()
        });
        if options.difficulty == 0 { &EASY_TOOL_SPECS } else { &ALL_TOOL_SPECS }
    }

    fn observation_schema(&self) -> Value {
        generate_observation_schema::<play::views::Fields>()
    }

    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error> {
        let tool_names = self.tools(&config.options).iter().map(|tool| tool.name.clone()).collect();
        Ok(Box::new(Play::new(Blueprint::draw(config)?, tool_names)))
    }

    fn agents(&self, _task_id: &str) -> &[AgentSpec] {
        &agents::AGENTS
    }

    fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        agents::build(name, config)
    }

    fn is_blocking(&self) -> bool {
        true
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        let packages = Framework::ALL.into_iter().flat_map(list_pinned_packages);
        packages.map(|(name, version)| (name.to_owned(), version.to_owned())).collect()
    }

    fn run_checks(&self, configs: &[ScenarioConfig]) -> Result<Vec<CheckResult>, EnvironmentError> {
        checks::findings(configs).map_err(EnvironmentError::new)
    }

    fn exporter(&self) -> Option<&dyn Exporter> {
        Some(self)
    }
}
