//! A scripted chat endpoint on loopback.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions};
use appsec_gym_registry::model_client::ModelSettings;
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::read_trajectories;
use appsec_gym_testkit::compute_sums;
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::create_sums_gym;

#[derive(Default)]
pub struct MockResponse {
    pub status: u16,
    pub body: String,
    pub header: Option<&'static str>,
    pub delay: Duration,
}

#[derive(Clone)]
pub struct ReceivedRequest {
    pub time: Instant,
    pub url: String,
    pub headers: Vec<String>,
    pub body: Value,
}

pub struct MockEndpoint {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<ReceivedRequest>>>,
}

impl MockEndpoint {
    /// `script` receives each request's zero-based index and body.
    pub fn start(script: impl Fn(usize, &Value) -> MockResponse + Send + 'static) -> Self {
        let endpoint =
            Self { server: Arc::new(Server::http("127.0.0.1:0").unwrap()), requests: Arc::default() };
        let (server, requests) = (Arc::clone(&endpoint.server), Arc::clone(&endpoint.requests));
        std::thread::spawn(move || {
            for (request_index, mut request) in server.incoming_requests().enumerate() {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                let scripted = script(request_index, &body);
                let (url, headers) =
                    (request.url().to_owned(), request.headers().iter().map(Header::to_string).collect());
                requests.lock().unwrap().push(ReceivedRequest { time: Instant::now(), url, headers, body });
                std::thread::spawn(move || {
                    std::thread::sleep(scripted.delay);
                    let mut response = Response::from_string(scripted.body).with_status_code(scripted.status);
                    scripted
                        .header
                        .into_iter()
                        .for_each(|header| response.add_header(header.parse::<Header>().unwrap()));
                    let _ = request.respond(response);
                });
            }
        });
        endpoint
    }

    pub fn settings(&self) -> ModelSettings {
        let base_url = Some(format!("http://{}/v1", self.server.server_addr()));
        ModelSettings { base_url, model: Some("scripted".to_owned()), ..ModelSettings::default() }
    }

    pub fn requests(&self) -> Vec<ReceivedRequest> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for MockEndpoint {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn build_error(status: u16, message: &str) -> MockResponse {
    let body = json!({"error": {"message": message}}).to_string();
    MockResponse { status, body, header: Some("Retry-After: 0"), ..MockResponse::default() }
}

pub fn build_completion(message: Value) -> MockResponse {
    let body =
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 90, "completion_tokens": 10}});
    MockResponse { status: 200, body: body.to_string(), ..MockResponse::default() }
}

pub fn build_calls_response(calls: &[(&str, String)]) -> MockResponse {
    let entry =
        |(name, arguments): &(&str, String)| json!({"function": {"name": name, "arguments": arguments}});
    build_completion(json!({"content": null, "tool_calls": calls.iter().map(entry).collect::<Vec<_>>()}))
}

/// Returns the three calls that solve the episode in `request`.
pub fn build_solution_calls(request: &Value) -> Vec<(&'static str, String)> {
    let briefing = request.pointer("/messages/1/content").or(request.pointer("/input/0/content")).unwrap();
    let sums = compute_sums(briefing.as_str().unwrap()).into_iter().enumerate();
    let answers =
        sums.map(|(question, sum)| ("answer", json!({"question": question, "sum": sum}).to_string()));
    answers.chain([("submit", String::new())]).collect()
}

pub fn build_solving_response(request: &Value) -> MockResponse {
    build_calls_response(&build_solution_calls(request))
}

pub fn build_json_response(status: u16, body: Value) -> MockResponse {
    MockResponse { body: body.to_string(), ..build_error(status, "") }
}

impl MockResponse {
    /// Merges `members` into the object at `pointer` in the body.
    pub fn with_members(self, pointer: &str, members: Value) -> Self {
        let mut body: Value = serde_json::from_str(&self.body).unwrap();
        body.pointer_mut(pointer)
            .unwrap()
            .as_object_mut()
            .unwrap()
            .extend(members.as_object().unwrap().clone());
        Self { body: body.to_string(), ..self }
    }
}

/// Returns the call at `index` of the solution, one call per turn.
pub fn build_single_call_response(request: &Value, index: usize) -> MockResponse {
    build_calls_response(&build_solution_calls(request)[index.min(2)..][..1])
}

pub fn evaluate_model(settings: ModelSettings, episodes: u64, output_directory: Option<&Path>) -> RunReport {
    let options = RunOptions { output_directory, concurrency: Some(1), ..RunOptions::default() };
    let evaluation = create_sums_gym(None)
        .evaluate_agent(&EvaluationPlan::new("sums", episodes), &AgentConfig::Model(settings), options)
        .unwrap();
    RunReport::from_evaluation(&evaluation)
}

/// Evaluates one episode, and returns its summary as JSON and its stored trajectory, which must replay.
pub fn record_episode(settings: ModelSettings) -> (Value, Trajectory) {
    let directory = tempfile::tempdir().unwrap();
    let report = evaluate_model(settings, 1, Some(directory.path()));
    assert!(report.errors.is_empty(), "{:?}", report.errors);
    assert_eq!(create_sums_gym(None).replay_file(directory.path()).unwrap().verified, 1);
    (json!(report.overall), read_trajectories(directory.path()).unwrap().next().unwrap().unwrap())
}
