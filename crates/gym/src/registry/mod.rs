//! The environments, and the operations on single episodes of any of them.

mod agents;
mod command_lease;
mod environments;
mod episode_size;
mod export;
mod gym;
mod listing;
mod schemas;
mod secret_store;
mod settings;

pub(crate) use agents::{NO_OP, SOLVER};
pub(crate) use command_lease::CommandLease;
use environments::list_environment_options;
pub use environments::{
    find_classic_api, list_declared_options, list_declared_settings, parse_reset_object, parse_reset_options,
};
pub use episode_size::EpisodeSize;
pub use gym::Gym;
pub use listing::TaskListing;
pub use schemas::Schemas;
pub(crate) use secret_store::{SecretStore, SecretStoreError};
pub use settings::{ScenarioSource, Settings};
