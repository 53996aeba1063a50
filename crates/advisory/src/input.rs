//! Size limits, text decoding and problem reports, shared by the feed and inventory parsers.

use std::borrow::Cow;
use std::fmt;

/// Maximum input sizes, in bytes.
pub mod limits {
    /// One advisory.
    pub const RECORD: u64 = 32 << 20;
    /// One unpacked file of many advisories, such as a year of NVD.
    pub const FEED: u64 = 512 << 20;
    pub const INVENTORY: u64 = 256 << 20;
    /// The size of one archive on disk.
    pub const ARCHIVE: u64 = 4 << 30;

    /// Returns the maximum total unpacked size for an archive of `packed_size` bytes. Real feeds have
    /// compression ratios of 3 to 30.
    pub fn compute_unpacked_limit(packed_size: u64) -> u64 {
        packed_size.saturating_mul(200).clamp(256 << 20, 64 << 30)
    }
}

/// An input that exceeds one of the [`limits`].
#[derive(Debug, thiserror::Error)]
#[error("larger than the limit of {} MiB for {subject}", limit_bytes >> 20)]
pub(crate) struct SizeLimitError {
    /// A noun phrase such as `one record`.
    subject: &'static str,
    limit_bytes: u64,
}

impl SizeLimitError {
    pub fn new(subject: &'static str, limit_bytes: u64) -> Self {
        Self { subject, limit_bytes }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line_number} is not UTF-8 text; save the file as UTF-8")]
pub(crate) struct EncodingError {
    line_number: usize,
}

/// One record, row or field that could not be parsed. The rest of its input was loaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct InputProblem {
    /// The file, and the member, record or row within it.
    pub location: String,
    pub cause: String,
}

impl InputProblem {
    pub(crate) fn new(location: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { location: sanitize_line(&location.to_string()), cause: sanitize_line(&cause.to_string()) }
    }
}

impl fmt::Display for InputProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.cause)
    }
}

/// Returns the first 500 characters of `text`, with control and bidirectional formatting characters replaced
/// by spaces, so that the result is safe to print to a terminal.
pub(crate) fn sanitize_line(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().take(500).map(|c| if is_unsafe(c) { ' ' } else { c }).collect()
}

/// Decodes `bytes` as UTF-8, or in the Unicode encoding that a byte-order mark specifies.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, EncodingError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line_number = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
            Err(EncodingError { line_number })
        }
    }
}

/// Returns `text` trimmed, or `None` if it is empty or a placeholder such as `n/a`.
pub(crate) fn filter_placeholder(text: &str) -> Option<&str> {
    const PLACEHOLDERS: [&str; 11] =
        ["", "-", "*", "?", "n/a", "#n/a", "na", "null", "unknown", "unspecified", "noassertion"];
    let text = text.trim();
    (!PLACEHOLDERS.iter().any(|placeholder| text.eq_ignore_ascii_case(placeholder))).then_some(text)
}
