use std::collections::HashMap;
use std::ops::RangeInclusive;

use appsec_gym_core::trajectory::TrajectoryHeader;
use appsec_gym_core::{Error, ResetOptions};
use itertools::{Itertools, iproduct};

use crate::Gym;

/// Bounds the memory of a run's index.
const MAX_EPISODES: u64 = 2_000_000;

#[derive(Debug, thiserror::Error)]
enum PlanError {
    #[error("a run has from 1 to {MAX_EPISODES} episodes, not {0}")]
    EpisodeCount(u64),
    #[error("{seed_count} seeds from {first_seed} exceed the largest seed")]
    SeedOverflow { first_seed: u64, seed_count: u64 },
    #[error("a dataset takes at most one default task and one default difficulty")]
    AmbiguousDefaults,
    #[error("dataset row {row_number}: {cause}")]
    InvalidRow { row_number: u64, cause: Box<Error> },
}

/// The episodes of a run: every task at every difficulty on consecutive seeds, or the rows of a dataset.
#[derive(Debug, Clone)]
pub struct EvaluationPlan {
    pub tasks: Vec<String>,
    /// If empty, the difficulty in `options`.
    pub difficulties: Vec<u8>,
    /// Shared by all episodes. Its seed is the first seed; the default of 0 lets runs be paired.
    pub options: ResetOptions,
    /// The number of seeds per task and difficulty. It is ignored if there is a dataset.
    pub episodes: u64,
    /// The number of attempts per seed, for pass@k.
    pub attempts: u32,
    /// The options of each episode. The other fields give the defaults, and the default seeds are consecutive.
    pub dataset: Option<Vec<ResetOptions>>,
    /// Replaces the agent's default name in the run.
    pub agent_name: Option<String>,
    /// Restricts the plan to these seeds, for one shard of a distributed run.
    pub shard_seeds: Option<RangeInclusive<u64>>,
}

impl EvaluationPlan {
    pub fn new(task_id: &str, episodes: u64) -> Self {
        Self {
            tasks: vec![task_id.to_owned()],
            difficulties: Vec::new(),
            options: ResetOptions::default(),
            episodes,
            attempts: 1,
            dataset: None,
            agent_name: None,
            shard_seeds: None,
        }
    }

    pub fn episode_count(&self) -> u64 {
        let variant_count =
            self.tasks.iter().unique().count() * self.difficulties.iter().unique().count().max(1);
        let scenario_count = match &self.dataset {
            Some(rows) => rows.len() as u64,
            None => self.episodes.saturating_mul(variant_count as u64),
        };
        scenario_count.saturating_mul(self.attempts.into())
    }

    /// Returns the header of each episode, sorted by seed, so that a run that stops early still covers every task and
    /// difficulty. The agent's name is empty.
    pub(super) fn build_headers(&self, gym: &Gym) -> Result<Vec<TrajectoryHeader>, Error> {
        let count = self.episode_count();
        if !(1..=MAX_EPISODES).contains(&count) {
            return Err(Error::rejected(PlanError::EpisodeCount(count)));
        }
        let first_seed = self.options.seed.unwrap_or(0);
        let seed_count = self.dataset.as_ref().map_or(self.episodes, |rows| rows.len() as u64);
        let last_seed = (first_seed.checked_add(seed_count - 1))
            .ok_or_else(|| Error::rejected(PlanError::SeedOverflow { first_seed, seed_count }))?;
        let is_in_shard = |seed: &u64| self.shard_seeds.as_ref().is_none_or(|seeds| seeds.contains(seed));
        let seeds = first_seed..=last_seed;
        match &self.dataset {
            Some(rows) => {
                let rows =
                    rows.iter().zip(seeds).map(|(row, default_seed)| (row, row.seed.unwrap_or(default_seed)));
                self.build_dataset_headers(gym, rows.filter(|(_, seed)| is_in_shard(seed)))
            }
            None => self.build_grid_headers(gym, seeds.filter(is_in_shard)),
        }
    }

    fn list_variants(&self) -> Vec<ResetOptions> {
        let mut difficulties = self.difficulties.iter().copied().unique().map(Some).collect_vec();
        if difficulties.is_empty() {
            difficulties.push(self.options.difficulty);
        }
        iproduct!(self.tasks.iter().unique(), difficulties)
            .map(|(task_id, difficulty)| {
                ResetOptions { difficulty, ..ResetOptions::for_task(task_id) }.or(&self.options)
            })
            .collect()
    }

    fn build_grid_headers(
        &self,
        gym: &Gym,
        seeds: impl Iterator<Item = u64>,
    ) -> Result<Vec<TrajectoryHeader>, Error> {
        let variants: Vec<_> =
            self.list_variants().into_iter().map(|options| build_header(gym, options)).try_collect()?;
        let headers = iproduct!(seeds, &variants, 0..self.attempts).map(|(seed, variant, attempt)| {
            let mut header = TrajectoryHeader { attempt, ..variant.clone() };
            header.options.seed = seed;
            header
        });
        Ok(headers.collect())
    }

    /// `rows` pairs each row with its seed. Repeated rows become further attempts.
    fn build_dataset_headers<'a>(
        &self,
        gym: &Gym,
        rows: impl Iterator<Item = (&'a ResetOptions, u64)>,
    ) -> Result<Vec<TrajectoryHeader>, Error> {
        let defaults = self
            .list_variants()
            .into_iter()
            .exactly_one()
            .map_err(|_| Error::rejected(PlanError::AmbiguousDefaults))?;
        let (mut headers, mut attempt_counts) = (Vec::new(), HashMap::new());
        for (row_number, (row, seed)) in (1..).zip(rows) {
            let options = ResetOptions { seed: Some(seed), ..row.clone() }.or(&defaults);
            let header = build_header(gym, options).map_err(|cause| {
                Error::rejected(PlanError::InvalidRow { row_number, cause: cause.into() })
            })?;
            let attempt_count = attempt_counts.entry(header.options.clone()).or_insert(0);
            let attempts = *attempt_count..*attempt_count + self.attempts;
            *attempt_count = attempts.end;
            headers.extend(attempts.map(|attempt| TrajectoryHeader { attempt, ..header.clone() }));
        }
        headers.sort_by_key(|header| header.options.seed);
        Ok(headers)
    }
}

fn build_header(gym: &Gym, options: ResetOptions) -> Result<TrajectoryHeader, Error> {
    let (environment, config) = gym.resolve_options(options)?;
    Ok(TrajectoryHeader::new(environment.as_ref(), &config, ""))
}
