//! Size, time and connection limits that the HTTP and WebSocket transports share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

/// The maximum size of one WebSocket message or one request body.
pub const MAX_MESSAGE_BYTES: usize = 2 * 1024 * 1024;
/// The maximum number of characters of a client's identifier that a response quotes.
pub(crate) const MAX_QUOTED_CHARS: usize = 80;
/// The timeout for a request's head, and again for its body. It exceeds the idle timeout of load balancers.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// The time allowed for a final message to reach the peer before the connection closes.
pub(crate) const LINGER_TIMEOUT: Duration = Duration::from_secs(2);

/// One unit of the connection limit. A WebSocket inherits it from its handshake request.
pub(crate) type ConnectionPermit = Arc<OwnedSemaphorePermit>;
