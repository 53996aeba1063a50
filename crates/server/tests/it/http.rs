use appsec_gym_server::MAX_MESSAGE_BYTES;
use appsec_gym_testkit::{Defect, build_submit};
use serde_json::{Value, json};

use crate::harness::{OPERATOR_HEADERS, TestServer, assert_contains, build_solution, build_sums_gym};

#[tokio::test]
async fn session_id_is_read_from_body_query_or_cookie() {
    let test_server = TestServer::start_default().await;
    let reset = test_server.post("/sums/reset", json!({ "task": "sums", "seed": 1 })).await;
    let session_id = reset.body["session_id"].as_str().unwrap();
    let cookie =
        format!("other=1; {}", reset.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap());
    let cookie_headers = [("cookie", cookie.as_str())];
    let [first_action, second_action, last] = build_solution(&reset.body).try_into().unwrap();

    // Another reset with the same cookie must not affect the episode.
    assert_ne!(
        test_server.send_request("POST", "/reset", &cookie_headers, String::new()).await.body["session_id"],
        session_id
    );
    test_server
        .post("/step", json!({ "session_id": session_id, "action": first_action, "timeout_s": 5 }))
        .await;
    test_server.post(&format!("/step?session_id={session_id}"), json!({ "action": second_action })).await;
    assert_eq!(
        test_server.get_as_operator(&format!("/explanation?session_id={session_id}")).await.status,
        409
    );
    assert_eq!(
        test_server.send_request("POST", "/step", &cookie_headers, last.to_string()).await.body["reward"],
        1.0
    );
    assert_eq!(
        test_server.send_request("GET", "/state", &cookie_headers, String::new()).await.body["step_count"],
        3
    );
    assert_eq!(
        test_server.get_as_operator(&format!("/explanation?session_id={session_id}")).await.body["options"]["seed"],
        1
    );

    assert_eq!(
        test_server.post("/reset", json!({ "session_id": session_id })).await.body["session_id"],
        session_id
    );
    let finished = test_server.post("/finish", json!({ "session_id": session_id })).await.body;
    assert_eq!(finished["observation"]["end_reason"], "finished");
    assert_eq!(test_server.post("/close", json!({ "session_id": session_id })).await.body["closed"], true);
    assert_eq!(test_server.get(&format!("/state?session_id={session_id}")).await.status, 404);
}

#[tokio::test]
async fn invalid_requests_return_status_and_cause() {
    let test_server = TestServer::start_default().await;
    let oversized_body = " ".repeat(MAX_MESSAGE_BYTES + 1);
    for (path, body, status, expected_detail) in [
        ("/reset", "{oops", 400, "invalid JSON"),
        ("/reset", "[]", 422, "JSON object"),
        ("/reset", r#"{"difficulty": 9}"#, 422, "from 0 to 3"),
        ("/reset", r#"{"sede": 9}"#, 422, "`sede`; valid: task_id"),
        ("/reset", oversized_body.as_str(), 413, "limit of"),
        ("/step", r#"{"action": {}}"#, 409, "/reset first"),
        ("/step", r#"{"action": {}, "session_id": "gone"}"#, 404, "unknown session `gone`"),
        ("/step", r#"{"action": {}, "session_id": 4}"#, 422, "must be a string"),
        ("/grader", r#"{"task_id": "nope"}"#, 404, "valid: sums"),
        ("/grader", r#"{"actions": []}"#, 422, "`seed` is missing"),
        ("/grader", r#"{"seed": 1}"#, 422, "`actions`"),
        ("/playback", r#"{"agent": "nobody"}"#, 422, "valid: solver"),
        ("/sums/task", r#"{"split": "train", "index": -1}"#, 400, "`index`"),
        ("/sums/tasks", r#"{"split": 1}"#, 422, "split: invalid type"),
        ("/nope/tasks", r#"{"split": "train"}"#, 404, "unknown environment"),
        ("/health", "", 405, "POST"),
        ("/a/b/c", "", 404, "/docs"),
        ("/sums/reset/", "", 404, "ends with a slash"),
    ] {
        let response = test_server.send_request("POST", path, OPERATOR_HEADERS, body.to_owned()).await;
        assert_eq!(response.status, status, "{path}: {}", response.body);
        assert_contains(&response.body["detail"], expected_detail);
    }
    test_server.wait_for_metric("sessions 0").await;
}

#[tokio::test]
async fn playback_grader_and_live_episode_return_same_result() {
    let test_server = TestServer::start_default().await;
    let playback =
        test_server.post_as_operator("/playback", json!({ "seed": 5, "agent": "half" })).await.body;
    let entries = playback["trajectory"]["entries"].as_array().unwrap();
    let actions: Vec<Value> = entries[1..].iter().map(|entry| entry["action"].clone()).collect();
    for request in
        [json!({ "seed": 5, "actions": actions }), json!({ "options": { "seed": 5 }, "actions": actions })]
    {
        let grade = test_server.post_as_operator("/grader", request).await.body;
        assert_eq!((&grade["score"], &grade["explanation"]), (&json!(0.5), &playback["explanation"]));
    }
    let mut socket = test_server.connect_socket("/ws").await;
    socket.reset_episode(5).await;
    assert_eq!(socket.execute_steps(actions).await["observation"], entries.last().unwrap()["observation"]);
}

#[tokio::test]
async fn environment_error_returns_status_500() {
    let test_server = TestServer::start(build_sums_gym(Some(Defect::AlwaysFails)), &[]).await;
    let session_id = test_server.post("/reset", Value::Null).await.body["session_id"].take();
    for (path, request) in [
        ("/step", json!({ "session_id": session_id, "action": build_submit() })),
        ("/grader", json!({ "seed": 1, "actions": [] })),
        ("/playback", json!({})),
    ] {
        let response = test_server.post_as_operator(path, request).await;
        assert_eq!((response.status, &response.body["code"]), (500, &json!("ENVIRONMENT_FAULT")));
    }
}

#[tokio::test]
async fn listings_are_served_at_root_and_under_prefix() {
    let test_server = TestServer::start_default().await;
    for prefix in ["", "/sums"] {
        let get = async |path: &str| test_server.get(&format!("{prefix}{path}")).await.body;
        let post = async |path: &str, body| test_server.post(&format!("{prefix}{path}"), body).await.body;
        assert_eq!(get("/health").await, json!({ "status": "healthy" }));
        assert_eq!(get("/schema").await["reset"]["properties"]["task_id"]["enum"][0], "sums");
        assert!(get("/openapi.json").await["paths"]["/step"]["post"].is_object());
        assert_eq!(get("/list_environments").await, json!(["sums"]));
        assert_eq!(get("/tasks").await[0]["agents"][0]["name"], "solver");
        assert_eq!(get("/tools?difficulty=0").await["functions"][1]["function"]["name"], "submit");
        assert_eq!(get("/SUMS/splits").await[2], json!({ "name": "test", "type": "test" }));

        let count = post("/sums/num_tasks", json!({ "split": "test" })).await["num_tasks"].take();
        let tasks = post("/sums/tasks", json!({ "split": "test" })).await["tasks"].take();
        assert_eq!(count, tasks.as_array().unwrap().len());
        assert_eq!(post("/sums/task", json!({ "split": "test", "index": 4 })).await["task"], tasks[4]);
        let range = post("/sums/task_range", json!({ "split": "test", "start": 4, "stop": 6 })).await;
        assert_eq!(range["tasks"], json!([tasks[4], tasks[5]]));
        assert_contains(&post("/reset", tasks[4].clone()).await["observation"]["text"], "pears");

        let page = get("/docs").await;
        assert!(!page.as_str().unwrap().contains("http"), "the page must not load external resources");
        assert_contains(&page, "/docs/swagger-ui-bundle.js");
        assert_eq!(test_server.get("/docs/swagger-ui-bundle.js").await.status, 200);
    }
}
