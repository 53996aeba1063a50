//! Computes the mounts that make paths read-only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::error::CommandConfinementError;
use super::mount_table::{Mount, list_aliases};
use super::read_only_paths::ReadOnlyPaths;

pub struct ReadOnlyPlan {
    /// Paths to mount on themselves, so that each has its own mount flags.
    pub bound_paths: BTreeSet<PathBuf>,
    /// The `bound_paths` that must not stay writable, and the existing mounts below them.
    pub read_only_mounts: BTreeSet<PathBuf>,
}

impl ReadOnlyPlan {
    pub fn new(paths: &ReadOnlyPaths, mounts: &[Mount]) -> Result<Self, CommandConfinementError> {
        let trees = resolve_paths(&paths.recursive, mounts)?;
        let is_in_tree = |path: &Path| path.ancestors().skip(1).any(|ancestor| trees.contains(ancestor));
        let mut directories = resolve_paths(&paths.non_recursive, mounts)?;
        directories.retain(|directory| !trees.contains(directory) && !is_in_tree(directory));
        let mut bound_paths: BTreeSet<_> =
            trees.iter().filter(|path| !is_in_tree(path)).chain(&directories).cloned().collect();
        let submounts = mounts.iter().map(|mount| &mount.mount_point).filter(|path| is_in_tree(path));
        let read_only_mounts = bound_paths.iter().chain(submounts).cloned().collect();
        let entries = directories.iter().flat_map(fs::read_dir).flatten().flatten();
        let subdirectories =
            entries.filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()));
        bound_paths.extend(subdirectories.map(|entry| entry.path()));
        Ok(Self { bound_paths, read_only_mounts })
    }
}

/// Returns the canonical form and the aliases of each existing path.
fn resolve_paths(paths: &[PathBuf], mounts: &[Mount]) -> Result<BTreeSet<PathBuf>, CommandConfinementError> {
    let mut resolved_paths = BTreeSet::new();
    for path in paths {
        match path.canonicalize() {
            Ok(path) => resolved_paths.extend(list_aliases(&path, mounts).into_iter().chain([path])),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(CommandConfinementError::UnresolvedPath { path: path.clone(), cause }),
        }
    }
    Ok(resolved_paths)
}
