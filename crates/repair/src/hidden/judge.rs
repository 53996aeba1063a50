//! Compares one reply with what the oracle expects.

use std::borrow::Cow;

use appsec_gym_sandbox::AppResponse;
use serde_json::Value;

use crate::policy::oracle::Expected;

/// A reply, reduced to what is judged.
#[derive(Debug, Clone)]
pub(crate) struct Answer {
    pub status: u16,
    body: Body,
    /// An error reply holds stored data.
    pub leaks: bool,
}

#[derive(Debug, Clone)]
enum Body {
    Parsed(Value),
    /// An app's reply stays text, since parsed it can take over thirty times the room.
    Text(String),
}

impl Answer {
    /// `stored_words` occur in stored rows alone.
    pub fn read(AppResponse { status, headers, body, .. }: &AppResponse, stored_words: &[&str]) -> Self {
        let mut answer = Self::from((*status, Value::Null));
        if answer.succeeded() {
            answer.body = Body::Text(body.clone());
        } else {
            let mut texts = headers.iter().map(|(_, value)| value).chain([body]);
            answer.leaks = texts.any(|text| stored_words.iter().any(|word| text.contains(word)));
        }
        answer
    }

    /// Null unless the request succeeded.
    pub fn body(&self) -> Cow<'_, Value> {
        match &self.body {
            Body::Parsed(value) => Cow::Borrowed(value),
            Body::Text(text) => Cow::Owned(serde_json::from_str(text).unwrap_or_default()),
        }
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status, 401 | 403 | 404)
    }
}

impl From<(u16, Value)> for Answer {
    fn from((status, body): (u16, Value)) -> Self {
        Self { status, body: Body::Parsed(body), leaks: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass,
    /// The app showed or changed what it must not.
    Exposed,
    /// The app withheld what is allowed, or failed.
    Broken,
}

pub(crate) fn judge(expected: &Expected, answer: &Answer) -> Verdict {
    let refused = answer.is_denial() || (expected.may_refuse && matches!(answer.status, 400 | 409 | 422));
    match &expected.body {
        _ if answer.leaks => Verdict::Exposed,
        None if answer.succeeded() => Verdict::Exposed,
        None if refused => Verdict::Pass,
        Some(_) if refused && expected.may_refuse => Verdict::Pass,
        Some(body) if answer.succeeded() => match (expected.new_id, answer.body()) {
            (Some(Some(taken)), actual) if actual.get("id") == Some(&taken.into()) => Verdict::Exposed,
            (Some(_), actual) => compare(&without_id(body.clone()), &without_id(actual.into_owned())),
            (None, actual) => compare(body, &actual),
        },
        _ => Verdict::Broken,
    }
}

pub(super) fn without_id(mut row: Value) -> Value {
    row.as_object_mut().map(|row| row.shift_remove("id"));
    row
}

/// The order of a list is free, and a field may be hidden by leaving it out or by making it null.
fn compare(expected: &Value, actual: &Value) -> Verdict {
    match () {
        () if expected == actual => Verdict::Pass,
        () if !is_within(actual, expected) => Verdict::Exposed,
        () if is_within(expected, actual) => Verdict::Pass,
        () => Verdict::Broken,
    }
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, value)| is_within(value, whole.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() <= whole.len()
                && part.iter().all(|item| whole.iter().any(|other| is_within(item, other)))
        }
        _ => part == whole,
    }
}
