//! Runs episodes with a model behind an endpoint.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use appsec_gym_core::trajectory::{AgentFailure, AgentSummary, ConditionChange, ModelTurn, Trajectory};
use appsec_gym_core::{Episode, Error, ResetOptions, estimate_tokens};

use super::error::EpisodeError;
use crate::Gym;
use crate::model_client::{
    Conversation, ModelApi, ModelClient, ModelError, ModelResponse, ModelSettings, SYSTEM_PROMPT, ToolMode,
    TruncationDetector,
};
use crate::run_store::{RunManifest, StopReason, TokenUsage};

/// The model has given up after this many consecutive responses without a tool call.
const MAX_IDLE_RESPONSES: u32 = 3;

pub(super) struct ModelAgent {
    client: ModelClient,
    used_tokens: AtomicU64,
    endpoint_rejects_tools: AtomicBool,
    endpoint_requires_responses_api: AtomicBool,
    /// Set by a provider's policy error, after which no request may be sent.
    policy_stop: OnceLock<StopReason>,
}

impl ModelAgent {
    pub fn new(settings: &ModelSettings) -> Result<Self, Error> {
        Ok(Self {
            client: ModelClient::new(settings).map_err(Error::rejected)?,
            used_tokens: AtomicU64::new(0),
            endpoint_rejects_tools: AtomicBool::new(false),
            endpoint_requires_responses_api: AtomicBool::new(false),
            policy_stop: OnceLock::new(),
        })
    }

    pub fn build_manifest(&self) -> RunManifest {
        RunManifest::new(&format!("llm:{}", self.client.endpoint.model), self.client.describe_conditions())
    }

    /// Counts `token_count` against the token budget.
    pub fn add_used_tokens(&self, token_count: u64) {
        let add_count = |total: u64| Some(total.saturating_add(token_count));
        let _ = self.used_tokens.try_update(Ordering::Relaxed, Ordering::Relaxed, add_count);
    }

    pub fn policy_stop(&self) -> Option<&StopReason> {
        self.policy_stop.get()
    }

    /// Runs one episode. `usage` is updated even if the episode fails.
    pub fn run_episode(
        &self,
        gym: &Gym,
        options: ResetOptions,
        usage: &mut TokenUsage,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Trajectory, EpisodeError> {
        let (episode, first_step) = gym.reset_recorded(options)?;
        let settings = &self.client.settings;
        let conversation = Conversation::new(
            self.client.endpoint.api.unwrap_or(ModelApi::Chat),
            settings.tool_mode != ToolMode::Text,
            settings.system_prompt.as_deref().unwrap_or(SYSTEM_PROMPT),
            episode.tools(),
            first_step.observation.text(),
        );
        let mut session = ModelSession {
            agent: self,
            is_interrupted,
            usage,
            conversation,
            truncation: TruncationDetector::default(),
            summary: AgentSummary::default(),
            pending_turn: ModelTurn::default(),
            last_system_prompt: None,
            turns: Vec::new(),
        };
        if self.endpoint_requires_responses_api.load(Ordering::Relaxed) {
            session.switch_to_responses_api();
        }
        if self.endpoint_rejects_tools.load(Ordering::Relaxed) {
            session.switch_to_text_mode();
        }
        session.run_to_end(episode)
    }
}

/// The model's side of one episode.
struct ModelSession<'a> {
    agent: &'a ModelAgent,
    is_interrupted: &'a dyn Fn() -> bool,
    usage: &'a mut TokenUsage,
    conversation: Conversation,
    truncation: TruncationDetector,
    summary: AgentSummary,
    /// Collects the condition changes that precede the next response.
    pending_turn: ModelTurn,
    last_system_prompt: Option<String>,
    /// Each turn, with the index of its first trajectory entry.
    turns: Vec<(usize, ModelTurn)>,
}

impl ModelSession<'_> {
    fn run_to_end(mut self, mut episode: Episode) -> Result<Trajectory, EpisodeError> {
        let (mut idle_count, mut has_called_tool, mut was_native) = (0, false, false);
        while !episode.is_done() {
            let entry_index = episode.state().step_count as usize + 1;
            if idle_count == MAX_IDLE_RESPONSES {
                self.summary.failures.insert(AgentFailure::GaveUp);
                break;
            }
            let response = self.request_response()?;
            self.record_turn(entry_index, &response);
            if matches!(response.failure, Some(AgentFailure::Blocked | AgentFailure::ContextOverflow)) {
                break;
            }
            let mut results = Vec::new();
            for action in response.to_actions() {
                results.push(episode.step_with_retries(&action)?.observation.text().to_owned());
            }
            let is_call = !response.calls.is_empty() || response.failure == Some(AgentFailure::MalformedCall);
            idle_count = if is_call { 0 } else { idle_count + 1 };
            has_called_tool |= is_call;
            // Some servers ignore `tools` without an error, so the model never receives them.
            let may_lack_tools = !has_called_tool && response.failure.is_none();
            if may_lack_tools && !episode.is_done() && self.can_switch_to_text_mode() {
                self.switch_to_text_mode();
            }
            // A user message makes many chat templates drop the reasoning of the native turns before it.
            if std::mem::replace(&mut was_native, response.is_native) && !response.is_native {
                self.truncation.forget_previous_size();
            }
            self.conversation.add_turn(response, results);
        }
        episode.finish_with_retries()?;
        let mut trajectory = episode.take_trajectory("")?;
        for (entry_index, turn) in self.turns {
            if let Some(entry) = trajectory.entries.get_mut(entry_index) {
                entry.model_turn = Some(turn);
            }
        }
        trajectory.outcome.agent = self.summary;
        Ok(trajectory)
    }

    fn record_turn(&mut self, entry_index: usize, response: &ModelResponse) {
        let system_prompt = Some(self.conversation.render_system_prompt());
        let turn = ModelTurn {
            system_prompt: system_prompt.clone().filter(|_| system_prompt != self.last_system_prompt),
            dropped_turns: self.conversation.count_dropped_turns(),
            reasoning: (!response.reasoning.is_empty()).then(|| response.reasoning.clone().into()),
            text: response.text.clone(),
            failure: response.failure,
            ..std::mem::take(&mut self.pending_turn)
        };
        self.last_system_prompt = system_prompt;
        self.summary.failures.extend(response.failure);
        self.summary.served_models.extend(response.served_model.clone());
        self.turns.push((entry_index, turn));
    }

    fn record_change(&mut self, change: ConditionChange) {
        self.pending_turn.condition_changes.insert(change);
        self.summary.condition_changes.insert(change);
    }

    fn can_switch_to_text_mode(&self) -> bool {
        self.conversation.is_native && self.agent.client.settings.tool_mode == ToolMode::Auto
    }

    fn switch_to_text_mode(&mut self) {
        self.conversation.is_native = false;
        // The tools now have another format, so earlier token counts are not comparable.
        self.truncation.forget_previous_size();
        self.record_change(ConditionChange::TextToolMode);
    }

    fn switch_to_responses_api(&mut self) {
        self.conversation.api = ModelApi::Responses;
        self.record_change(ConditionChange::ResponsesApi);
    }

    /// Returns `false` if the history cannot become shorter.
    fn trim_history(&mut self) -> bool {
        let is_trimmed = self.conversation.trim_history();
        if is_trimmed {
            self.truncation.forget_previous_size();
            self.record_change(ConditionChange::ContextTrimmed);
        }
        is_trimmed
    }

    fn check_run_limits(&self) -> Result<(), EpisodeError> {
        if let Some(reason) = self.agent.policy_stop() {
            return Err(EpisodeError::Stopped(reason.clone()));
        }
        let used_tokens = self.agent.used_tokens.load(Ordering::Relaxed);
        if self.agent.client.settings.token_budget.is_some_and(|budget| used_tokens >= budget) {
            return Err(EpisodeError::Stopped(StopReason::TokenBudget));
        }
        Ok(())
    }

    /// Sends the conversation, counts its tokens, and verifies that the endpoint did not truncate it.
    fn send_conversation(&mut self) -> Result<ModelResponse, ModelError> {
        let is_stopped = || (self.is_interrupted)() || self.agent.policy_stop().is_some();
        let response = self.agent.client.request_response(&self.conversation, &is_stopped)?;
        let usage = response.usage.unwrap_or_else(|| estimate_usage(&self.conversation, &response));
        self.agent.add_used_tokens(usage.total_tokens());
        *self.usage = self.usage.saturating_add(usage);
        if !self.agent.client.settings.no_truncation_check
            && self.truncation.detect_truncation(&self.conversation, &response)
        {
            return Err(ModelError::Failed(
                "`prompt_tokens` stopped growing, so the endpoint truncated the prompt without an error; raise its \
                 context length, or pass --no-truncation-check if it miscounts"
                    .to_owned(),
            ));
        }
        Ok(response)
    }

    /// Returns the next response. One whose failure is `Blocked` or `ContextOverflow` ends the episode.
    fn request_response(&mut self) -> Result<ModelResponse, EpisodeError> {
        let end_episode =
            |failure, text| Ok(ModelResponse { text, failure: Some(failure), ..ModelResponse::default() });
        loop {
            self.check_run_limits()?;
            let (cause, is_permanent) = match self.send_conversation() {
                Ok(response) => return Ok(response),
                Err(ModelError::Interrupted) => {
                    let reason = self.agent.policy_stop().cloned().unwrap_or(StopReason::Interrupted);
                    return Err(EpisodeError::Stopped(reason));
                }
                Err(ModelError::Blocked(cause)) => return end_episode(AgentFailure::Blocked, cause),
                Err(ModelError::CyberPolicy(cause)) => {
                    let advice = "further requests could suspend your organization's access";
                    if self.agent.policy_stop.set(StopReason::Failing(format!("{advice}: {cause}"))).is_ok() {
                        return end_episode(AgentFailure::Blocked, cause);
                    }
                    // Another episode was blocked first, and may be the cause of this error.
                    continue;
                }
                Err(ModelError::ContextOverflow(_)) if self.trim_history() => continue,
                Err(ModelError::ReasoningUnsupported(_)) if self.conversation.repeats_reasoning => {
                    self.conversation.repeats_reasoning = false;
                    self.record_change(ConditionChange::ReasoningOmitted);
                    continue;
                }
                Err(ModelError::ContextOverflow(cause)) if self.conversation.has_turns() => {
                    return end_episode(AgentFailure::ContextOverflow, cause);
                }
                Err(ModelError::ToolsUnsupported(_)) if self.can_switch_to_text_mode() => {
                    self.agent.endpoint_rejects_tools.store(true, Ordering::Relaxed);
                    self.switch_to_text_mode();
                    continue;
                }
                Err(ModelError::ResponsesApiRequired(cause)) if self.conversation.api == ModelApi::Chat => {
                    if self.agent.client.endpoint.api.is_some() {
                        (format!("the model needs `--api responses`: {cause}"), true)
                    } else {
                        self.agent.endpoint_requires_responses_api.store(true, Ordering::Relaxed);
                        self.switch_to_responses_api();
                        continue;
                    }
                }
                Err(
                    ModelError::ContextOverflow(cause)
                    | ModelError::ReasoningUnsupported(cause)
                    | ModelError::Failed(cause),
                ) => (cause, false),
                Err(
                    ModelError::ToolsUnsupported(cause)
                    | ModelError::ResponsesApiRequired(cause)
                    | ModelError::Permanent(cause),
                ) => (cause, true),
            };
            return Err(EpisodeError::Endpoint { cause, is_permanent });
        }
    }
}

fn estimate_usage(conversation: &Conversation, response: &ModelResponse) -> TokenUsage {
    let native_calls = response.calls.iter().filter(|_| response.is_native).map(|call| &call.action);
    let json_parts =
        native_calls.chain(response.reasoning.values()).map(|part| estimate_tokens(&part.to_string()));
    let completion_tokens = (estimate_tokens(&response.text) + json_parts.sum::<usize>()) as u64;
    TokenUsage {
        prompt_tokens: conversation.estimate_prompt_tokens(),
        completion_tokens,
        ..TokenUsage::default()
    }
}
