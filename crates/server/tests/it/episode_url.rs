//! The opaque URL of one episode.

use appsec_gym_testkit::{Defect, build_submit};
use serde_json::{Value, json};

use crate::harness::{TestServer, assert_contains, build_keyed_gym, build_solution, build_sums_gym};

/// Returns the path of a new episode URL, and its session id.
async fn create_episode_url(server: &TestServer, options: Value) -> (String, String) {
    let body = server.post_as_operator("/sums/episodes", options).await.body;
    let path = body["url"].as_str().unwrap().strip_prefix(&format!("http://{}", server.address)).unwrap();
    (path.to_owned(), body["session_id"].as_str().unwrap().to_owned())
}

/// Ends the episode as a harness does, and returns its explanation.
async fn finish_episode(server: &TestServer, path: &str) -> Value {
    server.post(&format!("{path}/finish"), Value::Null).await;
    server.get_as_operator(&format!("{path}/explanation")).await.body
}

async fn get_scenario_seed(server: &TestServer, options: Value) -> u64 {
    let (path, _) = create_episode_url(server, options).await;
    finish_episode(server, &path).await["options"]["seed"].as_u64().unwrap()
}

#[tokio::test]
async fn every_transport_and_connection_shares_one_episode() {
    let server = TestServer::start_default().await;
    let (path, session_id) = create_episode_url(&server, json!({ "seed": 1 })).await;
    let mut socket = server.connect_socket(&format!("{path}/ws")).await;
    let initial_step = socket.exchange_message("reset", json!({})).await;
    let [first_action, second_action, _] = build_solution(&initial_step).try_into().unwrap();
    socket.execute_steps(vec![first_action]).await;
    socket.send_message("close", Value::Null).await;
    assert_eq!(socket.receive_close_code().await, 1000);

    let briefing = server.post(&format!("{path}/reset"), Value::Null).await.body["observation"].take();
    assert_eq!(
        (&briefing["text"], &briefing["step_count"]),
        (&initial_step["observation"]["text"], &json!(1))
    );
    server.post(&format!("{path}/step"), second_action).await;

    let mcp_path = format!("{path}/mcp");
    let response = server.post(&mcp_path, json!({ "id": 1, "method": "initialize" })).await;
    assert_eq!(response.headers["mcp-session-id"], session_id);
    let submit = json!({ "id": 2, "method": "tools/call", "params": { "name": "submit" } });
    assert_eq!(server.post(&mcp_path, submit).await.body["result"]["structuredContent"]["reward"], 1.0);
    assert_eq!(finish_episode(&server, &path).await["outcome"]["score"], 1.0);
}

#[tokio::test]
async fn agent_cannot_restart_explain_or_discard_episode() {
    let server =
        TestServer::start(build_sums_gym(None), &["--public-solutions", "--max-sessions", "2"]).await;
    let (path, session_id) = create_episode_url(&server, json!({})).await;
    server.post(&format!("{path}/step"), build_submit()).await;

    for (method, path, body, expected_status) in [
        ("POST", "/episodes".to_owned(), json!({}), 401),
        ("POST", format!("{path}/reset"), json!({ "seed": 1 }), 403),
        ("POST", format!("{path}/reset?seed=1"), json!({}), 403),
        ("POST", "/reset".to_owned(), json!({ "session_id": session_id, "seed": 1 }), 403),
        ("POST", format!("{path}/playback"), json!({}), 404),
        ("POST", format!("{path}/grader"), json!({ "actions": [] }), 404),
        ("GET", format!("{path}/explanation"), Value::Null, 401),
        ("GET", format!("/explanation?session_id={session_id}"), Value::Null, 401),
        ("POST", "/reset".to_owned(), json!({ "session_id": session_id }), 200),
        ("POST", format!("{path}/close"), Value::Null, 200),
        ("DELETE", "/mcp".to_owned(), Value::Null, 200),
        ("POST", format!("{path}/mcp"), json!({ "method": "openenv/session/close" }), 200),
    ] {
        let headers = [("mcp-session-id", session_id.as_str())];
        let response = server.send_request(method, &path, &headers, body.to_string()).await;
        assert_eq!(response.status, expected_status, "{method} {path} {body}: {}", response.body);
    }
    let response = server.post(&format!("{path}/mcp?seed=1"), json!({ "method": "initialize" })).await;
    assert_eq!(response.body["error"]["data"]["code"], "FORBIDDEN");
    for socket_path in [format!("{path}/ws"), format!("/ws?session_id={session_id}&seed=1")] {
        let mut socket = server.connect_socket(&socket_path).await;
        assert_eq!(socket.reset_episode(1).await["code"], "FORBIDDEN");
        assert_eq!(socket.exchange_message("reset", json!({})).await["done"], true);
        assert_eq!(socket.exchange_message("explain", Value::Null).await["code"], "UNAUTHORIZED");
    }
    // A full server evicts ended sessions, but not this one.
    assert_eq!(server.post("/reset", Value::Null).await.status, 200);
    assert_eq!(server.post("/reset", Value::Null).await.status, 503);

    let outcome = finish_episode(&server, &path).await["outcome"].take();
    assert_eq!((&outcome["score"], &outcome["steps"]), (&json!(0.0), &json!(1)));
    server.post_as_operator(&format!("{path}/close"), Value::Null).await;
    assert_eq!(server.post(&format!("{path}/reset"), Value::Null).await.status, 404);
}

#[tokio::test]
async fn episode_url_rejects_ordinary_session() {
    let server = TestServer::start_default().await;
    let session_id = server.post("/reset", Value::Null).await.body["session_id"].take();
    assert_eq!(server.get(&format!("/episodes/{}/state", session_id.as_str().unwrap())).await.status, 404);
}

#[tokio::test]
async fn scenario_seed_depends_on_requested_seed_and_token() {
    let (server, replica) = (TestServer::start_default().await, TestServer::start_default().await);
    let seed = get_scenario_seed(&server, json!({ "seed": 4 })).await;
    assert!(seed > u64::from(u32::MAX) && seed.is_multiple_of(2), "{seed}");
    assert_eq!(get_scenario_seed(&replica, json!({ "seed": 4 })).await, seed);
    assert_eq!(get_scenario_seed(&server, json!({ "seed": 5 })).await, seed + 1);
    assert_ne!(get_scenario_seed(&server, json!({ "seed": 6 })).await, seed);
    assert_ne!(get_scenario_seed(&server, json!({})).await, get_scenario_seed(&server, json!({})).await);

    let other_server = TestServer::start_without_token(build_sums_gym(None)).await;
    assert_ne!(get_scenario_seed(&other_server, json!({ "seed": 4 })).await, seed);
    let private_server = TestServer::start(build_keyed_gym("key"), &[]).await;
    assert_eq!(get_scenario_seed(&private_server, json!({ "split": "test", "seed": 4 })).await, 4);
}

#[tokio::test]
async fn environment_error_shows_cause_only_to_operator() {
    let server = TestServer::start(build_sums_gym(Some(Defect::AlwaysFails)), &[]).await;
    let (path, _) = create_episode_url(&server, json!({})).await;
    let finish_path = format!("{path}/finish");
    let error = server.post(&finish_path, Value::Null).await.body;
    assert_eq!(error["code"], "ENVIRONMENT_FAULT");
    assert!(!error.to_string().contains("planted fault"), "{error}");
    assert_contains(
        &server.post_as_operator(&finish_path, Value::Null).await.body["detail"],
        "planted fault",
    );
}

#[tokio::test]
async fn episode_url_uses_origin_of_proxy() {
    let server = TestServer::start_default().await;
    let headers = [
        ("authorization", server.authorization.as_str()),
        ("x-forwarded-host", "gym.example"),
        ("x-forwarded-proto", "https, http"),
    ];
    let body = server.send_request("POST", "/episodes", &headers, String::new()).await.body;
    let session_id = body["session_id"].as_str().unwrap();
    assert_eq!(body["mcp_url"], format!("https://gym.example/episodes/{session_id}/mcp"));
}
