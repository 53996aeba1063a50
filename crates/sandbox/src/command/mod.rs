//! Runs a coding agent's shell command with some paths and all other processes hidden from it. Unlike an app, the
//! command keeps its network, its user and its access to every file that is not listed as hidden or read-only.
//!
//! This uses namespaces because Landlock can only grant access to directory trees: it cannot allow new files in the
//! home directory while denying one directory below it.

mod error;
#[cfg(target_os = "linux")]
mod mount_plan;
#[cfg(target_os = "linux")]
mod mount_table;
#[cfg(target_os = "linux")]
mod namespaces;
mod read_only_paths;
#[cfg(target_os = "linux")]
mod read_only_plan;

use std::path::PathBuf;
use std::process::{Child, Command};

pub use error::CommandConfinementError;
pub use read_only_paths::ReadOnlyPaths;

#[derive(Debug, Clone)]
pub struct CommandConfinement {
    /// Files and directories that appear empty, and whose ancestors cannot be renamed. Absent ones are ignored.
    pub hidden_paths: Vec<PathBuf>,
    pub read_only_paths: ReadOnlyPaths,
    /// The only entry of its parent directory that stays visible.
    pub workspace: PathBuf,
}

impl CommandConfinement {
    /// Starts `command` as process 1 of a PID namespace, so that all its descendants end with it. The returned
    /// child exits with the command's exit code, or 128 plus its signal. Killing the child kills the command.
    pub fn spawn_command(&self, command: Command) -> Result<Child, CommandConfinementError> {
        cfg_select! {
            target_os = "linux" => {
                let plan = mount_plan::MountPlan::new(&self.hidden_paths, &self.read_only_paths, &self.workspace, namespaces::is_root(), command.get_current_dir())?;
                namespaces::spawn_in_namespaces(command, plan)
            }
            _ => {
                drop(command);
                Err(CommandConfinementError::UnsupportedPlatform)
            }
        }
    }
}
