//! A lenient diff parser: it ignores line counts, and headers, code fences and surrounding prose are optional.

use super::error::{EditError, MAX_HUNKS};

/// The prefixes of the metadata lines that diff tools emit around hunks.
const METADATA_PREFIXES: [&str; 6] =
    ["\\ No newline", "diff --git ", "*** Begin Patch", "*** End ", "*** Update File:", "*** Add File:"];

pub enum DiffLine<'a> {
    /// The unmodified line, including its leading space if it has one.
    Context(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

#[derive(Default)]
pub struct DiffHunk<'a> {
    /// The 1-based start line in the original file, according to the header.
    pub header_line: Option<usize>,
    /// The text after the header's ranges, such as the first line of the enclosing function.
    pub section: &'a str,
    pub lines: Vec<DiffLine<'a>>,
}

pub struct ParsedDiff<'a> {
    pub creates_file: bool,
    pub hunks: Vec<DiffHunk<'a>>,
}

/// Returns the target path in the file header `line`, without git's `b/` prefix.
fn parse_target_path(line: &str) -> Option<&str> {
    let path =
        ["+++ ", "*** Update File:", "*** Add File:"].iter().find_map(|prefix| line.strip_prefix(prefix))?;
    let path = path.split('\t').next()?.trim();
    Some(path.strip_prefix("b/").unwrap_or(path)).filter(|path| !path.is_empty() && *path != "/dev/null")
}

/// Returns the lines of `diff` that are inside code fences, or all lines if no fence opens before the first change.
fn strip_code_fences(diff: &str) -> Vec<&str> {
    let is_fence = |line: &str| line.starts_with("```");
    let first_marker = diff.lines().find(|line| is_fence(line) || line.starts_with("@@"));
    let has_fence_pair = diff.lines().filter(|line| is_fence(line)).count() > 1;
    let mut is_inside =
        !(first_marker.is_some_and(is_fence) && (has_fence_pair || is_fence(diff.trim_start())));
    let content_lines = diff.lines().filter(|line| {
        is_inside ^= is_fence(line);
        is_inside && !is_fence(line)
    });
    content_lines.collect()
}

fn parse_hunk_header(line: &str) -> Option<DiffHunk<'_>> {
    let rest = line.strip_prefix("@@")?.trim();
    let (ranges, section) = match rest.split_once("@@") {
        Some(parts) => parts,
        None if rest.starts_with('-') => (rest, ""),
        None => ("", rest),
    };
    let header_line = ranges.strip_prefix('-').and_then(|range| range.split([',', ' ']).next()?.parse().ok());
    Some(DiffHunk { header_line, section: section.trim(), lines: Vec::new() })
}

pub fn parse_diff(diff: &str) -> Result<ParsedDiff<'_>, EditError> {
    let lines = strip_code_fences(diff.trim_start_matches('\u{feff}'));
    let (mut hunks, mut current_hunk) = (Vec::new(), DiffHunk::default());
    let (mut target_path, mut creates_file) = (None, false);
    let mut lines = lines.into_iter().peekable();
    while let Some(mut line) = lines.next() {
        let target_header = lines.next_if(|next| line.starts_with("--- ") && next.starts_with("+++ "));
        creates_file |= target_header.is_some() && line.starts_with("--- /dev/null");
        line = target_header.unwrap_or(line);
        let is_first = hunks.is_empty() && current_hunk.lines.is_empty();
        if target_header.is_some() || parse_target_path(line).is_some() && (is_first || line.starts_with('*'))
        {
            if *target_path.get_or_insert(parse_target_path(line)) != parse_target_path(line) {
                return Err(EditError::MultipleFiles);
            }
            // The lines before the first header are prose, and are discarded.
            let previous_hunk = std::mem::take(&mut current_hunk);
            hunks.extend((!hunks.is_empty() || previous_hunk.header_line.is_some()).then_some(previous_hunk));
        } else if let Some(next) = parse_hunk_header(line) {
            hunks.push(std::mem::replace(&mut current_hunk, next));
        } else if let Some(added) = line.strip_prefix('+') {
            current_hunk.lines.push(DiffLine::Added(added));
        } else if let Some(removed) = line.strip_prefix('-') {
            current_hunk.lines.push(DiffLine::Removed(removed));
        } else if !METADATA_PREFIXES.iter().any(|prefix| line.starts_with(prefix)) {
            current_hunk.lines.push(DiffLine::Context(line));
        }
    }
    hunks.push(current_hunk);
    hunks.retain(|hunk| hunk.lines.iter().any(|line| !matches!(line, DiffLine::Context(_))));
    for hunk in &mut hunks {
        // Leading and trailing empty lines may be padding instead of context, so they are removed.
        let is_padding = |line: &DiffLine| matches!(line, DiffLine::Context(""));
        while hunk.lines.pop_if(|line| is_padding(line)).is_some() {}
        let padding_count = hunk.lines.iter().take_while(|line| is_padding(line)).count();
        hunk.lines.drain(..padding_count);
        hunk.header_line = hunk.header_line.map(|line| line.saturating_add(padding_count));
    }
    match hunks.len() {
        0 => Err(EditError::NoChange),
        1..=MAX_HUNKS => Ok(ParsedDiff { creates_file, hunks }),
        _ => Err(EditError::TooManyHunks),
    }
}
