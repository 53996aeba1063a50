/// Returns the first `max_chars` characters of `text`, followed by `...` if any were removed.
pub fn truncate_chars(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars).and_then(|(end, _)| text.get(..end)) {
        Some(prefix) => format!("{prefix}..."),
        None => text.to_owned(),
    }
}

#[derive(PartialEq)]
enum ByteClass {
    Letter,
    Digit,
    Space,
    Punctuation,
}

fn classify_byte(byte: &u8) -> ByteClass {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' => ByteClass::Letter,
        b'0'..=b'9' => ByteClass::Digit,
        b' ' => ByteClass::Space,
        _ => ByteClass::Punctuation,
    }
}

/// Estimates the number of tokens that a current BPE tokenizer produces for `text`.
///
/// A run of letters counts one token per eight bytes, and a run of digits or punctuation one per three. A single
/// space or separator is merged into the following word.
pub fn estimate_tokens(text: &str) -> usize {
    let mut runs =
        text.as_bytes().chunk_by(|left, right| classify_byte(left) == classify_byte(right)).peekable();
    let mut token_count = 0;
    while let Some(run) = runs.next() {
        let next_class = runs.peek().and_then(|run| run.first()).map(classify_byte);
        let is_separator = matches!(run, b"_" | b"." | b"/" | b"-");
        token_count += match run.first().map(classify_byte) {
            Some(ByteClass::Letter) => run.len().div_ceil(8),
            Some(ByteClass::Space) => usize::from(run.len() > 1 || next_class == Some(ByteClass::Digit)),
            _ if is_separator && next_class == Some(ByteClass::Letter) => 0,
            _ => run.len().div_ceil(3),
        };
    }
    token_count
}
