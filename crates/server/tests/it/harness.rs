use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use appsec_gym_core::{Environment, ResetOptions, Split};
use appsec_gym_registry::Gym;
use appsec_gym_registry::run_store::{EpisodeRecord, RunManifest, RunWriter};
use appsec_gym_server::{Config, Server, ServerError};
use appsec_gym_testkit::{Defect, SumsEnvironment, build_answer, build_submit, compute_sums};
use clap::Parser;
use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};

pub const TOKEN: &str = "operator-secret";
pub const OPERATOR_HEADERS: &[(&str, &str)] = &[("authorization", "Bearer operator-secret")];
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

pub fn build_sums_gym(defect: Option<Defect>) -> Gym {
    Gym::with_environments(vec![Arc::new(SumsEnvironment::new(defect)) as Arc<dyn Environment>], None)
}

/// Returns a gym whose `test` split is private.
pub fn build_keyed_gym(key: &str) -> Gym {
    Gym::with_environments(vec![Arc::new(SumsEnvironment::new(None))], Some(key))
}

pub fn open_writer(directory: &Path) -> RunWriter {
    RunWriter::open(directory, &RunManifest::new("mixed", Value::Null)).unwrap().0
}

/// Appends an episode to the run in `directory` for each seed and agent name in `episodes`.
pub fn store_episodes(
    gym: &Gym,
    directory: &Path,
    split: Split,
    episodes: impl IntoIterator<Item = (u64, &'static str)>,
) {
    let writer = open_writer(directory);
    for (seed, agent) in episodes {
        let options = ResetOptions { seed: Some(seed), split: Some(split), ..ResetOptions::default() };
        let trajectory = gym.run_agent(options, agent).unwrap().take_trajectory(agent).unwrap();
        writer.append_episode(EpisodeRecord::from_trajectory(&trajectory, None), Some(&trajectory)).unwrap();
    }
}

/// Returns the actions that solve the episode that started with `initial_step`.
pub fn build_solution(initial_step: &Value) -> Vec<Value> {
    let sums = compute_sums(initial_step["observation"]["text"].as_str().unwrap());
    vec![build_answer(0, sums[0]), build_answer(1, sums[1]), build_submit()]
}

#[track_caller]
pub fn assert_contains(text: &Value, expected_part: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(expected_part)),
        "{text} does not contain {expected_part}"
    );
}

pub struct TestServer {
    pub address: SocketAddr,
    pub page_url: String,
    /// The `Authorization` header with the configured or generated token.
    pub authorization: String,
    shutdown_sender: oneshot::Sender<()>,
    server_task: JoinHandle<Result<(), ServerError>>,
}

pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    /// The parsed JSON, or a string if the body is not JSON.
    pub body: Value,
}

impl TestServer {
    pub async fn start(gym: Gym, flags: &[&str]) -> Self {
        Self::start_with_runs(gym, flags, &[]).await
    }

    pub async fn start_with_runs(gym: Gym, flags: &[&str], run_directories: &[&Path]) -> Self {
        Self::start_with_token(gym, flags, run_directories, Some(TOKEN)).await
    }

    pub async fn start_without_token(gym: Gym) -> Self {
        Self::start_with_token(gym, &[], &[], None).await
    }

    async fn start_with_token(
        gym: Gym,
        flags: &[&str],
        run_directories: &[&Path],
        token: Option<&str>,
    ) -> Self {
        #[derive(Parser)]
        struct ServeArguments {
            #[command(flatten)]
            config: Config,
        }
        let ServeArguments { config } =
            ServeArguments::parse_from([&["serve", "--port", "0"], flags].concat());
        let run_directories = run_directories.iter().map(Into::into).collect();
        let server =
            Server::bind(gym, &Config { token: token.map(str::to_owned), runs: run_directories, ..config })
                .await
                .unwrap();
        let (shutdown_sender, shutdown_receiver) = oneshot::channel();
        let address = server.address().unwrap();
        let page_url = server.build_page_url().unwrap();
        let token = token.unwrap_or_else(|| page_url.split_once("token=").unwrap().1);
        Self {
            address,
            authorization: format!("Bearer {token}"),
            page_url,
            shutdown_sender,
            server_task: tokio::spawn(server.run(async { drop(shutdown_receiver.await) })),
        }
    }

    pub async fn start_default() -> Self {
        Self::start(build_sums_gym(None), &[]).await
    }

    pub async fn shut_down(self) {
        drop(self.shutdown_sender);
        self.server_task.await.unwrap().unwrap();
    }

    pub async fn send_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> HttpResponse {
        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let mut request = Request::builder().method(method).uri(path).body(body).unwrap();
        request.headers_mut().insert("host", self.address.to_string().parse().unwrap());
        add_headers(request.headers_mut(), headers);
        let (head, body) = sender.send_request(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
        HttpResponse { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub async fn get(&self, path: &str) -> HttpResponse {
        self.send_request("GET", path, &[], String::new()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> HttpResponse {
        self.send_request("POST", path, &[], body.to_string()).await
    }

    pub async fn get_as_operator(&self, path: &str) -> HttpResponse {
        self.send_request("GET", path, &[("authorization", &self.authorization)], String::new()).await
    }

    pub async fn post_as_operator(&self, path: &str, body: Value) -> HttpResponse {
        self.send_request("POST", path, &[("authorization", &self.authorization)], body.to_string()).await
    }

    pub async fn connect_socket(&self, path: &str) -> TestSocket {
        self.connect_with_headers(path, &[]).await.unwrap()
    }

    pub async fn connect_with_headers(
        &self,
        path: &str,
        headers: &[(&str, &str)],
    ) -> tungstenite::Result<TestSocket> {
        let mut request = format!("ws://{}{path}", self.address).into_client_request()?;
        add_headers(request.headers_mut(), headers);
        let stream = TcpStream::connect(self.address).await?;
        let (stream, _) = tokio_tungstenite::client_async(request, stream).await?;
        Ok(TestSocket { stream })
    }

    /// Waits until `/metrics` contains `line`, after the `appsec_gym_` prefix.
    pub async fn wait_for_metric(&self, line: &str) {
        let line = format!("\nappsec_gym_{line}\n");
        let poll = async {
            while !self.get("/metrics").await.body.as_str().unwrap().contains(&line) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(RESPONSE_TIMEOUT, poll)
            .await
            .unwrap_or_else(|_| panic!("timed out waiting for the metric {line}"));
    }
}

fn add_headers(header_map: &mut HeaderMap, headers: &[(&str, &str)]) {
    for (name, value) in headers {
        header_map.insert(name.parse::<hyper::header::HeaderName>().unwrap(), value.parse().unwrap());
    }
}

pub struct TestSocket {
    pub stream: WebSocketStream<TcpStream>,
}

impl TestSocket {
    pub async fn send_message(&mut self, message_type: &str, data: Value) {
        self.stream
            .send(Message::text(json!({ "type": message_type, "data": data }).to_string()))
            .await
            .unwrap();
    }

    pub async fn receive_frame(&mut self) -> Message {
        tokio::time::timeout(RESPONSE_TIMEOUT, self.stream.next()).await.unwrap().unwrap().unwrap()
    }

    pub async fn receive_json(&mut self) -> Value {
        serde_json::from_str(self.receive_frame().await.to_text().unwrap()).unwrap()
    }

    /// Sends a message, and returns the `data` of the response.
    pub async fn exchange_message(&mut self, message_type: &str, data: Value) -> Value {
        self.send_message(message_type, data).await;
        self.receive_json().await["data"].take()
    }

    pub async fn reset_episode(&mut self, seed: u64) -> Value {
        self.exchange_message("reset", json!({ "seed": seed })).await
    }

    /// Sends each of `actions` as a step, and returns the last response's `data`.
    pub async fn execute_steps(&mut self, actions: Vec<Value>) -> Value {
        let mut last = Value::Null;
        for action in actions {
            last = self.exchange_message("step", action).await;
        }
        last
    }

    pub async fn receive_close_code(&mut self) -> u16 {
        match self.receive_frame().await {
            Message::Close(Some(frame)) => frame.code.into(),
            other => panic!("expected a close frame, not {other:?}"),
        }
    }
}
