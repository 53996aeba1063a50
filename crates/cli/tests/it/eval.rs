use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::tempdir;

use crate::{build_command, get_binary_path, get_stderr, run_for_json};

#[test]
fn stored_run_supports_report_replay_and_compare() {
    let directory = tempdir().unwrap();
    let run_command = |arguments| run_for_json(&mut build_command(directory.path(), arguments));
    let report = run_command("eval --task triage,audit --agent solver --episodes 10 --seed 5 --out solver");
    assert_eq!((&report["episodes"], &report["environment_errors"]), (&20.into(), &0.into()));
    assert_eq!(run_command("eval --task triage --agent noop --episodes 10 --out idle")["mean_score"], 0.0);

    assert_eq!(run_command("report solver --no-baselines")["mean_score"], report["mean_score"]);
    assert_eq!(run_command("replay solver/trajectories.jsonl")["verified"], 20);
    let comparison = run_command("compare idle solver");
    assert_eq!((&comparison["scenarios"], &comparison["score"]["difference"]), (&5.into(), &1.0.into()));
}

#[test]
fn compare_rejects_runs_with_different_runbooks() {
    let directory = tempdir().unwrap();
    let runbook = concat!(env!("CARGO_MANIFEST_DIR"), "/../triage/data/example-runbook.txt");
    run_for_json(&mut build_command(directory.path(), "eval --episodes 2 --out drawn"));
    run_for_json(build_command(directory.path(), "eval --episodes 2 --out own --runbook").arg(runbook));
    let output = build_command(directory.path(), "compare drawn own").output().unwrap();
    assert!(get_stderr(&output).contains("share no scored scenario"));
}

#[test]
fn exit_code_distinguishes_failed_gate_from_error() {
    let directory = tempdir().unwrap();
    let cases = [
        ("eval --episodes 3 --fail-under 0.9", 0, ""),
        ("eval --episodes 3 --agent no-op --fail-under 0.9", 1, "is under 0.9"),
        ("eval --task tirage", 2, "unknown task `tirage`; valid: triage,"),
        ("eval --agent oracle", 2, "valid: solver,"),
        ("eval --framework django", 2, "has no `framework` option"),
        ("eval --agent llm", 2, "no endpoint"),
        ("eval --episodes 0", 2, "not 0"),
        ("replay missing.jsonl", 2, "missing.jsonl"),
        ("compare . .", 2, "is not a run"),
    ];
    for (arguments, expected_code, expected_message) in cases {
        let output = build_command(directory.path(), arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(expected_code), "{arguments}");
        assert!(get_stderr(&output).contains(expected_message), "{arguments}: {}", get_stderr(&output));
    }
}

#[test]
fn api_key_is_sent_to_endpoint_and_redacted_elsewhere() {
    const API_KEY: &str = "a-key-for-this-test";
    let (directory, endpoint) = (tempdir().unwrap(), tiny_http::Server::http("127.0.0.1:0").unwrap());
    let mut command = build_command(directory.path(), "eval --agent llm --episodes 1 --out run");
    command
        .env("API_BASE_URL", format!("http://{}/v1", endpoint.server_addr()))
        .env("MODEL_NAME", "m")
        .env("HF_TOKEN", API_KEY);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let request = endpoint.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
    let authorization = request
        .headers()
        .iter()
        .find(|header| header.field.equiv("authorization"))
        .unwrap()
        .value
        .to_string();
    assert_eq!(authorization, format!("Bearer {API_KEY}"));
    request
        .respond(tiny_http::Response::from_string(format!("{authorization} is wrong")).with_status_code(401))
        .unwrap();

    let output = child.wait_with_output().unwrap();
    assert!(get_stderr(&output).contains("Bearer [key] is wrong"));
    let files = std::fs::read_dir(directory.path().join("run"))
        .unwrap()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap());
    for content in files.chain([output.stdout, output.stderr]) {
        assert!(!String::from_utf8(content).unwrap().contains(API_KEY));
    }
}

#[test]
fn killed_run_fails_gate_until_resumed() {
    let directory = tempdir().unwrap();
    let arguments = "eval --task triage --episodes 400 --out run";
    let mut child = build_command(directory.path(), arguments).stdout(Stdio::null()).spawn().unwrap();
    while std::fs::metadata(directory.path().join("run/index.ndjson")).map_or(0, |index| index.len()) == 0 {
        assert!(child.try_wait().unwrap().is_none(), "the run exited before it stored an episode");
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let run_gate =
        || build_command(directory.path(), "report run --no-baselines --fail-under 0.9").output().unwrap();
    // On a busy machine the run may complete before SIGKILL arrives.
    let report = build_command(directory.path(), "report run --no-baselines --format json").output().unwrap();
    if serde_json::from_slice::<serde_json::Value>(&report.stdout).unwrap()["episodes"] != 400 {
        assert_eq!(report.status.code(), Some(2));
        assert_eq!(run_gate().status.code(), Some(1));
    }
    assert_eq!(run_for_json(&mut build_command(directory.path(), arguments))["episodes"], 400);
    assert_eq!(run_gate().status.code(), Some(0));
    assert_eq!(
        run_for_json(&mut build_command(directory.path(), "replay run/trajectories.jsonl"))["verified"],
        400
    );
}

#[test]
fn full_disk_stops_run_and_keeps_finished_episodes() {
    let directory = tempdir().unwrap();
    // A limit on file size causes a partial write, as a full disk does.
    let script = r#"ulimit -f 400; exec "$0" eval --episodes 100 --out run"#;
    let output = Command::new("sh")
        .current_dir(directory.path())
        .args(["-c", script, &get_binary_path()])
        .output()
        .unwrap();
    assert!(get_stderr(&output).contains("cannot store the run"), "{}", get_stderr(&output));
    let stored_count =
        run_for_json(&mut build_command(directory.path(), "replay run/trajectories.jsonl"))["verified"]
            .as_u64()
            .unwrap();
    assert!((1..100).contains(&stored_count));
    assert_eq!(
        run_for_json(&mut build_command(directory.path(), "eval --episodes 100 --out run"))["episodes"],
        100
    );
}
