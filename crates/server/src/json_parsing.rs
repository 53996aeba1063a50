//! Deserializes client JSON, and converts failures to API errors.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api_error::{ErrorCode, Result};

/// Parses `text` as a JSON object. A validation error starts with `expected_shape`.
pub(crate) fn parse_json_object<'a, T: Deserialize<'a>>(text: &'a [u8], expected_shape: &str) -> Result<T> {
    // Serde would accept an array, and assign its items to the struct's fields in order.
    if text.trim_ascii_start().starts_with(b"[") {
        return Err(ErrorCode::ValidationError
            .with_message(format_args!("{expected_shape}: expected an object, not a list")));
    }
    serde_json::from_slice(text).map_err(|error| {
        if error.is_data() {
            ErrorCode::ValidationError.with_message(format_args!("{expected_shape}: {error}"))
        } else {
            ErrorCode::InvalidJson.with_message(format_args!("invalid JSON: {error}"))
        }
    })
}

/// Deserializes `body`. An error names the path of the invalid field.
pub(crate) fn deserialize_fields<T: DeserializeOwned>(body: impl Into<Value>) -> Result<T> {
    serde_path_to_error::deserialize(body.into())
        .map_err(|error| ErrorCode::ValidationError.with_message(error))
}
