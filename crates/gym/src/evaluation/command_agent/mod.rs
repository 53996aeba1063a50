//! A coding agent with its own loop, run on an exported directory.

mod error;
mod hidden_paths;
mod log;
mod named_files;
mod process;
mod shell_words;
mod watchdog;
mod workspace;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use appsec_gym_core::trajectory::{AgentFailure, Trajectory, TrajectoryHeader};
use appsec_gym_core::{EnvironmentError, Error, JsonObject, compute_fingerprint};
use appsec_gym_sandbox::{CommandConfinement, Framework, PinnedRuntimes, pin_runtimes};

use self::error::CommandError;
use self::hidden_paths::HiddenPaths;
use self::log::CommandLog;
use self::named_files::NamedFiles;
use self::process::run_shell_command;
use self::watchdog::Watchdog;
use self::workspace::Workspace;
use super::error::EpisodeError;
use crate::Gym;
use crate::registry::CommandLease;
use crate::run_store::{RunManifest, StopReason};

/// The exit codes of a shell that cannot execute or find a command.
const NOT_RUNNABLE_EXIT_CODES: [i32; 2] = [126, 127];
/// `EX_TEMPFAIL`, by which a wrapper reports a failure of its own infrastructure.
const INFRASTRUCTURE_EXIT_CODE: i32 = 75;

#[derive(Debug, Clone)]
pub struct CommandAgent {
    /// Run by `sh -c` in the app's directory.
    pub command: String,
    /// After this, the command is killed and the directory's current state is graded.
    pub timeout: Duration,
    /// Lets the command read the secret, the runs and this process.
    pub is_unconfined: bool,
}

/// A validated [`CommandAgent`], and its state during one run.
pub(super) struct CommandRunner<'a> {
    agent: &'a CommandAgent,
    output_directory: Option<&'a Path>,
    named_files: NamedFiles,
    watchdog: Watchdog,
    /// `None` if the command is unconfined.
    protected_paths: Option<ProtectedPaths>,
}

struct ProtectedPaths {
    hidden_paths: HiddenPaths,
    runtimes: Arc<PinnedRuntimes>,
}

impl<'a> CommandRunner<'a> {
    /// Fails if this host cannot confine the command.
    pub fn new(
        agent: &'a CommandAgent,
        headers: &[TrajectoryHeader],
        output_directory: Option<&'a Path>,
    ) -> Result<Self, Error> {
        let named_files = NamedFiles::new(&agent.command, output_directory)?;
        let watchdog = Watchdog::resolve_programs()?;
        let protected_paths = if agent.is_unconfined {
            None
        } else {
            process::verify_confinement(&Workspace::create()?)?;
            Some(ProtectedPaths {
                hidden_paths: HiddenPaths::new(output_directory, named_files.list_scripts())?,
                runtimes: pin_runtimes(&list_frameworks(headers)).map_err(EnvironmentError::new)?,
            })
        };
        Ok(Self { agent, output_directory, named_files, watchdog, protected_paths })
    }

    /// The manifest has only a digest of the command line, which may contain a key.
    pub fn build_manifest(&self) -> RunManifest {
        let mut conditions = JsonObject::from_iter([
            ("command_digest".to_owned(), compute_fingerprint(&self.agent.command).into()),
            ("timeout_s".to_owned(), self.agent.timeout.as_secs().into()),
            ("unconfined".to_owned(), self.agent.is_unconfined.into()),
        ]);
        conditions.extend(self.named_files.conditions().clone());
        RunManifest::new("command", conditions.into())
    }

    /// Fails if a script of the command or a hidden directory has been replaced since the run started.
    pub fn verify_conditions(&self) -> Result<(), CommandError> {
        self.named_files.verify_scripts()?;
        self.protected_paths.as_ref().map_or(Ok(()), |paths| paths.hidden_paths.verify_directories())
    }

    pub fn run_episode(
        &self,
        gym: &Gym,
        header: &TrajectoryHeader,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Trajectory, EpisodeError> {
        let (_, config) = gym.resolve_options(header.options.clone().into())?;
        let exporter = gym.find_exporter(&config.options.task_id)?;
        let (workspace, log) = (Workspace::create()?, CommandLog::create().map_err(EnvironmentError::new)?);
        exporter.export(&config, workspace.path(), false)?;
        let initial_actions = exporter.import(&config, &workspace.app_directory())?;
        let graded_paths = workspace.list_graded_paths()?;

        let status = self.run_command(&workspace, &log, is_interrupted)?;
        if is_interrupted() {
            return Err(EpisodeError::Stopped(StopReason::Interrupted));
        }
        let (mut failures, mut notices) = (BTreeSet::new(), Vec::new());
        match status {
            Some(status) if status.success() => {}
            Some(status) => {
                failures.insert(AgentFailure::GaveUp);
                notices.push(format!("the command failed ({status})"));
            }
            None => {
                failures.insert(AgentFailure::Timeout);
                notices.push("ended at --agent-timeout".to_owned());
            }
        }
        let imported = workspace
            .remove_directory_links(&graded_paths)
            .and_then(|()| exporter.import(&config, &workspace.app_directory()));
        let mut actions = match imported {
            Err(Error::Request(cause)) => {
                failures.insert(AgentFailure::InvalidChanges);
                notices.push(format!("graded as no work: {cause}"));
                Vec::new()
            }
            imported => imported?,
        };
        if let Some(output_directory) = self.output_directory {
            log.store(&notices, output_directory, header).map_err(EnvironmentError::new)?;
        }
        // After a change every exit code is scored, so that an agent cannot void a bad result.
        if let Some(code) = status.and_then(|status| status.code()).filter(|_| actions == initial_actions) {
            let is_permanent = NOT_RUNNABLE_EXIT_CODES.contains(&code);
            if is_permanent || code == INFRASTRUCTURE_EXIT_CODE {
                let summary =
                    if is_permanent { "cannot start" } else { "reported an infrastructure failure" };
                let cause =
                    format!("the agent command {summary} (exit code {code}): {}", log.read_last_line());
                return Err(EpisodeError::Endpoint { cause, is_permanent });
            }
        }
        if !failures.is_empty() {
            // The last action submits, which an agent that failed did not do.
            actions.pop();
        }
        let mut trajectory =
            gym.run_imported_actions(config.options, &actions)?.take_trajectory(&header.agent)?;
        trajectory.outcome.agent.failures = failures;
        Ok(trajectory)
    }

    /// Returns `None` if the command was killed after a timeout or an interrupt.
    fn run_command(
        &self,
        workspace: &Workspace,
        log: &CommandLog,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Option<ExitStatus>, CommandError> {
        self.verify_conditions()?;
        let (confinement, _lease) = self.build_confinement(workspace)?.unzip();
        let status = run_shell_command(
            &self.agent.command,
            workspace,
            confinement.as_ref(),
            &self.watchdog,
            log.file(),
            self.agent.timeout,
            is_interrupted,
        )?;
        self.named_files.record_outputs()?;
        Ok(status)
    }

    fn build_confinement(
        &self,
        workspace: &Workspace,
    ) -> Result<Option<(CommandConfinement, CommandLease)>, CommandError> {
        let Some(ProtectedPaths { hidden_paths, runtimes }) = &self.protected_paths else { return Ok(None) };
        let mut read_only_paths = runtimes.read_only_paths.clone();
        read_only_paths.recursive.extend(self.watchdog.list_program_paths());
        let (hidden_paths, lease) = hidden_paths.list_paths()?;
        let workspace = workspace.path().to_owned();
        Ok(Some((CommandConfinement { hidden_paths, read_only_paths, workspace }, lease)))
    }
}

/// Returns the frameworks that the episodes may use. An episode whose options name none may use any.
fn list_frameworks(headers: &[TrajectoryHeader]) -> Vec<Framework> {
    let may_use = |header: &TrajectoryHeader, framework: Framework| {
        let is_named = |framework: Framework| {
            header.options.environment_options.iter().any(|(_, value)| value.eq(framework.name()))
        };
        is_named(framework) || !Framework::ALL.into_iter().any(is_named)
    };
    Framework::ALL
        .into_iter()
        .filter(|framework| headers.iter().any(|header| may_use(header, *framework)))
        .collect()
}
