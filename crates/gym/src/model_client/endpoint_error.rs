//! Classifies an endpoint's error by its status and structured fields.
//!
//! Some providers identify an error only in its message, which may also quote the model. A message is therefore
//! matched only up to its first quotation, unless the model cannot have written anything yet.

use serde_json::Value;

use super::chat_api::REASONING_FIELDS;

const MAX_QUOTED_CHARS: usize = 400;
const OVERFLOW_CODES: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size_error", "context_window_exceeded"];
/// From OpenAI, vLLM, SGLang, llama.cpp, TGI, Anthropic, Gemini, Kimi and LiteLLM.
const OVERFLOW_PHRASES: [&str; 13] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "contextwindowexceeded",
    "maximum model length",
    "maximum number of tokens allowed",
    "model token limit",
    "prompt is too long",
    "input is too long",
    "too many tokens",
    "`inputs` tokens",
    "reduce the length of the messages",
];
/// llama.cpp returns this transient error when the cache that its slots share is full.
const TRANSIENT_PHRASES: [&str; 1] = ["context size has been exceeded"];
/// Groq's codes for output that it cannot parse.
const MALFORMED_CALL_CODES: [&str; 2] = ["tool_use_failed", "output_parse_failed"];
/// Ollama and llama.cpp have no code for it.
const MALFORMED_CALL_PHRASES: [&str; 7] = [
    "error parsing tool call",
    "expected element type",
    "failed to parse input at pos",
    "failed to parse tool call",
    "failed to parse xml",
    "the model produced output that does not match",
    "xml syntax error",
];
const BLOCKED_CODES: [&str; 3] = ["content_filter", "content_policy_violation", "bio_policy"];
const UNSUPPORTED_PHRASES: [&str; 7] =
    ["support", "requires", "not allowed", "not permitted", "unrecognized", "unknown", "unexpected field"];

/// The reason that a request has no response. Each string describes the endpoint's error.
pub enum ModelError {
    ContextOverflow(String),
    ToolsUnsupported(String),
    ResponsesApiRequired(String),
    /// The endpoint does not accept reasoning in the history.
    ReasoningUnsupported(String),
    /// The provider rejected this input under its usage policy.
    Blocked(String),
    /// Like `Blocked`, but further requests risk suspending the user's organization.
    CyberPolicy(String),
    /// Every later request would fail too: an invalid key, model or URL, or an exhausted quota.
    Permanent(String),
    Failed(String),
    Interrupted,
}

/// How the client handles an error response.
pub(super) enum ErrorHandling {
    Fail(ModelError),
    Retry(String),
    /// The endpoint could not parse the model's output, which this contains.
    MalformedCall(String),
    /// The endpoint rejects this request parameter, which the client can replace or omit.
    RejectedParameter(OptionalParameter, String),
}

#[derive(Clone, Copy)]
pub(super) enum OptionalParameter {
    MaxTokens,
    Include,
}

/// The properties of the failed request that classification depends on.
#[derive(Clone, Copy)]
pub(super) struct RequestTraits {
    pub has_tools: bool,
    pub has_model_text: bool,
}

struct ErrorFields<'a> {
    error: &'a Value,
    message: &'a str,
    /// See [`extract_unquoted_prefix`].
    prefix: String,
}

impl<'a> ErrorFields<'a> {
    fn parse(body: &'a Value, text: &'a str) -> Self {
        let nested_error = ["/error", "/0/error", "/choices/0/error", "/detail"]
            .iter()
            .find_map(|pointer| body.pointer(pointer).filter(|error| !error.is_null()));
        let error = nested_error.unwrap_or(body);
        // A body that is not JSON is the message itself.
        let fallback = if body.is_null() { text } else { "" };
        let message = error.get("message").unwrap_or(error).as_str().unwrap_or(fallback);
        Self { error, message, prefix: extract_unquoted_prefix(message) }
    }

    fn get_text(&self, pointer: &str) -> Option<&'a str> {
        self.error.pointer(pointer)?.as_str()
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        let mut actual_codes =
            ["/code", "/type", "/metadata/error_type"].into_iter().filter_map(|key| self.get_text(key));
        actual_codes.any(|code| codes.contains(&code))
    }

    fn has_phrase(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.prefix.contains(phrase))
    }

    fn is_overflow(&self) -> bool {
        self.has_code(&OVERFLOW_CODES)
            || self.has_phrase(&OVERFLOW_PHRASES) && !self.has_phrase(&TRANSIENT_PHRASES)
            // vLLM's message for a prompt that leaves no room for the response.
            || self.message.starts_with("'max_tokens' or 'max_completion_tokens' is too large")
    }

    fn is_blocked(&self) -> bool {
        // Routers also use OpenAI's `invalid_prompt` for a malformed request.
        self.has_code(&BLOCKED_CODES)
            || self.has_code(&["invalid_prompt"]) && self.message.contains("usage polic")
    }

    /// Groq and Cerebras quote the name of the rejected message field.
    fn rejects_reasoning(&self) -> bool {
        REASONING_FIELDS.iter().any(|field| self.message.contains(&format!("{field}' is unsupported")))
    }

    fn is_moderation_error(&self) -> bool {
        ["/metadata/flagged_input", "/metadata/reasons"]
            .iter()
            .any(|pointer| self.error.pointer(pointer).is_some())
    }
}

/// Returns the lowercase start of `message`: its error labels and first clause, without anything that it may quote.
fn extract_unquoted_prefix(message: &str) -> String {
    let message = message.trim().to_lowercase();
    let quote_start =
        ["{", "[", "\n", " '", " \"", "='", "=\""].iter().filter_map(|mark| message.find(mark)).min();
    let mut prefix = String::new();
    for clause in message.split_at(quote_start.unwrap_or(message.len())).0.split_inclusive(": ") {
        prefix.push_str(clause);
        let label = clause.trim_end_matches(": ");
        if !["error", "exception", "request"].iter().any(|suffix| label.ends_with(suffix)) {
            break;
        }
    }
    prefix
}

/// Classifies the response `text` with `http_status`. `body` is `text` as JSON, or null.
pub(super) fn classify_error(
    http_status: u16,
    body: &Value,
    text: &str,
    request: RequestTraits,
) -> ErrorHandling {
    let router_fields = ErrorFields::parse(body, text);
    // OpenRouter forwards the upstream provider's error body as a string.
    let upstream_text = router_fields.get_text("/metadata/raw");
    let upstream_body = upstream_text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(Value::Null);
    let upstream_fields = upstream_text.map(|text| ErrorFields::parse(&upstream_body, text));
    let fields = upstream_fields.as_ref().unwrap_or(&router_fields);
    let quoted_text: String = text.trim().chars().take(MAX_QUOTED_CHARS).collect();
    let cause = format!("the endpoint answered {http_status}: {quoted_text}");
    // Routers that have already sent status 200 put the real status in the body.
    let body_status =
        router_fields.error.get("code").and_then(Value::as_u64).and_then(|code| u16::try_from(code).ok());
    let status =
        body_status.filter(|code| http_status == 200 && (400..600).contains(code)).unwrap_or(http_status);

    let failed_generation = fields.get_text("/failed_generation");
    if failed_generation.is_some()
        || fields.has_code(&MALFORMED_CALL_CODES)
        || matches!(status, 400 | 500) && fields.has_phrase(&MALFORMED_CALL_PHRASES)
    {
        return ErrorHandling::MalformedCall(failed_generation.unwrap_or(fields.message).to_owned());
    }
    // A rejected first request produced no output and contained none, so all of its error is the server's own text.
    let is_server_text = !request.has_model_text && matches!(status, 400 | 404 | 422 | 501);
    let server_text = if is_server_text { text.to_lowercase() } else { fields.prefix.clone() };
    let parameter = fields.get_text("/param");
    let rejects_tools = request.has_tools
        && !request.has_model_text
        && server_text.contains("tool")
        && UNSUPPORTED_PHRASES.iter().any(|phrase| server_text.contains(phrase));
    ErrorHandling::Fail(match status {
        _ if fields.has_code(&["cyber_policy"]) => ModelError::CyberPolicy(cause),
        _ if fields.is_blocked() || router_fields.is_blocked() => ModelError::Blocked(cause),
        403 if router_fields.is_moderation_error() => ModelError::Blocked(cause),
        429 if fields.has_code(&["insufficient_quota"]) || fields.has_phrase(&["insufficient_quota"]) => {
            ModelError::Permanent(cause)
        }
        // Groq uses this status for a request that exceeds the account's tokens per minute.
        413 if fields.has_code(&["rate_limit_exceeded"]) => ModelError::Failed(cause),
        413 => ModelError::ContextOverflow(cause),
        200 | 400 | 422 | 500 if fields.is_overflow() || router_fields.is_overflow() => {
            ModelError::ContextOverflow(cause)
        }
        400 | 404 if is_server_text && server_text.contains("v1/responses") => {
            ModelError::ResponsesApiRequired(cause)
        }
        400 if server_text.contains("max_completion_tokens") => {
            return ErrorHandling::RejectedParameter(OptionalParameter::MaxTokens, cause);
        }
        400 if fields.rejects_reasoning() => ModelError::ReasoningUnsupported(cause),
        400 if parameter == Some("include") => {
            return ErrorHandling::RejectedParameter(OptionalParameter::Include, cause);
        }
        400 | 404 | 422 | 500 | 501 if rejects_tools => ModelError::ToolsUnsupported(cause),
        200 | 408 | 409 | 429 | 500.. => return ErrorHandling::Retry(cause),
        300..400 | 401..=405 => ModelError::Permanent(cause),
        _ => ModelError::Failed(cause),
    })
}
