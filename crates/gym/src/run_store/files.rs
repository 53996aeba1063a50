//! The file names of a run, and crash-safe write primitives.

use std::io::{self, Write};
use std::path::Path;

use fs_err::File;

pub(crate) const MANIFEST_FILE: &str = "run.json";
pub(super) const STOP_REASON_FILE: &str = "stopped.json";
pub(super) const UNINDEXED_FILE: &str = "unlisted.jsonl";
pub(super) const LOST_INDEX_FILE: &str = "unlisted-index.ndjson";
pub(super) const PLANNED_COUNTS_FILE: &str = "planned.json";
pub(super) const INDEX_FILE: &str = "index.ndjson";
pub const TRAJECTORIES_FILE: &str = "trajectories.jsonl";
/// The files that hold episodes or their results.
pub(crate) const EPISODE_FILES: [&str; 4] = [TRAJECTORIES_FILE, INDEX_FILE, UNINDEXED_FILE, LOST_INDEX_FILE];

/// Replaces `path` by a rename, so that a crash leaves either the old content or `content`.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let temporary_path = path.with_extension("tmp");
    let mut file = File::create(&temporary_path)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs_err::rename(temporary_path, path)
}

/// A file in append mode that rolls back a partial write.
pub(super) struct AppendOnlyFile {
    file: File,
    length: u64,
}

impl AppendOnlyFile {
    /// Truncates `file` to `length`.
    pub fn new(file: File, length: u64) -> io::Result<Self> {
        file.set_len(length)?;
        Ok(Self { file, length })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes).or_else(|error| self.truncate(self.length).and(Err(error)))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn sync_data(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.length = length;
        self.file.set_len(length)
    }
}
