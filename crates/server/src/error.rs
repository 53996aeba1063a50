use std::io;

use appsec_gym_registry::run_store::RunStoreError;

/// The reason that the server could not start, or did not shut down cleanly.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("PORT must be a number from 0 to 65535, not `{0}`")]
    InvalidPort(String),
    #[error("cannot listen on {host} port {port}: {cause}")]
    Bind { host: String, port: u16, cause: io::Error },
    #[error("--reserved-cores {reserved_count} leaves repair none of the server's {core_count} cores")]
    TooManyReservedCores { reserved_count: usize, core_count: usize },
    #[error("--reserved-cores requires Linux")]
    AffinityUnsupported,
    #[error("cannot register the metrics: {0}")]
    Metrics(prometheus::Error),
    #[error("{0} episodes could not be recorded")]
    EpisodesNotRecorded(u64),
    #[error(transparent)]
    RunStore(#[from] RunStoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
