//! The Linux implementation. One fork server per framework forks a process for each app, and that process
//! confines itself by loading the confinement library.

mod api;
mod confinement;
mod core_queue;
mod elf;
mod fork_server;
mod install;
mod integrity;
mod interpreter;
mod pinning;
mod process;
mod protocol;
mod scheduler;
mod seccomp;
mod startup_check;
mod supervisor;
mod sys;

pub use api::{find_cache_damage, get_cpu_time, is_installed, pin_runtimes, prepare_runtime};
pub(crate) use api::{release_process, send_batch};
pub use pinning::PinnedRuntimes;
