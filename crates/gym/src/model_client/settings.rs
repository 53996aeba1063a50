use appsec_gym_core::JsonObject;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelApi {
    /// /chat/completions
    Chat,
    /// /responses
    Responses,
}

/// How tools are offered to a model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolMode {
    /// Native tool calls, with a fallback to JSON in text if the endpoint or the model lacks them
    #[default]
    Auto,
    Native,
    Text,
}

/// It does not implement `Debug`, so that `header` cannot be logged.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None, next_help_heading = "Model (with --agent llm)")]
pub struct ModelSettings {
    /// The endpoint, up to and including /v1 [default: $API_BASE_URL]
    #[arg(long)]
    pub base_url: Option<String>,
    /// The model's name [default: $MODEL_NAME]
    #[arg(long)]
    pub model: Option<String>,
    /// The environment variable that contains this endpoint's key
    #[arg(long, value_name = "VARIABLE")]
    pub api_key_env: Option<String>,
    /// An extra request header; may be repeated. Its value is never stored
    #[arg(long, value_name = "NAME: VALUE")]
    #[serde(deserialize_with = "deserialize_headers")]
    pub header: Vec<String>,
    /// [default: chat, or responses if the endpoint requires it]
    #[arg(long, value_enum)]
    pub api: Option<ModelApi>,
    /// Replaces the default system prompt
    #[arg(long, value_name = "TEXT")]
    pub system_prompt: Option<String>,
    /// How tools are offered to the model
    #[arg(long, value_enum, default_value_t)]
    pub tool_mode: ToolMode,
    /// [default: the endpoint's own]
    #[arg(long)]
    pub temperature: Option<f64>,
    /// [default: the endpoint's own]
    #[arg(long)]
    pub top_p: Option<f64>,
    /// Such as low, medium or high [default: the endpoint's own]
    #[arg(long, value_name = "EFFORT")]
    pub reasoning_effort: Option<String>,
    /// A JSON object to merge into every request
    #[arg(long, value_name = "JSON", value_parser = parse_json_object)]
    pub extra_body: Option<JsonObject>,
    /// The maximum tokens in one response [default: the endpoint's own]
    #[arg(long)]
    pub max_tokens: Option<u32>,
    /// Stop once the run has used this many tokens, prompts included
    #[arg(long)]
    pub token_budget: Option<u64>,
    /// Do not treat a `prompt_tokens` that stops growing as a truncated prompt, for an endpoint that miscounts it
    #[arg(long)]
    pub no_truncation_check: bool,
    /// The timeout of one request, in seconds [default: 600]
    #[arg(long, value_name = "SECONDS")]
    pub request_timeout: Option<u64>,
    /// The maximum retries of a failed request [default: 6]
    #[arg(long)]
    pub max_retries: Option<u32>,
}

fn parse_json_object(text: &str) -> serde_json::Result<JsonObject> {
    serde_json::from_str(text)
}

fn deserialize_headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected `NAME: VALUE`, a list of those, or a mapping of names to values")]
    enum Headers {
        Single(String),
        List(Option<Vec<String>>),
        Mapping(indexmap::IndexMap<String, String>),
    }
    Ok(match Headers::deserialize(deserializer)? {
        Headers::Single(header) => vec![header],
        Headers::List(headers) => headers.unwrap_or_default(),
        Headers::Mapping(headers) => headers.iter().map(|(name, value)| format!("{name}: {value}")).collect(),
    })
}
