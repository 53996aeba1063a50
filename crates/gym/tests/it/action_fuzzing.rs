//! Sends seeded random actions to every registered task, since a policy in training can send anything.

use appsec_gym_core::{ResetOptions, RewardMode, Rng, ToolSpec, build_tool_call};
use appsec_gym_registry::{Gym, Settings};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// Generates actions that mostly match the tool schemas, using words from earlier observations.
struct Fuzzer {
    rng: Rng,
    words: Vec<String>,
}

impl Fuzzer {
    fn collect_words(&mut self, text: &str) {
        self.words.extend(
            text.split([' ', '\n', '"', ',', ':', '`', '(', ')', '|'])
                .filter(|word| word.len() > 2)
                .map(str::to_owned),
        );
    }

    fn generate_action(&mut self, tools: &[ToolSpec], solver_actions: &[Value]) -> Value {
        match self.rng.random_range(0..20) {
            0 => self.generate_edge_case(),
            1..6 => solver_actions.choose(&mut self.rng).unwrap().clone(),
            6..12 => self.mutate_action(solver_actions),
            _ => {
                let tool = tools.choose(&mut self.rng).unwrap();
                build_tool_call(&tool.name, self.generate_value(&tool.input_schema))
            }
        }
    }

    fn mutate_action(&mut self, actions: &[Value]) -> Value {
        let mut action = actions.choose(&mut self.rng).unwrap().clone();
        for argument in action
            .get_mut("arguments")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|all| all.values_mut())
        {
            if self.rng.random_bool(0.4) {
                *argument = self.generate_value(
                    &json!({"type": if argument.is_number() { "integer" } else { "string" }}),
                );
            }
        }
        action
    }

    fn generate_value(&mut self, schema: &Value) -> Value {
        if self.rng.random_bool(0.08) {
            return self.generate_edge_case();
        }
        if let Some(values) = schema["enum"].as_array() {
            return values.choose(&mut self.rng).unwrap().clone();
        }
        match schema["type"].as_str() {
            Some("object") => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                properties
                    .filter_map(|(name, property)| {
                        let is_given = self.rng.random_bool(0.85);
                        is_given.then_some((name.clone(), self.generate_value(property)))
                    })
                    .collect()
            }
            Some("array") => {
                (0..self.rng.random_range(0..5)).map(|_| self.generate_value(&schema["items"])).collect()
            }
            Some("boolean") => self.rng.random_bool(0.5).into(),
            Some("integer" | "number") => (self.rng.random::<u32>() >> self.rng.random_range(0..32)).into(),
            _ => self.words.choose(&mut self.rng).unwrap().as_str().into(),
        }
    }

    fn generate_edge_case(&mut self) -> Value {
        let edge_cases = json!([null, true, -1, 0, u64::MAX, 1e308, "", " ", "é\u{0}\u{202e}😀", "../../x", "9".repeat(5000), [], [[]], {}, {"": null}]);
        edge_cases.as_array().unwrap().choose(&mut self.rng).unwrap().clone()
    }
}

#[test]
fn random_actions_cause_no_error_and_rewards_sum_to_score() {
    let gym = Gym::new(&Settings::default()).unwrap();
    let scale: u64 = std::env::var("APPSEC_GYM_FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    for (environment, task) in gym.tasks() {
        for seed in 0..scale * if environment.is_blocking() { 12 } else { 100 } {
            let difficulty = Some((seed % 4) as u8);
            let options = ResetOptions {
                seed: Some(seed),
                difficulty,
                reward: Some(RewardMode::Shaped),
                ..ResetOptions::for_task(task.task_id)
            };
            let solver_trajectory =
                gym.run_agent(options.clone(), "solver").unwrap().take_trajectory("solver").unwrap();
            let solver_actions: Vec<Value> = solver_trajectory.actions().cloned().collect();
            let (mut episode, mut last_step) = gym.reset_recorded(options).unwrap();
            let (mut fuzzer, mut total_reward) =
                (Fuzzer { rng: Rng::seed_from_u64(seed), words: Vec::new() }, 0.0);
            while !last_step.done {
                fuzzer.collect_words(last_step.observation.text());
                let action = fuzzer.generate_action(episode.tools(), &solver_actions);
                let result = episode.step(&action);
                assert!(result.is_ok(), "{} seed {seed}: {action} gave {result:?}", task.task_id);
                last_step = result.unwrap();
                total_reward += last_step.reward.unwrap();
            }
            assert!(episode.explain_grade().is_some());
            let trajectory = episode.take_trajectory("fuzzer").unwrap();
            assert!((total_reward - trajectory.outcome.score).abs() < 1e-6, "{} seed {seed}", task.task_id);
            assert_eq!(gym.replay_trajectory(&trajectory).unwrap(), None, "{} seed {seed}", task.task_id);
        }
    }
}
