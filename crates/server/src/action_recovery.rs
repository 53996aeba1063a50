//! Recovers requests whose actions are well-formed JSON that `Value` cannot hold: an unpaired surrogate, a number
//! out of range, or nesting past the limit. The agent wrote them, so each becomes a counted invalid action. An
//! error response would make the client raise an exception, and the episode would have no score.

use std::fmt;

use appsec_gym_core::JsonObject;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The members of a JSON object, with unparsed keys and values.
pub(crate) struct RawObject<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> RawObject<'a> {
    /// Returns `None` unless `text` is a well-formed JSON object.
    pub fn from_slice(text: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(text).ok()
    }

    /// Returns the last member named `name`, as `Value` would.
    pub fn get_member(&self, name: &str) -> Option<&'a RawValue> {
        let has_name = |key| parse_raw_value::<String>(key).is_some_and(|key| key == name);
        self.0.iter().rfind(|(key, _)| has_name(key)).map(|&(_, value)| value)
    }

    /// Returns `None` if the member `name` is missing or is not a `T`.
    pub fn parse_member<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        parse_raw_value(self.get_member(name)?)
    }

    /// Returns an object with only the member `name`, if that exists. Returns `None` if it is unparsable.
    pub fn select_member(&self, name: &str) -> Option<JsonObject> {
        let member = self.get_member(name).map(|value| Some((name.to_owned(), parse_raw_value(value)?)));
        member.into_iter().collect()
    }
}

impl<'de> Deserialize<'de> for RawObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MemberVisitor;

        impl<'de> Visitor<'de> for MemberVisitor {
            type Value = RawObject<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(RawObject)
            }
        }

        deserializer.deserialize_map(MemberVisitor)
    }
}

fn parse_raw_value<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// Parses the well-formed JSON `text`. A failure gives its error message, a string, which is an invalid action.
pub(crate) fn recover_action(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap_or_else(|error| format!("invalid JSON: {error}").into())
}

/// Returns the action for the `params` of an MCP `tools/call`, or `None` if they have no `name`.
pub(crate) fn recover_tool_call(params: &RawObject<'_>) -> Option<Value> {
    let tool_name = params.get_member("name")?;
    let arguments = params.get_member("arguments").unwrap_or(RawValue::NULL);
    Some(recover_action(format!(r#"{{"tool_name":{tool_name},"arguments":{arguments}}}"#).as_bytes()))
}

/// Recovers a `/step` body, which has an `action` or is itself the action.
pub(crate) fn recover_step_body(text: &[u8]) -> Option<JsonObject> {
    let members = RawObject::from_slice(text)?;
    let action = recover_action(members.get_member("action").map_or(text, |action| action.get().as_bytes()));
    let mut body = members.select_member("session_id")?;
    body.insert("action".to_owned(), action);
    Some(body)
}

/// Recovers a `/grader` body. Returns `None` if anything but its list of actions is unparsable.
pub(crate) fn recover_grader_body(text: &[u8]) -> Option<JsonObject> {
    let recover_actions = |list| {
        let actions = parse_raw_value::<Vec<&RawValue>>(list)?;
        Some(actions.into_iter().map(|action| recover_action(action.get().as_bytes())))
    };
    let recover_member = |(key, value)| {
        let name: String = parse_raw_value(key)?;
        let value = match (parse_raw_value(value), name.as_str()) {
            (Some(value), _) => value,
            (None, "actions") => recover_actions(value)?.collect(),
            // ArmorFlo's request accepts only objects as actions.
            (None, "action_history") => recover_actions(value)?
                .map(|action| if action.is_object() { action } else { json!({ "error": action }) })
                .collect(),
            (None, _) => return None,
        };
        Some((name, value))
    };
    RawObject::from_slice(text)?.0.into_iter().map(recover_member).collect()
}
