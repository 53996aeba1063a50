//! Sends requests to an app, either as one batch or as a stateful session.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::{AppBundle, AppRequest, BatchResult, SandboxError, platform, recording};

/// Loads `app` in a new process, sends it `requests` in order, and terminates the process.
pub fn run_app(app: &AppBundle, requests: &[AppRequest]) -> Result<BatchResult, SandboxError> {
    ProcessLease::new().send_batch(app, &[], requests)
}

/// A running app, for callers whose later requests depend on earlier responses.
///
/// The app's process stays in an idle pool between calls. If it has been evicted, the next call replays all
/// earlier requests in a new process, so eviction does not affect the results.
#[derive(Debug)]
pub struct SandboxSession {
    app: AppBundle,
    history: Vec<AppRequest>,
    lease: ProcessLease,
}

impl SandboxSession {
    /// Creates a session without starting a process.
    pub fn new(app: AppBundle) -> Self {
        Self { app, history: Vec::new(), lease: ProcessLease::new() }
    }

    /// Sends `requests` in order. After an app failure, the next call restarts the app from its seed data. A
    /// call that returns `Err` leaves the session's state unchanged.
    pub fn send_requests(&mut self, requests: &[AppRequest]) -> Result<BatchResult, SandboxError> {
        let result = self.lease.send_batch(&self.app, &self.history, requests)?;
        match result.failure {
            Some(_) => self.history.clear(),
            None => self.history.extend_from_slice(requests),
        }
        Ok(result)
    }
}

/// Identifies an idle process without owning it, so that a forked host never uses its parent's processes.
#[derive(Debug)]
struct ProcessLease {
    id: u64,
}

impl ProcessLease {
    fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed) }
    }

    fn send_batch(
        &self,
        app: &AppBundle,
        history: &[AppRequest],
        requests: &[AppRequest],
    ) -> Result<BatchResult, SandboxError> {
        let result = platform::send_batch(self.id, app, history, requests)?;
        recording::record_batch(self.id, app, requests, &result);
        Ok(result)
    }
}

impl Drop for ProcessLease {
    fn drop(&mut self) {
        platform::release_process(self.id);
    }
}
