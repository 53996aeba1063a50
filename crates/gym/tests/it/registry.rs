//! Tests the options and settings that environments declare.

use appsec_gym_core::{EpisodeOptions, Error, RequestError};
use appsec_gym_registry::{Gym, Settings, parse_reset_options};
use serde_json::{Value, json};

fn resolve_options(options: Value) -> Result<EpisodeOptions, Error> {
    let gym = Gym::new(&Settings::default())?;
    Ok(gym.resolve_options(parse_reset_options(&options)?)?.1.options)
}

#[test]
fn declared_option_is_validated_against_its_task() {
    let cases = [
        (json!({"task": "triage", "framework": "django"}), "the task `triage` has no `framework` option"),
        (json!({"task": "repair", "framework": "rails"}), "unknown framework `rails`; valid: fastapi,"),
        (json!({"task": "repair", "framework": 3}), "`framework` must be a string"),
        (json!({"task": "repair", "framwork": 3}), "episode_id, framework, family"),
    ];
    for (options, expected) in cases {
        let error = resolve_options(options).unwrap_err();
        assert!(matches!(error, Error::Request(_)) && error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn unset_options_serialize_as_null_and_compare_equal_to_absent_ones() {
    let options = resolve_options(json!({"task": "repair", "seed": 1, "framework": "django"})).unwrap();
    let mut stored = json!(options);
    assert_eq!((&stored["framework"], stored.get("family")), (&json!("django"), Some(&Value::Null)));
    stored.as_object_mut().unwrap().remove("family");
    assert_eq!(serde_json::from_value::<EpisodeOptions>(stored).unwrap(), options);
}

#[test]
fn settings_reject_unknown_names_and_invalid_types() {
    let parse_settings = |overrides: Value| Settings::from_variables(overrides.as_object().unwrap()).err();
    assert!(parse_settings(json!({"advisories": ["a", "b"], "runbook": null})).is_none());
    assert!(matches!(
        parse_settings(json!({"advisory": "a"})),
        Some(Error::Request(RequestError::UnknownValue { kind: "setting", .. }))
    ));
    assert!(matches!(
        parse_settings(json!({"runbook": ["a"]})),
        Some(Error::Request(RequestError::InvalidValue { .. }))
    ));
}
