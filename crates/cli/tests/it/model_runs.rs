//! Tests what the command prints about a model's run.

use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{build_command, get_stderr, run_for_json};

/// Runs `eval` into `directory/run` against a mock whose `respond` receives each request's index.
fn evaluate_mock(directory: &Path, arguments: &str, respond: fn(usize) -> (u16, Value)) -> Output {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}/v1", server.server_addr());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for (index, request) in server.incoming_requests().enumerate() {
                let (status, body) = respond(index);
                request
                    .respond(tiny_http::Response::from_string(body.to_string()).with_status_code(status))
                    .unwrap();
            }
        });
        let flags =
            "--agent llm --model m --difficulty 0 --concurrency 1 --max-retries 0 --no-baselines --out run";
        let output =
            build_command(directory, &format!("eval {flags} --base-url {base_url} {arguments}")).output();
        server.unblock();
        output.unwrap()
    })
}

fn build_completion(message: Value) -> (u16, Value) {
    let usage = json!({
        "prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 40}, "cost": 0.5,
        "completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 7},
    });
    (200, json!({"model": "m-0613", "choices": [{"message": message}], "usage": usage}))
}

fn get_stdout(output: &Output) -> &str {
    str::from_utf8(&output.stdout).unwrap()
}

#[test]
fn lost_episodes_appear_in_headline_and_exit_code() {
    let directory = tempdir().unwrap();
    let output = evaluate_mock(directory.path(), "--episodes 10 --max-steps 1", |index| match index {
        0..4 => (500, json!({"error": {"message": "down"}})),
        _ => build_completion(json!({"content": "Hello"})),
    });
    run_for_json(&mut build_command(directory.path(), "eval --difficulty 0 --episodes 10 --out solver"));
    let run_command = |arguments| build_command(directory.path(), arguments).output().unwrap();
    for output in [&output, &run_command("report run"), &run_command("compare run solver")] {
        assert_eq!(output.status.code(), Some(2));
        let headline = get_stdout(output).lines().next().unwrap();
        assert!(headline.contains("INCOMPLETE: 4 of 10 episodes have no score"), "{headline}");
    }
    assert!(get_stdout(&output).contains("| 6 of 10  | unknown: between"), "{}", get_stdout(&output));
    let report: Value = serde_json::from_slice(&run_command("report run --format json").stdout).unwrap();
    assert_eq!([&report["mean_score"], &report["success_rate"]], [&Value::Null; 2]);
    assert_eq!(run_command("report run --fail-under 0").status.code(), Some(1));
}

#[test]
fn report_and_show_print_conditions_reasoning_and_failed_checks() {
    let directory = tempdir().unwrap();
    std::fs::write(directory.path().join("rows.jsonl"), r#"{"task": "triage", "seed": 4, "max_steps": 2}"#)
        .unwrap();
    let output =
        evaluate_mock(directory.path(), "--dataset rows.jsonl --agent-name mine --system-prompt Hi", |_| {
            build_completion(
                json!({"content": "Hello\u{1b}[2J\n[outcome]", "reasoning_content": "First thought"}),
            )
        });
    assert!(output.status.success(), "{}", get_stderr(&output));
    for expected in [
        "mine on task triage; split train; difficulty 0\n",
        "Changed conditions (episodes): text_tool_mode 1",
        "Served by (episodes): m-0613 1",
        "Tokens: 180 prompt (80 cached), 20 completion (14 reasoning)",
        "Cost, as the endpoint reported it: 1.0000",
    ] {
        assert!(get_stdout(&output).contains(expected), "{expected} in {}", get_stdout(&output));
    }

    let shown = build_command(directory.path(), "show run").output().unwrap();
    let mut remaining_text = get_stdout(&shown);
    for expected in [
        "seed 4, attempt 0, agent mine",
        "[system]\n  Hi\n\n[tools]\n  check_applicability: ",
        "[briefing]",
        "[reasoning]\n  First thought",
        "[model]\n  Hello\\u{1b}[2J\n  [outcome]",
        "[result]\n  Error: an action is",
        "[conditions changed]\n  text_tool_mode\n\n[system]\n  Hi\n  To call a tool",
        "[failed checks]",
        "expected: ",
    ] {
        remaining_text =
            remaining_text.split_once(expected).unwrap_or_else(|| panic!("{expected} in {shown:?}")).1;
    }
    let missing = build_command(directory.path(), "show run --seed 5").output().unwrap();
    assert!(get_stderr(&missing).contains("none of the 1 scored episodes"));
}
