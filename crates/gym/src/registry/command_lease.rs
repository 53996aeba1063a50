//! Tracks the user's running confined commands. Each hides only the runs that existed when it started.

use std::fs::TryLockError;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use tempfile::NamedTempFile;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A locked file that is removed on drop. The lock also ends if the process dies.
pub(crate) struct CommandLease {
    _file: NamedTempFile,
}

impl CommandLease {
    pub(super) fn acquire(directory: &Path) -> io::Result<Self> {
        let file = NamedTempFile::new_in(directory)?;
        file.as_file().lock()?;
        Ok(Self { _file: file })
    }
}

/// Blocks until the leases that are held now have ended, or until `is_interrupted` returns true.
pub(super) fn wait_for_leases(directory: &Path, is_interrupted: &dyn Fn() -> bool) -> io::Result<()> {
    let paths = fs_err::read_dir(directory)?.map_ok(|entry| entry.path()).try_collect()?;
    let mut held_paths = select_held(paths)?;
    if !held_paths.is_empty() {
        tracing::warn!(
            "waiting for {} running agent command(s) of another evaluation, which could read this run",
            held_paths.len()
        );
    }
    while !held_paths.is_empty() && !is_interrupted() {
        std::thread::sleep(POLL_INTERVAL);
        held_paths = select_held(held_paths)?;
    }
    Ok(())
}

fn select_held(paths: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
    paths.into_iter().filter_map(|path| is_held(&path).map(|held| held.then_some(path)).transpose()).collect()
}

fn is_held(path: &Path) -> io::Result<bool> {
    match fs_err::File::open(path).map(|file| file.file().try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}
