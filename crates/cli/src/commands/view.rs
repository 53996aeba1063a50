use std::path::PathBuf;

use appsec_gym_registry::run_store::Run;

use super::serve::{ServeArgs, run_server};
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ViewArgs {
    /// Directories written by `eval --out` or `serve --record`, or their parents
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    #[command(flatten)]
    server: ServeArgs,
}

pub fn view_runs(ViewArgs { directories, mut server }: ViewArgs) -> anyhow::Result<CommandStatus> {
    for directory in &directories {
        server.config.runs.extend(Run::find_directories(directory)?);
    }
    run_server(server)
}
