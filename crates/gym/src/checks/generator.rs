//! Checks the rules that depend only on the generated scenarios.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use appsec_gym_core::{CheckResult, EnvironmentOptions, Error, ResetOptions, ScenarioMetadata, Split};
use itertools::Itertools;
use rayon::prelude::*;

use super::target::{CheckTarget, build_result};
use crate::list_declared_options;

/// Generation is cheap, and rare cases need a large sample.
const MIN_SAMPLE_SIZE: u64 = 1000;
const MAX_EMPTY_FRACTION: f64 = 0.03;
const MIN_DISTINCT_FRACTION: f64 = 0.5;

pub fn check_generator(target: &CheckTarget<'_>) -> Result<Vec<CheckResult>, Error> {
    let count = target.episode_count.max(MIN_SAMPLE_SIZE);
    let scenarios = sample_metadata(target, count, |options| options)?;
    // An option's value may exist in only one split, so the splits are compared without environment options.
    let sample_split = |split| {
        sample_metadata(target, count, move |options| ResetOptions {
            split: Some(split),
            environment_options: EnvironmentOptions::default(),
            ..options
        })
    };
    let (train, test) = (sample_split(Split::Train)?, sample_split(Split::Test)?);

    let is_enforced = target.difficulty >= 1 && !narrows_scenarios(target);
    let build_enforced_result = |rule: &str, measured: String, required: String, passed: bool| {
        build_result(
            rule,
            measured,
            if is_enforced { required } else { String::new() },
            passed || !is_enforced,
        )
    };
    let to_fraction = |part: usize| part as f64 / count as f64;
    let empty = to_fraction(scenarios.iter().filter(|metadata| metadata.nothing_to_find).count());
    let distinct = collect_structures(&scenarios).len();
    let in_train = collect_structures(&train);
    let repeated =
        to_fraction(test.iter().filter(|metadata| in_train.contains(metadata.structure.as_str())).count());
    Ok(vec![
        build_enforced_result(
            "nothing to find",
            format!("{:.1}% of {count}", empty * 100.0),
            format!("<= {:.0}%", MAX_EMPTY_FRACTION * 100.0),
            empty <= MAX_EMPTY_FRACTION,
        ),
        build_enforced_result(
            "distinct structures",
            format!("{distinct} of {count}"),
            format!(">= {:.0}%", MIN_DISTINCT_FRACTION * 100.0),
            to_fraction(distinct) >= MIN_DISTINCT_FRACTION,
        ),
        build_result(
            "test structures seen in train",
            format!("{:.1}% of {count}", repeated * 100.0),
            "",
            true,
        ),
        check_held_out_kinds(&train, &test),
    ])
}

/// Returns `true` if an option in `target` restricts the generator to part of its output.
fn narrows_scenarios(target: &CheckTarget<'_>) -> bool {
    let options = &target.options.environment_options;
    list_declared_options().any(|option| option.narrows_scenarios && options.get(option.name).is_some())
}

fn sample_metadata(
    target: &CheckTarget<'_>,
    count: u64,
    adjust: impl Fn(ResetOptions) -> ResetOptions + Sync,
) -> Result<Vec<ScenarioMetadata>, Error> {
    let generate_metadata =
        |index| target.gym.reset(adjust(target.build_options(index))).map(|(episode, _)| episode.metadata());
    (0..count).into_par_iter().map(generate_metadata).collect()
}

fn collect_structures(sample: &[ScenarioMetadata]) -> HashSet<&str> {
    sample.iter().map(|metadata| metadata.structure.as_str()).collect()
}

fn collect_kinds(sample: &[ScenarioMetadata]) -> BTreeMap<&'static str, BTreeSet<&str>> {
    let mut kinds: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (kind, value) in sample.iter().flat_map(|metadata| &metadata.kinds) {
        kinds.entry(*kind).or_default().insert(value.as_str());
    }
    kinds
}

fn check_held_out_kinds(train: &[ScenarioMetadata], test: &[ScenarioMetadata]) -> CheckResult {
    let in_train = collect_kinds(train);
    let counts = (collect_kinds(test).into_iter())
        .map(|(kind, values)| {
            (
                kind,
                values
                    .iter()
                    .filter(|value| in_train.get(kind).is_none_or(|seen| !seen.contains(*value)))
                    .count(),
                values.len(),
            )
        })
        .collect_vec();
    let measured = counts.iter().map(|(kind, unseen, all)| format!("{kind} {unseen} of {all}")).join(", ");
    let passed = !counts.is_empty() && counts.iter().all(|(_, unseen, _)| *unseen > 0);
    build_result("in test and never in train", measured, "some of each", passed)
}
