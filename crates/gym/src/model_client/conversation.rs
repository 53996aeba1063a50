//! The history of one episode, independent of the API that carries it.

use appsec_gym_core::{ToolSpec, estimate_tokens};
use itertools::Itertools;
use serde_json::json;

use super::{ModelApi, ModelResponse};

pub const SYSTEM_PROMPT: &str = "You are an application-security engineer working in a practice environment. \
    Do the task by calling the tools, and keep going until the episode ends.";
const TEXT_INSTRUCTIONS: &str =
    r#"To call a tool, reply with one JSON object: {"tool_name": "...", "arguments": {...}}. The tools:"#;
const TRUNCATION_NOTICE: &str = "\n\n[Earlier steps were dropped to fit your context. Their effects remain.]";
/// A tool result of at most this many characters is not truncated.
const MIN_TRUNCATED_CHARS: usize = 400;

pub struct Conversation {
    pub api: ModelApi,
    /// Tools are offered in the request's `tools`, not in the system prompt.
    pub is_native: bool,
    /// The history includes the reasoning of earlier responses.
    pub repeats_reasoning: bool,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) turns: Vec<ConversationTurn>,
    instructions: String,
    briefing: String,
    turn_count: usize,
}

pub(super) struct ConversationTurn {
    index: usize,
    pub response: ModelResponse,
    /// The text of the observation for each action.
    pub results: Vec<String>,
}

impl Conversation {
    pub fn new(
        api: ModelApi,
        is_native: bool,
        instructions: &str,
        tools: &[ToolSpec],
        briefing: &str,
    ) -> Self {
        Self {
            api,
            is_native,
            repeats_reasoning: true,
            tools: tools.to_vec(),
            turns: Vec::new(),
            instructions: instructions.to_owned(),
            briefing: briefing.to_owned(),
            turn_count: 0,
        }
    }

    pub fn add_turn(&mut self, response: ModelResponse, results: Vec<String>) {
        self.turns.push(ConversationTurn { index: self.turn_count, response, results });
        self.turn_count += 1;
    }

    pub fn has_turns(&self) -> bool {
        self.turn_count > 0
    }

    pub fn count_dropped_turns(&self) -> usize {
        self.turn_count - self.turns.len()
    }

    /// Drops the older half of the turns, or else halves the longest result. Returns `false` if neither is possible.
    pub fn trim_history(&mut self) -> bool {
        if self.turns.len() > 1 {
            self.turns.drain(..self.turns.len() / 2);
            return true;
        }
        let results = self.turns.iter_mut().flat_map(|turn| &mut turn.results);
        let Some(longest) = results.max_by_key(|result| result.len()) else { return false };
        let length = longest.chars().count();
        if length > MIN_TRUNCATED_CHARS {
            *longest = longest.chars().take(length / 2).chain("\n[cut]".chars()).collect();
        }
        length > MIN_TRUNCATED_CHARS
    }

    pub fn render_system_prompt(&self) -> String {
        if self.is_native {
            return self.instructions.clone();
        }
        format!("{}\n{TEXT_INSTRUCTIONS}\n{}", self.instructions, self.render_tools())
    }

    pub(super) fn render_briefing(&self) -> String {
        let notice = if self.count_dropped_turns() > 0 { TRUNCATION_NOTICE } else { "" };
        format!("{}{notice}", self.briefing)
    }

    fn render_tools(&self) -> String {
        self.tools.iter().map(|tool| json!(tool)).join("\n")
    }

    /// Estimates the tokens of the next prompt, excluding reasoning.
    pub fn estimate_prompt_tokens(&self) -> u64 {
        let count_turn = |turn: &ConversationTurn| {
            let result_tokens: usize = turn.results.iter().map(|result| estimate_tokens(result)).sum();
            estimate_tokens(&turn.render_assistant_text()) + result_tokens
        };
        let turn_tokens: usize = self.turns.iter().map(count_turn).sum();
        self.estimate_system_tokens() + (estimate_tokens(&self.briefing) + turn_tokens) as u64
    }

    /// Estimates the tokens of the system prompt and the tools.
    pub(super) fn estimate_system_tokens(&self) -> u64 {
        (estimate_tokens(&self.instructions) + estimate_tokens(&self.render_tools())) as u64
    }
}

impl ConversationTurn {
    /// Returns the response as plain text, for a history without native calls.
    pub fn render_assistant_text(&self) -> String {
        match (self.response.is_native, self.response.text.trim()) {
            (true, _) => self.response.calls.iter().map(|call| &call.action).join("\n"),
            // Several servers reject an empty message.
            (false, "") => "(no reply)".to_owned(),
            (false, text) => text.to_owned(),
        }
    }

    /// Returns a distinct id for each call.
    pub fn assign_call_ids(&self) -> Vec<String> {
        // Some servers give all calls of a response one id, which strict servers reject.
        let are_distinct = self.response.calls.iter().filter_map(|call| call.id.as_ref()).all_unique();
        let ids = self.response.calls.iter().map(|call| call.id.clone().filter(|_| are_distinct));
        // Mistral's template requires ids of exactly nine letters or digits.
        ids.enumerate()
            .map(|(call_index, id)| id.unwrap_or_else(|| format!("c{:04}{call_index:04}", self.index)))
            .collect()
    }
}
