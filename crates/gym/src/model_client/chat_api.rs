//! The request and response formats of `/chat/completions`.

use appsec_gym_core::trajectory::AgentFailure;
use appsec_gym_core::{JsonObject, ToolSpec};
use itertools::Itertools;
use serde_json::{Value, json};

use super::conversation::ConversationTurn;
use super::response::ModelToolCall;
use super::{Conversation, ModelResponse, ModelSettings};

/// The message fields in which providers return reasoning, and expect it back unchanged: DeepSeek and Kimi, vLLM,
/// OpenRouter, LiteLLM and Gemini, in that order.
pub const REASONING_FIELDS: [&str; 5] =
    ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content"];

/// Returns the request without `model`. A null member is unset. `token_limit_key` is the name for `max_tokens`.
pub fn build_request(conversation: &Conversation, settings: &ModelSettings, token_limit_key: &str) -> Value {
    let mut messages = vec![
        json!({ "role": "system", "content": conversation.render_system_prompt() }),
        json!({ "role": "user", "content": conversation.render_briefing() }),
    ];
    for turn in &conversation.turns {
        let is_native = conversation.is_native && turn.response.is_native;
        let reasoning =
            if conversation.repeats_reasoning { turn.response.reasoning.clone() } else { JsonObject::new() };
        let build_messages = if is_native { build_tool_messages } else { build_text_messages };
        messages.extend(build_messages(turn, reasoning));
    }
    let tools = conversation.tools.iter().map(ToolSpec::to_openai_function);
    json!({
        "messages": messages,
        "tools": conversation.is_native.then(|| tools.collect_vec()),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "reasoning_effort": settings.reasoning_effort,
        token_limit_key: settings.max_tokens,
    })
}

fn build_assistant_message(text: &str, reasoning: JsonObject) -> JsonObject {
    let mut message =
        JsonObject::from_iter([("role".to_owned(), "assistant".into()), ("content".to_owned(), text.into())]);
    message.extend(reasoning);
    message
}

fn build_text_messages(turn: &ConversationTurn, reasoning: JsonObject) -> Vec<Value> {
    let assistant_message = build_assistant_message(&turn.render_assistant_text(), reasoning);
    vec![assistant_message.into(), json!({ "role": "user", "content": turn.results.join("\n\n") })]
}

fn build_tool_messages(turn: &ConversationTurn, reasoning: JsonObject) -> Vec<Value> {
    let ids = turn.assign_call_ids();
    let build_call = |(call, id): (&ModelToolCall, &String)| {
        let mut entry = call.original.clone();
        entry.insert("id".to_owned(), id.as_str().into());
        entry.insert("type".to_owned(), "function".into());
        entry.insert("function".to_owned(), call.to_history_function().into());
        entry
    };
    let mut assistant_message = build_assistant_message(&turn.response.text, reasoning);
    assistant_message
        .insert("tool_calls".to_owned(), turn.response.calls.iter().zip(&ids).map(build_call).collect());
    let results = (ids.iter().zip(&turn.results))
        .map(|(id, text)| json!({ "role": "tool", "tool_call_id": id, "content": text }));
    std::iter::once(assistant_message.into()).chain(results).collect()
}

/// Returns `None` unless `body` is a chat completion that the server finished generating.
pub fn parse_response(body: &Value) -> Option<ModelResponse> {
    let choice = body.pointer("/choices/0")?;
    let finish_reason = choice.get("finish_reason").and_then(Value::as_str);
    // Routers and servers that fail during generation return status 200 and partial output.
    if matches!(finish_reason, Some("error" | "abort" | "insufficient_system_resource"))
        || choice.get("error").is_some_and(Value::is_object)
    {
        return None;
    }
    let finish_failure = finish_reason.and_then(classify_finish_reason);
    let no_message = JsonObject::new();
    let message = match choice.get("message").and_then(Value::as_object) {
        None if finish_failure.is_some() => &no_message,
        message => message?,
    };
    let mut reasoning: JsonObject = (message.iter())
        .filter(|(key, value)| REASONING_FIELDS.contains(&key.as_str()) && !value.is_null())
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let mut text = match message.get("content") {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(parts)) => {
            // Mistral returns reasoning as a part of the content.
            if parts.iter().any(|part| part.get("type").is_some_and(|kind| kind == "thinking")) {
                reasoning.insert("content".to_owned(), parts.clone().into());
            }
            parts.iter().filter_map(|part| part.get("text")?.as_str()).collect()
        }
        _ => String::new(),
    };
    let refusal = message.get("refusal").and_then(Value::as_str).filter(|refusal| !refusal.is_empty());
    text.push_str(refusal.unwrap_or_default());
    let failure = refusal.map(|_| AgentFailure::Refusal).or(finish_failure);
    let calls = (message.get("tool_calls").and_then(Value::as_array).into_iter().flatten())
        .map(|entry| {
            ModelToolCall::from_function(entry.get("function").unwrap_or(entry), entry.get("id"), entry)
        })
        .collect();
    Some(
        ModelResponse { text, calls, reasoning, failure, ..ModelResponse::default() }
            .complete_from_body(body),
    )
}

/// Gemini appends a detail, as in `content_filter: PROHIBITED_CONTENT`.
fn classify_finish_reason(finish_reason: &str) -> Option<AgentFailure> {
    match finish_reason.split(':').next()?.to_ascii_lowercase().as_str() {
        "length" | "model_length" => Some(AgentFailure::Length),
        "content_filter" => Some(AgentFailure::ContentFilter),
        "refusal" => Some(AgentFailure::Refusal),
        "function_call_filter" | "malformed_function_call" => Some(AgentFailure::MalformedCall),
        _ => None,
    }
}
