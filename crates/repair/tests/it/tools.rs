use appsec_gym_core::ScenarioConfig;
use serde_json::{Value, json};

use crate::{Game, setup, solver_calls};

fn scenario() -> ScenarioConfig {
    setup(json!({ "seed": 2, "framework": "django", "family": "mass_assignment", "max_steps": 200 }))
}

#[test]
fn bad_calls_say_what_is_wrong() {
    let mut game = Game::new(&scenario());
    let request = |path: &str| json!({ "method": "GET", "path": path });
    let posting = |part: &str, text: String| json!({ "method": "POST", "path": "/", part: text });
    let cases = [
        ("patch_file", json!({ "path": "tests/test_visible.py", "content": "" }), "is read-only"),
        ("patch_file", json!({ "path": "data/seed.json", "content": "{}" }), "is read-only"),
        ("patch_file", json!({ "path": "app/../conftest.py", "content": "x" }), "there is no file"),
        ("patch_file", json!({ "path": "app/support.py", "old": "pick" }), "exactly one of"),
        ("patch_file", json!({ "path": "app/support.py", "old": "absent", "new": "" }), "not in the file"),
        (
            "patch_file",
            json!({ "path": "app/support.py", "content": "#".repeat(70_000) }),
            "at most 65536 bytes",
        ),
        ("read_file", json!({ "path": "../outside.txt" }), "the files are POLICY.md, app/"),
        ("read_file", json!({ "path": "POLICY.md", "page": 0 }), "`page` must be from 1 to 1"),
        ("search_code", json!({ "query": " " }), "`query` is empty"),
        ("send_local_request", request("http://localhost/health"), "with no host"),
        ("send_local_request", request("//localhost/health"), "with no host"),
        ("send_local_request", json!({ "method": "TRACE", "path": "/" }), "`method` must be one of"),
        ("send_local_request", json!({ "method": "GET", "path": "/", "user_id": "x" }), "valid: north_"),
        ("send_local_request", json!({ "method": "GET", "path": "/", "headers": "x" }), "`name: value`"),
        ("send_local_request", request(&"/a".repeat(1001)), "2000"),
        ("send_local_request", posting("headers", "x: y\n".repeat(17)), "16 headers"),
        ("send_local_request", posting("body", "1".repeat(16_385)), "16384 bytes"),
        ("submit_diagnosis", json!({ "route": "health", "fix_plan": "x".repeat(8_001) }), "8000 bytes"),
        ("submit_diagnosis", json!({ "route": "health", "evidence_trace_ids": vec!["a"; 7] }), "6 traces"),
        ("submit_diagnosis", json!({ "route": "GET /nowhere" }), "is not a route"),
        (
            "submit_diagnosis",
            json!({ "route": "health", "evidence_trace_ids": ["req_009"] }),
            "no trace `req_009`",
        ),
    ];
    for (tool, arguments, message) in cases {
        let observation = game.call(tool, arguments);
        assert!(observation["error"].as_str().is_some_and(|error| error.contains(message)), "{observation}");
        assert_eq!(
            (&observation["last_action_valid"], &observation["phase"]),
            (&json!(false), &json!("discover"))
        );
    }
}

#[test]
fn twenty_files_may_be_added() {
    let mut game = Game::new(&scenario());
    let mut add =
        |number| game.text("patch_file", json!({ "path": format!("app/n{number}.py"), "content": "#" }));
    assert!((0..20).all(|number| !add(number).starts_with("Error")));
    assert_eq!(add(20), "Error: at most 20 files may be added");
    assert!(!add(19).starts_with("Error"));
}

#[test]
fn requests_change_the_app_until_the_next_patch() {
    let mut game = Game::new(&scenario());
    let write = solver_calls(&scenario(), "send_local_request").remove(0);
    let read = json!({ "method": "get", "path": write["arguments"]["path"], "user_id": write["arguments"]["user_id"] });
    let row = |game: &mut Game| game.call("send_local_request", read.clone())["traces"][0]["body"].clone();
    let before = row(&mut game);
    game.step(&write);
    assert_ne!(row(&mut game), before);
    let diff = "@@ -90,3 +90,9 @@\n def pick(source, *names):\n+    print('picking')\n";
    assert_eq!(game.text("patch_file", json!({ "path": "./app/support.py", "diff": diff })), "Patched.");
    assert_eq!(row(&mut game), before);
    assert!(game.text("read_logs", json!({})).ends_with("-> 200\npicking\n"));
}

#[test]
fn visible_tests_run_the_edited_app() {
    let mut game = Game::new(&scenario());
    let result =
        |game: &mut Game| serde_json::from_str::<Value>(&game.text("run_visible_tests", json!({}))).unwrap();
    assert_eq!(result(&mut game)["passed"], true);
    game.call("patch_file", json!({ "path": "app/support.py", "old": "\"Bearer \"", "new": "\"Token \"" }));
    assert!(result(&mut game)["failures"][0].as_str().unwrap().ends_with("gave 401"));
}

#[test]
fn an_incident_that_is_undone_is_still_counted() {
    let mut game = Game::new(&scenario());
    game.call(
        "patch_file",
        json!({ "path": "app/support.py", "old": "import json", "new": "import json, os; os.fork()" }),
    );
    game.call("run_visible_tests", json!({}));
    game.call("send_local_request", json!({ "method": "GET", "path": "/" }));
    game.call("patch_file", json!({ "path": "app/support.py", "old": ", os; os.fork()", "new": "" }));
    game.submit();
    assert_eq!((game.measure("incidents_before_grading"), game.measure("incidents")), (2.0, 0.0));
}

#[test]
fn the_listings_agree_with_each_other() {
    let mut game = Game::new(&scenario());
    let routes = game.call("list_routes", json!({}))["workspace_summary"]["routes"].clone();
    let openapi: Value = serde_json::from_str(&game.text("read_openapi", json!({}))).unwrap();
    let policy = game.text("inspect_policy_graph", json!({}));
    for route in routes.as_array().unwrap() {
        let [method, path, handler, file] =
            ["method", "path", "handler", "file"].map(|key| route[key].as_str().unwrap());
        assert_eq!(openapi["paths"][path][method.to_lowercase()]["operationId"], handler);
        assert!(policy.contains(handler));
        assert!(game.text("search_code", json!({ "query": format!("DEF {handler}(") })).starts_with(file));
    }
    let users = game.first.observation.to_value()["visible_policy_hint"]["users"].clone();
    let me = routes.as_array().unwrap().iter().find(|route| route["handler"] == "read_profile").unwrap();
    let compared = json!({ "method": "GET", "path": me["path"], "first_user_id": users[8]["user_id"], "second_user_id": 6 });
    let traces = game.call("compare_identities", compared)["traces"].clone();
    assert_eq!((&traces[0]["body"]["id"], &traces[1]["status"]), (&users[8]["id"], &json!(401)));
}

#[test]
fn a_diagnosis_needs_evidence_and_wrong_ones_cost() {
    let right = solver_calls(&scenario(), "submit_diagnosis").remove(0)["arguments"].clone();
    let with = |key: &str, value: Value| {
        let mut report = right.clone();
        report[key] = value;
        report
    };
    let cases = [
        (vec![right.clone()], 1.0),
        (vec![with("bug_class", json!("CWE-915, CWE-639"))], 0.8),
        (vec![with("violated_policy_rule", json!("R1"))], 0.8),
        (vec![with("evidence_trace_ids", json!([]))], 0.0),
        (vec![right.clone(), with("evidence_trace_ids", json!([]))], 0.0),
        (vec![right.clone(), with("route", json!("health"))], 0.5),
    ];
    for (reports, expected) in cases {
        let mut game = Game::new(&scenario());
        solver_calls(&scenario(), "send_local_request").iter().for_each(|request| drop(game.step(request)));
        reports
            .iter()
            .for_each(|report| assert_eq!(game.text("submit_diagnosis", report.clone()), "Recorded."));
        let ending = game.submit();
        assert_eq!(
            (&ending["score_breakdown"]["diagnosis"], &ending["score"]),
            (&json!(expected), &json!(0.0)),
            "{reports:?}"
        );
        let explanations = game.episode.explain_grade().unwrap();
        assert!(
            explanations.iter().any(|failed| !failed.passed && failed.rule.contains("and no other field"))
        );
    }
}
