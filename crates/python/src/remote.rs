//! The client of the server's WebSocket protocol.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use appsec_gym_core::{EnvironmentError, ResetOptions, Step};
use pyo3::Python;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tungstenite::client::{ClientRequestBuilder, client_with_config};
use tungstenite::http::Uri;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, Utf8Bytes, WebSocket};

use crate::error::{BindingError, RemoteError, Result, TransportError, UsageError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// The interval at which a pending request checks for SIGINT.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Kept small because a trainer holds thousands of connections, and most responses are short.
const READ_BUFFER_BYTES: usize = 8 * 1024;

trait ByteStream: Read + Write + Send {}
impl<T: Read + Write + Send> ByteStream for T {}
type ClientSocket = WebSocket<Box<dyn ByteStream>>;

pub struct RemoteServer {
    uri: Uri,
    /// The host name or IP address, without the brackets of an IPv6 literal.
    host: String,
    token: Option<String>,
    timeout: Duration,
}

impl RemoteServer {
    pub fn new(url: &str, token: Option<&str>, timeout: Duration) -> Result<Self, UsageError> {
        let base_uri: Uri = url.trim().parse().map_err(|_| UsageError::InvalidUrl)?;
        let scheme = match base_uri.scheme_str() {
            Some("http" | "ws") => "ws",
            Some("https" | "wss") => "wss",
            _ => return Err(UsageError::InvalidUrl),
        };
        let authority = base_uri.authority().ok_or(UsageError::InvalidUrl)?;
        // Error messages quote the URI, so it must not contain credentials.
        if authority.as_str().contains('@') || base_uri.query().is_some() {
            return Err(UsageError::InvalidUrl);
        }
        let prefix = base_uri.path().trim_end_matches('/').trim_end_matches("/ws");
        Ok(Self {
            uri: format!("{scheme}://{authority}{prefix}/ws").parse().map_err(|_| UsageError::InvalidUrl)?,
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            token: token.map(|token| token.trim().to_owned()),
            timeout,
        })
    }

    pub fn connect(&self) -> Result<RemoteConnection> {
        let socket = self.open_socket().map_err(|cause| build_unreachable_error(&self.uri, cause))?;
        Ok(RemoteConnection { socket, uri: self.uri.clone(), timeout: self.timeout, is_broken: false })
    }

    fn open_socket(&self) -> Result<ClientSocket, TransportError> {
        let is_secure = self.uri.scheme_str() == Some("wss");
        let port = self.uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let connect_timeout = self.timeout.min(CONNECT_TIMEOUT);
        let tcp_stream = connect_tcp(&self.host, port, connect_timeout)?;
        tcp_stream.set_nodelay(true)?;
        tcp_stream.set_write_timeout(Some(self.timeout))?;
        tcp_stream.set_read_timeout(Some(connect_timeout))?;
        let stream: Box<dyn ByteStream> = if is_secure {
            Box::new(StreamOwned::new(create_tls_client(&self.host)?, tcp_stream.try_clone()?))
        } else {
            Box::new(tcp_stream.try_clone()?)
        };
        let mut request = ClientRequestBuilder::new(self.uri.clone());
        if let Some(token) = &self.token {
            request = request.with_header("Authorization", format!("Bearer {token}"));
        }
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let (socket, _) = client_with_config(request, stream, Some(config)).map_err(|error| match error {
            HandshakeError::Interrupted(_) => TransportError::HandshakeTimeout(connect_timeout),
            HandshakeError::Failure(cause) => cause.into(),
        })?;
        tcp_stream.set_read_timeout(Some(SIGNAL_POLL_INTERVAL))?;
        Ok(socket)
    }
}

/// Connects to the first address of `host` that accepts within `timeout`.
fn connect_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut result = Err(ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    result
}

fn create_tls_client(host: &str) -> Result<ClientConnection, TransportError> {
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    Ok(ClientConnection::new(Arc::new(config), host.to_owned().try_into()?)?)
}

fn build_unreachable_error(uri: &Uri, cause: TransportError) -> BindingError {
    BindingError::Unreachable { uri: Box::new(uri.clone()), cause: Box::new(cause) }
}

fn build_disconnected_error(uri: &Uri, cause: impl Into<TransportError>) -> BindingError {
    BindingError::Disconnected { uri: Box::new(uri.clone()), cause: Box::new(cause.into()) }
}

pub struct RemoteConnection {
    socket: ClientSocket,
    uri: Uri,
    timeout: Duration,
    /// Set while a request has no response. Responses have no id, so a late one would be matched to the next request.
    is_broken: bool,
}

#[derive(Deserialize)]
struct ResponseFrame<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    data: &'a RawValue,
}

#[derive(Deserialize)]
struct ToolsFrameData {
    tools: Value,
}

impl RemoteConnection {
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn reset(&mut self, options: &ResetOptions) -> Result<Step> {
        self.send_request(&json!({ "type": "reset", "data": options }))
    }

    pub fn fetch_state(&mut self) -> Result<Value> {
        self.send_request(&json!({ "type": "state" }))
    }

    pub fn fetch_tools(&mut self) -> Result<Value> {
        Ok(self.send_request::<ToolsFrameData>(&json!({ "type": "tools" }))?.tools)
    }

    /// Waits up to [`CLOSE_TIMEOUT`] for the server to release the session's slot.
    pub fn close(mut self) {
        self.timeout = self.timeout.min(CLOSE_TIMEOUT);
        let _ = self.send_request::<Value>(&json!({ "type": "close" }));
    }

    /// Sends `frame` and returns the `data` of the response.
    pub fn send_request<T: DeserializeOwned>(&mut self, frame: &impl Serialize) -> Result<T> {
        let message = Message::text(serde_json::to_string(frame)?);
        self.is_broken = true;
        self.socket.send(message).map_err(|cause| build_disconnected_error(&self.uri, cause))?;
        let response = self.receive_response()?;
        let ResponseFrame { kind, data } = self.parse_response(&response)?;
        self.is_broken = false;
        if kind != "error" {
            return self.parse_response(data.get());
        }
        let error: RemoteError = self.parse_response(data.get())?;
        Err(match error.code.as_str() {
            "ENVIRONMENT_FAULT" => EnvironmentError::new(error).into(),
            "CAPACITY_REACHED" | "OVERLOADED" => BindingError::Capacity(error),
            "SESSION_ERROR" | "OUT_OF_ORDER" => {
                self.is_broken = true;
                build_disconnected_error(&self.uri, TransportError::SessionLost(error))
            }
            _ => UsageError::RejectedByServer(error).into(),
        })
    }

    fn parse_response<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T> {
        serde_json::from_str(json)
            .map_err(|cause| build_unreachable_error(&self.uri, TransportError::InvalidResponse(cause)))
    }

    fn receive_response(&mut self) -> Result<Utf8Bytes> {
        let start_time = Instant::now();
        while start_time.elapsed() < self.timeout {
            match self.socket.read() {
                Ok(Message::Text(response)) => return Ok(response),
                Ok(Message::Close(_)) => {
                    return Err(build_disconnected_error(&self.uri, TransportError::ClosedByServer));
                }
                Ok(_) => {}
                Err(tungstenite::Error::Io(error))
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    Python::try_attach(|py| py.check_signals()).transpose()?;
                }
                Err(cause) => return Err(build_disconnected_error(&self.uri, cause)),
            }
        }
        Err(build_unreachable_error(&self.uri, TransportError::ResponseTimeout(self.timeout)))
    }
}
