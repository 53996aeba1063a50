//! The state that all requests share, apart from the sessions.

use std::sync::Arc;

use appsec_gym_core::{Environment, ResetOptions, ScenarioConfig};
use appsec_gym_registry::Gym;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api_error::Result;
use crate::auth::{Role, TokenAuthenticator};
use crate::config::Config;
use crate::error::ServerError;
use crate::metrics::ServerMetrics;
use crate::origin::OriginValidator;
use crate::recorder::EpisodeRecorder;
use crate::workers::WorkerPool;

pub(crate) struct ServerState {
    pub gym: Gym,
    pub origin_validator: OriginValidator,
    pub authenticator: TokenAuthenticator,
    pub workers: WorkerPool,
    pub recorder: Option<EpisodeRecorder>,
    pub has_runs: bool,
    pub metrics: ServerMetrics,
    pub shutdown: CancellationToken,
    pub connection_tasks: TaskTracker,
    /// Held while a `/baseline` job runs.
    pub baseline_lock: Arc<tokio::sync::Mutex<()>>,
}

impl ServerState {
    pub fn new(gym: Gym, config: &Config, origin_validator: OriginValidator) -> Result<Self, ServerError> {
        let metrics = ServerMetrics::new(&gym).map_err(ServerError::Metrics)?;
        let recorder =
            config.record.as_ref().map(|directory| EpisodeRecorder::open(directory, &config.record_as));
        let shutdown = CancellationToken::new();
        Ok(Self {
            gym,
            origin_validator,
            authenticator: TokenAuthenticator::new(config.resolve_token(), config.public_solutions),
            workers: WorkerPool::new(config, &metrics, shutdown.clone())?,
            recorder: recorder.transpose()?,
            has_runs: !config.runs.is_empty(),
            metrics,
            shutdown,
            connection_tasks: TaskTracker::new(),
            baseline_lock: Arc::default(),
        })
    }

    /// Validates `options`, checks that `role` may set their seed, and returns their environment.
    pub fn validate_reset_options(
        &self,
        options: &ResetOptions,
        role: Role,
    ) -> Result<&Arc<dyn Environment>> {
        let (environment, config) = self.gym.resolve_options(options.clone())?;
        if options.seed.is_some() {
            role.authorize_private_split(&config, "choosing a seed")?;
        }
        Ok(environment)
    }

    pub fn is_generated_task(&self, config: &ScenarioConfig) -> Result<bool> {
        let (_, task) = self.gym.find_task(Some(&config.options.task_id))?;
        Ok(task.is_generated())
    }

    /// Checks that `role` may execute `operation`, which yields or confirms the answers of the scenario `config`.
    /// The answers of classic tasks are published.
    pub fn authorize_solution(&self, role: Role, config: &ScenarioConfig, operation: &str) -> Result<()> {
        role.authorize_private_split(config, operation)?;
        if self.is_generated_task(config)? {
            role.require_role(Role::SolutionReader, &format!("{operation} on a generated task"))?;
        }
        Ok(())
    }
}
