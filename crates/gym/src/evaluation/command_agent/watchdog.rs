//! A process that kills the command and removes its directory if the evaluator dies.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use super::error::CommandError;

const SYSTEM_DIRECTORIES: [&str; 2] = ["/bin", "/usr/bin"];
/// `read` returns when the evaluator's end of the pipe closes. It and `kill` are shell built-ins.
const WATCHDOG_SCRIPT: &str = r#"read _; kill -s KILL -- "-$1"; "$2" -rf "$3""#;

/// The watchdog is not confined, so its programs are resolved before any command can shadow them.
pub struct Watchdog {
    shell_path: PathBuf,
    /// Keeps the file name `rm`, by which a multi-call binary such as BusyBox selects the program.
    rm_path: PathBuf,
}

impl Watchdog {
    pub fn resolve_programs() -> Result<Self, CommandError> {
        Ok(Self { shell_path: fs_err::canonicalize(find_program("sh")?)?, rm_path: find_program("rm")? })
    }

    /// Returns the paths that a command must not modify. A symbolic link can only be protected by its directory.
    pub fn list_program_paths(&self) -> impl Iterator<Item = PathBuf> {
        let link_directory = self.rm_path.parent().filter(|_| self.rm_path.is_symlink());
        [self.shell_path.as_path(), &self.rm_path].into_iter().chain(link_directory).map(PathBuf::from)
    }

    pub fn spawn_process(&self, agent: &Child, workspace: &Path) -> io::Result<Child> {
        Command::new(&self.shell_path)
            .arg0("sh")
            .args(["-c", WATCHDOG_SCRIPT, "sh", &agent.id().to_string()])
            .args([&self.rm_path, workspace])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    }
}

/// Returns the path of the program `name` in a canonical directory.
fn find_program(name: &'static str) -> Result<PathBuf, CommandError> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    (SYSTEM_DIRECTORIES.map(PathBuf::from).into_iter().chain(env::split_paths(&search_path)))
        .filter_map(|directory| Some(directory.canonicalize().ok()?.join(name)))
        .find(|path| path.is_file())
        .ok_or(CommandError::ProgramNotFound(name))
}
