//! The errors of an edit.

/// Each hunk takes a few passes over the file, so this limit bounds the running time.
pub(super) const MAX_HUNKS: usize = 100;

/// The reason that an edit was rejected. The agent sees the messages. Hunk and line numbers are 1-based.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("the diff has no line that starts with `+` or `-`")]
    NoChange,
    #[error("the diff covers several files; send one patch per file")]
    MultipleFiles,
    #[error("the diff creates a file that already exists; send its whole content instead")]
    AlreadyExists,
    #[error("the diff has more than {MAX_HUNKS} hunks; send the whole content instead")]
    TooManyHunks,
    #[error("hunk {hunk} does not match the file: it has no line `{line}`")]
    MissingLine { hunk: usize, line: String },
    #[error(
        "hunk {hunk} does not match the file: its context and `-` lines are not adjacent and in that order"
    )]
    ContextMismatch { hunk: usize },
    #[error("hunk {hunk} matches at lines {first} and {second}; add context lines that tell them apart")]
    AmbiguousHunk { hunk: usize, first: usize, second: usize },
    #[error("hunk {hunk} does not say where its lines go; add a context line")]
    MissingPosition { hunk: usize },
    #[error("hunk {hunk} changes lines that another hunk changes")]
    OverlappingHunks { hunk: usize },
    #[error("the text to replace is empty")]
    EmptySearchText,
    #[error("the text to replace is not in the file; it must match exactly, indentation included")]
    SearchTextNotFound,
    #[error("the text to replace is at lines {first} and {second}; include enough around it to be unique")]
    AmbiguousSearchText { first: usize, second: usize },
}
