//! The files that the command line names, whose digests identify the agent.
//!
//! A command line does not show whether an operand is read or written. So a file that changes while the command runs
//! is recorded in the run as an output, and a resume ignores it. A script that changes stops the run instead.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use appsec_gym_core::JsonObject;
use serde_json::Value;

use super::error::CommandError;
use super::shell_words::list_named_paths;
use crate::run_store::Run;

/// Has one line per output: the name of its condition.
const OUTPUTS_FILE: &str = "command-outputs.txt";
const SCRIPT_EXTENSIONS: [&str; 14] =
    ["sh", "bash", "zsh", "py", "pyz", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "jar"];
const VIRTUAL_DIRECTORIES: [&str; 2] = ["/proc", "/sys"];

struct NamedFile {
    path: PathBuf,
    /// The size and modification time when the run started, if the file existed.
    version: Option<(u64, SystemTime)>,
    /// Set only for a script or program that existed when the run started.
    script_digest: Option<String>,
}

pub struct NamedFiles {
    files: Vec<NamedFile>,
    conditions: JsonObject,
    outputs_path: Option<PathBuf>,
    output_names: Mutex<BTreeSet<String>>,
}

impl NamedFiles {
    pub fn new(command_line: &str, run_directory: Option<&Path>) -> Result<Self, CommandError> {
        let outputs_path = run_directory.map(|directory| directory.join(OUTPUTS_FILE));
        let output_names: BTreeSet<_> = match outputs_path.as_ref().filter(|path| path.exists()) {
            Some(path) => fs_err::read_to_string(path)?.lines().map(str::to_owned).collect(),
            None => BTreeSet::new(),
        };
        // An unreadable run is reported when it is opened for writing.
        let stored_conditions =
            run_directory.and_then(|path| Run::open(path).ok()).map(|run| run.manifest.conditions);
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let paths = list_named_paths(command_line, variables.collect()).into_iter();
        let (mut files, mut conditions) = (Vec::new(), JsonObject::new());
        for path in
            paths.filter(|path| !VIRTUAL_DIRECTORIES.iter().any(|directory| path.starts_with(directory)))
        {
            let (name, version) = (get_condition_name(&path), read_version(&path));
            let stored_digest = stored_conditions.as_ref().map(|conditions| conditions.get(&name));
            if output_names.contains(&name) {
                conditions.extend(stored_digest.flatten().map(|digest| (name, digest.clone())));
                continue;
            }
            let is_script = version.is_some() && is_script(&path);
            // A data file that the first run did not find is an output, even if that run was killed before it could
            // record this.
            let is_input = version.is_some() && (is_script || stored_digest != Some(None));
            let digest = is_input.then(|| compute_digest(&path)).transpose()?;
            conditions.extend(digest.clone().map(|digest| (name, Value::from(digest))));
            files.push(NamedFile { path, version, script_digest: digest.filter(|_| is_script) });
        }
        Ok(Self { files, conditions, outputs_path, output_names: Mutex::new(output_names) })
    }

    /// Returns the digest of each input, by `file PATH`.
    pub fn conditions(&self) -> &JsonObject {
        &self.conditions
    }

    pub fn list_scripts(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(|file| file.script_digest.is_some()).map(|file| file.path.as_path())
    }

    pub fn verify_scripts(&self) -> Result<(), CommandError> {
        let mut scripts = self.list_modified_files().filter(|file| file.script_digest.is_some());
        match scripts.find(|file| compute_digest(&file.path).ok() != file.script_digest) {
            Some(file) => Err(CommandError::ScriptChanged(file.path.clone())),
            None => Ok(()),
        }
    }

    /// Records the files, other than scripts, that have changed since the run started.
    pub fn record_outputs(&self) -> io::Result<()> {
        let Some(outputs_path) = &self.outputs_path else { return Ok(()) };
        let mut output_names = self.output_names.lock().unwrap_or_else(PoisonError::into_inner);
        for file in self.list_modified_files().filter(|file| file.script_digest.is_none()) {
            let name = get_condition_name(&file.path);
            if output_names.insert(name.clone()) {
                writeln!(fs_err::OpenOptions::new().create(true).append(true).open(outputs_path)?, "{name}")?;
            }
        }
        Ok(())
    }

    fn list_modified_files(&self) -> impl Iterator<Item = &NamedFile> {
        self.files.iter().filter(|file| read_version(&file.path) != file.version)
    }
}

fn get_condition_name(path: &Path) -> String {
    format!("file {}", path.to_string_lossy().escape_debug())
}

/// Returns `None` unless `path` is a regular file.
fn read_version(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The executable bit alone is not enough, since some file systems set it on every file.
fn is_script(path: &Path) -> bool {
    let mut prefix = [0; 4];
    let _ = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut prefix));
    let is_executable = || path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0);
    matches!(prefix, [b'#', b'!', ..] | [0x7f, b'E', b'L', b'F'])
        || path
            .extension()
            .map_or_else(is_executable, |extension| SCRIPT_EXTENSIONS.iter().any(|name| extension == *name))
}

/// A file that may be executed or written but not read is identified by its size.
fn compute_digest(path: &Path) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    match fs_err::File::open(path) {
        Ok(file) => hasher.update_reader(file)?,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            hasher.update(&fs_err::metadata(path)?.len().to_le_bytes())
        }
        Err(error) => return Err(error),
    };
    Ok(format!("{:.16}", hasher.finalize().to_hex().as_str()))
}
