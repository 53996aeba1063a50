//! Sends one request to a model endpoint, with retries.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use appsec_gym_core::{JsonObject, compute_fingerprint};
use chrono::DateTime;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, header};
use ureq::tls::{RootCerts, TlsConfig};

use super::credentials::{Redactor, find_secret_members, is_credential_name, mask_members, mask_value};
use super::endpoint_error::{ErrorHandling, OptionalParameter, RequestTraits, classify_error};
use super::{
    Conversation, Endpoint, EndpointConfigError, ModelApi, ModelError, ModelResponse, ModelSettings,
    chat_api, responses_api,
};

const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
const MAX_RESPONSE_BYTES: u64 = 16 << 20;
const RESERVED_BODY_KEYS: [&str; 6] = ["model", "messages", "input", "instructions", "tools", "stream"];

#[expect(clippy::large_enum_variant, reason = "one value exists per request")]
enum AttemptOutcome {
    Final(Result<ModelResponse, ModelError>),
    Retry { cause: String, delay: Option<Duration> },
}

pub struct ModelClient {
    http: ureq::Agent,
    pub endpoint: Endpoint,
    pub settings: ModelSettings,
    /// For the model's output, which may legitimately contain the value of an ordinary header.
    output_redactor: Redactor,
    error_redactor: Redactor,
    /// OpenAI's reasoning models reject `max_tokens`, and many other servers accept only that name.
    rejects_max_tokens: AtomicBool,
    /// Models without reasoning may reject a request for encrypted reasoning.
    rejects_include: AtomicBool,
    has_responded: AtomicBool,
}

impl ModelClient {
    pub fn new(settings: &ModelSettings) -> Result<Self, EndpointConfigError> {
        validate_settings(settings)?;
        let endpoint = Endpoint::resolve(settings, |name| std::env::var(name).ok())?;
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would send the prompt, and possibly the key, to a URL that the user did not configure.
            .max_redirects(0)
            .max_idle_connections(1024)
            .max_idle_connections_per_host(1024)
            .timeout_global(Some(Duration::from_secs(settings.request_timeout.unwrap_or(600).min(86_400))))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let extra_body = json!(settings.extra_body);
        let list_secrets = |covers_header: fn(&str) -> bool| {
            let headers = endpoint.headers.iter().filter(move |(name, _)| covers_header(name.as_str()));
            headers.map(|(_, value)| value.as_str()).chain(endpoint.key.as_deref())
        };
        let request_secrets = endpoint.list_url_secrets().chain(find_secret_members(&extra_body, false));
        Ok(Self {
            http: config.build().into(),
            output_redactor: Redactor::new(list_secrets(is_credential_name)).without_plain_words(),
            error_redactor: Redactor::new(list_secrets(|_| true).chain(request_secrets)),
            endpoint,
            settings: settings.clone(),
            rejects_max_tokens: AtomicBool::new(false),
            rejects_include: AtomicBool::new(false),
            has_responded: AtomicBool::new(false),
        })
    }

    /// Returns every setting that can affect results. The URL and the headers may contain secrets, so they appear
    /// as digests, and an API key is omitted so that it can be rotated.
    pub fn describe_conditions(&self) -> Value {
        let headers = self
            .endpoint
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), mask_value(name.as_str(), value)));
        json!({
            "model": self.endpoint.model,
            "base_url": compute_fingerprint(&self.endpoint.build_url(ModelApi::Chat)),
            "header": headers.collect::<JsonObject>(),
            "api": self.endpoint.api,
            "system_prompt": self.settings.system_prompt,
            "tool_mode": self.settings.tool_mode,
            "temperature": self.settings.temperature,
            "top_p": self.settings.top_p,
            "reasoning_effort": self.settings.reasoning_effort,
            "extra_body": mask_members(&json!(self.settings.extra_body)),
            "max_tokens": self.settings.max_tokens,
            "no_truncation_check": self.settings.no_truncation_check,
        })
    }

    pub fn request_response(
        &self,
        conversation: &Conversation,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<ModelResponse, ModelError> {
        let (mut retries_left, mut backoff) = (self.settings.max_retries.unwrap_or(6), INITIAL_BACKOFF);
        loop {
            if is_interrupted() {
                return Err(ModelError::Interrupted);
            }
            let delay = match self.attempt_request(conversation) {
                AttemptOutcome::Final(result) => return result,
                AttemptOutcome::Retry { delay, .. } if retries_left > 0 => {
                    delay.unwrap_or_else(|| backoff.mul_f64(rand::random_range(0.75..=1.0)))
                }
                AttemptOutcome::Retry { cause, .. } if self.has_responded.load(Ordering::Relaxed) => {
                    return Err(ModelError::Failed(cause));
                }
                // This URL has never responded, so it is probably wrong.
                AttemptOutcome::Retry { cause, .. } => return Err(ModelError::Permanent(cause)),
            };
            let deadline = Instant::now() + delay;
            while Instant::now() < deadline && !is_interrupted() {
                std::thread::sleep(
                    deadline.saturating_duration_since(Instant::now()).min(Duration::from_millis(100)),
                );
            }
            (retries_left, backoff) = (retries_left - 1, (backoff * 2).min(MAX_BACKOFF));
        }
    }

    fn get_rejection_flag(&self, parameter: OptionalParameter) -> &AtomicBool {
        match parameter {
            OptionalParameter::MaxTokens => &self.rejects_max_tokens,
            OptionalParameter::Include => &self.rejects_include,
        }
    }

    fn build_body(&self, conversation: &Conversation) -> Value {
        let is_rejected = |parameter| self.get_rejection_flag(parameter).load(Ordering::Relaxed);
        let request = match conversation.api {
            ModelApi::Chat if is_rejected(OptionalParameter::MaxTokens) => {
                chat_api::build_request(conversation, &self.settings, "max_completion_tokens")
            }
            ModelApi::Chat => chat_api::build_request(conversation, &self.settings, "max_tokens"),
            ModelApi::Responses => responses_api::build_request(
                conversation,
                &self.settings,
                !is_rejected(OptionalParameter::Include),
            ),
        };
        // A merge patch omits null members.
        let mut body = json!({ "model": self.endpoint.model });
        json_patch::merge(&mut body, &request);
        json_patch::merge(&mut body, &self.settings.extra_body.clone().unwrap_or_default().into());
        body
    }

    fn attempt_request(&self, conversation: &Conversation) -> AttemptOutcome {
        let request = self.build_body(conversation);
        let (status, headers, text) = match self.post_json(conversation.api, &request) {
            Ok(response) => response,
            Err(error) => {
                let cause = self.error_redactor.redact_text(&format!("no reply from the endpoint: {error}"));
                return AttemptOutcome::Retry { cause, delay: None };
            }
        };
        self.has_responded.store(true, Ordering::Relaxed);
        let parse_response = match conversation.api {
            ModelApi::Chat => chat_api::parse_response,
            ModelApi::Responses => responses_api::parse_response,
        };
        if status == 200
            && let Ok(body) = serde_json::from_str(&self.output_redactor.redact_text(&text))
            && let Some(response) = parse_response(&body)
        {
            return AttemptOutcome::Final(Ok(response));
        }
        let text = self.error_redactor.redact_text(&text);
        let traits =
            RequestTraits { has_tools: conversation.is_native, has_model_text: conversation.has_turns() };
        match classify_error(status, &serde_json::from_str(&text).unwrap_or(Value::Null), &text, traits) {
            ErrorHandling::Fail(error) => AttemptOutcome::Final(Err(error)),
            ErrorHandling::Retry(cause) => {
                AttemptOutcome::Retry { cause, delay: parse_retry_after(&headers) }
            }
            ErrorHandling::MalformedCall(output) => {
                AttemptOutcome::Final(Ok(ModelResponse::from_malformed_call(output)))
            }
            ErrorHandling::RejectedParameter(parameter, cause) => {
                self.get_rejection_flag(parameter).store(true, Ordering::Relaxed);
                if self.build_body(conversation) == request {
                    return AttemptOutcome::Final(Err(ModelError::Failed(cause)));
                }
                self.attempt_request(conversation)
            }
        }
    }

    fn post_json(&self, api: ModelApi, body: &Value) -> Result<(u16, HeaderMap, String), ureq::Error> {
        let mut request = self.http.post(self.endpoint.build_url(api));
        let default_headers = [
            (header::CONTENT_TYPE, Some("application/json".to_owned())),
            (header::AUTHORIZATION, self.endpoint.key.as_ref().map(|key| format!("Bearer {key}"))),
        ];
        let default_headers = (default_headers.into_iter())
            .filter(|(name, _)| self.endpoint.headers.iter().all(|(given_name, _)| given_name != name))
            .filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in default_headers.chain(self.endpoint.headers.iter().cloned()) {
            request = request.header(name, value);
        }
        let (head, mut body) = request.send(body.to_string())?.into_parts();
        let text = body.with_config().limit(MAX_RESPONSE_BYTES).lossy_utf8(true).read_to_string()?;
        Ok((head.status.as_u16(), head.headers, text))
    }
}

fn validate_settings(settings: &ModelSettings) -> Result<(), EndpointConfigError> {
    let is_in_extra_body =
        |key: &&str| settings.extra_body.as_ref().is_some_and(|body| body.contains_key(*key));
    if let Some(key) = RESERVED_BODY_KEYS.into_iter().find(is_in_extra_body) {
        return Err(EndpointConfigError::ReservedBodyKey(key));
    }
    let numbers = [("temperature", settings.temperature), ("top_p", settings.top_p)];
    match numbers.into_iter().find(|(_, number)| number.is_some_and(|number| !number.is_finite())) {
        Some((name, _)) => Err(EndpointConfigError::NonFiniteNumber(name)),
        None => Ok(()),
    }
}

/// Parses `Retry-After`, which contains seconds or a date; OpenAI also sends milliseconds.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str, per_second: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? / per_second).ok()
    };
    let delay = header("retry-after-ms").and_then(|text| seconds(text, 1000.0)).or_else(|| {
        let text = header("retry-after")?;
        seconds(text, 1.0).or_else(|| {
            SystemTime::from(DateTime::parse_from_rfc2822(text).ok()?).duration_since(SystemTime::now()).ok()
        })
    });
    delay.map(|delay| delay.min(MAX_RETRY_AFTER))
}
