//! Errors of the host, as opposed to failures of the app.
//!
//! Each message includes its cause, so no error has a `source`: an error chain would print the cause twice.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use crate::{BatchResult, Framework};

/// An environment error. It is independent of the app and must never be scored.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "cannot run app code here, because it cannot be confined: {0}. Run `appsec-gym serve` on a Linux \
         machine and use `appsec_gym.connect(\"http://HOST:8000/repair\")`"
    )]
    Unconfined(ConfinementError),
    #[error("the app runtime is not available: {0}")]
    Runtime(RuntimeError),
    /// May be transient, so the batch is retried before this error is returned.
    #[error("the sandbox failed: {0}")]
    Host(HostError),
}

/// The reason that this host cannot confine an app.
#[derive(Debug, thiserror::Error)]
pub enum ConfinementError {
    #[error("confinement requires Linux on x86-64 or arm64")]
    UnsupportedPlatform,
    #[error("this kernel has no seccomp filter support")]
    SeccompUnavailable,
    #[error("APPSEC_GYM_SANDBOX asks for Landlock, which this kernel does not support")]
    LandlockUnavailable,
    #[error("the kernel refused the confinement library's system call at index {index}")]
    SyscallRejected { index: u64 },
    #[error("confinement is not enforced: the start-up check's app opened a file or a socket")]
    NotEnforced,
}

/// The reason that a framework's runtime cannot be located, installed or started.
#[derive(Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("APPSEC_GYM_SANDBOX is `{0}`; valid values are `landlock` and `seccomp`")]
    InvalidConfinementLevel(String),
    #[error("{variable} is `{}`, which is not {requirement} or later", path.display())]
    UnsupportedInterpreter { variable: &'static str, path: PathBuf, requirement: &'static str },
    #[error("found no {requirement} or later on PATH; install it, or set {variable}")]
    InterpreterNotFound { variable: &'static str, requirement: &'static str },
    #[error("`{}` was terminated by a signal each time that it was run to get its version", .0.display())]
    ProbeKilled(PathBuf),
    #[error("cannot determine the home directory; set APPSEC_GYM_CACHE")]
    NoHomeDirectory,
    #[error("cannot resolve the cache directory `{}`: {cause}", directory.display())]
    UnresolvedCacheDirectory { directory: PathBuf, cause: io::Error },
    #[error(
        "cannot install into `{}`: {cause}\nRun `appsec-gym setup` where packages can be downloaded, and \
         set APPSEC_GYM_CACHE to a copy of its cache directory",
        directory.display()
    )]
    InstallFailed { directory: PathBuf, cause: InstallError },
    #[error(
        "the cache is damaged ({damage}), and reinstalling failed: {cause}\nRun `appsec-gym setup` where \
         packages can be downloaded, and set APPSEC_GYM_CACHE to a copy of its cache directory"
    )]
    RepairFailed { damage: CacheDamage, cause: InstallError },
    #[error(
        "{0}\nIt is not installed or repaired while agent commands run: run `appsec-gym setup`, then resume"
    )]
    PinnedRuntimeUnavailable(String),
    #[error("{} did not start:\n{output}", framework.name())]
    StartupFailed { framework: Framework, output: String },
    #[error("the start-up check for {} returned an unexpected result: {actual:?}", framework.name())]
    StartupCheckFailed { framework: Framework, actual: Box<BatchResult> },
}

/// A difference between a directory in the runtime cache and the files that were installed in it.
#[derive(Debug, thiserror::Error)]
pub enum CacheDamage {
    #[error("`{}` is missing", .0.display())]
    Missing(PathBuf),
    #[error("`{}` was modified", .0.display())]
    Modified(PathBuf),
    #[error("`{}` is not part of the runtime", .0.display())]
    Unexpected(PathBuf),
    #[error("cannot read `{}`: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
}

/// The reason that a directory in the runtime cache could not be built.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot add Node's directory to PATH: {0}")]
    InvalidSearchPath(std::env::JoinPathsError),
    #[error("cannot run `{program}`: {cause}")]
    SpawnFailed { program: String, cause: io::Error },
    #[error("`{program}` failed: {stderr}")]
    CommandFailed { program: String, stderr: String },
    #[error("`{}` was modified or deleted during the installation", .0.display())]
    ConcurrentChange(PathBuf),
    #[error("{pip_error}\n{uv_error}")]
    AllInstallersFailed { pip_error: Box<Self>, uv_error: Box<Self> },
}

/// A failure to start, monitor or communicate with a process.
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[cfg(target_os = "linux")]
    #[error("cannot create the Landlock ruleset: {0}")]
    LandlockRuleset(landlock::RulesetError),
    #[error("cannot serialize a frame: {0}")]
    Serialization(serde_json::Error),
    #[error("the supervisor thread has exited")]
    SupervisorExited,
    #[error("the {} fork server was killed during start-up", .0.name())]
    ForkServerKilled(Framework),
    #[error("cannot create a process: `clone` returned {0}")]
    CloneFailed(i32),
    #[error("app process exited during start-up ({status}) {output}")]
    ExitedDuringStartup { status: ExitStatus, output: String },
    #[error("app process closed its channel during start-up: {output}")]
    ChannelClosedDuringStartup { output: String },
    #[error("cannot read `{field}` from `/proc/{pid}/status`")]
    MemoryUsageUnavailable { pid: i32, field: &'static str },
    #[error("cannot get the exit status of process {pid} ({kind}); is SIGCHLD ignored?")]
    ExitStatusLost { pid: i32, kind: io::ErrorKind },
    #[error("app process neither responded nor reached its CPU limit within {0:?}")]
    ResponseTimeout(Duration),
    #[error("app process did not exit within {0:?}")]
    ExitTimeout(Duration),
    #[error("app process was killed by another process ({0})")]
    Killed(ExitStatus),
    #[error("process was stopped by another process")]
    Stopped,
    #[error("`{}` was modified or deleted while the runtime was using it", .0.display())]
    RuntimeFileChanged(PathBuf),
}

impl From<ConfinementError> for SandboxError {
    fn from(error: ConfinementError) -> Self {
        Self::Unconfined(error)
    }
}

impl From<RuntimeError> for SandboxError {
    fn from(error: RuntimeError) -> Self {
        Self::Runtime(error)
    }
}

impl From<HostError> for SandboxError {
    fn from(error: HostError) -> Self {
        Self::Host(error)
    }
}
