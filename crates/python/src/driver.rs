//! Drives an episode that can be restored. Episodes are deterministic, so replaying the reset options and the
//! commands restores one after pickling, a fork or a lost connection.

use std::sync::Arc;
use std::time::Duration;

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{Episode, MAX_STEP_ATTEMPTS, ResetOptions, Split, Step, generate_random_id};
use appsec_gym_registry::{Gym, parse_reset_options};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::error::{BindingError, ExecutionError, Result, UsageError};
use crate::json::JsonText;
use crate::remote::{RemoteConnection, RemoteServer};

const CAPACITY_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Where episodes run.
pub enum EpisodeBackend {
    Local { gym: Gym, is_recording: bool },
    Remote(RemoteServer),
}

/// One request to an open episode. It serializes to the WebSocket frame.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
pub enum DriverCommand {
    Step(JsonText),
    StepUngraded(JsonText),
    Finish,
}

pub enum DriverRequest {
    Reset(ResetOptions),
    Command(DriverCommand),
}

/// The inputs that restore an episode, and the steps that the replay must reproduce. Pickles store it.
#[derive(Clone, Serialize, Deserialize)]
pub struct EpisodeHistory {
    #[serde(deserialize_with = "deserialize_options")]
    options: ResetOptions,
    commands: Vec<DriverCommand>,
    first_step: Arc<Step>,
    last_step: Arc<Step>,
}

fn deserialize_options<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ResetOptions, D::Error> {
    parse_reset_options(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

enum EpisodeHandle {
    Local(Box<Episode>),
    Remote(Box<RemoteConnection>),
}

impl EpisodeHandle {
    fn execute_command(&mut self, command: &DriverCommand) -> Result<Step> {
        match (self, command) {
            (Self::Local(episode), DriverCommand::Step(action)) => Ok(episode.step(&action.to_value()?)?),
            (Self::Local(episode), DriverCommand::StepUngraded(action)) => {
                Ok(episode.step_ungraded(&action.to_value()?)?)
            }
            (Self::Local(episode), DriverCommand::Finish) => Ok(episode.finish()?),
            (Self::Remote(connection), command) => connection.send_request(command),
        }
    }
}

pub struct EpisodeDriver {
    backend: Arc<EpisodeBackend>,
    default_options: ResetOptions,
    pub history: Option<Arc<EpisodeHistory>>,
    /// If `None`, the next call replays `history`.
    handle: Option<EpisodeHandle>,
    /// The process that owns `handle`.
    owner_process_id: u32,
}

impl EpisodeDriver {
    pub fn new(backend: EpisodeBackend, default_options: ResetOptions) -> Self {
        Self {
            backend: Arc::new(backend),
            default_options,
            history: None,
            handle: None,
            owner_process_id: std::process::id(),
        }
    }

    /// Returns whether the next call may block on a server or another process.
    pub fn is_blocking(&self) -> bool {
        match &self.handle {
            Some(EpisodeHandle::Local(episode)) => episode.environment().is_blocking(),
            Some(EpisodeHandle::Remote(_)) => true,
            None => self.history.is_some() || matches!(*self.backend, EpisodeBackend::Remote(_)),
        }
    }

    pub fn run_request(&mut self, mut request: DriverRequest) -> Result<Arc<Step>> {
        let step = self.execute_request(&mut request)?;
        self.commit_request(request, &step);
        Ok(step)
    }

    /// Executes `request` without adding it to the history. It fills in the defaults of a reset.
    pub fn execute_request(&mut self, request: &mut DriverRequest) -> Result<Arc<Step>> {
        match request {
            DriverRequest::Command(command) => {
                self.run_with_rollback(|driver| driver.get_handle()?.execute_command(command))
            }
            DriverRequest::Reset(options) => {
                *options = std::mem::take(options).or(&self.default_options);
                // A replay requires the seed, but a server may forbid clients to choose `test` seeds.
                if matches!(*self.backend, EpisodeBackend::Local { .. }) || options.split != Some(Split::Test)
                {
                    options.seed.get_or_insert_with(generate_random_id);
                }
                options.episode_id.get_or_insert_with(|| format!("{:014x}", generate_random_id()));
                self.run_with_rollback(|driver| driver.start_episode(options))
            }
        }
    }

    /// Adds `request`, which produced `step`, to the history.
    pub fn commit_request(&mut self, request: DriverRequest, step: &Arc<Step>) {
        match (request, &mut self.history) {
            (DriverRequest::Reset(options), history) => {
                let (first_step, last_step) = (step.clone(), step.clone());
                *history =
                    Some(Arc::new(EpisodeHistory { options, commands: Vec::new(), first_step, last_step }));
            }
            (DriverRequest::Command(command), Some(history))
                if !(history.last_step.done && history.last_step.reward.is_some()) =>
            {
                let history = Arc::make_mut(history);
                history.commands.push(command);
                history.last_step = step.clone();
            }
            (DriverRequest::Command(_), _) => {}
        }
    }

    /// Moves the open episode into a driver that another thread can own. Unless that driver replaces this one, this
    /// one restores the episode from its unchanged history.
    pub fn detach_episode(&mut self) -> Self {
        Self {
            backend: Arc::clone(&self.backend),
            default_options: self.default_options.clone(),
            history: self.history.clone(),
            handle: self.handle.take(),
            owner_process_id: self.owner_process_id,
        }
    }

    pub fn get_state(&mut self) -> Result<Value> {
        self.run_with_retries(|driver| match driver.get_handle()? {
            EpisodeHandle::Local(episode) => Ok(serde_json::to_value(episode.state())?),
            EpisodeHandle::Remote(connection) => connection.fetch_state(),
        })
    }

    pub fn list_tools(&mut self) -> Result<Value> {
        self.run_with_retries(|driver| match driver.get_handle()? {
            EpisodeHandle::Local(episode) => Ok(serde_json::to_value(episode.tools())?),
            EpisodeHandle::Remote(connection) => connection.fetch_tools(),
        })
    }

    pub fn build_trajectory(&mut self, agent_name: &str) -> Result<Trajectory> {
        if !matches!(*self.backend, EpisodeBackend::Local { is_recording: true, .. }) {
            return Err(UsageError::NotRecording.into());
        }
        let trajectory = match self.get_handle()? {
            EpisodeHandle::Local(episode) if episode.outcome().is_some() => {
                episode.take_trajectory(agent_name)?
            }
            EpisodeHandle::Local(_) => return Err(UsageError::EpisodeNotEnded.into()),
            EpisodeHandle::Remote(_) => return Err(UsageError::NotRecording.into()),
        };
        // `take_trajectory` moved the steps out of the episode, so a second call must replay it.
        self.handle = None;
        Ok(trajectory)
    }

    pub fn close(&mut self) {
        self.discard_inherited_handle();
        self.history = None;
        if let Some(EpisodeHandle::Remote(connection)) = self.handle.take() {
            connection.close();
        }
    }

    /// Runs `operation` with retries. After any error but an invalid request it may be partially applied, so the
    /// handle is dropped and the next call replays `history`.
    fn run_with_rollback(&mut self, operation: impl FnMut(&mut Self) -> Result<Step>) -> Result<Arc<Step>> {
        let result = self.run_with_retries(operation);
        if !matches!(result, Ok(_) | Err(BindingError::InvalidRequest(_))) {
            self.handle = None;
        }
        result.map(Arc::new)
    }

    fn run_with_retries<T>(&mut self, mut operation: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut remaining_attempts = MAX_STEP_ATTEMPTS;
        loop {
            let result = operation(self);
            remaining_attempts -= 1;
            if matches!(&self.handle, Some(EpisodeHandle::Remote(connection)) if connection.is_broken()) {
                self.handle = None;
            }
            match result {
                Err(BindingError::Environment(_) | BindingError::Disconnected { .. })
                    if remaining_attempts > 0 => {}
                Err(BindingError::Capacity(_)) if remaining_attempts > 0 => {
                    std::thread::sleep(CAPACITY_RETRY_DELAY)
                }
                result => return result,
            }
        }
    }

    fn start_episode(&mut self, options: &ResetOptions) -> Result<Step> {
        self.discard_inherited_handle();
        match (&*self.backend, &mut self.handle) {
            (EpisodeBackend::Local { gym, is_recording }, handle) => {
                let reset = if *is_recording { Gym::reset_recorded } else { Gym::reset };
                let (episode, first_step) = reset(gym, options.clone())?;
                *handle = Some(EpisodeHandle::Local(Box::new(episode)));
                Ok(first_step)
            }
            (_, Some(EpisodeHandle::Remote(connection))) => connection.reset(options),
            (EpisodeBackend::Remote(server), handle) => {
                let mut connection = server.connect()?;
                let first_step = connection.reset(options)?;
                *handle = Some(EpisodeHandle::Remote(Box::new(connection)));
                Ok(first_step)
            }
        }
    }

    /// Returns the handle of the open episode, and first replays `history` if there is no handle.
    fn get_handle(&mut self) -> Result<&mut EpisodeHandle> {
        self.discard_inherited_handle();
        let history = self.history.as_ref().ok_or(BindingError::ResetNeeded)?;
        if self.handle.is_none() {
            self.replay_history(&Arc::clone(history)).inspect_err(|_| self.handle = None)?;
        }
        self.handle.as_mut().ok_or(BindingError::ResetNeeded)
    }

    fn replay_history(&mut self, history: &EpisodeHistory) -> Result<()> {
        let mut step = self.start_episode(&history.options)?;
        if let Some(handle) = &mut self.handle
            && step == *history.first_step
        {
            for command in &history.commands {
                step = handle.execute_command(command)?;
            }
            if step == *history.last_step {
                return Ok(());
            }
        }
        Err(ExecutionError::ReplayMismatch.into())
    }

    /// In a forked child, discards the handle that the parent owns.
    fn discard_inherited_handle(&mut self) {
        let process_id = std::process::id();
        if std::mem::replace(&mut self.owner_process_id, process_id) != process_id
            && let Some(EpisodeHandle::Local(episode)) = self.handle.take()
        {
            // Dropping `episode` could terminate an app process that the parent still uses.
            std::mem::forget(episode);
        }
    }
}

impl Drop for EpisodeDriver {
    fn drop(&mut self) {
        self.discard_inherited_handle();
    }
}
