use appsec_gym_core::{Error, build_tool_call};
use serde_json::{Value, json};

use crate::{EpisodeFixture, build_close_call};

const TASK_IDS: [&str; 3] = ["task_classify_severity", "task_mixed_applicability", "task_full_triage"];

/// Returns the fixture of the classic task `number`, counted from 1.
fn create_task_fixture(number: usize) -> EpisodeFixture {
    EpisodeFixture::new(json!({ "task_id": TASK_IDS[number - 1] }))
}

/// Returns an action in the format of ArmorFlo's typed client: every field is present, and `fields` overrides the
/// empty defaults.
fn build_flat_action(action_type: &str, fields: Value) -> Value {
    let mut action = json!({
        "action_type": action_type, "metadata": {}, "query": "", "severity_tier": "", "affected_components": [],
        "cvss_score_estimate": 0.0, "cve_id": "", "asset_id": "", "applicable": true, "inapplicability_reason": "",
        "remediation_plan": [], "team": "", "justification": "", "defer_reason": "", "defer_until": "",
        "resolution_summary": "",
    });
    action.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    action
}

fn grade_request(request: Value) -> Result<Value, Error> {
    appsec_gym_triage::CLASSIC_API.grade_request.unwrap()(request.as_object().unwrap()).unwrap()
}

#[test]
fn solver_scores_one_within_par_and_immediate_close_scores_zero() {
    for (number, par_steps) in [(1, 5), (2, 10), (3, 18)] {
        let solved = create_task_fixture(number).run_agent("solver").outcome().unwrap();
        assert!(solved.score == 1.0 && solved.success && solved.steps <= par_steps, "{solved:?}");
        assert_eq!(create_task_fixture(number).run_actions(&[build_close_call("")]).score, 0.0);
        assert_eq!(create_task_fixture(number).run_agent("paste").outcome().unwrap().score, 0.0);
    }
}

#[test]
fn computed_answers_match_published_answers() {
    let collect_expected = |number: usize, subject: &str| -> Vec<String> {
        let explanations = create_task_fixture(number).run_agent("solver").explain_grade().unwrap();
        explanations
            .into_iter()
            .filter(|explanation| explanation.subject.ends_with(subject))
            .map(|explanation| explanation.expected)
            .collect()
    };
    assert_eq!(collect_expected(1, "affects"), ["AST-001, AST-002"]);
    assert_eq!(collect_expected(2, "affects"), ["AST-010", "AST-011", "none"]);
    let ssh = "AST-022, AST-023";
    assert_eq!(
        collect_expected(3, "affects"),
        ["AST-024", ssh, "AST-020", "none", "none", "AST-026", "AST-025", ssh]
    );
    assert_eq!(collect_expected(2, "order"), ["AST-010, then AST-011"]);
    assert_eq!(
        collect_expected(3, "order"),
        ["AST-025, then AST-022, then AST-020, then AST-023, then AST-024, AST-026"]
    );
    assert_eq!((collect_expected(2, "security team").len(), collect_expected(2, "team").len()), (1, 1));
    assert_eq!((collect_expected(3, "management team").len(), collect_expected(3, "team").len()), (1, 1));

    let reports = create_task_fixture(3).start_episode().1.observation.to_value()["reports"].clone();
    let scores: Vec<f64> =
        reports.as_array().unwrap().iter().map(|report| report["cvss_score"].as_f64().unwrap()).collect();
    assert_eq!(scores, [10.0, 8.1, 8.6, 8.2, 10.0, 8.3, 9.8, 5.9]);
}

#[test]
fn flat_actions_execute_and_step_reward_equals_running_score() {
    let (mut episode, first) = create_task_fixture(1).start_episode();
    assert_eq!(first.observation.to_value()["reports"][0]["cvss_vector"]["scope"], "CHANGED");
    let mut execute_step =
        |action_type, fields| episode.step(&build_flat_action(action_type, fields)).unwrap();
    assert_eq!(
        execute_step("classify", json!({ "severity_tier": "CRITICAL", "cvss_score_estimate": 10.0 })).reward,
        Some(0.6667)
    );
    execute_step("check_applicability", json!({ "cve_id": "CVE-2021-44228", "asset_id": "AST-001" }));
    execute_step("check_applicability", json!({ "cve_id": "CVE-2021-44228", "asset_id": "AST-002" }));
    let cleared = json!({ "cve_id": "CVE-2021-44228", "asset_id": "AST-003", "applicable": false, "inapplicability_reason": "new" });
    let observation = execute_step("check_applicability", cleared).observation.to_value();
    assert_eq!(
        observation["applicability_decisions"]["CVE-2021-44228"]["AST-003"],
        json!({ "applicable": false, "reason": "new" })
    );
    assert!(observation["report_id"] == "RPT-001" && observation.get("score_breakdown").is_none());
    let summary = "Critical Log4j RCE. Upgrade AST-001 and AST-002 to 2.17.1; AST-003 is not affected.";
    let last_step = execute_step("close", json!({ "resolution_summary": summary }));
    assert_eq!((last_step.reward, last_step.done), (Some(1.0), true));
}

#[test]
fn flat_action_finds_report_id_in_any_field_and_rejects_unknown_fields() {
    for fields in [
        json!({ "query": "about CVE-2023-4911." }),
        json!({ "affected_components": ["glibc CVE-2023-4911"] }),
    ] {
        let mut action = build_flat_action("classify", fields);
        action["severity_tier"] = "HIGH".into();
        assert_eq!(create_task_fixture(2).run_actions(&[action]).score_breakdown["severity_score"], 0.333333);
    }
    assert_eq!(
        create_task_fixture(2)
            .run_actions(&[build_flat_action("close", json!({ "sumary": "x" }))])
            .invalid_action_count,
        1
    );
    assert_eq!(
        create_task_fixture(2)
            .run_actions(&[build_flat_action("defer", json!({ "defer_until": "2024-08-01" }))])
            .invalid_action_count,
        0
    );
}

#[test]
fn grader_penalizes_repeated_queries_extra_claims_and_steps_over_par() {
    let score_extra_actions = |extra: Vec<Value>| {
        let mut actions = create_task_fixture(2).collect_solver_actions();
        actions.splice(actions.len() - 1..actions.len() - 1, extra);
        create_task_fixture(2).run_actions(&actions).score
    };
    let build_assess_action = |query: &str| build_flat_action("assess", json!({ "query": query }));
    assert_eq!(score_extra_actions(vec![build_assess_action("nginx"), build_assess_action(" NGINX")]), 0.97);
    assert_eq!(
        score_extra_actions((0..7).map(|number| build_assess_action(&format!("note {number}"))).collect()),
        0.975
    );
    assert!(score_extra_actions(vec![build_flat_action("escalate", json!({ "team": "network" }))]) < 0.95);
    assert!(
        score_extra_actions(vec![build_tool_call(
            "recommend",
            json!({ "remediation_plan": [{ "priority": 9, "target_asset_ids": ["AST-013"] }] })
        )]) < 0.95
    );
}

#[test]
fn summary_keywords_score_zero_without_decisions() {
    let summary = create_task_fixture(3).collect_solver_actions().pop().unwrap();
    assert_eq!(create_task_fixture(3).run_actions(&[summary]).score, 0.0);
}

#[test]
fn grader_request_score_matches_live_episode() {
    for number in 1..=3 {
        for agent in ["solver", "name-match", "spray"] {
            let trajectory = create_task_fixture(number).run_agent(agent).take_trajectory(agent).unwrap();
            let history: Vec<&Value> = trajectory.actions().collect();
            let response =
                grade_request(json!({ "task_id": TASK_IDS[number - 1], "action_history": history })).unwrap();
            assert!((response["score"].as_f64().unwrap() - trajectory.outcome.score).abs() < 1e-4);
        }
    }
    let request = json!({
        "task_id": TASK_IDS[0],
        "classify_action": { "severity_tier": "CRITICAL", "cvss_score_estimate": 10.0 },
        "close_action": { "resolution_summary": "Critical Log4j RCE: upgrade AST-001, AST-002 to 2.17.1. AST-003 not affected" },
        "applicability_decisions": { "CVE-2021-44228": { "AST-001": { "applicable": true, "reason": "" }, "AST-002": true } },
        "step_count": 4, "max_steps": 20, "assets": [{ "asset_id": "AST-001" }],
    });
    assert_eq!(grade_request(request).unwrap()["score"], 1.0);
    assert_eq!(grade_request(json!({ "task_id": TASK_IDS[2] })).unwrap()["score"], 0.0);
    assert!(
        grade_request(json!({ "task_id": TASK_IDS[0], "step_count": "x" }))
            .unwrap_err()
            .to_string()
            .contains("step_count")
    );
}
