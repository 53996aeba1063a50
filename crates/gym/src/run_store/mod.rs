//! Runs: directories of episodes that `eval` and `serve --record` write, and that reports and the viewer read.
//!
//! `run.json` identifies the agent. `trajectories.jsonl` contains the episodes. `index.ndjson` has one line per
//! episode, written after the trajectory, so an episode counts only once it is completely stored. `planned.json`
//! counts the planned episodes, and `stopped.json` exists while the latest `eval` has unplayed episodes.

mod error;
mod files;
mod planned_counts;
mod reader;
mod records;
mod trajectory_file;
mod writer;

pub use error::RunStoreError;
pub use files::TRAJECTORIES_FILE;
pub(crate) use files::{EPISODE_FILES, MANIFEST_FILE, write_atomically};
pub use reader::Run;
pub use records::{ClientEpisode, EpisodeRecord, EpisodeResult, RunManifest, StopReason, TokenUsage};
pub use trajectory_file::read_trajectories;
pub use writer::RunWriter;
