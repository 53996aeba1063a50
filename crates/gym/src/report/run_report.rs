use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::groups::summarize_groups;
use super::{Baseline, Groups, Summary};
use crate::evaluation::Evaluation;
use crate::run_store::{EpisodeRecord, Run, RunStoreError, StopReason, TokenUsage, write_atomically};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RunReport {
    pub agent: String,
    #[serde(flatten)]
    pub overall: Summary,
    /// Set if the run has unplayed episodes.
    #[serde(rename = "stopped")]
    pub stop_reason: Option<StopReason>,
    /// The number of planned episodes that have neither a score nor an error.
    pub unplayed_episodes: usize,
    /// The number of episodes per error message.
    pub errors: BTreeMap<String, usize>,
    pub by: Groups<Summary>,
    pub baselines: Vec<Baseline>,
}

impl RunReport {
    pub fn new(agent_name: &str, records: &[EpisodeRecord]) -> Self {
        let tokens = records.iter().filter_map(|record| record.usage).reduce(TokenUsage::saturating_add);
        let records = select_current_records(records).into_iter().map(|(_, record)| record).collect_vec();
        let error_messages = records.iter().filter_map(|record| record.error_message()).map(str::to_owned);
        Self {
            agent: agent_name.to_owned(),
            overall: Summary { tokens, ..Summary::from_records(&records) },
            unplayed_episodes: 0,
            stop_reason: None,
            errors: error_messages.counts().into_iter().collect(),
            by: summarize_groups(&records, Summary::from_records),
            baselines: Vec::new(),
        }
    }

    pub fn from_run(run: &Run) -> Self {
        Self {
            stop_reason: run.stop_reason.clone(),
            unplayed_episodes: run.unplayed_count,
            ..Self::new(&run.manifest.agent, &run.records)
        }
    }

    pub fn from_evaluation(evaluation: &Evaluation) -> Self {
        let mut report = Self::new(&evaluation.agent, &evaluation.records);
        report.overall.tokens = evaluation.usage;
        Self {
            stop_reason: evaluation.stop_reason.clone(),
            unplayed_episodes: evaluation.unplayed_count,
            ..report
        }
    }

    /// Returns `true` if every planned episode has a score.
    pub fn is_complete(&self) -> bool {
        self.stop_reason.is_none() && self.errors.is_empty()
    }

    /// Writes `report.json` into `run_directory`.
    pub fn write_json(&self, run_directory: &Path) -> Result<(), RunStoreError> {
        let content = serde_json::to_vec_pretty(self).map_err(|error| RunStoreError::Write(error.into()))?;
        write_atomically(&run_directory.join("report.json"), &content).map_err(RunStoreError::Write)
    }
}

/// Returns the played `records` with their indexes, without those that another record of the same episode supersedes: errors
/// that were played again, and abandoned episodes that their client replayed.
pub fn select_current_records(records: &[EpisodeRecord]) -> Vec<(usize, &EpisodeRecord)> {
    let get_client_key = |record: &'_ EpisodeRecord| {
        record.client.as_ref().map(|client| (client.episode_id.clone(), record.header.options.clone()))
    };
    let is_abandoned =
        |record: &EpisodeRecord| record.client.as_ref().is_some_and(|client| client.is_abandoned);
    // The server may notice a lost connection only after the replay has ended.
    let mut continued_episodes: HashSet<_> =
        records.iter().filter(|record| !is_abandoned(record)).filter_map(get_client_key).collect();
    let mut seen_episodes = HashSet::new();
    let is_current = |&(_, record): &(usize, &EpisodeRecord)| {
        if is_abandoned(record) && get_client_key(record).is_some_and(|key| !continued_episodes.insert(key)) {
            return false;
        }
        let is_latest = seen_episodes.insert((record.header.options.clone(), record.header.attempt));
        is_latest || record.outcome().is_some()
    };
    let mut current_records = records
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, record)| record.is_played())
        .filter(is_current)
        .collect_vec();
    current_records.reverse();
    current_records
}
