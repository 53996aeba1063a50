//! Compatibility with the clients of the classic tasks, which have their own action and grader formats.

use appsec_gym_core::{
    AnyScenario, CommonFields, EnvironmentError, Error, Grade, JsonObject, Observation, ScenarioView,
    StepContext, ToolError, ToolResult, ToolSpec,
};
use serde_json::Value;

/// Scores a `/grader` request, or returns `None` if the request does not name one of its tasks.
pub type RequestGrader = fn(&JsonObject) -> Option<Result<Value, Error>>;

/// Converts an action in a classic format to a tool call, or returns `None` if it is in another format.
pub type ActionConverter = fn(&JsonObject) -> Option<Value>;

/// The classic formats that one environment supports.
#[derive(Clone, Copy)]
pub struct ClassicApi {
    /// Returns the JSON Schema of the actions that the environment's [`ActionConverter`] accepts.
    pub generate_action_schema: fn() -> Value,
    pub grade_request: Option<RequestGrader>,
}

/// Wraps `scenario` so that actions without a `tool_name` pass through `convert_action`.
pub fn accept_classic_actions(
    scenario: impl AnyScenario + 'static,
    convert_action: ActionConverter,
) -> Box<dyn AnyScenario> {
    Box::new(ClassicActionAdapter { scenario, convert_action })
}

struct ClassicActionAdapter<S> {
    scenario: S,
    convert_action: ActionConverter,
}

impl<S: AnyScenario> AnyScenario for ClassicActionAdapter<S> {
    fn execute_action(
        &mut self,
        action: &Value,
        tools: &[ToolSpec],
        context: StepContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let tool_call = action
            .as_object()
            .filter(|members| members.get("tool_name").is_none_or(Value::is_null))
            .and_then(self.convert_action);
        self.scenario.execute_action(tool_call.as_ref().unwrap_or(action), tools, context)
    }

    fn render_observation(
        &self,
        common: CommonFields<'_>,
        context: StepContext<'_>,
    ) -> Result<Observation, EnvironmentError> {
        self.scenario.render_observation(common, context)
    }

    fn run_grader(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        self.scenario.run_grader(context)
    }

    fn take_step_reward(&mut self, context: StepContext<'_>) -> f64 {
        self.scenario.take_step_reward(context)
    }

    fn view(&self) -> &dyn ScenarioView {
        self.scenario.view()
    }
}
