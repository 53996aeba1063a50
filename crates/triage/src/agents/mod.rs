//! The built-in agents. Their only input is the text of their observations.

mod actions;
mod blind;
mod factory;
mod parser;
mod solver;

pub(crate) use factory::{AGENTS, create_agent};
