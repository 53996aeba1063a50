//! Starts the command, and ends it with all its descendants.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use appsec_gym_sandbox::{CommandConfinement, ReadOnlyPaths};
use rustix::process::{Pid, Signal, kill_process_group};

use super::error::CommandError;
use super::watchdog::Watchdog;
use super::workspace::Workspace;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Runs its first argument. In a PID namespace this shell is process 1, which reaps orphans and ignores signals.
const INIT_SCRIPT: &str = r#"sh -c "$1"; exit $?"#;

/// Fails if this host cannot confine a command.
pub fn verify_confinement(workspace: &Workspace) -> Result<(), CommandError> {
    let confinement = CommandConfinement {
        hidden_paths: Vec::new(),
        read_only_paths: ReadOnlyPaths::default(),
        workspace: workspace.path().to_owned(),
    };
    let command = build_shell_command(":", workspace.path());
    confinement.spawn_command(command).map_err(CommandError::ConfinementUnavailable)?.wait()?;
    Ok(())
}

/// Returns `None` if the command was killed after `timeout` or an interrupt.
pub fn run_shell_command(
    command_line: &str,
    workspace: &Workspace,
    confinement: Option<&CommandConfinement>,
    watchdog: &Watchdog,
    log: &File,
    timeout: Duration,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<Option<ExitStatus>, CommandError> {
    let mut command = build_shell_command(command_line, &workspace.app_directory());
    command.env("TMPDIR", workspace.temporary_directory());
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = match confinement {
        Some(confinement) => confinement.spawn_command(command).map_err(CommandError::Spawn)?,
        None => command.spawn()?,
    };
    let watchdog = watchdog.spawn_process(&child, workspace.path());
    let started = Instant::now();
    let mut status = child.try_wait();
    while watchdog.is_ok() && matches!(status, Ok(None)) && started.elapsed() < timeout && !is_interrupted() {
        std::thread::sleep(POLL_INTERVAL);
        status = child.try_wait();
    }
    // This also kills any server that the agent left running. It fails harmlessly if the group is empty.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait()?;
    let mut watchdog = watchdog?;
    watchdog.kill()?;
    watchdog.wait()?;
    Ok(status?)
}

fn build_shell_command(command_line: &str, working_directory: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", INIT_SCRIPT, "sh", command_line]);
    command.current_dir(working_directory).process_group(0).stdin(Stdio::null());
    // With the evaluation key or a server's token, an agent could obtain the solution.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"APPSEC_GYM_"))
    {
        command.env_remove(name);
    }
    command
}
