//! An action that is well-formed JSON, but that `Value` cannot hold, is a counted invalid step on every transport.

use appsec_gym_registry::run_store::Run;
use appsec_gym_testkit::{build_answer, build_submit};
use futures_util::SinkExt;
use serde_json::{Value, json};

use crate::harness::{OPERATOR_HEADERS, TestServer, assert_contains, build_sums_gym};

/// Returns the text of each `arguments` object, with a part of its expected error.
fn list_unparsable_arguments() -> [(String, &'static str); 5] {
    [
        (r#"{"sum": "\ud83d"}"#.to_owned(), "hex escape"),
        (r#"{"\udc00": 1}"#.to_owned(), "hex escape"),
        (r#"{"sum": 1e999}"#.to_owned(), "out of range"),
        (format!(r#"{{"sum": {}}}"#, "9".repeat(400)), "out of range"),
        (build_nested_arguments(100_000), "recursion limit"),
    ]
}

fn build_nested_arguments(depth: usize) -> String {
    format!(r#"{{"sum": {}{}}}"#, "[".repeat(depth), "]".repeat(depth))
}

/// Sends `arguments` as one step over each transport, and returns the observations.
async fn send_over_each_transport(server: &TestServer, session_id: &str, arguments: &str) -> Vec<Value> {
    let fields = format!(r#""tool_name": "answer", "arguments": {arguments}"#);
    let session = format!(r#""session_id": "{session_id}""#);
    let rpc = format!(
        r#"{{"id": 7, "method": "tools/call", "params": {{{session}, "name": "answer", "arguments": {arguments}}}}}"#
    );
    let mut observations = Vec::new();
    let mut add_observation = |response: Value, pointer: &str| {
        let observation = response.pointer(&format!("{pointer}/observation"));
        observations.push(observation.unwrap_or_else(|| panic!("no {pointer} in {response}")).clone());
    };
    for (path, body, pointer) in [
        ("/step", format!(r#"{{{session}, "action": {{{fields}}}}}"#), ""),
        ("/step", format!("{{{fields}, {session}}}"), ""),
        ("/mcp", rpc.clone(), "/result/structuredContent"),
    ] {
        add_observation(server.send_request("POST", path, &[], body).await.body, pointer);
    }
    for (path, message, pointer) in [
        ("/ws", format!(r#"{{"type": "step", "data": {{{fields}}}}}"#), "/data"),
        ("/ws", format!(r#"{{"type": "step_ungraded", "data": {{{fields}}}}}"#), "/data"),
        (
            "/ws",
            format!(r#"{{"type": "step", "data": {{"type": "call_tool", {fields}}}}}"#),
            "/data/observation/result",
        ),
        ("/ws", format!(r#"{{"type": "mcp", "data": {rpc}}}"#), "/data/result/structuredContent"),
        ("/mcp", rpc, "/result/structuredContent"),
    ] {
        let mut socket = server.connect_socket(&format!("{path}?session_id={session_id}")).await;
        socket.stream.send(message.into()).await.unwrap();
        add_observation(socket.receive_json().await, pointer);
    }
    observations
}

async fn open_session(server: &TestServer) -> String {
    let response = server.post("/reset", json!({ "seed": 1, "max_steps": 100 })).await;
    response.body["session_id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn unparsable_action_counts_as_step_on_every_transport() {
    let server = TestServer::start_default().await;
    for (arguments, expected_error) in list_unparsable_arguments() {
        let observations = send_over_each_transport(&server, &open_session(&server).await, &arguments).await;
        for (index, observation) in observations.iter().enumerate() {
            assert_eq!(observation["step_count"], index + 1);
            assert_contains(&observation["error"], expected_error);
        }
    }
}

#[tokio::test]
async fn actions_near_depth_limit_are_recorded_readably() {
    let directory = tempfile::tempdir().unwrap();
    let server =
        TestServer::start(build_sums_gym(None), &["--record", directory.path().to_str().unwrap()]).await;
    let session_id = open_session(&server).await;
    for depth in 122..=127 {
        send_over_each_transport(&server, &session_id, &build_nested_arguments(depth)).await;
    }
    server.post("/finish", json!({ "session_id": session_id })).await;
    let run = Run::open(directory.path()).unwrap();
    assert_eq!(run.read_trajectory(&run.records[0]).unwrap().outcome.invalid_action_count, 48);
}

#[tokio::test]
async fn grader_counts_unparsable_action_and_executes_others() {
    let server = TestServer::start_default().await;
    for (arguments, _) in list_unparsable_arguments() {
        let (answer, submit) = (build_answer(0, 1), build_submit());
        let body = format!(
            r#"{{"seed": 1, "actions": [{answer}, {{"tool_name": "answer", "arguments": {arguments}}}, {submit}]}}"#
        );
        let grade = server.send_request("POST", "/grader", OPERATOR_HEADERS, body).await.body;
        assert_eq!([&grade["outcome"]["steps"], &grade["outcome"]["mistakes"]], [3, 1], "{grade}");
    }
}

#[tokio::test]
async fn unparsable_value_outside_action_returns_error() {
    let server = TestServer::start_default().await;
    let step_path = format!("/step?session_id={}", open_session(&server).await);
    for (path, body) in [
        ("/reset", r#"{"seed": 1e999}"#),
        ("/grader", r#"{"seed": 1e999, "actions": []}"#),
        (&step_path, r#"{"action": {"tool_name": "\ud83d"}"#),
        (&step_path, r#"{"action": {}, "session_id": "\ud83d"}"#),
    ] {
        let response = server.send_request("POST", path, OPERATOR_HEADERS, body.to_owned()).await;
        assert_eq!(response.body["code"], "INVALID_JSON", "{path} {body}");
    }
}
