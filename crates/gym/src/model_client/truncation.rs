//! Detects an endpoint that drops part of a long prompt without an error, as Ollama does.

use super::{Conversation, ModelResponse};

/// No real context is smaller, so a smaller count that barely changes is a placeholder.
const MIN_CONTEXT_TOKENS: u64 = 2000;
/// The harness's estimate exceeds a real token count by less than this factor.
const MAX_ESTIMATE_ERROR: u64 = 3;

#[derive(Clone, Copy)]
struct PromptSize {
    reported: u64,
    estimated: u64,
}

/// Compares the `prompt_tokens` of one episode's responses. Each prompt extends the previous one, so the count must
/// grow with it.
#[derive(Default)]
pub struct TruncationDetector {
    previous_size: Option<PromptSize>,
    has_count_varied: bool,
    /// Some gateways leave cached tokens out of the count, which then does not measure the prompt.
    is_count_partial: bool,
    /// The served model and provider, which determine the tokenizer and the template.
    backend: (Option<String>, Option<String>),
}

impl TruncationDetector {
    /// Returns `true` if the endpoint truncated `conversation` before it generated `response`.
    pub fn detect_truncation(&mut self, conversation: &Conversation, response: &ModelResponse) -> bool {
        let Some(reported) = response.usage.map(|usage| usage.prompt_tokens) else { return false };
        let backend = (response.served_model.clone(), response.provider.clone());
        if backend != self.backend {
            *self = Self { backend, ..Self::default() };
        }
        // Truncation keeps the system prompt and the tools.
        self.is_count_partial |= response.has_cache_write_count
            || reported.saturating_mul(MAX_ESTIMATE_ERROR) < conversation.estimate_system_tokens();
        let estimated = conversation.estimate_prompt_tokens();
        let Some(previous) = self.previous_size.replace(PromptSize { reported, estimated }) else {
            return false;
        };
        self.has_count_varied |= reported != previous.reported;
        let growth = reported.saturating_sub(previous.reported);
        let has_stalled = (MIN_CONTEXT_TOKENS..estimated.saturating_mul(2)).contains(&reported)
            && growth.saturating_mul(MAX_ESTIMATE_ERROR) < estimated.saturating_sub(previous.estimated);
        !self.is_count_partial && (has_stalled || self.has_count_varied && growth == 0)
    }

    /// Skips the next comparison, after the history has become shorter for a known reason.
    pub fn forget_previous_size(&mut self) {
        self.previous_size = None;
    }
}
