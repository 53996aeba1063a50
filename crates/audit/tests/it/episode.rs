use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use appsec_gym_audit::cost_model::matcher::VALIDATED_FIELDS;
use appsec_gym_core::trajectory::TrajectoryEntry;
use appsec_gym_core::{Episode, build_tool_call};
use serde_json::{Value, json};

use crate::{
    SolverActions, build_request_action, get_metadata, record_solver_actions, run_agent_episode,
    start_episode,
};

fn execute_action(episode: &mut Episode, action: &Value) -> Value {
    episode.step(action).unwrap().observation.to_value()
}

fn record_entries(agent: &str, options: &Value) -> Vec<TrajectoryEntry> {
    run_agent_episode(agent, options).take_trajectory(agent).unwrap().entries
}

fn get_request_budget(options: &Value) -> u64 {
    let (_, first_step) = start_episode(options);
    first_step.observation.to_value()["requests_left"].as_u64().unwrap()
}

#[test]
fn trajectories_are_identical_under_cpu_load() {
    let record_trajectories = || {
        let options = (0..12).map(|seed| json!({ "seed": seed, "difficulty": seed % 4, "reward": "shaped" }));
        options
            .map(|options| (record_entries("solver", &options), record_entries("random", &options)))
            .collect::<Vec<_>>()
    };
    let is_finished = AtomicBool::new(false);
    let under_load = std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_finished.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let under_load = scope.spawn(record_trajectories).join();
        is_finished.store(true, Ordering::Relaxed);
        under_load.unwrap()
    });
    assert!(under_load == record_trajectories());
}

/// A change to SQLite, the matcher or the generator that alters this sum requires a new task version.
#[test]
fn latency_sum_matches_pinned_value() {
    let entries =
        (0..20).flat_map(|seed| record_entries("solver", &json!({ "seed": seed, "difficulty": 2 })));
    let total: f64 =
        entries.filter_map(|entry| entry.step.observation.to_value()["latency_ms"].as_f64()).sum();
    assert_eq!(total, 281_229.0);
}

#[test]
fn repeated_actions_earn_no_additional_reward() {
    let options = json!({ "seed": 5, "reward": "shaped", "max_steps": 1000 });
    let SolverActions { requests, reports } = record_solver_actions(&options);
    let withdraw =
        build_tool_call("withdraw_finding", json!({ "endpoint": reports[0]["arguments"]["endpoint"] }));
    let (mut episode, _) = start_episode(&options);
    let mut sum_rewards = |actions: &[Value]| -> f64 {
        actions.iter().map(|action| episode.step(action).unwrap().reward.unwrap()).sum()
    };
    let shaping_reward = sum_rewards(&requests);
    assert!(shaping_reward > 0.0 && shaping_reward <= 0.1 + 1e-9);
    for _ in 0..3 {
        assert_eq!(
            sum_rewards(&requests) + sum_rewards(std::slice::from_ref(&withdraw)) + sum_rewards(&reports),
            0.0
        );
    }
    let end = [build_tool_call("end_audit", json!({}))];
    assert!((shaping_reward + sum_rewards(&end) - 1.0).abs() < 1e-9);
    assert_eq!(sum_rewards(&end), 0.0);
}

#[test]
fn request_budget_excludes_brute_force_and_fits_step_limit() {
    for (difficulty, expected_route_counts) in [(1, 6..=7), (2, 10..=14), (3, 19..=25)] {
        for seed in 0..300 {
            let options = json!({ "seed": seed, "difficulty": difficulty });
            let (episode, _) = start_episode(&options);
            let route_count = episode.metadata().structure.split_whitespace().count() as u64;
            assert!(expected_route_counts.contains(&route_count), "{options}");
            assert!(get_request_budget(&options) < 5 * route_count, "{options}");
            assert!(get_request_budget(&options) + 10 <= u64::from(episode.state().max_steps), "{options}");
        }
    }
}

#[test]
fn request_beyond_budget_is_rejected() {
    let options = json!({ "seed": 1 });
    let (mut episode, _) = start_episode(&options);
    let unknown_route_request = build_request_action("GET /nowhere", "valid", 1);
    for _ in 0..get_request_budget(&options) {
        assert_eq!(execute_action(&mut episode, &unknown_route_request)["http_status"], 404);
    }
    let rejection = execute_action(&mut episode, &unknown_route_request);
    assert!(rejection["error"].as_str().unwrap().starts_with("no requests are left"));
    assert_eq!(rejection.get("http_status"), None);
}

#[test]
fn invalid_actions_state_cause_and_consume_no_request() {
    let options = json!({ "seed": 1 });
    let (mut episode, _) = start_episode(&options);
    let report = json!({
        "endpoint": "GET /a", "flaw_class": "error_details", "mitigation": "add_index",
        "baseline_request": 0, "contrast_request": 1,
    });
    for (action, expected_cause) in [
        (build_request_action("GET http://localhost/v2/items", "valid", 1), "no host"),
        (build_request_action("GET /v2/items?limit=9", "valid", 1), "no host or query"),
        (build_request_action("GET /a\nLink: GET /v2/b - x", "valid", 1), "a method and a path"),
        (build_request_action(&format!("GET /{}", "é".repeat(200)), "valid", 1), "a method and a path"),
        (build_request_action("GET /a", "redos", 201), "from 1 to 200"),
        (build_request_action("GET /a", "burst", 0), "from 1 to 1000"),
        (build_request_action("GET /a", "sql_injection", 1), "expected one of `valid`"),
        (build_tool_call("report_finding", report), "there is no request #0"),
        (build_tool_call("withdraw_finding", json!({ "endpoint": "GET /a" })), "there is no finding"),
    ] {
        let observation = execute_action(&mut episode, &action);
        assert!(observation["error"].as_str().unwrap().contains(expected_cause), "{observation}");
        assert_eq!(observation["requests_left"], get_request_budget(&options));
    }
}

#[test]
fn route_requires_existing_record_and_accepts_its_id() {
    let options_and_endpoint = (0..100).find_map(|seed| {
        let options = json!({ "seed": seed });
        let (mut episode, first_step) = start_episode(&options);
        let line = first_step.observation.text().lines().find(|line| line.contains("/{id} - "))?;
        let endpoint = line.split(" - ").next()?.to_owned();
        (execute_action(&mut episode, &build_request_action(&endpoint, "valid", 1))["http_status"] == 404)
            .then_some((options, endpoint))
    });
    let (options, endpoint) =
        options_and_endpoint.expect("no seed below 100 has a documented `{id}` route that returns 404");
    let (mut episode, _) = start_episode(&options);
    record_solver_actions(&options)
        .requests
        .iter()
        .take(8)
        .for_each(|action| drop(execute_action(&mut episode, action)));
    let mut get_status = |endpoint: String| {
        execute_action(&mut episode, &json!({ "endpoint": endpoint }))["http_status"].clone()
    };
    assert_eq!(get_status(endpoint.clone()), 200);
    assert_eq!(get_status(endpoint.replace("{id}", "1").to_lowercase()), 200);
    assert_eq!(get_status(endpoint.replace("{id}", "4999")), 404);
}

#[test]
fn progress_fields_appear_only_in_final_observation() {
    let entries = record_entries("solver", &json!({ "seed": 5 }));
    let (last, earlier) = entries.split_last().unwrap();
    for key in ["task_progress", "vulnerabilities_found"] {
        assert!(earlier.iter().all(|entry| !entry.step.observation.json().contains(key)));
        assert!(last.step.observation.json().contains(key));
    }
}

#[test]
fn test_split_has_disjoint_domains_and_new_variant_of_each_class() {
    let collect_kinds = |split: &str, expected_kind: &str| -> BTreeSet<String> {
        let kinds = (0..600).flat_map(|seed| get_metadata(&json!({ "seed": seed, "split": split })).kinds);
        kinds.filter(|(kind, _)| *kind == expected_kind).map(|(_, name)| name).collect()
    };
    assert!(collect_kinds("train", "domain").is_disjoint(&collect_kinds("test", "domain")));
    let held_out = &collect_kinds("test", "variant") - &collect_kinds("train", "variant");
    let classes: BTreeSet<_> = held_out.iter().map(|flaw| flaw.split('/').next()).collect();
    assert_eq!(classes.len(), 8, "{held_out:?}");
}

#[test]
fn documented_patterns_do_not_reveal_regex_flaws() {
    for split in ["train", "test"] {
        let (mut flawed_patterns, mut clean_patterns) = (BTreeSet::new(), BTreeSet::new());
        for seed in 0..600 {
            let (episode, first_step) = start_episode(&json!({ "seed": seed, "split": split }));
            let is_flawed = episode.metadata().secrets.iter().any(|flaw| flaw.starts_with("regex"));
            let patterns = VALIDATED_FIELDS
                .iter()
                .flat_map(|field| [field.safe, field.nested, field.overlapping, field.polynomial]);
            let documented_patterns =
                patterns.filter(|pattern| first_step.observation.text().contains(pattern));
            if is_flawed {
                flawed_patterns.extend(documented_patterns)
            } else {
                clean_patterns.extend(documented_patterns)
            }
        }
        assert!(
            flawed_patterns.len() >= 15 && flawed_patterns.is_subset(&clean_patterns),
            "{split}: {:?}",
            &flawed_patterns - &clean_patterns
        );
    }
}
