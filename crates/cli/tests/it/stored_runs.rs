//! Runs that released versions wrote must open completely. `tests/fixtures/format-1` is the output of version 0.1.0.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::build_command;

/// Each fixture's name, its episode count and its scored episode count.
const STORED_RUNS: [(&str, usize, usize); 3] =
    [("eval-model", 2, 1), ("eval-solver", 6, 6), ("serve-record", 3, 3)];

fn get_fixture_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-1")
}

fn read_json_lines(run_name: &str, file_name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(get_fixture_directory().join(run_name).join(file_name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the command's JSON output regardless of its exit code, which is nonzero for a run with errors.
fn read_json_output(arguments: &str) -> Value {
    let output =
        build_command(&get_fixture_directory(), arguments).args(["--format", "json"]).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

struct ViewerProcess {
    process: Child,
    address: String,
    token: String,
}

impl ViewerProcess {
    fn spawn() -> Self {
        let mut process = build_command(&get_fixture_directory(), "view . --port 0")
            .env_remove("APPSEC_GYM_TOKEN")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address = lines.next().unwrap().strip_prefix("Listening on http://").unwrap().to_owned();
        let page_prefix = format!("Open http://{address}/web#/runs?token=");
        let token = lines.next().unwrap().strip_prefix(&page_prefix).unwrap().to_owned();
        Self { process, address, token }
    }

    fn get_json(&self, path: &str) -> Value {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers = format!("Host: {}\r\nAuthorization: Bearer {}", self.address, self.token);
        write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for ViewerProcess {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn report_counts_every_stored_episode() {
    for (run_name, episode_count, scored_count) in STORED_RUNS {
        let report = read_json_output(&format!("report {run_name} --no-baselines"));
        assert_eq!(report["episodes"], scored_count, "{run_name}");
        assert_eq!(report["endpoint_errors"], episode_count - scored_count, "{run_name}");
    }
}

#[test]
fn report_reproduces_stored_statistics() {
    for run_name in ["eval-solver", "eval-model"] {
        let stored_report =
            std::fs::read(get_fixture_directory().join(run_name).join("report.json")).unwrap();
        let expected: Value = serde_json::from_slice(&stored_report).unwrap();
        let actual = read_json_output(&format!("report {run_name}"));
        for pointer in
            ["/agent", "/errors", "/mean_steps", "/measures", "/valid_call_rate", "/tokens/prompt_tokens"]
        {
            assert_eq!(actual.pointer(pointer), expected.pointer(pointer), "{run_name}: {pointer}");
        }
    }
    assert_eq!(read_json_output("report eval-solver")["mean_score"], 1.0);
}

#[test]
fn compare_pairs_stored_runs() {
    let comparison = read_json_output("compare eval-model eval-solver");
    assert_eq!([&comparison["scenarios"], &comparison["only_in_b"]], [1, 5]);
    assert_eq!(comparison["score"]["difference"], 1.0);
    assert_eq!(read_json_output("compare eval-solver serve-record")["scenarios"], 1);
}

#[test]
fn view_serves_every_stored_step() {
    let viewer = ViewerProcess::spawn();
    for (run_index, (run_name, ..)) in STORED_RUNS.into_iter().enumerate() {
        let mut lines = Vec::new();
        for (episode_index, record) in read_json_lines(run_name, "index.ndjson").iter().enumerate() {
            if record.get("bytes").is_some() {
                let trajectory = viewer.get_json(&format!("/runs/{run_index}/episodes/{episode_index}"));
                lines.push(json!({ "episode": trajectory["header"] }));
                lines.extend(
                    trajectory["entries"].as_array().unwrap().iter().map(|entry| json!({ "step": entry })),
                );
                lines.push(json!({ "outcome": trajectory["outcome"] }));
            }
        }
        assert_eq!(lines, read_json_lines(run_name, "trajectories.jsonl"), "{run_name}");
    }
}
