use std::io::BufRead;

use super::schema::TrajectoryLine;
use super::{EpisodeOutcome, FORMAT_VERSION, Trajectory, TrajectoryEntry, TrajectoryHeader};

type OwnedLine = TrajectoryLine<TrajectoryHeader, TrajectoryEntry, EpisodeOutcome>;

#[derive(Debug, thiserror::Error)]
#[error("line {line_number}: {kind}")]
pub struct ReadError {
    pub line_number: usize,
    pub kind: ReadErrorKind,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadErrorKind {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a trajectory line: {0}")]
    InvalidLine(serde_json::Error),
    #[error("expected an `episode` line")]
    MissingHeader,
    #[error("format version {0} needs a newer appsec-gym")]
    UnsupportedVersion(u32),
    #[error("the episode with seed {seed} has no `outcome` line")]
    MissingOutcome { seed: u64 },
}

/// Reads trajectories from JSON Lines, one at a time.
pub struct TrajectoryReader<R> {
    lines: std::io::Lines<R>,
    line_number: usize,
}

impl<R: BufRead> TrajectoryReader<R> {
    pub fn new(input: R) -> Self {
        Self { lines: input.lines(), line_number: 0 }
    }

    fn read_line(&mut self) -> Result<Option<OwnedLine>, ReadErrorKind> {
        for line in &mut self.lines {
            self.line_number += 1;
            let line = line?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                return serde_json::from_str(line).map(Some).map_err(ReadErrorKind::InvalidLine);
            }
        }
        Ok(None)
    }

    fn read_trajectory(&mut self) -> Result<Option<Trajectory>, ReadErrorKind> {
        let header = match self.read_line()? {
            None => return Ok(None),
            Some(TrajectoryLine::Episode(header)) => header,
            Some(_) => return Err(ReadErrorKind::MissingHeader),
        };
        if header.format_version > FORMAT_VERSION {
            return Err(ReadErrorKind::UnsupportedVersion(header.format_version));
        }
        let mut entries = Vec::new();
        loop {
            match self.read_line()? {
                Some(TrajectoryLine::Step(entry)) => entries.push(entry),
                Some(TrajectoryLine::Outcome(outcome)) => {
                    return Ok(Some(Trajectory { header, entries, outcome }));
                }
                _ => return Err(ReadErrorKind::MissingOutcome { seed: header.options.seed }),
            }
        }
    }
}

impl<R: BufRead> Iterator for TrajectoryReader<R> {
    type Item = Result<Trajectory, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_trajectory().map_err(|kind| ReadError { line_number: self.line_number, kind }).transpose()
    }
}
