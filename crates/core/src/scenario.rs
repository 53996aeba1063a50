use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::action::parse_action;
use crate::{CommonFields, EnvironmentError, Explanation, Grade, JsonObject, Observation, ToolSpec};

/// The label that twin scenarios share. Reports give the fraction of pairs with both twins solved.
pub const PAIR_LABEL: &str = "pair";

/// The episode's state at the current step.
#[derive(Debug, Clone, Copy)]
pub struct StepContext<'a> {
    /// The number of steps, including this one; 0 at reset.
    pub step: u32,
    pub max_steps: u32,
    /// The reason that this step's action was invalid, if it was.
    pub action_error: Option<&'a str>,
    /// Set once the episode has ended.
    pub end_reason: Option<&'static str>,
}

/// The result of a valid tool call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolResult {
    pub text: String,
    pub end_reason: Option<&'static str>,
}

impl ToolResult {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), end_reason: None }
    }

    /// Returns a result that ends the episode.
    pub fn terminal(end_reason: &'static str, text: impl Into<String>) -> Self {
        Self { text: text.into(), end_reason: Some(end_reason) }
    }
}

/// The reason that a tool call has no result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ToolError {
    /// The agent's error. The step is counted, and its observation contains this text.
    #[error("{0}")]
    InvalidAction(String),
    /// The step is not counted. The scenario must be unchanged, so that the call can be retried.
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
}

/// The properties of a scenario that `check` tests. They are never sent to an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ScenarioMetadata {
    /// Strings that reveal an answer. No observation or state may contain one before the episode ends.
    pub secrets: Vec<String>,
    /// The sampled content as (kind, value) pairs, such as (`family`, its name). Splits must differ in these.
    pub kinds: Vec<(&'static str, String)>,
    /// Equal for two scenarios that differ only in names and literals.
    pub structure: String,
    pub nothing_to_find: bool,
}

/// One generated problem and the agent's work on it. It must be deterministic.
pub trait Scenario: Send + 'static {
    /// An externally tagged enum with one variant per tool; see [`derive_tool_specs`](crate::derive_tool_specs).
    type Tool: DeserializeOwned;

    /// Returns the text of the first observation.
    fn render_briefing(&self) -> String;

    fn call_tool(&mut self, tool: Self::Tool, context: StepContext<'_>) -> Result<ToolResult, ToolError>;

    /// Returns a struct or map of the observation's typed fields. Its keys must differ from those of
    /// [`CommonFields`], including `score`, `success`, `end_reason` and `score_breakdown`.
    fn observation_fields(&self, context: StepContext<'_>) -> impl Serialize;

    /// Grades the current state, whether or not the agent has finished.
    fn grade(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError>;

    /// Returns one entry per graded item. It is called only after [`grade`](Self::grade).
    fn explain_grade(&self) -> Vec<Explanation>;

    fn metadata(&self) -> ScenarioMetadata;

    /// Returns the progress in [0, 1] that `shaped` rewards. It must not depend on whether answers are correct.
    fn progress(&self) -> f64;

    /// Returns the reward of an episode that has no reward mode. It is called once per counted step in every
    /// mode, and after [`grade`](Self::grade) on the last step.
    fn compute_step_reward(&mut self, _context: StepContext<'_>) -> f64 {
        0.0
    }

    /// Returns the labels that reports group by, such as `family`. They are shown only after the episode ends.
    fn labels(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Returns additional fields for `state`, which agents can read.
    fn state_fields(&self) -> JsonObject {
        JsonObject::new()
    }

    /// Returns the Gymnasium-style `info` that accompanies the latest observation over HTTP.
    fn info(&self) -> Option<Value> {
        None
    }
}

/// A type-erased [`Scenario`]. Implement it directly only to decorate another scenario.
pub trait AnyScenario: Send {
    /// Parses `action` as a call of one of `tools`, and executes it.
    fn execute_action(
        &mut self,
        action: &Value,
        tools: &[ToolSpec],
        context: StepContext<'_>,
    ) -> Result<ToolResult, ToolError>;

    fn render_observation(
        &self,
        common: CommonFields<'_>,
        context: StepContext<'_>,
    ) -> Result<Observation, EnvironmentError>;

    fn run_grader(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError>;

    fn take_step_reward(&mut self, context: StepContext<'_>) -> f64;

    fn view(&self) -> &dyn ScenarioView;
}

/// The read-only methods of an [`AnyScenario`]. The separate trait keeps them from being ambiguous with
/// [`Scenario`]'s methods of the same names.
pub trait ScenarioView {
    fn render_briefing(&self) -> String;
    fn explain_grade(&self) -> Vec<Explanation>;
    fn metadata(&self) -> ScenarioMetadata;
    fn progress(&self) -> f64;
    fn labels(&self) -> Vec<(&'static str, String)>;
    fn state_fields(&self) -> JsonObject;
    fn info(&self) -> Option<Value>;
}

/// Defines methods that delegate to the [`Scenario`] methods of the same names.
macro_rules! delegate_to_scenario {
    ($($name:ident -> $output:ty),*) => {
        $(fn $name(&self) -> $output { Scenario::$name(self) })*
    };
}

impl<S: Scenario> ScenarioView for S {
    delegate_to_scenario! {
        render_briefing -> String,
        explain_grade -> Vec<Explanation>,
        metadata -> ScenarioMetadata,
        progress -> f64,
        labels -> Vec<(&'static str, String)>,
        state_fields -> JsonObject,
        info -> Option<Value>
    }
}

impl<S: Scenario> AnyScenario for S {
    fn execute_action(
        &mut self,
        action: &Value,
        tools: &[ToolSpec],
        context: StepContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let tool =
            parse_action(action, tools).map_err(|error| ToolError::InvalidAction(error.to_string()))?;
        self.call_tool(tool, context)
    }

    fn render_observation(
        &self,
        common: CommonFields<'_>,
        context: StepContext<'_>,
    ) -> Result<Observation, EnvironmentError> {
        Observation::render(common, self.observation_fields(context))
    }

    fn run_grader(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        self.grade(context)
    }

    fn take_step_reward(&mut self, context: StepContext<'_>) -> f64 {
        self.compute_step_reward(context)
    }

    fn view(&self) -> &dyn ScenarioView {
        self
    }
}
