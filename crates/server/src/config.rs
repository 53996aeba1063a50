use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use crate::error::ServerError;

/// The sandbox bounds how many apps run at once, so most of these threads only wait. A sleeping app occupies one.
const WORKERS_PER_CORE: usize = 16;
const DEFAULT_PORT: u16 = 8000;
pub(crate) const TOKEN_VARIABLE: &str = "APPSEC_GYM_TOKEN";

/// The server's settings.
#[derive(Clone, clap::Args)]
pub struct Config {
    /// The address to listen on
    #[arg(long, env = "APPSEC_GYM_HOST", default_value = "127.0.0.1")]
    pub host: String,
    /// The port; 0 picks a free one [default: $PORT, else 8000]
    #[arg(long, env = "APPSEC_GYM_PORT")]
    pub port: Option<u16>,
    /// A name, with its port if any, under which browsers or a proxy reach the server
    #[arg(
        long = "allowed-host",
        env = "APPSEC_GYM_ALLOWED_HOSTS",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub allowed_hosts: Vec<String>,
    /// The maximum number of open sessions
    #[arg(long, env = "APPSEC_GYM_MAX_SESSIONS", value_name = "N", default_value = "16384")]
    pub max_sessions: NonZeroUsize,
    /// Close a session that has sent nothing, not even a ping, for this long
    #[arg(long, env = "APPSEC_GYM_IDLE_TIMEOUT", value_name = "SECONDS", default_value = "3600")]
    pub idle_timeout: NonZeroU32,
    /// Threads for steps that wait on other processes [default: 16 for each core]
    #[arg(long, env = "APPSEC_GYM_WORKERS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    pub workers: Option<u16>,
    /// Keep repair off this many cores, so that triage and audit steps seldom wait behind it
    #[arg(long, env = "APPSEC_GYM_RESERVED_CORES", value_name = "N", default_value_t = 0)]
    pub reserved_cores: usize,
    /// The maximum number of steps that may wait for a worker thread
    #[arg(long, env = "APPSEC_GYM_MAX_QUEUED", value_name = "N", default_value_t = 4096)]
    pub max_queued: u32,
    /// Store every client episode, as a run in this directory
    #[arg(long, env = "APPSEC_GYM_RECORD", value_name = "DIR")]
    pub record: Option<PathBuf>,
    /// The agent's name in that run
    #[arg(long, env = "APPSEC_GYM_RECORD_AS", value_name = "NAME", default_value = "client")]
    pub record_as: String,
    /// Serve solutions and stored runs without the token, for a demo; a private test split stays closed
    #[arg(long, env = "APPSEC_GYM_PUBLIC_SOLUTIONS", value_parser = clap::builder::BoolishValueParser::new())]
    pub public_solutions: bool,
    /// The directories of the runs that the web page shows.
    #[arg(skip)]
    pub runs: Vec<PathBuf>,
    /// Read from `APPSEC_GYM_TOKEN` if unset, or else generated. It has no flag, because process listings would show it.
    #[arg(skip)]
    pub token: Option<String>,
}

impl Config {
    pub(crate) fn resolve_port(&self) -> Result<u16, ServerError> {
        match (self.port, read_variable("PORT")) {
            (Some(port), _) => Ok(port),
            (None, None) => Ok(DEFAULT_PORT),
            (None, Some(port)) => port.parse().map_err(|_| ServerError::InvalidPort(port)),
        }
    }

    /// Returns `allowed_hosts` and the hosts in `SPACE_HOST`, which Hugging Face sets for a Space.
    pub(crate) fn resolve_public_hosts(&self) -> Vec<String> {
        let space_hosts = read_variable("SPACE_HOST").unwrap_or_default();
        let hosts = self.allowed_hosts.iter().map(String::as_str).chain(space_hosts.split(','));
        hosts.map(str::trim).filter(|host| !host.is_empty()).map(str::to_owned).collect()
    }

    pub(crate) fn resolve_token(&self) -> Option<String> {
        self.token.clone().or_else(|| read_variable(TOKEN_VARIABLE))
    }

    pub(crate) fn resolve_worker_count(&self) -> usize {
        let count_cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.workers.map_or_else(|| (WORKERS_PER_CORE * count_cores()).min(512), usize::from)
    }

    pub(crate) fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_timeout.get().into())
    }
}

/// Returns the trimmed value of the environment variable `name`, or `None` if it is unset or blank.
fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
