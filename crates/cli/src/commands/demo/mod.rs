//! One repair scenario, run twice: with a patch that denies everything, and with the real fix.

mod render;
mod transcript;

use appsec_gym_core::ResetOptions;
use appsec_gym_registry::{Gym, Settings};
use appsec_gym_sandbox as sandbox;

use self::render::render_transcript;
use self::transcript::find_transcript;
use crate::output::OutputFlags;
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct DemoArgs {
    /// The first seed to try; the demo uses the first whose bug exposes a record to another tenant
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// fastapi, express or django
    #[arg(long, default_value = "fastapi")]
    framework: String,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run_demo(args: DemoArgs) -> anyhow::Result<CommandStatus> {
    let framework = sandbox::Framework::ALL.into_iter().find(|framework| framework.name() == args.framework);
    if framework.is_some_and(|framework| matches!(sandbox::is_installed(framework), Ok(false))) {
        tracing::info!("Installing {}, once...", args.framework);
    }
    let mut options = ResetOptions::for_task("repair");
    options.environment_options.insert("framework", Some(args.framework));
    options.environment_options.insert("family", Some("cross_tenant".to_owned()));
    let transcript = find_transcript(&Gym::new(&Settings::default())?, &options, args.seed)?;
    args.output.print_result(&transcript, render_transcript)?;
    Ok(CommandStatus::from_passed(!transcript.deny_all.success && transcript.fix.success))
}
