//! The `audit` environment: map a practice API, confirm its flaws with evidence, and classify them.
//!
//! The API is simulated in process, as part of the episode's state. This crate never opens a socket, sleeps or
//! reads a clock.

mod agents;
mod classic;
mod classification;
pub mod cost_model;
mod environment;
mod error;
mod evidence;
mod generated;
mod grader;
mod observation;
mod practice;
mod service;
mod taxonomy;

pub use environment::{AuditEnvironment, CLASSIC_API, DEFINITION};
pub use practice::{PracticeApi, PracticeRequest, PracticeResponse};
pub use taxonomy::{FlawClass, Mitigation, PayloadStrategy};

/// The environment's name, and the id of its generated task.
pub const NAME: &str = "audit";
/// The `end_reason` of an episode that the agent ended.
const END_SUBMITTED: &str = "submitted";
