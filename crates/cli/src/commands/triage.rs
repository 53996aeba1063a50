use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use appsec_gym_advisory::{AdvisoryDatabase, FindingsReport, Inventory, SsvcCriticality, SsvcExposure};

use crate::status::CommandStatus;

const MAX_PRINTED_PROBLEMS: usize = 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum TriageFormat {
    Table,
    Json,
    Csv,
    Openvex,
}

#[derive(clap::Args)]
pub struct TriageArgs {
    /// CycloneDX JSON, SPDX JSON or a CSV of assets
    #[arg(long, value_name = "FILE")]
    inventory: PathBuf,
    /// Files, directories or archives of OSV, CVE JSON 5, NVD 2.0, KEV or EPSS
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    advisories: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "table")]
    format: TriageFormat,
    /// Exposure of assets that state none: small, controlled or open [default: open]
    #[arg(long, value_parser = SsvcExposure::parse_label)]
    exposure: Option<SsvcExposure>,
    /// Criticality of assets that state none: low, medium, high or critical [default: medium]
    #[arg(long, value_parser = SsvcCriticality::parse_label)]
    criticality: Option<SsvcCriticality>,
    /// List not_affected findings in the table too; the other formats always do
    #[arg(long)]
    all: bool,
    /// The author that an OpenVEX document names
    #[arg(long, default_value = "appsec-gym")]
    author: String,
}

pub fn triage_inventory(args: TriageArgs) -> anyhow::Result<CommandStatus> {
    let mut inventory = Inventory::load(&args.inventory)?;
    for asset in &mut inventory.assets {
        asset.exposure = asset.exposure.or(args.exposure);
        asset.criticality = asset.criticality.or(args.criticality);
    }
    let advisories = AdvisoryDatabase::load_for_inventory(&args.advisories, &inventory)?;
    let report = FindingsReport::new(&advisories, &inventory);

    for problem in report.problems().take(MAX_PRINTED_PROBLEMS) {
        tracing::warn!("{problem}");
    }
    if let Some(omitted_count @ 1..) = report.summary.problems.checked_sub(MAX_PRINTED_PROBLEMS) {
        tracing::warn!("{omitted_count} more problems; `--format json` lists them all");
    }

    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match args.format {
        TriageFormat::Table => report.write_table(&mut stdout, args.all),
        TriageFormat::Json => report.write_json(&mut stdout),
        TriageFormat::Csv => report.write_csv(&mut stdout),
        TriageFormat::Openvex => report.write_openvex(&mut stdout, &args.author, SystemTime::now()),
    }?;
    stdout.flush()?;
    // These formats have no field for the summary.
    if matches!(args.format, TriageFormat::Csv | TriageFormat::Openvex) {
        tracing::info!("{}", report.summary);
    }
    Ok(CommandStatus::Passed)
}
