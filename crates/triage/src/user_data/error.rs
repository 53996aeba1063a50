//! The errors of loading the operator's files.

use std::io;
use std::path::PathBuf;

use appsec_gym_advisory::LoadError;
use appsec_gym_core::Error;

use crate::runbook::RunbookError;

#[derive(Debug, thiserror::Error)]
pub enum SourcesError {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("cannot read the runbook `{}`: {cause}", path.display())]
    UnreadableRunbook { path: PathBuf, cause: io::Error },
    #[error("the runbook `{}` exceeds the size limit of {max_bytes} bytes", path.display())]
    RunbookTooLarge { path: PathBuf, max_bytes: u64 },
    #[error("cannot parse the runbook `{}`: {cause}", path.display())]
    InvalidRunbook { path: PathBuf, cause: RunbookError },
    #[error("`{0}` needs `advisories`")]
    MissingAdvisories(&'static str),
    #[error(
        "no record in `advisories` has a complete list of affected versions, so none can be graded; add an OSV, CVE or NVD feed"
    )]
    NoUsableAdvisory,
    #[error(
        "no record in `advisories` is known to affect `inventory`, so there is nothing to triage; run `appsec-gym triage` to see the verdicts"
    )]
    NoAffectedAsset,
}

/// Classifies a failed read with [`Error::from_input_read`], and every other variant as the caller's error.
impl From<SourcesError> for Error {
    fn from(error: SourcesError) -> Self {
        match &error {
            SourcesError::UnreadableRunbook { cause, .. } => {
                Self::from_input_read(io::Error::new(cause.kind(), error))
            }
            SourcesError::Load(cause) if cause.is_system_failure() => Self::Io(io::Error::other(error)),
            _ => Self::rejected(error),
        }
    }
}
