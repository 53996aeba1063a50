//! The temporary directory of one episode.

use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use appsec_gym_core::Error;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::error::CommandError;

/// All of a user's workspaces share a parent, so that hiding it also hides those of concurrent evaluations.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn create() -> Result<Self, CommandError> {
        let user_id = rustix::process::geteuid().as_raw();
        let root = fs_err::canonicalize(std::env::temp_dir())?.join(format!("appsec-gym-episodes-{user_id}"));
        if let Err(error) = std::fs::DirBuilder::new().mode(0o700).create(&root)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(std::io::Error::new(
                error.kind(),
                format!("cannot create `{}`: {error}", root.display()),
            )
            .into());
        }
        let metadata = fs_err::symlink_metadata(&root)?;
        if !metadata.is_dir() || metadata.uid() != user_id || metadata.mode() & 0o077 != 0 {
            return Err(CommandError::ForeignWorkspaceRoot(root));
        }
        let workspace = Self(tempfile::Builder::new().prefix("episode-").tempdir_in(root)?);
        fs_err::create_dir(workspace.temporary_directory())?;
        Ok(workspace)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn app_directory(&self) -> PathBuf {
        self.path().join("app")
    }

    /// The command's `TMPDIR`. It is on the project's mount, so that a file can be renamed from one to the other.
    pub fn temporary_directory(&self) -> PathBuf {
        self.path().join("tmp")
    }

    /// Returns the files and directories that grading may read. Call it before the command runs.
    pub fn list_graded_paths(&self) -> Result<Vec<PathBuf>, CommandError> {
        let entries = fs_err::read_dir(self.app_directory())?.map(|entry| Ok(entry?.path()));
        // Grading also accepts a directory that contains the project as `app`.
        entries.chain([Ok(self.app_directory().join("app"))]).collect()
    }

    /// Removes the symbolic links to directories, in and above `graded_paths`. Grading is not confined, so it would
    /// follow a chain of them to files that were hidden from the command. An error is the result of the command's changes.
    pub fn remove_directory_links(&self, graded_paths: &[PathBuf]) -> Result<(), Error> {
        let is_graded = |path: &Path| {
            graded_paths.iter().any(|graded| path.starts_with(graded) || graded.starts_with(path))
        };
        for entry in WalkDir::new(self.path()).into_iter().filter_entry(|entry| is_graded(entry.path())) {
            let entry = entry.map_err(Error::rejected)?;
            if entry.path_is_symlink() && entry.path().is_dir() {
                fs_err::remove_file(entry.path()).map_err(Error::rejected)?;
            }
        }
        Ok(())
    }
}
