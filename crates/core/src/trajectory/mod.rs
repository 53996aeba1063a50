//! The stored format of an episode: JSON Lines, with any number of episodes per file.
//!
//! An episode is an `episode` line, a `step` line for the reset and for each action, and an `outcome` line.

mod agent_log;
mod header;
mod nested_json;
mod reader;
mod schema;

pub use agent_log::{AgentFailure, AgentSummary, ConditionChange, ModelTurn};
pub use header::{FORMAT_VERSION, HeaderMismatch, TrajectoryHeader};
pub use reader::{ReadError, ReadErrorKind, TrajectoryReader};
pub use schema::{EpisodeOutcome, Trajectory, TrajectoryEntry};
