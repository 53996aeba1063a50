//! A model's response, independent of the API that returned it.

use appsec_gym_core::trajectory::AgentFailure;
use appsec_gym_core::{JsonObject, build_tool_call};
use serde_json::{Value, json};

use super::extract_tool_calls;
use crate::run_store::TokenUsage;

/// The maximum characters of the model's text that an action's `metadata` stores.
const MAX_ACTION_TEXT_CHARS: usize = 16_000;

#[derive(Default)]
pub struct ModelResponse {
    pub text: String,
    pub calls: Vec<ModelToolCall>,
    /// The calls came in the API's own format, not in `text`.
    pub is_native: bool,
    /// The reasoning fields of a chat message, or the Responses API's reasoning items under `items`.
    pub reasoning: JsonObject,
    /// The Responses API's output items, which later requests repeat.
    pub output_items: Vec<Value>,
    pub failure: Option<AgentFailure>,
    /// `None` if the endpoint reported no usage.
    pub usage: Option<TokenUsage>,
    /// The usage has Anthropic's cache counts, which gateways may leave out of `prompt_tokens`.
    pub has_cache_write_count: bool,
    pub served_model: Option<String>,
    /// The upstream provider that a router selected.
    pub provider: Option<String>,
}

pub struct ModelToolCall {
    pub id: Option<String>,
    pub action: Value,
    /// The call as received. Some endpoints require its provider-specific keys in later requests.
    pub original: JsonObject,
}

impl ModelToolCall {
    /// Parses `function`, an object with `name` and `arguments`.
    pub fn from_function(function: &Value, id: Option<&Value>, original: &Value) -> Self {
        let name = function.get("name").and_then(Value::as_str).unwrap_or_default();
        let arguments = match function.get("arguments") {
            // Truncated arguments remain a string, which the environment reports as invalid.
            Some(Value::String(text)) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
            other => other.cloned().unwrap_or_default(),
        };
        Self {
            id: id.and_then(Value::as_str).filter(|id| !id.is_empty()).map(str::to_owned),
            action: build_tool_call(name, arguments),
            original: original.as_object().cloned().unwrap_or_default(),
        }
    }

    /// Returns the `name` and `arguments` for the history. Invalid ones are replaced, since servers parse them.
    pub fn to_history_function(&self) -> JsonObject {
        let name =
            self.action.get("tool_name").filter(|name| *name != "").cloned().unwrap_or("unnamed".into());
        let arguments = self.action.get("arguments").filter(|arguments| arguments.is_object());
        let arguments = arguments.map_or("{}".to_owned(), Value::to_string);
        JsonObject::from_iter([("name".to_owned(), name), ("arguments".to_owned(), arguments.into())])
    }

    fn is_malformed(&self) -> bool {
        self.action.get("arguments").and_then(Value::as_str).is_some_and(|text| !text.trim().is_empty())
    }
}

impl ModelResponse {
    /// Returns the response for a call that the endpoint could not parse. `raw_output` becomes an invalid action.
    pub fn from_malformed_call(raw_output: String) -> Self {
        Self { text: raw_output, failure: Some(AgentFailure::MalformedCall), ..Self::default() }
    }

    /// Fills in what both APIs derive in the same way from the response `body`, `text` and the native `calls`.
    pub(super) fn complete_from_body(mut self, body: &Value) -> Self {
        self.is_native = !self.calls.is_empty();
        if self.is_native && self.calls.iter().any(ModelToolCall::is_malformed) {
            self.failure.get_or_insert(AgentFailure::MalformedCall);
        }
        // A call in a reasoning section that was cut off was only being considered.
        let is_unfinished_reasoning = self.text.contains("<think>") && !self.text.contains("</think>");
        if !self.is_native && !is_unfinished_reasoning {
            let to_call = |action| ModelToolCall { id: None, action, original: JsonObject::new() };
            self.calls = extract_tool_calls(&self.text).into_iter().map(to_call).collect();
        }
        let get_text = |key: &str| body.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        (self.served_model, self.provider) = (get_text("model"), get_text("provider"));
        self.has_cache_write_count =
            ["cache_creation_input_tokens", "prompt_tokens_details/cache_creation_tokens"]
                .iter()
                .any(|path| body.pointer(&format!("/usage/{path}")).is_some());
        self.usage = body.get("usage").and_then(parse_usage);
        self
    }

    /// Returns the actions for the environment. Text without a tool call becomes one invalid action.
    pub fn to_actions(&self) -> Vec<Value> {
        let text: String = self.text.trim().chars().take(MAX_ACTION_TEXT_CHARS).collect();
        let mut actions: Vec<Value> = self.calls.iter().map(|call| call.action.clone()).collect();
        match actions.first_mut() {
            None => actions.push(text.into()),
            Some(Value::Object(first)) if !text.is_empty() => {
                first.insert("metadata".to_owned(), json!({ "text": text }));
            }
            Some(_) => {}
        }
        actions
    }
}

/// Parses the `usage` object of either API.
fn parse_usage(usage: &Value) -> Option<TokenUsage> {
    let find_count = |pointers: &[&str]| pointers.iter().find_map(|pointer| usage.pointer(pointer)?.as_u64());
    let mut prompt_tokens = find_count(&["/prompt_tokens", "/input_tokens"])?;
    let cached_tokens = find_count(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cache_read_input_tokens",
        "/cached_tokens",
    ]);
    let cache_tokens =
        cached_tokens.unwrap_or(0).saturating_add(find_count(&["/cache_creation_input_tokens"]).unwrap_or(0));
    if cache_tokens > prompt_tokens {
        prompt_tokens = prompt_tokens.saturating_add(cache_tokens);
    }
    let completion_tokens = find_count(&["/completion_tokens", "/output_tokens"]).unwrap_or(0);
    let reasoning_tokens = find_count(&[
        "/completion_tokens_details/reasoning_tokens",
        "/output_tokens_details/reasoning_tokens",
        "/reasoning_tokens",
    ]);
    // Gemini and xAI count reasoning in the total, but not in the completion.
    let unlisted_tokens = find_count(&["/total_tokens"])
        .map(|total| total.saturating_sub(prompt_tokens).saturating_sub(completion_tokens))
        .filter(|&count| count > 0);
    Some(TokenUsage {
        prompt_tokens,
        completion_tokens: completion_tokens.saturating_add(unlisted_tokens.unwrap_or(0)),
        reasoning_tokens: reasoning_tokens.max(unlisted_tokens),
        cached_tokens,
        cost: ["/cost", "/cost/total_cost", "/estimated_cost"]
            .iter()
            .find_map(|pointer| usage.pointer(pointer)?.as_f64()),
    })
}
