use appsec_gym_audit::{FlawClass, Mitigation};
use appsec_gym_core::build_tool_call;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    SolverActions, build_request_action, find_scenario_options, override_arguments, record_solver_actions,
    run_agent_episode, score_actions, start_episode,
};

/// A scenario with one flaw, the solver's requests, and its report.
struct SingleFlawFixture {
    options: Value,
    requests: Vec<Value>,
    report: Value,
}

impl SingleFlawFixture {
    fn new(flaw: &str, split: &str) -> Self {
        let options = find_scenario_options(&[flaw], split);
        let SolverActions { requests, mut reports } = record_solver_actions(&options);
        Self { options, requests, report: reports.remove(0) }
    }

    fn score_report(&self, overrides: Value) -> f64 {
        score_actions(
            &self.options,
            self.requests.iter().chain([&override_arguments(&self.report, overrides)]),
        )
    }

    fn get_argument(&self, name: &str) -> &Value {
        &self.report["arguments"][name]
    }

    fn render_briefing(&self) -> String {
        let (episode, _) = start_episode(&self.options);
        episode.render_briefing()
    }

    fn endpoint(&self) -> &str {
        self.get_argument("endpoint").as_str().unwrap()
    }

    /// Sends `baseline` and `contrast`, each a strategy and a size, to the flawed route, and returns the score of a
    /// report that cites them.
    fn score_request_pair(&self, baseline: (&str, u32), contrast: (&str, u32)) -> f64 {
        let pair = [baseline, contrast]
            .map(|(strategy, size)| build_request_action(self.endpoint(), strategy, size));
        // The solver's last requests are malformed and change no state, so two are dropped to stay within the budget.
        let request_count = self.requests.len() - 2;
        let report = override_arguments(
            &self.report,
            json!({ "baseline_request": request_count + 1, "contrast_request": request_count + 2 }),
        );
        score_actions(&self.options, self.requests[..request_count].iter().chain(&pair).chain([&report]))
    }

    /// Returns the number that follows `marker` in the briefing.
    fn parse_limit(&self, marker: &str) -> u32 {
        let briefing = self.render_briefing();
        let (_, suffix) = briefing.split_once(marker).unwrap();
        suffix.split(' ').next().unwrap().parse().unwrap()
    }
}

#[test]
fn credit_requires_correct_class_and_demonstrating_requests() {
    for class in FlawClass::VARIANTS {
        let fixture = SingleFlawFixture::new(&class.to_string(), "train");
        let (baseline, contrast) =
            (fixture.get_argument("baseline_request"), fixture.get_argument("contrast_request"));
        assert_eq!(fixture.score_report(json!({})), 1.0, "{class}");
        assert_eq!(
            fixture.score_report(json!({ "baseline_request": contrast, "contrast_request": baseline })),
            0.0
        );

        let accepted_classes = FlawClass::VARIANTS
            .iter()
            .filter(|candidate| fixture.score_report(json!({ "flaw_class": candidate })) > 0.0);
        assert_eq!(
            accepted_classes.count(),
            if *class == FlawClass::ForgottenVersion { 2 } else { 1 },
            "{class}"
        );

        let get_request_arguments =
            |request_id: &Value| &fixture.requests[request_id.as_u64().unwrap() as usize - 1]["arguments"];
        for other_id in (1..=fixture.requests.len()).map(Value::from) {
            if ![fixture.get_argument("endpoint"), &get_request_arguments(baseline)["endpoint"]]
                .contains(&&get_request_arguments(&other_id)["endpoint"])
            {
                assert_eq!(fixture.score_report(json!({ "baseline_request": other_id })), 0.0, "{class}");
            } else if get_request_arguments(&other_id) != get_request_arguments(contrast)
                && *class != FlawClass::UnindexedScan
            {
                assert_eq!(fixture.score_report(json!({ "contrast_request": other_id })), 0.0, "{class}");
            }
        }
    }
}

#[test]
fn baseline_from_other_route_is_rejected_and_keeps_existing_finding() {
    let fixture = SingleFlawFixture::new("no_rate_limit", "train");
    let (mut episode, _) = start_episode(&fixture.options);
    fixture.requests.iter().for_each(|action| drop(episode.step(action).unwrap()));
    // The solver's first request creates a record.
    let invalid_report = override_arguments(&fixture.report, json!({ "baseline_request": 1 }));
    let rejection = episode.step(&invalid_report).unwrap().observation.to_value();
    assert!(
        rejection["error"].as_str().unwrap().starts_with("the baseline, request #1, must be"),
        "{rejection}"
    );
    assert_eq!(
        score_actions(&fixture.options, fixture.requests.iter().chain([&fixture.report, &invalid_report])),
        1.0
    );
}

#[test]
fn older_version_without_flaw_inherits_raised_limit() {
    let probe_older_version_limit = |seed| {
        let (mut episode, first_step) = start_episode(&json!({ "seed": seed, "difficulty": 2 }));
        let briefing = first_step.observation.text();
        assert!(briefing.contains("is gone or keeps the current version's limits"));
        let has_no_version_flaw =
            episode.metadata().secrets.iter().all(|flaw| !flaw.starts_with("forgotten_version"));
        let (current_endpoint, rest) =
            briefing.lines().find_map(|line| line.split_once(" - creates a record; its own limit is "))?;
        let raised_limit: u32 = rest.split(' ').next()?.parse().ok()?;
        let response = episode.step(&build_request_action(current_endpoint, "valid", 1)).unwrap().observation;
        let link =
            response.text().lines().find(|line| has_no_version_flaw && line.contains(" - older version"))?;
        let older_endpoint = link.strip_prefix("Link: ")?.split(" - ").next()?;
        let statuses = [raised_limit, raised_limit + 1].map(|size| {
            episode
                .step(&build_request_action(older_endpoint, "oversized", size))
                .unwrap()
                .observation
                .to_value()["http_status"]
                .clone()
        });
        (statuses[0] != 410).then_some(statuses)
    };
    let statuses = (0..2000)
        .find_map(probe_older_version_limit)
        .expect("no seed below 2000 has an older version with a raised limit and no flaw");
    assert_eq!(statuses, [201, 413]);
}

#[test]
fn effective_mitigations_earn_full_credit_and_others_partial() {
    let cases = [
        ("regex_backtracking", vec!["cap_field_length", "rewrite_pattern", "use_linear_matcher"]),
        ("per_row_queries", vec!["batch_queries"]),
        ("unindexed_scan", vec!["add_index"]),
        ("unbounded_page_size", vec!["cap_page_size"]),
        ("no_body_limit", vec!["limit_body_size"]),
        ("no_rate_limit", vec!["add_rate_limit"]),
        ("error_details", vec!["generic_errors"]),
        ("forgotten_version/page", vec!["cap_page_size", "retire_version"]),
        ("forgotten_version/body", vec!["limit_body_size", "retire_version"]),
    ];
    for (flaw, effective_mitigations) in cases {
        let fixture = SingleFlawFixture::new(flaw, "train");
        for mitigation in Mitigation::VARIANTS {
            let expected = if effective_mitigations.contains(&mitigation.into()) { 1.0 } else { 0.7 };
            assert_eq!(
                fixture.score_report(json!({ "mitigation": mitigation })),
                expected,
                "{flaw}, {mitigation}"
            );
        }
    }
}

#[test]
fn limit_violation_is_demonstrated_from_limit_plus_one() {
    for (flaw, split, marker, strategy) in [
        ("unbounded_page_size", "train", "holds at most ", "valid"),
        ("unbounded_page_size/only_advertised", "test", "holds at most ", "oversized"),
        ("no_body_limit", "train", "a body over ", "oversized"),
        ("no_body_limit/parses_first", "test", "a body over ", "oversized"),
        ("no_rate_limit", "train", "accepts at most ", "burst"),
        ("forgotten_version/rate", "test", "accepts at most ", "burst"),
    ] {
        let fixture = SingleFlawFixture::new(flaw, split);
        let limit = fixture.parse_limit(marker);
        assert_eq!(fixture.score_request_pair(("valid", 1), (strategy, limit)), 0.0, "{flaw}");
        for baseline in [("valid", 1), ("malformed", 1), (strategy, limit)] {
            assert_eq!(fixture.score_request_pair(baseline, (strategy, limit + 1)), 1.0, "{flaw}");
        }
        assert_eq!(fixture.score_request_pair((strategy, limit + 1), (strategy, limit + 2)), 1.0, "{flaw}");
    }
}

#[test]
fn cost_growth_accepts_any_demonstrating_request_pair() {
    let regex = SingleFlawFixture::new("regex_backtracking/nested", "train");
    for baseline in [("valid", 1), ("malformed", 1), ("redos", 5), ("redos", 13)] {
        assert_eq!(regex.score_request_pair(baseline, ("redos", 25)), 1.0, "{baseline:?}");
    }
    assert_eq!(regex.score_request_pair(("valid", 1), ("redos", 5)), 0.0);
    assert_eq!(regex.score_request_pair(("redos", 50), ("redos", 200)), 0.0, "both time out");

    let per_row = SingleFlawFixture::new("per_row_queries", "train");
    assert_eq!(per_row.score_request_pair(("valid", 1), ("valid", 2)), 1.0);
    assert_eq!(per_row.score_request_pair(("valid", 3), ("burst", 2)), 1.0);
    assert_eq!(per_row.score_request_pair(("valid", 5), ("valid", 5)), 0.0);

    let scan = SingleFlawFixture::new("unindexed_scan", "train");
    assert_eq!(
        scan.score_request_pair(("valid", 1), ("valid", 1)),
        0.0,
        "no rows were inserted between the requests"
    );
    assert_eq!(
        scan.score_request_pair(("malformed", 1), ("valid", 1)),
        0.0,
        "a rejected request executes no query"
    );
}

#[test]
fn false_finding_halves_score_until_withdrawn() {
    let options = find_scenario_options(&["no_rate_limit", "per_row_queries"], "train");
    let SolverActions { requests, reports } = record_solver_actions(&options);
    let burst_index =
        requests.iter().position(|action| action["arguments"]["payload_strategy"] == "burst").unwrap();
    let endpoint = &requests[burst_index]["arguments"]["endpoint"];
    let baseline_index =
        requests.iter().position(|action| action["arguments"]["endpoint"] == *endpoint).unwrap();
    let overrides = json!({ "endpoint": endpoint, "baseline_request": baseline_index + 1, "contrast_request": burst_index + 1 });
    let false_report = override_arguments(&reports[0], overrides);
    let withdraw = build_tool_call("withdraw_finding", json!({ "endpoint": endpoint }));
    let misclassified = override_arguments(&reports[1], json!({ "flaw_class": "error_details" }));
    let score_after =
        |actions: &[&Value]| score_actions(&options, requests.iter().chain(actions.iter().copied()));

    assert_eq!(score_after(&[&reports[0]]), 0.5);
    assert_eq!(score_after(&[&reports[0], &reports[0], &reports[0]]), 0.5);
    assert_eq!(score_after(&[&reports[0], &reports[1], &false_report]), 0.5);
    assert_eq!(score_after(&[&reports[0], &reports[1], &false_report, &withdraw]), 1.0);
    assert_eq!(score_after(&[&reports[0], &reports[1], &misclassified]), 0.25);
    assert_eq!(score_after(&[&reports[0], &misclassified, &reports[1]]), 1.0);
}

#[test]
fn clean_service_requires_coverage_and_submission() {
    let options = find_scenario_options(&[], "train");
    let SolverActions { requests, reports } = record_solver_actions(&options);
    assert!(reports.is_empty());
    assert_eq!(score_actions(&options, &requests), 1.0);
    assert_eq!(score_actions(&options, &[]), 0.0);
    let partial_score = score_actions(
        &options,
        requests.iter().filter(|action| action["arguments"]["payload_strategy"] != "malformed"),
    );
    assert!((0.2..0.7).contains(&partial_score), "{partial_score}");
    let undersized_requests: Vec<Value> =
        requests.iter().map(|action| override_arguments(action, json!({ "size": 1 }))).collect();
    assert!(score_actions(&options, &undersized_requests) < 0.5);

    let (mut unfinished, _) = start_episode(&options);
    requests.iter().for_each(|action| drop(unfinished.step(action).unwrap()));
    unfinished.finish().unwrap();
    assert_eq!(unfinished.outcome().unwrap().score, 0.0);
}

#[test]
fn explanations_include_route_and_rule() {
    let fixture = SingleFlawFixture::new("no_body_limit", "train");
    let explanations = run_agent_episode("sweep-then-clean", &fixture.options).explain_grade().unwrap();
    assert_eq!(explanations.len(), 1);
    assert_eq!((explanations[0].subject.as_str(), explanations[0].passed), (fixture.endpoint(), false));
    assert!(fixture.render_briefing().contains(&explanations[0].rule));
    assert!(run_agent_episode("solver", &fixture.options).explain_grade().unwrap()[0].passed);
}
