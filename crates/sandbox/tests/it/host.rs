//! Runs a test in a dedicated host process, and inspects that process's children.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const SUBPROCESS_VARIABLE: &str = "SANDBOX_TEST_IS_SUBPROCESS";
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns a command that runs the tests in `binary` that match `filter`, sequentially.
pub fn build_test_command(binary: &Path, filter: &str) -> Command {
    let mut command = Command::new(binary);
    command.args([filter, "--test-threads=1", "--nocapture"]).env(SUBPROCESS_VARIABLE, "1");
    command
}

/// Calls `subprocess_part` in a process started by [`build_test_command`], and `parent_part` otherwise.
pub fn split_test(subprocess_part: impl FnOnce(), parent_part: impl FnOnce()) {
    if std::env::var_os(SUBPROCESS_VARIABLE).is_some() { subprocess_part() } else { parent_part() }
}

/// Returns a command that runs the current test in a subprocess. See [`split_test`].
pub fn build_rerun_command() -> Command {
    build_test_command(&std::env::current_exe().unwrap(), std::thread::current().name().unwrap())
}

/// Asserts that `command` runs at least one test and succeeds. Returns its standard error.
pub fn assert_tests_pass(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && !stdout.contains("ok. 0 passed"), "{stdout}\n{stderr}");
    stderr.into()
}

/// Runs `test` in a new process, so that every child process belongs to that test.
pub fn run_in_subprocess(test: impl FnOnce()) {
    split_test(test, || drop(assert_tests_pass(&mut build_rerun_command())));
}

pub fn read_status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

/// Returns the children of `parent_pid`, including zombies.
pub fn list_children(parent_pid: u32) -> Vec<u32> {
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| read_status_field(*pid, "PPid") == Some(parent_pid.to_string())).collect()
}

/// Returns this process's children that have a CPU limit if `is_confined`, and the other children otherwise.
fn filter_children(is_confined: bool) -> Vec<u32> {
    let has_cpu_limit = |pid: &u32| {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
        limits.lines().any(|line| line.starts_with("Max cpu time") && !line.contains("unlimited"))
    };
    list_children(std::process::id()).into_iter().filter(|pid| has_cpu_limit(pid) == is_confined).collect()
}

pub fn list_app_processes() -> Vec<u32> {
    filter_children(true)
}

pub fn list_fork_servers() -> Vec<u32> {
    filter_children(false)
}

#[expect(unsafe_code, reason = "the standard library signals only its own `Child`")]
pub fn send_signal(pid: u32, signal: libc::c_int) {
    // SAFETY: takes no pointers.
    assert_eq!(unsafe { libc::kill(pid.cast_signed(), signal) }, 0);
}

pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < WAIT_TIMEOUT, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
