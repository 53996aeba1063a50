//! Helpers for the text that the agent sees.

use appsec_gym_core::ToolError;

pub(crate) fn build_invalid_action(message: impl Into<String>) -> ToolError {
    ToolError::InvalidAction(message.into())
}

/// Returns the first `max_chars` characters of `text`, followed by `...` if any were removed.
pub(crate) fn truncate_with_ellipsis(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}..."),
        None => text.to_owned(),
    }
}
