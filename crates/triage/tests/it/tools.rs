use appsec_gym_core::build_tool_call;
use serde_json::json;

use crate::EpisodeFixture;

#[test]
fn invalid_action_reports_cause_and_leaves_submission_unchanged() {
    let fixture = EpisodeFixture::from_seed(1, 3);
    let report = fixture.start_episode().1.observation.to_value()["reports"][0]["cve_id"].clone();
    let valid_decision = json!({ "cve_id": report, "asset_ids": ["AST-001", "AST-002", "AST-003"] });
    let invalid_calls = [
        (
            "check_applicability",
            json!({ "decisions": [valid_decision, { "cve_id": "CVE-1", "asset_ids": [] }] }),
            "unknown report `CVE-1`",
        ),
        (
            "check_applicability",
            json!({ "cve_id": report, "asset_id": "AST-999" }),
            "unknown asset `AST-999`; valid: AST-001 to",
        ),
        ("check_applicability", json!({ "cve_id": report }), "give `asset_ids`"),
        ("check_applicability", json!({ "asset_ids": [] }), "give `cve_id`"),
        ("check_applicability", json!({ "cve_id": report, "assets": [] }), "unknown field `assets`"),
        ("classify", json!({ "cve_id": report, "severity_tier": "SEVERE" }), "`LOW`, `MEDIUM`"),
        (
            "classify",
            json!({ "cve_id": report, "severity_tier": "low", "cvss_score_estimate": 11 }),
            "from 0 to 10",
        ),
        (
            "recommend",
            json!({ "remediation_plan": [{ "priority": 1, "target_asset_ids": ["web"] }] }),
            "unknown asset `web`",
        ),
        ("escalate", json!({ "team": "legal" }), "`legal`"),
        ("defer", json!({ "asset_ids": ["AST-001"], "defer_until": "soon" }), "YYYY-MM-DD"),
        ("defer", json!({ "defer_until": "2026-01-01" }), "`asset_ids`"),
        ("assess", json!({ "query": "AST-077" }), "unknown asset"),
        ("assess", json!({ "query": "é".repeat(1500) }), "2000 bytes"),
    ];
    let mut actions = fixture.collect_solver_actions();
    let (mut episode, _) = fixture.start_episode();
    for (tool, arguments, expected_message) in invalid_calls {
        let action = build_tool_call(tool, arguments);
        let step = episode.step(&action).unwrap();
        assert!(step.observation.text().contains(expected_message), "{}", step.observation.text());
        actions.insert(actions.len() - 1, action);
    }
    assert_eq!(fixture.run_actions(&actions).score, 1.0);
}

#[test]
fn argument_type_errors_keep_agent_facing_type_names() {
    let (mut episode, _) = EpisodeFixture::from_seed(1, 0).start_episode();
    let invalid_calls = [
        ("check_applicability", json!({ "decisions": [1] }), "expected struct Decision"),
        ("recommend", json!({ "remediation_plan": [[]] }), "expected struct PlanStep with 4 elements"),
    ];
    for (tool, arguments, expected_message) in invalid_calls {
        let step = episode.step(&build_tool_call(tool, arguments)).unwrap();
        assert!(step.observation.text().contains(expected_message), "{}", step.observation.text());
    }
}

#[test]
fn assess_paginates_assets_and_returns_topics() {
    let (mut episode, first) = EpisodeFixture::from_seed(3, 0).start_episode();
    let mut run_query = |query: &str| {
        episode.step(&build_tool_call("assess", json!({ "query": query }))).unwrap().observation
    };
    let ids: Vec<String> = (1..=14).map(|number| format!("ast-{number}")).collect();
    let page = run_query(&ids.join(", "));
    assert_eq!(page.text().matches(" | runs ").count(), 12);
    assert!(page.text().ends_with("Ask again for: AST-013 AST-014"));
    assert!(page.to_value().get("assets").is_none());
    assert!(run_query("CVSS formula").text().contains("8.22"));
    for topic in ["reports", "assets", "runbook"] {
        assert!(first.observation.text().contains(run_query(topic).text()), "{topic}");
    }
    assert!(run_query("zzz").text().starts_with("Nothing matches"));
}

#[test]
fn tool_results_do_not_depend_on_correctness() {
    let fixture = EpisodeFixture::from_seed(1, 5).with_option("reward", "shaped");
    let report = fixture.start_episode().1.observation.to_value()["reports"][0]["cve_id"].clone();
    let mark_asset = |number: u32| {
        let action = build_tool_call(
            "check_applicability",
            json!({ "cve_id": report, "asset_id": format!("AST-{number}") }),
        );
        fixture.start_episode().0.step(&action).unwrap()
    };
    assert!(mark_asset(1).reward > Some(0.0));
    assert!((2..=8).all(|number| mark_asset(number) == mark_asset(1)));
}

#[test]
fn observation_fields_omit_withheld_score() {
    let mut withheld_count = 0;
    for fixture in EpisodeFixture::from_seed(2, 0).iter_seeds(5) {
        let first = fixture.start_episode().1.observation;
        for report in first.to_value()["reports"].as_array().unwrap() {
            let row = first
                .text()
                .lines()
                .find(|line| line.starts_with(report["cve_id"].as_str().unwrap()))
                .unwrap();
            assert_eq!(report["cvss_score"].is_null(), row.contains("score missing"));
            withheld_count += u32::from(report["cvss_score"].is_null());
        }
    }
    assert!(withheld_count > 0);
}

#[test]
fn briefing_states_step_limits() {
    assert!(EpisodeFixture::from_seed(1, 0).render_briefing().contains("You have 30 calls."));
    assert!(
        EpisodeFixture::from_seed(3, 0)
            .with_option("max_steps", 17)
            .render_briefing()
            .contains("You have 17 calls.")
    );
    let classic = EpisodeFixture::new(json!({ "task_id": "task_full_triage" })).render_briefing();
    assert!(classic.contains("You have 35 calls, and those beyond 18 cost."));
}

#[test]
fn assess_matches_product_name_in_query_with_report_id() {
    let (mut episode, _) = EpisodeFixture::new(json!({ "task_id": "task_full_triage" })).start_episode();
    let step = episode.step(&build_tool_call("assess", json!({ "query": "CVE-2024-6387 OpenSSH" }))).unwrap();
    let ids: Vec<&str> = step.observation.text().lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(ids, ["CVE-2024-6387", "AST-022", "AST-023"]);
}

#[test]
fn check_applicability_combines_top_level_arguments_with_decisions() {
    let check_applicability = |arguments| {
        let (mut episode, _) = EpisodeFixture::new(json!({ "task_id": "task_full_triage" })).start_episode();
        let step = episode.step(&build_tool_call("check_applicability", arguments)).unwrap();
        assert_eq!(step.observation.text(), "Recorded.");
        step.observation.to_value()["applicability_decisions"]["CVE-2024-6387"]["AST-022"]["applicable"]
            .clone()
    };
    let implicit = json!([{ "cve_id": "CVE-2024-6387", "asset_ids": ["AST-022"] }]);
    let explicit = json!([{ "cve_id": "CVE-2024-6387", "asset_ids": ["AST-022"], "applicable": true }]);
    assert_eq!(check_applicability(json!({ "applicable": false, "decisions": implicit })), false);
    assert_eq!(check_applicability(json!({ "applicable": false, "decisions": explicit })), true);
    assert_eq!(check_applicability(json!({ "cve_id": "CVE-2024-6387", "decisions": implicit })), true);
    assert_eq!(
        check_applicability(json!({ "cve_id": "", "asset_ids": [], "asset_id": "", "decisions": implicit })),
        true
    );
}
