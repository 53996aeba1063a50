use std::path::PathBuf;

use appsec_gym_registry::{Gym, ScenarioSource, Settings};
use serde_json::json;

use crate::output::OutputFlags;
use crate::reset_flags::ScenarioFlags;
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ExportArgs {
    #[command(flatten)]
    scenario: ScenarioFlags,
    /// What the scenario derives from; `eval --agent-cmd` uses secret
    #[arg(long, value_name = "SOURCE", default_value = "public")]
    scenarios: ScenarioSource,
    /// Write the project to DIR/app
    #[arg(long = "out", value_name = "DIR")]
    output_directory: PathBuf,
    /// Also write the repaired project to DIR/solution
    #[arg(long)]
    solution: bool,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn export_project(args: ExportArgs) -> anyhow::Result<CommandStatus> {
    let gym = Gym::new(&Settings { scenarios: args.scenarios, ..Settings::default() })?;
    gym.export_scenario(args.scenario.to_reset_options(&gym), &args.output_directory, args.solution)?;
    let app_path = args.output_directory.join("app").display().to_string();
    let solution_path = args.solution.then(|| args.output_directory.join("solution").display().to_string());
    let source_flag = if args.scenarios == ScenarioSource::Secret { " --scenarios secret" } else { "" };
    args.output.print_result(&json!({ "app": app_path, "solution": solution_path }), |_| {
        format!(
            "Wrote {app_path}. Edit it, then run `appsec-gym grade {app_path} {}{source_flag}`.",
            args.scenario.to_command_line()
        )
    })?;
    Ok(CommandStatus::Passed)
}
