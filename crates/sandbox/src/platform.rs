//! The stub implementation for platforms that cannot confine an app.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    AppBundle, AppRequest, BatchResult, CacheDamage, ConfinementError, Framework, ReadOnlyPaths,
    RuntimeStatus, SandboxError,
};

pub(crate) fn send_batch(
    _lease_id: u64,
    _app: &AppBundle,
    _history: &[AppRequest],
    _requests: &[AppRequest],
) -> Result<BatchResult, SandboxError> {
    Err(ConfinementError::UnsupportedPlatform.into())
}

pub(crate) fn release_process(_lease_id: u64) {}

pub fn prepare_runtime(_framework: Framework) -> Result<RuntimeStatus, SandboxError> {
    Err(ConfinementError::UnsupportedPlatform.into())
}

pub struct PinnedRuntimes {
    pub read_only_paths: ReadOnlyPaths,
}

pub fn pin_runtimes(_frameworks: &[Framework]) -> Result<Arc<PinnedRuntimes>, SandboxError> {
    Err(ConfinementError::UnsupportedPlatform.into())
}

pub fn is_installed(_framework: Framework) -> Result<bool, SandboxError> {
    Err(ConfinementError::UnsupportedPlatform.into())
}

pub fn find_cache_damage(_framework: Framework) -> Result<Option<CacheDamage>, SandboxError> {
    Err(ConfinementError::UnsupportedPlatform.into())
}

pub fn get_cpu_time() -> Duration {
    Duration::ZERO
}
