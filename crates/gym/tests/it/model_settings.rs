//! Tests that model settings reach the request, identify the run, and keep secrets out of it.

use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions};
use appsec_gym_registry::model_client::{ModelApi, ModelSettings};
use serde_json::{Value, json};

use crate::create_sums_gym;
use crate::mock_endpoint::{MockEndpoint, build_error, build_solving_response, evaluate_model};

fn merge_settings(settings: ModelSettings, changes: Value) -> ModelSettings {
    let mut merged = json!(settings);
    json_patch::merge(&mut merged, &changes);
    serde_json::from_value(merged).unwrap()
}

fn get_error(plan: &EvaluationPlan, settings: ModelSettings, options: RunOptions<'_>) -> String {
    create_sums_gym(None)
        .evaluate_agent(plan, &AgentConfig::Model(settings), options)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn settings_reach_request() {
    let endpoint = MockEndpoint::start(|_, request| build_solving_response(request));
    let changes = json!({
        "top_p": 0.5, "reasoning_effort": "low", "system_prompt": "Be brief.",
        "extra_body": {"chat_template_kwargs": {"enable_thinking": true}}, "header": {"X-Team": "a: b"},
    });
    evaluate_model(merge_settings(endpoint.settings(), changes), 1, None);
    let request = &endpoint.requests()[0];
    let body = &request.body;
    assert_eq!(
        json!([
            body["top_p"],
            body["reasoning_effort"],
            body["messages"][0]["content"],
            body["chat_template_kwargs"]
        ]),
        json!([0.5, "low", "Be brief.", {"enable_thinking": true}])
    );
    assert!(body.get("temperature").is_none());
    assert!(request.headers.contains(&"x-team: a: b".to_owned()), "{:?}", request.headers);
}

#[test]
fn resume_names_each_setting_that_differs() {
    let [endpoint, other_endpoint] =
        [(); 2].map(|()| MockEndpoint::start(|_, request| build_solving_response(request)));
    let directory = tempfile::tempdir().unwrap();
    let plan = EvaluationPlan { agent_name: Some("mine".to_owned()), ..EvaluationPlan::new("sums", 1) };
    let options = RunOptions { output_directory: Some(directory.path()), ..RunOptions::default() };
    let evaluation =
        create_sums_gym(None).evaluate_agent(&plan, &AgentConfig::Model(endpoint.settings()), options);
    assert_eq!(evaluation.unwrap().records[0].header.agent, "mine");
    let changes = json!({
        "base_url": other_endpoint.settings().base_url, "model": "other", "api": ModelApi::Responses, "top_p": 0.5,
        "reasoning_effort": "low", "system_prompt": "x", "extra_body": {"seed": 1}, "header": ["X-Virtual-Key: b"],
    });
    for (name, value) in changes.as_object().unwrap() {
        let error = get_error(&plan, merge_settings(endpoint.settings(), json!({name: value})), options);
        assert!(error.contains(&format!("`{name}` was")), "{error}");
    }
    assert_eq!((endpoint.requests().len(), other_endpoint.requests().len()), (1, 0));
}

#[test]
fn secrets_never_reach_run_and_keys_can_rotate() {
    let endpoint = MockEndpoint::start(|index, request| match index {
        0 => build_error(400, "rejected secret-one, secret-two, secret-three and /v1?code=secret-four"),
        _ => build_solving_response(request)
            .with_members("/choices/0/message", json!({"content": "secret-one"})),
    });
    let create_settings = |key: &str| {
        let changes = json!({
            "header": [format!("Authorization: Bearer {key}"), "X-Custom: secret-two"],
            "extra_body": {"upstream": {"api_key": "secret-three"}, "vertex_credentials": {"id": "secret-five"}},
            "base_url": format!("{}?code=secret-four", endpoint.settings().base_url.unwrap()),
        });
        merge_settings(endpoint.settings(), changes)
    };
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(
        evaluate_model(create_settings("secret-one"), 2, Some(directory.path())).overall.endpoint_errors,
        1
    );
    for entry in std::fs::read_dir(directory.path()).unwrap() {
        let content = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        assert!(!content.contains("secret-"), "{content}");
    }
    assert!(evaluate_model(create_settings("rotated-key"), 2, Some(directory.path())).is_complete());
}

#[test]
fn invalid_settings_are_rejected_before_any_request() {
    let endpoint = MockEndpoint::start(|_, request| build_solving_response(request));
    for (changes, expected) in [
        (json!({"header": "secret-without-name"}), "--header number 1 must have the form"),
        (json!({"header": ["A: b", "C: secret\r\nD: e"]}), "--header number 2"),
        (json!({"extra_body": {"stream": true}}), "must not set `stream`"),
    ] {
        let settings = merge_settings(endpoint.settings(), changes);
        let error = get_error(&EvaluationPlan::new("sums", 1), settings, RunOptions::default());
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    assert!(endpoint.requests().is_empty());
}

#[test]
fn redaction_leaves_ordinary_words_in_actions() {
    let endpoint = MockEndpoint::start(|_, request| build_solving_response(request));
    let changes = json!({"header": "X-Api-Key: question", "extra_body": {"prompt_cache_key": "question"}});
    assert_eq!(
        evaluate_model(merge_settings(endpoint.settings(), changes), 1, None).overall.mean_score,
        Some(1.0)
    );
}
