//! Runs one call on many sessions in parallel, without the GIL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use appsec_gym_core::Step;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::driver::{DriverCommand, DriverRequest, EpisodeDriver};
use crate::error::{BatchError, Result, UsageError};
use crate::json::{JsonText, extract_reset_options};
use crate::session::PySession;
use crate::step::PyStep;
use crate::thread_pool::{SIGNAL_POLL_INTERVAL, WorkloadKind, get_thread_pool, run_in_parallel};

/// The number of calls that a thread takes at a time when each lasts microseconds.
const CPU_BOUND_CHUNK_SIZE: usize = 8;

#[pyclass(name = "Batch", module = "appsec_gym._native", frozen)]
pub struct PyBatch {
    sessions: Vec<Py<PySession>>,
}

/// The result for each session, or `None` for one that is skipped.
type BatchResults = Vec<Option<Result<Arc<Step>>>>;

struct BatchJob<'a> {
    driver: &'a mut EpisodeDriver,
    /// `None` if the session is skipped.
    request: Option<DriverRequest>,
    result: Option<Result<Arc<Step>>>,
}

/// A request that a worker thread has executed on a detached episode.
struct ExecutedRequest {
    index: usize,
    driver: EpisodeDriver,
    request: DriverRequest,
    result: Result<Arc<Step>>,
}

impl PyBatch {
    /// Parses one of `requests` per session, then runs them on all cores. A None request skips its session.
    fn run_requests<'py>(
        &self,
        py: Python<'py>,
        requests: &[Bound<'py, PyAny>],
        parse_request: impl Fn(&Bound<'py, PyAny>) -> Result<DriverRequest>,
    ) -> Result<Bound<'py, PyList>> {
        let (expected, actual) = (self.sessions.len(), requests.len());
        if actual != expected {
            return Err(UsageError::BatchSizeMismatch { expected, actual }.into());
        }
        let mut drivers =
            self.sessions.iter().map(|session| session.get().lock_driver()).collect::<Result<Vec<_>>>()?;
        let is_blocking = drivers.iter().any(|driver| driver.is_blocking());
        let mut jobs = Vec::with_capacity(requests.len());
        for (driver, request) in drivers.iter_mut().zip(requests) {
            let request = if request.is_none() { None } else { Some(parse_request(request)?) };
            jobs.push(BatchJob { driver, request, result: None });
        }
        let results = if is_blocking { run_blocking_jobs(py, jobs)? } else { run_cpu_bound_jobs(py, jobs)? };
        Ok(build_result_list(py, results.into_iter())?)
    }
}

fn run_cpu_bound_jobs(py: Python<'_>, mut jobs: Vec<BatchJob<'_>>) -> Result<BatchResults> {
    let pool = get_thread_pool(py, WorkloadKind::CpuBound)?;
    py.detach(|| {
        run_in_parallel(pool, &mut jobs, CPU_BOUND_CHUNK_SIZE, |job| {
            job.result = job.request.take().map(|request| job.driver.run_request(request));
        });
    });
    Ok(jobs.into_iter().map(|job| job.result).collect())
}

/// Runs jobs that may wait on a server or an app, while this thread checks for signals. After an interrupt it
/// returns at once, and every episode is as it was before the call.
fn run_blocking_jobs(py: Python<'_>, mut jobs: Vec<BatchJob<'_>>) -> Result<BatchResults> {
    let pool = get_thread_pool(py, WorkloadKind::Blocking)?;
    let (sender, receiver) = mpsc::channel();
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for (index, job) in jobs.iter_mut().enumerate() {
        let Some(mut request) = job.request.take() else { continue };
        let (mut driver, sender, is_interrupted) =
            (job.driver.detach_episode(), sender.clone(), is_interrupted.clone());
        pool.spawn_fifo(move || {
            if !is_interrupted.load(Ordering::Relaxed) {
                let result = driver.execute_request(&mut request);
                // The receiver is dropped only after an interrupt.
                let _ = sender.send(ExecutedRequest { index, driver, request, result });
            }
        });
    }
    drop(sender);
    let executed_requests =
        py.detach(|| receive_all(receiver)).inspect_err(|_| is_interrupted.store(true, Ordering::Relaxed))?;
    for ExecutedRequest { index, driver, request, result } in executed_requests {
        let Some(job) = jobs.get_mut(index) else { continue };
        *job.driver = driver;
        if let Ok(step) = &result {
            job.driver.commit_request(request, step);
        }
        job.result = Some(result);
    }
    Ok(jobs.into_iter().map(|job| job.result).collect())
}

/// Receives until all senders are dropped, or a signal handler raises an exception.
fn receive_all<T>(receiver: Receiver<T>) -> PyResult<Vec<T>> {
    let (mut items, mut next_check) = (Vec::new(), Instant::now() + SIGNAL_POLL_INTERVAL);
    loop {
        match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
            Ok(item) => items.push(item),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(items),
        }
        if Instant::now() >= next_check {
            Python::attach(|py| py.check_signals())?;
            next_check = Instant::now() + SIGNAL_POLL_INTERVAL;
        }
    }
}

/// Returns the list of steps. If any of `results` is an error, raises a `BatchError` that contains the whole list,
/// so that the other episodes' steps are not lost.
fn build_result_list(
    py: Python<'_>,
    results: impl Iterator<Item = Option<Result<Arc<Step>>>>,
) -> PyResult<Bound<'_, PyList>> {
    let (list, mut has_error) = (PyList::empty(py), false);
    for result in results {
        match result.transpose() {
            Ok(step) => list.append(step.map(PyStep::from))?,
            Err(error) => {
                has_error = true;
                list.append(PyErr::from(error))?;
            }
        }
    }
    if has_error { Err(BatchError::new_err((list.unbind(),))) } else { Ok(list) }
}

#[pymethods]
impl PyBatch {
    #[new]
    fn new(sessions: Vec<Py<PySession>>) -> Self {
        Self { sessions }
    }

    fn reset<'py>(&self, py: Python<'py>, options: Vec<Bound<'py, PyAny>>) -> Result<Bound<'py, PyList>> {
        self.run_requests(py, &options, |options| extract_reset_options(options).map(DriverRequest::Reset))
    }

    fn step<'py>(&self, py: Python<'py>, actions: Vec<Bound<'py, PyAny>>) -> Result<Bound<'py, PyList>> {
        let parse_action = |action: &Bound<'py, PyAny>| {
            Ok(DriverRequest::Command(DriverCommand::Step(JsonText::from_action(action)?)))
        };
        self.run_requests(py, &actions, parse_action)
    }

    /// Finishes each session whose item in `selection` is not None.
    fn finish<'py>(&self, py: Python<'py>, selection: Vec<Bound<'py, PyAny>>) -> Result<Bound<'py, PyList>> {
        self.run_requests(py, &selection, |_| Ok(DriverRequest::Command(DriverCommand::Finish)))
    }
}
