//! The protocol between the host and an app. A frame is a 32-bit little-endian length followed by JSON.
//!
//! App code can forge any frame. Every message reports a result that the app could also produce without
//! forgery, and no message can report a host error.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{AppBundle, AppFailure, AppRequest, AppResponse, HostError, SEED_PATH};

/// Sent once by a fork server after its warm-up, and by an app's process after confinement and before it
/// receives app code.
pub const READY_MARKER: &str = "\u{1}ready\u{1}";
const MAX_FRAME_BYTES: usize = 1 << 20;
const TARGET_ENCODE_SET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'\\');

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AppMessage {
    Loaded(String),
    #[serde(rename = "reply")]
    Response(AppResponse),
    LoadError(String),
    Uncaught(String),
    Hung,
}

fn encode_frame(output: &mut Vec<u8>, value: &impl Serialize) -> Result<(), HostError> {
    let payload = serde_json::to_vec(value).map_err(HostError::Serialization)?;
    output.extend((payload.len() as u32).to_le_bytes());
    output.extend(payload);
    Ok(())
}

pub fn encode_app(output: &mut Vec<u8>, app: &AppBundle) -> Result<(), HostError> {
    let sources = app.sources.iter().map(|(path, source)| (path.as_str(), source));
    encode_frame(output, &sources.chain([(SEED_PATH, &app.seed)]).collect::<BTreeMap<_, _>>())
}

pub fn encode_requests<'a>(
    output: &mut Vec<u8>,
    requests: impl Iterator<Item = &'a AppRequest>,
) -> Result<(), HostError> {
    encode_frame(output, &requests.map(normalize_request).collect::<Vec<_>>())
}

/// Returns whether an HTTP server would forward `request` to its app.
pub fn is_well_formed(request: &AppRequest) -> bool {
    let is_token = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
    };
    is_token(&request.method)
        && request.target.starts_with('/')
        && request.headers.iter().all(|(name, value)| is_token(name) && !value.contains(['\0', '\r', '\n']))
}

pub fn build_bad_request_response() -> AppResponse {
    AppResponse {
        status: 400,
        body: "Bad Request: malformed method, path or header".into(),
        ..AppResponse::default()
    }
}

/// Returns `request` as an app would receive it from an HTTP client and server.
fn normalize_request(request: &AppRequest) -> AppRequest {
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in &request.headers {
        let value = value.trim();
        headers
            .entry(name.to_ascii_lowercase())
            .and_modify(|previous| *previous = format!("{previous}, {value}"))
            .or_insert_with(|| value.into());
    }
    headers.retain(|name, _| name != "content-length" && name != "transfer-encoding");
    headers.entry("host".into()).or_insert_with(|| "localhost".into());
    if !request.body.is_empty() {
        headers.insert("content-length".into(), request.body.len().to_string());
        headers.entry("content-type".into()).or_insert_with(|| "application/json".into());
    }
    AppRequest {
        method: request.method.to_ascii_uppercase(),
        target: utf8_percent_encode(&request.target, TARGET_ENCODE_SET).to_string(),
        headers: headers.into_iter().collect(),
        body: request.body.clone(),
    }
}

/// Removes the first frame from `input` and decodes it. Returns `None` if the frame is incomplete.
pub fn take_message(input: &mut Vec<u8>) -> Result<Option<AppMessage>, AppFailure> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(AppFailure::OutputLimit);
    }
    let Some(payload) = rest.get(..length) else { return Ok(None) };
    let message = serde_json::from_slice(payload).map_err(|_| AppFailure::ProtocolError)?;
    input.drain(..4 + length);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn decoder_consumes_input_only_when_it_returns_a_message(
            length in 0..40u32, bytes: Vec<u8>, has_length_prefix: bool,
        ) {
            let mut input =
                if has_length_prefix { [&length.to_le_bytes(), bytes.as_slice()].concat() } else { bytes };
            let initial_length = input.len();
            let is_decoded = matches!(take_message(&mut input), Ok(Some(_)));
            prop_assert_eq!(is_decoded, input.len() < initial_length);
        }

        #[test]
        fn decoder_reassembles_messages_from_any_chunk_size(texts: Vec<String>, chunk_size in 1..64usize) {
            let mut stream = Vec::new();
            for text in &texts {
                encode_frame(&mut stream, &serde_json::json!({ "loaded": text })).unwrap();
            }
            let (mut input, mut messages) = (Vec::new(), Vec::new());
            for chunk in stream.chunks(chunk_size) {
                input.extend(chunk);
                messages.extend(std::iter::from_fn(|| take_message(&mut input).unwrap()));
            }
            prop_assert_eq!(messages, texts.into_iter().map(AppMessage::Loaded).collect::<Vec<_>>());
        }
    }

    #[test]
    fn decoder_rejects_oversized_length_prefix() {
        assert_eq!(take_message(&mut u32::MAX.to_le_bytes().to_vec()), Err(AppFailure::OutputLimit));
    }
}
