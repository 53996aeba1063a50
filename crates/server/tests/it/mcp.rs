use appsec_gym_testkit::Defect;
use futures_util::SinkExt;
use serde_json::{Value, json};

use crate::harness::{TestServer, assert_contains, build_solution, build_sums_gym};

fn build_rpc_request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

#[tokio::test]
async fn standard_client_runs_episode_from_url_options() {
    let test_server = TestServer::start_default().await;
    let path = "/sums/mcp?seed=3";
    assert_eq!(
        test_server.post(path, build_rpc_request("server/discover", Value::Null)).await.body["error"]["code"],
        -32601
    );
    let initialize_response = test_server
        .post(path, build_rpc_request("initialize", json!({ "protocolVersion": "2025-06-18" })))
        .await;
    assert_eq!(initialize_response.body["result"]["protocolVersion"], "2025-06-18");
    let session_headers =
        [("mcp-session-id", initialize_response.headers["mcp-session-id"].to_str().unwrap())];
    let send_in_session =
        async |body: Value| test_server.send_request("POST", path, &session_headers, body.to_string()).await;
    let call_tool =
        async |params| send_in_session(build_rpc_request("tools/call", params)).await.body["result"].take();

    assert_eq!(
        send_in_session(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await.status,
        202
    );
    assert_eq!(test_server.get(path).await.status, 405);
    assert_eq!(
        send_in_session(build_rpc_request("tools/list", Value::Null)).await.body["result"]["tools"][1]["name"],
        "answer"
    );
    let initial_step = call_tool(json!({ "name": "briefing" })).await["structuredContent"].take();
    assert_eq!(
        initial_step["observation"],
        test_server.post("/reset", json!({ "seed": 3 })).await.body["observation"]
    );
    let mut last = call_tool(json!({ "name": "reset" })).await;
    assert_eq!(last["isError"], true);
    assert_contains(&last["content"][0]["text"], "unknown tool `reset`");
    for action in build_solution(&initial_step) {
        last = call_tool(json!({ "name": action["tool_name"], "arguments": action["arguments"] })).await;
    }
    assert_eq!((&last["structuredContent"]["reward"], &last["isError"]), (&json!(1.0), &json!(false)));

    assert_eq!(test_server.send_request("DELETE", path, &session_headers, String::new()).await.status, 200);
    assert_eq!(send_in_session(build_rpc_request("ping", Value::Null)).await.status, 404);
}

#[tokio::test]
async fn openenv_dialect_shares_session_with_socket() {
    let test_server = TestServer::start(build_sums_gym(Some(Defect::FailsOnce)), &[]).await;
    let call_method =
        async |method, params| test_server.post("/mcp", build_rpc_request(method, params)).await.body;
    let session_id = call_method("openenv/session/create", json!({})).await["result"]["session_id"].take();
    let mut socket =
        test_server.connect_socket(&format!("/ws?session_id={}", session_id.as_str().unwrap())).await;
    let actions = build_solution(&socket.reset_episode(1).await);
    socket.execute_steps(actions[..2].to_vec()).await;
    drop(socket);

    let submit = json!({ "name": "submit", "session_id": session_id });
    let error = call_method("tools/call", submit.clone()).await["error"].take();
    assert_eq!((&error["code"], &error["data"]["code"]), (&json!(-32603), &json!("ENVIRONMENT_FAULT")));
    assert_contains(&call_method("tools/call", submit.clone()).await["result"]["data"], "Score: 1.000");
    assert_eq!(
        call_method("openenv/session/close", json!({ "session_id": session_id })).await["result"]["closed"],
        true
    );
    assert_eq!(call_method("tools/call", submit).await["error"]["code"], -32602);
}

#[tokio::test]
async fn invalid_requests_return_json_rpc_errors() {
    let test_server = TestServer::start_default().await;
    let no_session = build_rpc_request("tools/call", json!({ "name": "submit" })).to_string();
    for (body, expected_code) in [("{", -32700), ("{}", -32600), ("[]", -32600), (&no_session, -32602)] {
        let response = test_server.send_request("POST", "/mcp", &[], body.to_owned()).await;
        assert_eq!((response.status, &response.body["jsonrpc"]), (200, &json!("2.0")));
        assert_eq!(response.body["error"]["code"], expected_code, "{body}");
    }
}

#[tokio::test]
async fn both_socket_routes_accept_json_rpc() {
    let test_server = TestServer::start_default().await;
    let briefing = build_rpc_request("tools/call", json!({ "name": "briefing" }));
    let wrapped =
        test_server.connect_socket("/ws?seed=4").await.exchange_message("mcp", briefing.clone()).await;
    assert_contains(&wrapped["result"]["data"], "Add these");
    let mut json_rpc_socket = test_server.connect_socket("/mcp?seed=4").await;
    json_rpc_socket.stream.send(briefing.to_string().into()).await.unwrap();
    assert_eq!(json_rpc_socket.receive_json().await, wrapped);
}
