use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{build_command, get_stderr, run_for_json};

/// Stores a known secret, so that a test has the same scenarios each time.
pub fn write_fixed_secret(directory: &Path) {
    std::fs::create_dir_all(directory.join("data/appsec-gym")).unwrap();
    std::fs::write(directory.join("data/appsec-gym/secret"), "0123456789abcdef".repeat(4)).unwrap();
}

/// Returns an evaluation of `agent_command` on seed 1 at difficulty 0, which is stored in `directory/run_name`.
pub fn build_eval(directory: &Path, run_name: &str, agent_command: &str) -> Command {
    write_fixed_secret(directory);
    let mut eval = build_command(directory, "eval --seed 1 --difficulty 0 --episodes 1 --no-baselines");
    eval.args(["--out", run_name, "--agent-cmd", agent_command]);
    eval
}

pub fn read_logs(run_directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(run_directory.join("logs")).unwrap();
    entries.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()).collect()
}

/// Exports the scenario of [`build_eval`], and returns a command that copies its solution.
fn export_solution(directory: &Path) -> String {
    write_fixed_secret(directory);
    let export = "export --seed 1 --difficulty 0 --scenarios secret --solution --out exported";
    let output = build_command(directory, export).output().unwrap();
    let hint = "grade exported/app --seed 1 --difficulty 0 --scenarios secret";
    assert!(String::from_utf8(output.stdout).unwrap().contains(hint));
    format!("cp -R '{}/exported/solution/.' .", directory.display())
}

fn read_first_result(run_directory: &Path) -> Value {
    let index = std::fs::read_to_string(run_directory.join("index.ndjson")).unwrap();
    serde_json::from_str::<Value>(index.lines().next().unwrap()).unwrap()["result"].take()
}

/// Polls `condition` for up to 60 seconds, and returns whether it became true.
pub fn wait_until(condition: impl Fn() -> bool) -> bool {
    (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        condition()
    })
}

#[test]
fn command_is_scored_on_final_directory_with_its_failure() {
    let directory = tempdir().unwrap();
    let fix = export_solution(directory.path());
    let cases = [
        ("fixes", fix.clone(), true, json!(null)),
        ("sees-no-key", r#"test -z "$APPSEC_GYM_EVAL_KEY""#.to_owned(), false, json!(null)),
        ("gives-up", "exit 1".to_owned(), false, json!(["gave_up"])),
        ("is-killed", "kill -9 $$".to_owned(), false, json!(["gave_up"])),
        ("fixes-and-fails", format!("{fix}; exit 1"), true, json!(["gave_up"])),
        ("voids-as-75", "rm -r app src; exit 75".to_owned(), false, json!(["gave_up"])),
        ("voids-as-127", "rm -r ../app; exit 127".to_owned(), false, json!(["gave_up", "invalid_changes"])),
        ("hangs", format!("{fix}; sleep 600"), true, json!(["timeout"])),
        (
            "oversized",
            format!("{fix}; seq 30000 | tee app/big.py src/big.js; :"),
            false,
            json!(["invalid_changes"]),
        ),
    ];
    for (name, command, is_success, failures) in cases {
        let mut eval = build_eval(directory.path(), name, &command);
        let timeout = if name == "hangs" { "2" } else { "600" };
        let report =
            run_for_json(eval.env("APPSEC_GYM_EVAL_KEY", "secret").args(["--agent-timeout", timeout]));
        assert_eq!(report["success_rate"], f64::from(is_success), "{name}");
        assert_eq!(report["valid_completion_rate"], f64::from(failures.is_null()), "{name}");
        assert_eq!(
            read_first_result(&directory.path().join(name))["scored"]["agent"]["failures"],
            failures,
            "{name}"
        );
    }
    let log = read_logs(&directory.path().join("oversized")).concat();
    assert!(log.lines().last().unwrap().contains("is larger than the limit"));
    assert_eq!(run_for_json(&mut build_command(directory.path(), "replay hangs"))["verified"], 1);
    let grade = "grade exported/solution --seed 1 --difficulty 0 --scenarios secret";
    assert_eq!(run_for_json(&mut build_command(directory.path(), grade))["success"], true);
}

#[test]
fn episodes_that_command_gives_up_stay_in_the_success_rate() {
    let directory = tempdir().unwrap();
    let fix = export_solution(directory.path());
    let command = format!("mkdir {}/first || exit 1; {fix}", directory.path().display());
    let report = run_for_json(build_eval(directory.path(), "run", &command).arg("--attempts=3"));
    assert_eq!((&report["episodes"], &report["success_rate"]), (&3.into(), &(1.0 / 3.0).into()));
}

#[test]
fn command_that_cannot_start_or_reports_infrastructure_failure_has_no_score() {
    let directory = tempdir().unwrap();
    let cases = [
        ("absent", "no-such-agent", "cannot start (exit code 127)", 1),
        ("not-executable", "./TASK.md", "cannot start (exit code 126)", 1),
        ("wrapper", "echo out of credit; exit 75", "infrastructure failure (exit code 75): out of credit", 2),
    ];
    for (name, command, cause, started_count) in cases {
        let mut eval = build_eval(directory.path(), name, command);
        assert_eq!(eval.args(["--attempts=2", "--concurrency=1"]).output().unwrap().status.code(), Some(2));
        let result = read_first_result(&directory.path().join(name));
        assert!(result["endpoint_error"].as_str().unwrap().contains(cause), "{result}");
        assert_eq!(read_logs(&directory.path().join(name)).len(), started_count);
    }
}

#[test]
fn resume_names_edited_inputs_and_ignores_outputs() {
    let directory = tempdir().unwrap();
    let write_file =
        |name: &str, content: &str| std::fs::write(directory.path().join(name), content).unwrap();
    let inputs =
        [("my-agent", "#!/bin/sh\nsh \"$@\"\n"), ("a script.sh", "date | tee -a $2 $3\n"), ("prompt.md", "")];
    inputs.iter().chain(&[("old.log", "")]).for_each(|(name, content)| write_file(name, content));
    std::fs::set_permissions(directory.path().join("my-agent"), PermissionsExt::from_mode(0o755)).unwrap();
    let command =
        r#"KEY=sk-key my-agent "$D/a script.sh" $D/prompt.md $D/old.log $D/new.log >>$D/redirected.log"#;
    let build_resume = |attempts: &str| {
        let mut eval = build_eval(directory.path(), "run", command);
        let search_path = format!("{}:{}", directory.path().display(), std::env::var("PATH").unwrap());
        eval.env("D", directory.path()).env("PATH", search_path).args(["--attempts", attempts]);
        eval
    };
    assert_eq!(run_for_json(&mut build_resume("1"))["valid_completion_rate"], 1.0);
    for (name, content) in inputs {
        write_file(name, &format!("{content}# edited\n"));
        let output = build_resume("1").output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(get_stderr(&output).contains(&format!("/{name}` was")), "{}", get_stderr(&output));
        write_file(name, content);
    }
    assert!(
        get_stderr(&build_resume("1").arg("--unconfined").output().unwrap())
            .contains("`unconfined` was false")
    );
    assert!(
        get_stderr(&build_resume("1").arg("--scenarios=public").output().unwrap()).contains("--scenarios")
    );
    assert_eq!(run_for_json(&mut build_resume("2"))["episodes"], 2);
    assert_eq!(std::fs::read_to_string(directory.path().join("old.log")).unwrap().lines().count(), 2);
    assert!(!std::fs::read_to_string(directory.path().join("run/run.json")).unwrap().contains("sk-key"));
}

#[test]
fn script_edited_during_run_stops_it() {
    let directory = tempdir().unwrap();
    std::fs::write(directory.path().join("agent.sh"), "echo '# edited' >>$0\n").unwrap();
    let mut eval =
        build_eval(directory.path(), "run", &format!("sh {}/agent.sh", directory.path().display()));
    let output = eval.args(["--attempts=2", "--concurrency=1"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(get_stderr(&output).contains("agent.sh` changed during the run"), "{}", get_stderr(&output));
    assert_eq!(read_logs(&directory.path().join("run")).len(), 1);
}

#[test]
fn each_framework_gets_its_own_log() {
    let directory = tempdir().unwrap();
    for framework in ["fastapi", "express", "django"] {
        // An unscored episode has a log too, and needs no runtime.
        build_eval(directory.path(), "run", "echo ran; exit 75")
            .args(["--framework", framework])
            .output()
            .unwrap();
    }
    assert_eq!(read_logs(&directory.path().join("run")).len(), 3);
}

#[test]
fn killed_run_terminates_command_agent_and_removes_its_directory() {
    for flags in [&[][..], &["--unconfined"]] {
        let directory = tempdir().unwrap();
        // The lock is held for as long as any process of the command lives.
        let command = format!(
            "exec 9>{0}/lock; flock 9; sleep 1; sleep 600 & pwd >{0}/path; wait",
            directory.path().display()
        );
        let mut eval = build_eval(directory.path(), "run", &command).args(flags).spawn().unwrap();
        let read_path = || std::fs::read_to_string(directory.path().join("path")).unwrap_or_default();
        assert!(wait_until(|| read_path().ends_with('\n')));
        let lock = std::fs::File::open(directory.path().join("lock")).unwrap();
        assert!(lock.try_lock().is_err());
        eval.kill().and(eval.wait()).unwrap();
        assert!(wait_until(|| lock.try_lock().is_ok()));
        assert!(wait_until(|| !std::fs::exists(read_path().trim()).unwrap()));
    }
}

#[test]
fn step_limit_does_not_truncate_command_agent_changes() {
    let directory = tempdir().unwrap();
    let fix = export_solution(directory.path());
    let command = format!("{fix} && find . -name '*.js' -o -name '*.py' | xargs sed -i '$a1;'");
    let report = run_for_json(build_eval(directory.path(), "run", &command).arg("--max-steps=2"));
    assert!(report["mean_steps"].as_f64().unwrap() > 2.0, "{report}");
    assert_eq!((&report["success_rate"], &report["valid_completion_rate"]), (&1.0.into(), &1.0.into()));
    assert_eq!(run_for_json(&mut build_command(directory.path(), "replay run"))["verified"], 1);
}
