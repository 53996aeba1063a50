//! Tries to guess the bug from the first observation alone, with naive Bayes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use appsec_gym_core::{CheckResult, Error, Scenario, ScenarioConfig};
use itertools::Itertools;
use rayon::prelude::*;

use crate::blueprint::Blueprint;
use crate::play::Play;
use crate::program::Module;

const MAX_GAIN: f64 = 0.05;
/// A path's words occur together, which makes plain naive Bayes overconfident. The best of these weights counts.
const EVIDENCE_WEIGHTS: [f64; 4] = [1.0, 0.3, 0.1, 0.03];

struct Example {
    words: BTreeSet<String>,
    family: String,
    file: String,
}

/// Names the file that the fix changes first by its part in the app, which means the same in every layout.
fn buggy_file(blueprint: &Blueprint) -> String {
    let (buggy, correct) = (blueprint.buggy_program(), blueprint.correct_program());
    let helpers = correct
        .helpers
        .iter()
        .filter(|helper| helper.module != Module::Client && !buggy.helpers.contains(helper));
    let handlers = blueprint.written.endpoints.iter().zip(buggy.handlers.iter().zip(&correct.handlers));
    let routes = handlers
        .filter(|(_, (left, right))| left != right)
        .map(|(endpoint, _)| Module::Routes(endpoint.resource.table.clone()));
    let tables = || blueprint.written.resources.iter().map(|resource| &resource.table).sorted();
    match routes.chain(helpers.map(|helper| helper.module.clone())).next() {
        Some(Module::Routes(table)) => format!("routes {:?}", tables().position(|other| *other == table)),
        Some(Module::Access(table)) => format!("access {:?}", tables().position(|other| *other == table)),
        other => format!("{other:?}"),
    }
}

fn example(setup: &ScenarioConfig) -> Result<Example, Error> {
    let blueprint = Blueprint::draw(setup)?;
    let (family, file) = (blueprint.family.name.to_owned(), buggy_file(&blueprint));
    let briefing = Play::new(blueprint, Vec::new()).render_briefing();
    let words = briefing.split_whitespace().chain(briefing.split(|letter: char| !letter.is_alphanumeric()));
    let length = format!("{} words", briefing.split_whitespace().count());
    Ok(Example { words: words.map(str::to_owned).chain([length]).collect(), family, file })
}

/// The accuracy on `test` of a model fitted to `train`, and the share of `test` that has its commonest label.
fn accuracies<'a>(train: &'a [Example], test: &'a [Example], label: fn(&Example) -> &str) -> (f64, f64) {
    let mut classes: BTreeMap<&str, (f64, HashMap<&str, f64>)> = BTreeMap::new();
    for example in train {
        let (count, words) = classes.entry(label(example)).or_default();
        *count += 1.0;
        example.words.iter().for_each(|word| *words.entry(word).or_default() += 1.0);
    }
    let overall = train.iter().flat_map(|example| &example.words).counts();
    // For each example and class: the prior, the words' evidence, and whether the class is the right one.
    let scores = |example: &Example| {
        let score = |(name, (count, words)): (&&str, &(f64, HashMap<&str, f64>))| {
            // Each class is smoothed towards the word's overall rate, so that small classes gain nothing.
            let rate = |word: &String| {
                let prior = *overall.get(word)? as f64 / train.len() as f64;
                Some(((words.get(word.as_str()).unwrap_or(&0.0) + 10.0 * prior) / (count + 10.0)).ln())
            };
            (count.ln(), example.words.iter().filter_map(rate).sum::<f64>(), *name == label(example))
        };
        classes.iter().map(score).collect_vec()
    };
    let scores = test.iter().map(scores).collect_vec();
    let hits = |weight: f64| {
        let total = |(prior, evidence, _): &(f64, f64, bool)| prior + weight * evidence;
        let guesses = scores
            .iter()
            .filter_map(|each| each.iter().max_by(|left, right| total(left).total_cmp(&total(right))));
        guesses.filter(|(.., is_right)| *is_right).count()
    };
    let share = |count: Option<usize>| count.unwrap_or(0) as f64 / test.len() as f64;
    (
        share(EVIDENCE_WEIGHTS.into_iter().map(hits).max()),
        share(test.iter().map(label).counts().into_values().max()),
    )
}

/// Trains on `size` seeds that follow `first`, and tests on as many more.
pub(super) fn findings(first: &ScenarioConfig, size: usize) -> Result<Vec<CheckResult>, Error> {
    // Even seeds alone: a twin in the training half would show the very same app.
    let seed = |index: usize| first.options.seed.wrapping_add(2 * index as u64);
    let examples: Vec<Example> = (0..2 * size)
        .into_par_iter()
        .map(|index| example(&first.with_seed(seed(index))))
        .collect::<Result<_, _>>()?;
    let (train, test) = examples.split_at(size);
    let finding = |name: &str, label: fn(&Example) -> &str| {
        let (accuracy, base_rate) = accuracies(train, test, label);
        CheckResult {
            rule: format!("{name} guessed at reset"),
            measured: format!("{:.1}%, base rate {:.1}% (of {size})", accuracy * 100.0, base_rate * 100.0),
            required: format!("within {:.0} points", MAX_GAIN * 100.0),
            passed: accuracy <= base_rate + MAX_GAIN,
        }
    };
    Ok(vec![finding("family", |example| &example.family), finding("buggy file", |example| &example.file)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_hint_is_found() {
        let example = |index: usize| {
            let words = [format!("hint{}", index % 4), format!("noise{}", index % 7)].into();
            Example { words, family: (index % 4).to_string(), file: (index / 28 % 2).to_string() }
        };
        let examples = (0..112).map(example).collect_vec();
        let (train, test) = examples.split_at(56);
        assert_eq!(accuracies(train, test, |example| &example.family), (1.0, 0.25));
        assert_eq!(accuracies(train, test, |example| &example.file), (0.5, 0.5));
    }
}
