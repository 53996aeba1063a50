//! The operations that a client can execute in a session. Every protocol calls these.

use std::sync::Arc;

use appsec_gym_core::{Episode, EpisodeState, ResetOptions, Step, ToolSpec};

use super::active_episode::{ActiveEpisode, EpisodeCommand};
use super::entry::{ClientSession, EvictionPriority};
use super::store::SessionStore;
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::auth::Role;
use crate::responses::ExplanationResponse;
use crate::state::ServerState;

/// Builds a response from an episode and its latest step. It runs under the session's lock, before any other command.
type ResponseBuilder<T> = fn(&Episode, Step) -> T;

/// A session, with the role of the client that uses it.
#[derive(Clone)]
pub(crate) struct SessionHandle {
    pub store: Arc<SessionStore>,
    pub session: Arc<ClientSession>,
    pub role: Role,
}

impl SessionHandle {
    pub fn server_state(&self) -> &ServerState {
        &self.store.state
    }

    /// Whether the client may be the agent behind an episode URL.
    fn is_restricted(&self) -> bool {
        self.session.is_single_episode && self.role < Role::GeneratedTokenHolder
    }

    /// Closes the session, unless that would discard the score of an episode URL. Clients send this when they exit.
    pub fn close_session(&self) {
        if !self.is_restricted() {
            self.store.close_session(&self.session);
        }
    }

    /// Starts an episode. A single-episode session returns its briefing instead, and keeps its state, because
    /// OpenEnv's clients must reset to receive their first observation.
    pub async fn reset_episode<T: Send + 'static>(
        &self,
        options: ResetOptions,
        build_response: ResponseBuilder<T>,
    ) -> Result<T> {
        if !self.session.is_single_episode {
            return self.start_episode(options, build_response).await;
        }
        if (ResetOptions { episode_id: None, ..options }) != ResetOptions::default() {
            return Err(ErrorCode::Forbidden.with_message(
                "an episode URL cannot start another episode; `reset` without options returns its briefing",
            ));
        }
        self.run_operation(false, 0, move |_, slot| {
            let episode = &require_episode(slot.as_ref())?.episode;
            Ok(build_response(episode, episode.observe_briefing()?))
        })
        .await
    }

    /// Starts an episode with `options` over the session's defaults, and then abandons the previous one.
    pub async fn start_episode<T: Send + 'static>(
        &self,
        options: ResetOptions,
        build_response: ResponseBuilder<T>,
    ) -> Result<T> {
        let options = options.or(&self.session.default_options);
        let is_blocking = self.server_state().validate_reset_options(&options, self.role)?.is_blocking();
        self.run_operation(is_blocking, 0, move |state, slot| {
            let (active, initial_step) = ActiveEpisode::new(state, options)?;
            let response = build_response(&active.episode, initial_step);
            if let Some(previous) = slot.replace(active) {
                previous.abandon_episode(state);
            }
            Ok(response)
        })
        .await
    }

    pub async fn execute_command<T: Send + 'static>(
        &self,
        command: EpisodeCommand,
        build_response: ResponseBuilder<T>,
    ) -> Result<T> {
        self.run_operation(false, command.estimate_bytes(), move |state, slot| {
            let active = require_episode(slot.as_mut())?;
            let step = active.execute_command(state, &command)?;
            Ok(build_response(&active.episode, step))
        })
        .await
    }

    /// Runs `operation` on the episode. If there is none, it starts the default one, because MCP has no reset.
    pub async fn run_with_default_episode<T: Send + 'static>(
        &self,
        request_bytes: usize,
        operation: impl FnOnce(&ServerState, &mut ActiveEpisode) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let options =
            self.session.episode_slot.lock().await.is_none().then(|| self.session.default_options.clone());
        let is_blocking = match &options {
            Some(options) => {
                let (environment, _) = self.server_state().gym.find_task(options.task_id.as_deref())?;
                environment.is_blocking()
            }
            None => false,
        };
        self.run_operation(is_blocking, request_bytes, move |state, slot| {
            if let (None, Some(options)) = (&slot, options) {
                let (active, _) = ActiveEpisode::new(state, options)?;
                *slot = Some(active);
            }
            operation(state, require_episode(slot.as_mut())?)
        })
        .await
    }

    pub async fn get_episode_state(&self) -> Result<EpisodeState> {
        Ok(require_episode(self.session.episode_slot.lock().await.as_ref())?.episode.state())
    }

    pub async fn explain_episode(&self) -> Result<ExplanationResponse> {
        let role = self.role;
        if self.session.is_single_episode {
            role.require_role(Role::GeneratedTokenHolder, "the explanation of an episode URL")?;
        }
        self.run_operation(false, 0, move |state, slot| {
            let ActiveEpisode { episode, is_seed_generated, .. } = require_episode(slot.as_ref())?;
            role.authorize_private_split(episode.config(), "an explanation")?;
            if !is_seed_generated {
                state.authorize_solution(role, episode.config(), "the explanation of a chosen seed")?;
            }
            ExplanationResponse::from_episode(episode)
        })
        .await
    }

    /// Passes `build_response` the tools of the current episode, or else of the session's default options.
    pub async fn list_tools<T>(&self, build_response: impl FnOnce(&[ToolSpec]) -> T) -> Result<T> {
        Ok(match self.session.episode_slot.lock().await.as_ref() {
            Some(active) => build_response(active.episode.tools()),
            None => build_response(self.server_state().gym.list_tools(self.session.default_options.clone())?),
        })
    }

    /// Runs `operation` inline, or on a worker thread if `is_blocking` is set or the current episode is blocking.
    async fn run_operation<T: Send + 'static>(
        &self,
        is_blocking: bool,
        request_bytes: usize,
        operation: impl FnOnce(&ServerState, &mut Option<ActiveEpisode>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut slot = Arc::clone(&self.session.episode_slot).lock_owned().await;
        if self.session.closed.is_cancelled() {
            return Err(ErrorCode::SessionError.with_message("the session has closed"));
        }
        if !is_blocking && !slot.as_ref().is_some_and(ActiveEpisode::is_blocking) {
            let result = operation(self.server_state(), &mut slot);
            self.update_eviction_priority(slot.as_ref());
            return result.map_err(|error| self.redact_error(error));
        }
        let handle = self.clone();
        let job = move || {
            let result = operation(handle.server_state(), &mut slot);
            handle.update_eviction_priority(slot.as_ref());
            // The time that the job was queued or running does not count as idle time.
            handle.session.reset_idle_timer();
            result
        };
        self.server_state()
            .workers
            .run_job(request_bytes, job)
            .await
            .map_err(|error| self.redact_error(error))
    }

    /// Hides the cause of an environment error from the agent, because it may quote the seed or a hidden check.
    fn redact_error(&self, error: ApiError) -> ApiError {
        if error.code != ErrorCode::EnvironmentError || !self.is_restricted() {
            return error;
        }
        tracing::error!("the episode of an episode URL failed: {error}");
        error
            .code
            .with_message("the environment failed, and nothing was scored; the server's log has the cause")
    }

    fn update_eviction_priority(&self, active: Option<&ActiveEpisode>) {
        let is_done = active.is_some_and(|active| active.episode.is_done());
        self.session.set_eviction_priority(if is_done {
            EvictionPriority::Ended
        } else {
            EvictionPriority::Active
        });
    }
}

fn require_episode<T>(episode: Option<T>) -> Result<T> {
    episode.ok_or_else(|| ErrorCode::OutOfOrder.with_message("no episode has started; send `reset` first"))
}
