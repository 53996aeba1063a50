//! Verifies stored trajectories by running their actions again.

use std::path::{Path, PathBuf};

use appsec_gym_core::trajectory::{EpisodeOutcome, HeaderMismatch, Trajectory};
use appsec_gym_core::{Episode, Error, Step};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Gym;
use crate::run_store::read_trajectories;

/// The number of trajectories in memory at once.
const BATCH_SIZE: usize = 256;

#[derive(Debug, Default, Serialize)]
pub struct ReplayReport {
    pub episodes: usize,
    pub verified: usize,
    pub mismatches: Vec<ReplayMismatch>,
}

#[derive(Debug, Serialize)]
pub struct ReplayMismatch {
    /// The episode's one-based index in the file.
    pub episode: usize,
    pub task_id: String,
    pub seed: u64,
    pub cause: String,
}

pub enum ReplayResult {
    Identical(Box<Episode>),
    /// Describes the first difference.
    Different(String),
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` contains no episode", .0.display())]
struct NoEpisodesError(PathBuf);

impl Gym {
    pub fn replay_file(&self, path: &Path) -> Result<ReplayReport, Error> {
        let mut report = ReplayReport::default();
        for batch in &read_trajectories(path)?.chunks(BATCH_SIZE) {
            let batch: Vec<Trajectory> = batch.try_collect()?;
            let differences: Vec<_> =
                batch.par_iter().map(|stored| self.replay_trajectory(stored)).collect::<Result<_, _>>()?;
            for (stored, difference) in batch.into_iter().zip(differences) {
                report.episodes += 1;
                let options = stored.header.options;
                match difference {
                    None => report.verified += 1,
                    Some(cause) => report.mismatches.push(ReplayMismatch {
                        episode: report.episodes,
                        task_id: options.task_id,
                        seed: options.seed,
                        cause,
                    }),
                }
            }
        }
        if report.episodes == 0 {
            return Err(Error::rejected(NoEpisodesError(path.to_owned())));
        }
        Ok(report)
    }

    /// Runs the actions of `stored`, and describes the first difference from it, if any.
    pub fn replay_trajectory(&self, stored: &Trajectory) -> Result<Option<String>, Error> {
        Ok(match self.replay_episode(stored)? {
            ReplayResult::Identical(_) => None,
            ReplayResult::Different(difference) => Some(difference),
        })
    }

    /// Like [`replay_trajectory`](Self::replay_trajectory), but returns the ended episode, for its explanation.
    pub fn replay_episode(&self, stored: &Trajectory) -> Result<ReplayResult, Error> {
        let gym = self.select_scenario_source(&stored.header)?;
        let header_mismatch = stored.header.find_mismatch(&gym.build_current_header(&stored.header)?);
        // Another runtime version usually produces the same steps, so a provenance mismatch is still replayed.
        if let Some(mismatch @ (HeaderMismatch::TaskVersion { .. } | HeaderMismatch::EvalKey { .. })) =
            &header_mismatch
        {
            return Ok(ReplayResult::Different(mismatch.to_string()));
        }
        let actions = stored.actions().cloned().collect_vec();
        let mut episode = gym.run_actions(stored.header.options.clone().into(), &actions)?;
        let difference = find_first_difference(stored, &episode.take_trajectory(&stored.header.agent)?);
        Ok(match (difference, header_mismatch) {
            (None, _) => ReplayResult::Identical(Box::new(episode)),
            (Some(difference), None) => ReplayResult::Different(difference),
            (Some(difference), Some(mismatch)) => {
                ReplayResult::Different(format!("{difference}; {mismatch}"))
            }
        })
    }
}

fn find_first_difference(stored: &Trajectory, replayed: &Trajectory) -> Option<String> {
    let to_value = |step: &Step| json!({"reward": step.reward, "done": step.done, "observation": step.observation.to_value()});
    for (index, (expected, actual)) in stored.entries.iter().zip(&replayed.entries).enumerate() {
        if expected.step != actual.step {
            let difference = describe_difference("", &to_value(&expected.step), &to_value(&actual.step));
            return Some(format!("step {index}: {difference}"));
        }
    }
    let (stored_count, replayed_count) = (stored.entries.len(), replayed.entries.len());
    if stored_count != replayed_count {
        return Some(format!("{stored_count} steps are stored, and the replay has {replayed_count}"));
    }
    let expected = EpisodeOutcome { agent: replayed.outcome.agent.clone(), ..stored.outcome.clone() };
    (expected != replayed.outcome)
        .then(|| describe_difference("outcome", &json!(expected), &json!(replayed.outcome)))
}

/// Descends to the first differing member below `path`, and quotes both values around their first difference.
fn describe_difference(path: &str, stored: &Value, replayed: &Value) -> String {
    if let (Value::Object(expected), Value::Object(actual)) = (stored, replayed)
        && let Some(key) =
            expected.keys().chain(actual.keys()).find(|key| expected.get(*key) != actual.get(*key))
    {
        let [expected, actual] = [expected, actual].map(|members| members.get(key).unwrap_or(&Value::Null));
        return describe_difference(format!("{path}.{key}").trim_start_matches('.'), expected, actual);
    }
    let (expected, actual) = (stored.to_string(), replayed.to_string());
    let prefix_length =
        expected.chars().zip(actual.chars()).take_while(|(left, right)| left == right).count();
    let [expected, actual] = [expected, actual]
        .map(|text| text.chars().skip(prefix_length.saturating_sub(30)).take(90).collect::<String>());
    format!("`{path}` is stored as {expected} and replays as {actual}")
}
