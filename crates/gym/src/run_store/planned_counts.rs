//! Tracks how many episodes a run's evaluations have planned, so that a smaller plan cannot hide missing ones.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use appsec_gym_core::trajectory::TrajectoryHeader;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::files::{PLANNED_COUNTS_FILE, write_atomically};
use super::{EpisodeRecord, RunStoreError};

/// The number of episodes for each combination of task, split, difficulty and environment options.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct PlannedCounts(BTreeMap<String, usize>);

impl PlannedCounts {
    /// Counts the distinct episodes among `headers`.
    pub fn from_headers<'a>(headers: impl Iterator<Item = &'a TrajectoryHeader>) -> Self {
        let episodes: HashSet<_> = headers
            .map(|TrajectoryHeader { options, attempt, .. }| {
                let variant =
                    (&options.task_id, options.split, options.difficulty, &options.environment_options);
                (variant, options.seed, attempt)
            })
            .collect();
        let counts = episodes.into_iter().counts_by(|(variant, ..)| variant).into_iter();
        Self(BTreeMap::from_iter(counts.map(|((task_id, split, difficulty, options), count)| {
            let options = options.iter().map(|(name, value)| format!(" {name}={value}"));
            (format!("{task_id} {split} {difficulty}{}", options.format("")), count)
        })))
    }

    /// A run without the file has planned nothing beyond its records.
    pub fn read_file(directory: &Path) -> Result<Self, RunStoreError> {
        let path = directory.join(PLANNED_COUNTS_FILE);
        match fs_err::read(&path) {
            Ok(content) => serde_json::from_slice(&content)
                .map_err(|cause| RunStoreError::InvalidManifest { path, cause }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(RunStoreError::Read(error)),
        }
    }

    /// Raises the stored counts to at least these.
    pub fn merge_into_file(self, directory: &Path) -> Result<(), RunStoreError> {
        let mut stored = Self::read_file(directory)?;
        for (variant, count) in self.0 {
            let stored_count = stored.0.entry(variant).or_default();
            *stored_count = count.max(*stored_count);
        }
        let content =
            serde_json::to_vec_pretty(&stored).map_err(|error| RunStoreError::Write(error.into()))?;
        write_atomically(&directory.join(PLANNED_COUNTS_FILE), &content).map_err(RunStoreError::Write)
    }

    /// Returns the number of planned episodes that have neither a score nor an error in `records`.
    pub fn count_unplayed(&self, records: &[EpisodeRecord]) -> usize {
        let played = Self::from_headers(
            records.iter().filter(|record| record.is_played()).map(|record| &record.header),
        );
        self.0
            .iter()
            .map(|(variant, count)| count.saturating_sub(played.0.get(variant).copied().unwrap_or(0)))
            .sum()
    }
}
