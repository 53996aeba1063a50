//! Resolves the paths to mount over. This happens before `fork`, after which nothing may be allocated.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::error::CommandConfinementError;
use super::mount_table::{MOUNT_TABLE, list_aliases, read_mounts};
use super::read_only_paths::ReadOnlyPaths;
use super::read_only_plan::ReadOnlyPlan;

/// The kernel's settings. Root may write them without any capability, and some name programs that run unconfined.
const PROC_SETTING_PATHS: [&str; 2] = ["/proc/sys", "/proc/sysrq-trigger"];
const SYSFS_PATH: &str = "/sys";

pub struct MountPlan {
    pub hidden_directories: Vec<CString>,
    pub hidden_files: Vec<CString>,
    /// Paths to mount on themselves, parents first.
    pub bound_paths: Vec<CString>,
    pub read_only_mounts: Vec<CString>,
    /// The paths to make read-only again in the new `/proc`.
    pub read_only_proc_paths: Vec<CString>,
    /// The ancestors of the hidden and read-only paths. Renaming one would expose or replace its content.
    pub pinned_directories: Vec<CString>,
    /// An unused path in `workspace_parent`, for the mounts that pin directories.
    pub pin_target: CString,
    pub workspace_parent: CString,
    pub workspace: CString,
    pub working_directory: CString,
}

impl MountPlan {
    pub fn new(
        hidden_paths: &[PathBuf],
        read_only_paths: &ReadOnlyPaths,
        workspace: &Path,
        is_root: bool,
        working_directory: Option<&Path>,
    ) -> Result<Self, CommandConfinementError> {
        let workspace = workspace.canonicalize().map_err(describe_failure(workspace))?;
        let workspace_parent = workspace.parent().unwrap_or(&workspace);
        let mounts = read_mounts().map_err(describe_failure(Path::new(MOUNT_TABLE)))?;
        let mut paths = BTreeSet::new();
        for path in hidden_paths.iter().map(PathBuf::as_path).chain([workspace_parent]) {
            match path.canonicalize() {
                Ok(path) => paths.extend(list_aliases(&path, &mounts).into_iter().chain([path])),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(describe_failure(path)(error)),
            }
        }
        // Other users cannot write these anyway, and a mount below `/proc` prevents a nested sandbox from mounting its own.
        let proc_paths = PROC_SETTING_PATHS.map(Path::new).into_iter().filter(|_| is_root);
        let mut read_only_paths = read_only_paths.clone();
        // The covered `/proc` is included: if it stayed fully visible, the command could mount a writable copy.
        read_only_paths.recursive.extend(proc_paths.clone().map(PathBuf::from));
        read_only_paths.recursive.extend(is_root.then(|| SYSFS_PATH.into()));
        let read_only = ReadOnlyPlan::new(&read_only_paths, &mounts)?;
        let list_ancestors =
            |path| Path::ancestors(path).skip(1).filter(|ancestor| ancestor.parent().is_some());
        let outermost_paths: Vec<&Path> = (paths.iter().map(PathBuf::as_path))
            .filter(|path| !list_ancestors(*path).any(|ancestor| paths.contains(ancestor)))
            .collect();
        let ancestors: BTreeSet<_> = (outermost_paths.iter().copied())
            .chain(read_only.bound_paths.iter().map(PathBuf::as_path))
            .flat_map(list_ancestors)
            .collect();
        let (directories, files): (Vec<_>, Vec<_>) = outermost_paths
            .into_iter()
            .filter(|path| *path != workspace_parent)
            .partition(|path| path.is_dir());
        // Root can read any file from its block device.
        let block_devices = list_block_devices();
        Ok(Self {
            hidden_directories: to_c_strings(directories)?,
            hidden_files: to_c_strings(files.into_iter().chain(block_devices.iter().map(PathBuf::as_path)))?,
            bound_paths: to_c_strings(read_only.bound_paths.iter().map(PathBuf::as_path))?,
            read_only_mounts: to_c_strings(read_only.read_only_mounts.iter().map(PathBuf::as_path))?,
            read_only_proc_paths: to_c_strings(proc_paths)?,
            pinned_directories: to_c_strings(ancestors)?,
            pin_target: to_c_string(&workspace_parent.join(".pins"))?,
            workspace_parent: to_c_string(workspace_parent)?,
            workspace: to_c_string(&workspace)?,
            working_directory: to_c_string(working_directory.unwrap_or(&workspace))?,
        })
    }
}

fn describe_failure(path: &Path) -> impl Fn(io::Error) -> CommandConfinementError {
    move |cause| CommandConfinementError::UnresolvedPath { path: path.to_owned(), cause }
}

fn to_c_string(path: &Path) -> Result<CString, CommandConfinementError> {
    CString::new(path.as_os_str().as_bytes()).map_err(|error| describe_failure(path)(error.into()))
}

fn to_c_strings<'a>(
    paths: impl IntoIterator<Item = &'a Path>,
) -> Result<Vec<CString>, CommandConfinementError> {
    paths.into_iter().map(to_c_string).collect()
}

fn list_block_devices() -> Vec<PathBuf> {
    let entries = ["/dev", "/dev/mapper"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_block_device()))
        .map(|entry| entry.path())
        .collect()
}
