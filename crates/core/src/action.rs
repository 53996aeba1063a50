//! Parses an agent's action. The error messages are agent-facing text, which the task versions cover.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde_json::{Value, json};

use crate::error::MAX_QUOTED_CHARS;
use crate::{JsonObject, RequestError, ToolSpec, truncate_chars};

/// The size limit of one action, counting its keys, strings and values.
pub const MAX_ACTION_BYTES: usize = 256 * 1024;
const FORMAT_HINT: &str = r#"an action is {"tool_name": ..., "arguments": {...}}"#;

/// Returns a tool call in its wire format.
pub fn build_tool_call(tool_name: &str, arguments: Value) -> Value {
    json!({ "tool_name": tool_name, "arguments": arguments })
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ActionError {
    #[error("{FORMAT_HINT}, not {0}")]
    NotAnObject(String),
    #[error("no `tool_name`; {FORMAT_HINT}")]
    MissingToolName,
    #[error("`tool_name` must be a string; {FORMAT_HINT}")]
    InvalidToolName,
    #[error("`{0}` belongs inside `arguments`; {FORMAT_HINT}")]
    UnexpectedKey(String),
    #[error("`arguments` must be an object; {FORMAT_HINT}")]
    InvalidArgumentsType,
    #[error("{}", truncate_chars(&format!("`arguments` is not a JSON object: {_0}"), 200))]
    InvalidArgumentsJson(serde_json::Error),
    #[error(transparent)]
    UnknownTool(RequestError),
    #[error("{}", truncate_chars(&format!("bad arguments for {_0}"), 600))]
    InvalidArguments(serde_path_to_error::Error<serde_json::Error>),
}

/// Parses `action` as a call of one of `tools`, and deserializes it into the environment's tool enum.
pub(crate) fn parse_action<T: DeserializeOwned>(
    action: &Value,
    tools: &[ToolSpec],
) -> Result<T, ActionError> {
    let Value::Object(members) = action else {
        return Err(ActionError::NotAnObject(truncate_chars(&action.to_string(), MAX_QUOTED_CHARS)));
    };
    let tool_name = match members.get("tool_name") {
        Some(Value::String(name)) => name.as_str(),
        Some(Value::Null) | None => return Err(ActionError::MissingToolName),
        Some(_) => return Err(ActionError::InvalidToolName),
    };
    // Typed OpenEnv clients add `metadata` and `type`, and send null for unset fields.
    let is_known = |key: &str| matches!(key, "tool_name" | "arguments" | "metadata" | "type");
    if let Some((key, _)) = members.iter().find(|(key, value)| !is_known(key) && !value.is_null()) {
        return Err(ActionError::UnexpectedKey(truncate_chars(key, MAX_QUOTED_CHARS)));
    }
    let arguments = normalize_arguments(members.get("arguments"))?;
    if !tools.iter().any(|tool| tool.name == tool_name) {
        let tool_names = tools.iter().map(|tool| &tool.name);
        return Err(ActionError::UnknownTool(RequestError::unknown_value("tool", tool_name, tool_names)));
    }
    let create_deserializer = || {
        let entry = std::iter::once((tool_name, arguments.as_ref()));
        MapAccessDeserializer::new(MapDeserializer::<_, serde_json::Error>::new(entry))
    };
    // Path tracking allocates, so only a failed call is deserialized again with it.
    T::deserialize(create_deserializer())
        .or_else(|_| serde_path_to_error::deserialize(create_deserializer()))
        .map_err(ActionError::InvalidArguments)
}

/// Returns `arguments` as a JSON object without null members.
fn normalize_arguments(arguments: Option<&Value>) -> Result<Cow<'_, Value>, ActionError> {
    let mut members = match arguments {
        None | Some(Value::Null) => JsonObject::new(),
        Some(Value::Object(members)) if members.values().any(Value::is_null) => members.clone(),
        Some(object @ Value::Object(_)) => return Ok(Cow::Borrowed(object)),
        // Chat APIs deliver arguments as JSON text.
        Some(Value::String(text)) if text.trim().is_empty() => JsonObject::new(),
        Some(Value::String(text)) => serde_json::from_str(text).map_err(ActionError::InvalidArgumentsJson)?,
        Some(_) => return Err(ActionError::InvalidArgumentsType),
    };
    members.retain(|_, value| !value.is_null());
    Ok(Cow::Owned(Value::Object(members)))
}
