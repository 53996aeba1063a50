#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test helpers may panic")]

#[cfg(target_os = "linux")]
mod command_agent;
#[cfg(target_os = "linux")]
mod command_confinement;
mod demo;
#[cfg(target_os = "linux")]
mod doctor;
mod eval;
mod model_runs;
mod practice_api;
mod stored_runs;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

fn get_binary_path() -> String {
    std::env::var("CARGO_BIN_EXE_appsec-gym").unwrap()
}

/// Returns a command that runs the binary in `directory` with the space-separated `arguments`.
/// It does not inherit the developer's endpoint or API key variables, and keeps its secret in `directory/data`.
fn build_command(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(get_binary_path());
    for name in
        ["API_BASE_URL", "OPENAI_BASE_URL", "API_KEY", "HF_TOKEN", "OPENAI_API_KEY", "APPSEC_GYM_EVAL_KEY"]
    {
        command.env_remove(name);
    }
    command.env("XDG_DATA_HOME", std::path::absolute(directory.join("data")).unwrap());
    command.current_dir(directory).args(arguments.split(' '));
    command
}

/// Runs `command` with `--format json`, asserts that it succeeds, and parses its output.
fn run_for_json(command: &mut Command) -> Value {
    let output = command.args(["--format", "json"]).output().unwrap();
    assert!(output.status.success(), "{}", get_stderr(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn get_stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
