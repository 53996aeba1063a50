//! The built-in agents. Their only inputs are the observation text and the rewards.

mod builtin;
mod parser;
mod scanner;

pub use builtin::{CLASSIC_AGENTS, GENERATED_AGENTS, create_agent};
