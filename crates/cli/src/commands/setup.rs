use appsec_gym_sandbox as sandbox;

use super::doctor::{RuntimeArgs, report_runtimes};
use crate::status::CommandStatus;

pub fn install_runtimes(args: RuntimeArgs) -> anyhow::Result<CommandStatus> {
    report_runtimes(&args, |framework| {
        if let Ok(false) = sandbox::is_installed(framework) {
            tracing::info!("Installing {}...", framework.name());
        } else if let Ok(Some(damage)) = sandbox::find_cache_damage(framework) {
            tracing::info!("Reinstalling {}, because {damage}...", framework.name());
        }
        Ok(sandbox::prepare_runtime(framework)?)
    })
}
