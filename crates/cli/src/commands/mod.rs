//! One module for each subcommand.

mod check;
mod compare;
mod demo;
mod doctor;
mod eval;
mod export;
mod grade;
mod list;
mod practice_api;
mod replay;
mod report;
mod serve;
mod setup;
mod show;
mod triage;
mod view;

use crate::status::CommandStatus;

/// Declares each subcommand once: its help text, its name, its argument type and its handler.
macro_rules! declare_subcommands {
    ($($(#[$help:meta])* $name:ident($arguments:ty) => $handler:path,)*) => {
        #[derive(clap::Subcommand)]
        pub enum CliCommand {
            $($(#[$help])* $name(Box<$arguments>),)*
        }

        impl CliCommand {
            pub fn run_handler(self) -> anyhow::Result<CommandStatus> {
                match self {
                    $(Self::$name(args) => $handler(*args),)*
                }
            }
        }
    };
}

declare_subcommands! {
    /// Show a leak between tenants, a deny-all patch rejected, and the real fix accepted
    Demo(demo::DemoArgs) => demo::run_demo,
    /// Serve the environments over OpenEnv, HTTP and MCP
    Serve(serve::ServeArgs) => serve::run_server,
    /// List the tasks, their agents and the size of their episodes
    List(list::ListArgs) => list::list_tasks,
    /// Score a built-in agent, a model or a coding agent
    Eval(eval::EvalArgs) => eval::run_evaluation,
    /// Report on a stored run
    Report(report::ReportArgs) => report::print_report,
    /// Print a stored episode as the model saw it, with the checks that it failed
    Show(show::ShowArgs) => show::show_episode,
    /// Print the paired difference of two runs
    Compare(compare::CompareArgs) => compare::compare_runs,
    /// Serve the web page with stored runs open in it
    View(view::ViewArgs) => view::view_runs,
    /// Verify stored trajectories by replaying their actions
    Replay(replay::ReplayArgs) => replay::replay_trajectories,
    /// Test that every generated task is deterministic, fair and not gameable
    Check(check::CheckArgs) => check::check_tasks,
    /// Write a repair scenario as an ordinary project
    Export(export::ExportArgs) => export::export_project,
    /// Score an exported project after it was edited
    Grade(grade::GradeArgs) => grade::grade_project,
    /// Serve one audit scenario's API on loopback, for study with curl
    PracticeApi(practice_api::PracticeApiArgs) => practice_api::serve_practice_api,
    /// Install the frameworks that repair runs apps on
    Setup(doctor::RuntimeArgs) => setup::install_runtimes,
    /// Report repair's runtimes and how apps are confined, without downloading anything
    Doctor(doctor::RuntimeArgs) => doctor::diagnose_runtimes,
    /// Print the reference triage of your inventory against advisory feeds
    Triage(triage::TriageArgs) => triage::triage_inventory,
}
