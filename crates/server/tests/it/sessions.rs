use std::time::Duration;

use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::{TestServer, assert_contains, build_solution, build_sums_gym};

#[tokio::test]
async fn full_server_rejects_sessions_until_socket_closes() {
    let test_server = TestServer::start(build_sums_gym(None), &["--max-sessions", "1"]).await;
    let mut first_socket = test_server.connect_socket("/ws").await;
    first_socket.reset_episode(1).await;
    first_socket.exchange_message("finish", Value::Null).await;

    let mut second_socket = test_server.connect_socket("/ws").await;
    assert_eq!(second_socket.reset_episode(1).await["code"], "CAPACITY_REACHED");
    assert_eq!(second_socket.receive_close_code().await, 1000);
    let rejection = test_server.post("/reset", Value::Null).await;
    assert_eq!((rejection.status, rejection.headers.contains_key("retry-after")), (503, true));

    drop(first_socket);
    test_server.wait_for_metric("sessions 0").await;
    assert_eq!(test_server.post("/reset", Value::Null).await.status, 200);
}

#[tokio::test]
async fn full_server_evicts_only_ended_and_superseded_sessions() {
    let test_server = TestServer::start(build_sums_gym(None), &["--max-sessions", "2"]).await;
    let active_session_id = test_server.post("/reset", Value::Null).await.body["session_id"].take();
    for _ in 0..3 {
        let session_id = test_server.post("/reset", Value::Null).await.body["session_id"].take();
        assert_eq!(test_server.post("/finish", json!({ "session_id": session_id })).await.status, 200);
    }
    let mut cookie = String::new();
    for _ in 0..3 {
        let response =
            test_server.send_request("POST", "/reset", &[("cookie", &cookie)], String::new()).await;
        cookie = format!("session_id={}", response.body["session_id"].as_str().unwrap());
    }
    assert_eq!(test_server.post("/reset", Value::Null).await.status, 503);
    assert_eq!(test_server.post("/finish", json!({ "session_id": active_session_id })).await.status, 200);
}

#[tokio::test]
async fn idle_timeout_closes_sessions_without_pings() {
    let test_server = TestServer::start(build_sums_gym(None), &["--idle-timeout", "2"]).await;
    let session_id = test_server.post("/reset", Value::Null).await.body["session_id"].take();
    let (mut pinging_socket, mut idle_socket) =
        (test_server.connect_socket("/ws").await, test_server.connect_socket("/ws").await);
    let initial_step = pinging_socket.reset_episode(1).await;
    let ping = async {
        loop {
            pinging_socket.stream.send(Message::Ping(Vec::new().into())).await.unwrap();
            assert!(pinging_socket.receive_frame().await.is_pong());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = ping => {}
        () = test_server.wait_for_metric("sessions 1") => {}
    }
    assert_eq!(idle_socket.receive_close_code().await, 1001);
    assert_contains(
        &test_server.post("/finish", json!({ "session_id": session_id })).await.body["detail"],
        "expired",
    );
    pinging_socket.send_message("state", Value::Null).await;
    while !pinging_socket.receive_frame().await.is_text() {}
    assert_eq!(pinging_socket.execute_steps(build_solution(&initial_step)).await["reward"], 1.0);
}

#[tokio::test]
async fn non_reading_peer_expires_without_blocking_other_sessions() {
    let test_server = TestServer::start(build_sums_gym(None), &["--idle-timeout", "3"]).await;
    let mut non_reading_socket = test_server.connect_socket("/ws").await;
    // Each response echoes its id, so the responses fill the socket's buffers, and then sending blocks.
    let request =
        json!({ "type": "mcp", "data": { "id": "x".repeat(200_000), "method": "ping" } }).to_string();
    let mut sent_count = 0;
    while let Ok(Ok(())) = tokio::time::timeout(
        Duration::from_millis(500),
        non_reading_socket.stream.send(request.as_str().into()),
    )
    .await
    {
        sent_count += 1;
        assert!(sent_count < 1000, "the server buffers without bound");
    }
    let mut other_socket = test_server.connect_socket("/ws").await;
    let initial_step = other_socket.reset_episode(1).await;
    assert_eq!(other_socket.execute_steps(build_solution(&initial_step)).await["reward"], 1.0);
    drop(other_socket);
    test_server.wait_for_metric("sessions 0").await;
}
