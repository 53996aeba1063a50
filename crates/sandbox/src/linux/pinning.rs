//! Resolves the runtimes once, before an agent command starts that could replace or shadow programs on `PATH`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use super::install::{RuntimeLayout, resolve_cache_directory};
use super::integrity::{FileSnapshot, verify_directory};
use crate::{CacheDamage, Framework, ReadOnlyPaths, RuntimeError};

/// The runtimes that fork servers start from, for as long as this value exists.
pub struct PinnedRuntimes {
    /// The cache, the interpreters, and the programs and libraries that this process has loaded.
    pub read_only_paths: ReadOnlyPaths,
    /// FastAPI and Django share this runtime. An error is stored as its message.
    python: Option<Result<RuntimeLayout, String>>,
    node: Option<Result<RuntimeLayout, String>>,
}

impl PinnedRuntimes {
    pub(super) fn new(frameworks: &[Framework]) -> io::Result<Self> {
        let pin_runtime = |is_express: bool| {
            let framework =
                frameworks.iter().find(|framework| (**framework == Framework::Express) == is_express)?;
            Some(install_runtime(*framework).map_err(|error| error.to_string()).and_then(|(layout, _)| {
                canonicalize_layout(layout)
                    .map_err(|error| format!("cannot resolve the runtime's paths: {error}"))
            }))
        };
        let (python, node) = (pin_runtime(false), pin_runtime(true));
        let mut read_only_paths = ReadOnlyPaths::default();
        let memory_map = fs::read("/proc/self/maps")?;
        read_only_paths.recursive.extend(list_executable_files(&String::from_utf8_lossy(&memory_map)));
        // Only an existing directory can be made read-only. If it cannot be created, no runtime is loaded from it.
        let cache_directory =
            resolve_cache_directory().ok().filter(|directory| fs::create_dir_all(directory).is_ok());
        read_only_paths.recursive.extend(cache_directory);
        for layout in python.iter().chain(&node).flatten() {
            add_runtime_paths(layout, &mut read_only_paths);
        }
        Ok(Self { read_only_paths, python, node })
    }

    fn get_layout(&self, framework: Framework) -> Option<&Result<RuntimeLayout, String>> {
        if framework == Framework::Express { self.node.as_ref() } else { self.python.as_ref() }
    }
}

/// Returns the runtime of `framework` and its verified files. Installs it only if `pinned_runtimes` is empty.
pub fn load_runtime(
    framework: Framework,
    pinned_runtimes: &[Arc<PinnedRuntimes>],
) -> Result<(RuntimeLayout, FileSnapshot), RuntimeError> {
    if pinned_runtimes.is_empty() {
        return install_runtime(framework);
    }
    let layout = (pinned_runtimes.iter().find_map(|runtimes| runtimes.get_layout(framework)).cloned())
        .unwrap_or_else(|| Err(format!("{} was not prepared before the run", framework.name())))
        .map_err(RuntimeError::PinnedRuntimeUnavailable)?;
    let describe_damage = |damage: CacheDamage| {
        RuntimeError::PinnedRuntimeUnavailable(format!("the cache is damaged ({damage})"))
    };
    let packages = verify_directory(&layout.packages_directory).map_err(describe_damage)?;
    let runner = verify_directory(&layout.runner_directory).map_err(describe_damage)?;
    Ok((layout, packages.merge(runner)))
}

fn install_runtime(framework: Framework) -> Result<(RuntimeLayout, FileSnapshot), RuntimeError> {
    let layout = RuntimeLayout::resolve(framework)?;
    let files = layout.ensure_installed()?;
    Ok((layout, files))
}

/// Resolves symbolic links and virtual environments, which a command could redirect.
fn canonicalize_layout(mut layout: RuntimeLayout) -> io::Result<RuntimeLayout> {
    for interpreter in [&mut layout.python].into_iter().chain(&mut layout.node) {
        let path = interpreter.base_path.as_deref().unwrap_or(Path::new(&interpreter.path)).canonicalize()?;
        interpreter.path = path.to_string_lossy().into_owned();
    }
    layout.packages_directory = layout.packages_directory.canonicalize()?;
    layout.runner_directory = layout.runner_directory.canonicalize()?;
    if let Some(library_path) = &mut layout.library_path {
        let directories = env::split_paths(library_path).filter(|path| path.is_absolute());
        *library_path = env::join_paths(directories.filter_map(|path| path.canonicalize().ok()))
            .map_err(io::Error::other)?;
    }
    Ok(layout)
}

fn add_runtime_paths(layout: &RuntimeLayout, paths: &mut ReadOnlyPaths) {
    paths.recursive.extend([layout.packages_directory.clone(), layout.runner_directory.clone()]);
    paths.recursive.extend(layout.library_path.iter().flat_map(env::split_paths));
    for interpreter in [&layout.python].into_iter().chain(&layout.node) {
        paths.recursive.push(PathBuf::from(&interpreter.path));
        paths.recursive.extend(list_executable_files(&interpreter.memory_map));
    }
    // Python first searches a ZIP file beside its standard library, which is usually absent.
    let module_paths = layout.python.module_paths.iter().flat_map(|path| path.ancestors().take(2));
    paths.recursive.extend(module_paths.map(PathBuf::from));
    // A `pyvenv.cfg` or `._pth` file beside the executable, or one level above, selects another standard library.
    let directories = Path::new(&layout.python.path).ancestors().skip(1).take(2);
    paths.non_recursive.extend(directories.filter(|path| path.parent().is_some()).map(PathBuf::from));
}

/// Returns the files that have an executable mapping in `memory_map`, which has the format of `/proc/self/maps`.
fn list_executable_files(memory_map: &str) -> impl Iterator<Item = PathBuf> {
    memory_map
        .lines()
        .filter(|line| line.split(' ').nth(1).is_some_and(|permissions| permissions.contains('x')))
        .filter_map(|line| line.split_once(" /").map(|(_, path)| Path::new("/").join(path)))
}
