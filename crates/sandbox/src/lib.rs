//! Runs untrusted FastAPI, Express and Django apps under confinement, and returns their HTTP responses.
//!
//! Every call blocks. The number of running apps is limited and further calls queue, so host load never
//! causes an app to time out. No process starts before the first request, and the host may fork at any time.

mod app;
mod command;
mod error;
mod recording;
mod result;
mod runtime;
mod session;

#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "linux/mod.rs"
)]
mod platform;

pub use app::{AppBundle, AppRequest, Framework, SEED_PATH};
pub use command::{CommandConfinement, CommandConfinementError, ReadOnlyPaths};
pub use error::{CacheDamage, ConfinementError, HostError, InstallError, RuntimeError, SandboxError};
pub use platform::{
    PinnedRuntimes, find_cache_damage, get_cpu_time, is_installed, pin_runtimes, prepare_runtime,
};
pub use recording::{RecordedWorkload, record_workloads};
pub use result::{AppFailure, AppResponse, BatchResult};
pub use runtime::{ConfinementLevel, RuntimeStatus, list_allowed_imports, list_pinned_packages};
pub use session::{SandboxSession, run_app};
