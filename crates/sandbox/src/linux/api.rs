//! The functions that every platform provides, and the retry policy.

use std::sync::Arc;
use std::time::Duration;

use super::install::RuntimeLayout;
use super::pinning::PinnedRuntimes;
use super::supervisor::Supervisor;
use super::{integrity, sys};
use crate::{
    AppBundle, AppFailure, AppRequest, BatchResult, CacheDamage, Framework, HostError, RuntimeStatus,
    SandboxError,
};

/// Apps are deterministic, so a batch can be retried after a host error, such as an external SIGKILL.
const MAX_ATTEMPTS: usize = 10;
/// Lower than [`MAX_ATTEMPTS`], because each timeout takes minutes.
const MAX_TIMEOUTS: usize = 3;

/// Sends `requests` to the process of `lease_id`, and retries after a host error or a crash.
pub(crate) fn send_batch(
    lease_id: u64,
    app: &AppBundle,
    history: &[AppRequest],
    requests: &[AppRequest],
) -> Result<BatchResult, SandboxError> {
    let supervisor = Supervisor::get_or_start()?;
    let run_batch = || retry_host_errors(|| supervisor.send_batch(lease_id, app, history, requests));
    match run_batch()? {
        // A crash caused by the app is reproducible. A single crash may be the runtime's, and is not scored.
        BatchResult { failure: Some(AppFailure::Crashed), .. } => run_batch(),
        result => Ok(result),
    }
}

fn retry_host_errors<T>(run_attempt: impl Fn() -> Result<T, SandboxError>) -> Result<T, SandboxError> {
    let (mut attempt_count, mut timeout_count) = (0, 0);
    loop {
        let error = match run_attempt() {
            Err(SandboxError::Host(error)) => error,
            result => return result,
        };
        attempt_count += 1;
        timeout_count +=
            usize::from(matches!(error, HostError::ResponseTimeout(_) | HostError::ExitTimeout(_)));
        if attempt_count == MAX_ATTEMPTS || timeout_count == MAX_TIMEOUTS {
            return Err(error.into());
        }
    }
}

/// Terminates the idle process of `lease_id`, if there is one.
pub(crate) fn release_process(lease_id: u64) {
    if let Some(supervisor) = Supervisor::get_current() {
        supervisor.take_idle_process(lease_id);
    }
}

/// Installs the runtime of `framework` if it is missing or damaged, starts it, and checks its confinement.
pub fn prepare_runtime(framework: Framework) -> Result<RuntimeStatus, SandboxError> {
    let supervisor = Supervisor::get_or_start()?;
    retry_host_errors(|| supervisor.with_fork_server(framework, |server| Ok(server.status.clone())))
}

/// Resolves and installs the runtimes of `frameworks`. Until the result is dropped, this process starts only those
/// interpreters, and runs no probe or installer. A runtime that is unavailable now fails when an app needs it.
pub fn pin_runtimes(frameworks: &[Framework]) -> Result<Arc<PinnedRuntimes>, SandboxError> {
    let supervisor = Supervisor::get_or_start()?;
    let runtimes = Arc::new(PinnedRuntimes::new(frameworks).map_err(HostError::Io)?);
    supervisor.add_pinned_runtimes(&runtimes);
    Ok(runtimes)
}

/// Returns whether the packages of `framework` are in the cache. [`find_cache_damage`] verifies them.
pub fn is_installed(framework: Framework) -> Result<bool, SandboxError> {
    Ok(RuntimeLayout::resolve(framework)?.packages_directory.is_dir())
}

/// Verifies the contents of the installed packages of `framework`, without repairing them.
pub fn find_cache_damage(framework: Framework) -> Result<Option<CacheDamage>, SandboxError> {
    Ok(integrity::verify_directory(&RuntimeLayout::resolve(framework)?.packages_directory).err())
}

/// Returns the total CPU time of the fork servers and of all app processes that have exited.
pub fn get_cpu_time() -> Duration {
    Supervisor::get_current().map_or(Duration::ZERO, Supervisor::sum_fork_server_cpu_time)
        + sys::get_reaped_cpu_time()
}
