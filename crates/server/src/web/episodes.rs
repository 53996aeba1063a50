//! Filters, sorts and paginates a run's episodes.

use std::collections::HashMap;

use appsec_gym_core::EpisodeOptions;
use appsec_gym_core::trajectory::EpisodeOutcome;
use appsec_gym_registry::report::{ScenarioKey, list_groups, select_current_records};
use appsec_gym_registry::run_store::{EpisodeRecord, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PAGE_SIZE: usize = 25;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutcomeFilter {
    #[default]
    All,
    Solved,
    Unsolved,
    Errors,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SortOrder {
    #[default]
    Stored,
    Lowest,
    Highest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EpisodeQuery {
    /// One of a report's groupings, such as `family`, whose value must equal `value`.
    group: Option<String>,
    value: String,
    show: OutcomeFilter,
    /// Sorts by score or, with `against`, by the other run's score minus this run's.
    order: SortOrder,
    page: usize,
    /// The index of another run. Only the episodes that both runs scored are listed.
    pub against: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct EpisodePage<'a> {
    total: usize,
    page_size: usize,
    episodes: Vec<EpisodeRow<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct EpisodeRow<'a> {
    /// The index of the episode in its run.
    number: usize,
    options: &'a EpisodeOptions,
    outcome: Option<&'a EpisodeOutcome>,
    error: Option<&'a str>,
    other: Option<PairedEpisode>,
}

/// The same scenario and attempt in the other run.
#[derive(Clone, Copy, Serialize, JsonSchema)]
struct PairedEpisode {
    number: usize,
    score: f64,
}

impl EpisodeRow<'_> {
    /// Returns the value to sort by, or `None` for an episode without a score.
    fn compute_sort_value(&self) -> Option<f64> {
        let score = self.outcome?.score;
        Some(self.other.map_or(score, |other| other.score - score))
    }
}

impl EpisodeQuery {
    pub fn select_page<'a>(&self, run: &'a Run, other_run: Option<&Run>) -> EpisodePage<'a> {
        let paired_episodes = other_run.map(index_scored_episodes);
        let build_row = |(number, record): (usize, &'a EpisodeRecord)| {
            let other = match &paired_episodes {
                Some(paired_episodes) => Some(
                    record.outcome().and(paired_episodes.get(&AttemptKey::from_record(record))).copied()?,
                ),
                None => None,
            };
            let (outcome, error) = (record.outcome(), record.error_message());
            Some(EpisodeRow { number, options: &record.header.options, outcome, error, other })
        };
        let matching_records = select_current_records(&run.records)
            .into_iter()
            .filter(|(_, record)| self.matches_record(record));
        let mut rows: Vec<_> = matching_records.filter_map(build_row).collect();
        let direction = match self.order {
            SortOrder::Stored => None,
            SortOrder::Lowest => Some(1.0),
            SortOrder::Highest => Some(-1.0),
        };
        if let Some(direction) = direction {
            let get_sort_key =
                |row: &EpisodeRow| row.compute_sort_value().map_or(f64::INFINITY, |value| direction * value);
            rows.sort_by(|left, right| get_sort_key(left).total_cmp(&get_sort_key(right)));
        }
        let total = rows.len();
        let episodes = rows.into_iter().skip(self.page.saturating_mul(PAGE_SIZE)).take(PAGE_SIZE).collect();
        EpisodePage { total, page_size: PAGE_SIZE, episodes }
    }

    fn matches_record(&self, record: &EpisodeRecord) -> bool {
        let matches_outcome = match (self.show, record.outcome()) {
            (OutcomeFilter::All, _) | (OutcomeFilter::Errors, None) => true,
            (OutcomeFilter::Solved, Some(outcome)) => outcome.success,
            (OutcomeFilter::Unsolved, Some(outcome)) => !outcome.success,
            _ => false,
        };
        let matches_group =
            |group: &String| list_groups(record).any(|(name, value)| name == group && value == self.value);
        matches_outcome && self.group.as_ref().is_none_or(matches_group)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct AttemptKey {
    scenario: ScenarioKey,
    attempt: u32,
}

impl AttemptKey {
    fn from_record(record: &EpisodeRecord) -> Self {
        Self { scenario: ScenarioKey::from_header(&record.header), attempt: record.header.attempt }
    }
}

fn index_scored_episodes(run: &Run) -> HashMap<AttemptKey, PairedEpisode> {
    let build_entry = |(number, record): (usize, &EpisodeRecord)| {
        Some((AttemptKey::from_record(record), PairedEpisode { number, score: record.outcome()?.score }))
    };
    run.records.iter().enumerate().filter_map(build_entry).collect()
}
