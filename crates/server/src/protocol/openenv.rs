//! OpenEnv's messages on `/ws`.

use std::borrow::Cow;

use appsec_gym_core::{
    EnvironmentError, Episode, EpisodeState, Observation, Step, ToolSpec, build_tool_call, truncate_chars,
};
use appsec_gym_registry::parse_reset_options;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::mcp::{self, McpResponse};
use crate::action_recovery::{RawObject, recover_action};
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::json_parsing::parse_json_object;
use crate::limits::MAX_QUOTED_CHARS;
use crate::responses::{ExplanationResponse, ToolsResponse};
use crate::session::{EpisodeCommand, SessionHandle};

const EXPECTED_SHAPE: &str = r#"a message is {"type": ..., "data": ...}"#;
const MESSAGE_TYPES: &str = "reset, step, step_ungraded, state, finish, tools, explain, mcp, close";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ClientMessage<'a, Data> {
    #[serde(rename = "type", borrow)]
    message_type: Cow<'a, str>,
    #[serde(default)]
    data: Data,
}

/// Every response except that to a plain reset or step, which [`serialize_step`] writes.
#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
pub(crate) enum ServerMessage<'a> {
    Observation(ToolStep<'a>),
    State(&'a EpisodeState),
    Explanation(&'a ExplanationResponse),
    Tools(&'a ToolsResponse),
    Mcp(Option<&'a McpResponse>),
    Error(&'a ApiError),
}

/// The response to a `list_tools` or `call_tool` action, in the format that OpenEnv's tool clients expect.
#[derive(Serialize)]
pub(crate) struct ToolStep<'a> {
    observation: ToolObservation<'a>,
    reward: Option<f64>,
    done: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ToolObservation<'a> {
    ListTools {
        tools: &'a [ToolSpec],
    },
    CallTool {
        tool_name: &'a str,
        result: ToolCallResult<'a>,
        /// Always null. Those clients raise an exception on an error, but the agent must see its invalid action.
        error: (),
    },
}

#[derive(Serialize)]
struct ToolCallResult<'a> {
    data: &'a str,
    observation: &'a Observation,
}

/// Returns the text of the response to the message `text`, or `None` if the message is `close`.
pub(crate) async fn handle_message(handle: &SessionHandle, text: &str) -> Result<Option<String>> {
    let ClientMessage::<Value> { message_type, data } =
        match parse_json_object(text.as_bytes(), EXPECTED_SHAPE) {
            Ok(message) => message,
            Err(error) => return Box::pin(handle_unparsable_message(handle, text, error)).await.map(Some),
        };
    let response = match message_type.as_ref() {
        "step" | "step_ungraded" if data.is_null() => {
            return Err(ErrorCode::ValidationError.with_message("a step needs its action as `data`"));
        }
        "step" if data.get("type").is_none() => {
            serialize_step(&handle.execute_command(EpisodeCommand::Step(data), select_step).await?)
        }
        "reset" => serialize_step(&handle.reset_episode(parse_reset_options(&data)?, select_step).await?),
        "close" => return Ok(None),
        // Boxed, so that infrequent messages do not enlarge the future of every step.
        message_type => Box::pin(handle_infrequent_message(handle, message_type, data)).await?,
    };
    Ok(Some(response))
}

fn select_step(_episode: &Episode, step: Step) -> Step {
    step
}

/// Serializes `step` without serde, to allocate the buffer once: it is the response to nearly every message.
fn serialize_step(step: &Step) -> String {
    let reward = step.reward.and_then(serde_json::Number::from_f64).map(|reward| reward.to_string());
    [
        r#"{"type":"observation","data":{"observation":"#,
        step.observation.json(),
        r#","reward":"#,
        reward.as_deref().unwrap_or("null"),
        if step.done { r#","done":true}}"# } else { r#","done":false}}"# },
    ]
    .concat()
}

/// Executes a step or an MCP request whose `data` is well-formed JSON that `Value` cannot hold. Any other message
/// returns `error`.
async fn handle_unparsable_message(handle: &SessionHandle, text: &str, error: ApiError) -> Result<String> {
    let Ok(ClientMessage::<Option<&RawValue>> { message_type, data: Some(data) }) =
        parse_json_object(text.as_bytes(), EXPECTED_SHAPE)
    else {
        return Err(error);
    };
    let data = data.get().as_bytes();
    let get_member = |name| RawObject::from_slice(data)?.parse_member::<String>(name);
    match (message_type.as_ref(), get_member("type").as_deref()) {
        ("mcp", _) => handle_mcp_request(handle, data).await,
        ("step", Some("call_tool")) => {
            handle_tool_call(handle, &get_member("tool_name").unwrap_or_default(), recover_action(data)).await
        }
        ("step" | "step_ungraded", _) => {
            handle_infrequent_message(handle, &message_type, recover_action(data)).await
        }
        _ => Err(error),
    }
}

async fn handle_infrequent_message(
    handle: &SessionHandle,
    message_type: &str,
    data: Value,
) -> Result<String> {
    match (message_type, data.get("type").and_then(Value::as_str)) {
        ("step", Some("list_tools")) => {
            let tools = handle.list_tools(mcp::prepend_briefing_tool).await?;
            let observation = ToolObservation::ListTools { tools: &tools };
            serialize_message(&ServerMessage::Observation(ToolStep {
                observation,
                reward: None,
                done: false,
            }))
        }
        ("step", Some("call_tool")) => {
            let tool_name = data.get("tool_name").and_then(Value::as_str).unwrap_or_default();
            let tool_call = build_tool_call(tool_name, data.get("arguments").cloned().unwrap_or_default());
            handle_tool_call(handle, tool_name, tool_call).await
        }
        ("step", _) => handle_command(handle, EpisodeCommand::Step(data)).await,
        ("step_ungraded", _) => handle_command(handle, EpisodeCommand::StepUngraded(data)).await,
        ("finish", _) => handle_command(handle, EpisodeCommand::Finish).await,
        ("state", _) => serialize_message(&ServerMessage::State(&handle.get_episode_state().await?)),
        ("explain", _) => serialize_message(&ServerMessage::Explanation(&handle.explain_episode().await?)),
        ("tools", _) if data.is_null() => {
            serialize_message(&ServerMessage::Tools(&handle.list_tools(ToolsResponse::new).await?))
        }
        ("tools", _) => {
            let options = parse_reset_options(&data)?.or(&handle.session.default_options);
            let tools = handle.server_state().gym.list_tools(options)?;
            serialize_message(&ServerMessage::Tools(&ToolsResponse::new(tools)))
        }
        ("mcp", _) => handle_mcp_request(handle, data.to_string().as_bytes()).await,
        _ => {
            let message_type = truncate_chars(message_type, MAX_QUOTED_CHARS);
            Err(ErrorCode::UnknownType
                .with_message(format_args!("unknown message type `{message_type}`; valid: {MESSAGE_TYPES}")))
        }
    }
}

async fn handle_command(handle: &SessionHandle, command: EpisodeCommand) -> Result<String> {
    Ok(serialize_step(&handle.execute_command(command, select_step).await?))
}

async fn handle_mcp_request(handle: &SessionHandle, text: &[u8]) -> Result<String> {
    let response = mcp::handle_socket_message(handle, text).await;
    serialize_message(&ServerMessage::Mcp(response.as_ref()))
}

async fn handle_tool_call(handle: &SessionHandle, tool_name: &str, tool_call: Value) -> Result<String> {
    let Step { observation, reward, done } = mcp::call_tool(handle, tool_call).await?;
    let result = ToolCallResult { data: observation.text(), observation: &observation };
    let tool_name = &truncate_chars(tool_name, MAX_QUOTED_CHARS);
    let observation = ToolObservation::CallTool { tool_name, result, error: () };
    serialize_message(&ServerMessage::Observation(ToolStep { observation, reward, done }))
}

fn serialize_message(message: &ServerMessage<'_>) -> Result<String> {
    Ok(serde_json::to_string(message).map_err(EnvironmentError::new)?)
}
