//! The standard output and error of one episode's command.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use appsec_gym_core::trajectory::TrajectoryHeader;
use appsec_gym_core::{compute_fingerprint, truncate_chars};

pub const LOGS_DIRECTORY: &str = "logs";

/// An unlinked file, so that an agent cannot cause an environment error by deleting it.
pub struct CommandLog(File);

impl CommandLog {
    pub fn create() -> io::Result<Self> {
        // Without append mode, later output would overwrite what the command wrote by reopening `/dev/stderr`.
        Ok(Self(tempfile::Builder::new().append(true).tempfile()?.into_file()))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// Appends the output and `notices` to the episode's log, which keeps the output of earlier, unscored tries.
    pub fn store(
        &self,
        notices: &[String],
        run_directory: &Path,
        header: &TrajectoryHeader,
    ) -> io::Result<()> {
        let directory = run_directory.join(LOGS_DIRECTORY);
        fs_err::create_dir_all(&directory)?;
        let path = directory.join(build_file_name(header)?);
        let mut stored_log = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
        self.file().rewind()?;
        io::copy(&mut self.file(), &mut stored_log)?;
        notices.iter().try_for_each(|notice| writeln!(stored_log, "\nappsec-gym: {notice}"))
    }

    pub fn read_last_line(&self) -> String {
        const TAIL_BYTES: u64 = 64 * 1024;
        let (mut file, mut output) = (self.file(), Vec::new());
        let start = file.metadata().map_or(0, |metadata| metadata.len().saturating_sub(TAIL_BYTES));
        if let Err(error) = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut output)) {
            return format!("its output cannot be read: {error}");
        }
        truncate_chars(
            String::from_utf8_lossy(&output).trim_end().lines().next_back().unwrap_or("no output"),
            300,
        )
    }
}

/// The digest covers every option, including those that the name does not show.
fn build_file_name(TrajectoryHeader { options, attempt, .. }: &TrajectoryHeader) -> io::Result<String> {
    let digest = compute_fingerprint(&serde_json::to_string(options)?);
    let mut parts =
        vec![options.task_id.clone(), options.split.to_string(), format!("d{}", options.difficulty)];
    parts.extend([format!("seed{}", options.seed), format!("attempt{attempt}")]);
    parts.extend(options.environment_options.iter().map(|(_, value)| value.replace('/', "_")));
    Ok(format!("{}-{digest:.8}.log", parts.join("-")))
}
