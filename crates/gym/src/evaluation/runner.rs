//! The worker threads of an evaluation.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use appsec_gym_core::trajectory::{Trajectory, TrajectoryHeader};
use appsec_gym_core::{Error, ResetOptions};

use super::agent::PreparedAgent;
use super::error::EpisodeError;
use super::{AgentConfig, Evaluation, EvaluationPlan, ResultCollector};
use crate::Gym;
use crate::run_store::{EpisodeRecord, EpisodeResult, StopReason, TokenUsage};

/// The run stops after this many consecutive episodes without a score.
const MAX_CONSECUTIVE_FAILURES: usize = 20;
const DEFAULT_MODEL_CONCURRENCY: usize = 8;

/// Receives each finished episode, on any thread. Previously stored episodes come first, without trajectories.
pub type EpisodeObserver<'a> = &'a (dyn Fn(&EpisodeRecord, Option<&Trajectory>) + Sync);

/// The options of a run that do not affect scores.
#[derive(Default, Clone, Copy)]
pub struct RunOptions<'a> {
    /// The run's directory. Episodes that already have a score in it are skipped.
    pub output_directory: Option<&'a Path>,
    /// The number of concurrent episodes; by default 8 for a model, and otherwise one per core.
    pub concurrency: Option<usize>,
    /// A flag that stops the run when set.
    pub interrupt: Option<&'a AtomicBool>,
    pub observer: Option<EpisodeObserver<'a>>,
}

impl RunOptions<'_> {
    fn is_interrupted(&self) -> bool {
        self.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

impl Gym {
    pub fn evaluate_agent(
        &self,
        plan: &EvaluationPlan,
        agent_config: &AgentConfig,
        options: RunOptions<'_>,
    ) -> Result<Evaluation, Error> {
        let (collector, agent) =
            ResultCollector::open(self, plan, agent_config, options.output_directory, &|| {
                options.is_interrupted()
            })?;
        if let Some(observer) = options.observer {
            collector.results.iter().filter_map(OnceLock::get).for_each(|record| observer(record, None));
        }
        let default_concurrency = match &agent {
            PreparedAgent::Model(model_agent) => {
                model_agent.add_used_tokens(collector.used_tokens);
                DEFAULT_MODEL_CONCURRENCY
            }
            _ => std::thread::available_parallelism().map_or(1, usize::from),
        };
        let runner = EpisodeRunner {
            gym: self,
            agent,
            options,
            collector: &collector,
            next_index: AtomicUsize::new(0),
            consecutive_failures: AtomicUsize::new(0),
            stop_request: Mutex::new(None),
        };
        std::thread::scope(|scope| {
            for _ in 1..options.concurrency.unwrap_or(default_concurrency).min(collector.headers.len()) {
                // If a spawn fails, the existing threads run the remaining episodes.
                if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, || runner.run_worker()) {
                    tracing::warn!("concurrency is reduced: cannot start a thread: {error}");
                    break;
                }
            }
            runner.run_worker();
        });
        let stop_reason =
            runner.stop_request.into_inner().unwrap_or_else(PoisonError::into_inner).transpose()?;
        // Each episode checks this at its start, which leaves changes during the last ones.
        if let PreparedAgent::Command(agent) = &runner.agent {
            agent.verify_conditions()?;
        }
        Ok(collector.finish_run(stop_reason))
    }
}

/// The state that the worker threads of one run share.
struct EpisodeRunner<'a> {
    gym: &'a Gym,
    agent: PreparedAgent<'a>,
    options: RunOptions<'a>,
    collector: &'a ResultCollector,
    next_index: AtomicUsize,
    consecutive_failures: AtomicUsize,
    /// The first reason to start no further episodes.
    stop_request: Mutex<Option<Result<StopReason, Error>>>,
}

impl EpisodeRunner<'_> {
    fn run_worker(&self) {
        let ResultCollector { headers, results, .. } = self.collector;
        while self.stop_request.lock().is_ok_and(|request| request.is_none()) {
            let index = self.next_index.fetch_add(1, Ordering::Relaxed);
            let (Some(header), Some(slot)) = (headers.get(index), results.get(index)) else { return };
            if slot.get().is_none()
                && let Some(record) = self.run_and_store_episode(header)
            {
                slot.get_or_init(|| record);
            }
        }
    }

    fn request_stop(&self, reason: Result<StopReason, Error>) {
        self.stop_request.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(reason);
    }

    fn run_and_store_episode(&self, header: &TrajectoryHeader) -> Option<EpisodeRecord> {
        let mut usage = TokenUsage::default();
        let (result, trajectory) = match self.run_episode(header, &mut usage) {
            Ok(trajectory) => {
                self.consecutive_failures.store(0, Ordering::Relaxed);
                (EpisodeResult::Scored(trajectory.outcome.clone()), Some(trajectory))
            }
            Err(error) => {
                // Tokens that a discarded episode used still count against the budget.
                let discarded = (usage.total_tokens() > 0).then_some(EpisodeResult::Stopped);
                (self.handle_error(error).or(discarded)?, None)
            }
        };
        let usage = matches!(self.agent, PreparedAgent::Model(_)).then_some(usage);
        let mut record = EpisodeRecord { header: header.clone(), result, usage, bytes: None, client: None };
        if let Some(writer) = &self.collector.writer {
            record = writer
                .append_episode(record, trajectory.as_ref())
                // A built-in agent's episode costs less to repeat than to sync.
                .and_then(|record| match self.agent {
                    PreparedAgent::BuiltIn(_) => Ok(record),
                    _ => writer.sync_files().map(|()| record),
                })
                .map_err(|error| self.request_stop(Err(error.into())))
                .ok()?;
        }
        if let Some(observer) = self.options.observer {
            observer(&record, trajectory.as_ref());
        }
        Some(record)
    }

    /// Stops the run if `error` requires it, and returns the result to store, if any.
    fn handle_error(&self, error: EpisodeError) -> Option<EpisodeResult> {
        let (result, cause, is_permanent) = match error {
            EpisodeError::Environment(error) => {
                (EpisodeResult::EnvironmentError(error.to_string()), error.to_string(), false)
            }
            EpisodeError::Endpoint { cause, is_permanent } => {
                (EpisodeResult::EndpointError(cause.clone()), cause, is_permanent)
            }
            EpisodeError::Fatal(error) => {
                self.request_stop(Err(error));
                return None;
            }
            EpisodeError::Stopped(reason) => {
                self.request_stop(Ok(reason));
                return None;
            }
        };
        let failure_count = self.consecutive_failures.fetch_add(1, Ordering::Relaxed) + 1;
        if is_permanent || failure_count >= MAX_CONSECUTIVE_FAILURES {
            self.request_stop(Ok(StopReason::Failing(cause)));
        }
        Some(result)
    }

    fn run_episode(
        &self,
        header: &TrajectoryHeader,
        usage: &mut TokenUsage,
    ) -> Result<Trajectory, EpisodeError> {
        let is_interrupted = || self.options.is_interrupted();
        if is_interrupted() {
            return Err(EpisodeError::Stopped(StopReason::Interrupted));
        }
        let options = ResetOptions::from(header.options.clone());
        let trajectory = match &self.agent {
            PreparedAgent::BuiltIn(name) => self.gym.run_agent(options, name)?.take_trajectory(name)?,
            PreparedAgent::Model(agent) => {
                let result = agent.run_episode(self.gym, options, usage, &is_interrupted);
                if let Some(reason) = agent.policy_stop() {
                    self.request_stop(Ok(reason.clone()));
                }
                result?
            }
            PreparedAgent::Command(agent) => agent.run_episode(self.gym, header, &is_interrupted)?,
        };
        // Replay needs the effective options, since importing a command's changes may raise the step limit.
        let header = TrajectoryHeader { options: trajectory.header.options, ..header.clone() };
        Ok(Trajectory { header, ..trajectory })
    }
}
