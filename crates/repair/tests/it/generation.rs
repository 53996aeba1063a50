use appsec_gym_core::{Environment, Exporter};
use appsec_gym_repair::{FAMILIES, RepairEnvironment, Runs, examine};
use itertools::{Itertools, iproduct};
use serde_json::json;

use crate::{FRAMEWORKS, Game, MAX_SEARCH_SEEDS, played, setup, solver_calls};

#[test]
fn a_sample_of_every_family_behaves_when_run() {
    let sample = FAMILIES.iter().zip(FRAMEWORKS.iter().cycle()).zip(0..).map(|((family, framework), seed)| {
        let difficulty = [1, 0, 2, 1, 0, 1, 2, 3][seed % 8];
        setup(json!({ "seed": seed, "split": "test", "difficulty": difficulty, "family": family.name, "framework": framework }))
    });
    for finding in examine(&sample.collect_vec(), Runs::Every).unwrap() {
        assert!(finding.passed, "{finding:?}");
    }
}

#[test]
fn express_fails_on_an_absent_row_as_the_interpreter_does() {
    let sample = [(0, 1), (0, 2), (1, 0)].map(|(seed, difficulty)| {
        setup(json!({ "seed": seed, "difficulty": difficulty, "family": "bulk_unchecked", "framework": "express" }))
    });
    for finding in examine(&sample, Runs::Sample).unwrap() {
        assert!(finding.passed, "{finding:?}");
    }
}

#[test]
fn every_family_finds_a_place_at_every_difficulty() {
    for (family, difficulty, seed) in iproduct!(&FAMILIES, 0..4, 0..12) {
        let options =
            json!({ "seed": seed, "split": "test", "difficulty": difficulty, "family": family.name });
        assert!(RepairEnvironment.create_scenario(&setup(options.clone())).is_ok(), "{options}");
    }
}

#[test]
fn the_easiest_briefing_names_every_word_of_its_fix() {
    let words = |text: &str| {
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').map(str::to_owned).collect_vec()
    };
    let known = words("id role or and not in includes length");
    for (split, seed) in iproduct!(["train", "test"], 0..60) {
        let setup = setup(json!({ "seed": seed, "split": split, "difficulty": 0 }));
        let shown = words(Game::new(&setup).first.observation.text());
        let [patch] = solver_calls(&setup, "patch_file").try_into().unwrap();
        for word in words(patch["arguments"]["new"].as_str().unwrap()) {
            assert!(shown.contains(&word) || known.contains(&word), "{split} {seed}: `{word}`");
        }
    }
}

#[test]
fn a_held_out_family_is_refused_outside_the_test_split() {
    let error = RepairEnvironment
        .create_scenario(&setup(json!({ "seed": 1, "family": "shared_cache" })))
        .err()
        .unwrap();
    assert_eq!(error.to_string(), "the family `shared_cache` is held out: it needs the `test` split");
}

#[test]
fn hard_apps_have_15_to_40_files_and_at_most_60_routes() {
    for (difficulty, seed) in iproduct!(2..4, 0..30) {
        let listed = Game::new(&setup(json!({ "seed": seed, "difficulty": difficulty })))
            .call("list_routes", json!({}));
        let count = |key: &str| listed["workspace_summary"][key].as_array().unwrap().len();
        assert!((15..=40).contains(&(count("editable_files") + count("read_only_files"))), "seed {seed}");
        assert!((20..=60).contains(&count("routes")), "seed {seed}");
    }
}

#[test]
fn twins_share_their_code_and_differ_in_policy() {
    let at = |seed: u64| {
        setup(json!({ "seed": seed, "difficulty": 2, "family": "cross_tenant", "framework": "django" }))
    };
    let is_twin = |seed: &u64| {
        RepairEnvironment
            .create_scenario(&at(*seed))
            .unwrap()
            .view()
            .labels()
            .iter()
            .any(|(name, _)| *name == "pair")
    };
    let seed = (0..MAX_SEARCH_SEEDS)
        .step_by(2)
        .find(is_twin)
        .unwrap_or_else(|| panic!("no even seed below {MAX_SEARCH_SEEDS} has a `pair` label"));
    let [mut first, mut second] = [seed, seed + 1].map(|seed| Game::new(&at(seed)));
    assert_eq!(first.first, second.first);
    assert_ne!(first.text("inspect_policy_graph", json!({})), second.text("inspect_policy_graph", json!({})));
    for patch in solver_calls(&at(seed), "patch_file") {
        assert_eq!(second.step(&patch)["text"], "Patched.");
    }
    assert_eq!(second.submit()["success"], false);
    assert_eq!(played("solver", &at(seed))["score"], 1.0);

    let folder = tempfile::tempdir().unwrap();
    RepairEnvironment.export(&at(seed), folder.path(), false).unwrap();
    assert!(RepairEnvironment.import(&at(seed), folder.path()).is_ok());
    assert!(
        RepairEnvironment
            .import(&at(seed + 1), folder.path())
            .unwrap_err()
            .to_string()
            .contains("not this scenario")
    );
}

#[test]
fn scenario_without_bug_succeeds_only_when_submitted() {
    let config = (0..crate::MAX_SEARCH_SEEDS)
        .map(|seed| setup(json!({ "seed": seed, "family": "public_route" })))
        .find(|config| crate::Game::new(config).episode.metadata().nothing_to_find)
        .unwrap();
    assert_eq!(crate::Game::new(&config).submit()["success"], true);
    let mut episode = crate::Game::new(&config).episode;
    episode.finish().unwrap();
    let outcome = episode.outcome().unwrap();
    assert_eq!((outcome.score, outcome.success), (0.0, false));
    assert!(episode.explain_grade().unwrap().iter().any(|check| !check.passed));
}
