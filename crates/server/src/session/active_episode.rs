use std::sync::Arc;

use appsec_gym_core::{EnvironmentError, Episode, ResetOptions, Step};
use serde_json::Value;

use crate::api_error::{ErrorCode, Result};
use crate::json_size::estimate_value_bytes;
use crate::metrics::EnvironmentCounters;
use crate::recorder::RecordingError;
use crate::seeds::generate_seed;
use crate::state::ServerState;

/// The memory limit for a recorded episode's steps, which are kept until it ends. It allows millions of tokens.
const MAX_RECORDED_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
enum ActiveEpisodeError {
    #[error("the environment `{0}` is not registered")]
    UnregisteredEnvironment(&'static str),
    #[error("the server was stopped")]
    ServerStopped,
}

/// A client's request to advance an episode.
pub(crate) enum EpisodeCommand {
    Step(Value),
    /// A step that defers grading to a later `Finish`.
    StepUngraded(Value),
    Finish,
}

impl EpisodeCommand {
    pub fn estimate_bytes(&self) -> usize {
        match self {
            Self::Step(action) | Self::StepUngraded(action) => estimate_value_bytes(action),
            Self::Finish => 0,
        }
    }
}

/// An episode with its metrics counters and recorded size.
pub(crate) struct ActiveEpisode {
    pub episode: Episode,
    /// Whether the server drew the seed, in which case no other episode is known to have this scenario.
    pub is_seed_generated: bool,
    counters: Arc<EnvironmentCounters>,
    recorded_bytes: usize,
}

impl ActiveEpisode {
    /// Starts an episode, and returns it with its initial step.
    pub fn new(state: &ServerState, mut options: ResetOptions) -> Result<(Self, Step)> {
        let is_seed_generated = options.seed.is_none();
        options.seed.get_or_insert_with(generate_seed);
        let (episode, initial_step) = if state.recorder.is_some() {
            state.gym.reset_recorded(options)
        } else {
            state.gym.reset(options)
        }?;
        let environment_name = episode.environment().name();
        let counters = state.metrics.get_environment_counters(environment_name).ok_or_else(|| {
            EnvironmentError::new(ActiveEpisodeError::UnregisteredEnvironment(environment_name))
        })?;
        counters.started.inc();
        Ok((Self { episode, is_seed_generated, counters, recorded_bytes: 0 }, initial_step))
    }

    pub fn is_blocking(&self) -> bool {
        self.episode.environment().is_blocking()
    }

    /// Executes `command`, updates the metrics, and records the episode if `command` ends it.
    pub fn execute_command(&mut self, state: &ServerState, command: &EpisodeCommand) -> Result<Step> {
        let was_done = self.episode.is_done();
        let is_recording = state.recorder.is_some() && !was_done;
        let action_bytes = if is_recording { command.estimate_bytes() } else { 0 };
        if action_bytes > 0 && self.recorded_bytes + action_bytes > MAX_RECORDED_BYTES {
            return Err(ErrorCode::TooLarge.with_message(format_args!(
                "the recorded episode would exceed {MAX_RECORDED_BYTES} bytes of memory; the action was not \
                 executed, so send `finish` or `reset`"
            )));
        }
        let step = match command {
            EpisodeCommand::Step(action) => self.episode.step(action),
            EpisodeCommand::StepUngraded(action) => self.episode.step_ungraded(action),
            EpisodeCommand::Finish => self.episode.finish(),
        }?;
        if was_done {
            return Ok(step);
        }
        self.recorded_bytes += action_bytes + step.observation.json().len() + step.observation.text().len();
        if !matches!(command, EpisodeCommand::Finish) {
            self.counters.steps.inc();
        }
        if self.episode.is_done() {
            self.counters.ended.inc();
            if let Some(recorder) = &state.recorder {
                report_recording_failure(state, recorder.store_episode(&mut self.episode, false));
            }
        }
        Ok(step)
    }

    /// Drops the episode. An unfinished one is scored and recorded, or abandoning would raise the run's mean.
    pub fn abandon_episode(self, state: &ServerState) {
        self.record_if_unfinished(state, Episode::finish_with_retries);
    }

    /// Drops an episode that shutdown interrupted. The agent did not cause that, so it is an environment error.
    pub fn abort_on_shutdown(self, state: &ServerState) {
        self.record_if_unfinished(state, |_| Err(EnvironmentError::new(ActiveEpisodeError::ServerStopped)));
    }

    fn record_if_unfinished(
        mut self,
        state: &ServerState,
        end_episode: fn(&mut Episode) -> Result<Step, EnvironmentError>,
    ) {
        if self.episode.is_done() {
            return;
        }
        self.counters.abandoned.inc();
        let Some(recorder) = &state.recorder else { return };
        let result = match end_episode(&mut self.episode) {
            Ok(_) => recorder.store_episode(&mut self.episode, true),
            Err(error) => recorder.store_error(&self.episode, &error),
        };
        report_recording_failure(state, result);
    }
}

/// Logs and counts a failed `result`. It is not returned, so that the client gets its reward on a full disk.
fn report_recording_failure(state: &ServerState, result: Result<(), RecordingError>) {
    if let Err(error) = result {
        state.metrics.record_failures.inc();
        tracing::error!("an episode was not recorded: {error}");
    }
}
