//! Low-overhead clients, which send preformatted text and search responses without parsing them.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::scripts::EpisodeScript;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerInterface {
    WebSocket,
    Http,
    Mcp,
}

async fn connect_tcp(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn verify_final_observation(response: &str, script: &EpisodeScript) -> Result<()> {
    let observation = response.split_once(r#""observation":"#).map(|(_, rest)| rest);
    let EpisodeScript { task_id, seed, last_observation, .. } = script;
    ensure!(
        observation.is_some_and(|rest| rest.starts_with(last_observation)),
        "{task_id} seed {seed} ended with an unexpected observation: {response}"
    );
    Ok(())
}

pub struct WebSocketClient(WebSocketStream<TcpStream>);

impl WebSocketClient {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let config = WebSocketConfig::default().read_buffer_size(16 * 1024).write_buffer_size(0);
        let (url, stream) = (format!("ws://{address}/ws"), connect_tcp(address).await?);
        Ok(Self(client_async_with_config(url, stream, Some(config)).await?.0))
    }

    /// Sends the reset of `script` if `step_index` is 0, or else its action with that one-based index.
    pub async fn send_step(&mut self, script: &EpisodeScript, step_index: usize) -> Result<()> {
        let frame = match step_index.checked_sub(1).and_then(|index| script.actions.get(index)) {
            Some(action) => [r#"{"type":"step","data":"#, action, "}"].concat(),
            None => [r#"{"type":"reset","data":"#, &script.to_options_json(), "}"].concat(),
        };
        Ok(self.0.send(Message::text(frame)).await?)
    }

    async fn receive_text(&mut self) -> Result<Utf8Bytes> {
        loop {
            if let Message::Text(response) = self.0.next().await.context("the server closed the socket")?? {
                return Ok(response);
            }
        }
    }

    /// Sends one step and awaits its response, which is verified if it is the last and `should_verify` is set.
    pub async fn run_step(
        &mut self,
        script: &EpisodeScript,
        step_index: usize,
        should_verify: bool,
    ) -> Result<()> {
        self.send_step(script, step_index).await?;
        let response = self.receive_text().await?;
        ensure!(response.starts_with(r#"{"type":"observation""#), "unexpected response: {response}");
        if should_verify && step_index == script.actions.len() {
            verify_final_observation(&response, script)
        } else {
            Ok(())
        }
    }
}

pub struct HttpClient {
    stream: TcpStream,
    response_buffer: Vec<u8>,
    /// The header line that identifies the session, or an empty string.
    session_headers: String,
}

impl HttpClient {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        Ok(Self {
            stream: connect_tcp(address).await?,
            response_buffer: Vec::with_capacity(16 * 1024),
            session_headers: String::new(),
        })
    }

    /// Returns the response body, and stores any session cookie or ID that the response sets.
    pub async fn send_request(&mut self, method: &str, path: &str, body: &str) -> Result<&str> {
        let (length, session_headers) = (body.len(), &self.session_headers);
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             content-length: {length}\r\n{session_headers}\r\n{body}"
        );
        self.stream.write_all(request.as_bytes()).await?;
        self.response_buffer.clear();
        let body_start = loop {
            ensure!(
                self.stream.read_buf(&mut self.response_buffer).await? > 0,
                "the server closed the connection"
            );
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(head_length) = response.parse(&self.response_buffer)? else {
                continue;
            };
            ensure!(response.code == Some(200), "{path}: {}", String::from_utf8_lossy(&self.response_buffer));
            let find_header =
                |name| str::from_utf8(response.headers.iter().find(|header| header.name == name)?.value).ok();
            if let Some(cookie) = find_header("set-cookie").and_then(|line| line.split(';').next()) {
                self.session_headers = format!("cookie: {cookie}\r\n");
            } else if let Some(id) = find_header("mcp-session-id") {
                self.session_headers = format!("mcp-session-id: {id}\r\n");
            }
            if self.response_buffer.len()
                >= head_length
                    + find_header("content-length")
                        .context("the response has no `content-length` header")?
                        .parse::<usize>()?
            {
                break head_length;
            }
        };
        Ok(str::from_utf8(self.response_buffer.get(body_start..).unwrap_or_default())?)
    }

    pub async fn reset_episode(&mut self, script: &EpisodeScript) -> Result<()> {
        self.send_request("POST", "/reset", &script.to_options_json()).await.map(drop)
    }

    /// Posts each action of `script` to `path`, and verifies the last response if `should_verify` is set.
    async fn send_actions(
        &mut self,
        path: &str,
        script: &EpisodeScript,
        should_verify: bool,
        format_body: impl Fn(&str) -> String,
    ) -> Result<()> {
        for (step_count, action) in (1..).zip(&script.actions) {
            let response = self.send_request("POST", path, &format_body(action)).await?;
            if should_verify && step_count == script.actions.len() {
                verify_final_observation(response, script)?;
            }
        }
        Ok(())
    }
}

/// One connection, which runs complete episodes.
pub enum EpisodeClient {
    WebSocket(Box<WebSocketClient>),
    Http(HttpClient),
    Mcp(HttpClient),
}

impl EpisodeClient {
    pub async fn connect(address: SocketAddr, interface: ServerInterface) -> Result<Self> {
        Ok(match interface {
            ServerInterface::WebSocket => Self::WebSocket(Box::new(WebSocketClient::connect(address).await?)),
            ServerInterface::Http => Self::Http(HttpClient::connect(address).await?),
            ServerInterface::Mcp => Self::Mcp(HttpClient::connect(address).await?),
        })
    }

    pub async fn run_episode(&mut self, script: &EpisodeScript, should_verify: bool) -> Result<()> {
        match self {
            Self::WebSocket(socket) => {
                for step_index in 0..=script.actions.len() {
                    socket.run_step(script, step_index, should_verify).await?;
                }
                Ok(())
            }
            Self::Http(http) => {
                http.reset_episode(script).await?;
                http.send_actions("/step", script, should_verify, |action| {
                    format!(r#"{{"action":{action}}}"#)
                })
                .await
            }
            Self::Mcp(http) => {
                let EpisodeScript { task_id, seed, difficulty, .. } = script;
                let path = format!("/{task_id}/mcp?seed={seed}&difficulty={difficulty}");
                let format_request = |method, params: &str| {
                    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
                };
                http.send_request("POST", &path, &format_request("initialize", "{}")).await?;
                let format_call =
                    |action: &str| format_request("tools/call", &action.replacen("tool_name", "name", 1));
                http.send_actions(&path, script, should_verify, format_call).await?;
                http.send_request("DELETE", &path, "").await.map(drop)
            }
        }
    }
}
