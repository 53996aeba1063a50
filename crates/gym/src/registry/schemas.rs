//! The JSON Schemas of actions, observations, state and reset options.

use std::sync::Arc;

use appsec_gym_core::{
    Environment, EpisodeState, Error, MAX_DIFFICULTY, ResetOptions, ToolSpec, generate_inline_schema,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Gym, find_classic_api, list_declared_options};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Schemas {
    pub action: Value,
    pub observation: Value,
    pub state: Value,
    pub reset: Value,
}

impl Gym {
    /// Returns every tool of any task of `environment`. One name may appear with several signatures.
    pub fn list_all_tools(&self, environment: &dyn Environment) -> Result<Vec<&ToolSpec>, Error> {
        let mut tools = Vec::new();
        for (task, difficulty) in environment.tasks().iter().cartesian_product((0..=MAX_DIFFICULTY).rev()) {
            let options =
                ResetOptions { difficulty: Some(difficulty), ..ResetOptions::for_task(task.task_id) };
            for tool in self.list_tools(options)? {
                if !tools.contains(&tool) {
                    tools.push(tool);
                }
            }
        }
        Ok(tools)
    }

    /// Returns schemas that cover all of `environments`.
    pub fn generate_schemas(&self, environments: &[Arc<dyn Environment>]) -> Result<Schemas, Error> {
        let mut action_schemas = Vec::new();
        for environment in environments {
            action_schemas
                .extend(self.list_all_tools(environment.as_ref())?.into_iter().map(build_call_schema));
            action_schemas
                .extend(find_classic_api(environment.name()).map(|api| (api.generate_action_schema)()));
        }
        let observation_schemas = environments.iter().map(|environment| environment.observation_schema());
        let observation = observation_schemas.exactly_one().unwrap_or_else(
            |schemas| json!({ "title": "Observation", "type": "object", "anyOf": schemas.collect_vec() }),
        );
        // The title is not `Action`, which verifiers takes to mean an MCP environment.
        let action = json!({ "title": "ToolCall", "type": "object", "anyOf": action_schemas });
        let state = generate_inline_schema::<EpisodeState>();
        Ok(Schemas { action, observation, state, reset: self.generate_reset_schema() })
    }

    fn generate_reset_schema(&self) -> Value {
        let mut schema = generate_inline_schema::<ResetOptions>();
        let build_enum =
            |values: Vec<&str>| values.into_iter().map(Value::from).chain([Value::Null]).collect::<Value>();
        if let Some(Value::Object(task_id)) = schema.pointer_mut("/properties/task_id") {
            task_id
                .insert("enum".to_owned(), build_enum(self.tasks().map(|(_, task)| task.task_id).collect()));
        }
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(list_declared_options().map(|option| {
                let values = build_enum((option.list_values)());
                let property =
                    json!({ "description": option.description, "type": ["string", "null"], "enum": values });
                (option.name.to_owned(), property)
            }));
        }
        schema
    }
}

fn build_call_schema(tool: &ToolSpec) -> Value {
    json!({
        "type": "object",
        "description": tool.description,
        "properties": { "tool_name": { "const": tool.name }, "arguments": tool.input_schema },
        "required": ["tool_name"],
    })
}
