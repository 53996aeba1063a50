use schemars::JsonSchema;
use serde::Serialize;

use crate::JsonObject;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TaskKind {
    /// Unlimited scenarios, with a step limit for each difficulty. The task id is the environment's name.
    Generated { max_steps: [u32; 4] },
    /// One fixed scenario, for comparison with published scores.
    Classic { max_steps: u32, difficulty: &'static str },
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct TaskSpec {
    pub task_id: &'static str,
    /// Incremented on every change to generation, grading or agent-facing text.
    pub version: u32,
    pub description: &'static str,
    #[serde(flatten)]
    pub kind: TaskKind,
    /// Additional keys for task listings, such as `par_steps`.
    #[serde(flatten)]
    pub details: JsonObject,
}

impl TaskSpec {
    pub fn is_generated(&self) -> bool {
        matches!(self.kind, TaskKind::Generated { .. })
    }
}
