//! The HTTP routes. Each is served at the root and under every environment's prefix.

mod baseline;
mod episode;
mod episode_url;
mod grading;
mod mcp;
mod page_schema;
mod request_schemas;
mod router;
mod server_info;
mod tasks;

pub use page_schema::generate_page_schema;
pub(crate) use router::build_router;
