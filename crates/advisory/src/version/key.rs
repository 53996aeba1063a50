//! Sort keys: byte strings whose lexicographic order equals the order of the versions that they encode.

use smallvec::SmallVec;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct SortKey(SmallVec<u8, 24>);

impl SortKey {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Appends `rank`, which orders the next token against other token kinds at the same position.
    pub fn push_rank(&mut self, rank: u8) -> &mut Self {
        self.0.push(rank);
        self
    }

    /// Appends a decimal number of any size: its length, then `digits` without leading zeros.
    pub fn push_number(&mut self, digits: &str) -> &mut Self {
        let digits = digits.trim_start_matches('0');
        self.0.push(u8::try_from(digits.len()).unwrap_or(u8::MAX));
        self.0.extend(digits.as_bytes());
        self
    }

    pub fn push_integer(&mut self, value: u64) -> &mut Self {
        let leading_zero_bytes = value.leading_zeros() as u8 / 8;
        self.0.push(8 - leading_zero_bytes);
        self.0.extend(value.to_be_bytes().into_iter().skip(leading_zero_bytes.into()));
        self
    }

    /// Appends `word` and a terminator, so that it sorts before any longer word with the same prefix.
    pub fn push_word(&mut self, word: &str) -> &mut Self {
        self.0.extend(word.as_bytes());
        self.push_rank(0)
    }
}

pub(super) fn is_number(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_zero(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte == b'0')
}

/// Splits `text` after the longest prefix whose bytes all satisfy `predicate`.
pub(super) fn split_prefix(text: &str, predicate: impl Fn(&u8) -> bool) -> (&str, &str) {
    text.split_at_checked(text.bytes().take_while(predicate).count()).unwrap_or((text, ""))
}

/// Splits `text` into runs of digits, runs of letters, and single other characters.
pub(super) fn split_tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (token, rest) = match text.bytes().next()? {
            b'0'..=b'9' => split_prefix(text, u8::is_ascii_digit),
            b'a'..=b'z' | b'A'..=b'Z' => split_prefix(text, u8::is_ascii_alphabetic),
            _ => text.split_at_checked(1)?,
        };
        text = rest;
        Some(token)
    })
}

pub(super) fn is_separator(token: &str) -> bool {
    !token.starts_with(|c: char| c.is_ascii_alphanumeric())
}

pub(super) type TokenList<'a> = SmallVec<&'a str, 12>;

pub(super) fn drop_trailing_zeros(parts: &mut TokenList<'_>) {
    while parts.last().is_some_and(|part| is_zero(part)) {
        parts.pop();
    }
}

/// Returns `text` up to the first `+`, because build metadata does not affect the order.
pub(super) fn strip_build_metadata(text: &str) -> &str {
    text.split_once('+').map_or(text, |(version, _)| version)
}
