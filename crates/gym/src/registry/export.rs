//! Exports scenarios as project directories, and grades the edited directories.

use std::path::{Path, PathBuf};

use appsec_gym_core::{Episode, EpisodeOptions, Error, Exporter, MAX_STEP_LIMIT, ResetOptions};
use serde_json::Value;

use super::Gym;

#[derive(Debug, thiserror::Error)]
enum ExportError {
    #[error("the task `{task_id}` cannot be exported; valid: {}", valid_task_ids.join(", "))]
    UnsupportedTask { task_id: String, valid_task_ids: Vec<&'static str> },
    #[error("`{}` exists already; choose another directory", .0.display())]
    OutputExists(PathBuf),
}

impl Gym {
    pub fn list_exportable_tasks(&self) -> impl Iterator<Item = &'static str> {
        self.tasks().filter(|(environment, _)| environment.exporter().is_some()).map(|(_, task)| task.task_id)
    }

    pub(crate) fn find_exporter(&self, task_id: &str) -> Result<&dyn Exporter, Error> {
        self.find_task(Some(task_id))?.0.exporter().ok_or_else(|| {
            let valid_task_ids = self.list_exportable_tasks().collect();
            Error::rejected(ExportError::UnsupportedTask { task_id: task_id.to_owned(), valid_task_ids })
        })
    }

    /// Writes `directory/app`, and `directory/solution` if `with_solution` is set. Fails if either exists.
    pub fn export_scenario(
        &self,
        options: ResetOptions,
        directory: &Path,
        with_solution: bool,
    ) -> Result<(), Error> {
        let (_, config) = self.resolve_options(options)?;
        let exporter = self.find_exporter(&config.options.task_id)?;
        let output_paths = ["app", "solution"].map(|name| directory.join(name));
        if let Some(existing_path) = output_paths.into_iter().find(|path| path.exists()) {
            return Err(Error::rejected(ExportError::OutputExists(existing_path)));
        }
        exporter.export(&config, directory, with_solution)
    }

    /// Grades the exported project in `directory` by running its changes as an episode.
    pub fn grade_directory(&self, options: ResetOptions, directory: &Path) -> Result<Episode, Error> {
        let (_, config) = self.resolve_options(options)?;
        let actions = self.find_exporter(&config.options.task_id)?.import(&config, directory)?;
        self.run_imported_actions(config.options, &actions)
    }

    /// Runs `actions` with the step limit raised to fit them, since each changed file takes one step.
    pub(crate) fn run_imported_actions(
        &self,
        options: EpisodeOptions,
        actions: &[Value],
    ) -> Result<Episode, Error> {
        let required_steps = u32::try_from(actions.len() + 1).unwrap_or(MAX_STEP_LIMIT);
        let max_steps = Some(required_steps.max(options.max_steps).min(MAX_STEP_LIMIT));
        self.run_actions(ResetOptions { max_steps, ..options.into() }, actions)
    }
}
