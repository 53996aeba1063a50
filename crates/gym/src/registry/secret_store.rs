//! The user's stored secret, and the list of runs that hold solutions to its scenarios.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use appsec_gym_core::{Error, EvalKey};

use super::command_lease::{CommandLease, wait_for_leases};

const SECRET_FILE: &str = "secret";
/// Contains one symbolic link per run, so that concurrent evaluations need no lock.
const RUN_LINKS_DIRECTORY: &str = "runs";
/// Contains one [`CommandLease`] per running confined command.
const LEASES_DIRECTORY: &str = "commands";
const MIN_SECRET_LENGTH: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SecretStoreError {
    #[error("the secret has no directory; set XDG_DATA_HOME or HOME to an absolute path")]
    NoDataDirectory,
    #[error("cannot use the secret's directory `{}`: {cause}; set XDG_DATA_HOME to a writable one", directory.display())]
    Inaccessible { directory: PathBuf, cause: io::Error },
    #[error(
        "the secret in `{}` has fewer than {MIN_SECRET_LENGTH} characters; restore the file, or delete it to get \
         new scenarios",
        .0.display()
    )]
    Damaged(PathBuf),
}

impl From<SecretStoreError> for Error {
    fn from(error: SecretStoreError) -> Self {
        Self::rejected(error)
    }
}

pub(crate) struct SecretStore {
    directory: PathBuf,
}

impl SecretStore {
    /// Returns the store in the user's XDG data directory, which may not exist yet.
    pub fn locate() -> Result<Self, SecretStoreError> {
        let candidates = [
            std::env::var_os("XDG_DATA_HOME").map(PathBuf::from),
            std::env::home_dir().map(|home| home.join(".local/share")),
        ];
        let data_directory = candidates.into_iter().flatten().find(|path| path.is_absolute());
        Ok(Self { directory: data_directory.ok_or(SecretStoreError::NoDataDirectory)?.join("appsec-gym") })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn secret_path(&self) -> PathBuf {
        self.directory.join(SECRET_FILE)
    }

    pub fn create_directory(&self) -> Result<(), SecretStoreError> {
        let create =
            |name| std::fs::DirBuilder::new().recursive(true).mode(0o700).create(self.directory.join(name));
        [RUN_LINKS_DIRECTORY, LEASES_DIRECTORY]
            .into_iter()
            .try_for_each(create)
            .map_err(|cause| self.wrap_error(cause))
    }

    /// Returns `None` if no secret is stored.
    pub fn read_key(&self) -> Result<Option<EvalKey>, SecretStoreError> {
        match fs_err::read_to_string(self.secret_path()) {
            Ok(secret) if secret.trim().len() >= MIN_SECRET_LENGTH => Ok(Some(EvalKey::new(secret.trim()))),
            Ok(_) => Err(SecretStoreError::Damaged(self.secret_path())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.wrap_error(error)),
        }
    }

    pub fn read_or_create_key(&self) -> Result<EvalKey, SecretStoreError> {
        if let Some(key) = self.read_key()? {
            return Ok(key);
        }
        self.create_directory()?;
        ignore_existing(self.write_new_secret()).map_err(|cause| self.wrap_error(cause))?;
        self.read_key()?.ok_or_else(|| SecretStoreError::Damaged(self.secret_path()))
    }

    /// The file appears complete or not at all, with mode 0600. Of several concurrent writers, the first succeeds.
    fn write_new_secret(&self) -> io::Result<()> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        writeln!(file, "{}", bytes.map(|byte| format!("{byte:02x}")).concat())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(self.secret_path())?;
        fs_err::File::open(&self.directory)?.sync_all()
    }

    /// Records that the run in `run_directory` holds secret scenarios, so that it is hidden from later commands.
    pub fn register_run(&self, run_directory: &Path) -> Result<(), SecretStoreError> {
        self.create_directory()?;
        let create_link = |target: PathBuf| {
            let name = blake3::hash(target.as_os_str().as_encoded_bytes()).to_hex();
            fs_err::os::unix::fs::symlink(
                target,
                self.directory.join(RUN_LINKS_DIRECTORY).join(name.as_str()),
            )
        };
        ignore_existing(fs_err::canonicalize(run_directory).and_then(create_link))
            .map_err(|cause| self.wrap_error(cause))
    }

    /// Call it before [`list_runs`](Self::list_runs): a run is then either listed, or waits for this lease.
    pub fn acquire_command_lease(&self) -> Result<CommandLease, SecretStoreError> {
        CommandLease::acquire(&self.directory.join(LEASES_DIRECTORY)).map_err(|cause| self.wrap_error(cause))
    }

    /// Blocks until the confined commands that are running now have ended. Call it after
    /// [`register_run`](Self::register_run), and before the run stores an episode.
    pub fn wait_for_commands(&self, is_interrupted: &dyn Fn() -> bool) -> Result<(), SecretStoreError> {
        wait_for_leases(&self.directory.join(LEASES_DIRECTORY), is_interrupted)
            .map_err(|cause| self.wrap_error(cause))
    }

    /// Returns the directories of the registered runs, including deleted ones.
    pub fn list_runs(&self) -> Result<Vec<PathBuf>, SecretStoreError> {
        fs_err::read_dir(self.directory.join(RUN_LINKS_DIRECTORY))
            .and_then(|entries| entries.map(|entry| fs_err::read_link(entry?.path())).collect())
            .map_err(|cause| self.wrap_error(cause))
    }

    fn wrap_error(&self, cause: io::Error) -> SecretStoreError {
        SecretStoreError::Inaccessible { directory: self.directory.clone(), cause }
    }
}

fn ignore_existing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::Barrier;

    use itertools::Itertools;

    use super::*;

    #[test]
    fn concurrent_callers_create_one_private_secret() {
        let directory = tempfile::tempdir().unwrap();
        let (store, barrier) = (SecretStore { directory: directory.path().join("data") }, Barrier::new(8));
        let create_key = || {
            barrier.wait();
            store.read_or_create_key().unwrap().fingerprint()
        };
        let fingerprints = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(create_key)).map(|thread| thread.join().unwrap())
        });
        assert!(fingerprints.iter().all_equal());
        assert_eq!(store.secret_path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let other_store = SecretStore { directory: directory.path().join("other") };
        assert_ne!(other_store.read_or_create_key().unwrap().fingerprint(), fingerprints[0]);
    }

    #[test]
    fn truncated_secret_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let store = SecretStore { directory: directory.path().to_owned() };
        std::fs::write(store.secret_path(), "\n").unwrap();
        assert!(matches!(store.read_or_create_key(), Err(SecretStoreError::Damaged(_))));
    }
}
