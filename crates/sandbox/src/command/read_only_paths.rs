use std::path::PathBuf;

/// Paths that a command can read, but not write or rename. Absent ones are ignored.
#[derive(Debug, Clone, Default)]
pub struct ReadOnlyPaths {
    /// Files, and directories with all their descendants.
    pub recursive: Vec<PathBuf>,
    /// Directories whose existing subdirectories stay writable.
    pub non_recursive: Vec<PathBuf>,
}
