use appsec_gym_core::{EvalKey, ResetOptions, ScenarioConfig, Split};
use rand::Rng;
use serde_json::json;

use crate::resolve_options;

#[test]
fn invalid_option_error_lists_valid_values() {
    let cases = [
        (json!({"level": 1}), "unknown reset option `level`; valid: task_id, seed,"),
        (json!({"split": "dev"}), "unknown split `dev`; valid: train, validation, test"),
        (json!({"reward": "dense"}), "valid: final, shaped"),
        (json!({"difficulty": 4}), "`difficulty` must be an integer from 0 to 3, not 4"),
        (json!({"seed": -1}), "`seed` must be an integer from 0 to 18446744073709551615"),
        (json!({"max_steps": 0}), "from 1 to 1000"),
        (json!({"task": "a", "task_id": "b"}), "disagree"),
        (json!([]), "must be an object"),
    ];
    for (options, message) in cases {
        let error = ResetOptions::from_json(&options, []).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn option_parser_accepts_aliases_nulls_and_quoted_numbers() {
    let options = resolve_options(
        json!({"task": "sums", "seed": u64::MAX.to_string(), "split": "hidden_eval", "family": null}),
    );
    assert_eq!(
        (options.seed, options.split, options.difficulty, options.max_steps),
        (u64::MAX, Split::Test, 1, 6)
    );
}

#[test]
fn default_seeds_differ() {
    assert_ne!(resolve_options(json!({})).seed, resolve_options(json!({})).seed);
}

#[test]
fn eval_key_affects_only_test_split() {
    let draw_number = |split: &str, secret: Option<&str>| {
        ScenarioConfig::new(resolve_options(json!({"seed": 1, "split": split})), secret.map(EvalKey::new))
            .create_rng("x")
            .next_u64()
    };
    assert_eq!(draw_number("train", None), draw_number("train", Some("a")));
    assert_ne!(draw_number("train", None), draw_number("test", None));
    assert_ne!(draw_number("test", None), draw_number("test", Some("a")));
    assert_ne!(draw_number("test", Some("a")), draw_number("test", Some("b")));
}

#[test]
fn twins_share_only_pair_stream() {
    let config = ScenarioConfig::new(resolve_options(json!({"seed": 4})), None);
    assert_eq!(config.create_pair_rng("x").next_u64(), config.with_seed(5).create_pair_rng("x").next_u64());
    assert_ne!(config.create_pair_rng("x").next_u64(), config.with_seed(3).create_pair_rng("x").next_u64());
    assert_ne!(config.create_rng("x").next_u64(), config.with_seed(5).create_rng("x").next_u64());
}
