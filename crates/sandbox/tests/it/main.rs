#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "test helpers fail by panicking")]

mod apps;
mod cache;
mod confinement;
mod host;
mod host_errors;
mod install;
mod limits;
mod scheduling;
mod serving;
