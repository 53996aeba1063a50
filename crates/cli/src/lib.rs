//! The `appsec-gym` command. It is a library so that the wheel can export the same command.

mod commands;
mod environment_flags;
mod episode_text;
mod logging;
mod output;
mod report_text;
mod reset_flags;
mod score_gate;
mod status;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use clap::Parser;
pub use logging::init_logging;

use crate::status::CommandStatus;

/// Reinforcement-learning environments for defensive application security.
#[derive(Parser)]
#[command(name = "appsec-gym", bin_name = "appsec-gym", version)]
struct CliArgs {
    #[command(subcommand)]
    command: commands::CliCommand,
}

/// Runs the command line `arguments`, whose first item is the program name.
/// Returns the exit code: 0 on success, 1 for a failed check, or 2 for an error.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match CliArgs::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage_error) => {
            let _ = usage_error.print();
            return if usage_error.use_stderr() { 2 } else { 0 };
        }
    };
    init_logging();
    // A write beyond `ulimit -f` must return an error, as on a full disk. By default SIGXFSZ terminates the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    match cli.command.run_handler() {
        Ok(CommandStatus::Passed) => 0,
        Ok(CommandStatus::Failed) => 1,
        Err(error) => {
            // A broken pipe means that a reader such as `head` closed standard output, so it is not reported.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
                let _ = writeln!(io::stderr(), "error: {error:#}");
            }
            2
        }
    }
}
