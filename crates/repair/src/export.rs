//! Exports a scenario as a project directory, and imports an edited directory as actions.

use std::io::Read;
use std::iter;
use std::path::{Path, PathBuf};

use appsec_gym_core::{Error, Exporter, ScenarioConfig, build_tool_call};
use appsec_gym_sandbox::{Framework, list_allowed_imports};
use itertools::Itertools;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::RepairEnvironment;
use crate::agents::write_file;
use crate::blueprint::Blueprint;
use crate::play::TASK_BRIEF;
use crate::play::views::Workspace;
use crate::print::Files;
use crate::project::{MAX_FILE_BYTES, MAX_NEW_FILES, POLICY_PATH, Project, may_create};

const TASK_PATH: &str = "TASK.md";

#[derive(Debug, thiserror::Error)]
enum ImportError {
    #[error("`{}` is larger than the limit of {MAX_FILE_BYTES} bytes", .0.display())]
    FileTooLarge(PathBuf),
    #[error("`{}` contains no exported app", .0.display())]
    MissingApp(PathBuf),
    #[error("`{}` is not this scenario; give the seed and options that it was exported with", .0.display())]
    ScenarioMismatch(PathBuf),
    #[error("`{}` has more than {MAX_NEW_FILES} new source files", .0.display())]
    TooManyNewFiles(PathBuf),
}

/// Returns the content of `TASK.md`.
fn render_task_file(blueprint: &Blueprint) -> String {
    let framework = blueprint.layout.framework;
    let commands = match framework {
        Framework::FastApi => "pip install -r requirements.txt\nuvicorn app.main:app\npytest",
        Framework::Django => "pip install -r requirements.txt\npython manage.py runserver\npytest",
        Framework::Express => "npm install\nnpm start\nnpm test",
    };
    let (workspace, (source_directory, extension)) =
        (Workspace::with_routes(blueprint), blueprint.layout.language());
    format!(
        "# Task\n\n{TASK_BRIEF} The policy is in `{POLICY_PATH}`, and the test users' tokens are in `data/seed.json`.\n\n\
         ```sh\n{commands}\n```\n\n\
         You may add `{extension}` files under `{source_directory}/`. Grading ignores changes to {}.\n\n\
         The app is graded without network, threads or file writes, and may import only: {}.\n\n\
         ## Routes\n\n```\n{}\n```\n",
        workspace.read_only_files.iter().map(|path| format!("`{path}`")).format(", "),
        list_allowed_imports(framework).join(", "),
        workspace.routes_text(),
    )
}

fn write_files(directory: &Path, files: &Files) -> Result<(), Error> {
    for (path, text) in files {
        let path = directory.join(path);
        path.parent()
            .map_or(Ok(()), fs_err::create_dir_all)
            .and_then(|()| fs_err::write(&path, text))
            .map_err(Error::Io)?;
    }
    Ok(())
}

/// Returns the text of `path`, decoded according to its byte order mark and with LF line endings.
fn read_source(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let max_bytes = 4 * MAX_FILE_BYTES as u64;
    fs_err::File::open(path)
        .and_then(|file| file.take(max_bytes).read_to_end(&mut bytes))
        .map_err(Error::from_input_read)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    if text.len() > MAX_FILE_BYTES {
        return Err(Error::rejected(ImportError::FileTooLarge(path.to_owned())));
    }
    Ok(text)
}

/// Returns whether `root` was exported from `config`. One matching read-only file is sufficient, because an agent
/// may edit any of them, whereas a different seed or options change all of them. The paired scenario differs
/// only in its policy, so it is checked separately.
fn is_export_of(
    root: &Path,
    config: &ScenarioConfig,
    blueprint: &Blueprint,
    project: &Project,
) -> Result<bool, Error> {
    let has_content = |path: &str, text: &str| {
        let path = root.join(path);
        path.is_file() && read_source(&path).is_ok_and(|actual| actual.trim() == text.trim())
    };
    if let Some(twin) = blueprint.twin(config)?
        && has_content(POLICY_PATH, &Project::new(&twin).policy_file())
    {
        return Ok(false);
    }
    let read_only = project.read_only(blueprint);
    Ok(read_only.iter().any(|(path, text)| *path != blueprint.layout.store() && has_content(path, text)))
}

impl Exporter for RepairEnvironment {
    fn export(&self, config: &ScenarioConfig, directory: &Path, with_solution: bool) -> Result<(), Error> {
        let blueprint = Blueprint::draw(config)?;
        let project = Project::new(&blueprint);
        let mut shared_files = project.read_only(&blueprint);
        shared_files.extend(blueprint.printer(&project.program).scaffolding());
        shared_files.insert(TASK_PATH.to_owned(), render_task_file(&blueprint));
        let solution = with_solution.then(|| ("solution", project.solution(&blueprint)));
        let mut versions = iter::once(("app", project.original.clone())).chain(solution);
        versions.try_for_each(|(name, sources)| {
            write_files(&directory.join(name), &sources.into_iter().chain(shared_files.clone()).collect())
        })
    }

    fn import(&self, config: &ScenarioConfig, directory: &Path) -> Result<Vec<Value>, Error> {
        let blueprint = Blueprint::draw(config)?;
        let project = Project::new(&blueprint);
        let is_project =
            |root: &&Path| root.join(POLICY_PATH).is_file() || root.join(blueprint.layout.store()).is_file();
        let app_directory = directory.join("app");
        let root = [directory, &app_directory].into_iter().find(is_project);
        let root = root.ok_or_else(|| Error::rejected(ImportError::MissingApp(directory.to_owned())))?;

        if !is_export_of(root, config, &blueprint, &project)? {
            return Err(Error::rejected(ImportError::ScenarioMismatch(root.to_owned())));
        }

        let mut paths = project.original.keys().cloned().collect_vec();
        let (source_directory, _) = blueprint.layout.language();
        let entries = WalkDir::new(root.join(source_directory)).max_depth(8).into_iter().flatten();
        let relative_paths = entries.filter_map(|entry| {
            Some(entry.path().strip_prefix(root).ok()?.iter().map(|part| part.to_string_lossy()).join("/"))
        });
        let is_new_source = |path: &String| {
            may_create(&blueprint, path)
                && !project.original.contains_key(path)
                && *path != blueprint.layout.store()
        };
        paths.extend(relative_paths.filter(is_new_source).take(MAX_NEW_FILES + 1).sorted());
        if paths.len() > project.original.len() + MAX_NEW_FILES {
            return Err(Error::rejected(ImportError::TooManyNewFiles(root.to_owned())));
        }
        // A symbolic link could point to any file on the host, so it is imported as empty, like a deleted file.
        let read_file = |path: String| match root.join(&path) {
            file if file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) => {
                Ok((path, read_source(&file)?))
            }
            _ => Ok((path, String::new())),
        };
        let files: Files = paths.into_iter().map(read_file).collect::<Result<_, Error>>()?;
        let patches = project.changes(&files).map(|(path, content)| write_file(path, content));
        Ok(patches.chain([build_tool_call("submit_fix", json!({}))]).collect())
    }
}
