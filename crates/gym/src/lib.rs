//! Everything that the front ends call. Each module imports only those listed before it:
//!
//! 1. `registry`: the environments, their options and settings, and built-in agents
//! 2. [`run_store`]: runs on disk
//! 3. [`model_client`]: OpenAI-compatible endpoints
//! 4. [`evaluation`], [`replay`] and [`report`]: producing, verifying and summarizing runs
//! 5. [`checks`]: the rules of generated tasks

pub mod checks;
pub mod evaluation;
pub mod model_client;
mod registry;
pub mod replay;
pub mod report;
pub mod run_store;

pub use registry::{
    EpisodeSize, Gym, ScenarioSource, Schemas, Settings, TaskListing, find_classic_api,
    list_declared_options, list_declared_settings, parse_reset_object, parse_reset_options,
};
