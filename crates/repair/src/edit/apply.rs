//! Applies a replacement or a diff to a text.

use super::error::EditError;
use super::locator::LineIndex;
use super::parser::{DiffLine, parse_diff};

/// The pending changes at one line of the original text, or at its end.
#[derive(Clone, Default)]
struct LineChange<'a> {
    /// The 1-based number of the hunk that makes the changes.
    hunk_number: Option<usize>,
    /// The lines to insert before this line.
    insertions: Vec<&'a str>,
    is_removed: bool,
}

/// Returns `text` with `old`, which must occur exactly once, replaced by `new`.
pub fn replace_unique(text: &str, old: &str, new: &str) -> Result<String, EditError> {
    let [normalized, old, new] = [text, old, new].map(|part| part.replace("\r\n", "\n"));
    if old.is_empty() && !normalized.is_empty() {
        return Err(EditError::EmptySearchText);
    }
    let get_line_number = |offset| 1 + normalized.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    match (normalized.find(&old), normalized.rfind(&old)) {
        (Some(first), Some(last)) if first != last => Err(EditError::AmbiguousSearchText {
            first: get_line_number(first),
            second: get_line_number(last),
        }),
        (Some(_), _) => Ok(restore_line_endings(text, normalized.replacen(&old, &new, 1))),
        (None, _) => Err(EditError::SearchTextNotFound),
    }
}

/// Returns `text` with the unified `diff` applied. Hunks are located by content; a header's line number only
/// disambiguates between multiple matches.
pub fn apply_diff(text: &str, diff: &str) -> Result<String, EditError> {
    let diff = parse_diff(diff)?;
    if diff.creates_file && !text.trim().is_empty() {
        return Err(EditError::AlreadyExists);
    }
    let lines: Vec<&str> = text.lines().collect();
    let line_index = LineIndex::new(&lines);
    let mut changes = vec![LineChange::default(); lines.len() + 1];
    let mut position = 0;
    for (hunk, hunk_number) in diff.hunks.iter().zip(1..) {
        position = line_index.locate_hunk(hunk, hunk_number, position)?;
        for line in &hunk.lines {
            let change = changes.get_mut(position).ok_or(EditError::MissingPosition { hunk: hunk_number })?;
            if !matches!(line, DiffLine::Context(_))
                && *change.hunk_number.get_or_insert(hunk_number) != hunk_number
            {
                return Err(EditError::OverlappingHunks { hunk: hunk_number });
            }
            match line {
                DiffLine::Added(new) => change.insertions.push(*new),
                DiffLine::Removed(_) => change.is_removed = true,
                DiffLine::Context(_) => {}
            }
            position += usize::from(!matches!(line, DiffLine::Added(_)));
        }
    }
    let mut edited = String::with_capacity(text.len());
    for (index, change) in changes.iter().enumerate() {
        for line in change.insertions.iter().chain(lines.get(index).filter(|_| !change.is_removed)) {
            edited.extend([line, "\n"]);
        }
    }
    if !text.is_empty() && !text.ends_with('\n') {
        edited.pop();
    }
    Ok(restore_line_endings(text, edited))
}

/// Converts the line endings of `edited` to CRLF if `original` contains any.
fn restore_line_endings(original: &str, edited: String) -> String {
    if original.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited }
}
