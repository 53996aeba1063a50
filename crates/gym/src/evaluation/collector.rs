//! Collects a run's results: first the stored ones, then those of local threads or remote workers.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::OnceLock;

use appsec_gym_core::trajectory::{HeaderMismatch, Trajectory, TrajectoryHeader};
use appsec_gym_core::{EpisodeOptions, Error};
use itertools::Itertools;

use super::agent::PreparedAgent;
use super::{AgentConfig, EvaluationPlan};
use crate::Gym;
use crate::registry::SecretStore;
use crate::run_store::{EpisodeRecord, RunWriter, StopReason, TokenUsage};

#[derive(Debug, thiserror::Error)]
enum CollectorError {
    #[error("a worker's episode does not match this run: `{agent_name}` was not assigned seed {seed}")]
    UnplannedEpisode { agent_name: String, seed: u64 },
    #[error("a worker's episode does not match this run: {0}")]
    WorkerMismatch(HeaderMismatch),
    #[error("the stored run cannot be continued: {0}; choose another directory")]
    StoredHeaderMismatch(HeaderMismatch),
    #[error(
        "the stored run cannot be continued: its episodes have another `max_steps` or `reward`; \
         choose another directory"
    )]
    StoredOptionsMismatch,
}

pub struct Evaluation {
    pub agent: String,
    /// The records of the planned episodes that ran, in the plan's order.
    pub records: Vec<EpisodeRecord>,
    pub stop_reason: Option<StopReason>,
    /// The number of planned episodes that have neither a score nor an error.
    pub unplayed_count: usize,
    /// The usage of all planned episodes, including attempts that failed or were stopped.
    pub usage: Option<TokenUsage>,
}

pub struct ResultCollector {
    agent_name: String,
    /// The planned episodes, sorted by seed.
    pub(super) headers: Vec<TrajectoryHeader>,
    /// One slot per entry of `headers`.
    pub(super) results: Vec<OnceLock<EpisodeRecord>>,
    pub(super) writer: Option<RunWriter>,
    /// Includes the tokens of failed and duplicate episodes.
    pub used_tokens: u64,
    /// The usage of stored attempts at planned episodes that have no score.
    unscored_usage: Option<TokenUsage>,
}

impl Gym {
    /// Opens a run whose episodes remote workers run through [`evaluate_agent`](Self::evaluate_agent).
    pub fn open_collector(
        &self,
        plan: &EvaluationPlan,
        agent_config: &AgentConfig,
        output_directory: Option<&Path>,
    ) -> Result<ResultCollector, Error> {
        Ok(ResultCollector::open(self, plan, agent_config, output_directory, &|| false)?.0)
    }
}

impl ResultCollector {
    pub(super) fn open<'a>(
        gym: &Gym,
        plan: &EvaluationPlan,
        agent_config: &'a AgentConfig,
        output_directory: Option<&'a Path>,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<(Self, PreparedAgent<'a>), Error> {
        let mut headers = plan.build_headers(gym)?;
        let agent = PreparedAgent::new(gym, &headers, agent_config, output_directory)?;
        let manifest = agent.build_manifest(plan.agent_name.as_deref());
        headers.iter_mut().for_each(|header| header.agent.clone_from(&manifest.agent));
        let opened = output_directory.map(|directory| RunWriter::open(directory, &manifest)).transpose()?;
        let secret_store =
            (opened.is_some() && gym.uses_stored_secret()).then(SecretStore::locate).transpose()?;
        if let Some((store, directory)) = secret_store.as_ref().zip(output_directory) {
            store.register_run(directory)?;
        }
        let (writer, stored_records) = opened.unzip();
        let stored_records = stored_records.unwrap_or_default();
        let used_tokens = stored_records.iter().map(EpisodeRecord::total_tokens).fold(0, u64::saturating_add);
        let unscored_usage = sum_unscored_usage(&headers, &stored_records);
        let stored_headers = stored_records.iter().map(|record| record.header.clone()).collect_vec();
        let results = restore_results(&headers, stored_records).map_err(Error::rejected)?;
        if let Some(writer) = writer.as_ref().filter(|_| results.iter().any(|slot| slot.get().is_none())) {
            writer.record_plan(headers.iter().chain(&stored_headers))?;
            writer.write_stop_reason(Some(&StopReason::Unfinished))?;
            if let Some(store) = &secret_store {
                store.wait_for_commands(is_interrupted)?;
            }
        }
        Ok((
            Self { agent_name: manifest.agent, headers, results, writer, used_tokens, unscored_usage },
            agent,
        ))
    }

    /// Returns the seeds that have an episode without a result, in ascending order.
    pub fn list_missing_seeds(&self) -> Vec<u64> {
        let missing = self.headers.iter().zip(&self.results).filter(|(_, slot)| slot.get().is_none());
        missing.map(|(header, _)| header.options.seed).dedup().collect()
    }

    /// Stores a worker's episode. It is idempotent, since a shard may be delivered twice.
    pub fn add_episode(
        &mut self,
        mut record: EpisodeRecord,
        trajectory: Option<&Trajectory>,
    ) -> Result<(), Error> {
        self.used_tokens = self.used_tokens.saturating_add(record.total_tokens());
        let actual = &record.header;
        let first_index = self.headers.partition_point(|planned| planned.options.seed < actual.options.seed);
        let is_same_episode = |(planned, _): &(&TrajectoryHeader, _)| {
            (&planned.options, planned.attempt, &planned.agent)
                == (&actual.options, actual.attempt, &actual.agent)
        };
        let Some((planned, slot)) =
            self.headers.iter().zip(&self.results).skip(first_index).find(is_same_episode)
        else {
            let (agent_name, seed) = (actual.agent.clone(), actual.options.seed);
            return Err(Error::rejected(CollectorError::UnplannedEpisode { agent_name, seed }));
        };
        if let Some(mismatch) = actual.find_mismatch(planned) {
            return Err(Error::rejected(CollectorError::WorkerMismatch(mismatch)));
        }
        if slot.get().is_none() {
            if let Some(writer) = &self.writer {
                record = writer.append_episode(record, trajectory)?;
            }
            slot.get_or_init(|| record);
        }
        Ok(())
    }

    pub fn finish_run(self, stop_reason: Option<StopReason>) -> Evaluation {
        if let Some(Err(error)) = self.writer.map(|writer| writer.write_stop_reason(stop_reason.as_ref())) {
            tracing::warn!("the run remains marked as unfinished: {error}");
        }
        let mut records = self.results.into_iter().filter_map(OnceLock::into_inner).collect_vec();
        let usage = records
            .iter()
            .filter_map(|record| record.usage)
            .chain(self.unscored_usage)
            .reduce(TokenUsage::saturating_add);
        records.retain(EpisodeRecord::is_played);
        let unplayed_count = self.headers.len() - records.len();
        Evaluation { agent: self.agent_name, records, stop_reason, unplayed_count, usage }
    }
}

fn sum_unscored_usage(headers: &[TrajectoryHeader], stored_records: &[EpisodeRecord]) -> Option<TokenUsage> {
    let mut unscored_records = stored_records.iter().filter(|record| record.outcome().is_none()).peekable();
    unscored_records.peek()?;
    let planned_options: HashSet<_> = headers.iter().map(|header| &header.options).collect();
    let planned_records = unscored_records.filter(|record| planned_options.contains(&record.header.options));
    planned_records.filter_map(|record| record.usage).reduce(TokenUsage::saturating_add)
}

/// Returns one slot per entry of `headers`, filled if `stored_records` has a score for it.
fn restore_results(
    headers: &[TrajectoryHeader],
    stored_records: Vec<EpisodeRecord>,
) -> Result<Vec<OnceLock<EpisodeRecord>>, CollectorError> {
    let get_episode_key = |header: &TrajectoryHeader| (header.options.clone(), header.attempt);
    let get_conditions = |options: &EpisodeOptions| (options.max_steps, options.reward);
    let planned_headers: HashMap<_, _> =
        headers.iter().map(|header| ((&header.options.task_id, header.options.split), header)).collect();
    let planned_conditions: HashMap<_, HashSet<_>> = (headers.iter().map(|header| &header.options))
        .map(|options| ((&options.task_id, options.difficulty), get_conditions(options)))
        .into_grouping_map()
        .collect();
    let mut scored_records = HashMap::new();
    for record in stored_records.into_iter().filter(|record| record.outcome().is_some()) {
        let options = &record.header.options;
        let planned_header = planned_headers.get(&(&options.task_id, options.split));
        if let Some(mismatch) = planned_header.and_then(|planned| record.header.find_mismatch(planned)) {
            return Err(CollectorError::StoredHeaderMismatch(mismatch));
        }
        // A report would count such episodes as further attempts at the same scenarios.
        let conditions = planned_conditions.get(&(&options.task_id, options.difficulty));
        if conditions.is_some_and(|conditions| !conditions.contains(&get_conditions(options))) {
            return Err(CollectorError::StoredOptionsMismatch);
        }
        scored_records.insert(get_episode_key(&record.header), record);
    }
    let take_slot =
        |header| scored_records.remove(&get_episode_key(header)).map_or_else(OnceLock::new, OnceLock::from);
    Ok(headers.iter().map(take_slot).collect())
}
