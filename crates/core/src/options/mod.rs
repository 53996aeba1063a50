//! Reset options: as the caller gives them, and resolved against a task.

mod environment_options;
mod parsing;
mod reset;
mod resolved;
mod values;

pub use environment_options::{EnvironmentOptions, OptionSpec};
pub use reset::ResetOptions;
pub use resolved::EpisodeOptions;
pub use values::{MAX_DIFFICULTY, MAX_STEP_LIMIT, RewardMode, Split};
