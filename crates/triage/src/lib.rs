//! The CVE triage environment: which reports affect an inventory, what to fix first, and which teams to notify.

mod action_error;
mod advisory;
mod advisory_table;
mod agents;
mod assess;
mod asset;
mod bit_set;
mod briefing;
mod case;
mod classic;
mod classic_api;
mod environment;
mod fields;
mod flat_action;
mod generate;
mod grade;
mod id_resolution;
mod library;
mod properties;
mod rating;
mod runbook;
mod scenario;
mod settings;
mod submission;
mod tools;
mod user_data;
mod words;

pub use classic_api::CLASSIC_API;
pub use environment::{DEFINITION, TriageEnvironment};
pub use runbook::{RuleError, RunbookError};
pub use user_data::{SourcesError, TriageSources};
