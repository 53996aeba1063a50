//! `--reserved-cores`: the CPU affinity of worker threads, which the applications that they start inherit.

use crate::error::ServerError;

/// The cores that worker threads may use.
#[derive(Clone, Copy)]
pub(crate) struct WorkerAffinity(#[cfg(target_os = "linux")] rustix::thread::CpuSet);

#[cfg(target_os = "linux")]
impl WorkerAffinity {
    /// Returns the process's affinity without its first `reserved_count` cores.
    pub fn new(reserved_count: usize) -> Result<Self, ServerError> {
        let allowed_cores = rustix::thread::sched_getaffinity(None).map_err(std::io::Error::from)?;
        let core_count = allowed_cores.count() as usize;
        if reserved_count >= core_count {
            return Err(ServerError::TooManyReservedCores { reserved_count, core_count });
        }
        let mut worker_cores = allowed_cores;
        let core_indices = (0..rustix::thread::CpuSet::MAX_CPU).filter(|core| allowed_cores.is_set(*core));
        for core in core_indices.take(reserved_count) {
            worker_cores.unset(core);
        }
        Ok(Self(worker_cores))
    }

    /// Sets the calling thread's affinity. It stays unchanged if the process may no longer use these cores.
    pub fn apply_to_current_thread(&self) {
        let _ = rustix::thread::sched_setaffinity(None, &self.0);
    }
}

#[cfg(not(target_os = "linux"))]
impl WorkerAffinity {
    pub fn new(_reserved_count: usize) -> Result<Self, ServerError> {
        Err(ServerError::AffinityUnsupported)
    }

    pub fn apply_to_current_thread(&self) {}
}
