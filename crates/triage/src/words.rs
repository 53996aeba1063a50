//! Tokenizes free text.

/// Returns the words and ids in `text`, without surrounding punctuation.
pub(crate) fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-:_".contains(c))
        .map(|word| word.trim_matches([':', '-']))
        .filter(|word| !word.is_empty())
}
