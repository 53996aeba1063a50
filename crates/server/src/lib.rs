//! The server: OpenEnv over WebSocket and HTTP, MCP, and the web page.
//!
//! `server` accepts connections, and `origin` validates each request. `routes` (HTTP) and `protocol` (OpenEnv
//! messages and MCP) expose the same operations, which `session` executes. `openapi` derives the API document
//! from the route table and the handlers' response types.

mod action_recovery;
mod affinity;
mod api_error;
mod auth;
mod config;
mod error;
mod extractors;
mod json_parsing;
mod json_size;
mod limits;
mod metrics;
mod mount;
mod openapi;
mod origin;
mod protocol;
mod recorder;
mod responses;
mod routes;
mod seeds;
mod server;
mod session;
mod state;
mod web;
mod websocket;
mod workers;

pub use config::Config;
pub use error::ServerError;
pub use limits::MAX_MESSAGE_BYTES;
pub use routes::generate_page_schema;
pub use server::Server;
