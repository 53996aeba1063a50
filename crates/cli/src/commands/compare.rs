use std::path::PathBuf;

use appsec_gym_registry::report::{Comparison, RunReport};
use appsec_gym_registry::run_store::Run;

use crate::output::OutputFlags;
use crate::report_text::{describe_incompleteness, render_comparison};
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct CompareArgs {
    /// The run to compare against
    a: PathBuf,
    /// The run whose difference from A is reported
    b: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn compare_runs(args: CompareArgs) -> anyhow::Result<CommandStatus> {
    let (run_a, run_b) = (Run::open(&args.a)?, Run::open(&args.b)?);
    let [report_a, report_b] = [&run_a, &run_b].map(RunReport::from_run);
    args.output.print_result(&Comparison::new(&run_a.records, &run_b.records)?, |comparison| {
        let [title_a, title_b] = [&report_a, &report_b].map(|report| match describe_incompleteness(report) {
            Some(warning) => format!("{}. {warning}", report.agent),
            None => report.agent.clone(),
        });
        format!("A: {title_a}\nB: {title_b}\n\n{}", render_comparison(comparison))
    })?;
    anyhow::ensure!(
        report_a.is_complete() && report_b.is_complete(),
        "the comparison is incomplete: some episodes have no score"
    );
    Ok(CommandStatus::Passed)
}
