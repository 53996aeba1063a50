use serde_json::{Value, json};

use crate::harness::{
    OPERATOR_HEADERS, TestServer, assert_contains, build_keyed_gym, build_solution, build_sums_gym,
};

#[tokio::test]
async fn server_rejects_cross_site_origins_and_rebound_hosts() {
    let test_server = TestServer::start(build_sums_gym(None), &["--allowed-host", "gym.example"]).await;
    let server_origin = format!("http://{}", test_server.address);
    let cases: [(&[(&str, &str)], bool); 12] = [
        (&[], true),
        (&[("origin", &server_origin)], true),
        (&[("host", "localhost:1"), ("origin", "http://localhost:1")], true),
        (&[("host", "[::1]:1"), ("origin", "http://[::1]:1")], true),
        (&[("host", "gym.example"), ("origin", "https://gym.example")], true),
        (&[("origin", "https://proxy.example"), ("x-forwarded-host", "proxy.example")], true),
        (&[("origin", "https://other.example")], false),
        (&[("origin", "null")], false),
        (&[("host", "localhost:1"), ("origin", "http://localhost:2")], false),
        (&[("host", "rebound.example:1"), ("origin", "http://rebound.example:1")], false),
        (&[("host", "localhost.rebound.example")], false),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-mode", "no-cors")], false),
    ];
    for (headers, is_allowed) in cases {
        let response = test_server.send_request("POST", "/reset", headers, String::new()).await;
        assert_eq!(response.status, if is_allowed { 200 } else { 403 }, "{headers:?}");
        assert_eq!(test_server.connect_with_headers("/ws", headers).await.is_ok(), is_allowed, "{headers:?}");
    }
    let navigation_headers = [("sec-fetch-site", "cross-site"), ("sec-fetch-mode", "navigate")];
    assert_eq!(
        test_server.send_request("GET", "/docs", &navigation_headers, String::new()).await.status,
        200
    );
}

async fn start_private_split_server() -> TestServer {
    TestServer::start(build_keyed_gym("key"), &[]).await
}

#[tokio::test]
async fn private_split_requires_token_for_seeds_and_solutions() {
    let test_server = start_private_split_server().await;
    for (path, body) in [
        ("/reset", json!({ "split": "test", "seed": 1 })),
        ("/reset?seed=1", json!({ "split": "hidden_eval" })),
        ("/grader", json!({ "split": "test", "seed": 1, "actions": [] })),
        ("/grader?split=test", json!({ "options": { "seed": 1 }, "actions": [] })),
        ("/playback", json!({ "split": "test" })),
    ] {
        let get_status =
            async |headers| test_server.send_request("POST", path, headers, body.to_string()).await.status;
        assert_eq!(get_status(&[]).await, 401, "{path}");
        assert_eq!(get_status(&[("authorization", "Bearer operator-secre")]).await, 401, "{path}");
        assert_eq!(get_status(OPERATOR_HEADERS).await, 200, "{path}");
    }
    let initialize_response =
        test_server.post("/mcp?split=test&seed=1", json!({ "id": 1, "method": "initialize" })).await;
    assert_eq!(initialize_response.body["error"]["data"]["code"], "UNAUTHORIZED");
    // A seed in the URL, combined with the split in the reset, also selects a private scenario.
    let mut socket = test_server.connect_socket("/ws?seed=1").await;
    assert_eq!(socket.exchange_message("reset", json!({ "split": "test" })).await["code"], "UNAUTHORIZED");
}

#[tokio::test]
async fn private_split_allows_anonymous_episodes_but_not_explanations() {
    let test_server = start_private_split_server().await;
    let task =
        test_server.post("/sums/task", json!({ "split": "test", "index": 1 })).await.body["task"].take();
    let mut socket = test_server.connect_socket("/ws").await;
    let initial_step = socket.exchange_message("reset", task).await;
    assert_eq!(socket.execute_steps(build_solution(&initial_step)).await["reward"], 1.0);
    assert_contains(
        &socket.exchange_message("explain", Value::Null).await["message"],
        "Authorization: Bearer",
    );

    let mut operator = test_server.connect_with_headers("/ws", OPERATOR_HEADERS).await.unwrap();
    operator.exchange_message("reset", json!({ "split": "test", "seed": 1 })).await;
    operator.exchange_message("finish", Value::Null).await;
    assert_eq!(operator.exchange_message("explain", Value::Null).await["options"]["seed"], 1);
}
