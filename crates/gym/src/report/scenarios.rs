//! Groups episodes by scenario, and scenarios by cluster.

use appsec_gym_core::trajectory::{EpisodeOutcome, TrajectoryHeader};
use appsec_gym_core::{EpisodeOptions, PAIR_LABEL};
use indexmap::IndexMap;

use crate::list_declared_settings;
use crate::run_store::EpisodeRecord;

/// Equal for two episodes if they are attempts at the same scenario.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ScenarioKey {
    pub options: EpisodeOptions,
    task_version: u32,
    key_fingerprint: Option<String>,
    setting_digests: Vec<Option<String>>,
}

impl ScenarioKey {
    pub fn from_header(header: &TrajectoryHeader) -> Self {
        // Neither the reward mode nor the step limit changes the scenario.
        let options = EpisodeOptions { reward: None, max_steps: 0, ..header.options.clone() };
        // The rest of the provenance is runtime versions, which do not change the scenario.
        let setting_digests =
            list_declared_settings().map(|setting| header.provenance.get(setting.name).cloned()).collect();
        Self {
            options,
            task_version: header.task_version,
            key_fingerprint: header.key_fingerprint.clone(),
            setting_digests,
        }
    }
}

/// Returns the scored attempts of each scenario, in order of first appearance.
pub(crate) fn group_by_scenario<'a>(
    records: &[&'a EpisodeRecord],
) -> IndexMap<ScenarioKey, Vec<&'a EpisodeOutcome>> {
    let mut scenarios: IndexMap<_, Vec<_>> = IndexMap::new();
    for (record, outcome) in records.iter().filter_map(|record| Some((record, record.outcome()?))) {
        scenarios.entry(ScenarioKey::from_header(&record.header)).or_default().push(outcome);
    }
    scenarios
}

/// Groups the value of each scenario into independent clusters. Twins share one, since they share their code.
pub(super) fn group_by_cluster<'a>(
    scenarios: impl Iterator<Item = (&'a ScenarioKey, &'a [&'a EpisodeOutcome], f64)>,
) -> Vec<Vec<f64>> {
    let mut clusters: IndexMap<_, Vec<f64>> = IndexMap::new();
    for (key, attempts, value) in scenarios {
        let pair_label = attempts.first().and_then(|attempt| attempt.labels.get(PAIR_LABEL));
        let mut cluster_key = key.clone();
        if pair_label.is_some() {
            cluster_key.options.seed /= 2;
        }
        clusters.entry((cluster_key, pair_label)).or_default().push(value);
    }
    clusters.into_values().collect()
}
