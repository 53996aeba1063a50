use appsec_gym_core::{ResetOptions, Split};
use appsec_gym_registry::run_store::{EpisodeRecord, EpisodeResult};
use serde_json::json;

use crate::harness::{
    TestServer, assert_contains, build_keyed_gym, build_sums_gym, open_writer, store_episodes,
};

async fn list_seeds(test_server: &TestServer, query: &str) -> Vec<u64> {
    let page = test_server.get_as_operator(&format!("/runs/0/episodes?{query}")).await.body;
    page["episodes"].as_array().unwrap().iter().map(|row| row["options"]["seed"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn mount_root_redirects_only_browsers_to_page() {
    let test_server = TestServer::start_default().await;
    for (path, expected_location) in [("/", "web"), ("/sums", "web#/?task_id=sums"), ("/web/", "../web")] {
        let redirect =
            test_server.send_request("GET", path, &[("accept", "text/html,*/*")], String::new()).await;
        assert_eq!(redirect.headers["location"], expected_location);
    }
    assert_eq!(test_server.get("/").await.body["name"], "appsec-gym");

    let page = test_server.get("/web").await.headers;
    let policy = page["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    let etag_headers = [("if-none-match", page["etag"].to_str().unwrap())];
    assert_eq!(test_server.send_request("GET", "/web", &etag_headers, String::new()).await.status, 304);
    assert_eq!(
        test_server.send_request("GET", "/web/app.js", &etag_headers, String::new()).await.status,
        200
    );
}

#[tokio::test]
async fn episode_list_is_filtered_sorted_paginated_and_paired() {
    let (gym, [run_a, run_b]) = (build_sums_gym(None), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    store_episodes(
        &gym,
        run_a.path(),
        Split::Train,
        (0..30).map(|seed| (seed, if seed == 7 { "no-op" } else { "solver" })),
    );
    store_episodes(
        &gym,
        run_b.path(),
        Split::Train,
        [(7, "solver"), (8, "no-op"), (9, "solver"), (99, "solver")],
    );
    let test_server = TestServer::start_with_runs(gym.clone(), &[], &[run_a.path(), run_b.path()]).await;

    assert_eq!(
        test_server.get_as_operator("/runs/0").await.body["histogram"],
        json!([1, 0, 0, 0, 0, 0, 0, 0, 0, 29])
    );
    assert_eq!(list_seeds(&test_server, "page=1").await, [25, 26, 27, 28, 29]);
    assert_eq!(list_seeds(&test_server, "page=18446744073709551615").await, [0; 0]);
    assert_eq!(list_seeds(&test_server, "show=unsolved&group=split&value=train").await, [7]);
    assert_eq!(list_seeds(&test_server, "group=split&value=test").await, [0; 0]);
    assert_eq!(list_seeds(&test_server, "order=lowest").await[..2], [7, 0]);
    assert_eq!(list_seeds(&test_server, "against=1&order=lowest").await, [8, 9, 7]);
    assert_eq!(test_server.get_as_operator("/runs/0/compare/1").await.body["scenarios"], 3);

    // The run grows while it is open. An error is listed until its episode has been run again.
    let options = ResetOptions { seed: Some(30), ..ResetOptions::default() };
    let trajectory = gym.run_agent(options, "solver").unwrap().take_trajectory("solver").unwrap();
    let result = EpisodeResult::EndpointError("timed out".to_owned());
    open_writer(run_a.path())
        .append_episode(EpisodeRecord { result, ..EpisodeRecord::from_trajectory(&trajectory, None) }, None)
        .unwrap();
    assert_eq!(list_seeds(&test_server, "show=errors").await, [30]);
    assert_eq!(test_server.get_as_operator("/runs/0/episodes/30").await.status, 404);
    store_episodes(&gym, run_a.path(), Split::Train, [(30, "solver")]);
    assert_eq!(list_seeds(&test_server, "show=errors").await, [0; 0]);
    assert_eq!(test_server.get_as_operator("/runs").await.body[0]["episodes"], 31);

    for (path, status) in [("/runs/2", 404), ("/runs/..%2F0", 404), ("/runs/0/episodes?order=best", 422)] {
        assert_eq!(test_server.get(path).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn stored_explanation_requires_matching_replay_and_private_split_token() {
    let (directory, path) = (tempfile::tempdir().unwrap(), "/runs/0/episodes/0/explanation");
    store_episodes(&build_keyed_gym("one key"), directory.path(), Split::Test, [(1, "solver")]);

    let test_server = TestServer::start_with_runs(build_keyed_gym("one key"), &[], &[directory.path()]).await;
    assert_eq!(test_server.get(path).await.status, 401);
    let explanation = test_server.get_as_operator(path).await;
    assert_eq!(explanation.body["explanation"][0]["passed"], true);

    let test_server =
        TestServer::start_with_runs(build_keyed_gym("another key"), &[], &[directory.path()]).await;
    assert_contains(&test_server.get_as_operator(path).await.body["detail"], "fingerprint");
    assert_eq!(test_server.get_as_operator("/runs/0/episodes/0").await.body["outcome"]["score"], 1.0);
}
