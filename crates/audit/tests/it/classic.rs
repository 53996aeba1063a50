use appsec_gym_core::{Episode, build_tool_call};
use serde_json::{Value, json};

use crate::{run_agent_episode, start_episode};

struct ClassicClient {
    episode: Episode,
    total_reward: f64,
}

impl ClassicClient {
    fn new(task: &str) -> Self {
        let (episode, _) = start_episode(&json!({ "task": task, "max_steps": 100 }));
        Self { episode, total_reward: 0.0 }
    }

    /// Executes `action`, and returns the observation with a `reward` field added.
    fn execute_action(&mut self, action: Value) -> Value {
        let step = self.episode.step(&action).unwrap();
        self.total_reward = ((self.total_reward + step.reward.unwrap()) * 1e4).round() / 1e4;
        let mut observation = step.observation.to_value();
        observation["reward"] = step.reward.into();
        observation
    }

    fn send_request(&mut self, endpoint: &str, strategy: &str) -> Value {
        self.execute_action(
            json!({ "endpoint": endpoint, "payload_strategy": strategy, "target_user_id": null }),
        )
    }

    fn create_orders(&mut self, count: u32) {
        (0..count).for_each(|_| assert_eq!(self.send_request("POST /orders", "valid")["http_status"], 200));
    }

    fn with_orders(task: &str, count: u32) -> Self {
        let mut client = Self::new(task);
        client.send_request("POST /users", "valid");
        client.create_orders(count);
        client
    }

    fn get_state_field(&self, pointer: &str) -> Value {
        Value::Object(self.episode.state().extra).pointer(pointer).unwrap().clone()
    }
}

#[test]
fn rewards_match_published_values() {
    let mut client = ClassicClient::new("endpoint_discovery");
    let last_observation = ["GET /health", "GET /orders", "GET /users/{id}"]
        .map(|endpoint| client.send_request(endpoint, "valid"));
    assert_eq!((last_observation[2]["task_progress"].as_f64(), client.total_reward), (Some(0.6), 0.95));

    let mut client = ClassicClient::new("vulnerability_probe");
    let last_observation = client.send_request("POST /users", "redos");
    assert_eq!((last_observation["task_progress"].as_f64(), client.total_reward), (Some(0.6), 0.65));
    assert_eq!(
        (&last_observation["http_status"], &last_observation["vulnerabilities_found"]),
        (&json!(400), &json!(["redos"]))
    );
    let breakdown = json!({
        "score_delta": 0.3, "new_endpoint_bonus": 0.05, "new_vulnerability_bonus": 0.1, "repeat_penalty": 0.0,
        "terminal_bonus": 0.2, "total": 0.65, "task_score": 0.6,
    });
    assert_eq!(
        client.episode.info(),
        Some(json!({ "task": "vulnerability_probe", "reward_breakdown": breakdown }))
    );

    let mut client = ClassicClient::with_orders("exploit_chain", 21);
    let last_observation = client.send_request("GET /orders", "valid");
    assert_eq!((last_observation["task_progress"].as_f64(), client.total_reward), (Some(0.75), 1.18));
    assert_eq!(client.get_state_field("/cumulative_reward"), 1.18);
}

#[test]
fn service_returns_documented_statuses() {
    let (_, first) = start_episode(&json!({ "task": "endpoint_discovery" }));
    let first = first.observation.to_value();
    assert_eq!(
        (&first["endpoint_called"], &first["response_body"]),
        (&json!("GET /health"), &json!({"status": "reset"}))
    );
    let mut client = ClassicClient::new("exploit_chain");
    for (endpoint, strategy, expected_status) in [
        ("GET /users/{id}", "valid", 404),
        ("POST /orders", "valid", 404),
        ("POST /users", "malformed", 400),
        ("POST /users", "oversized", 422),
        ("POST /users", "valid", 200),
        ("GET /users/{id}", "redos", 200),
        ("POST /orders", "malformed", 422),
        ("POST /orders", "oversized", 422),
        ("POST /orders", "redos", 200),
        ("GET /orders", "malformed", 200),
    ] {
        assert_eq!(
            client.send_request(endpoint, strategy)["http_status"],
            expected_status,
            "{endpoint} {strategy}"
        );
    }
    for id in [json!(2), json!(0), json!(i64::MIN)] {
        assert_eq!(
            client.execute_action(json!({ "endpoint": "GET /users/{id}", "target_user_id": id }))["http_status"],
            404
        );
    }
}

#[test]
fn list_latency_exceeds_threshold_from_order_21_despite_jitter() {
    let mut client = ClassicClient::with_orders("exploit_chain", 20);
    let measure_latencies = |client: &mut ClassicClient| {
        [(); 30].map(|()| client.send_request("GET /orders", "valid")["latency_ms"].as_f64().unwrap())
    };
    assert!(measure_latencies(&mut client).iter().all(|&latency| latency < 800.0));
    client.create_orders(1);
    assert!(measure_latencies(&mut client).iter().all(|&latency| latency > 800.0));
}

#[test]
fn threshold_sets_success_and_solver_reaches_full_score() {
    let mut client = ClassicClient::new("vulnerability_probe");
    client.send_request("POST /users", "redos");
    assert!(!client.episode.is_done());
    let last_observation = client.execute_action(build_tool_call("end_audit", json!({})));
    assert_eq!(
        (&last_observation["score"], &last_observation["success"], &last_observation["reward"]),
        (&json!(0.6), &json!(true), &json!(0.0))
    );

    for task in ["endpoint_discovery", "vulnerability_probe", "exploit_chain"] {
        let outcome = run_agent_episode("solver", &json!({ "task": task })).outcome().unwrap();
        assert_eq!((outcome.score, outcome.end_reason.as_str()), (1.0, "complete"));
        assert_eq!(outcome.score_breakdown["classification"], f64::from(task != "endpoint_discovery"));
    }
}

#[test]
fn chain_stages_count_in_order_and_end_without_classification() {
    let mut client = ClassicClient::new("exploit_chain");
    assert_eq!(client.send_request("POST /users", "redos")["task_progress"], 0.0);
    client.send_request("POST /users", "valid");
    client.create_orders(21);
    assert_eq!(client.send_request("GET /orders", "valid")["task_progress"], 0.75);
    assert_eq!(client.send_request("POST /users", "redos")["score"], 1.0);
    assert_eq!(client.send_request("POST /users", "redos")["reward"], 0.0);
}

#[test]
fn chain_reconfirmation_requires_cooldown_and_new_order_and_earns_nothing() {
    let mut client = ClassicClient::with_orders("exploit_chain", 21);
    let list_and_count_confirmations = |client: &mut ClassicClient| {
        client.send_request("GET /orders", "valid");
        client.get_state_field("/task_specific_state/chain_confirmations")
    };
    assert_eq!(list_and_count_confirmations(&mut client), 1);
    let reward_before = client.total_reward;
    client.create_orders(8);
    assert_eq!(list_and_count_confirmations(&mut client), 1, "nine steps later");
    assert_eq!(list_and_count_confirmations(&mut client), 2, "ten steps later");
    assert!((0..15).all(|_| list_and_count_confirmations(&mut client) == 2), "no new order");
    assert_eq!(client.total_reward, reward_before);
}

#[test]
fn latency_baseline_uses_only_successful_responses() {
    let mut client = ClassicClient::new("exploit_chain");
    let first = client.send_request("POST /users", "valid")["latency_ms"].as_f64().unwrap();
    client.send_request("POST /users", "redos");
    assert_eq!(client.get_state_field("/baseline_latency_ms"), first);
    let second = client.send_request("GET /health", "valid")["latency_ms"].as_f64().unwrap();
    let baseline = client.get_state_field("/baseline_latency_ms").as_f64().unwrap();
    assert!((baseline - (9.0 * first + 2.0 * second) / 11.0).abs() < 1e-3);
}

#[test]
fn failed_connection_affects_neither_reward_nor_progress() {
    let mut client = ClassicClient::new("endpoint_discovery");
    client.send_request("POST /users", "redos");
    client.send_request("POST /users", "redos");
    assert_eq!(client.episode.info().unwrap()["reward_breakdown"]["repeat_penalty"], -0.02);
    let failed = client.send_request("GET /health", "valid");
    assert_eq!((&failed["http_status"], &failed["reward"]), (&json!(0), &json!(0.0)));
    assert_eq!(failed["endpoints_discovered"], json!(["POST /users"]));
    assert_eq!(client.send_request("GET /health", "valid")["reward"], 0.25);
}

#[test]
fn classification_requires_confirmed_flaw_and_does_not_affect_score() {
    let mut client = ClassicClient::new("vulnerability_probe");
    let classify_action = build_tool_call(
        "classify_finding",
        json!({ "vulnerability": "redos", "flaw_class": "error_details" }),
    );
    assert_eq!(client.execute_action(classify_action.clone())["error"], "`redos` has not been confirmed yet");
    client.send_request("POST /users", "redos");
    assert_eq!(client.execute_action(classify_action)["reward"], 0.0);
    let last_observation = client.execute_action(build_tool_call("end_audit", json!({})));
    assert_eq!(last_observation["score_breakdown"], json!({ "task_progress": 0.6, "classification": 0.0 }));
}
