//! Selects the paths that a confined command must not read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::error::CommandError;
use super::log::LOGS_DIRECTORY;
use crate::registry::{CommandLease, SecretStore};
use crate::run_store::{EPISODE_FILES, MANIFEST_FILE};

/// The entries of a run, other than [`EPISODE_FILES`], that can hold results or a command's output.
const RESULT_ENTRIES: [&str; 4] = [LOGS_DIRECTORY, MANIFEST_FILE, "report.json", "stopped.json"];

pub struct HiddenPaths {
    store: SecretStore,
    run_directory: Option<PathBuf>,
    /// A run's directory that contains one of these stays visible, apart from the run's own files.
    required_paths: Vec<PathBuf>,
    /// The device and inode numbers of the secret's and the run's directories when the run started.
    identities: Vec<(PathBuf, (u64, u64))>,
}

impl HiddenPaths {
    pub fn new<'a>(
        run_directory: Option<&Path>,
        scripts: impl Iterator<Item = &'a Path>,
    ) -> Result<Self, CommandError> {
        // Only an existing directory can be hidden.
        let store = SecretStore::locate()?;
        store.create_directory()?;
        if let Some(directory) = run_directory {
            fs_err::create_dir_all(directory.join(LOGS_DIRECTORY))?;
        }
        let identities = (run_directory.into_iter().chain([store.directory()]))
            .map(|directory| Ok((directory.to_owned(), read_identity(directory)?)))
            .collect::<Result<_, CommandError>>()?;
        let required_paths = (scripts.map(Path::to_owned))
            .chain(std::env::home_dir())
            .chain([std::env::temp_dir()])
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let run_directory = run_directory.map(fs_err::canonicalize).transpose()?;
        Ok(Self { store, run_directory, required_paths, identities })
    }

    pub fn verify_directories(&self) -> Result<(), CommandError> {
        match self.identities.iter().find(|(path, identity)| read_identity(path).ok() != Some(*identity)) {
            Some((path, _)) => Err(CommandError::DirectoryReplaced(path.clone())),
            None => Ok(()),
        }
    }

    /// Includes other runs, whose trajectories may solve the same scenarios: the registered ones, and those beside
    /// this run. Call it for each episode, since runs may have been added. Later runs of secret scenarios wait until
    /// the lease is dropped.
    pub fn list_paths(&self) -> Result<(Vec<PathBuf>, CommandLease), CommandError> {
        let lease = self.store.acquire_command_lease()?;
        let parent_directory = self.run_directory.as_deref().and_then(Path::parent);
        let siblings = parent_directory.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let other_runs = (self.store.list_runs()?.into_iter())
            .chain(siblings.map(|entry| entry.path()))
            .filter(|directory| directory.join(MANIFEST_FILE).is_file())
            .filter(|directory| EPISODE_FILES.iter().any(|name| directory.join(name).is_file()));
        // The secret may be a symbolic link to another directory.
        let mut paths = vec![self.store.directory().to_owned(), self.store.secret_path()];
        for directory in other_runs.chain(self.run_directory.clone()) {
            if self.required_paths.iter().any(|path| path.starts_with(&directory)) {
                paths.extend(EPISODE_FILES.iter().chain(&RESULT_ENTRIES).map(|name| directory.join(name)));
            } else {
                paths.push(directory);
            }
        }
        Ok((paths, lease))
    }
}

fn read_identity(path: &Path) -> std::io::Result<(u64, u64)> {
    fs_err::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}
