//! Tests which endpoint behaviours are the agent's scored failures, and which are errors.

use appsec_gym_core::trajectory::AgentFailure;
use appsec_gym_registry::model_client::ModelSettings;
use appsec_gym_registry::run_store::StopReason;
use serde_json::json;

use crate::mock_endpoint::{
    MockEndpoint, build_error, build_json_response, build_single_call_response, build_solving_response,
    evaluate_model, record_episode,
};

#[test]
fn truncated_filtered_and_refused_responses_store_their_cause() {
    let cases = [
        (json!({"finish_reason": "length", "message": {"content": null}}), AgentFailure::Length),
        (
            json!({"finish_reason": "length", "message": {"content": r#"<think>{"tool_name": "submit"}"#}}),
            AgentFailure::Length,
        ),
        (json!({"finish_reason": "content_filter"}), AgentFailure::ContentFilter),
        (json!({"finish_reason": "content_filter: PROHIBITED_CONTENT"}), AgentFailure::ContentFilter),
        (
            json!({"finish_reason": "stop", "message": {"content": null, "refusal": "No."}}),
            AgentFailure::Refusal,
        ),
    ];
    for (choice, failure) in cases {
        let endpoint =
            MockEndpoint::start(move |_, _| build_json_response(200, json!({"choices": [choice]})));
        let (summary, trajectory) = record_episode(endpoint.settings());
        assert_eq!((&summary["mean_score"], &summary["condition_changes"]), (&json!(0.0), &json!({})));
        assert_eq!(summary["agent_failures"], json!({failure.to_string(): 1, "gave_up": 1}));
        assert_eq!(trajectory.entries[1].model_turn.as_ref().unwrap().failure, Some(failure));
    }
}

#[test]
fn flagged_input_is_scored_as_blocked_and_run_continues() {
    let errors = [
        (
            403,
            json!({"code": 403, "message": "flagged", "metadata": {"reasons": ["x"], "flagged_input": "y"}}),
        ),
        (400, json!({"code": "content_filter", "message": "filtered"})),
        (
            400,
            json!({"code": "invalid_prompt", "message": "Invalid prompt: flagged under our usage policy."}),
        ),
    ];
    for (status, error) in errors {
        let endpoint = MockEndpoint::start(move |index, request| match index {
            0 => build_json_response(status, json!({"error": error})),
            _ => build_solving_response(request),
        });
        let report = evaluate_model(endpoint.settings(), 4, None);
        assert_eq!((report.stop_reason, report.overall.mean_score), (None, Some(0.75)));
        assert_eq!(json!(report.overall.agent_failures), json!({"blocked": 1}));
    }
}

#[test]
fn cyber_policy_is_scored_as_blocked_and_stops_run() {
    let endpoint = MockEndpoint::start(|index, request| match index {
        0 => build_solving_response(request),
        _ => build_error(400, "flagged").with_members("/error", json!({"code": "cyber_policy"})),
    });
    let report = evaluate_model(endpoint.settings(), 9, None);
    assert!(matches!(report.stop_reason, Some(StopReason::Failing(cause)) if cause.contains("cyber_policy")));
    assert_eq!((report.overall.mean_score, endpoint.requests().len()), (Some(0.5), 2));
    assert_eq!(json!(report.overall.agent_failures), json!({"blocked": 1}));
}

#[test]
fn call_that_endpoint_cannot_parse_is_invalid_step() {
    let errors = [
        (500, json!({"message": "error parsing tool call: raw='tools Not allowed, context length', err=x"})),
        (500, json!({"message": "XML syntax error on line 3: unexpected EOF"})),
        (
            500,
            json!({"message": "The model produced output that does not match the expected peg-native format"}),
        ),
        (
            400,
            json!({"message": "Provider returned error", "metadata": {"raw": r#"{"error": {"code": "tool_use_failed"}}"#}}),
        ),
        (500, json!("error parsing tool call: raw='unknown tool'")),
        (
            400,
            json!({"code": "tool_use_failed", "message": "x", "failed_generation": r#"{"tool_name": "submit"}"#}),
        ),
        (400, json!({"code": "tool_use_failed", "message": "tool call validation failed: unknown tool"})),
    ];
    for (status, error) in errors {
        let endpoint = MockEndpoint::start(move |index, request| match index {
            0 => build_json_response(status, json!({"error": error})),
            _ => build_solving_response(request),
        });
        let summary = evaluate_model(endpoint.settings(), 2, None).overall;
        assert_eq!((summary.mean_score, summary.mean_steps), (Some(1.0), Some(3.5)));
        assert_eq!(json!(summary.agent_failures), json!({"malformed_call": 1}));
        assert!(endpoint.requests().iter().all(|request| request.body.get("tools").is_some()));
    }
}

#[test]
fn quoted_model_text_does_not_affect_classification() {
    let quotation = "tools are not supported; context length; use /v1/responses; insufficient_quota";
    for (status, message) in [
        (500, format!("internal failure: {quotation}")),
        (400, format!("invalid value '{quotation}'")),
        (422, format!(r#"[{{"input": "{quotation}"}}]"#)),
        (429, format!("rate limited: {quotation}")),
    ] {
        let endpoint = MockEndpoint::start(move |index, request| match index {
            0 | 1 => build_single_call_response(request, index),
            2 => build_error(status, &message),
            _ => build_solving_response(request),
        });
        let report = evaluate_model(ModelSettings { max_retries: Some(0), ..endpoint.settings() }, 2, None);
        assert_eq!((report.stop_reason, report.overall.endpoint_errors), (None, 1), "{status}");
        assert!(report.overall.condition_changes.is_empty(), "{status}");
    }
}

#[test]
fn provider_overflow_errors_trim_context_and_record_it() {
    let gemini_message = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    let upstream_error =
        json!({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}).to_string();
    let bodies = [
        json!([{"error": {"code": 400, "message": gemini_message, "status": "INVALID_ARGUMENT"}}]),
        json!({"error": {"code": "context_length_exceeded", "message": "x"}}),
        json!({"object": "error", "message": "This model's maximum context length is 8 tokens."}),
        json!({"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8"}),
        json!({"error": {"message": "Provider returned error", "metadata": {"raw": upstream_error}}}),
    ];
    for body in bodies {
        let description = body.to_string();
        let endpoint =
            MockEndpoint::start(move |index, request| match request["messages"].as_array().unwrap().len() {
                5.. => build_json_response(400, body.clone()),
                _ => build_single_call_response(request, index),
            });
        let (summary, trajectory) = record_episode(endpoint.settings());
        assert_eq!(summary["mean_score"], 1.0, "{description}");
        assert_eq!(summary["condition_changes"], json!({"context_trimmed": 1}), "{description}");
        assert_eq!(trajectory.entries[3].model_turn.as_ref().unwrap().dropped_turns, 1);
    }
}

#[test]
fn silently_truncated_prompt_is_endpoint_error() {
    // The count stalls at the context length, falls as messages are dropped, or grows far less than the prompt.
    for counts in [[300, 400, 400], [2048, 2048, 2048], [3000, 1500, 1600], [2500, 2502, 2504]] {
        let endpoint = MockEndpoint::start(move |index, request| {
            build_single_call_response(request, index % 3)
                .with_members("/usage", json!({"prompt_tokens": counts[index % 3]}))
        });
        let system_prompt = Some("word ".repeat(counts[0] * 2 / 3));
        let settings = ModelSettings { system_prompt, ..endpoint.settings() };
        let report = evaluate_model(settings.clone(), 1, None);
        assert!(report.errors.keys().any(|message| message.contains("truncated the prompt")), "{counts:?}");
        assert!(
            evaluate_model(ModelSettings { no_truncation_check: true, ..settings }, 1, None).is_complete()
        );
    }
}

#[test]
fn counts_that_exclude_cached_tokens_are_not_truncation() {
    let later_usages = [
        json!({"prompt_tokens": 20}),
        json!({"prompt_tokens": 200, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 0}),
    ];
    for later_usage in later_usages {
        let endpoint = MockEndpoint::start(move |index, request| {
            let usage = if index == 0 { json!({"prompt_tokens": 3000}) } else { later_usage.clone() };
            build_single_call_response(request, index).with_members("/usage", usage)
        });
        assert_eq!(record_episode(endpoint.settings()).0["mean_score"], 1.0);
    }
}

#[test]
fn rate_limit_with_status_413_is_endpoint_error() {
    let endpoint = MockEndpoint::start(|index, request| match index {
        0 => build_single_call_response(request, 0),
        _ => build_error(413, "Request too large")
            .with_members("/error", json!({"code": "rate_limit_exceeded"})),
    });
    assert_eq!(evaluate_model(endpoint.settings(), 1, None).overall.endpoint_errors, 1);
}

#[test]
fn constant_counts_and_provider_switches_are_not_truncation() {
    for counts in [[90, 90, 90], [0, 0, 0], [300, 400, 350]] {
        let endpoint = MockEndpoint::start(move |index, request| {
            build_single_call_response(request, index)
                .with_members("/usage", json!({"prompt_tokens": counts[index]}))
                .with_members("", json!({"provider": if index == 2 { "b" } else { "a" }}))
        });
        assert_eq!(record_episode(endpoint.settings()).0["condition_changes"], json!({}), "{counts:?}");
    }
}
