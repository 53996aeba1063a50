use std::path::PathBuf;

use anyhow::Context;
use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{Explanation, ToolSpec};
use appsec_gym_registry::replay::ReplayResult;
use appsec_gym_registry::run_store::read_trajectories;
use appsec_gym_registry::{Gym, Settings};
use serde::Serialize;

use crate::episode_text::{render_episode, render_failed_checks};
use crate::output::OutputFlags;
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A run's directory, or a .jsonl or .jsonl.gz file of trajectories
    run: PathBuf,
    /// The episode's number among the scored ones, from 1 [default: the first without success, else the first]
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["task", "seed"])]
    episode: Option<usize>,
    /// Only an episode of this task
    #[arg(long)]
    task: Option<String>,
    /// Only an episode with this seed
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct ShownEpisode {
    episode: usize,
    trajectory: Trajectory,
    tools: Vec<ToolSpec>,
    failed_checks: Vec<Explanation>,
    /// If set, the episode does not replay here, and `tools` and `failed_checks` are unknown.
    replay_error: Option<String>,
}

pub fn show_episode(args: ShowArgs) -> anyhow::Result<CommandStatus> {
    let (episode, trajectory) = select_episode(&args)?;
    let mut shown = ShownEpisode {
        episode,
        trajectory,
        tools: Vec::new(),
        failed_checks: Vec::new(),
        replay_error: None,
    };
    // A trajectory stores neither the tools nor an explanation, so its actions are run again.
    match Gym::new(&args.settings)?.replay_episode(&shown.trajectory) {
        Ok(ReplayResult::Identical(episode)) => {
            shown.tools = episode.tools().to_vec();
            shown.failed_checks =
                episode.explain_grade().into_iter().flatten().filter(|check| !check.passed).collect();
        }
        Ok(ReplayResult::Different(difference)) => shown.replay_error = Some(difference),
        Err(error) => shown.replay_error = Some(error.to_string()),
    }
    args.output.print_result(&shown, |shown| {
        let checks = match &shown.replay_error {
            Some(cause) => format!(
                "The tools and checks are unavailable, since the episode does not replay here: {cause}"
            ),
            None => render_failed_checks(&shown.failed_checks),
        };
        format!("Episode {}: {}\n\n{checks}", shown.episode, render_episode(&shown.trajectory, &shown.tools))
    })?;
    Ok(CommandStatus::Passed)
}

/// Returns the selected trajectory and its one-based number.
fn select_episode(args: &ShowArgs) -> anyhow::Result<(usize, Trajectory)> {
    let (mut first_match, mut episode_count) = (None, 0);
    for trajectory in read_trajectories(&args.run)? {
        let trajectory = trajectory?;
        episode_count += 1;
        let options = &trajectory.header.options;
        let is_match = args.episode.is_none_or(|number| number == episode_count)
            && args.task.as_ref().is_none_or(|task_id| *task_id == options.task_id)
            && args.seed.is_none_or(|seed| seed == options.seed);
        if is_match && (args.episode.is_some() || !trajectory.outcome.success) {
            return Ok((episode_count, trajectory));
        }
        if is_match {
            first_match.get_or_insert((episode_count, trajectory));
        }
    }
    first_match.with_context(|| {
        format!("none of the {episode_count} scored episodes in `{}` matches", args.run.display())
    })
}
