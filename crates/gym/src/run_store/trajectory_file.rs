use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use appsec_gym_core::trajectory::{ReadErrorKind, Trajectory, TrajectoryReader};
use flate2::read::MultiGzDecoder;

use super::{EpisodeRecord, Run, RunStoreError, TRAJECTORIES_FILE};

type TrajectoryIterator = Box<dyn Iterator<Item = Result<Trajectory, RunStoreError>> + Send>;

/// Streams the trajectories of `path`: a `.jsonl` file, a `.jsonl.gz` file or a run directory.
pub fn read_trajectories(path: &Path) -> Result<TrajectoryIterator, RunStoreError> {
    if path.is_dir() {
        // The index excludes an episode that is partially written.
        let mut run = Run::open(path)?;
        let lost_count = run.records.iter().skip(run.intact_count).filter_map(EpisodeRecord::outcome).count();
        if lost_count > 0 {
            tracing::warn!(
                "the end of `{}` is missing, with the steps of {lost_count} of its episodes; resume the run to play \
                 them again",
                path.join(TRAJECTORIES_FILE).display()
            );
        }
        let records = std::mem::take(&mut run.records).into_iter().filter(|record| record.bytes.is_some());
        return Ok(Box::new(records.map(move |record| run.read_trajectory(&record))));
    }
    let file = fs_err::File::open(path).map_err(RunStoreError::Read)?;
    let input: Box<dyn BufRead + Send> = match path.extension() {
        Some(extension) if extension == "gz" => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        _ => Box::new(BufReader::new(file)),
    };
    let path = path.to_owned();
    let is_content_error =
        |kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof);
    Ok(Box::new(TrajectoryReader::new(input).map(move |result| {
        result.map_err(|cause| match cause.kind {
            ReadErrorKind::Io(error) if !is_content_error(error.kind()) => RunStoreError::Read(error),
            _ => RunStoreError::InvalidTrajectory { path: path.clone(), cause },
        })
    })))
}
