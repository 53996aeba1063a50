//! `sums`, a minimal complete environment: the agent adds two pairs of numbers.
//!
//! Tests substitute it for a real environment, and inject a [`Defect`] to verify that it is detected.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use appsec_gym_core::{
    Agent, AgentKind, AgentSpec, AnyScenario, Environment, EnvironmentError, EpisodeOptions, Error,
    Explanation, Grade, JsonObject, Scenario, ScenarioConfig, ScenarioMetadata, Split, Step, StepContext,
    TaskKind, TaskSpec, ToolError, ToolResult, ToolSpec, build_tool_call, derive_tool_specs,
    generate_observation_schema,
};
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Defect {
    /// The briefing shows an answer.
    Leak,
    /// Any answer is accepted.
    Gameable,
    /// A scenario depends on the number of earlier scenarios.
    Nondeterministic,
    /// `test` has no held-out topic.
    SameSplits,
    /// The first grading of each episode returns an environment error.
    FailsOnce,
    AlwaysFails,
    /// The `answer` tool panics.
    Panics,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum SumsTool {
    /// Answer one question.
    Answer {
        /// 0 or 1.
        question: usize,
        sum: u64,
        remark: Option<String>,
    },
    /// End the episode.
    Submit {},
}

#[derive(Serialize, JsonSchema)]
struct SumsFields {
    answered: usize,
}

pub struct SumsEnvironment {
    defect: Option<Defect>,
    tasks: [TaskSpec; 1],
    scenario_count: AtomicU32,
}

impl SumsEnvironment {
    pub fn new(defect: Option<Defect>) -> Self {
        let kind = TaskKind::Generated { max_steps: [4, 6, 6, 6] };
        let task = TaskSpec {
            task_id: "sums",
            version: 1,
            description: "Add numbers.",
            kind,
            details: JsonObject::new(),
        };
        Self { defect, tasks: [task], scenario_count: AtomicU32::new(0) }
    }
}

const AGENTS: [AgentSpec; 3] = [
    AgentSpec {
        name: "solver",
        description: "Adds both pairs.",
        kind: AgentKind::Solver { min_mean_score: 1.0 },
    },
    AgentSpec { name: "half", description: "Adds the first pair.", kind: AgentKind::Partial },
    AgentSpec { name: "constant", description: "Answers 7.", kind: AgentKind::Blind },
];

impl Environment for SumsEnvironment {
    fn name(&self) -> &'static str {
        "sums"
    }

    fn description(&self) -> &'static str {
        "Addition."
    }

    fn tasks(&self) -> &[TaskSpec] {
        &self.tasks
    }

    fn tools(&self, _options: &EpisodeOptions) -> &[ToolSpec] {
        static TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(derive_tool_specs::<SumsTool>);
        &TOOLS
    }

    fn observation_schema(&self) -> Value {
        generate_observation_schema::<SumsFields>()
    }

    fn create_scenario(&self, config: &ScenarioConfig) -> Result<Box<dyn AnyScenario>, Error> {
        let mut rng = config.create_rng("questions");
        let offset = match self.defect {
            Some(Defect::Nondeterministic) => u64::from(self.scenario_count.fetch_add(1, Ordering::Relaxed)),
            _ => 0,
        };
        let pairs = [(); 2]
            .map(|()| [rng.random_range(500_000..900_000) + offset, rng.random_range(500_000..900_000)]);
        let is_held_out = config.options.split == Split::Test && self.defect != Some(Defect::SameSplits);
        let topic = if is_held_out { "pears" } else { "apples" };
        Ok(Box::new(SumsScenario {
            defect: self.defect,
            topic,
            pairs,
            answers: [None; 2],
            has_been_graded: false,
        }))
    }

    fn agents(&self, _task_id: &str) -> &[AgentSpec] {
        &AGENTS
    }

    fn create_agent(&self, name: &str, _config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        let (questions, is_blind) = (if name == "half" { 1 } else { 2 }, name == "constant");
        let mut actions = None;
        Ok(Box::new(move |last_step: &Step| {
            let actions = actions.get_or_insert_with(|| {
                let sums = compute_sums(last_step.observation.text()).into_iter().take(questions).enumerate();
                let answers =
                    sums.map(|(question, sum)| build_answer(question, if is_blind { 7 } else { sum }));
                answers.chain([build_submit()]).collect::<Vec<_>>().into_iter()
            });
            actions.next()
        }))
    }
}

/// Returns the correct answers to `briefing`.
pub fn compute_sums(briefing: &str) -> Vec<u64> {
    let questions = briefing.lines().filter_map(|line| line.split_once(" + "));
    questions
        .filter_map(|(left, right)| Some(left.parse::<u64>().ok()? + right.parse::<u64>().ok()?))
        .collect()
}

pub fn build_answer(question: usize, sum: u64) -> Value {
    build_tool_call("answer", json!({ "question": question, "sum": sum }))
}

pub fn build_submit() -> Value {
    build_tool_call("submit", json!({}))
}

struct SumsScenario {
    defect: Option<Defect>,
    topic: &'static str,
    pairs: [[u64; 2]; 2],
    answers: [Option<u64>; 2],
    has_been_graded: bool,
}

impl SumsScenario {
    fn expected_sums(&self) -> [u64; 2] {
        self.pairs.map(|[left, right]| left + right)
    }

    fn count_answered(&self) -> usize {
        self.answers.iter().flatten().count()
    }

    fn count_correct(&self) -> usize {
        self.answers.iter().zip(self.expected_sums()).filter(|(answer, sum)| **answer == Some(*sum)).count()
    }
}

impl Scenario for SumsScenario {
    type Tool = SumsTool;

    fn render_briefing(&self) -> String {
        let [first, second] = self.pairs.map(|[left, right]| format!("{left} + {right}"));
        let hint = if self.defect == Some(Defect::Leak) {
            format!("\nHint: {:?}", self.expected_sums())
        } else {
            String::new()
        };
        format!("Add these {}:\n{first}\n{second}{hint}", self.topic)
    }

    fn call_tool(&mut self, tool: SumsTool, _context: StepContext<'_>) -> Result<ToolResult, ToolError> {
        let SumsTool::Answer { question, sum, remark } = tool else {
            return Ok(ToolResult::terminal("submitted", "Submitted."));
        };
        assert!(self.defect != Some(Defect::Panics), "planted panic");
        let slot = self
            .answers
            .get_mut(question)
            .ok_or_else(|| ToolError::InvalidAction(format!("no question {question}")))?;
        *slot = Some(sum);
        Ok(ToolResult::new(format!("Noted.{}", remark.unwrap_or_default())))
    }

    fn observation_fields(&self, _context: StepContext<'_>) -> impl Serialize {
        SumsFields { answered: self.count_answered() }
    }

    fn grade(&mut self, _context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        let is_first = !std::mem::replace(&mut self.has_been_graded, true);
        if self.defect == Some(Defect::AlwaysFails) || (self.defect == Some(Defect::FailsOnce) && is_first) {
            return Err(EnvironmentError::new("planted fault"));
        }
        let correct_count =
            if self.defect == Some(Defect::Gameable) { self.count_answered() } else { self.count_correct() };
        let score = correct_count as f64 / 2.0;
        let measures = vec![("wrong_answers", (self.count_answered() - correct_count) as f64)];
        Ok(Grade { score, success: correct_count == 2, breakdown: vec![("sums", score)], measures })
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        let explain_answer = |(answer, sum): (&Option<u64>, u64)| Explanation {
            subject: "sum".to_owned(),
            expected: sum.to_string(),
            actual: answer.map_or("none".to_owned(), |answer| answer.to_string()),
            rule: "addition".to_owned(),
            passed: *answer == Some(sum),
        };
        self.answers.iter().zip(self.expected_sums()).map(explain_answer).collect()
    }

    fn metadata(&self) -> ScenarioMetadata {
        ScenarioMetadata {
            secrets: self.expected_sums().map(|sum| sum.to_string()).into(),
            kinds: vec![("topic", self.topic.to_owned())],
            structure: format!("{:?}", self.pairs),
            nothing_to_find: false,
        }
    }

    fn progress(&self) -> f64 {
        self.count_answered() as f64 / 2.0
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        vec![("topic", self.topic.to_owned())]
    }
}
