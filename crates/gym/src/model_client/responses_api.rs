//! The request and response formats of `/responses`. Requests are stateless: each one repeats the history.

use appsec_gym_core::trajectory::AgentFailure;
use appsec_gym_core::{JsonObject, ToolSpec};
use itertools::Itertools;
use serde_json::{Value, json};

use super::conversation::ConversationTurn;
use super::response::ModelToolCall;
use super::{Conversation, ModelResponse, ModelSettings};

/// Returns the request without `model`. A null member is unset.
pub fn build_request(
    conversation: &Conversation,
    settings: &ModelSettings,
    includes_reasoning: bool,
) -> Value {
    let mut input = vec![json!({ "role": "user", "content": conversation.render_briefing() })];
    for turn in &conversation.turns {
        let is_native = conversation.is_native && turn.response.is_native;
        input.extend(if is_native { build_tool_items(turn) } else { build_text_items(turn) });
    }
    json!({
        "instructions": conversation.render_system_prompt(),
        "input": input,
        "tools": conversation.is_native.then(|| conversation.tools.iter().map(build_tool).collect_vec()),
        "store": false,
        "include": includes_reasoning.then_some(["reasoning.encrypted_content"]),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "reasoning": settings.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })),
        "max_output_tokens": settings.max_tokens,
    })
}

/// Strict mode, this API's default, would make every optional argument required.
fn build_tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": false,
    })
}

fn has_type(item: &Value, expected_type: &str) -> bool {
    item.get("type").is_some_and(|actual_type| actual_type == expected_type)
}

/// Returns the output items without trailing reasoning, which the API rejects unless another item follows it.
fn select_repeatable_items(response: &ModelResponse) -> &[Value] {
    let mut items = response.output_items.as_slice();
    while let [rest @ .., last] = items
        && has_type(last, "reasoning")
    {
        items = rest;
    }
    items
}

fn build_text_items(turn: &ConversationTurn) -> Vec<Value> {
    let mut items = select_repeatable_items(&turn.response).to_vec();
    if items.is_empty() || turn.response.is_native {
        items = vec![json!({ "role": "assistant", "content": turn.render_assistant_text() })];
    }
    items.push(json!({ "role": "user", "content": turn.results.join("\n\n") }));
    items
}

fn build_tool_items(turn: &ConversationTurn) -> Vec<Value> {
    let ids = turn.assign_call_ids();
    let mut calls = turn.response.calls.iter().zip(&ids).map(|(call, id)| {
        let mut item = call.original.clone();
        item.insert("call_id".to_owned(), id.as_str().into());
        item.extend(call.to_history_function());
        Value::Object(item)
    });
    let output = select_repeatable_items(&turn.response)
        .iter()
        .filter_map(|item| if has_type(item, "function_call") { calls.next() } else { Some(item.clone()) });
    let results = (ids.iter().zip(&turn.results))
        .map(|(id, text)| json!({ "type": "function_call_output", "call_id": id, "output": text }));
    output.chain(results).collect()
}

/// Returns `None` unless `body` is a response that the server finished generating.
pub fn parse_response(body: &Value) -> Option<ModelResponse> {
    let output_items = body.get("output")?.as_array()?;
    let mut failure = match body.get("status").and_then(Value::as_str) {
        None | Some("completed") => None,
        Some("incomplete")
            if body.pointer("/incomplete_details/reason") == Some(&json!("content_filter")) =>
        {
            Some(AgentFailure::ContentFilter)
        }
        Some("incomplete") => Some(AgentFailure::Length),
        Some(_) => return None,
    };
    let select_items = |item_type| output_items.iter().filter(move |item| has_type(item, item_type));
    let mut text = String::new();
    for part in select_items("message").filter_map(|message| message.get("content")?.as_array()).flatten() {
        text.extend(["text", "refusal"].iter().filter_map(|key| part.get(key)?.as_str()));
        if has_type(part, "refusal") {
            failure = Some(AgentFailure::Refusal);
        }
    }
    let calls = select_items("function_call")
        .map(|item| ModelToolCall::from_function(item, item.get("call_id"), item));
    let reasoning_items = select_items("reasoning").cloned().collect_vec();
    let reasoning = (!reasoning_items.is_empty()).then(|| ("items".to_owned(), reasoning_items.into()));
    let response = ModelResponse {
        text,
        calls: calls.collect(),
        reasoning: JsonObject::from_iter(reasoning),
        output_items: output_items.clone(),
        failure,
        ..ModelResponse::default()
    };
    Some(response.complete_from_body(body))
}
