use appsec_gym_server::MAX_MESSAGE_BYTES;
use appsec_gym_testkit::{Defect, build_answer, build_submit};
use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::{OPERATOR_HEADERS, TestServer, assert_contains, build_solution, build_sums_gym};

#[tokio::test]
async fn socket_runs_episode_at_root_and_under_prefix() {
    let test_server = TestServer::start_default().await;
    for path in ["/ws", "/sums/ws"] {
        let mut socket = test_server.connect_with_headers(path, OPERATOR_HEADERS).await.unwrap();
        let initial_step =
            socket.exchange_message("reset", json!({ "seed": 7_654_321, "episode_id": "mine" })).await;
        assert_eq!((&initial_step["reward"], &initial_step["done"]), (&Value::Null, &json!(false)));
        assert_eq!(socket.exchange_message("explain", Value::Null).await["code"], "OUT_OF_ORDER");
        let state = socket.exchange_message("state", Value::Null).await;
        assert_eq!(state["episode_id"], "mine");
        assert!(!state.to_string().contains("7654321"));

        let last = socket.execute_steps(build_solution(&initial_step)).await;
        assert_eq!((&last["reward"], &last["done"]), (&json!(1.0), &json!(true)));
        assert_eq!(socket.exchange_message("step", build_submit()).await["reward"], 0.0);
        assert_eq!(socket.exchange_message("state", Value::Null).await["step_count"], 3);
        assert_eq!(socket.exchange_message("explain", Value::Null).await["explanation"][1]["passed"], true);
        socket.send_message("close", Value::Null).await;
        assert_eq!(socket.receive_close_code().await, 1000);
    }
    test_server.wait_for_metric(r#"steps_total{environment="sums"} 6"#).await;
    test_server.wait_for_metric("sessions 0").await;
}

#[tokio::test]
async fn finish_scores_unfinished_or_ungraded_episode() {
    let test_server = TestServer::start_default().await;
    let mut socket = test_server.connect_socket("/ws").await;
    let actions = build_solution(&socket.reset_episode(1).await);
    socket.execute_steps(actions[..1].to_vec()).await;
    assert_eq!(socket.exchange_message("finish", Value::Null).await["reward"], 0.5);

    socket.reset_episode(1).await;
    socket.execute_steps(actions[..2].to_vec()).await;
    let ungraded = socket.exchange_message("step_ungraded", build_submit()).await;
    assert_eq!((&ungraded["reward"], &ungraded["done"]), (&Value::Null, &json!(true)));
    assert_eq!(socket.exchange_message("finish", Value::Null).await["reward"], 1.0);
}

#[tokio::test]
async fn invalid_messages_return_errors_and_count_no_step() {
    let test_server = TestServer::start_default().await;
    let (mut socket, mut other_socket) =
        (test_server.connect_socket("/ws").await, test_server.connect_socket("/ws").await);
    let (premature_step, other_initial_step) =
        (socket.exchange_message("step", build_submit()).await, other_socket.reset_episode(2).await);
    assert_eq!(premature_step["code"], "OUT_OF_ORDER");
    assert_contains(&premature_step["message"], "reset");

    let initial_step = socket.reset_episode(1).await;
    let deeply_nested = format!(r#"{{"type": "step", "data": {}}}"#, "[".repeat(100_000));
    for (text, code, expected_message) in [
        ("{not json", "INVALID_JSON", "line 1 column 2"),
        (deeply_nested.as_str(), "INVALID_JSON", "recursion limit"),
        ("7", "VALIDATION_ERROR", "expected an object"),
        (r#"["state"]"#, "VALIDATION_ERROR", "expected an object"),
        (r#"{"type": 3}"#, "VALIDATION_ERROR", "expected a string"),
        (r#"{"type": "step", "action": {}}"#, "VALIDATION_ERROR", "`action`"),
        (r#"{"type": "step"}"#, "VALIDATION_ERROR", "`data`"),
        (r#"{"type": "dance"}"#, "UNKNOWN_TYPE", "`dance`; valid: reset"),
        (r#"{"type": "reset", "data": {"seed": "one"}}"#, "VALIDATION_ERROR", "`seed` must be an integer"),
        (r#"{"type": "reset", "data": {"task_id": "nope"}}"#, "VALIDATION_ERROR", "`nope`; valid: sums"),
    ] {
        socket.stream.send(Message::text(text)).await.unwrap();
        let response = socket.receive_json().await;
        assert_eq!(
            (&response["type"], &response["data"]["code"]),
            (&json!("error"), &json!(code)),
            "{response}"
        );
        assert_contains(&response["data"]["message"], expected_message);
    }
    assert_eq!(socket.exchange_message("state", Value::Null).await["step_count"], 0);
    assert_contains(
        &socket.exchange_message("step", build_answer(9, 1)).await["observation"]["error"],
        "no question 9",
    );
    assert_eq!(socket.execute_steps(build_solution(&initial_step)).await["reward"], 1.0);
    assert_eq!(other_socket.execute_steps(build_solution(&other_initial_step)).await["reward"], 1.0);
    test_server.wait_for_metric(r#"errors_total{code="INVALID_JSON"} 2"#).await;
}

#[tokio::test]
async fn oversized_or_binary_message_closes_only_its_socket() {
    let test_server = TestServer::start_default().await;
    let mut other_socket = test_server.connect_socket("/ws").await;
    let initial_step = other_socket.reset_episode(1).await;
    for (message, expected_message, expected_code) in [
        (Message::text("x".repeat(8 * MAX_MESSAGE_BYTES)), "limit of 2097152 bytes", 1009),
        (Message::binary(b"{}".to_vec()), "binary", 1003),
    ] {
        let mut socket = test_server.connect_socket("/ws").await;
        socket.stream.send(message).await.unwrap();
        assert_contains(&socket.receive_json().await["data"]["message"], expected_message);
        assert_eq!(socket.receive_close_code().await, expected_code);
    }
    assert_eq!(other_socket.execute_steps(build_solution(&initial_step)).await["reward"], 1.0);
}

#[tokio::test]
async fn step_can_be_retried_after_environment_error() {
    let test_server = TestServer::start(build_sums_gym(Some(Defect::FailsOnce)), &[]).await;
    let mut socket = test_server.connect_socket("/ws").await;
    let actions = build_solution(&socket.reset_episode(1).await);
    assert_eq!(socket.execute_steps(actions).await["code"], "ENVIRONMENT_FAULT");
    let last = socket.exchange_message("step", build_submit()).await;
    assert_eq!((&last["reward"], &last["observation"]["step_count"]), (&json!(1.0), &json!(3)));
}

#[tokio::test]
async fn environment_panic_ends_episode_without_score() {
    let test_server = TestServer::start(build_sums_gym(Some(Defect::Panics)), &[]).await;
    let mut socket = test_server.connect_socket("/ws").await;
    socket.reset_episode(1).await;
    assert_eq!(socket.exchange_message("step", build_answer(0, 1)).await["code"], "ENVIRONMENT_FAULT");
    assert_eq!(socket.exchange_message("finish", Value::Null).await["code"], "ENVIRONMENT_FAULT");
    socket.reset_episode(2).await;
    assert_eq!(socket.exchange_message("step", build_submit()).await["done"], true);
}

#[tokio::test]
async fn socket_supports_tools_message_and_tool_actions() {
    let test_server = TestServer::start_default().await;
    let mut socket = test_server.connect_socket("/ws").await;
    let listing = socket.exchange_message("tools", json!({ "difficulty": 0 })).await;
    assert_eq!(listing["functions"][0]["function"]["parameters"], listing["tools"][0]["input_schema"]);
    assert_eq!(listing["tools"][0]["name"], "answer");
    assert_eq!(
        socket.exchange_message("step", json!({ "type": "list_tools" })).await["observation"]["tools"][0]["name"],
        "briefing"
    );

    let initial_step = socket.reset_episode(1).await;
    let build_call_action = |name| json!({ "type": "call_tool", "tool_name": name, "arguments": {} });
    let briefing = socket.exchange_message("step", build_call_action("briefing")).await;
    assert_eq!(briefing["observation"]["result"]["data"], initial_step["observation"]["text"]);
    let last = socket.exchange_message("step", build_call_action("submit")).await;
    assert_eq!(
        (&last["done"], &last["observation"]["result"]["observation"]["step_count"]),
        (&json!(true), &json!(1))
    );
}
