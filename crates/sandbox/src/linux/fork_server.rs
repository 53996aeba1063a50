//! The host's side of a framework's fork server, which is `runtimes/python/runner/launcher.py`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use sendfd::SendWithFd;

use super::confinement::{ConfinementLibrary, LIBRARY_DESCRIPTOR};
use super::install::RuntimeLayout;
use super::integrity::FileSnapshot;
use super::process::{ForkedProcess, StartupOutcome, read_from_child, wait_until_ready};
use super::sys::ChildProcess;
use super::{protocol, seccomp, startup_check};
use crate::{Framework, HostError, RuntimeError, RuntimeStatus, SandboxError, list_allowed_imports};

const BOOTSTRAP_SCRIPT: &str =
    "import sys; sys.path.append(sys.argv[1]); import _runner.launcher as it; it.main()";
const ENVIRONMENT_VARIABLES: [(&str, &str); 6] = [
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUTF8", "1"),
    ("TZ", "UTC"),
    ("OPENSSL_CONF", "/dev/null"),
    ("NODE_NO_WARNINGS", "1"),
    ("UV_THREADPOOL_SIZE", "1"),
];

pub struct ForkServer {
    pub status: RuntimeStatus,
    pub child: ChildProcess,
    control_socket: UnixStream,
    library: ConfinementLibrary,
    /// The few files that apps still depend on after the server has started.
    files_in_use: Arc<FileSnapshot>,
}

impl ForkServer {
    /// Gets the verified runtime of `framework` from `load_runtime`, starts the server with `spawn_child`,
    /// and runs the start-up check.
    pub fn start(
        framework: Framework,
        load_runtime: impl FnOnce() -> Result<(RuntimeLayout, FileSnapshot), RuntimeError>,
        spawn_child: impl FnOnce(Command) -> Result<ChildProcess, HostError>,
    ) -> Result<Self, SandboxError> {
        let library = ConfinementLibrary::new()?;
        let (layout, cache_files) = load_runtime()?;
        let result = Self::start_from_cache(framework, layout, library, &cache_files, spawn_child);
        match cache_files.find_changed_file() {
            Some(path) => Err(HostError::RuntimeFileChanged(path.into()).into()),
            None => result,
        }
    }

    fn start_from_cache(
        framework: Framework,
        layout: RuntimeLayout,
        library: ConfinementLibrary,
        cache_files: &FileSnapshot,
        spawn_child: impl FnOnce(Command) -> Result<ChildProcess, HostError>,
    ) -> Result<Self, SandboxError> {
        let files_in_use = Arc::new(layout.select_files_in_use(cache_files).map_err(HostError::Io)?);
        let (control_socket, server_socket) = UnixStream::pair().map_err(HostError::Io)?;
        let child =
            spawn_child(build_command(framework, &layout, server_socket.into()).map_err(HostError::Io)?)?;
        if let StartupOutcome::Closed { output } = wait_until_ready(&control_socket, &child)? {
            if output.is_empty() {
                return Err(HostError::ForkServerKilled(framework).into());
            }
            return Err(RuntimeError::StartupFailed { framework, output }.into());
        }
        let status = RuntimeStatus {
            interpreter: layout.describe_interpreter(),
            confinement: library.level(),
            cache_directory: layout.cache_directory,
            packages_directory: layout.packages_directory,
        };
        let mut server = Self { status, child, control_socket, library, files_in_use };
        startup_check::check_confinement(framework, server.fork_process()?.wait_until_confined()?)?;
        Ok(server)
    }

    pub fn are_files_unchanged(&self) -> bool {
        self.files_in_use.find_changed_file().is_none()
    }

    pub fn fork_process(&mut self) -> Result<ForkedProcess, HostError> {
        let (channel, app_socket) = UnixStream::pair()?;
        let descriptors: Vec<_> =
            std::iter::once(app_socket.as_raw_fd()).chain(self.library.descriptors()).collect();
        let mut pid_bytes = [0; 4];
        self.control_socket.send_with_fd(&[0], &descriptors)?;
        // The server writes the pid with one call, so a shorter read means that it has exited.
        if read_from_child(&self.control_socket, &self.child, &mut pid_bytes)? != pid_bytes.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let child = ChildProcess::from_pid(i32::from_le_bytes(pid_bytes))?;
        Ok(ForkedProcess { child, channel, files_in_use: Arc::clone(&self.files_in_use) })
    }
}

fn build_command(
    framework: Framework,
    layout: &RuntimeLayout,
    server_socket: OwnedFd,
) -> io::Result<Command> {
    // `launcher.py` and `serving.js` read these keys. `seal` is the path of the confinement library.
    let config = serde_json::json!({
        "framework": framework,
        "imports": list_allowed_imports(framework),
        "packages": layout.packages_directory.to_string_lossy(),
        "node": layout.node.as_ref().map(|node| &node.path),
        "boot": layout.runner_directory.join("boot.js").to_string_lossy(),
        "seal": format!("/proc/self/fd/{LIBRARY_DESCRIPTOR}"),
        "boot_filter": seccomp::build_boot_filter(),
        "ready": protocol::READY_MARKER,
        "clone": libc::SYS_clone,
        "memfd_create": libc::SYS_memfd_create,
    });
    let mut command = Command::new(&layout.python.path);
    command
        .args(["-S", "-P", "-B", "-c", BOOTSTRAP_SCRIPT])
        .arg(&layout.runner_directory)
        .arg(config.to_string())
        .env_clear()
        .envs(ENVIRONMENT_VARIABLES)
        // Some interpreters need this variable to find their shared libraries.
        .envs(layout.library_path.as_ref().map(|path| ("LD_LIBRARY_PATH", path)))
        // A separate process group does not receive the terminal's SIGINT.
        .process_group(0)
        .stdin(server_socket.try_clone()?)
        .stdout(Stdio::null())
        .stderr(server_socket);
    Ok(command)
}
