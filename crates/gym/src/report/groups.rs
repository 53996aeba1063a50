use std::collections::BTreeMap;

use appsec_gym_core::PAIR_LABEL;
use indexmap::IndexMap;

use crate::run_store::EpisodeRecord;

/// Statistics for each value of `task`, `difficulty`, `split` and every label, such as `family`.
pub type Groups<T> = IndexMap<String, BTreeMap<String, T>>;

/// Returns the name and value of each of the [`Groups`] that `record` belongs to.
pub fn list_groups(record: &EpisodeRecord) -> impl Iterator<Item = (&str, String)> {
    let options = &record.header.options;
    let option_groups = [
        ("task", options.task_id.clone()),
        ("difficulty", options.difficulty.to_string()),
        ("split", options.split.to_string()),
    ];
    let labels = record.outcome().into_iter().flat_map(|outcome| &outcome.labels);
    let labels = labels.filter(|(name, _)| *name != PAIR_LABEL);
    option_groups.into_iter().chain(labels.map(|(name, value)| (name.as_str(), value.clone())))
}

pub(super) fn summarize_groups<T>(
    records: &[&EpisodeRecord],
    summarize: impl Fn(&[&EpisodeRecord]) -> T,
) -> Groups<T> {
    let mut groups: Groups<Vec<&EpisodeRecord>> = IndexMap::new();
    for &record in records {
        for (name, value) in list_groups(record) {
            groups.entry(name.to_owned()).or_default().entry(value).or_default().push(record);
        }
    }
    let summarize_values = |values: BTreeMap<String, Vec<&EpisodeRecord>>| {
        values.into_iter().map(|(value, records)| (value, summarize(&records))).collect()
    };
    groups.into_iter().map(|(name, values)| (name, summarize_values(values))).collect()
}
