use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Distinguishes a `null` value from an absent one. Each member is parsed separately, because a model's output
/// may already be at the parser's depth limit.
pub(super) fn deserialize_nested_json<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    let text = Box::<RawValue>::deserialize(deserializer)?;
    let parse_value = || {
        if !text.get().starts_with('{') {
            return serde_json::from_str(text.get());
        }
        let members: IndexMap<String, &RawValue> = serde_json::from_str(text.get())?;
        let members = members.into_iter().map(|(key, member)| Ok((key, serde_json::from_str(member.get())?)));
        members.collect::<serde_json::Result<_>>().map(Value::Object)
    };
    parse_value().map(Some).map_err(serde::de::Error::custom)
}
