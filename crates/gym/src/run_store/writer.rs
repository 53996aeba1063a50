use std::fs::TryLockError;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use appsec_gym_core::trajectory::{Trajectory, TrajectoryHeader};
use fs_err::{File, OpenOptions};

use super::RunStoreError::{self, Write};
use super::files::{
    AppendOnlyFile, INDEX_FILE, LOST_INDEX_FILE, MANIFEST_FILE, STOP_REASON_FILE, TRAJECTORIES_FILE,
    UNINDEXED_FILE, write_atomically,
};
use super::planned_counts::PlannedCounts;
use super::{EpisodeRecord, Run, RunManifest, StopReason};

/// Appends episodes to a run. It is thread-safe, and holds an exclusive lock on the run.
pub struct RunWriter {
    directory: PathBuf,
    files: Mutex<RunFiles>,
}

struct RunFiles {
    trajectories: AppendOnlyFile,
    index: AppendOnlyFile,
}

impl RunWriter {
    /// Creates a run in `directory`, or resumes the existing one. Also returns the existing records.
    pub fn open(
        directory: &Path,
        manifest: &RunManifest,
    ) -> Result<(Self, Vec<EpisodeRecord>), RunStoreError> {
        fs_err::create_dir_all(directory).map_err(Write)?;
        let index = open_for_append(&directory.join(INDEX_FILE)).map_err(Write)?;
        if matches!(index.file().try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(RunStoreError::Locked(directory.to_owned()));
        }
        let trajectories_path = directory.join(TRAJECTORIES_FILE);
        if !directory.join(MANIFEST_FILE).exists() {
            let has_trajectories = trajectories_path.metadata().is_ok_and(|metadata| metadata.len() > 0);
            if has_trajectories || index.metadata().map_err(Write)?.len() > 0 {
                return Err(RunStoreError::MissingManifest(directory.to_owned()));
            }
            let content = serde_json::to_vec_pretty(manifest).map_err(|error| Write(error.into()))?;
            write_atomically(&directory.join(MANIFEST_FILE), &content).map_err(Write)?;
        }
        let mut run = Run::open(directory)?;
        let differences = run.manifest.list_differences(manifest);
        if !differences.is_empty() {
            return Err(RunStoreError::ManifestMismatch { directory: directory.to_owned(), differences });
        }
        let has_lost_records = run.intact_count < run.records.len();
        run.records.truncate(run.intact_count);
        let index_length = run.line_ends.iter().take(run.intact_count).next_back().copied().unwrap_or(0);
        let indexed_length = verify_indexed_length(&run)?;
        let trajectories = open_for_append(&trajectories_path).map_err(Write)?;
        if trajectories.metadata().map_err(Write)?.len() > indexed_length {
            preserve_tail(&trajectories_path, indexed_length, &directory.join(UNINDEXED_FILE))
                .map_err(Write)?;
        }
        if has_lost_records {
            preserve_tail(&directory.join(INDEX_FILE), index_length, &directory.join(LOST_INDEX_FILE))
                .map_err(Write)?;
        }
        let files = RunFiles {
            index: AppendOnlyFile::new(index, index_length).map_err(Write)?,
            trajectories: AppendOnlyFile::new(trajectories, indexed_length).map_err(Write)?,
        };
        Ok((Self { directory: directory.to_owned(), files: Mutex::new(files) }, run.records))
    }

    /// Records that the run is complete only once it has the episode of each of `headers`.
    pub(crate) fn record_plan<'a>(
        &self,
        headers: impl Iterator<Item = &'a TrajectoryHeader>,
    ) -> Result<(), RunStoreError> {
        PlannedCounts::from_headers(headers).merge_into_file(&self.directory)
    }

    /// Flushes the stored episodes to the disk, trajectories first.
    pub fn sync_files(&self) -> Result<(), RunStoreError> {
        let files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files.trajectories.sync_data().and_then(|()| files.index.sync_data()).map_err(Write)
    }

    /// Stores `stop_reason`, or marks the run as complete if it is `None`.
    pub(crate) fn write_stop_reason(&self, stop_reason: Option<&StopReason>) -> Result<(), RunStoreError> {
        self.sync_files()?;
        let path = self.directory.join(STOP_REASON_FILE);
        match stop_reason {
            Some(reason) => {
                write_atomically(&path, &serde_json::to_vec(reason).map_err(|error| Write(error.into()))?)
            }
            None if path.exists() => fs_err::remove_file(path),
            None => Ok(()),
        }
        .map_err(Write)
    }

    /// Stores an episode, and returns `record` with its byte range. A failure leaves the run unchanged.
    pub fn append_episode(
        &self,
        mut record: EpisodeRecord,
        trajectory: Option<&Trajectory>,
    ) -> Result<EpisodeRecord, RunStoreError> {
        let jsonl = trajectory.map(Trajectory::to_jsonl).transpose().map_err(|error| Write(error.into()))?;
        let RunFiles { trajectories, index } =
            &mut *self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let start = trajectories.length();
        record.bytes = jsonl.as_ref().map(|jsonl| start..start + jsonl.len() as u64);
        let mut line = serde_json::to_vec(&record).map_err(|error| Write(error.into()))?;
        line.push(b'\n');
        trajectories.append(&jsonl.unwrap_or_default()).map_err(Write)?;
        index.append(&line).or_else(|error| trajectories.truncate(start).and(Err(error))).map_err(Write)?;
        Ok(record)
    }
}

fn open_for_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

/// Returns the end offset of the last indexed trajectory, after verifying that it is readable.
fn verify_indexed_length(run: &Run) -> Result<u64, RunStoreError> {
    let last_stored = run.records.iter().rev().find_map(|record| Some((record.bytes.as_ref()?.end, record)));
    last_stored.map_or(Ok(0), |(end, record)| run.read_trajectory(record).map(|_| end))
}

/// Appends the bytes of `source` from `offset` on to `backup`, before they are truncated.
fn preserve_tail(source: &Path, offset: u64, backup: &Path) -> io::Result<()> {
    let mut source = File::open(source)?;
    source.seek(SeekFrom::Start(offset))?;
    io::copy(&mut source, &mut open_for_append(backup)?).map(drop)
}
