//! Tests reasoning, usage and the Responses API against mocks of the providers' formats.

use appsec_gym_registry::model_client::{ModelApi, ModelSettings};
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::{Run, StopReason};
use serde_json::{Value, json};

use crate::mock_endpoint::{
    MockEndpoint, MockResponse, build_completion, build_error, build_json_response,
    build_single_call_response, build_solution_calls, build_solving_response, evaluate_model, record_episode,
};

const RESPONSES_REQUIRED: &str = "Function tools with reasoning_effort are not supported for m in \
    /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";

fn select_assistant_messages(request: &Value) -> impl Iterator<Item = &Value> {
    request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant")
}

#[test]
fn reasoning_is_returned_unchanged_and_stored() {
    let reasoning_variants = [
        json!({"reasoning_content": "Add them."}),
        json!({"reasoning_content": ""}),
        json!({"reasoning": "Add them.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x", "id": null}]}),
        json!({"extra_content": {"google": {"thought_signature": "x"}}}),
    ];
    for reasoning in reasoning_variants {
        let expected = reasoning.clone();
        let endpoint = MockEndpoint::start(move |index, request| {
            let has_reasoning = |message: &Value| {
                expected.as_object().unwrap().iter().all(|(key, value)| message[key] == *value)
            };
            match index {
                _ if !select_assistant_messages(request).all(has_reasoning) => {
                    return build_error(400, "reasoning is missing");
                }
                1 => build_completion(json!({"content": "Next, the second sum."})),
                _ => build_single_call_response(request, index.saturating_sub(1)),
            }
            .with_members("/choices/0/message", expected.clone())
        });
        let (summary, trajectory) = record_episode(endpoint.settings());
        assert_eq!(summary["mean_score"], 1.0, "{reasoning}");
        for entry in &trajectory.entries[1..] {
            assert_eq!(entry.model_turn.as_ref().unwrap().reasoning.as_ref(), Some(&reasoning));
        }
    }
}

fn build_responses_output(index: usize, request: &Value) -> MockResponse {
    let (name, arguments) = &build_solution_calls(request)[index];
    build_json_response(
        200,
        json!({
            "status": "completed",
            "model": "m-2026-01-01",
            "output": [
                {"type": "reasoning", "id": format!("rs_{index}"), "summary": [], "encrypted_content": "opaque"},
                {"type": "function_call", "id": "fc", "call_id": format!("call_{index}"), "name": name, "arguments": arguments},
            ],
            "usage": {
                "input_tokens": 100 * (index + 1), "input_tokens_details": {"cached_tokens": 10},
                "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 40},
            },
        }),
    )
}

fn start_responses_only_endpoint() -> MockEndpoint {
    MockEndpoint::start(|_, request| match request["input"].as_array() {
        Some(input) => build_responses_output(input.len() / 3, request),
        None => {
            build_error(400, RESPONSES_REQUIRED).with_members("/error", json!({"param": "reasoning_effort"}))
        }
    })
}

#[test]
fn client_switches_to_responses_api_when_endpoint_requires_it() {
    let endpoint = start_responses_only_endpoint();
    let settings = ModelSettings {
        reasoning_effort: Some("high".to_owned()),
        max_tokens: Some(99),
        ..endpoint.settings()
    };
    let (summary, trajectory) = record_episode(settings);
    assert_eq!(summary["mean_score"], 1.0);
    assert_eq!(summary["condition_changes"], json!({"responses_api": 1}));
    assert_eq!(summary["served_models"], json!({"m-2026-01-01": 1}));
    assert_eq!(
        summary["tokens"],
        json!({"prompt_tokens": 600, "completion_tokens": 150, "reasoning_tokens": 120, "cached_tokens": 30})
    );
    let stored_reasoning = trajectory.entries[1].model_turn.as_ref().unwrap().reasoning.as_ref().unwrap();
    assert_eq!(stored_reasoning["items"][0]["id"], "rs_0");

    let request = &endpoint.requests()[2];
    assert_eq!(request.url, "/v1/responses");
    let body = &request.body;
    assert_eq!(body["input"][1], stored_reasoning["items"][0]);
    assert_eq!(
        body["input"][3],
        json!({"type": "function_call_output", "call_id": "call_0", "output": "Noted."})
    );
    assert_eq!(
        json!([
            body["store"],
            body["include"],
            body["reasoning"],
            body["max_output_tokens"],
            body["tools"][0]["strict"]
        ]),
        json!([false, ["reasoning.encrypted_content"], {"effort": "high"}, 99, false])
    );
}

#[test]
fn explicit_api_is_never_replaced() {
    let endpoint = start_responses_only_endpoint();
    let report = evaluate_model(ModelSettings { api: Some(ModelApi::Chat), ..endpoint.settings() }, 3, None);
    assert!(
        matches!(report.stop_reason, Some(StopReason::Failing(cause)) if cause.contains("--api responses"))
    );
    assert_eq!(endpoint.requests().len(), 1);

    let (summary, _) =
        record_episode(ModelSettings { api: Some(ModelApi::Responses), ..endpoint.settings() });
    assert_eq!((&summary["mean_score"], &summary["condition_changes"]), (&json!(1.0), &json!({})));
}

#[test]
fn responses_api_failures_are_scored_with_their_cause() {
    let reasoning = json!({"type": "reasoning", "id": "rs", "summary": []});
    let cases = [
        (
            json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": [reasoning]}),
            "length",
        ),
        (
            json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []}),
            "content_filter",
        ),
        (
            json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
            "refusal",
        ),
    ];
    for (body, cause) in cases {
        let endpoint = MockEndpoint::start(move |_, _| build_json_response(200, body.clone()));
        let (summary, _) =
            record_episode(ModelSettings { api: Some(ModelApi::Responses), ..endpoint.settings() });
        assert_eq!(summary["agent_failures"], json!({cause: 1, "gave_up": 1}));
        // The API rejects a reasoning item that no other item follows.
        assert_ne!(endpoint.requests()[1].body["input"][1]["type"], "reasoning");
    }
}

#[test]
fn token_budget_counts_reasoning_that_only_total_includes() {
    let endpoint = MockEndpoint::start(|_, request| {
        let usage =
            json!({"prompt_tokens": 300, "completion_tokens": 30, "total_tokens": 15_330, "cost": 0.25});
        build_solving_response(request).with_members("/usage", usage)
    });
    let report = evaluate_model(ModelSettings { token_budget: Some(20_000), ..endpoint.settings() }, 9, None);
    let tokens = report.overall.tokens.unwrap();
    assert_eq!((report.stop_reason, report.overall.episodes), (Some(StopReason::TokenBudget), 2));
    assert_eq!(
        (tokens.total_tokens(), tokens.reasoning_tokens, tokens.cost),
        (30_660, Some(30_000), Some(0.5))
    );
}

#[test]
fn rejected_reasoning_is_omitted_and_recorded() {
    let endpoint = MockEndpoint::start(|_, request| {
        if select_assistant_messages(request).any(|message| message.get("reasoning").is_some()) {
            return build_error(400, "'messages.2' : property 'reasoning' is unsupported");
        }
        build_single_call_response(request, select_assistant_messages(request).count())
            .with_members("/choices/0/message", json!({"reasoning": "Add them."}))
    });
    let (summary, _) = record_episode(endpoint.settings());
    assert_eq!(
        (&summary["mean_score"], &summary["condition_changes"]),
        (&json!(1.0), &json!({"reasoning_omitted": 1}))
    );
}

#[test]
fn tokens_of_stopped_episode_count_in_report_and_budget() {
    let endpoint = MockEndpoint::start(|_, request| {
        build_single_call_response(request, select_assistant_messages(request).count())
    });
    let directory = tempfile::tempdir().unwrap();
    for (budget, expected_tokens, expected_unplayed) in [(200, 200, 1), (200, 200, 1), (900, 500, 0)] {
        let settings = ModelSettings { token_budget: Some(budget), ..endpoint.settings() };
        let report = evaluate_model(settings, 1, Some(directory.path()));
        for report in [report, RunReport::from_run(&Run::open(directory.path()).unwrap())] {
            assert_eq!(report.overall.tokens.unwrap().total_tokens(), expected_tokens);
            assert_eq!((report.unplayed_episodes, report.errors.len()), (expected_unplayed, 0));
        }
    }
}

#[test]
fn smaller_plan_does_not_complete_stopped_run() {
    let endpoint = MockEndpoint::start(|_, request| build_solving_response(request));
    let directory = tempfile::tempdir().unwrap();
    evaluate_model(
        ModelSettings { token_budget: Some(500), ..endpoint.settings() },
        10,
        Some(directory.path()),
    );
    for (episode_count, expected_unplayed) in [(2, 5), (7, 3), (10, 0)] {
        assert!(evaluate_model(endpoint.settings(), episode_count, Some(directory.path())).is_complete());
        let report = RunReport::from_run(&Run::open(directory.path()).unwrap());
        assert_eq!(
            (report.unplayed_episodes, report.is_complete()),
            (expected_unplayed, expected_unplayed == 0)
        );
    }
}
