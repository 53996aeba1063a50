//! The operator's own data: advisory feeds, an inventory and a runbook.

mod convert;
mod error;
mod feeds;
mod inventory;
mod sources;

pub use error::SourcesError;
pub use sources::TriageSources;
pub(crate) use sources::{CaseSource, LoadedSources};
