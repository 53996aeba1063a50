//! Describes a framework's runtime: its pinned packages, its allowed imports and its status on this host.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::Framework;

pub(crate) const PYTHON_LOCK: &str = include_str!("../runtimes/python/requirements.txt");
pub(crate) const NODE_MANIFEST: &str = include_str!("../runtimes/node/package.json");

/// The kernel mechanisms that confine an app. Apps behave the same at both levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfinementLevel {
    /// Landlock, seccomp and resource limits.
    Landlock,
    /// Seccomp and resource limits.
    Seccomp,
}

impl fmt::Display for ConfinementLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Landlock => "Landlock and seccomp",
            Self::Seccomp => "seccomp only",
        })
    }
}

/// A runtime that is installed and has passed its confinement check.
#[derive(Clone, Debug, Serialize)]
pub struct RuntimeStatus {
    /// The name and version, such as `Python 3.11.7` or `Node 26.15.1`.
    pub interpreter: String,
    pub confinement: ConfinementLevel,
    /// The directory to copy to an offline machine.
    #[serde(rename = "cache")]
    pub cache_directory: PathBuf,
    /// The subdirectory of `cache_directory` that holds the pinned packages.
    #[serde(rename = "folder")]
    pub packages_directory: PathBuf,
}

/// Returns the top-level modules that an app may import, besides its own.
pub fn list_allowed_imports(framework: Framework) -> Vec<&'static str> {
    let standard_modules = include_str!("../runtimes/python/imports.txt").lines();
    match framework {
        Framework::FastApi => standard_modules
            .chain(["anyio", "fastapi", "pydantic", "starlette", "typing_extensions"])
            .collect(),
        Framework::Django => standard_modules.chain(["django"]).collect(),
        Framework::Express => include_str!("../runtimes/node/imports.txt").lines().collect(),
    }
}

/// Returns the name and version of each package that determines an app's behaviour, the framework first.
pub fn list_pinned_packages(framework: Framework) -> Vec<(&'static str, &'static str)> {
    let names: &[&str] = match framework {
        Framework::FastApi => &["fastapi", "starlette", "pydantic"],
        Framework::Django => &["django"],
        Framework::Express => &["express"],
    };
    let find_version = if framework == Framework::Express { find_node_version } else { find_python_version };
    names.iter().filter_map(|name| Some((*name, find_version(name)?))).collect()
}

/// Returns the version in the line `package==VERSION` of `PYTHON_LOCK`.
fn find_python_version(package: &str) -> Option<&'static str> {
    PYTHON_LOCK.lines().find_map(|line| line.strip_prefix(package)?.strip_prefix("==")?.split(' ').next())
}

/// Returns the version in the line `"package": "VERSION"` of `NODE_MANIFEST`.
fn find_node_version(package: &str) -> Option<&'static str> {
    let prefix = format!("\"{package}\": \"");
    NODE_MANIFEST.lines().find_map(|line| line.trim().strip_prefix(&prefix)?.split('"').next())
}
