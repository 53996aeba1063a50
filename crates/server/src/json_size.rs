//! Estimates the memory of parsed JSON. An array of zeros takes over 30 times the size of its text.

use appsec_gym_core::JsonObject;
use serde_json::Value;

pub(crate) fn estimate_value_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(estimate_value_bytes).sum(),
            Value::Object(members) => estimate_object_bytes(members),
            _ => 0,
        }
}

pub(crate) fn estimate_object_bytes(members: &JsonObject) -> usize {
    members.iter().map(|(key, value)| size_of::<String>() + key.len() + estimate_value_bytes(value)).sum()
}
