use std::path::PathBuf;

use appsec_gym_registry::replay::ReplayMismatch;
use appsec_gym_registry::{Gym, Settings};
use itertools::Itertools;

use crate::output::OutputFlags;
use crate::status::CommandStatus;

const MAX_PRINTED_MISMATCHES: usize = 20;

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// A .jsonl or .jsonl.gz file of trajectories, or a run's directory
    file: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

pub fn replay_trajectories(args: ReplayArgs) -> anyhow::Result<CommandStatus> {
    let report = Gym::new(&args.settings)?.replay_file(&args.file)?;
    args.output.print_result(&report, |report| {
        let render_mismatch = |ReplayMismatch { episode, task_id, seed, cause }: &ReplayMismatch| {
            format!("episode {episode} ({task_id}, seed {seed}): {cause}\n")
        };
        let mismatches = report.mismatches.iter().take(MAX_PRINTED_MISMATCHES).map(render_mismatch).join("");
        format!("{mismatches}{} of {} episodes replay exactly.", report.verified, report.episodes)
    })?;
    Ok(CommandStatus::from_passed(report.mismatches.is_empty()))
}
