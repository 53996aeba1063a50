//! The limits on a request's head, its read time and its number of actions.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{TestServer, assert_contains};

/// Sends `request`, and returns everything that the server writes before it closes the connection.
async fn send_raw_request(test_server: &TestServer, request: &str) -> String {
    let mut stream = TcpStream::connect(test_server.address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    // A server that leaves bytes unread resets the connection after its response.
    let _ = stream.read_to_end(&mut response).await;
    String::from_utf8(response).unwrap()
}

#[tokio::test]
async fn server_rejects_request_head_over_limits() {
    let test_server = TestServer::start_default().await;
    let build_long_header = |bytes| format!("x: {}\r\n", "y".repeat(bytes));
    let build_headers = |count| "x: y\r\n".repeat(count);
    for (headers, status) in [
        (build_long_header(60_000), 200),
        (build_long_header(140_000), 431),
        (build_headers(98), 200),
        (build_headers(99), 431),
    ] {
        let request =
            format!("GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{headers}\r\n");
        let response = send_raw_request(&test_server, &request).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{} bytes: {response}", headers.len());
    }
}

#[tokio::test(start_paused = true)]
async fn server_closes_incomplete_request_after_timeout() {
    let test_server = TestServer::start_default().await;
    let head = "POST /reset HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n";
    let (partial_head_response, partial_body_response) = (
        send_raw_request(&test_server, head).await,
        send_raw_request(&test_server, &format!("{head}\r\n{{")).await,
    );
    assert_eq!(partial_head_response, "");
    assert!(
        partial_body_response.starts_with("HTTP/1.1 408")
            && partial_body_response.contains("did not arrive in time"),
        "{partial_body_response}"
    );
}

#[tokio::test]
async fn grader_accepts_at_most_1000_actions() {
    let test_server = TestServer::start_default().await;
    let grade_actions = async |count| {
        test_server.post_as_operator("/grader", json!({ "seed": 1, "actions": vec![0; count] })).await
    };
    assert_eq!(grade_actions(1000).await.status, 200);
    assert_contains(&grade_actions(1001).await.body["detail"], "at most 1000 actions");
}
