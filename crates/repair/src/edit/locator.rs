//! Finds the position of a hunk in a file, in time linear in the file size.

use std::collections::HashSet;

use super::error::EditError;
use super::parser::{DiffHunk, DiffLine};

/// Joins `lines` without trailing whitespace, with a line feed before and after each, so that a substring search
/// matches sequences of whole lines.
fn join_lines<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    std::iter::once("\n").chain(lines.into_iter().flat_map(|line| [line.trim_end(), "\n"])).collect()
}

/// A file's normalized text, with the offset of each line.
pub struct LineIndex {
    text: String,
    /// The offset of the line feed before each line, and of the last one.
    line_offsets: Vec<usize>,
}

impl LineIndex {
    pub fn new(lines: &[&str]) -> Self {
        let text = join_lines(lines.iter().copied());
        Self { line_offsets: text.match_indices('\n').map(|(offset, _)| offset).collect(), text }
    }

    /// Returns the text from the line at `line_index` to the end.
    fn get_suffix(&self, line_index: usize) -> Option<&str> {
        self.text.get(*self.line_offsets.get(line_index)?..)
    }

    /// Returns the index of the first line at or after `start_index` at which `needle` occurs.
    fn find_line(&self, needle: &str, start_index: usize) -> Option<usize> {
        let offset = self.line_offsets.get(start_index)? + self.get_suffix(start_index)?.find(needle)?;
        Some(self.line_offsets.partition_point(|start| *start <= offset).saturating_sub(1))
    }

    fn find_unique_line(&self, needle: &str, start_index: usize) -> Option<usize> {
        self.find_line(needle, start_index).filter(|line| self.find_line(needle, line + 1).is_none())
    }

    /// Returns the index of the first line of `hunk`. `previous_end` is the line index after the previous hunk.
    pub fn locate_hunk(
        &self,
        hunk: &DiffHunk,
        hunk_number: usize,
        previous_end: usize,
    ) -> Result<usize, EditError> {
        let list_old_lines = |context_has_space: bool| {
            hunk.lines.iter().filter_map(move |line| match *line {
                DiffLine::Context(text) if context_has_space => Some(text.strip_prefix(' ').unwrap_or(text)),
                DiffLine::Context(text) | DiffLine::Removed(text) => Some(text),
                DiffLine::Added(_) => None,
            })
        };
        let section = Some(hunk.section)
            .filter(|text| !text.is_empty())
            .and_then(|text| self.find_unique_line(text, 0));
        if list_old_lines(true).next().is_none() {
            let empty_file_position = (self.line_offsets.len() == 1).then_some(0);
            let position = empty_file_position.or(hunk.header_line).or(section.map(|line| line + 1));
            return position.ok_or(EditError::MissingPosition { hunk: hunk_number });
        }
        for needle in [true, false].map(|context_has_space| join_lines(list_old_lines(context_has_space))) {
            let Some(first) = self.find_line(&needle, 0) else { continue };
            let Some(second) = self.find_line(&needle, first + 1) else { return Ok(first) };
            let header_index = hunk.header_line.and_then(|line| line.checked_sub(1));
            return (header_index
                .filter(|line| self.get_suffix(*line).is_some_and(|suffix| suffix.starts_with(&needle))))
            .or_else(|| self.find_line(&needle, section?))
            .or_else(|| self.find_unique_line(&needle, previous_end))
            .ok_or(EditError::AmbiguousHunk { hunk: hunk_number, first: first + 1, second: second + 1 });
        }
        let file_lines: HashSet<&str> = self.text.lines().collect();
        let mut interpretations = list_old_lines(true).zip(list_old_lines(false));
        Err(
            match interpretations.find(|(stripped, verbatim)| {
                [stripped, verbatim].iter().all(|line| !file_lines.contains(line.trim_end()))
            }) {
                Some((line, _)) => {
                    EditError::MissingLine { hunk: hunk_number, line: line.chars().take(120).collect() }
                }
                None => EditError::ContextMismatch { hunk: hunk_number },
            },
        )
    }
}
