use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::inline_schema_settings;

/// The description of one tool, shared by all interfaces.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A self-contained JSON Schema of the arguments.
    pub input_schema: Value,
}

impl ToolSpec {
    /// Returns the entry for an OpenAI-style `tools` list.
    pub fn to_openai_function(&self) -> Value {
        json!({
            "type": "function",
            "function": { "name": self.name, "description": self.description, "parameters": self.input_schema },
        })
    }
}

/// Derives one spec per struct-like or newtype variant of `Tool`. Doc comments become the descriptions.
pub fn derive_tool_specs<Tool: JsonSchema>() -> Vec<ToolSpec> {
    let schema = inline_schema_settings()
        .with_transform(RecursiveTransform(minimize_schema))
        .into_generator()
        .into_root_schema_for::<Tool>();
    let variants = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    variants
        .filter_map(|variant| {
            let (name, arguments) = variant.get("properties")?.as_object()?.iter().next()?;
            let mut arguments = arguments.as_object()?.clone();
            let inner_description = arguments.shift_remove("description");
            arguments.entry("properties").or_insert_with(|| json!({}));
            let description = variant.get("description").or(inner_description.as_ref());
            let description = description.and_then(Value::as_str).unwrap_or_default().to_owned();
            Some(ToolSpec { name: name.clone(), description, input_schema: arguments.into() })
        })
        .collect()
}

/// Removes keywords that cost a model tokens and carry no information for it.
fn minimize_schema(schema: &mut Schema) {
    let Some(members) = schema.as_object_mut() else { return };
    members.retain(|key, _| !matches!(key.as_str(), "format" | "additionalProperties"));
    if members.get("default").is_some_and(|value| value.is_null() || value == "" || *value == json!([])) {
        members.shift_remove("default");
    }
    if let Some(Value::String(description)) = members.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Array(values)) = members.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(types) = members.get_mut("type")
        && let Some([only, null]) = types.as_array().map(Vec::as_slice)
        && null == "null"
    {
        *types = only.clone();
    }
}
