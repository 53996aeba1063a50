use std::io;
use std::path::PathBuf;

use appsec_gym_core::Error;
use appsec_gym_core::trajectory::ReadError;

use super::files::{INDEX_FILE, MANIFEST_FILE};

#[derive(Debug, thiserror::Error)]
pub enum RunStoreError {
    #[error("`{}` is not a run: it has no {MANIFEST_FILE}", .0.display())]
    NotARun(PathBuf),
    #[error("cannot read `{}`: {cause}", path.display())]
    InvalidManifest { path: PathBuf, cause: serde_json::Error },
    #[error("cannot read `{}`: format version {version} needs a newer appsec-gym", path.display())]
    UnsupportedVersion { path: PathBuf, version: u32 },
    #[error("cannot read `{}`: line {line_number}: {cause}", path.display())]
    InvalidIndexLine { path: PathBuf, line_number: u64, cause: serde_json::Error },
    #[error("`{}`, {cause}", path.display())]
    InvalidTrajectory { path: PathBuf, cause: ReadError },
    #[error(
        "`{}` was truncated or modified, possibly only in its line endings, and no longer matches {INDEX_FILE}",
        .0.display()
    )]
    TrajectoriesModified(PathBuf),
    #[error("the episode has no trajectory: it has no score, or a crash lost its steps")]
    NoTrajectory,
    #[error("`{}` is being written by another process; choose another directory", .0.display())]
    Locked(PathBuf),
    #[error("`{}` contains episodes but no {MANIFEST_FILE}; choose another directory", .0.display())]
    MissingManifest(PathBuf),
    #[error(
        "`{}` contains a run with other settings: {}; choose another directory",
        directory.display(),
        differences.join(", ")
    )]
    ManifestMismatch { directory: PathBuf, differences: Vec<String> },
    #[error(transparent)]
    Read(io::Error),
    #[error("cannot store the run: {0}")]
    Write(io::Error),
}

impl From<RunStoreError> for Error {
    fn from(error: RunStoreError) -> Self {
        match error {
            RunStoreError::Read(cause) => Self::from_input_read(cause),
            RunStoreError::Write(_) => Self::Io(error.into()),
            _ => Self::rejected(error),
        }
    }
}

impl From<RunStoreError> for io::Error {
    fn from(error: RunStoreError) -> Self {
        match error {
            RunStoreError::Read(cause) => cause,
            RunStoreError::Write(ref cause) => Self::new(cause.kind(), error),
            _ => Self::other(error),
        }
    }
}
