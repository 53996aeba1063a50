//! Accepts connections, and shuts down gracefully.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use appsec_gym_registry::Gym;
use axum::Router;
use axum::http::{Request, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tower_service::Service;

use crate::api_error::ErrorCode;
use crate::config::Config;
use crate::error::ServerError;
use crate::limits::{ConnectionPermit, READ_TIMEOUT};
use crate::origin::OriginValidator;
use crate::routes::build_router;
use crate::session::SessionStore;
use crate::state::ServerState;

/// Connections above the session limit, so that a full server can serve health checks and capacity errors.
const EXTRA_CONNECTIONS: usize = 1024;
/// File descriptors that are reserved for files and application processes.
const RESERVED_DESCRIPTORS: usize = 256;
const LISTEN_BACKLOG: i32 = 4096;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const KEEPALIVE_INTERVAL: Duration = Duration::from_mins(1);

/// A server that has bound its port. It accepts connections once [`run`](Self::run) is called.
pub struct Server {
    listener: TcpListener,
    connection_permits: Arc<Semaphore>,
    sessions: Arc<SessionStore>,
    service: Arc<HttpService>,
}

impl Server {
    pub async fn bind(gym: Gym, config: &Config) -> Result<Self, ServerError> {
        let (host, port) = (config.host.trim_matches(['[', ']']), config.resolve_port()?);
        let listener = TcpListener::bind((host, port)).await.map_err(|cause| ServerError::Bind {
            host: host.to_owned(),
            port,
            cause,
        })?;
        SockRef::from(&listener).listen(LISTEN_BACKLOG)?;
        let ServerCapacity { max_sessions, max_connections } = reserve_capacity(config.max_sessions.get())?;
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        let origin_validator = OriginValidator { is_loopback, public_hosts: config.resolve_public_hosts() };
        let state = Arc::new(ServerState::new(gym, config, origin_validator)?);
        let sessions = Arc::new(SessionStore::new(Arc::clone(&state), max_sessions, config.idle_timeout()));
        let service = Arc::new(HttpService { router: build_router(&sessions, &config.runs)?, state });
        Ok(Self {
            listener,
            connection_permits: Arc::new(Semaphore::new(max_connections)),
            sessions,
            service,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns the web page's URL. A generated token is in its fragment, which browsers send to no server.
    pub fn build_page_url(&self) -> io::Result<String> {
        let (state, mut address) = (&self.sessions.state, self.address()?);
        if address.ip().is_unspecified() {
            let is_ipv4 = address.is_ipv4();
            address.set_ip(if is_ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let view = if state.has_runs { "runs" } else { "" };
        Ok(match state.authenticator.generated_token() {
            Some(token) => format!("http://{address}/web#/{view}?token={token}"),
            None => format!("http://{address}/web#/{view}"),
        })
    }

    /// Serves until `shutdown_signal` completes. It then completes the steps in progress, and stores every
    /// recorded episode.
    pub async fn run(self, shutdown_signal: impl Future<Output = ()>) -> Result<(), ServerError> {
        let sessions = Arc::clone(&self.sessions);
        let state = &sessions.state;
        tokio::select! {
            () = shutdown_signal => {}
            () = self.accept_connections() => {}
            () = sessions.expire_idle_sessions() => {}
        }
        drop(self);
        state.shutdown.cancel();
        sessions.close_all_sessions().await;
        state.connection_tasks.close();
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, state.connection_tasks.wait()).await;
        match state.metrics.record_failures.get() {
            0 => Ok(()),
            failure_count => Err(ServerError::EpisodesNotRecorded(failure_count)),
        }
    }

    async fn accept_connections(&self) {
        while let Ok(permit) = Arc::clone(&self.connection_permits).acquire_owned().await {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let connection = Arc::clone(&self.service).serve_connection(stream, Arc::new(permit));
                    self.service.state.connection_tasks.spawn(connection);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }
}

/// The router, with origin validation before it and error counting after it.
struct HttpService {
    state: Arc<ServerState>,
    router: Router,
}

impl HttpService {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream, permit: ConnectionPermit) {
        if let Err(error) = configure_socket(&stream) {
            tracing::debug!("cannot set a connection's socket options: {error}");
            return;
        }
        let service = service_fn(|request| self.handle_request(request, &permit));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        let mut connection = std::pin::pin!(connection);
        // A child token per connection avoids contention on the parent token's lock.
        if self.state.shutdown.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn handle_request(
        &self,
        mut request: Request<Incoming>,
        permit: &ConnectionPermit,
    ) -> Result<Response, Infallible> {
        if request.headers().contains_key(header::UPGRADE) {
            request.extensions_mut().insert(Arc::clone(permit));
        }
        let response = match self.state.origin_validator.validate_request(request.headers()) {
            Ok(()) => self.router.clone().call(request).await?,
            Err(error) => error.into_response(),
        };
        if let Some(&code) = response.extensions().get::<ErrorCode>() {
            self.state.metrics.count_error(code);
        }
        Ok(response)
    }
}

/// Enables TCP keepalive to detect dead peers. A stalled client's kernel acknowledges those probes, whereas the
/// client would not respond to a WebSocket ping.
fn configure_socket(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL).with_interval(KEEPALIVE_INTERVAL),
    )?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(Duration::from_mins(10)))?;
    Ok(())
}

struct ServerCapacity {
    max_sessions: usize,
    max_connections: usize,
}

/// Raises the open-file limit as far as `requested_sessions` needs and the hard limit allows, and returns what fits.
fn reserve_capacity(requested_sessions: usize) -> io::Result<ServerCapacity> {
    let required_descriptors = requested_sessions.saturating_add(EXTRA_CONNECTIONS + RESERVED_DESCRIPTORS);
    let descriptor_count =
        (rlimit::increase_nofile_limit(required_descriptors as u64)? as usize).min(required_descriptors);
    let max_connections = descriptor_count - RESERVED_DESCRIPTORS.min(descriptor_count / 4);
    let max_sessions = requested_sessions.min(max_connections - EXTRA_CONNECTIONS.min(max_connections / 8));
    if max_sessions < requested_sessions {
        tracing::warn!("`ulimit -Hn` limits the server to {max_sessions} sessions, not {requested_sessions}");
    }
    Ok(ServerCapacity { max_sessions, max_connections })
}
