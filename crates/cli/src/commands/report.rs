use std::path::PathBuf;

use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::Run;
use appsec_gym_registry::{Gym, Settings};

use crate::output::OutputFlags;
use crate::report_text::render_report;
use crate::score_gate::ScoreGate;
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A directory written by `eval --out` or `serve --record`
    run: PathBuf,
    /// Do not run the solver and the blind agents as baselines
    #[arg(long)]
    no_baselines: bool,
    #[command(flatten)]
    gate: ScoreGate,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

pub fn print_report(args: ReportArgs) -> anyhow::Result<CommandStatus> {
    let run = Run::open(&args.run)?;
    let mut report = RunReport::from_run(&run);
    if !args.no_baselines {
        report.baselines = Gym::new(&args.settings)?.compute_baselines(&run.records)?;
    }
    args.output.print_result(&report, render_report)?;
    args.gate.check_report(&report)
}
