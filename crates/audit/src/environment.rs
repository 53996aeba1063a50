use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use appsec_gym_classic::{ClassicApi, accept_classic_actions};
use appsec_gym_core::{
    Agent, AgentSpec, AnyScenario, Environment, EnvironmentDefinition, EpisodeOptions, Error, JsonObject,
    ScenarioConfig, ScriptedAgent, TaskKind, TaskSpec, ToolSpec, build_tool_call, derive_tool_specs,
    generate_inline_schema, generate_observation_schema,
};
use serde_json::Value;
use strum::VariantArray;

use crate::classic::{
    ClassicAuditScenario, ClassicAuditTask, ClassicAuditTool, ClassicRequest, build_solution,
};
use crate::classification::{ClassificationScenario, ClassificationTool};
use crate::generated::{AuditScenario, AuditTool};
use crate::observation::AuditFields;
use crate::{NAME, agents};

pub const DEFINITION: EnvironmentDefinition = EnvironmentDefinition {
    name: NAME,
    options: &[],
    settings: &[],
    create: |_| Ok(Arc::new(AuditEnvironment::default())),
};

pub const CLASSIC_API: ClassicApi =
    ClassicApi { generate_action_schema: generate_inline_schema::<ClassicRequest>, grade_request: None };

/// Converts a StateStrike action, which is the arguments of `send_request` without an envelope, to a tool call.
/// Returns `None` if `action` has no `endpoint`.
fn convert_classic_action(action: &JsonObject) -> Option<Value> {
    action.contains_key("endpoint").then(|| {
        let mut arguments = action.clone();
        arguments.shift_remove("metadata");
        build_tool_call("send_request", arguments.into())
    })
}

/// The API audit environment.
pub struct AuditEnvironment {
    tasks: Vec<TaskSpec>,
}

impl Default for AuditEnvironment {
    fn default() -> Self {
        let generated_task = TaskSpec {
            task_id: NAME,
            version: 1,
            description: "Map a generated API, confirm its flaws with evidence, and classify them.",
            kind: TaskKind::Generated { max_steps: [2, 44, 80, 128] },
            details: JsonObject::new(),
        };
        let classic_tasks = ClassicAuditTask::VARIANTS.iter().map(|&task| {
            let parameters = task.parameters();
            TaskSpec {
                task_id: task.into(),
                version: 1,
                description: task.goal(),
                kind: TaskKind::Classic {
                    max_steps: parameters.max_steps,
                    difficulty: parameters.difficulty,
                },
                details: JsonObject::from_iter([(
                    "success_threshold".to_owned(),
                    parameters.success_threshold.into(),
                )]),
            }
        });
        Self { tasks: std::iter::once(generated_task).chain(classic_tasks).collect() }
    }
}

impl Environment for AuditEnvironment {
    fn name(&self) -> &'static str {
        NAME
    }

    fn description(&self) -> &'static str {
        "Map a built-in practice API, confirm its flaws with evidence, and classify them."
    }

    fn tasks(&self) -> &[TaskSpec] {
        &self.tasks
    }

    fn tools(&self, options: &EpisodeOptions) -> &[ToolSpec] {
        static CLASSIC_TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(derive_tool_specs::<ClassicAuditTool>);
        static CLASSIFICATION_TOOLS: LazyLock<Vec<ToolSpec>> =
            LazyLock::new(derive_tool_specs::<ClassificationTool>);
        static AUDIT_TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(derive_tool_specs::<AuditTool>);
        match options.difficulty {
            _ if options.task_id != NAME => &CLASSIC_TOOLS,
            0 => &CLASSIFICATION_TOOLS,
            _ => &AUDIT_TOOLS,
        }
    }

    fn observation_schema(&self) -> Value {
        generate_observation_schema::<AuditFields<'static, JsonObject>>()
    }

    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error> {
        Ok(match ClassicAuditTask::from_task_id(&config.options.task_id) {
            Some(task) => accept_classic_actions(ClassicAuditScenario::new(task), convert_classic_action),
            None if config.options.difficulty == 0 => Box::new(ClassificationScenario::new(config)?),
            None => accept_classic_actions(AuditScenario::new(config), convert_classic_action),
        })
    }

    fn agents(&self, task_id: &str) -> &[AgentSpec] {
        if task_id == NAME { &agents::GENERATED_AGENTS } else { &agents::CLASSIC_AGENTS }
    }

    fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        match ClassicAuditTask::from_task_id(&config.options.task_id) {
            Some(task) if name == "solver" => Ok(Box::new(ScriptedAgent::new(build_solution(task)))),
            Some(_) => {
                Err(Error::unknown_value("agent", name, agents::CLASSIC_AGENTS.map(|agent| agent.name)))
            }
            None => agents::create_agent(name, config),
        }
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("sqlite".to_owned(), rusqlite::version().to_owned())])
    }
}
