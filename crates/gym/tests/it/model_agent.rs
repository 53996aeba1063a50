use std::time::Duration;

use appsec_gym_registry::model_client::{ModelSettings, extract_tool_calls};
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::{Run, StopReason};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::mock_endpoint::{
    MockEndpoint, MockResponse, build_calls_response, build_completion, build_error, build_solution_calls,
    build_solving_response, evaluate_model, record_episode,
};

fn evaluate_score(endpoint: &MockEndpoint) -> Option<f64> {
    evaluate_model(endpoint.settings(), 1, None).overall.mean_score
}

fn build_solving_text_response(request: &Value) -> MockResponse {
    let fenced = |(name, arguments): (&str, String)| {
        format!("```json\n{}\n```", json!({"tool_name": name, "arguments": arguments}))
    };
    build_completion(
        json!({"content": format!("Sure {{!}}\n{}", build_solution_calls(request).into_iter().map(fenced).collect::<String>())}),
    )
}

#[test]
fn parallel_calls_run_in_order_with_separate_results() {
    let endpoint = MockEndpoint::start(|request_index, request| {
        let calls = build_solution_calls(request);
        build_calls_response(if request_index == 0 { &calls[..2] } else { &calls[2..] })
    });
    let summary = evaluate_model(endpoint.settings(), 1, None).overall;
    assert_eq!((summary.mean_score, summary.tokens.unwrap().total_tokens()), (Some(1.0), 200));
    let messages = &endpoint.requests()[1].body["messages"];
    for call_index in 0..2 {
        assert_eq!(messages[3 + call_index]["tool_call_id"], messages[2]["tool_calls"][call_index]["id"]);
    }
    assert_ne!(messages[3]["tool_call_id"], messages[4]["tool_call_id"]);
}

#[test]
fn client_honors_retry_after() {
    let endpoint = MockEndpoint::start(|request_index, request| match request_index {
        0 => MockResponse { header: Some("Retry-After: 1"), ..build_error(429, "slow down") },
        _ => build_solving_response(request),
    });
    assert_eq!(evaluate_score(&endpoint), Some(1.0));
    let requests = endpoint.requests();
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
}

#[test]
fn client_retries_server_errors_invalid_bodies_and_timeouts() {
    let endpoint = MockEndpoint::start(|request_index, request| match request_index {
        0 => MockResponse { delay: Duration::from_secs(3), ..build_error(401, "too late to be read") },
        1 => build_error(503, "overloaded"),
        2 => MockResponse { body: "<html>".to_owned(), ..build_error(200, "") },
        _ => build_solving_response(request),
    });
    let report = evaluate_model(ModelSettings { request_timeout: Some(1), ..endpoint.settings() }, 1, None);
    assert_eq!(report.overall.mean_score, Some(1.0));
}

#[test]
fn aborted_response_and_transient_error_are_unscored() {
    fn build_aborted_response(choice: Value) -> MockResponse {
        MockResponse { body: json!({"choices": [choice]}).to_string(), ..build_error(200, "") }
    }
    let failures: [fn() -> MockResponse; 5] = [
        || build_aborted_response(json!({"message": {"content": ""}, "finish_reason": "error"})),
        || build_aborted_response(json!({"message": {"content": "I wi"}, "finish_reason": "abort"})),
        || build_aborted_response(json!({"message": {"content": ""}, "error": {"code": 502}})),
        || build_error(500, "Context size has been exceeded."),
        || build_error(500, "The request took too long"),
    ];
    for (case, failure) in failures.into_iter().enumerate() {
        let endpoint = MockEndpoint::start(move |request_index, request| match request_index {
            0 => build_calls_response(&build_solution_calls(request)[..1]),
            _ => failure(),
        });
        let summary = evaluate_model(endpoint.settings(), 1, None).overall;
        assert_eq!((summary.endpoint_errors, summary.mean_score), (1, None), "case {case}");
    }
}

#[test]
fn duplicate_call_ids_are_replaced() {
    let endpoint = MockEndpoint::start(|request_index, request| {
        let call = json!({"id": "call_0", "function": {"name": "answer", "arguments": "{}"}});
        if request_index == 0 {
            build_completion(json!({"tool_calls": [call, call]}))
        } else {
            build_solving_response(request)
        }
    });
    evaluate_score(&endpoint);
    let messages = &endpoint.requests()[1].body["messages"];
    assert_ne!(messages[3]["tool_call_id"], messages[4]["tool_call_id"]);
}

#[test]
fn failed_episode_is_unscored_and_rerun_on_resume() {
    let endpoint = MockEndpoint::start(|request_index, request| {
        if (1..3).contains(&request_index) {
            build_error(500, "down")
        } else {
            build_solving_response(request)
        }
    });
    let (settings, directory) =
        (ModelSettings { max_retries: Some(1), ..endpoint.settings() }, tempfile::tempdir().unwrap());
    let first = evaluate_model(settings.clone(), 3, Some(directory.path())).overall;
    assert_eq!((first.episodes, first.endpoint_errors, first.mean_score), (2, 1, None));
    let partial = first.partial.unwrap();
    assert_eq!((partial.scored_mean, partial.score_bounds), (1.0, [2.0 / 3.0, 1.0]));
    let second = evaluate_model(settings, 3, Some(directory.path())).overall;
    assert_eq!((second.episodes, second.endpoint_errors, endpoint.requests().len()), (3, 0, 5));
}

#[test]
fn permanent_error_stops_run_immediately() {
    for (status, message) in
        [(401, "bad key"), (404, "no such model"), (429, "insufficient_quota"), (307, "moved")]
    {
        let endpoint = MockEndpoint::start(move |_, _| MockResponse {
            header: Some("Location: /elsewhere"),
            ..build_error(status, message)
        });
        let report = evaluate_model(endpoint.settings(), 5, None);
        assert!(matches!(report.stop_reason, Some(StopReason::Failing(cause)) if cause.contains(message)));
        assert_eq!((report.overall.mean_score, endpoint.requests().len()), (None, 1));
    }
}

#[test]
fn truncated_and_empty_responses_count_as_steps_with_valid_history() {
    let endpoint = MockEndpoint::start(|request_index, request| match request_index {
        0 => build_calls_response(&[("answer", r#"{"question": 0, "su"#.to_owned())]),
        1 => build_completion(json!({"content": null, "tool_calls": []})),
        _ => build_solving_response(request),
    });
    let summary = evaluate_model(endpoint.settings(), 1, None).overall;
    assert_eq!((summary.mean_score, summary.mean_steps), (Some(1.0), Some(5.0)));
    let messages = &endpoint.requests()[2].body["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], "{}");
    assert!(messages[3]["content"].as_str().unwrap().contains("not a JSON object"));
    assert_eq!(messages[4]["content"], "(no reply)");
}

#[test]
fn model_without_tool_calls_is_scored() {
    let endpoint = MockEndpoint::start(|_, _| build_completion(json!({"content": "I am done."})));
    assert_eq!((evaluate_score(&endpoint), endpoint.requests().len()), (Some(0.0), 3));
}

#[test]
fn auto_mode_falls_back_to_text_calls() {
    let without_tools: [fn() -> MockResponse; 2] = [
        || build_error(400, "this model does not support tools"),
        || build_completion(json!({"content": "Hello"})),
    ];
    for answer in without_tools {
        let endpoint = MockEndpoint::start(move |_, request| {
            if request.get("tools").is_some() { answer() } else { build_solving_text_response(request) }
        });
        let (summary, _) = record_episode(endpoint.settings());
        assert_eq!(summary["mean_score"], 1.0);
        assert_eq!(summary["condition_changes"], json!({"text_tool_mode": 1}));
        assert!(
            endpoint.requests()[1].body["messages"][0]["content"]
                .as_str()
                .unwrap()
                .contains("Answer one question.")
        );
    }
}

#[test]
fn context_overflow_drops_oldest_turns() {
    let endpoint =
        MockEndpoint::start(|request_index, request| match request["messages"].as_array().unwrap().len() {
            5.. => build_error(400, "This model's maximum context length is 99 tokens"),
            _ => build_calls_response(&build_solution_calls(request)[request_index.min(2)..][..1]),
        });
    assert_eq!(evaluate_score(&endpoint), Some(1.0));
    assert!(
        endpoint.requests()[3].body["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains("Earlier steps were dropped")
    );
}

#[test]
fn briefing_overflow_is_endpoint_error() {
    let endpoint =
        MockEndpoint::start(|_, _| build_error(400, "the request exceeds the available context size"));
    let summary = evaluate_model(endpoint.settings(), 1, None).overall;
    assert_eq!((summary.endpoint_errors, summary.mean_score), (1, None));
}

#[test]
fn client_switches_to_max_completion_tokens() {
    let endpoint = MockEndpoint::start(|_, request| match request.get("max_tokens") {
        Some(_) => build_error(400, "Use 'max_completion_tokens' instead."),
        None => build_solving_response(request),
    });
    assert_eq!(
        evaluate_model(ModelSettings { max_tokens: Some(64), ..endpoint.settings() }, 1, None)
            .overall
            .mean_score,
        Some(1.0)
    );
    assert_eq!(endpoint.requests()[1].body["max_completion_tokens"], 64);
}

#[test]
fn token_budget_spans_resumed_runs() {
    let (endpoint, directory) =
        (MockEndpoint::start(|_, request| build_solving_response(request)), tempfile::tempdir().unwrap());
    for (budget, episodes) in [(250, 3), (250, 3), (500, 5)] {
        let report = evaluate_model(
            ModelSettings { token_budget: Some(budget), ..endpoint.settings() },
            9,
            Some(directory.path()),
        );
        assert_eq!((report.stop_reason, report.overall.episodes), (Some(StopReason::TokenBudget), episodes));
        assert_eq!(
            RunReport::from_run(&Run::open(directory.path()).unwrap()).stop_reason,
            Some(StopReason::TokenBudget)
        );
    }
}

#[test]
fn extraction_finds_calls_in_common_text_formats() {
    let texts = [
        r#"<tool_call>{"name": "submit", "arguments": {}}</tool_call>"#,
        r#"<think>{"tool_name": "answer"}</think> {"tool_name": "submit", "arguments": {}, "why": "done"}"#,
        r#"Given {"name": "nginx"}, I call [{"tool": "submit", "parameters": {}}]"#,
    ];
    for text in texts {
        assert_eq!(extract_tool_calls(text), [json!({"tool_name": "submit", "arguments": {}})], "{text}");
    }
}

proptest! {
    #[test]
    fn extraction_returns_only_objects(text in r#"(\{|\}|\[|"|:|,|tool_name|arguments|name|</think>|é|\\| |1){0,80}"#) {
        prop_assert!(extract_tool_calls(&text).iter().all(Value::is_object));
    }
}
