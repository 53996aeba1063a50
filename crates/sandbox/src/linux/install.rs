//! Installs the pinned packages and the runner scripts into the cache directory, and reinstalls damaged ones.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::integrity::{self, FileSnapshot, MANIFEST_NAME};
use super::interpreter::{InterpreterInfo, NODE, PYTHON, read_env_var};
use crate::runtime::{NODE_MANIFEST, PYTHON_LOCK};
use crate::{Framework, InstallError, RuntimeError};

/// Pairs of a relative path and the file's contents.
type EmbeddedFiles = &'static [(&'static str, &'static str)];

macro_rules! embed_files {
    ($source:literal => $destination:literal: $($name:literal),+) => {
        &[$((concat!($destination, $name), include_str!(concat!("../../runtimes/", $source, $name)))),+]
    };
}

const PYTHON_PACKAGE_FILES: EmbeddedFiles = &[("requirements.txt", PYTHON_LOCK)];
const NODE_PACKAGE_FILES: EmbeddedFiles = &[
    ("package.json", NODE_MANIFEST),
    ("package-lock.json", include_str!("../../runtimes/node/package-lock.json")),
];
const PYTHON_RUNNER_FILES: EmbeddedFiles = embed_files!("python/runner/" => "_runner/":
    "__init__.py", "determinism.py", "django_adapter.py", "fastapi_adapter.py", "launcher.py", "library.py",
    "project.py", "serving.py");
const NODE_RUNNER_FILES: EmbeddedFiles = embed_files!("node/runner/" => "":
    "boot.js", "build.js", "determinism.js", "exchange.js", "project.js", "serving.js");

/// The files in the runner directory that every Express process reads.
const NODE_BOOT_FILE_NAMES: [&str; 3] = ["boot.js", "bundle.js", "bundle.cache"];

/// The interpreters and cache directories of one framework's runtime.
#[derive(Clone)]
pub struct RuntimeLayout {
    /// Runs every fork server, including the one for Express.
    pub python: InterpreterInfo,
    /// Set only for Express.
    pub node: Option<InterpreterInfo>,
    /// The fork server's `LD_LIBRARY_PATH`.
    pub library_path: Option<OsString>,
    pub cache_directory: PathBuf,
    /// Holds the pinned packages. Building it requires a download.
    pub packages_directory: PathBuf,
    /// Holds the runner scripts. It is built offline, from the packages and the embedded files.
    pub runner_directory: PathBuf,
}

impl RuntimeLayout {
    /// Finds the interpreters for `framework` and computes the directory paths, without installing anything.
    pub fn resolve(framework: Framework) -> Result<Self, RuntimeError> {
        let cache_directory = resolve_cache_directory()?;
        let python = PYTHON.find_interpreter()?;
        let node = (framework == Framework::Express).then(|| NODE.find_interpreter()).transpose()?;
        let (packages_name, runner_name) = match &node {
            Some(node) => (
                compute_directory_name("node", &[NODE_PACKAGE_FILES]),
                compute_directory_name(
                    &format!("runner-{}", node.abi),
                    &[PYTHON_RUNNER_FILES, NODE_RUNNER_FILES, NODE_PACKAGE_FILES],
                ),
            ),
            None => (
                compute_directory_name(&python.abi, &[PYTHON_PACKAGE_FILES]),
                compute_directory_name("runner-python", &[PYTHON_RUNNER_FILES]),
            ),
        };
        let packages_directory = cache_directory.join("runtimes").join(packages_name);
        let runner_directory = cache_directory.join("runtimes").join(runner_name);
        let library_path = env::var_os("LD_LIBRARY_PATH");
        Ok(Self { python, node, library_path, cache_directory, packages_directory, runner_directory })
    }

    /// Returns the name and version of the interpreter that runs the apps.
    pub fn describe_interpreter(&self) -> String {
        let (name, interpreter) = self.node.as_ref().map_or(("Python", &self.python), |node| ("Node", node));
        let [major, minor, patch] = interpreter.version;
        format!("{name} {major}.{minor}.{patch}")
    }

    /// Builds `packages_directory` and `runner_directory`, unless they are intact. Returns their verified files.
    pub fn ensure_installed(&self) -> Result<FileSnapshot, RuntimeError> {
        let Some(node) = &self.node else {
            let packages =
                ensure_directory(&self.packages_directory, &[PYTHON_PACKAGE_FILES], |directory| {
                    install_python_packages(&self.python, directory)
                })?;
            return Ok(packages.merge(ensure_directory(
                &self.runner_directory,
                &[PYTHON_RUNNER_FILES],
                |_| Ok(()),
            )?));
        };
        let packages = ensure_directory(&self.packages_directory, &[NODE_PACKAGE_FILES], |directory| {
            install_node_packages(node, directory)
        })?;
        let runner = ensure_directory(
            &self.runner_directory,
            &[PYTHON_RUNNER_FILES, NODE_RUNNER_FILES],
            |directory| {
                bundle_node_runner(node, &self.packages_directory, directory)?;
                // The bundler skips a module that it cannot find.
                packages
                    .find_changed_file()
                    .map_or(Ok(()), |path| Err(InstallError::ConcurrentChange(path.into())))
            },
        )?;
        Ok(packages.merge(runner))
    }

    /// Returns the files that apps depend on once the fork server has started. A Python fork server has copied
    /// every module into memory by then, apart from shared libraries.
    pub fn select_files_in_use(&self, cache_files: &FileSnapshot) -> io::Result<FileSnapshot> {
        let boot_paths = NODE_BOOT_FILE_NAMES.map(|name| self.runner_directory.join(name));
        let mut files_in_use = cache_files.select_files_in_use(&boot_paths)?;
        if let Some(node) = &self.node {
            files_in_use.add_file(node.path.clone().into())?;
        }
        Ok(files_in_use)
    }
}

pub fn resolve_cache_directory() -> Result<PathBuf, RuntimeError> {
    let directory = match (read_env_var("APPSEC_GYM_CACHE"), read_env_var("XDG_CACHE_HOME")) {
        (Some(directory), _) => PathBuf::from(directory),
        (None, Some(user_cache)) => Path::new(&user_cache).join("appsec-gym"),
        (None, None) => env::home_dir().ok_or(RuntimeError::NoHomeDirectory)?.join(".cache/appsec-gym"),
    };
    std::path::absolute(&directory)
        .map_err(|cause| RuntimeError::UnresolvedCacheDirectory { directory, cause })
}

/// Returns `prefix` followed by a hash of `inputs`. Directories are content-addressed, so they are immutable.
fn compute_directory_name(prefix: &str, inputs: &[EmbeddedFiles]) -> String {
    let mut hasher = blake3::Hasher::new();
    // Releases that write no manifest may share the cache, and must get other directories.
    hasher.update(MANIFEST_NAME.as_bytes());
    for (_, contents) in inputs.concat() {
        hasher.update(contents.as_bytes());
    }
    format!("{prefix}-{:.12}", hasher.finalize().to_hex().as_str())
}

fn install_python_packages(python: &InterpreterInfo, directory: &Path) -> Result<(), InstallError> {
    let run_installer = |program: &str, arguments: &[&str]| {
        run_command(
            Command::new(program)
                .args(arguments)
                .args(["--require-hashes", "--no-deps", "--only-binary", ":all:", "--target", "."])
                .args(["--quiet", "--requirement", "requirements.txt"])
                .env("PIP_REQUIRE_VIRTUALENV", "0")
                .env("PIP_USER", "0")
                .current_dir(directory),
        )
    };
    let Err(pip_error) = run_installer(&python.path, &["-m", "pip", "install"]) else { return Ok(()) };
    // Virtual environments created by uv, and some system Pythons, have no pip.
    run_installer(
        "uv",
        &["pip", "install", "--compile-bytecode", "--link-mode=copy", "--python", &python.path],
    )
    .map_err(|uv_error| InstallError::AllInstallersFailed {
        pip_error: Box::new(pip_error),
        uv_error: Box::new(uv_error),
    })
}

fn install_node_packages(node: &InterpreterInfo, directory: &Path) -> Result<(), InstallError> {
    let node_directory = Path::new(&node.path).parent().map(PathBuf::from);
    let inherited_path = env::var_os("PATH").unwrap_or_default();
    let search_path = env::join_paths(node_directory.into_iter().chain(env::split_paths(&inherited_path)))
        .map_err(InstallError::InvalidSearchPath)?;
    run_command(
        Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-bin-links"])
            .env("PATH", search_path)
            .current_dir(directory),
    )
}

fn bundle_node_runner(
    node: &InterpreterInfo,
    packages_directory: &Path,
    runner_directory: &Path,
) -> Result<(), InstallError> {
    run_command(
        Command::new(&node.path)
            .arg(runner_directory.join("build.js"))
            .arg(packages_directory.canonicalize()?)
            // V8 rejects a code cache that was created with different options.
            .env_remove("NODE_OPTIONS"),
    )
}

fn run_command(command: &mut Command) -> Result<(), InstallError> {
    let program = command.get_program().display().to_string();
    match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => {
            let stderr = String::from_utf8_lossy(&output.stderr).trim().into();
            Err(InstallError::CommandFailed { program, stderr })
        }
        Err(cause) => Err(InstallError::SpawnFailed { program, cause }),
    }
}

/// Creates `directory` from `files` and `build`, unless it is intact, and returns its verified files. Creation is
/// atomic, and a file lock lets only one of several concurrent processes build it.
fn ensure_directory(
    directory: &Path,
    files: &[EmbeddedFiles],
    build: impl FnOnce(&Path) -> Result<(), InstallError>,
) -> Result<FileSnapshot, RuntimeError> {
    let damage = match integrity::verify_directory(directory) {
        Ok(snapshot) => return Ok(snapshot),
        Err(damage) => directory.exists().then_some(damage),
    };
    let result = with_install_lock(directory, |lock_file| {
        integrity::verify_directory(directory).or_else(|_| {
            build_directory(directory, lock_file, files, build)?;
            integrity::verify_directory(directory)
                .map_err(|_| InstallError::ConcurrentChange(directory.into()))
        })
    });
    result.map_err(|cause| match damage {
        Some(damage) => RuntimeError::RepairFailed { damage, cause },
        None => RuntimeError::InstallFailed { directory: directory.to_owned(), cause },
    })
}

fn with_install_lock<T>(
    directory: &Path,
    action: impl FnOnce(&File) -> Result<T, InstallError>,
) -> Result<T, InstallError> {
    directory.parent().map(fs::create_dir_all).transpose()?;
    let lock_file = File::create(directory.with_added_extension("lock"))?;
    lock_file.lock()?;
    let result = action(&lock_file);
    // Closing the file would not release a lock that a forked host has inherited.
    lock_file.unlock()?;
    result
}

/// Writes `files` to a staging directory, calls `build` on it, adds a manifest, and renames it to `directory`.
fn build_directory(
    directory: &Path,
    lock_file: &File,
    files: &[EmbeddedFiles],
    build: impl FnOnce(&Path) -> Result<(), InstallError>,
) -> Result<(), InstallError> {
    let staging_directory = directory.with_added_extension("partial");
    remove_if_present(&staging_directory)?;
    for (relative_path, contents) in files.concat() {
        let path = staging_directory.join(relative_path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, contents)?;
    }
    build(&staging_directory)?;
    integrity::write_manifest(&staging_directory)?;
    // If the cache was cleaned during the build, the manifest describes an incomplete directory.
    let is_intact = |(relative_path, contents): &(&str, &str)| {
        fs::read(staging_directory.join(relative_path)).is_ok_and(|actual| actual == contents.as_bytes())
    };
    if lock_file.metadata()?.nlink() == 0 || !files.concat().iter().all(is_intact) {
        return Err(InstallError::ConcurrentChange(staging_directory));
    }
    remove_if_present(directory)?;
    Ok(fs::rename(staging_directory, directory)?)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
