use crate::{build_command, run_for_json};

#[test]
fn doctor_reports_installed_runtime() {
    let directory = tempfile::tempdir().unwrap();
    let installed = run_for_json(&mut build_command(directory.path(), "setup --framework express"));
    assert_eq!(run_for_json(&mut build_command(directory.path(), "doctor --framework express")), installed);
    assert_eq!(installed[0]["ready"], true);
    assert!(installed[0]["interpreter"].as_str().unwrap().starts_with("Node "));
    assert!(installed[0]["confinement"].is_string() && installed[0]["packages"]["express"].is_string());
}

#[test]
fn doctor_fails_on_empty_cache_without_installing() {
    let directory = tempfile::tempdir().unwrap();
    let output =
        build_command(directory.path(), "doctor").env("APPSEC_GYM_CACHE", directory.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("appsec-gym setup"));
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn doctor_names_missing_file_and_setup_repairs_it() {
    let directory = tempfile::tempdir().unwrap();
    let build_cache_command = |name: &str| {
        let mut command = build_command(directory.path(), &format!("{name} --framework express"));
        command.env("APPSEC_GYM_CACHE", directory.path());
        command
    };
    let installed = run_for_json(&mut build_cache_command("setup"));
    let deleted_path =
        format!("{}/node_modules/express/lib/view.js", installed[0]["folder"].as_str().unwrap());
    std::fs::remove_file(&deleted_path).unwrap();
    let output = build_cache_command("doctor").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("`{deleted_path}` is missing")));
    assert_eq!(run_for_json(&mut build_cache_command("setup")), installed);
    assert!(std::fs::exists(deleted_path).unwrap());
}
