//! Extracts tool calls from a model's plain text.

use appsec_gym_core::build_tool_call;
use serde_json::Value;

/// The number of opening braces tried in one text, which bounds the parsing time.
const MAX_JSON_STARTS: usize = 200;

/// Finds tool calls written as JSON anywhere in a text: bare, fenced, or inside `<tool_call>` tags.
pub fn extract_tool_calls(text: &str) -> Vec<Value> {
    // Calls inside the reasoning section are not executed.
    let mut rest = text.rsplit("</think>").next().unwrap_or(text);
    let mut calls = Vec::new();
    for _ in 0..MAX_JSON_STARTS {
        let Some(from_brace) = rest.find('{').and_then(|start| rest.get(start..)) else { break };
        let mut values = serde_json::Deserializer::from_str(from_brace).into_iter::<Value>();
        let action = values.next().and_then(Result::ok).and_then(convert_to_action);
        let length = if action.is_some() { values.byte_offset() } else { 1 };
        calls.extend(action);
        rest = from_brace.get(length..).unwrap_or_default();
    }
    calls
}

fn convert_to_action(value: Value) -> Option<Value> {
    let member = |names: &[&str]| names.iter().find_map(|name| value.get(name));
    let arguments = member(&["arguments", "parameters", "args"]);
    match (member(&["tool_name"]), member(&["name", "tool"]), arguments) {
        (Some(Value::String(name)), _, Some(arguments))
        | (None, Some(Value::String(name)), Some(arguments)) => {
            Some(build_tool_call(name, arguments.clone()))
        }
        // The environment parses these formats itself, or reports why they are invalid.
        _ => member(&["tool_name", "action_type", "payload_strategy"]).is_some().then_some(value),
    }
}
