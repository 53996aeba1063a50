use std::io;
use std::path::PathBuf;

use appsec_gym_core::{EnvironmentError, Error};
use appsec_gym_sandbox::CommandConfinementError;

use crate::evaluation::error::EpisodeError;
use crate::registry::SecretStoreError;

#[derive(Debug, thiserror::Error)]
pub(in crate::evaluation) enum CommandError {
    #[error(
        "the agent command cannot be confined on this host: {0}. Allow user namespaces, or pass --unconfined to \
         accept that the command can read the secret, the runs and this process, and so obtain its solutions"
    )]
    ConfinementUnavailable(CommandConfinementError),
    #[error("`{}` changed during the run, so further episodes would evaluate another agent", .0.display())]
    ScriptChanged(PathBuf),
    #[error("`{}` was moved or replaced during the run, so it cannot be hidden from the agent command", .0.display())]
    DirectoryReplaced(PathBuf),
    #[error("`{}` is not a directory that only this user can access; remove it, or set TMPDIR", .0.display())]
    ForeignWorkspaceRoot(PathBuf),
    #[error("found no `{0}` in /bin, in /usr/bin or on PATH")]
    ProgramNotFound(&'static str),
    #[error(transparent)]
    SecretStore(#[from] SecretStoreError),
    #[error(transparent)]
    Spawn(CommandConfinementError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Io(_) | CommandError::Spawn(_) => EnvironmentError::new(error).into(),
            _ => Self::rejected(error),
        }
    }
}

impl From<CommandError> for EpisodeError {
    fn from(error: CommandError) -> Self {
        Error::from(error).into()
    }
}
