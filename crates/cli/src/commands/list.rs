use appsec_gym_core::{Error, MAX_DIFFICULTY, ResetOptions, TaskSpec};
use appsec_gym_registry::{EpisodeSize, Gym, Settings, TaskListing};
use itertools::Itertools;
use serde::Serialize;

use crate::output::{OutputFlags, render_table};
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Solver episodes that each size is measured on [default: 200, or 9 for a task that runs code]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    episodes: Option<u64>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Serialize)]
struct MeasuredTask {
    #[serde(flatten)]
    listing: TaskListing,
    sizes: Vec<DifficultySize>,
    /// The error that prevents the task from running on this machine.
    unavailable: Option<String>,
}

#[derive(Serialize)]
struct DifficultySize {
    difficulty: Option<u8>,
    #[serde(flatten)]
    size: EpisodeSize,
}

pub fn list_tasks(args: ListArgs) -> anyhow::Result<CommandStatus> {
    let gym = Gym::new(&args.settings)?;
    let mut tasks = Vec::new();
    for (environment, task) in gym.tasks() {
        let seed_count = args.episodes.unwrap_or(if environment.is_blocking() { 9 } else { 200 });
        let sizes = measure_sizes(&gym, task, seed_count);
        tasks.push(MeasuredTask {
            listing: gym.describe_task(task.task_id)?,
            unavailable: sizes.as_ref().err().map(Error::to_string),
            sizes: sizes.unwrap_or_default(),
        });
    }
    args.output.print_result(&tasks, |tasks| render_tasks(tasks))?;
    Ok(CommandStatus::Passed)
}

fn measure_sizes(gym: &Gym, task: &TaskSpec, seed_count: u64) -> Result<Vec<DifficultySize>, Error> {
    let (difficulties, seed_count) = if task.is_generated() {
        ((0..=MAX_DIFFICULTY).map(Some).collect(), seed_count)
    } else {
        (vec![None], 1)
    };
    let measure_difficulty = |difficulty| {
        let options = ResetOptions { difficulty, ..ResetOptions::for_task(task.task_id) };
        Ok(DifficultySize { difficulty, size: gym.measure_episode_size(&options, seed_count)? })
    };
    difficulties.into_iter().map(measure_difficulty).collect()
}

fn render_tasks(tasks: &[MeasuredTask]) -> String {
    let rows = tasks.iter().flat_map(|task| {
        task.sizes.iter().map(|DifficultySize { difficulty, size }| {
            let difficulty = difficulty.map_or("classic".to_owned(), |difficulty| difficulty.to_string());
            let [steps, typical, large, schemas] =
                [size.typical_steps, size.typical_tokens, size.large_tokens, size.schema_tokens]
                    .map(|count| count.to_string());
            [task.listing.task.task_id.to_owned(), difficulty, steps, typical, large, schemas]
        })
    });
    let size_table = render_table(
        ["Task", "Difficulty", "Solver steps", "Typical tokens", "Large tokens", "Tool schemas"],
        rows,
    );
    format!("{}\n\n{size_table}", tasks.iter().map(render_task).join("\n"))
}

fn render_task(MeasuredTask { listing, unavailable, .. }: &MeasuredTask) -> String {
    let details = std::iter::once(("agents", listing.agents.iter().map(|agent| agent.name).join(", ")))
        .chain(listing.option_values.iter().map(|(name, values)| (*name, values.join(", "))))
        .chain([("unavailable", unavailable.clone().unwrap_or_default())])
        .filter(|(_, values)| !values.is_empty())
        .map(|(name, values)| format!("\n  {name}: {values}"));
    format!(
        "{} (version {}): {}{}",
        listing.task.task_id,
        listing.task.version,
        listing.task.description,
        details.format("")
    )
}
