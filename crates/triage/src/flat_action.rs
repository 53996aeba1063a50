//! ArmorFlo's flat action format, in which one object holds `action_type` and the arguments of every tool.

use appsec_gym_core::{JsonObject, ToolSpec, build_tool_call};
use serde_json::{Value, json};

use crate::tools::TOOLS;
use crate::words::split_words;

fn iter_arguments(tool: &ToolSpec) -> impl Iterator<Item = (&String, &Value)> {
    tool.input_schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn has_argument(tool: &ToolSpec, key: &str) -> bool {
    tool.input_schema.get("properties").is_some_and(|arguments| arguments.get(key).is_some())
}

/// Converts a flat `action` to a tool call, or returns `None` if it has no `action_type`. ArmorFlo's clients send
/// the fields of all tools in each action, with the unused ones empty.
pub(crate) fn convert_flat_action(action: &JsonObject) -> Option<Value> {
    let name = match action.get("action_type")?.as_str()? {
        "close" => "close_report",
        name => name,
    };
    let called_tool = TOOLS.iter().find(|tool| tool.name == name);
    let is_retained = |key: &str, value: &Value| {
        let is_unknown = || !TOOLS.iter().any(|tool| has_argument(tool, key));
        !matches!(key, "action_type" | "metadata")
            && value != ""
            && (called_tool.is_some_and(|tool| has_argument(tool, key)) || is_unknown())
    };
    let retained = action.iter().filter(|(key, value)| is_retained(key, value));
    let mut arguments: JsonObject = retained.map(|(key, value)| (key.clone(), value.clone())).collect();
    if name == "classify" && !arguments.contains_key("cve_id") {
        // ArmorFlo's `classify` has no report id field, so its agents send the id in any other field.
        let words = action.values().filter_map(Value::as_str).flat_map(split_words);
        let id = words.into_iter().find(|word| word.starts_with("CVE-"));
        arguments.extend(id.map(|id| ("cve_id".to_owned(), id.into())));
    }
    Some(build_tool_call(name, arguments.into()))
}

pub(crate) fn generate_flat_action_schema() -> Value {
    let action_types: Vec<&str> = TOOLS.iter().map(|tool| tool.name.trim_end_matches("_report")).collect();
    let mut properties = JsonObject::from_iter([(
        "action_type".to_owned(),
        json!({ "type": "string", "enum": action_types }),
    )]);
    properties
        .extend(TOOLS.iter().flat_map(iter_arguments).map(|(key, schema)| (key.clone(), schema.clone())));
    json!({ "title": "ArmorFloAction", "type": "object", "properties": properties, "required": ["action_type"] })
}
