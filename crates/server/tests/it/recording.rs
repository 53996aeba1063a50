use appsec_gym_registry::report::select_current_records;
use appsec_gym_registry::run_store::{EpisodeResult, Run};
use appsec_gym_testkit::Defect;
use serde_json::{Value, json};

use crate::harness::{TestServer, build_solution, build_sums_gym};

#[tokio::test]
async fn recorder_stores_finished_abandoned_and_interrupted_episodes() {
    let directory = tempfile::tempdir().unwrap();
    let flags = ["--record", directory.path().to_str().unwrap(), "--record-as", "my-agent"];
    let test_server = TestServer::start(build_sums_gym(None), &flags).await;
    let mut socket = test_server.connect_socket("/ws").await;
    let actions = build_solution(&socket.reset_episode(1).await);
    socket.execute_steps(actions.clone()).await;
    assert_eq!(Run::open(directory.path()).unwrap().records.len(), 1, "stored before the response");

    // Episodes are abandoned by a reset, a dropped socket and shutdown, which also interrupts an open socket.
    socket.reset_episode(1).await;
    socket.execute_steps(actions[..1].to_vec()).await;
    socket.reset_episode(2).await;
    drop(socket);
    test_server.wait_for_metric("sessions 0").await;
    test_server.post("/reset", json!({ "seed": 3 })).await;
    let mut open_socket = test_server.connect_socket("/ws").await;
    open_socket.reset_episode(4).await;
    test_server.shut_down().await;
    assert_eq!(open_socket.receive_close_code().await, 1001);

    let restarted_server = TestServer::start(build_sums_gym(None), &flags).await;
    restarted_server.post("/reset", json!({ "seed": 1 })).await;
    restarted_server.shut_down().await;

    let run = Run::open(directory.path()).unwrap();
    let mut stored: Vec<_> = run
        .records
        .iter()
        .map(|record| {
            (record.header.options.seed, record.header.attempt, record.outcome().map(|outcome| outcome.score))
        })
        .collect();
    stored.sort_by_key(|&(seed, attempt, _)| (seed, attempt));
    assert_eq!(
        stored,
        [
            (1, 0, Some(1.0)),
            (1, 1, Some(0.5)),
            (1, 2, Some(0.0)),
            (2, 0, Some(0.0)),
            (3, 0, Some(0.0)),
            (4, 0, None)
        ]
    );
    let trajectory = run.read_trajectory(&run.records[0]).unwrap();
    assert_eq!(trajectory.actions().cloned().collect::<Vec<Value>>(), actions);
    assert_eq!(trajectory.header.agent, "my-agent");
}

#[tokio::test]
async fn recorder_stores_ungradable_episode_without_score() {
    for (defect, is_scored) in [(Defect::FailsOnce, true), (Defect::AlwaysFails, false)] {
        let directory = tempfile::tempdir().unwrap();
        let test_server = TestServer::start(
            build_sums_gym(Some(defect)),
            &["--record", directory.path().to_str().unwrap()],
        )
        .await;
        test_server.post("/reset", Value::Null).await;
        test_server.shut_down().await;
        let [record] = Run::open(directory.path()).unwrap().records.try_into().unwrap();
        assert_eq!(matches!(record.result, EpisodeResult::EnvironmentError(_)), !is_scored);
    }
}

#[tokio::test]
async fn recorded_episode_rejects_action_over_memory_limit_and_stays_open() {
    let directory = tempfile::tempdir().unwrap();
    let test_server =
        TestServer::start(build_sums_gym(None), &["--record", directory.path().to_str().unwrap()]).await;
    let mut socket = test_server.connect_socket("/ws").await;
    let actions =
        build_solution(&socket.exchange_message("reset", json!({ "seed": 1, "max_steps": 100 })).await);
    // This is 500 kB as text.
    let large_action = json!(vec![0; 250_000]);
    let mut responses = Vec::new();
    for _ in 0..9 {
        responses.push(socket.exchange_message("step", large_action.clone()).await);
    }
    assert_eq!((&responses[0]["done"], &responses[8]["code"]), (&json!(false), &json!("TOO_LARGE")));
    let executed_count = responses.iter().filter(|response| response["code"].is_null()).count();
    assert_eq!(socket.execute_steps(actions).await["observation"]["step_count"], executed_count + 3);
    assert_eq!(Run::open(directory.path()).unwrap().records[0].outcome().unwrap().score, 1.0);
}

#[tokio::test]
async fn replay_supersedes_abandoned_episode_but_not_finished_one() {
    let directory = tempfile::tempdir().unwrap();
    let test_server =
        TestServer::start(build_sums_gym(None), &["--record", directory.path().to_str().unwrap()]).await;
    // The first session is abandoned at shutdown, after both replays.
    for (episode_id, is_finished) in
        [("a", false), ("a", true), ("a", true), ("b", false), ("b", false), ("c", false)]
    {
        let reset = test_server.post("/reset", json!({ "seed": 1, "episode_id": episode_id })).await;
        if is_finished {
            test_server.post("/finish", json!({ "session_id": reset.body["session_id"] })).await;
        }
    }
    test_server.shut_down().await;
    let run = Run::open(directory.path()).unwrap();
    let mut counted_ids: Vec<_> = (select_current_records(&run.records).into_iter())
        .map(|(_, record)| record.client.as_ref().unwrap().episode_id.as_str())
        .collect();
    counted_ids.sort_unstable();
    assert_eq!((run.records.len(), counted_ids), (6, vec!["a", "a", "b", "c"]));
}
