//! The methods of standard MCP, and of OpenEnv's dialect of it.

use std::sync::Arc;

use appsec_gym_core::{Error, Step, ToolSpec, build_tool_call};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json_rpc::{RpcRequest, RpcResponse};
use crate::api_error::{ErrorCode, Result};
use crate::json_size::estimate_value_bytes;
use crate::session::{ActiveEpisode, EpisodeCommand, SessionHandle};
use crate::state::ServerState;

const LATEST_PROTOCOL_VERSION: &str = "2025-11-25";
const PROTOCOL_VERSIONS: [&str; 4] = [LATEST_PROTOCOL_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"];
const METHOD_NAMES: [&str; 6] =
    ["initialize", "ping", "tools/list", "tools/call", "openenv/session/create", "openenv/session/close"];
const BRIEFING_TOOL_NAME: &str = "briefing";
const INSTRUCTIONS: &str = "Call `briefing` to read your task, then do it with the other tools.";

pub(crate) type McpResponse = RpcResponse<McpResult>;

/// The `result` of each method.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum McpResult {
    #[serde(rename_all = "camelCase")]
    Initialize {
        protocol_version: &'static str,
        capabilities: ServerCapabilities,
        server_info: ServerInfo,
        instructions: &'static str,
    },
    ListTools {
        tools: Vec<McpTool>,
    },
    /// Standard clients read `content`, and OpenEnv's clients read `data`.
    #[serde(rename_all = "camelCase")]
    CallTool {
        content: [TextContent; 1],
        structured_content: Step,
        is_error: bool,
        data: String,
    },
    CreateSession {
        session_id: Arc<str>,
    },
    CloseSession {
        session_id: Arc<str>,
        closed: bool,
    },
    Ping(EmptyObject),
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct EmptyObject {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ServerCapabilities {
    tools: EmptyObject,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ServerInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct McpTool {
    name: String,
    description: String,
    input_schema: Value,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TextContent {
    r#type: &'static str,
    text: String,
}

impl McpResult {
    /// Selects `requested_version` if it is supported, and otherwise the latest version.
    fn from_requested_version(requested_version: Option<&str>) -> Self {
        let protocol_version =
            PROTOCOL_VERSIONS.into_iter().find(|&version| Some(version) == requested_version);
        Self::Initialize {
            protocol_version: protocol_version.unwrap_or(LATEST_PROTOCOL_VERSION),
            capabilities: ServerCapabilities { tools: EmptyObject {} },
            server_info: ServerInfo { name: "appsec-gym", version: env!("CARGO_PKG_VERSION") },
            instructions: INSTRUCTIONS,
        }
    }

    fn from_tools(tools: Vec<ToolSpec>) -> Self {
        let tools = tools.into_iter().map(|ToolSpec { name, description, input_schema }| McpTool {
            name,
            description,
            input_schema,
        });
        Self::ListTools { tools: tools.collect() }
    }

    fn from_step(step: Step) -> Self {
        #[derive(Deserialize)]
        struct ErrorField {
            error: Option<IgnoredAny>,
        }
        let text = step.observation.text().to_owned();
        let is_error = serde_json::from_str(step.observation.json())
            .is_ok_and(|field: ErrorField| field.error.is_some());
        let content = [TextContent { r#type: "text", text: text.clone() }];
        Self::CallTool { content, structured_content: step, is_error, data: text }
    }
}

/// Handles the methods that need no session. Only `tools/list` calls `list_tools`.
pub(crate) fn handle_without_session(
    request: &RpcRequest,
    list_tools: impl FnOnce() -> Result<Vec<ToolSpec>>,
) -> Result<McpResult> {
    match request.method.as_str() {
        "initialize" => Ok(McpResult::from_requested_version(request.get_string_param("protocolVersion"))),
        "ping" => Ok(McpResult::Ping(EmptyObject {})),
        "tools/list" => Ok(McpResult::from_tools(list_tools()?)),
        "tools/call" | "openenv/session/close" => Err(ErrorCode::OutOfOrder.with_message(
            "no session; send `initialize`, or `openenv/session/create` and pass its `session_id`",
        )),
        method => {
            Err(ErrorCode::UnknownType.with_message(Error::unknown_value("method", method, METHOD_NAMES)))
        }
    }
}

pub(crate) async fn handle_in_session(request: &mut RpcRequest, handle: &SessionHandle) -> Result<McpResult> {
    Ok(match request.method.as_str() {
        "tools/call" => McpResult::from_step(call_tool(handle, take_tool_call(request)?).await?),
        "tools/list" => McpResult::from_tools(handle.list_tools(prepend_briefing_tool).await?),
        "openenv/session/create" => McpResult::CreateSession { session_id: Arc::clone(&handle.session.id) },
        "openenv/session/close" => {
            handle.close_session();
            McpResult::CloseSession { session_id: Arc::clone(&handle.session.id), closed: true }
        }
        _ => handle_without_session(request, || Ok(Vec::new()))?,
    })
}

/// Moves the action out of a `tools/call` request.
fn take_tool_call(request: &mut RpcRequest) -> Result<Value> {
    if let Some(action) = request.recovered_action.take() {
        return Ok(action);
    }
    let arguments = request.params.as_mut().and_then(|params| params.remove("arguments"));
    let tool_name = request
        .get_string_param("name")
        .ok_or_else(|| ErrorCode::ValidationError.with_message("`params.name` must be a string"))?;
    Ok(build_tool_call(tool_name, arguments.unwrap_or_default()))
}

/// Handles `text` in the socket's session, and ignores any session id in it. Returns `None` for a notification.
pub(crate) async fn handle_socket_message(handle: &SessionHandle, text: &[u8]) -> Option<McpResponse> {
    let metrics = &handle.server_state().metrics;
    match RpcRequest::from_slice(text) {
        Err(error) => Some(McpResponse::from_invalid_request(metrics, error)),
        Ok(request) if request.is_notification() => None,
        Ok(mut request) => {
            let result = handle_in_session(&mut request, handle).await;
            Some(request.into_response(metrics, result))
        }
    }
}

/// Returns `briefing` followed by `tools`. Tool clients never receive the observation of a reset.
pub(crate) fn prepend_briefing_tool(tools: &[ToolSpec]) -> Vec<ToolSpec> {
    let briefing_tool = ToolSpec {
        name: BRIEFING_TOOL_NAME.to_owned(),
        description: "Read the task. Call this first; it does not count as a step.".to_owned(),
        input_schema: json!({ "type": "object", "properties": {} }),
    };
    [briefing_tool].into_iter().chain(tools.iter().cloned()).collect()
}

/// Executes `tool_call` as a step, or returns the briefing without counting a step.
pub(crate) async fn call_tool(handle: &SessionHandle, tool_call: Value) -> Result<Step> {
    let request_bytes = estimate_value_bytes(&tool_call);
    let operation = move |state: &ServerState, active: &mut ActiveEpisode| {
        if tool_call.get("tool_name").is_some_and(|name| name == BRIEFING_TOOL_NAME) {
            Ok(active.episode.observe_briefing()?)
        } else {
            active.execute_command(state, &EpisodeCommand::Step(tool_call))
        }
    };
    handle.run_with_default_episode(request_bytes, operation).await
}
