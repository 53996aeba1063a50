//! Runs many episodes with one agent on several threads, and stores them as a run.

mod agent;
mod collector;
mod command_agent;
mod dataset;
mod error;
mod model_agent;
mod plan;
mod runner;

pub use agent::AgentConfig;
pub use collector::{Evaluation, ResultCollector};
pub use command_agent::CommandAgent;
pub use dataset::read_dataset;
pub use plan::EvaluationPlan;
pub use runner::{EpisodeObserver, RunOptions};
