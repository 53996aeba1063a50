use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use appsec_gym_core::trajectory::{FORMAT_VERSION, ReadError, ReadErrorKind, Trajectory, TrajectoryReader};
use fs_err::File;

use super::files::{INDEX_FILE, MANIFEST_FILE, STOP_REASON_FILE, TRAJECTORIES_FILE};
use super::planned_counts::PlannedCounts;
use super::{EpisodeRecord, RunManifest, RunStoreError, StopReason};

/// A snapshot of a stored run, which another process may still be appending to.
#[derive(Debug, Clone)]
pub struct Run {
    pub directory: PathBuf,
    pub manifest: RunManifest,
    pub records: Vec<EpisodeRecord>,
    pub stop_reason: Option<StopReason>,
    /// The number of planned episodes that have neither a score nor an error.
    pub unplayed_count: usize,
    /// The number of leading `records` that a crash has not damaged.
    pub(super) intact_count: usize,
    /// The offset at which each record's line ends in the index.
    pub(super) line_ends: Vec<u64>,
    file_state: FileState,
}

/// The state of a run's files, which every write changes.
#[derive(Debug, Clone, PartialEq)]
struct FileState {
    stop_reason: Option<StopReason>,
    /// `None` if the file was removed, which still leaves the index to report on.
    trajectories_length: Option<u64>,
    index_length: u64,
}

impl FileState {
    fn read(directory: &Path) -> io::Result<Self> {
        let trajectories_length = match fs_err::metadata(directory.join(TRAJECTORIES_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            metadata => Some(metadata?.len()),
        };
        let index_length = fs_err::metadata(directory.join(INDEX_FILE))?.len();
        Ok(Self { stop_reason: read_stop_reason(directory)?, trajectories_length, index_length })
    }
}

impl Run {
    /// Returns the runs directly inside `directory`, or `directory` itself if it is a run or contains none.
    pub fn find_directories(directory: &Path) -> Result<Vec<PathBuf>, RunStoreError> {
        let is_run = |directory: &Path| directory.join(MANIFEST_FILE).exists();
        let mut children: Vec<_> = fs_err::read_dir(directory)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map_err(RunStoreError::Read)?;
        children.retain(|child| is_run(child));
        children.sort();
        Ok(if is_run(directory) || children.is_empty() { vec![directory.to_owned()] } else { children })
    }

    pub fn open(directory: &Path) -> Result<Self, RunStoreError> {
        let manifest = read_manifest(directory)?;
        // Read before the index, so that a run that ends in between is not reported as complete with records missing.
        let file_state = FileState::read(directory).map_err(RunStoreError::Read)?;
        let (mut records, line_ends) = read_index(&directory.join(INDEX_FILE))?;
        let indexed_length = records.iter().rev().find_map(|record| Some(record.bytes.as_ref()?.end));
        let has_unindexed_episode = file_state.trajectories_length > Some(indexed_length.unwrap_or(0));
        let intact_count = match file_state.trajectories_length {
            Some(_) => count_intact_records(directory, &records).map_err(RunStoreError::Read)?,
            None => records.len(),
        };
        let unplayed_count = PlannedCounts::read_file(directory)?.count_unplayed(&records);
        // The score of an episode whose steps were lost remains valid.
        records.iter_mut().skip(intact_count).for_each(|record| record.bytes = None);
        let stop_reason = file_state
            .stop_reason
            .clone()
            .or((has_unindexed_episode || unplayed_count > 0).then_some(StopReason::Unfinished));
        let directory = directory.to_owned();
        Ok(Self {
            directory,
            manifest,
            records,
            stop_reason,
            unplayed_count,
            intact_count,
            line_ends,
            file_state,
        })
    }

    /// Returns `true` if the files have changed since this snapshot.
    pub fn has_changed(&self) -> bool {
        FileState::read(&self.directory).is_ok_and(|state| state != self.file_state)
    }

    /// Reads only the byte range of `record` from the trajectories file.
    pub fn read_trajectory(&self, record: &EpisodeRecord) -> Result<Trajectory, RunStoreError> {
        let path = self.directory.join(TRAJECTORIES_FILE);
        let range = record.bytes.clone().ok_or(RunStoreError::NoTrajectory)?;
        let mut file = File::open(&path).map_err(RunStoreError::Read)?;
        file.seek(SeekFrom::Start(range.start)).map_err(RunStoreError::Read)?;
        match TrajectoryReader::new(BufReader::new(file.take(range.end.saturating_sub(range.start)))).next() {
            Some(Ok(trajectory)) => Ok(trajectory),
            Some(Err(ReadError { kind: ReadErrorKind::Io(cause), .. }))
                if cause.kind() != io::ErrorKind::InvalidData =>
            {
                Err(RunStoreError::Read(cause))
            }
            _ => Err(RunStoreError::TrajectoriesModified(path)),
        }
    }
}

fn read_manifest(directory: &Path) -> Result<RunManifest, RunStoreError> {
    let path = directory.join(MANIFEST_FILE);
    if !path.exists() {
        return Err(RunStoreError::NotARun(directory.to_owned()));
    }
    match serde_json::from_slice::<RunManifest>(&fs_err::read(&path).map_err(RunStoreError::Read)?) {
        Ok(manifest) if manifest.format_version <= FORMAT_VERSION => Ok(manifest),
        Ok(manifest) => Err(RunStoreError::UnsupportedVersion { path, version: manifest.format_version }),
        Err(cause) => Err(RunStoreError::InvalidManifest { path, cause }),
    }
}

/// Returns the records and the end offsets of their lines. A last line without a newline is a partial write, and is
/// skipped.
fn read_index(path: &Path) -> Result<(Vec<EpisodeRecord>, Vec<u64>), RunStoreError> {
    let mut index = BufReader::new(File::open(path).map_err(RunStoreError::Read)?);
    let (mut records, mut line_ends, mut offset, mut line) = (Vec::new(), Vec::new(), 0, Vec::new());
    for line_number in 1_u64.. {
        if index.read_until(b'\n', &mut line).map_err(RunStoreError::Read)? == 0 || !line.ends_with(b"\n") {
            break;
        }
        offset += line.len() as u64;
        if !line.trim_ascii().is_empty() {
            line_ends.push(offset);
            records.push(serde_json::from_slice(&line).map_err(|cause| RunStoreError::InvalidIndexLine {
                path: path.to_owned(),
                line_number,
                cause,
            })?);
        }
        line.clear();
    }
    Ok((records, line_ends))
}

/// Counts the records before the trailing ones whose trajectories a crash truncated or filled with zeros.
fn count_intact_records(directory: &Path, records: &[EpisodeRecord]) -> io::Result<usize> {
    let mut file = File::open(directory.join(TRAJECTORIES_FILE))?;
    let mut intact_count = records.len();
    for (index, record) in records.iter().enumerate().rev() {
        let Some(range) = &record.bytes else { continue };
        let mut last_byte = [0];
        file.seek(SeekFrom::Start(range.end.saturating_sub(1)))?;
        if file.read(&mut last_byte)? == 1 && last_byte != [0] {
            break;
        }
        intact_count = index;
    }
    Ok(intact_count)
}

/// The file's existence marks the run as incomplete, even if its content is invalid.
fn read_stop_reason(directory: &Path) -> io::Result<Option<StopReason>> {
    match fs_err::read(directory.join(STOP_REASON_FILE)) {
        Ok(content) => Ok(Some(serde_json::from_slice(&content).unwrap_or(StopReason::Unfinished))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
