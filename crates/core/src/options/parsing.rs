//! Validates the JSON value of one option.

use serde_json::Value;

use crate::RequestError;

pub const MAX_STRING_BYTES: usize = 255;

pub fn parse_string<'a>(name: &str, value: &'a Value) -> Result<&'a str, RequestError> {
    value.as_str().filter(|text| text.len() <= MAX_STRING_BYTES).ok_or_else(|| {
        RequestError::invalid_value(name, format!("a string of at most {MAX_STRING_BYTES} bytes"), value)
    })
}

/// Also accepts a string of digits: query strings have no numbers, and JavaScript has no 64-bit integers.
pub fn parse_integer<T>(name: &str, value: &Value, min: T, max: T) -> Result<T, RequestError>
where
    T: TryFrom<u64> + PartialOrd + std::fmt::Display,
{
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .and_then(|number| T::try_from(number).ok())
        .filter(|number| *number >= min && *number <= max)
        .ok_or_else(|| RequestError::invalid_value(name, format!("an integer from {min} to {max}"), value))
}
