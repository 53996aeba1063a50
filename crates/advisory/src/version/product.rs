//! Sort keys for versions made of numbers and stability qualifiers: vendor products and Composer packages.

use super::key::{
    SortKey, TokenList, drop_trailing_zeros, is_number, is_separator, split_tokens, strip_build_metadata,
};
use super::language::expand_qualifier;

const END: u8 = 10;
const AFTER_RELEASE: u8 = 11;
const NUMBER: u8 = 12;

/// Encodes a vendor's product version. Known pre-release qualifiers sort before the release; other letters
/// (`p1`, `f`, `R14`) mark later patches.
pub(super) fn encode_generic(text: &str, key: &mut SortKey) {
    let mut parts = TokenList::new();
    let mut tokens = split_tokens(strip_build_metadata(text)).peekable();
    while let Some(token) = tokens.next() {
        let is_numbered = tokens.peek().is_some_and(|next| is_number(next));
        parts.push(if is_numbered { expand_qualifier(token) } else { token });
    }
    encode_tokens(parts, key, |word, key| match word {
        "~" => key.push_rank(1),
        "dev" | "snapshot" | "nightly" | "canary" => key.push_rank(2),
        "alpha" => key.push_rank(3),
        "beta" => key.push_rank(4),
        "milestone" => key.push_rank(5),
        "pre" | "preview" | "ea" => key.push_rank(6),
        "rc" | "cr" => key.push_rank(7),
        "patch" => key.push_rank(AFTER_RELEASE).push_word("p"),
        "update" => key.push_rank(AFTER_RELEASE).push_word("u"),
        _ => key.push_rank(AFTER_RELEASE).push_word(word),
    });
}

/// Encodes the order of PHP's `version_compare` after Composer's normalization, so `1.0` equals `1.0.0`.
pub(super) fn encode_packagist(text: &str, key: &mut SortKey) {
    encode_tokens(split_tokens(strip_build_metadata(text)).collect(), key, |word, key| {
        match word.as_bytes() {
            [b'd', b'e', b'v', ..] => key.push_rank(2),
            [b'a', ..] => key.push_rank(3),
            [b'b', ..] => key.push_rank(4),
            [b'r', b'c', ..] => key.push_rank(5),
            [b'p', ..] => key.push_rank(AFTER_RELEASE),
            _ => key.push_rank(1),
        }
    });
}

fn encode_tokens(
    tokens: TokenList<'_>,
    key: &mut SortKey,
    encode_qualifier: impl for<'k> Fn(&str, &'k mut SortKey) -> &'k mut SortKey,
) {
    let mut parts = TokenList::new();
    for token in tokens {
        if (is_separator(token) && token != "~") || matches!(token, "final" | "ga" | "release" | "stable") {
            continue;
        }
        if !is_number(token) {
            drop_trailing_zeros(&mut parts);
        }
        parts.push(token);
    }
    drop_trailing_zeros(&mut parts);
    for part in parts {
        if is_number(part) {
            key.push_rank(NUMBER).push_number(part)
        } else {
            encode_qualifier(part, key)
        };
    }
    key.push_rank(END);
}
