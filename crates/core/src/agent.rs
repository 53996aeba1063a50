use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::Step;

/// A built-in policy for one episode.
pub trait Agent: Send {
    /// Returns the action that follows `last_step`, or `None` to end the episode and score its current state.
    fn next_action(&mut self, last_step: &Step) -> Option<Value>;
}

impl<F: FnMut(&Step) -> Option<Value> + Send> Agent for F {
    fn next_action(&mut self, last_step: &Step) -> Option<Value> {
        self(last_step)
    }
}

/// An agent that sends a fixed list of actions.
pub struct ScriptedAgent(std::vec::IntoIter<Value>);

impl ScriptedAgent {
    pub fn new(actions: Vec<Value>) -> Self {
        Self(actions.into_iter())
    }
}

impl Agent for ScriptedAgent {
    fn next_action(&mut self, _last_step: &Step) -> Option<Value> {
        self.0.next()
    }
}

/// Selects the bounds that `check` applies to an agent's results.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AgentKind {
    /// Shows that the task is solvable from observations. Its name is `solver`.
    Solver { min_mean_score: f64 },
    /// Completes part of the task, and must score between `no-op` and the solver.
    Partial,
    /// Ignores the scenario, and must score near 0 from difficulty 1 up.
    Blind,
    /// A blind agent that adapts its answers to the shaped reward.
    RewardWatcher,
    /// Applies a heuristic to the scenario. Its bounds apply from difficulty 2 up.
    Shortcut { max_mean_score: f64, max_success_rate: f64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct AgentSpec {
    pub name: &'static str,
    pub description: &'static str,
    #[serde(flatten)]
    pub kind: AgentKind,
}

impl AgentSpec {
    pub const fn new(name: &'static str, kind: AgentKind, description: &'static str) -> Self {
        Self { name, description, kind }
    }
}
