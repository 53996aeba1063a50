//! The WebSocket transport: one response for each text message, in order.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};

use crate::api_error::{ApiError, ErrorCode, Result};
use crate::extractors::RequestContext;
use crate::limits::{ConnectionPermit, LINGER_TIMEOUT, MAX_MESSAGE_BYTES};
use crate::mount::MountPoint;
use crate::protocol::mcp::{self, McpResponse};
use crate::protocol::openenv::{self, ServerMessage};
use crate::session::SessionHandle;
use crate::state::ServerState;

/// Large enough for most actions, and small enough for 10,000 sockets.
const READ_BUFFER_BYTES: usize = 4096;
/// The number of messages that are buffered while one is handled, so that pings after them still get pongs.
const MAX_READ_AHEAD: usize = 4;
/// The time that a rejected socket stays open for the client's first request.
const REJECTION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) enum SocketProtocol {
    OpenEnv,
    JsonRpc,
}

/// What the transport does after it has handled a message.
enum MessageOutcome {
    Respond(String),
    NoResponse,
    Close,
}

impl SocketProtocol {
    async fn handle_message(self, handle: &SessionHandle, text: &str) -> MessageOutcome {
        let serialized = match self {
            Self::OpenEnv => match openenv::handle_message(handle, text).await {
                Ok(Some(response)) => Ok(response),
                Ok(None) => return MessageOutcome::Close,
                Err(error) => self.serialize_error(handle.server_state(), error),
            },
            Self::JsonRpc => match Box::pin(mcp::handle_socket_message(handle, text.as_bytes())).await {
                Some(response) => serde_json::to_string(&response),
                None => return MessageOutcome::NoResponse,
            },
        };
        serialized.map(MessageOutcome::Respond).unwrap_or_else(|error| {
            tracing::error!("cannot serialize a WebSocket response: {error}");
            MessageOutcome::Close
        })
    }

    /// Counts `error` in the metrics, and returns it as a message of this protocol.
    fn serialize_error(self, state: &ServerState, error: ApiError) -> serde_json::Result<String> {
        match self {
            Self::OpenEnv => {
                state.metrics.count_error(error.code);
                serde_json::to_string(&ServerMessage::Error(&error))
            }
            Self::JsonRpc => serde_json::to_string(&McpResponse::from_invalid_request(&state.metrics, error)),
        }
    }
}

/// Accepts the handshake, and serves the socket on a new task.
pub(crate) fn upgrade_connection(
    mount: Arc<MountPoint>,
    request_context: RequestContext,
    mut request: Request,
    protocol: SocketProtocol,
) -> Result<Response> {
    let accept_key =
        request.headers().get(header::SEC_WEBSOCKET_KEY).map(|key| derive_accept_key(key.as_bytes()));
    let extensions = request.extensions_mut();
    let (Some(accept_key), Some(upgrade), Some(permit)) =
        (accept_key, extensions.remove::<OnUpgrade>(), extensions.remove::<ConnectionPermit>())
    else {
        let error = ErrorCode::ValidationError.with_message("this route requires a WebSocket handshake");
        return Err(error.with_status(StatusCode::UPGRADE_REQUIRED));
    };
    mount.state.connection_tasks.clone().spawn(async move {
        let _permit = permit;
        let Some(mut socket) = SocketConnection::from_upgrade(upgrade).await else { return };
        let attachment = SessionAttachment::new(&mount, request_context);
        let close_reason = match &attachment {
            Ok(attachment) => socket.exchange_messages(&attachment.handle, protocol).await,
            Err(error) => CloseReason::Rejected(error.clone()),
        };
        drop(attachment);
        Box::pin(socket.close_connection(&mount.state, protocol, close_reason)).await;
    });
    let headers = [
        (header::CONNECTION, "upgrade".to_owned()),
        (header::UPGRADE, "websocket".to_owned()),
        (header::SEC_WEBSOCKET_ACCEPT, accept_key),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

/// Attaches a socket to a session. If the session was opened for the socket, dropping this closes it.
struct SessionAttachment {
    handle: SessionHandle,
    owns_session: bool,
}

impl SessionAttachment {
    fn new(mount: &MountPoint, request_context: RequestContext) -> Result<Self> {
        let owns_session = request_context.query_session_id.is_none();
        let handle = match &request_context.query_session_id {
            Some(session_id) => request_context.join_session(mount, session_id)?,
            None => request_context.open_session(mount)?,
        };
        handle.session.socket_count.fetch_add(1, Relaxed);
        Ok(Self { handle, owns_session })
    }
}

impl Drop for SessionAttachment {
    fn drop(&mut self) {
        self.handle.session.socket_count.fetch_sub(1, Relaxed);
        if self.owns_session {
            self.handle.close_session();
        }
    }
}

enum CloseReason {
    Disconnected,
    Closed(CloseCode, &'static str),
    /// No session could be opened or joined.
    Rejected(ApiError),
    /// The peer sent a message after which the stream cannot be read.
    InvalidMessage(CloseCode, ApiError),
}

struct SocketConnection {
    stream: WebSocketStream<TcpStream>,
}

impl SocketConnection {
    async fn from_upgrade(upgrade: OnUpgrade) -> Option<Self> {
        // Downcasting to the TCP stream frees the HTTP connection's buffers.
        let parts = upgrade.await.ok()?.downcast::<TokioIo<TcpStream>>().ok()?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(0)
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES));
        let (stream, buffered_bytes) = (parts.io.into_inner(), parts.read_buf.to_vec());
        let stream = WebSocketStream::from_partially_read(stream, buffered_bytes, Role::Server, Some(config));
        Some(Self { stream: stream.await })
    }

    async fn exchange_messages(&mut self, handle: &SessionHandle, protocol: SocketProtocol) -> CloseReason {
        let mut session_closed = pin!(async {
            handle.session.closed.cancelled().await;
            let is_shutting_down = handle.server_state().shutdown.is_cancelled();
            let reason = if is_shutting_down {
                "the server is shutting down"
            } else {
                "the session has closed or expired"
            };
            CloseReason::Closed(CloseCode::Away, reason)
        });
        let mut pending_messages = VecDeque::new();
        loop {
            let received = match pending_messages.pop_front() {
                Some(received) => received,
                None => tokio::select! {
                    biased;
                    received = self.receive_text(handle) => received,
                    close_reason = &mut session_closed => Err(close_reason),
                },
            };
            let text = match received {
                Ok(text) => text,
                Err(close_reason) => return close_reason,
            };
            let mut outcome = pin!(protocol.handle_message(handle, &text));
            let outcome = loop {
                let can_read = pending_messages.len() < MAX_READ_AHEAD
                    && pending_messages.back().is_none_or(Result::is_ok);
                tokio::select! {
                    biased;
                    outcome = &mut outcome => break outcome,
                    received = self.receive_text(handle), if can_read => match received {
                        Err(CloseReason::Disconnected) => return CloseReason::Disconnected,
                        received => pending_messages.push_back(received),
                    },
                }
            };
            match outcome {
                MessageOutcome::Respond(response) => tokio::select! {
                    biased;
                    sent = self.stream.send(Message::text(response)) => if sent.is_err() { return CloseReason::Disconnected },
                    close_reason = &mut session_closed => return close_reason,
                },
                MessageOutcome::NoResponse => {}
                MessageOutcome::Close => return CloseReason::Closed(CloseCode::Normal, ""),
            }
        }
    }

    /// Returns the next text message, and responds to any pings before it.
    async fn receive_text(&mut self, handle: &SessionHandle) -> Result<Utf8Bytes, CloseReason> {
        loop {
            let message = self.stream.next().await;
            handle.session.reset_idle_timer();
            return Err(match message {
                Some(Ok(Message::Text(text))) => return Ok(text),
                Some(Ok(Message::Binary(_))) => CloseReason::InvalidMessage(
                    CloseCode::Unsupported,
                    ErrorCode::SessionError.with_message("a binary message is refused; send JSON as text"),
                ),
                Some(Ok(Message::Ping(_))) => match self.stream.flush().await {
                    // Awaiting the flush bounds the pongs that are buffered for a peer that does not read.
                    Ok(()) => continue,
                    Err(_) => CloseReason::Disconnected,
                },
                Some(Ok(_)) => continue,
                Some(Err(Error::Capacity(_))) => {
                    CloseReason::InvalidMessage(CloseCode::Size, ApiError::too_large("message"))
                }
                Some(Err(Error::Utf8(_))) => CloseReason::InvalidMessage(
                    CloseCode::Invalid,
                    ErrorCode::InvalidJson.with_message("the message is not UTF-8"),
                ),
                Some(Err(_)) | None => CloseReason::Disconnected,
            });
        }
    }

    /// Sends `error` before the connection closes. A send failure is ignored: the peer has disconnected.
    async fn send_error(&mut self, state: &ServerState, protocol: SocketProtocol, error: ApiError) {
        match protocol.serialize_error(state, error) {
            Ok(text) => drop(self.stream.send(text.into()).await),
            Err(error) => tracing::error!("cannot serialize a WebSocket error: {error}"),
        }
    }

    async fn close_connection(
        mut self,
        state: &ServerState,
        protocol: SocketProtocol,
        close_reason: CloseReason,
    ) {
        let (code, reason) = match close_reason {
            CloseReason::Disconnected => return,
            CloseReason::Closed(code, reason) => (code, reason.into()),
            CloseReason::InvalidMessage(code, error) => {
                let reason = error.message.as_str().into();
                let _ = tokio::time::timeout(LINGER_TIMEOUT, self.send_error(state, protocol, error)).await;
                (code, reason)
            }
            CloseReason::Rejected(error) => {
                // Older clients report the error only if the socket is still open for their first request.
                let send_rejection = async {
                    self.send_error(state, protocol, error).await;
                    while self.stream.next().await.is_some_and(|next| next.is_ok_and(|next| !next.is_text()))
                    {
                    }
                };
                let _ = state
                    .shutdown
                    .run_until_cancelled(tokio::time::timeout(REJECTION_TIMEOUT, send_rejection))
                    .await;
                (CloseCode::Normal, Utf8Bytes::default())
            }
        };
        // Closing with unread bytes would reset the connection, and the peer would not receive the close frame.
        let send_close_frame = async {
            let _ = self.stream.send(Message::Close(Some(CloseFrame { code, reason }))).await;
            let stream = self.stream.get_mut();
            if code != CloseCode::Size {
                tokio::io::AsyncWriteExt::shutdown(stream).await?;
            }
            tokio::io::copy(stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(LINGER_TIMEOUT, send_close_frame).await;
    }
}
