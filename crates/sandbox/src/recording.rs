//! Records the sandbox's requests and responses, so that a benchmark can run the same workload unconfined.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::{AppBundle, AppRequest, AppResponse, BatchResult};

/// The app, requests and responses of one [`run_app`](crate::run_app) call or one
/// [`SandboxSession`](crate::SandboxSession).
#[derive(Clone, Debug)]
pub struct RecordedWorkload {
    pub app: AppBundle,
    pub exchanges: Vec<(AppRequest, AppResponse)>,
}

thread_local! {
    /// Workloads keyed by lease id, or `None` while this thread is not recording.
    static WORKLOADS: RefCell<Option<BTreeMap<u64, RecordedWorkload>>> = const { RefCell::new(None) };
}

/// Calls `action`, and returns its result and the workloads that it ran on this thread, oldest first.
pub fn record_workloads<T>(action: impl FnOnce() -> T) -> (T, Vec<RecordedWorkload>) {
    let outer_workloads = WORKLOADS.replace(Some(BTreeMap::new()));
    let result = action();
    (result, WORKLOADS.replace(outer_workloads).into_iter().flat_map(BTreeMap::into_values).collect())
}

/// Appends a batch to the workload of `lease_id`, if this thread is recording.
pub(crate) fn record_batch(lease_id: u64, app: &AppBundle, requests: &[AppRequest], result: &BatchResult) {
    WORKLOADS.with_borrow_mut(|workloads| {
        if let Some(workloads) = workloads {
            let workload = workloads
                .entry(lease_id)
                .or_insert_with(|| RecordedWorkload { app: app.clone(), exchanges: Vec::new() });
            workload.exchanges.extend(requests.iter().cloned().zip(result.responses.iter().cloned()));
        }
    });
}
