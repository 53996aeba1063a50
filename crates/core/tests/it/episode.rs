use appsec_gym_core::{MAX_ACTION_BYTES, build_tool_call};
use appsec_gym_testkit::{Defect, build_answer, build_submit, compute_sums};
use serde_json::json;

use crate::start_episode;

#[test]
fn final_reward_is_given_once_on_last_step() {
    let (mut episode, first_step) = start_episode(None, json!({}));
    let sums = compute_sums(first_step.observation.text());
    assert_eq!(episode.step(&build_answer(0, sums[0])).unwrap().reward, Some(0.0));
    let last_step = episode.step(&build_submit()).unwrap();
    assert_eq!((last_step.reward, last_step.done), (Some(0.5), true));
    assert_eq!(last_step.observation.to_value()["score_breakdown"], json!({"sums": 0.5}));

    let after = episode.step(&build_answer(1, sums[1])).unwrap();
    assert_eq!((after.reward, after.done), (Some(0.0), true));
    assert_eq!(after.observation.to_value()["score"], 0.5);
    assert_eq!(episode.state().step_count, 2);
}

#[test]
fn shaped_reward_is_given_once_and_revoked_for_wrong_answers() {
    let (mut episode, _) = start_episode(None, json!({"reward": "shaped"}));
    let rewards = [build_answer(0, 1), build_answer(0, 2), build_answer(1, 3), build_submit()]
        .map(|action| episode.step(&action).unwrap().reward);
    assert_eq!(rewards, [0.05, 0.0, 0.05, -0.1].map(Some));
}

#[test]
fn invalid_action_counts_as_step_and_reports_cause() {
    let cases = [
        (json!(5), "an action is {"),
        (json!({"question": 0}), "no `tool_name`"),
        (json!({"tool_name": "answer", "sum": 1}), "`sum` belongs inside `arguments`"),
        (build_tool_call("guess", json!({})), "unknown tool `guess`; valid: answer, submit"),
        (build_tool_call("answer", json!({"question": 0})), "missing field `sum`"),
        (build_tool_call("answer", json!({"question": 0, "sum": "x"})), "answer.sum: invalid type"),
        (build_tool_call("answer", json!("{\"question\":")), "`arguments` is not a JSON object"),
        (build_tool_call("answer", json!({"remark": "x".repeat(MAX_ACTION_BYTES)})), "larger than the limit"),
        (build_answer(9, 1), "no question 9"),
    ];
    for (action, cause) in cases {
        let (mut episode, _) = start_episode(None, json!({}));
        let observation = episode.step(&action).unwrap().observation.to_value();
        assert!(observation["error"].as_str().unwrap().contains(cause), "{observation}");
        assert_eq!(observation["step_count"], 1);
    }
}

#[test]
fn action_parser_accepts_client_variants() {
    let actions = [
        json!({"tool_name": "answer", "arguments": {"question": 0, "sum": 1, "unset": null}, "metadata": {}}),
        json!({"type": "call_tool", "tool_name": "answer", "arguments": "{\"question\": 0, \"sum\": 1}"}),
    ];
    for action in actions {
        let (mut episode, _) = start_episode(None, json!({}));
        assert_eq!(episode.step(&action).unwrap().observation.text(), "Noted.");
    }
}

#[test]
fn step_limit_and_finish_score_partial_work() {
    let (mut limited, first_step) = start_episode(None, json!({"seed": 1, "max_steps": 1}));
    let correct_action = build_answer(0, compute_sums(first_step.observation.text())[0]);
    assert_eq!(limited.step(&correct_action).unwrap().reward, Some(0.5));
    assert_eq!(limited.outcome().unwrap().end_reason, "max_steps");

    let (mut abandoned, _) = start_episode(None, json!({"seed": 1}));
    abandoned.step(&correct_action).unwrap();
    assert_eq!(abandoned.finish().unwrap().reward, Some(0.5));
    let outcome = abandoned.outcome().unwrap();
    assert_eq!((outcome.end_reason.as_str(), outcome.steps), ("finished", 1));
}

#[test]
fn environment_error_is_unscored_and_retryable() {
    let (mut episode, first_step) = start_episode(Some(Defect::FailsOnce), json!({}));
    episode.step(&build_answer(0, compute_sums(first_step.observation.text())[0])).unwrap();
    assert_eq!(episode.step(&build_submit()).unwrap_err().to_string(), "planted fault");
    assert_eq!(episode.outcome(), None);
    assert_eq!(episode.step(&build_submit()).unwrap().reward, Some(0.5));
    assert_eq!(episode.take_trajectory("test").unwrap().actions().count(), 2);
}

#[test]
fn panic_poisons_episode() {
    let (mut episode, _) = start_episode(Some(Defect::Panics), json!({}));
    assert!(episode.step(&build_answer(0, 1)).unwrap_err().to_string().contains("planted panic"));
    assert!(episode.finish().is_err());
    assert_eq!(episode.outcome(), None);
}

#[test]
fn tool_schemas_derive_from_tool_enum() {
    let (episode, _) = start_episode(None, json!({}));
    let expected = json!([
        {"name": "answer", "description": "Answer one question.", "input_schema": {
            "type": "object",
            "properties": {
                "question": {"description": "0 or 1.", "type": "integer", "minimum": 0},
                "sum": {"type": "integer", "minimum": 0},
                "remark": {"type": "string"},
            },
            "required": ["question", "sum"],
        }},
        {"name": "submit", "description": "End the episode.", "input_schema": {"type": "object", "properties": {}}},
    ]);
    assert_eq!(json!(episode.tools()), expected);
}

#[test]
fn deferred_grading_returns_same_last_step() {
    let run_episode = |ungraded: bool| {
        let (mut episode, first_step) = start_episode(None, json!({"seed": 1}));
        episode.step_ungraded(&build_answer(0, compute_sums(first_step.observation.text())[0])).unwrap();
        if !ungraded {
            return episode.step(&build_submit()).unwrap();
        }
        let pending = episode.step_ungraded(&build_submit()).unwrap();
        assert_eq!((pending.reward, pending.done, episode.outcome()), (None, true, None));
        episode.finish().unwrap()
    };
    assert_eq!(run_episode(true), run_episode(false));
}
