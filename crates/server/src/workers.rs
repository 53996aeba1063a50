//! A thread pool for blocking jobs, with a bounded queue.

use std::convert::Infallible;
use std::sync::Arc;

use appsec_gym_core::EnvironmentError;
use prometheus::{Histogram, IntGauge};
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use crate::affinity::WorkerAffinity;
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::config::Config;
use crate::error::ServerError;
use crate::metrics::{GaugeGuard, ServerMetrics};

/// The memory limit for the parsed requests of all queued and running jobs. The largest valid request fits.
const MAX_TOTAL_REQUEST_BYTES: usize = 512 << 20;

pub(crate) struct WorkerPool {
    thread_permits: Arc<Semaphore>,
    affinity: Option<WorkerAffinity>,
    /// One permit per byte of [`MAX_TOTAL_REQUEST_BYTES`].
    memory_permits: Semaphore,
    max_queued_jobs: usize,
    shutdown: CancellationToken,
    queued_jobs: IntGauge,
    running_jobs: IntGauge,
    job_seconds: Histogram,
}

impl WorkerPool {
    pub fn new(
        config: &Config,
        metrics: &ServerMetrics,
        shutdown: CancellationToken,
    ) -> Result<Self, ServerError> {
        Ok(Self {
            thread_permits: Arc::new(Semaphore::new(config.resolve_worker_count())),
            affinity: (config.reserved_cores > 0)
                .then(|| WorkerAffinity::new(config.reserved_cores))
                .transpose()?,
            memory_permits: Semaphore::new(MAX_TOTAL_REQUEST_BYTES),
            max_queued_jobs: config.max_queued as usize,
            shutdown,
            queued_jobs: metrics.jobs_queued.clone(),
            running_jobs: metrics.jobs_running.clone(),
            job_seconds: metrics.job_seconds.clone(),
        })
    }

    /// Runs `job`, whose parsed request takes `request_bytes`, on a worker thread. A job that is rejected, or
    /// dropped while queued, has not started. A job that has started runs to completion.
    pub async fn run_job<T: Send + 'static>(
        &self,
        request_bytes: usize,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.thread_permits.available_permits() == 0
            && self.queued_jobs.get() as usize >= self.max_queued_jobs
        {
            return Err(ErrorCode::Overloaded.with_message(format_args!(
                "every worker is busy and {} requests are queued; nothing was executed, so retry the request",
                self.max_queued_jobs
            )));
        }
        let permit_count = request_bytes.try_into().unwrap_or(u32::MAX);
        let Ok(_memory_permit) = self.memory_permits.try_acquire_many(permit_count) else {
            return Err(ErrorCode::Overloaded.with_message(format_args!(
                "queued requests would exceed {MAX_TOTAL_REQUEST_BYTES} bytes; nothing was executed, so retry the \
                 request"
            )));
        };
        let cancellation = async {
            self.shutdown.cancelled().await;
            ApiError::shutting_down(ErrorCode::Overloaded)
        };
        self.enqueue_job(cancellation, job).await?.map_err(EnvironmentError::new)?
    }

    /// Runs `job` regardless of the limits and of shutdown. It counts as queued, which throttles new jobs.
    pub async fn run_required_job(&self, job: impl FnOnce() + Send + 'static) {
        if let Ok(Err(error)) = self.enqueue_job(std::future::pending::<Infallible>(), job).await {
            tracing::error!("a worker job failed: {error}");
        }
    }

    /// Waits for a thread and runs `job`, unless `cancellation` completes first.
    async fn enqueue_job<T: Send + 'static, Reason>(
        &self,
        cancellation: impl Future<Output = Reason>,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Result<T, JoinError>, Reason> {
        let queued_guard = GaugeGuard::new(&self.queued_jobs);
        let thread_permit = tokio::select! {
            thread_permit = Arc::clone(&self.thread_permits).acquire_owned() => thread_permit,
            reason = cancellation => return Err(reason),
        };
        drop(queued_guard);
        let running_guards =
            (thread_permit, GaugeGuard::new(&self.running_jobs), self.job_seconds.start_timer());
        let affinity = self.affinity;
        let job = move || {
            let _running_guards = running_guards;
            affinity.iter().for_each(WorkerAffinity::apply_to_current_thread);
            job()
        };
        Ok(tokio::task::spawn_blocking(job).await)
    }
}
