//! Sort keys for language package registries.

use std::str::FromStr;

use pep440_rs::{LocalSegment, PrereleaseKind};

use super::key::{
    SortKey, TokenList, drop_trailing_zeros, is_number, is_separator, is_zero, split_prefix, split_tokens,
    strip_build_metadata,
};

/// Encodes SemVer 2.0 with any count of release numbers, because NuGet has four and advisories often give
/// two.
pub(super) fn encode_semver(text: &str, key: &mut SortKey) {
    const PRERELEASE: u8 = 1;
    const RELEASE: u8 = 2;
    const NUMBER: u8 = 3;
    const WORD: u8 = 4;

    let (release, prerelease) =
        split_prefix(strip_build_metadata(text), |byte| byte.is_ascii_digit() || *byte == b'.');
    let mut numbers: TokenList = release.split('.').filter(|part| !part.is_empty()).collect();
    drop_trailing_zeros(&mut numbers);
    for number in numbers {
        key.push_rank(NUMBER).push_number(number);
    }
    if prerelease.is_empty() {
        key.push_rank(RELEASE);
        return;
    }
    key.push_rank(PRERELEASE);
    for part in prerelease.strip_prefix('-').unwrap_or(prerelease).split('.') {
        if is_number(part) {
            key.push_rank(NUMBER).push_number(part)
        } else {
            key.push_rank(WORD).push_word(part)
        };
    }
}

/// Encodes a PEP 440 version. Legacy versions sort below all others, as they did in pip.
pub(super) fn encode_pypi(text: &str, key: &mut SortKey) {
    let Ok(version) = pep440_rs::Version::from_str(text) else {
        return encode_legacy_pypi(&text.to_ascii_lowercase(), key.push_rank(0));
    };
    key.push_rank(1).push_integer(version.epoch());
    let release = version.release();
    let significant_count = release.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1);
    for &number in release.iter().take(significant_count) {
        key.push_rank(1).push_integer(number);
    }
    key.push_rank(0);
    match version.pre() {
        None if version.post().is_none() && version.dev().is_some() => key.push_rank(0),
        Some(pre) if pre.kind == PrereleaseKind::Alpha => key.push_rank(1).push_integer(pre.number),
        Some(pre) if pre.kind == PrereleaseKind::Beta => key.push_rank(2).push_integer(pre.number),
        Some(pre) => key.push_rank(3).push_integer(pre.number),
        None => key.push_rank(4),
    };
    match version.post() {
        None => key.push_rank(0),
        Some(post) => key.push_rank(1).push_integer(post),
    };
    match version.dev() {
        Some(dev) => key.push_rank(0).push_integer(dev),
        None => key.push_rank(1),
    };
    for segment in version.local() {
        match segment {
            LocalSegment::String(word) => key.push_rank(0).push_word(word),
            LocalSegment::Number(number) => key.push_rank(1).push_integer(*number),
        };
    }
}

fn encode_legacy_pypi(text: &str, key: &mut SortKey) {
    let mut parts = TokenList::new();
    for token in split_tokens(text).filter(|token| *token != ".").chain(["final"]) {
        let part = match token {
            "pre" | "preview" | "rc" => "c",
            "dev" => "@",
            "-" => "final-",
            other => other,
        };
        if !is_number(part) {
            while part < "final" && parts.last() == Some(&"final-") {
                parts.pop();
            }
            drop_trailing_zeros(&mut parts);
        }
        parts.push(part);
    }
    for part in parts {
        if is_number(part) {
            key.push_rank(1).push_number(part)
        } else {
            key.push_rank(0).push_word(part)
        };
    }
}

/// Encodes `text` by Maven's version order specification, in which `.` and `-` are equivalent before a
/// qualifier.
pub(super) fn encode_maven(text: &str, key: &mut SortKey) {
    const END: u8 = 6;

    // A version is a sequence of groups. A hyphen, a qualifier, or digits directly after letters start a
    // group.
    let mut group = TokenList::new();
    let mut is_first_group = true;
    let mut previous = ".";
    let mut rest = text;
    while !rest.is_empty() {
        let (mut token, after) = match rest.as_bytes() {
            [b'.' | b'-', ..] => rest.split_at(1),
            [b'0'..=b'9', ..] => split_prefix(rest, u8::is_ascii_digit),
            _ => split_prefix(rest, |byte| !matches!(byte, b'.' | b'-' | b'0'..=b'9')),
        };
        rest = after;
        let follows_separator = matches!(previous, "." | "-");
        if matches!(token, "." | "-") {
            if follows_separator {
                group.push("0");
            }
            if token == "-" {
                encode_maven_group(&mut group, std::mem::take(&mut is_first_group), key);
            }
        } else {
            if !is_number(token) || !follows_separator {
                encode_maven_group(&mut group, std::mem::take(&mut is_first_group), key);
            }
            if rest.starts_with(|c: char| c.is_ascii_digit()) {
                token = expand_qualifier(token);
            }
            group.push(token);
        }
        previous = token;
    }
    encode_maven_group(&mut group, is_first_group, key);
    key.push_rank(END);
}

/// Returns the full name of a single-letter `qualifier` that precedes a number.
pub(super) fn expand_qualifier(qualifier: &str) -> &str {
    match qualifier {
        "a" => "alpha",
        "b" => "beta",
        "m" => "milestone",
        other => other,
    }
}

fn encode_maven_group(group: &mut TokenList<'_>, is_first: bool, key: &mut SortKey) {
    let is_release = |part: &str| matches!(part, "ga" | "final" | "release");
    while group.last().is_some_and(|part| is_zero(part) || is_release(part)) {
        group.pop();
    }
    for (index, part) in group.drain(..).enumerate() {
        match part {
            "alpha" => key.push_rank(1),
            "beta" => key.push_rank(2),
            "milestone" => key.push_rank(3),
            "rc" | "cr" => key.push_rank(4),
            "snapshot" => key.push_rank(5),
            _ if is_release(part) => key.push_rank(7),
            "sp" => key.push_rank(8),
            _ if !is_number(part) => key.push_rank(9).push_word(part),
            _ if index == 0 && !is_first => key.push_rank(10).push_number(part),
            _ => key.push_rank(11).push_number(part),
        };
    }
}

/// Encodes a `Gem::Version`: any letter marks a pre-release, and missing segments count as zero.
pub(super) fn encode_rubygems(text: &str, key: &mut SortKey) {
    const WORD: u8 = 1;
    const ZERO_BEFORE_WORD: u8 = 2;
    const END: u8 = 3;
    const NUMBER: u8 = 4;

    let mut parts = TokenList::new();
    let mut is_prerelease = false;
    for token in split_tokens(text).map(|token| if token == "-" { "pre" } else { token }) {
        if is_separator(token) {
            continue;
        }
        if !is_number(token) && !std::mem::replace(&mut is_prerelease, true) {
            drop_trailing_zeros(&mut parts);
        }
        parts.push(token);
    }
    drop_trailing_zeros(&mut parts);
    for (index, part) in parts.iter().enumerate() {
        // When compared with a shorter version, a zero is ordered by the next nonzero segment.
        match parts.iter().skip(index).find(|part| !is_zero(part)) {
            _ if !is_number(part) => key.push_rank(WORD).push_word(part),
            Some(next_nonzero) if !is_number(next_nonzero) => key.push_rank(ZERO_BEFORE_WORD),
            _ => key.push_rank(NUMBER).push_number(part),
        };
    }
    key.push_rank(END);
}
