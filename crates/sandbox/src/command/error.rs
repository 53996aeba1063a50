use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum CommandConfinementError {
    #[error("confinement needs Linux")]
    UnsupportedPlatform,
    #[error("cannot resolve `{}`: {cause}", path.display())]
    UnresolvedPath { path: PathBuf, cause: io::Error },
    #[error("cannot {operation}: {cause}")]
    Setup { operation: &'static str, cause: io::Error },
    #[error("cannot start the command: {0}")]
    Spawn(io::Error),
}
