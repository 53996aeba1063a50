//! `serve --record`: stores the clients' episodes as a run.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use appsec_gym_core::trajectory::TrajectoryHeader;
use appsec_gym_core::{EnvironmentError, Episode, Split};
use appsec_gym_registry::run_store::{
    ClientEpisode, EpisodeRecord, EpisodeResult, RunManifest, RunStoreError, RunWriter,
};
use serde_json::json;

/// The options that identify a scenario, apart from its seed.
#[derive(PartialEq, Eq, Hash)]
struct TaskVariant {
    task_id: String,
    split: Split,
    difficulty: u8,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordingError {
    #[error(transparent)]
    Trajectory(#[from] EnvironmentError),
    #[error(transparent)]
    RunStore(#[from] RunStoreError),
}

pub(crate) struct EpisodeRecorder {
    writer: RunWriter,
    agent_name: String,
    /// The number of attempts per seed. Seeds have an inner map to save memory: a long run has millions.
    attempt_counts: Mutex<HashMap<TaskVariant, HashMap<u64, u32>>>,
}

impl EpisodeRecorder {
    pub fn open(directory: &Path, agent_name: &str) -> Result<Self, RunStoreError> {
        let (writer, records) =
            RunWriter::open(directory, &RunManifest::new(agent_name, json!({ "source": "serve" })))?;
        let recorder = Self { writer, agent_name: agent_name.to_owned(), attempt_counts: Mutex::default() };
        for record in records {
            recorder.allocate_attempt_index(&record.header);
        }
        Ok(recorder)
    }

    /// Stores an episode that has just ended.
    pub fn store_episode(&self, episode: &mut Episode, is_abandoned: bool) -> Result<(), RecordingError> {
        let mut trajectory = episode.take_trajectory(&self.agent_name)?;
        trajectory.header.attempt = self.allocate_attempt_index(&trajectory.header);
        let client = Some(ClientEpisode { episode_id: episode.state().episode_id, is_abandoned });
        let record = EpisodeRecord { client, ..EpisodeRecord::from_trajectory(&trajectory, None) };
        self.writer.append_episode(record, Some(&trajectory))?;
        Ok(())
    }

    /// Stores an abandoned episode that `error` left without a score.
    pub fn store_error(&self, episode: &Episode, error: &EnvironmentError) -> Result<(), RecordingError> {
        let mut header =
            TrajectoryHeader::new(episode.environment().as_ref(), episode.config(), &self.agent_name);
        header.attempt = self.allocate_attempt_index(&header);
        let result = EpisodeResult::EnvironmentError(error.to_string());
        let client = Some(ClientEpisode { episode_id: episode.state().episode_id, is_abandoned: true });
        self.writer
            .append_episode(EpisodeRecord { header, result, usage: None, bytes: None, client }, None)?;
        Ok(())
    }

    /// Returns the next attempt index for the header's scenario. A trainer runs one seed many times.
    fn allocate_attempt_index(&self, TrajectoryHeader { options, .. }: &TrajectoryHeader) -> u32 {
        let variant = TaskVariant {
            task_id: options.task_id.clone(),
            split: options.split,
            difficulty: options.difficulty,
        };
        let mut attempt_counts = self.attempt_counts.lock().unwrap_or_else(PoisonError::into_inner);
        let count = attempt_counts.entry(variant).or_default().entry(options.seed).or_default();
        std::mem::replace(count, count.saturating_add(1))
    }
}
