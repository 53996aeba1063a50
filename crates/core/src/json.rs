use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// A JSON object that preserves the order of its keys.
pub type JsonObject = serde_json::Map<String, Value>;

/// Returns settings for self-contained JSON Schemas, which have no `$ref`.
pub(crate) fn inline_schema_settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true)
}

/// Returns the self-contained JSON Schema of `T`.
pub fn generate_inline_schema<T: JsonSchema>() -> Value {
    inline_schema_settings().into_generator().into_root_schema_for::<T>().into()
}

/// Estimates the serialized size of `value` in bytes, without serializing it.
pub(crate) fn estimate_json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(estimate_json_size).sum::<usize>() + 2,
        Value::Object(members) => {
            members.iter().map(|(key, value)| key.len() + estimate_json_size(value)).sum::<usize>() + 2
        }
        _ => 4,
    }
}
