//! A client for OpenAI-compatible endpoints, over chat completions or the Responses API.

mod chat_api;
mod client;
mod conversation;
mod credentials;
mod endpoint;
mod endpoint_error;
mod response;
mod responses_api;
mod settings;
mod text_calls;
mod truncation;

pub(crate) use client::ModelClient;
pub(crate) use conversation::Conversation;
pub use conversation::SYSTEM_PROMPT;
pub use endpoint::{Endpoint, EndpointConfigError};
pub(crate) use endpoint_error::ModelError;
pub(crate) use response::ModelResponse;
pub use settings::{ModelApi, ModelSettings, ToolMode};
pub use text_calls::extract_tool_calls;
pub(crate) use truncation::TruncationDetector;
