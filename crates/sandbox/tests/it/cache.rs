//! Tests that a damaged cache is repaired or reported, and never changes an app's result.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use appsec_gym_sandbox::{
    Framework, RuntimeError, SandboxError, SandboxSession, find_cache_damage, prepare_runtime, run_app,
};

use crate::apps::{build_app, build_counter_app, build_get_request, parse_last_response, run_handler};
use crate::host::{assert_tests_pass, build_rerun_command, split_test};
use crate::install::copy_packages;

/// Calls `test` in a subprocess, with the `runtimes` directory of a new cache that holds the packages of
/// `framework`. The subprocess can download packages only if `is_online`.
fn run_with_copied_cache(framework: Framework, is_online: bool, test: impl FnOnce(&Path)) {
    let subprocess_part = || test(&Path::new(&std::env::var("APPSEC_GYM_CACHE").unwrap()).join("runtimes"));
    split_test(subprocess_part, || {
        let cache = tempfile::tempdir().unwrap();
        copy_packages(&[framework], cache.path());
        let mut command = build_rerun_command();
        if !is_online {
            command.envs([("PIP_NO_INDEX", "1"), ("UV_OFFLINE", "1"), ("UV_NO_CACHE", "1")]);
            command.env_remove("PIP_FIND_LINKS");
        }
        assert_tests_pass(command.env("APPSEC_GYM_CACHE", cache.path()));
    });
}

/// Returns the file under `directory` that matches the `find -path` pattern `pattern`.
fn find_file(directory: &Path, pattern: &str) -> PathBuf {
    let output = Command::new("find").arg(directory).args(["-path", pattern]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().next().unwrap().into()
}

fn assert_repair_fails(framework: Framework, damaged_path: &Path) {
    let result = run_app(&build_counter_app(framework), &[build_get_request()]);
    assert!(
        matches!(&result, Err(error @ SandboxError::Runtime(RuntimeError::RepairFailed { .. }))
            if error.to_string().contains(damaged_path.to_str().unwrap())),
        "{result:?}"
    );
}

#[test]
fn missing_lazily_imported_module_is_error_when_offline() {
    run_with_copied_cache(Framework::Django, false, |runtimes| {
        let module_path = find_file(runtimes, "*/django/utils/lorem_ipsum.py");
        fs::remove_file(&module_path).unwrap();
        assert_repair_fails(Framework::Django, &module_path);
    });
}

#[test]
fn running_python_server_tolerates_deletion_and_detects_overwritten_library() {
    run_with_copied_cache(Framework::FastApi, false, |runtimes| {
        prepare_runtime(Framework::FastApi).unwrap();
        fs::remove_file(find_file(runtimes, "*/fastapi/middleware/gzip.py")).unwrap();
        let app = build_app(Framework::FastApi, "import fastapi.middleware.gzip\nreturn 1", "");
        assert_eq!(parse_last_response(&run_app(&app, &[build_get_request()]).unwrap()), 1);
        let library_path = find_file(runtimes, "*/pydantic_core/*.so");
        fs::write(&library_path, "").unwrap();
        assert_repair_fails(Framework::FastApi, &library_path);
    });
}

#[test]
fn express_runner_is_rebuilt_after_change_under_running_server() {
    run_with_copied_cache(Framework::Express, false, |runtimes| {
        let mut session = SandboxSession::new(build_counter_app(Framework::Express));
        session.send_requests(&[build_get_request()]).unwrap();
        let bundle_path = find_file(runtimes, "*/bundle.js");
        let bundle = fs::read_to_string(&bundle_path).unwrap();
        // This bundle has the original's size and still starts, but cannot load an app.
        fs::write(&bundle_path, bundle.replace("'./src/app.js'", "'./src/xxx.js'")).unwrap();
        fs::write(bundle_path.with_extension("cache"), "").unwrap();
        assert_eq!(parse_last_response(&run_handler(Framework::Express, "", "return 1")), 1);
        assert_eq!(fs::read_to_string(&bundle_path).unwrap(), bundle);
        assert_eq!(parse_last_response(&session.send_requests(&[build_get_request()]).unwrap()), 3);
    });
}

#[test]
fn cache_is_rebuilt_after_deletion_under_running_server() {
    run_with_copied_cache(Framework::Express, true, |runtimes| {
        prepare_runtime(Framework::Express).unwrap();
        fs::remove_dir_all(runtimes).unwrap();
        assert_eq!(parse_last_response(&run_handler(Framework::Express, "", "return 1")), 1);
        assert!(find_cache_damage(Framework::Express).unwrap().is_none());
    });
}
