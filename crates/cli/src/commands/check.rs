use appsec_gym_core::CheckResult;
use appsec_gym_registry::checks::{CheckPlan, CheckSection};
use appsec_gym_registry::{Gym, Settings};
use itertools::Itertools;
use serde::Serialize;

use crate::output::{OutputFlags, create_progress_bar, render_table};
use crate::reset_flags::SweepFlags;
use crate::status::CommandStatus;

#[derive(clap::Args)]
#[command(mut_arg("difficulty", |flag| flag.help("Difficulties from 0 to 3, separated by commas [default: all]")))]
#[command(mut_arg("reward", |flag| flag.help("Both reward modes are verified, whichever is named")))]
pub struct CheckArgs {
    /// Tasks to check, separated by commas [default: every generated task]
    #[arg(long, value_delimiter = ',')]
    task: Vec<String>,
    /// Episodes for each agent and difficulty [default: 200, or 24 for a task that runs code]
    #[arg(long)]
    episodes: Option<u64>,
    /// The first seed
    #[arg(long, value_name = "FIRST")]
    seed: Option<u64>,
    #[command(flatten)]
    sweep: SweepFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct CheckReport {
    passed: bool,
    sections: Vec<CheckSection>,
}

pub fn check_tasks(args: CheckArgs) -> anyhow::Result<CommandStatus> {
    let gym = Gym::new(&args.settings)?;
    let options = args.sweep.to_reset_options(args.seed);
    let plan =
        CheckPlan { tasks: args.task, difficulties: args.sweep.difficulty, options, episodes: args.episodes };
    let targets = gym.list_check_targets(&plan)?;
    let progress = create_progress_bar(targets.len() as u64);
    let check_target = |(task_id, difficulty): &(String, u8)| {
        progress.set_message(format!("{task_id} at difficulty {difficulty}"));
        gym.check_task(&plan, task_id, *difficulty)
    };
    let sections: Result<Vec<CheckSection>, _> =
        progress.wrap_iter(targets.iter()).map(check_target).collect();
    progress.finish_and_clear();
    let sections = sections?;
    let report = CheckReport { passed: count_failures(&sections) == 0, sections };
    args.output.print_result(&report, |report| {
        let summary = match count_failures(&report.sections) {
            0 => "Every rule holds.".to_owned(),
            count => format!("Broken rules: {count}."),
        };
        report.sections.iter().map(render_section).chain([summary]).join("\n\n")
    })?;
    Ok(CommandStatus::from_passed(report.passed))
}

fn count_failures(sections: &[CheckSection]) -> usize {
    sections.iter().flat_map(|section| &section.results).filter(|result| !result.passed).count()
}

fn render_section(CheckSection { task_id, difficulty, episodes, results }: &CheckSection) -> String {
    let render_row = |result: &CheckResult| {
        let status = match (result.passed, result.required.is_empty()) {
            (false, _) => "BROKEN",
            (true, false) => "ok",
            (true, true) => "",
        };
        [&result.rule, &result.measured, &result.required, status].map(str::to_owned)
    };
    let rows = render_table(["Rule", "Measured", "Required", ""], results.iter().map(render_row));
    format!("### {task_id}, difficulty {difficulty}, {episodes} episodes\n\n{rows}")
}
