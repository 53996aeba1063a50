use std::path::PathBuf;

use anyhow::Context;
use appsec_gym_core::Explanation;
use appsec_gym_core::trajectory::EpisodeOutcome;
use appsec_gym_registry::{Gym, ScenarioSource, Settings};
use serde::Serialize;

use crate::episode_text::render_check;
use crate::output::{OutputFlags, render_table};
use crate::reset_flags::ScenarioFlags;
use crate::status::CommandStatus;

const MAX_PRINTED_FAILURES: usize = 10;

#[derive(clap::Args)]
pub struct GradeArgs {
    /// The exported project, or the directory that contains it as `app`
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    scenario: ScenarioFlags,
    /// What the scenario derives from; `eval --agent-cmd` uses secret
    #[arg(long, value_name = "SOURCE", default_value = "public")]
    scenarios: ScenarioSource,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Serialize)]
struct GradeReport {
    #[serde(flatten)]
    outcome: EpisodeOutcome,
    #[serde(rename = "misses")]
    failed_checks: Vec<Explanation>,
}

pub fn grade_project(args: GradeArgs) -> anyhow::Result<CommandStatus> {
    let gym = Gym::new(&Settings { scenarios: args.scenarios, ..Settings::default() })?;
    let episode = gym.grade_directory(args.scenario.to_reset_options(&gym), &args.directory)?;
    let outcome = episode.outcome().context("grading did not terminate the episode")?;
    let failed_checks = episode.explain_grade().into_iter().flatten().filter(|check| !check.passed).collect();
    args.output.print_result(&GradeReport { outcome, failed_checks }, render_grade)?;
    Ok(CommandStatus::Passed)
}

fn render_grade(GradeReport { outcome, failed_checks }: &GradeReport) -> String {
    let rows =
        outcome.score_breakdown.iter().map(|(component, value)| [component.clone(), format!("{value:.3}")]);
    let status = if outcome.success { "success" } else { "no success" };
    let mut text =
        format!("Score {:.3}, {status}.\n\n{}\n", outcome.score, render_table(["Part", "Value"], rows));
    for check in failed_checks.iter().take(MAX_PRINTED_FAILURES) {
        text += &format!("\n{}", render_check(check));
    }
    if failed_checks.len() > MAX_PRINTED_FAILURES {
        text += &format!(
            "\n\n{} more misses; --format json lists all.",
            failed_checks.len() - MAX_PRINTED_FAILURES
        );
    }
    text
}
