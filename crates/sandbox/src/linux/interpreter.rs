//! Finds a Python or Node interpreter of a supported version.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use crate::RuntimeError;

const MAX_PROBE_ATTEMPTS: usize = 10;

#[derive(Clone, Deserialize)]
pub struct InterpreterInfo {
    pub path: String,
    pub version: [u32; 3],
    /// Identifies the native packages and cached bytecode that the interpreter can load.
    pub abi: String,
    /// The interpreter that a Python virtual environment was created from, or else `path`.
    pub base_path: Option<PathBuf>,
    /// The entries of Python's `sys.path` that hold its standard library.
    #[serde(default)]
    pub module_paths: Vec<PathBuf>,
    /// The probe's `/proc/self/maps`, which names the interpreter's shared libraries.
    #[serde(default)]
    pub memory_map: String,
}

pub struct InterpreterSpec {
    /// The name and minimum version, for error messages.
    requirement: &'static str,
    /// The environment variable that overrides the search of `PATH`.
    variable: &'static str,
    commands: &'static [&'static str],
    minimum_version: [u32; 3],
    /// Arguments that make the interpreter print an [`InterpreterInfo`] as JSON.
    probe_arguments: &'static [&'static str],
}

pub const PYTHON: InterpreterSpec = InterpreterSpec {
    requirement: "Python 3.11",
    variable: "APPSEC_GYM_PYTHON",
    commands: &["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"],
    minimum_version: [3, 11, 0],
    probe_arguments: &[
        "-ISc",
        "import json, sys, sysconfig; print(json.dumps({'path': sys.executable, \
         'version': sys.version_info[:3], 'abi': sysconfig.get_config_var('SOABI'), \
         'base_path': sys._base_executable, 'module_paths': sys.path, \
         'memory_map': open('/proc/self/maps', errors='replace').read()}))",
    ],
};
pub const NODE: InterpreterSpec = InterpreterSpec {
    requirement: "Node 26",
    variable: "APPSEC_GYM_NODE",
    commands: &["node", "nodejs"],
    minimum_version: [26, 0, 0],
    probe_arguments: &[
        "-p",
        "JSON.stringify({path: process.execPath, version: process.versions.node.split('.', 3).map(part => \
         parseInt(part)), abi: `node-${process.versions.node}-${process.arch}`, \
         memory_map: require('fs').readFileSync('/proc/self/maps', 'utf8')})",
    ],
};

/// Returns the environment variable `name`, or `None` if it is unset or empty.
pub fn read_env_var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

impl InterpreterSpec {
    /// Returns the interpreter that `variable` names, or else the first supported one among `commands`.
    pub fn find_interpreter(&self) -> Result<InterpreterInfo, RuntimeError> {
        let Self { requirement, variable, .. } = *self;
        if let Some(path) = read_env_var(variable) {
            let interpreter = self.probe_command(&path)?;
            return interpreter.ok_or(RuntimeError::UnsupportedInterpreter {
                variable,
                path: path.into(),
                requirement,
            });
        }
        (self.commands.iter().find_map(|command| self.probe_command(command.as_ref()).transpose()))
            .unwrap_or(Err(RuntimeError::InterpreterNotFound { variable, requirement }))
    }

    /// Returns `None` if `command` cannot be run, is not this interpreter, or is older than `minimum_version`.
    fn probe_command(&self, command: &OsStr) -> Result<Option<InterpreterInfo>, RuntimeError> {
        for _ in 0..MAX_PROBE_ATTEMPTS {
            let Ok(output) = Command::new(command).args(self.probe_arguments).output() else {
                return Ok(None);
            };
            // An external signal must not reject a supported interpreter, and select another one.
            if !matches!(
                output.status.signal(),
                Some(libc::SIGHUP | libc::SIGINT | libc::SIGKILL | libc::SIGTERM)
            ) {
                let interpreter = serde_json::from_slice::<InterpreterInfo>(&output.stdout).ok();
                return Ok(interpreter.filter(|interpreter| interpreter.version >= self.minimum_version));
            }
        }
        Err(RuntimeError::ProbeKilled(command.into()))
    }
}
