//! Sort keys for the package managers of Linux distributions.

use super::key::{SortKey, is_number, is_separator, split_prefix, split_tokens};

/// Appends the epoch of `[epoch:]rest` to `key`, and returns `rest`.
fn encode_epoch<'a>(text: &'a str, key: &mut SortKey) -> &'a str {
    let (epoch, rest) = text.split_once(':').filter(|(epoch, _)| is_number(epoch)).unwrap_or(("0", text));
    key.push_number(epoch);
    rest
}

/// Encodes dpkg's `[epoch:]upstream[-revision]` into `key`.
pub(super) fn encode_debian(text: &str, key: &mut SortKey) {
    const TILDE: u8 = 1;
    const END: u8 = 2;

    let text = encode_epoch(text, key);
    let (upstream, revision) = text.rsplit_once('-').unwrap_or((text, ""));
    for mut rest in [upstream, revision] {
        loop {
            let (letters, after) = split_prefix(rest, |byte| !byte.is_ascii_digit());
            let (digits, after) = split_prefix(after, u8::is_ascii_digit);
            for byte in letters.bytes() {
                key.push_rank(match byte {
                    b'~' => TILDE,
                    _ if byte.is_ascii_alphabetic() => byte,
                    _ => byte | 0x80,
                });
            }
            key.push_rank(END).push_number(digits);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        key.push_rank(END);
    }
}

/// Encodes RPM's `[epoch:]version[-release]` into `key`.
pub(super) fn encode_rpm(text: &str, key: &mut SortKey) {
    const END: u8 = 2;

    let text = encode_epoch(text, key);
    let (version, release) = text.rsplit_once('-').map_or((text, None), |(left, right)| (left, Some(right)));
    for part in std::iter::once(version).chain(release) {
        for token in split_tokens(part) {
            match token {
                "~" => key.push_rank(1),
                "^" => key.push_rank(3),
                _ if is_separator(token) => continue,
                _ if is_number(token) => key.push_rank(5).push_number(token),
                _ => key.push_rank(4).push_word(token),
            };
        }
        key.push_rank(END);
    }
}

/// Encodes apk's `number{.number}[letter]{_suffix[number]}[~hash][-rN]` into `key`.
pub(super) fn encode_alpine(text: &str, key: &mut SortKey) {
    const BEFORE_RELEASE: u8 = 1;
    const END: u8 = 2;
    const REVISION: u8 = 3;
    const HASH: u8 = 4;
    const AFTER_RELEASE: u8 = 5;
    const LETTER: u8 = 6;
    const FRACTION: u8 = 7;
    const NUMBER: u8 = 8;
    const SUFFIXES: [&str; 9] = ["alpha", "beta", "pre", "rc", "cvs", "svn", "git", "hg", "p"];

    let (text, revision) = text.split_once("-r").map_or((text, None), |(left, right)| (left, Some(right)));
    let (text, hash) = text.split_once('~').map_or((text, None), |(left, right)| (left, Some(right)));
    let mut sections = text.split('_');
    for (index, token) in split_tokens(sections.next().unwrap_or_default()).enumerate() {
        match token {
            _ if is_separator(token) => continue,
            _ if !is_number(token) => key.push_rank(LETTER).push_word(token),
            _ if index > 0 && token.starts_with('0') => key.push_rank(FRACTION).push_word(token),
            _ => key.push_rank(NUMBER).push_number(token),
        };
    }
    for suffix in sections {
        let (name, rest) = split_prefix(suffix, u8::is_ascii_alphabetic);
        let rank = (1..).zip(SUFFIXES).find(|(_, known)| *known == name).map_or(0, |(rank, _)| rank);
        key.push_rank(if rank <= 4 { BEFORE_RELEASE } else { AFTER_RELEASE }).push_rank(rank);
        key.push_number(split_prefix(rest, u8::is_ascii_digit).0);
    }
    if let Some(hash) = hash {
        key.push_rank(HASH).push_word(hash);
    }
    // A missing revision is revision 0, as in an APKBUILD.
    match revision.map(|revision| split_prefix(revision, u8::is_ascii_digit).0.trim_start_matches('0')) {
        None | Some("") => key.push_rank(END),
        Some(revision) => key.push_rank(REVISION).push_number(revision),
    };
}
