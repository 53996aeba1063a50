use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::grade::round_score;
use crate::json::estimate_json_size;
use crate::observation::FinalFields;
use crate::reward::RewardTracker;
use crate::trajectory::{AgentSummary, EpisodeOutcome, Trajectory, TrajectoryEntry, TrajectoryHeader};
use crate::{
    Agent, AnyScenario, CommonFields, Environment, EnvironmentError, Error, Explanation, Grade, JsonObject,
    MAX_ACTION_BYTES, Observation, RewardMode, ScenarioConfig, ScenarioMetadata, Split, Step, StepContext,
    ToolError, ToolSpec,
};

/// The `end_reason` at the step limit.
pub const END_MAX_STEPS: &str = "max_steps";
/// The `end_reason` when the caller ends an unfinished episode.
pub const END_FINISHED: &str = "finished";

/// The number of attempts at a step before its environment error is returned.
pub const MAX_STEP_ATTEMPTS: usize = 3;

/// The public state of an episode. Agents can read it, so it never contains the seed or an answer.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "State")]
pub struct EpisodeState {
    pub episode_id: String,
    pub step_count: u32,
    pub task_id: String,
    pub split: Split,
    pub difficulty: u8,
    pub max_steps: u32,
    pub done: bool,
    #[serde(flatten)]
    pub extra: JsonObject,
}

#[derive(Debug, thiserror::Error)]
enum ScenarioError {
    #[error("the grader returned the score {0}, which is outside [0, 1]")]
    ScoreOutOfRange(f64),
    #[error("the environment panicked: {0}")]
    Panicked(String),
    #[error("the episode has not ended")]
    NotEnded,
    #[error("the episode has no recorded steps")]
    NotRecorded,
}

/// An executed action or a `finish` whose reward and observation are not yet computed.
#[derive(Clone)]
struct PendingStep {
    /// `false` for `finish`.
    is_counted: bool,
    /// Set only while recording.
    action: Option<Value>,
    text: String,
    action_error: Option<String>,
    end_reason: Option<&'static str>,
}

enum Phase {
    Active,
    /// The last step was executed, but grading failed or was deferred. The next call grades it.
    Ungraded(PendingStep),
    Ended(FinalFields, Grade),
    /// The scenario panicked, so its state is invalid.
    Poisoned(EnvironmentError),
}

/// A running scenario.
pub struct Episode {
    environment: Arc<dyn Environment>,
    scenario: Box<dyn AnyScenario>,
    config: ScenarioConfig,
    episode_id: String,
    step_count: u32,
    invalid_action_count: u32,
    rewards: RewardTracker,
    phase: Phase,
    recorded_entries: Option<Vec<TrajectoryEntry>>,
}

impl Episode {
    /// Generates the scenario and returns its first step. With `is_recorded`, all steps are kept for a trajectory.
    pub fn start(
        environment: Arc<dyn Environment>,
        config: ScenarioConfig,
        episode_id: String,
        is_recorded: bool,
    ) -> Result<(Self, Step), Error> {
        let scenario = catch_panic(|| environment.create_scenario(&config))??;
        let mut episode = Self {
            environment,
            scenario,
            config,
            episode_id,
            step_count: 0,
            invalid_action_count: 0,
            rewards: RewardTracker::default(),
            phase: Phase::Active,
            recorded_entries: is_recorded.then(Vec::new),
        };
        let first_step = episode.observe_briefing()?;
        episode.record_step(None, &first_step);
        Ok((episode, first_step))
    }

    /// Executes `action`, which may be any JSON value. After an error, the same action can be sent again.
    pub fn step(&mut self, action: &Value) -> Result<Step, EnvironmentError> {
        self.advance_phase(Some(action), true)
    }

    /// Like [`step`](Self::step), but a terminal step returns `done` without a reward or score, and
    /// [`finish`](Self::finish) grades it. Callers that must step sequentially can then grade in parallel.
    pub fn step_ungraded(&mut self, action: &Value) -> Result<Step, EnvironmentError> {
        self.advance_phase(Some(action), false)
    }

    /// Ends and scores an unfinished episode, without counting a step.
    pub fn finish(&mut self) -> Result<Step, EnvironmentError> {
        self.advance_phase(None, true)
    }

    /// Like [`step`](Self::step), but retries after an error, which is usually a killed process.
    pub fn step_with_retries(&mut self, action: &Value) -> Result<Step, EnvironmentError> {
        retry_step(|| self.step(action))
    }

    pub fn finish_with_retries(&mut self) -> Result<Step, EnvironmentError> {
        retry_step(|| self.finish())
    }

    /// Runs `agent` from `first_step` until the episode ends or the agent stops, and returns the last step.
    pub fn run_agent(&mut self, first_step: Step, agent: &mut dyn Agent) -> Result<Step, EnvironmentError> {
        let mut last_step = first_step;
        while !last_step.done {
            last_step = match agent.next_action(&last_step) {
                Some(action) => self.step_with_retries(&action)?,
                None => self.finish_with_retries()?,
            };
        }
        Ok(last_step)
    }

    fn advance_phase(
        &mut self,
        action: Option<&Value>,
        should_grade: bool,
    ) -> Result<Step, EnvironmentError> {
        catch_panic(|| {
            let pending = match (&self.phase, action) {
                (Phase::Poisoned(error), _) => return Err(error.clone()),
                (Phase::Ended(..), _) => {
                    let observation = self.render_observation("The episode has ended.".to_owned(), None)?;
                    return Ok(Step { observation, reward: Some(0.0), done: true });
                }
                (Phase::Ungraded(pending), _) => pending.clone(),
                (Phase::Active, Some(action)) => self.execute_action(action)?,
                (Phase::Active, None) => PendingStep {
                    is_counted: false,
                    action: None,
                    text: "The episode was ended before the agent finished.".to_owned(),
                    action_error: None,
                    end_reason: Some(END_FINISHED),
                },
            };
            if should_grade || pending.end_reason.is_none() {
                return self.complete_step(pending);
            }
            self.phase = Phase::Ungraded(pending.clone());
            let observation = self.render_observation(pending.text, pending.action_error.as_deref())?;
            Ok(Step { observation, reward: None, done: true })
        })
        .inspect_err(|panic| self.phase = Phase::Poisoned(panic.clone()))?
    }

    fn execute_action(&mut self, action: &Value) -> Result<PendingStep, EnvironmentError> {
        let context = StepContext { step: self.step_count + 1, ..self.step_context(None, None) };
        let result = if estimate_json_size(action) > MAX_ACTION_BYTES {
            Err(ToolError::InvalidAction(format!(
                "the action is larger than the limit of {MAX_ACTION_BYTES} bytes"
            )))
        } else {
            self.scenario.execute_action(action, self.environment.tools(&self.config.options), context)
        };
        let (mut text, action_error, mut end_reason) = match result {
            Ok(result) => (result.text, None, result.end_reason),
            Err(ToolError::InvalidAction(message)) => (format!("Error: {message}"), Some(message), None),
            Err(ToolError::Environment(error)) => return Err(error),
        };
        self.step_count = context.step;
        self.invalid_action_count += u32::from(action_error.is_some());
        if end_reason.is_none() && context.step >= context.max_steps {
            text.push_str("\nThe step limit is reached.");
            end_reason = Some(END_MAX_STEPS);
        }
        let action = self.recorded_entries.is_some().then(|| action.clone());
        Ok(PendingStep { is_counted: true, action, text, action_error, end_reason })
    }

    fn complete_step(&mut self, mut pending: PendingStep) -> Result<Step, EnvironmentError> {
        if let Some(end_reason) = pending.end_reason {
            match self.run_grader(self.step_context(pending.action_error.as_deref(), Some(end_reason))) {
                Ok(grade) => {
                    pending.text.push_str(&format!("\nScore: {:.3}", grade.score));
                    let score_breakdown =
                        grade.breakdown.iter().map(|&(name, part)| (name, round_score(part))).collect();
                    let fields = FinalFields {
                        score: grade.score,
                        success: grade.success,
                        end_reason,
                        score_breakdown,
                    };
                    self.phase = Phase::Ended(fields, grade);
                }
                Err(error) => {
                    self.phase = Phase::Ungraded(pending);
                    return Err(error);
                }
            }
        }
        let reward = Some(self.compute_reward(&pending));
        let observation = self.render_observation(pending.text, pending.action_error.as_deref())?;
        let step = Step { observation, reward, done: self.is_done() };
        self.record_step(pending.action, &step);
        Ok(step)
    }

    fn run_grader(&mut self, context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        let grade = self.scenario.run_grader(context)?;
        let score = round_score(grade.score);
        if !(0.0..=1.0).contains(&score) {
            return Err(EnvironmentError::new(ScenarioError::ScoreOutOfRange(score)));
        }
        Ok(Grade { score, ..grade })
    }

    fn compute_reward(&mut self, pending: &PendingStep) -> f64 {
        let context = self.step_context(pending.action_error.as_deref(), pending.end_reason);
        // Computed in every reward mode, since the scenario's state may include its own rewards.
        let task_reward = if pending.is_counted { self.scenario.take_step_reward(context) } else { 0.0 };
        match (self.config.options.reward, &self.phase) {
            (None, _) => round_score(task_reward),
            (Some(_), Phase::Ended(fields, _)) => self.rewards.advance_total(fields.score),
            (Some(RewardMode::Shaped), _) => self.rewards.reward_progress(self.scenario.view().progress()),
            (Some(RewardMode::Final), _) => 0.0,
        }
    }

    fn step_context<'a>(
        &self,
        action_error: Option<&'a str>,
        end_reason: Option<&'static str>,
    ) -> StepContext<'a> {
        StepContext {
            step: self.step_count,
            max_steps: self.config.options.max_steps,
            action_error,
            end_reason,
        }
    }

    fn render_observation(&self, text: String, error: Option<&str>) -> Result<Observation, EnvironmentError> {
        let final_fields = match &self.phase {
            Phase::Ended(fields, _) => Some(fields),
            _ => None,
        };
        let context = self.step_context(error, final_fields.map(|fields| fields.end_reason));
        let common = CommonFields {
            text,
            task_id: &self.config.options.task_id,
            step_count: context.step,
            max_steps: context.max_steps,
            error,
            final_fields,
        };
        self.scenario.render_observation(common, context)
    }

    fn record_step(&mut self, action: Option<Value>, step: &Step) {
        if let Some(entries) = &mut self.recorded_entries {
            entries.push(TrajectoryEntry { action, step: step.clone(), model_turn: None });
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Ended(..))
    }

    pub fn environment(&self) -> &Arc<dyn Environment> {
        &self.environment
    }

    /// Returns the scenario's configuration. It includes the seed, so it must not be sent to the agent.
    pub fn config(&self) -> &ScenarioConfig {
        &self.config
    }

    pub fn tools(&self) -> &[ToolSpec] {
        self.environment.tools(&self.config.options)
    }

    /// Returns the text of the first observation.
    pub fn render_briefing(&self) -> String {
        self.scenario.view().render_briefing()
    }

    /// Returns the briefing as an observation without counting a step, for clients that do not receive the reset's.
    pub fn observe_briefing(&self) -> Result<Step, EnvironmentError> {
        let observation = catch_panic(|| self.render_observation(self.render_briefing(), None))??;
        Ok(Step { observation, reward: None, done: self.is_done() })
    }

    pub fn state(&self) -> EpisodeState {
        let options = &self.config.options;
        EpisodeState {
            episode_id: self.episode_id.clone(),
            step_count: self.step_count,
            task_id: options.task_id.clone(),
            split: options.split,
            difficulty: options.difficulty,
            max_steps: options.max_steps,
            done: self.is_done(),
            extra: self.scenario.view().state_fields(),
        }
    }

    /// See [`Scenario::info`](crate::Scenario::info).
    pub fn info(&self) -> Option<Value> {
        self.scenario.view().info()
    }

    /// Returns the scenario's metadata, which includes answers.
    pub fn metadata(&self) -> ScenarioMetadata {
        self.scenario.view().metadata()
    }

    /// Returns one entry per graded item, or `None` if the episode has not ended.
    pub fn explain_grade(&self) -> Option<Vec<Explanation>> {
        self.is_done().then(|| self.scenario.view().explain_grade())
    }

    /// Returns the outcome, or `None` if the episode has not ended.
    pub fn outcome(&self) -> Option<EpisodeOutcome> {
        let Phase::Ended(fields, grade) = &self.phase else { return None };
        let to_entry = |&(name, value): &(&str, f64)| (name.to_owned(), round_score(value));
        let labels = self.scenario.view().labels();
        Some(EpisodeOutcome {
            score: fields.score,
            success: fields.success,
            end_reason: fields.end_reason.to_owned(),
            steps: self.step_count,
            invalid_action_count: self.invalid_action_count,
            score_breakdown: grade.breakdown.iter().map(to_entry).collect(),
            measures: grade.measures.iter().map(to_entry).collect(),
            labels: labels.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            agent: AgentSummary::default(),
        })
    }

    /// Moves the recorded steps into a trajectory. Fails unless the episode was recorded and has ended.
    pub fn take_trajectory(&mut self, agent_name: &str) -> Result<Trajectory, EnvironmentError> {
        let outcome = self.outcome().ok_or_else(|| EnvironmentError::new(ScenarioError::NotEnded))?;
        let entries =
            self.recorded_entries.take().ok_or_else(|| EnvironmentError::new(ScenarioError::NotRecorded))?;
        let header = TrajectoryHeader::new(self.environment.as_ref(), &self.config, agent_name);
        Ok(Trajectory { header, entries, outcome })
    }
}

fn retry_step(mut attempt: impl FnMut() -> Result<Step, EnvironmentError>) -> Result<Step, EnvironmentError> {
    (1..MAX_STEP_ATTEMPTS).fold(attempt(), |result, _| result.or_else(|_| attempt()))
}

/// Converts a panic in `operation` to an error, so that a bug in one scenario affects only its episode.
fn catch_panic<T>(operation: impl FnOnce() -> T) -> Result<T, EnvironmentError> {
    catch_unwind(AssertUnwindSafe(operation)).map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        EnvironmentError::new(ScenarioError::Panicked(message.unwrap_or("no message").to_owned()))
    })
}
