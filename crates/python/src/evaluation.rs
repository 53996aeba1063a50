//! Runs an evaluation in one process, or in shards.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, PoisonError};

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_registry::evaluation::{
    AgentConfig, Evaluation, EvaluationPlan, ResultCollector, RunOptions, read_dataset,
};
use appsec_gym_registry::model_client::ModelSettings;
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::{EpisodeRecord, StopReason};
use appsec_gym_registry::{Gym, parse_reset_options};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{BindingError, ExecutionError, Result, UsageError};
use crate::gym::PyGym;
use crate::json::{deserialize_object, to_python};
use crate::thread_pool::{SIGNAL_POLL_INTERVAL, WorkloadKind, get_thread_pool};

/// The maximum number of trajectories queued for `on_episode`.
const TRAJECTORY_QUEUE_CAPACITY: usize = 64;

/// The arguments of `appsec_gym.evaluate`. Error messages quote the field names, so they match its keywords.
#[derive(Deserialize)]
struct EvaluationKeywords {
    tasks: Vec<String>,
    difficulty: Vec<u8>,
    options: Value,
    episodes: u64,
    attempts: u32,
    agent: String,
    model: ModelSettings,
    out: Option<PathBuf>,
    concurrency: Option<usize>,
    baselines: bool,
    agent_name: Option<String>,
    dataset: Option<Vec<Value>>,
    /// The first and last seed of a shard.
    shard_seeds: Option<[u64; 2]>,
}

struct EvaluationRequest {
    plan: EvaluationPlan,
    agent: AgentConfig,
    output_directory: Option<PathBuf>,
    concurrency: Option<usize>,
    includes_baselines: bool,
}

impl EvaluationRequest {
    fn from_python(request: &Bound<'_, PyAny>) -> Result<Self> {
        let keywords: EvaluationKeywords = deserialize_object(request)?;
        Ok(Self {
            plan: EvaluationPlan {
                tasks: keywords.tasks,
                difficulties: keywords.difficulty,
                options: parse_reset_options(&keywords.options)?,
                episodes: keywords.episodes,
                attempts: keywords.attempts,
                dataset: keywords
                    .dataset
                    .map(|rows| rows.iter().map(parse_reset_options).collect())
                    .transpose()?,
                agent_name: keywords.agent_name,
                shard_seeds: keywords.shard_seeds.map(|[first, last]| first..=last),
            },
            agent: match keywords.agent.as_str() {
                "llm" => AgentConfig::Model(keywords.model),
                _ => AgentConfig::BuiltIn(keywords.agent),
            },
            output_directory: keywords.out,
            concurrency: keywords.concurrency,
            includes_baselines: keywords.baselines,
        })
    }

    /// Returns the report of `evaluation`, and writes it to `output_directory` if that is set.
    fn build_report<'py>(
        &self,
        py: Python<'py>,
        gym: &Gym,
        evaluation: Evaluation,
    ) -> Result<Bound<'py, PyAny>> {
        let mut report = RunReport::from_evaluation(&evaluation);
        if self.includes_baselines {
            let pool = get_thread_pool(py, WorkloadKind::CpuBound)?;
            report.baselines = py.detach(|| pool.install(|| gym.compute_baselines(&evaluation.records)))?;
        }
        if let Some(directory) = &self.output_directory {
            report.write_json(directory)?;
        }
        to_python(py, &report)
    }
}

#[pyfunction]
pub fn read_dataset_rows(py: Python<'_>, path: PathBuf) -> Result<Bound<'_, PyAny>> {
    to_python(py, &read_dataset(&path)?)
}

/// Runs episodes on other threads, while this one checks for signals and passes each trajectory to `on_episode`.
#[pyfunction]
pub fn run_evaluation<'py>(
    py: Python<'py>,
    gym: &PyGym,
    request: &Bound<'py, PyAny>,
    on_episode: Option<Py<PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let request = EvaluationRequest::from_python(request)?;
    let (interrupt, has_callback) = (AtomicBool::new(false), on_episode.is_some());
    let run_episodes = |sender: SyncSender<Trajectory>| {
        let observer = |_: &EpisodeRecord, trajectory: Option<&Trajectory>| {
            if let Some(trajectory) = trajectory.filter(|_| has_callback) {
                // The receiver is dropped only after an exception, which interrupts the evaluation.
                let _ = sender.send(trajectory.clone());
            }
        };
        let run_options = RunOptions {
            output_directory: request.output_directory.as_deref(),
            concurrency: request.concurrency,
            interrupt: Some(&interrupt),
            observer: Some(&observer),
        };
        gym.gym.evaluate_agent(&request.plan, &request.agent, run_options)
    };
    let evaluation = py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(TRAJECTORY_QUEUE_CAPACITY);
            let worker = std::thread::Builder::new().spawn_scoped(scope, || run_episodes(sender))?;
            forward_trajectories(receiver, on_episode.as_ref())
                .inspect_err(|_| interrupt.store(true, Ordering::Relaxed))?;
            Ok::<_, BindingError>(worker.join().map_err(|_| ExecutionError::EvaluationPanicked)??)
        })
    })?;
    request.build_report(py, &gym.gym, evaluation)
}

/// Passes trajectories to `on_episode` until `receiver` disconnects, or the callback or a signal handler raises.
fn forward_trajectories(receiver: Receiver<Trajectory>, on_episode: Option<&Py<PyAny>>) -> PyResult<()> {
    loop {
        let trajectory = match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
            Ok(trajectory) => Some(trajectory),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        Python::attach(|py| {
            if let (Some(trajectory), Some(on_episode)) = (&trajectory, on_episode) {
                on_episode.call1(py, (to_python(py, trajectory)?,))?;
            }
            py.check_signals()
        })?;
    }
}

#[derive(Serialize, Deserialize)]
struct ShardResult {
    episodes: Vec<(EpisodeRecord, Option<Trajectory>)>,
    #[serde(rename = "stopped")]
    stop_reason: Option<StopReason>,
}

/// Runs one shard and returns its serialized result for [`PyShardCollector`]. It writes no files.
#[pyfunction]
pub fn run_shard(py: Python<'_>, gym: &PyGym, request: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    let request = EvaluationRequest::from_python(request)?;
    let episodes = Mutex::new(Vec::new());
    let observer = |record: &EpisodeRecord, trajectory: Option<&Trajectory>| {
        let episode = (record.clone(), trajectory.filter(|_| request.output_directory.is_some()).cloned());
        episodes.lock().unwrap_or_else(PoisonError::into_inner).push(episode);
    };
    let run_options =
        RunOptions { concurrency: request.concurrency, observer: Some(&observer), ..RunOptions::default() };
    let stop_reason =
        py.detach(|| gym.gym.evaluate_agent(&request.plan, &request.agent, run_options))?.stop_reason;
    let episodes = episodes.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(serde_json::to_vec(&ShardResult { episodes, stop_reason })?)
}

/// Merges the results of shards into one run.
#[pyclass(name = "ShardCollector", module = "appsec_gym._native")]
pub struct PyShardCollector {
    gym: Gym,
    request: EvaluationRequest,
    /// `None` after `finish_run` or `close`.
    collector: Option<ResultCollector>,
    stop_reason: Option<StopReason>,
}

impl PyShardCollector {
    fn get_collector(&mut self) -> Result<&mut ResultCollector> {
        Ok(self.collector.as_mut().ok_or(UsageError::CollectorClosed)?)
    }
}

#[pymethods]
impl PyShardCollector {
    #[new]
    fn new(py: Python<'_>, gym: &PyGym, request: &Bound<'_, PyAny>) -> Result<Self> {
        let request = EvaluationRequest::from_python(request)?;
        let collector = py.detach(|| {
            gym.gym.open_collector(&request.plan, &request.agent, request.output_directory.as_deref())
        })?;
        Ok(Self { gym: gym.gym.clone(), request, collector: Some(collector), stop_reason: None })
    }

    fn list_missing_seeds(&mut self) -> Result<Vec<u64>> {
        Ok(self.get_collector()?.list_missing_seeds())
    }

    fn count_used_tokens(&mut self) -> Result<u64> {
        Ok(self.get_collector()?.used_tokens)
    }

    /// Adds a result of [`run_shard`]. Returns `false` once any shard has stopped the run.
    fn add_shard(&mut self, shard: &[u8]) -> Result<bool> {
        let ShardResult { episodes, stop_reason } = serde_json::from_slice(shard)?;
        for (record, trajectory) in episodes {
            self.get_collector()?.add_episode(record, trajectory.as_ref())?;
        }
        self.stop_reason = self.stop_reason.take().or(stop_reason);
        Ok(self.stop_reason.is_none())
    }

    /// Closes the run and returns its report.
    fn finish_run<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let collector = self.collector.take().ok_or(UsageError::CollectorClosed)?;
        self.request.build_report(py, &self.gym, collector.finish_run(self.stop_reason.take()))
    }

    /// Unlocks the run directory. Otherwise a traceback that references this object would keep it locked.
    fn close(&mut self) {
        self.collector = None;
    }
}
