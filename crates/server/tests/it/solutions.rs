//! Which roles can read or confirm the answers of a generated task.

use appsec_gym_core::Split;
use serde_json::{Value, json};

use crate::harness::{
    OPERATOR_HEADERS, TestServer, assert_contains, build_keyed_gym, build_sums_gym, store_episodes,
};

fn list_solution_requests(split: &str) -> [(&'static str, Value); 4] {
    [
        ("/playback", json!({ "split": split, "seed": 1 })),
        ("/sums/playback", json!({ "split": split })),
        ("/playback", json!({ "split": split, "seed": 1, "agent": "no-op" })),
        ("/grader", json!({ "split": split, "seed": 1, "actions": [] })),
    ]
}

/// Returns the status of the explanation of an ended episode with these `options`.
async fn get_explanation_status(server: &TestServer, options: Value, headers: &[(&str, &str)]) -> u16 {
    let session_id = server.post("/reset", options).await.body["session_id"].take();
    server.post("/finish", json!({ "session_id": session_id })).await;
    let path = format!("/explanation?session_id={}", session_id.as_str().unwrap());
    server.send_request("GET", &path, headers, String::new()).await.status
}

#[tokio::test]
async fn playback_and_grader_require_token() {
    let server = TestServer::start_default().await;
    for (path, body) in list_solution_requests("train") {
        let response = server.post(path, body.clone()).await;
        assert_eq!(response.status, 401, "{path} {body}");
        assert_contains(&response.body["detail"], "--public-solutions");
        assert_eq!(server.post_as_operator(path, body).await.status, 200, "{path}");
    }
}

#[tokio::test]
async fn explanation_requires_token_unless_server_generated_seed() {
    let server = TestServer::start_default().await;
    assert_eq!(get_explanation_status(&server, json!({}), &[]).await, 200);
    assert_eq!(get_explanation_status(&server, json!({ "seed": 1 }), &[]).await, 401);
    assert_eq!(get_explanation_status(&server, json!({ "seed": 1 }), OPERATOR_HEADERS).await, 200);

    // A seed in the URL is also chosen.
    let mut socket = server.connect_socket("/ws?seed=1").await;
    socket.exchange_message("reset", json!({})).await;
    socket.exchange_message("finish", Value::Null).await;
    assert_eq!(socket.exchange_message("explain", Value::Null).await["code"], "UNAUTHORIZED");

    // The seed that an explanation reveals is chosen when the client sends it back.
    let mut socket = server.connect_socket("/ws").await;
    socket.exchange_message("reset", json!({})).await;
    socket.exchange_message("finish", Value::Null).await;
    let seed = socket.exchange_message("explain", Value::Null).await["options"]["seed"].as_u64().unwrap();
    socket.reset_episode(seed).await;
    socket.exchange_message("finish", Value::Null).await;
    assert_eq!(socket.exchange_message("explain", Value::Null).await["code"], "UNAUTHORIZED");
}

#[tokio::test]
async fn public_solutions_opens_all_but_private_split() {
    let server = TestServer::start(build_keyed_gym("key"), &["--public-solutions"]).await;
    for (split, expected_status) in [("train", 200), ("test", 401)] {
        for (path, body) in list_solution_requests(split) {
            assert_eq!(server.post(path, body).await.status, expected_status, "{split} {path}");
        }
    }
    assert_eq!(get_explanation_status(&server, json!({ "seed": 1 }), &[]).await, 200);
    assert_eq!(get_explanation_status(&server, json!({ "split": "test" }), &[]).await, 401);
}

#[tokio::test]
async fn generated_token_opens_all_but_private_split() {
    let server = TestServer::start_without_token(build_keyed_gym("key")).await;
    let (page_url, token) = server.page_url.split_once("#/?token=").unwrap();
    assert_eq!(page_url, format!("http://{}/web", server.address));
    let other_server = TestServer::start_without_token(build_sums_gym(None)).await;
    assert!(token.len() == 32 && !other_server.page_url.contains(token));

    let authorization = format!("Bearer {token}");
    let headers = [("authorization", authorization.as_str())];
    let get_status = async |path, headers, body: &Value| {
        server.send_request("POST", path, headers, body.to_string()).await.status
    };
    for (split, expected_status) in [("train", 200), ("test", 401)] {
        for (path, body) in list_solution_requests(split) {
            assert_eq!(get_status(path, &[], &body).await, 401, "{split} {path}");
            assert_eq!(get_status(path, &headers, &body).await, expected_status, "{split} {path}");
        }
    }
    for path in ["/reset", "/episodes"] {
        assert_eq!(get_status(path, &headers, &json!({ "split": "test", "seed": 1 })).await, 401, "{path}");
    }
    assert_eq!(get_explanation_status(&server, json!({ "split": "test" }), &headers).await, 401);

    for path in ["/", "/sums", "/web", "/web/", "/metadata", "/metrics", "/openapi.json", "/runs"] {
        let response = server.send_request("GET", path, &[("accept", "text/html")], String::new()).await;
        assert!(!format!("{:?} {}", response.headers, response.body).contains(token), "{path}");
    }
}

#[tokio::test]
async fn page_url_omits_configured_token() {
    let server = TestServer::start_default().await;
    assert_eq!(server.page_url, format!("http://{}/web#/", server.address));
}

#[tokio::test]
async fn stored_runs_require_token_unless_solutions_are_public() {
    let (gym, [open_run, private_run]) =
        (build_keyed_gym("key"), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    store_episodes(&gym, open_run.path(), Split::Train, [(1, "solver")]);
    store_episodes(&gym, private_run.path(), Split::Test, [(1, "solver")]);
    let directories = [open_run.path(), private_run.path()];
    let server = TestServer::start_with_runs(gym.clone(), &[], &directories).await;
    let public_server = TestServer::start_with_runs(gym, &["--public-solutions"], &directories).await;
    for route in ["", "/compare/0", "/episodes", "/episodes/0", "/episodes/0/explanation"] {
        let (open_path, private_path) = (format!("/runs/0{route}"), format!("/runs/1{route}"));
        assert_eq!(server.get(&open_path).await.status, 401, "{open_path}");
        assert_eq!(server.get_as_operator(&open_path).await.status, 200, "{open_path}");
        assert_eq!(public_server.get(&open_path).await.status, 200, "{open_path}");
        assert_eq!(public_server.get(&private_path).await.status, 401, "{private_path}");
    }
    for path in ["/runs", "/runs/0/compare/1", "/runs/0/episodes?against=1"] {
        assert_eq!(public_server.get(path).await.status, 401, "{path}");
    }
}
