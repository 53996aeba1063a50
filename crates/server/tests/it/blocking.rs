//! A blocking environment on a single-threaded runtime, where a step that ran inline would stall the server.

use std::sync::{Arc, Mutex, mpsc};

use appsec_gym_core::{
    Agent, AgentSpec, AnyScenario, Environment, EpisodeOptions, Error, ScenarioConfig, TaskSpec, ToolSpec,
};
use appsec_gym_registry::Gym;
use appsec_gym_testkit::SumsEnvironment;
use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::{TestServer, build_solution};

/// Wraps `Sums`, and blocks every step while the sender from `block_steps` exists.
struct BlockingEnvironment {
    sums: SumsEnvironment,
    release_receiver: Mutex<Option<mpsc::Receiver<()>>>,
}

impl BlockingEnvironment {
    /// Blocks steps until the returned sender is dropped.
    fn block_steps(&self) -> mpsc::Sender<()> {
        let (release_sender, receiver) = mpsc::channel();
        *self.release_receiver.lock().unwrap() = Some(receiver);
        release_sender
    }
}

impl Environment for BlockingEnvironment {
    fn name(&self) -> &'static str {
        self.sums.name()
    }

    fn description(&self) -> &'static str {
        self.sums.description()
    }

    fn tasks(&self) -> &[TaskSpec] {
        self.sums.tasks()
    }

    /// Blocks here, because an episode calls this on every step.
    fn tools(&self, options: &EpisodeOptions) -> &[ToolSpec] {
        let _ = self.release_receiver.lock().unwrap().as_ref().map(mpsc::Receiver::recv);
        self.sums.tools(options)
    }

    fn observation_schema(&self) -> Value {
        self.sums.observation_schema()
    }

    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error> {
        self.sums.create_scenario(config)
    }

    fn agents(&self, task_id: &str) -> &[AgentSpec] {
        self.sums.agents(task_id)
    }

    fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        self.sums.create_agent(name, config)
    }

    fn is_blocking(&self) -> bool {
        true
    }
}

async fn start_blocking_server(flags: &[&str]) -> (Arc<BlockingEnvironment>, TestServer) {
    let environment = Arc::new(BlockingEnvironment {
        sums: SumsEnvironment::new(None),
        release_receiver: Mutex::default(),
    });
    (
        Arc::clone(&environment),
        TestServer::start(Gym::with_environments(vec![environment], None), flags).await,
    )
}

#[tokio::test]
async fn worker_queue_overflows_while_sockets_respond_to_pings() {
    let (environment, test_server) = start_blocking_server(&["--workers", "1", "--max-queued", "1"]).await;
    let [mut running, mut queued, mut rejected] = [
        test_server.connect_socket("/ws").await,
        test_server.connect_socket("/ws").await,
        test_server.connect_socket("/ws").await,
    ];
    let actions = build_solution(&running.reset_episode(1).await);
    queued.reset_episode(1).await;
    rejected.reset_episode(1).await;

    let release_sender = environment.block_steps();
    running.send_message("step", actions[0].clone()).await;
    test_server.wait_for_metric("gradings_running 1").await;
    queued.send_message("step", actions[0].clone()).await;
    test_server.wait_for_metric("gradings_queued 1").await;
    assert_eq!(rejected.exchange_message("step", actions[0].clone()).await["code"], "OVERLOADED");
    running.send_message("state", Value::Null).await;
    for socket in [&mut running, &mut queued] {
        socket.stream.send(Message::Ping(Vec::new().into())).await.unwrap();
        assert!(socket.receive_frame().await.is_pong());
    }

    drop(release_sender);
    assert_eq!(running.receive_json().await["type"], "observation");
    assert_eq!(running.receive_json().await["type"], "state");
    assert_eq!(queued.receive_json().await["data"]["observation"]["step_count"], 1);
    let last = rejected.execute_steps(actions).await;
    assert_eq!((&last["reward"], &last["observation"]["step_count"]), (&json!(1.0), &json!(3)));
}

#[tokio::test]
async fn worker_queue_rejects_steps_over_memory_limit() {
    let (environment, test_server) = start_blocking_server(&["--workers", "1"]).await;
    let mut sockets = Vec::new();
    for _ in 0..9 {
        sockets.push(test_server.connect_socket("/ws").await);
        sockets.last_mut().unwrap().reset_episode(1).await;
    }
    let (large_action, release_sender) = (json!(vec![0; 1_000_000]), environment.block_steps());
    let (mut last, mut first_socket) = (sockets.pop().unwrap(), sockets.pop().unwrap());
    first_socket.send_message("step", appsec_gym_testkit::build_answer(0, 0)).await;
    test_server.wait_for_metric("gradings_running 1").await;
    for socket in &mut sockets {
        socket.send_message("step", large_action.clone()).await;
    }
    test_server.wait_for_metric("gradings_queued 7").await;
    assert_eq!(last.exchange_message("step", large_action.clone()).await["code"], "OVERLOADED");
    drop(release_sender);
    sockets[0].receive_json().await;
    assert_eq!(last.exchange_message("step", large_action).await["observation"]["step_count"], 1);
}

#[tokio::test]
async fn recorder_stores_episode_after_disconnect_during_step() {
    let directory = tempfile::tempdir().unwrap();
    let (environment, test_server) =
        start_blocking_server(&["--record", directory.path().to_str().unwrap()]).await;
    let mut socket = test_server.connect_socket("/ws").await;
    let actions = build_solution(&socket.reset_episode(1).await);
    let release_sender = environment.block_steps();
    socket.send_message("step", actions[0].clone()).await;
    test_server.wait_for_metric("gradings_running 1").await;
    drop(socket);
    test_server.wait_for_metric("sessions 0").await;
    drop(release_sender);
    test_server.shut_down().await;
    let run = appsec_gym_registry::run_store::Run::open(directory.path()).unwrap();
    assert_eq!(run.records[0].outcome().unwrap().score, 0.5);
}
