use appsec_gym_core::{EnvironmentError, Error};

use crate::run_store::StopReason;

/// The reason that an episode has no score.
pub(super) enum EpisodeError {
    /// No episode can run, so the evaluation returns this error.
    Fatal(Error),
    Environment(EnvironmentError),
    Endpoint {
        cause: String,
        is_permanent: bool,
    },
    /// The episode is discarded, and runs from its start when the run resumes.
    Stopped(StopReason),
}

impl From<Error> for EpisodeError {
    fn from(error: Error) -> Self {
        match error {
            Error::Environment(cause) => Self::Environment(cause),
            Error::Request(_) | Error::Io(_) => Self::Fatal(error),
        }
    }
}

impl From<EnvironmentError> for EpisodeError {
    fn from(error: EnvironmentError) -> Self {
        Self::Environment(error)
    }
}
