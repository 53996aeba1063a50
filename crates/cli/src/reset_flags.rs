//! The reset options, as flags.

use appsec_gym_core::{MAX_DIFFICULTY, ResetOptions, RewardMode, Split};
use appsec_gym_registry::Gym;
use clap::builder::RangedI64ValueParser;
use itertools::Itertools;

use crate::environment_flags::EnvironmentFlags;

fn build_difficulty_parser() -> RangedI64ValueParser<u8> {
    clap::value_parser!(u8).range(..=i64::from(MAX_DIFFICULTY))
}

/// The flags that restrict which scenarios are generated.
#[derive(clap::Args)]
struct ScenarioFilterFlags {
    /// train, validation or test [default: train]
    #[arg(long)]
    split: Option<Split>,
    #[command(flatten)]
    environment: EnvironmentFlags,
}

impl ScenarioFilterFlags {
    fn to_reset_options(&self, seed: Option<u64>) -> ResetOptions {
        let environment_options = self.environment.0.clone();
        ResetOptions { seed, split: self.split, environment_options, ..ResetOptions::default() }
    }
}

/// The flags of commands that run many episodes.
#[derive(clap::Args)]
pub struct SweepFlags {
    /// Difficulties from 0 to 3, separated by commas [default: 1]
    #[arg(long, value_delimiter = ',', value_parser = build_difficulty_parser())]
    pub difficulty: Vec<u8>,
    #[command(flatten)]
    filter: ScenarioFilterFlags,
    /// final or shaped [default: final]
    #[arg(long)]
    reward: Option<RewardMode>,
    /// A step limit that overrides the task's own
    #[arg(long)]
    max_steps: Option<u32>,
}

impl SweepFlags {
    pub fn to_reset_options(&self, first_seed: Option<u64>) -> ResetOptions {
        ResetOptions {
            reward: self.reward,
            max_steps: self.max_steps,
            ..self.filter.to_reset_options(first_seed)
        }
    }
}

/// The flags that identify the one scenario that `export` writes or `grade` scores.
#[derive(clap::Args)]
pub struct ScenarioFlags {
    /// [default: repair]
    #[arg(long)]
    task: Option<String>,
    #[arg(long)]
    seed: u64,
    /// 0 to 3 [default: 1]
    #[arg(long, value_parser = build_difficulty_parser())]
    difficulty: Option<u8>,
    #[command(flatten)]
    filter: ScenarioFilterFlags,
}

impl ScenarioFlags {
    /// Returns the flags that were set, in command-line syntax.
    pub fn to_command_line(&self) -> String {
        let flags = [
            ("task", self.task.clone()),
            ("seed", Some(self.seed.to_string())),
            ("difficulty", self.difficulty.map(|difficulty| difficulty.to_string())),
            ("split", self.filter.split.map(|split| split.to_string())),
        ];
        let environment_flags =
            self.filter.environment.0.iter().map(|(name, value)| (name, Some(value.to_owned())));
        flags
            .into_iter()
            .chain(environment_flags)
            .filter_map(|(name, value)| Some(format!("--{name} {}", value?)))
            .join(" ")
    }

    pub fn to_reset_options(&self, gym: &Gym) -> ResetOptions {
        let task_id = self.task.clone().or_else(|| gym.list_exportable_tasks().next().map(str::to_owned));
        ResetOptions { task_id, difficulty: self.difficulty, ..self.filter.to_reset_options(Some(self.seed)) }
    }
}
