//! The environment contract: options, seeding, episodes, rewards and trajectories.
//!
//! An environment implements [`Environment`] and [`Scenario`], and exports an [`EnvironmentDefinition`].
//! [`Episode`] wraps a scenario with what all environments share: action parsing, step counting, reward
//! computation and recording.

mod action;
mod agent;
mod definition;
mod environment;
mod episode;
mod error;
mod grade;
mod json;
mod observation;
mod options;
mod random_id;
mod reward;
mod scenario;
mod seeding;
mod step;
mod task;
mod text;
mod tools;
pub mod trajectory;

pub use action::{MAX_ACTION_BYTES, build_tool_call};
pub use agent::{Agent, AgentKind, AgentSpec, ScriptedAgent};
pub use definition::{EnvironmentDefinition, SettingSpec, SettingValues};
pub use environment::{CheckResult, Environment, Exporter};
pub use episode::{END_FINISHED, END_MAX_STEPS, Episode, EpisodeState, MAX_STEP_ATTEMPTS};
pub use error::{EnvironmentError, Error, RequestError};
pub use grade::{Explanation, Grade};
pub use json::{JsonObject, generate_inline_schema};
pub use observation::{CommonFields, Observation, generate_observation_schema};
pub use options::{
    EnvironmentOptions, EpisodeOptions, MAX_DIFFICULTY, MAX_STEP_LIMIT, OptionSpec, ResetOptions, RewardMode,
    Split,
};
pub use random_id::generate_random_id;
pub use reward::SHAPING_BUDGET;
pub use scenario::{
    AnyScenario, PAIR_LABEL, Scenario, ScenarioMetadata, ScenarioView, StepContext, ToolError, ToolResult,
};
pub use seeding::{EvalKey, Rng, ScenarioConfig, compute_fingerprint};
pub use step::Step;
pub use task::{TaskKind, TaskSpec};
pub use text::{estimate_tokens, truncate_chars};
pub use tools::{ToolSpec, derive_tool_specs};
