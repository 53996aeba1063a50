//! Keeps credentials out of stored runs.

use appsec_gym_core::compute_fingerprint;
use serde_json::Value;

/// Shorter values are placeholders such as `EMPTY`, and redacting them would alter the model's output.
const MIN_SECRET_BYTES: usize = 8;
const REDACTED: &str = "[key]";

/// Returns `true` if a header or JSON member called `name` may contain a credential.
pub fn is_credential_name(name: &str) -> bool {
    const WORDS: [&str; 8] =
        ["auth", "cookie", "credential", "key", "password", "secret", "signature", "token"];
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word))
}

/// Returns the stored form of a secret `value`. An API key is omitted, so that it can be rotated. Any other value may
/// select the model, so its digest is kept.
pub fn mask_value(name: &str, value: &str) -> Value {
    const API_KEY_NAMES: [&str; 5] = ["authorization", "api-key", "api_key", "x-api-key", "x-goog-api-key"];
    let is_api_key = API_KEY_NAMES.iter().any(|key_name| key_name.eq_ignore_ascii_case(name));
    if is_api_key { REDACTED.into() } else { compute_fingerprint(value).into() }
}

/// Returns a copy of `value` in which the members with credential names are masked, unless they are numbers or flags.
pub fn mask_members(value: &Value) -> Value {
    let mask_member = |(name, member): (&String, &Value)| {
        let is_secret =
            is_credential_name(name) && (member.is_string() || member.is_object() || member.is_array());
        (name.clone(), if is_secret { mask_value(name, &member.to_string()) } else { mask_members(member) })
    };
    match value {
        Value::Object(members) => members.iter().map(mask_member).collect(),
        Value::Array(items) => items.iter().map(mask_members).collect(),
        scalar => scalar.clone(),
    }
}

/// Returns the strings in `value` that are inside a member with a credential name, or all if `is_secret` is set.
pub fn find_secret_members(value: &Value, is_secret: bool) -> Vec<&str> {
    match value {
        Value::String(text) if is_secret => vec![text],
        Value::Object(members) => (members.iter())
            .flat_map(|(name, member)| find_secret_members(member, is_secret || is_credential_name(name)))
            .collect(),
        Value::Array(items) => items.iter().flat_map(|item| find_secret_members(item, is_secret)).collect(),
        _ => Vec::new(),
    }
}

/// Removes known secrets from text, since some endpoints quote the request in their responses.
pub struct Redactor(Vec<String>);

impl Redactor {
    /// For a value such as `Bearer abc`, the last word is also a secret.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets =
            values.into_iter().flat_map(|value| [Some(value), value.split_whitespace().next_back()]);
        Self(secrets.flatten().filter(|secret| secret.len() >= MIN_SECRET_BYTES).map(str::to_owned).collect())
    }

    /// Drops secrets that are plain words, such as the placeholder key `security`, which a model may also write.
    pub fn without_plain_words(mut self) -> Self {
        const MAX_WORD_BYTES: usize = 16;
        self.0.retain(|secret| secret.len() > MAX_WORD_BYTES || !secret.chars().all(char::is_alphabetic));
        self
    }

    pub fn redact_text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }
}
