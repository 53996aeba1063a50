use std::io::{self, Write};

use appsec_gym_registry::{Gym, Settings};
use appsec_gym_server::{Config, Server};
use tokio::signal::unix::{SignalKind, signal};

use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub config: Config,
    #[command(flatten)]
    settings: Settings,
}

pub fn run_server(args: ServeArgs) -> anyhow::Result<CommandStatus> {
    let gym = Gym::new(&args.settings)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async { serve_until_signal(Server::bind(gym, &args.config).await?).await });
    // Any task that is still running has no client and nothing to store, so it is not awaited.
    runtime.shutdown_background();
    result.map(|()| CommandStatus::Passed)
}

/// Runs `server`. The first SIGTERM or SIGINT starts a graceful shutdown, and the second aborts it.
async fn serve_until_signal(server: Server) -> anyhow::Result<()> {
    let (first_signal, second_signal) = (wait_for_signals(1)?, wait_for_signals(2)?);
    let (address, page_url) = (server.address()?, server.build_page_url()?);
    let _ = writeln!(io::stdout(), "Listening on http://{address}\nOpen {page_url}");
    tokio::select! {
        result = server.run(first_signal) => Ok(result?),
        () = second_signal => anyhow::bail!("a second signal stopped the server before every session was closed"),
    }
}

/// Installs the handlers immediately, and returns a future that completes after `count` SIGTERM or SIGINT.
fn wait_for_signals(count: usize) -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        for _ in 0..count {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    })
}
